"""Tables, texts and parameters, in the forms that the native part takes."""

import datetime as dt
import numbers
import operator
import os
import sys
from collections.abc import Collection, Mapping, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

import pyarrow as pa
import pyarrow.parquet as pq

from ._errors import InvalidError


class ArrowStream(Protocol):
    """A DataFrame of pandas or Polars, an Arrow table, or any other table that can give Arrow batches."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


class PlainValue(NamedTuple):
    """A value as the native part takes it. A date counts days since 1970, and a timestamp microseconds."""

    kind: str
    text: str


StrPath: TypeAlias = str | os.PathLike[str]
Table: TypeAlias = ArrowStream | StrPath
Mode: TypeAlias = Literal["replace", "append"] | None
Scalar: TypeAlias = bool | int | float | Decimal | str | dt.date | dt.datetime | None
Value: TypeAlias = Scalar | Collection[Scalar]
Parameter: TypeAlias = PlainValue | list[PlainValue]

EPOCH = dt.datetime(1970, 1, 1)


def text_of(source: StrPath) -> str:
    """Returns a string as it is, and for a path the text of its file."""
    if isinstance(source, str):
        return source
    try:
        return Path(source).read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise InvalidError(f"cannot read {os.fspath(source)}: {error}") from error


def count_of(rows: int, what: str) -> int:
    if not 0 <= operator.index(rows) < 1 << 63:
        raise InvalidError(f"{what} must be a count, not {rows}")
    return operator.index(rows)


def rows_of(table: Table) -> bytes | str:
    """Returns a file's path, or a table as Parquet in memory."""
    if isinstance(table, str | os.PathLike):
        return os.fspath(table)
    try:
        return parquet_of(_arrow_of(table))
    except (pa.ArrowException, OverflowError) as error:
        raise InvalidError(f"the table cannot be read: {error}") from error


def parquet_of(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    # Only Arrow's own schema tells a duration from an integer.
    pq.write_table(table, sink, compression="none", write_statistics=False, store_schema=True)
    return bytes(sink.getvalue())


def _is_a(value: object, module: str, kind: str) -> bool:
    """Tests a value's type without importing its module, since whoever has such a value has imported that."""
    return isinstance(value, getattr(sys.modules.get(module), kind, ()))


def _arrow_of(table: Any) -> pa.Table:
    if _is_a(table, "pandas", "DataFrame"):
        # The named levels of the index become columns too.
        named = [name for name in table.index.names if name is not None and name not in table.columns]
        columns = [*table.items(), *((name, table.index.get_level_values(name)) for name in named)]
        return pa.table([_array_of(*column) for column in columns], names=[str(name) for name, _ in columns])
    if _is_a(table, "polars", "DataFrame"):
        return table.to_arrow()
    if _is_a(table, "pyspark.sql", "DataFrame"):
        raise TypeError("a Spark DataFrame goes to orq_sql.spark, or must be collected with toArrow()")
    if not hasattr(table, "__arrow_c_stream__"):
        raise TypeError(f"expected a path, a DataFrame of pandas or Polars, or an Arrow table, not {type(table)}")
    return pa.table(table)


def _array_of(name: object, values: Any) -> pa.Array:
    try:
        try:
            return pa.array(values, from_pandas=True)
        except OverflowError:
            # Arrow's integers end at 64 bits.
            decimals = [Decimal(value) if isinstance(value, int) else value for value in values]
            return pa.array(decimals, from_pandas=True)
    except (pa.ArrowException, TypeError) as error:
        raise InvalidError(f"column {name} cannot be read: {error}") from error


def parameters_of(values: Sequence[Value]) -> list[Parameter]:
    if isinstance(values, str | bytes) or not isinstance(values, Sequence):
        raise TypeError("parameters are a list or a tuple, whose first item is $1")
    return [_parameter(value) for value in values]


def _parameter(value: Any) -> Parameter:
    if not isinstance(value, Collection) or isinstance(value, str | bytes | bytearray | Mapping):
        return _plain(value)
    # A DataFrame would give the names of its columns.
    if len(getattr(value, "shape", (0,))) != 1:
        raise TypeError(f"a list of values has one dimension, and this {type(value)} does not")
    items = [_plain(item) for item in value]
    # A set's order changes between runs, and an approval is for one text.
    return sorted(items) if isinstance(value, set | frozenset) else items


def _plain(value: Any) -> PlainValue:
    if value is None or _is_a(value, "pandas.api.typing", "NAType") or _is_a(value, "pandas.api.typing", "NaTType"):
        return PlainValue("null", "")
    if isinstance(value, bool) or _is_a(value, "numpy", "bool_"):
        return PlainValue("boolean", str(value))
    if isinstance(value, str):
        return PlainValue("text", value)
    if isinstance(value, numbers.Real | Decimal):
        return PlainValue("number", str(value))
    if isinstance(value, dt.datetime):
        naive = value.replace(tzinfo=None) - (value.utcoffset() or dt.timedelta())
        if getattr(value, "nanosecond", 0):
            raise InvalidError(f"the parameter {value} is finer than a microsecond, and is not rounded")
        return PlainValue("timestamp", str((naive - EPOCH) // dt.timedelta(microseconds=1)))
    if isinstance(value, dt.date):
        return PlainValue("date", str((value - EPOCH.date()).days))
    raise TypeError(f"a parameter cannot be a {type(value)}")
