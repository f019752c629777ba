"""A DataFrame's rows as a part of a table, and the job that checks them where they are."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StructField

from .. import _native
from .._errors import InvalidError
from .._inputs import parquet_of

# `monotonically_increasing_id` has a row's partition above its place in that.
PLACE_BITS = 33
# Hashes are this short so that 2**32 of them add up without overflow.
HASH_BITS = 30

_FINDINGS = pa.schema(
    {"key": pa.string(), "partition": pa.int64(), "rows": pa.int64(), "hash": pa.int64(), "fault": pa.string()}
)
_NO_PARTITION = -1
# Spark shows a CHAR or VARCHAR column as a string, and keeps its type in the field's metadata.
_DECLARED_TYPE = "__CHAR_VARCHAR_TYPE_STRING"


@dataclass(frozen=True)
class Survey:
    counts: dict[int, int]
    """The rows of each partition that has any."""
    hash: int
    """Of all rows, whatever their order. It tells whether another reading gave the same."""
    fault: str | None


class Rows:
    """The columns of a DataFrame that a table has, in its order."""

    def __init__(self, owner: _native.Owner, table: str, frame: DataFrame) -> None:
        if not isinstance(frame, DataFrame):
            raise TypeError(f"expected a Spark DataFrame, not {type(frame)}")
        self.names, self.bytes_per_row = owner.layout(table)
        self._definition = owner.definition(table)
        # Plain names need no quoting, and cannot be those of the columns that jobs add.
        numbered = frame.toDF(*(f"c{place}" for place in range(len(frame.columns))))
        places = [_find(frame.columns, name, table) for name in self.names]
        cells = [_unpadded(F.col(f"c{place}"), frame.schema[place]) for place in places]
        self.frame = numbered.select(*cells).toDF(*(f"c{place}" for place in range(len(cells))))

    def marked(self) -> DataFrame:
        """With each row's `hash`, and its `id` in this reading."""
        cells = [F.col(name) for name in self.frame.columns]
        # Spark's hash passes over a NULL.
        hashed = F.xxhash64(*cells, *(cell.isNull() for cell in cells)).bitwiseAND((1 << HASH_BITS) - 1)
        return self.frame.withColumns({"hash": hashed, "id": F.monotonically_increasing_id()})

    def survey(self) -> Survey:
        """Has the executors check every row as `orq-sql upload` would, and Spark look for a key in two rows."""
        definition, names = self._definition, self.names

        def check(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            checker = _native.Checker(*definition)
            for batch in batches:
                yield from _findings(checker, names, batch)

        found = self.marked().mapInArrow(check, "key string, partition long, rows long, hash long, fault string")
        sums = [F.sum("rows").alias("rows"), F.sum("hash").alias("hash"), F.min("fault").alias("fault")]
        found = found.groupBy("key", "partition").agg(*sums).where(F.col("key").isNull() | (F.col("rows") > 1))
        partitions = found.groupBy("partition").agg(F.min("key").alias("key"), *sums).collect()
        faults = sorted(it["fault"] for it in partitions if it["fault"])
        faults += [f"the key {it['key']} must be unique, but is in several rows" for it in partitions if it["key"]]
        counted = [it for it in partitions if it["partition"] != _NO_PARTITION]
        counts = {it["partition"]: it["rows"] for it in counted}
        return Survey(counts, sum(it["hash"] for it in counted), faults[0] if faults else None)


def _find(columns: list[str], name: str, table: str) -> int:
    """The place of the column of this name, whatever its case if that leaves one."""
    exact = [place for place, own in enumerate(columns) if own == name]
    places = exact or [place for place, own in enumerate(columns) if own.lower() == name.lower()]
    if len(places) != 1:
        raise InvalidError(f"the DataFrame of {table} has {len(places) or 'no'} columns named {name}")
    return places[0]


def _unpadded(column: Column, field: StructField) -> Column:
    """Spark fills a `CHAR(n)` with spaces that its own comparisons ignore, so they are no part of the value."""
    declared = field.metadata.get(_DECLARED_TYPE, field.dataType.simpleString())
    return F.rtrim(column) if declared.startswith("char(") else column


def cells_of(rows: pa.Table, names: list[str]) -> bytes:
    """The table's own columns, which come first, as Parquet."""
    return parquet_of(pa.table(rows.columns[: len(names)], names=names))


def fault_of(error: InvalidError) -> str:
    """Without the row's number, which only counts within one batch."""
    message = re.sub(r"^table .*?, row \d+[,:] ", "", str(error))
    return re.sub(r"but is also on row \d+$", "but is in several rows", message)


def _findings(checker: _native.Checker, names: list[str], batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    """A row for each partition that the batch has rows of, and one for each key."""
    rows, keys, fault = pa.table(batch), [], None
    try:
        keys = checker.check(cells_of(rows, names))
    except InvalidError as error:
        # As an exception, the value at fault would reach the cluster's logs.
        fault = fault_of(error)
    marks = pa.table({"partition": pc.shift_right(rows["id"], PLACE_BITS), "hash": rows["hash"]})
    sums = marks.group_by("partition").aggregate([("hash", "count"), ("hash", "sum")]).to_pylist()
    summaries = [
        {"partition": it["partition"], "rows": it["hash_count"], "hash": it["hash_sum"], "fault": fault} for it in sums
    ]
    yield pa.RecordBatch.from_pylist(summaries, _FINDINGS)
    constants = [pa.repeat(value, len(keys)) for value in (_NO_PARTITION, 1, 0)]
    yield pa.record_batch([pa.array(keys, pa.string()), *constants, pa.nulls(len(keys), pa.string())], _FINDINGS)
