"""A DataFrame's rows as a part of a table, and the job that checks them where they are."""

from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame, Row
from pyspark.sql import functions as F
from pyspark.sql.types import StructField

from .. import _native
from .._errors import InvalidError
from .._inputs import parquet_of

# `monotonically_increasing_id` has a row's position in its partition in this many low bits, and the partition above.
POSITION_BITS = 33
# Hashes are this short so that 2**32 of them add up without overflow.
HASH_BITS = 30

# The check gives two kinds of rows: a summary of a partition, which has no key, and a key, which has no partition.
_FINDINGS = pa.schema(
    {"key": pa.string(), "partition": pa.int64(), "rows": pa.int64(), "hash": pa.int64(), "fault": pa.string()}
)
_NO_PARTITION = -1
# Spark shows a CHAR or VARCHAR column as a string, and keeps its type in the field's metadata.
_DECLARED_TYPE = "__CHAR_VARCHAR_TYPE_STRING"


@dataclass(frozen=True)
class Survey:
    """What the check of all rows found."""

    counts: dict[int, int]
    """The keys are the partitions that have rows, and the values their numbers of rows."""
    hash: int
    """The hash covers all rows, whatever their order. It tells whether another reading gave the same."""
    fault: str | None


class Rows:
    """The columns of a DataFrame that a table has, in its order."""

    def __init__(self, owner: _native.Owner, table: str, frame: DataFrame) -> None:
        if not isinstance(frame, DataFrame):
            raise TypeError(f"expected a Spark DataFrame, not {type(frame)}")
        self.names, self.bytes_per_row = owner.layout(table, frame.columns)
        self.definition = owner.definition(table)
        # Plain names need no quoting, and cannot be those of the columns that jobs add.
        numbered = frame.toDF(*(f"c{position}" for position in range(len(frame.columns))))
        positions = [_find(frame.columns, name, table) for name in self.names]
        cells = [_unpadded(F.col(f"c{position}"), frame.schema[position]) for position in positions]
        self.frame = numbered.select(*cells).toDF(*(f"c{position}" for position in range(len(cells))))

    def with_hash_and_id(self) -> DataFrame:
        """Returns the frame with each row's `hash`, and its `id` in this reading."""
        cells = [F.col(name) for name in self.frame.columns]
        # Spark's hash passes over a NULL.
        hashed = F.xxhash64(*cells, *(cell.isNull() for cell in cells)).bitwiseAND((1 << HASH_BITS) - 1)
        return self.frame.withColumns({"hash": hashed, "id": F.monotonically_increasing_id()})

    def survey(self) -> Survey:
        """Has the executors check every row as `orq-sql upload` would, and Spark look for a key in two rows."""
        # The executors get a copy of whatever `check` refers to, so it must not refer to `self`.
        definition = self.definition
        names = self.names

        def check(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            checker = _native.Checker(*definition)
            for batch in batches:
                yield from _findings(checker, names, batch)

        schema = "key string, partition long, rows long, hash long, fault string"
        found = self.with_hash_and_id().mapInArrow(check, schema)
        sums = [F.sum("rows").alias("rows"), F.sum("hash").alias("hash"), F.min("fault").alias("fault")]
        found = found.groupBy("key", "partition").agg(*sums).where(F.col("key").isNull() | (F.col("rows") > 1))
        partitions = collect(found.groupBy("partition").agg(F.min("key").alias("key"), *sums))
        faults = sorted(row["fault"] for row in partitions if row["fault"])
        faults += [f"the key {row['key']} must be unique, but is in several rows" for row in partitions if row["key"]]
        summaries = [row for row in partitions if row["partition"] != _NO_PARTITION]
        counts = {row["partition"]: row["rows"] for row in summaries}
        return Survey(counts, sum(row["hash"] for row in summaries), faults[0] if faults else None)


def collect(job: DataFrame) -> list[Row]:
    """Runs a job. After Ctrl-C, Py4J closes its connections, and PySpark's failure to use them would hide the cause."""
    try:
        return job.collect()
    except Exception as error:
        cause = error.__context__
        while cause is not None:
            if isinstance(cause, KeyboardInterrupt):
                raise cause from None
            cause = cause.__context__
        raise


def _find(columns: list[str], name: str, table: str) -> int:
    """Returns the position of the column of this name, whatever its case if that leaves one."""
    exact = [position for position, own in enumerate(columns) if own == name]
    positions = exact or [position for position, own in enumerate(columns) if own.lower() == name.lower()]
    if len(positions) != 1:
        raise InvalidError(f"the DataFrame of {table} has {len(positions) or 'no'} columns named {name}")
    return positions[0]


def _unpadded(column: Column, field: StructField) -> Column:
    """Spark fills a `CHAR(n)` with spaces that its own comparisons ignore, so they are no part of the value."""
    declared = field.metadata.get(_DECLARED_TYPE, field.dataType.simpleString())
    return F.rtrim(column) if declared.startswith("char(") else column


def cells_of(rows: pa.Table, names: list[str]) -> bytes:
    """Returns the table's own columns, which come first, as Parquet."""
    return parquet_of(pa.table(rows.columns[: len(names)], names=names))


def fault_in(cells: bytes, definition: tuple[str, int, int, str]) -> str | None:
    """Returns what is wrong with some rows, without a row's number, which counts only within them."""
    try:
        _native.Checker(*definition).check(cells)
    except InvalidError as error:
        return str(error)
    return None


def _findings(checker: _native.Checker, names: list[str], batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    """Yields a row for each partition that the batch has rows of, and one for each key."""
    rows = pa.table(batch)
    keys = []
    fault = None
    try:
        keys = checker.check(cells_of(rows, names))
    except InvalidError as error:
        # As an exception, the value at fault would reach the cluster's logs.
        fault = str(error)
    hashes = pa.table({"partition": pc.shift_right(rows["id"], POSITION_BITS), "hash": rows["hash"]})
    sums = hashes.group_by("partition").aggregate([("hash", "count"), ("hash", "sum")]).to_pylist()
    summaries = [
        {"partition": row["partition"], "rows": row["hash_count"], "hash": row["hash_sum"], "fault": fault}
        for row in sums
    ]
    yield pa.RecordBatch.from_pylist(summaries, _FINDINGS)
    constants = [pa.repeat(value, len(keys)) for value in (_NO_PARTITION, 1, 0)]
    yield pa.record_batch([pa.array(keys, pa.string()), *constants, pa.nulls(len(keys), pa.string())], _FINDINGS)
