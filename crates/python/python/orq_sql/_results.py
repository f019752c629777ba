"""What queries give: rows, figures and plans."""

from __future__ import annotations

import datetime as dt
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields
from decimal import Decimal
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from ._inputs import EPOCH

if TYPE_CHECKING:
    import pandas
    import polars

NARROW_DIGITS = 38
WIDE_DIGITS = 76

# For each SQL type, its Python value from the native part's, and its Arrow type unless that depends on its digits.
_TYPES: dict[str, tuple[Callable[[Any], Any], pa.DataType | None]] = {
    "BOOLEAN": (bool, pa.bool_()),
    "SMALLINT": (int, pa.int16()),
    "INTEGER": (int, pa.int32()),
    "BIGINT": (int, pa.int64()),
    "DECIMAL": (Decimal, None),
    "NUMERIC": (Decimal, None),
    "DOUBLE PRECISION": (float, pa.float64()),
    "DATE": (lambda days: EPOCH.date() + dt.timedelta(days), pa.date32()),
    "TIMESTAMP": (lambda micros: EPOCH + dt.timedelta(microseconds=micros), pa.timestamp("us")),
    "VARCHAR": (str, pa.string()),
}


@dataclass(frozen=True)
class Column:
    name: str
    type: str
    """As SQL writes it, such as `DECIMAL(15,2)`."""


@dataclass(frozen=True)
class Leak:
    """What some members learn beyond public facts and the result."""

    what: str
    to: list[str]


@dataclass(frozen=True)
class Stats:
    """The figures of one query, as `--stats` has them."""

    input_rows: int = 0
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    rounds: int = 0
    and_gates: int = 0
    multiplications: int = 0
    bytes_sent: list[int] = field(default_factory=list)
    sharing_bytes: int = 0
    revealed: list[Leak] = field(default_factory=list)


@dataclass(frozen=True, repr=False)
class Plan:
    """What a query would cost and reveal. Printing it shows its steps."""

    rounds: int
    and_gates: int
    multiplications: int
    bytes_sent: list[int]
    memory_bytes: int
    revealed: list[Leak]
    text: str

    def __repr__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Upload:
    """Rows that the parties hold of one owner."""

    table: str
    owner: str
    rows: int
    """With dummies."""
    live: bool
    """The rows stay with the owner's agent, and are not counted here."""


def figures_of(kind: type[Stats | Plan], line: str) -> dict[str, Any]:
    """The fields of `kind` that a line of JSON has."""
    figures = json.loads(line)
    figures["revealed"] = [Leak(leak["what"], leak["to"]) for leak in figures["revealed"]]
    return {it.name: figures[it.name] for it in fields(kind) if it.name in figures}


class Result:
    """The answer to a query. Iterating gives its rows."""

    def __init__(self, answer: tuple[list[tuple[str, str, int, list[Any]]], int, str] | None) -> None:
        columns, self._count, stats = answer or ([], 0, "")
        self.columns: list[Column] = [Column(name, sql_type) for name, sql_type, _, _ in columns]
        self.stats: Stats = Stats(**figures_of(Stats, stats)) if stats else Stats()
        self._scales = [scale for _, _, scale, _ in columns]
        self._values = [_values_of(sql_type, plain) for _, sql_type, _, plain in columns]

    @cached_property
    def rows(self) -> list[tuple[Any, ...]]:
        """Exact values: a decimal is a `Decimal`, however long, and NULL is `None`."""
        return list(zip(*self._values, strict=True)) if self._values else [()] * self._count

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return iter(self.rows)

    def __len__(self) -> int:
        return self._count

    def __repr__(self) -> str:
        return f"<orq_sql.Result: {self._count} rows of ({', '.join(column.name for column in self.columns)})>"

    def to_arrow(self) -> pa.Table:
        """A number of more than 76 digits makes its column one of text."""
        arrays = [_array_of(*column) for column in zip(self.columns, self._scales, self._values, strict=True)]
        return pa.table(arrays, names=[column.name for column in self.columns])

    def to_pandas(self) -> pandas.DataFrame:
        """With types that can hold NULL. Decimals and dates are objects."""
        import pandas

        dtypes = {pa.bool_(): "boolean", pa.float64(): "Float64", pa.string(): "string"}
        dtypes |= {pa.int16(): "Int16", pa.int32(): "Int32", pa.int64(): "Int64", pa.timestamp("us"): "datetime64[us]"}
        series = {}
        for place, (column, values) in enumerate(zip(self.columns, self._values, strict=True)):
            series[place] = pandas.Series(values, dtype=dtypes.get(_fixed_type(column, values), object))
        return pandas.DataFrame(series).set_axis([column.name for column in self.columns], axis="columns")

    def to_polars(self) -> polars.DataFrame:
        """A number of more than 38 digits makes its column one of objects. A repeated name gets its place added."""
        import polars

        series: dict[str, polars.Series] = {}
        for place, (column, scale, values) in enumerate(zip(self.columns, self._scales, self._values, strict=True)):
            name = column.name
            while name in series:
                name = f"{name}_{place + 1}"
            array = _array_of(column, scale, values)
            if pa.types.is_decimal256(array.type) or (array.type == pa.string() and "VARCHAR" not in column.type):
                series[name] = polars.Series(name, values, dtype=polars.Object)
            else:
                series[name] = polars.Series(name, array)
        return polars.DataFrame(series)


def _values_of(sql_type: str, plain: list[Any]) -> list[Any]:
    convert, _ = _TYPES[sql_type.partition("(")[0]]
    return [None if value is None else convert(value) for value in plain]


def _fixed_type(column: Column, values: list[Any]) -> pa.DataType | None:
    """`None` if the column needs a decimal. Arithmetic never overflows, so an integer may pass its type's range."""
    _, usual = _TYPES[column.type.partition("(")[0]]
    if usual is None or not pa.types.is_integer(usual):
        return usual
    bits = max(((~value if value < 0 else value).bit_length() for value in values if value is not None), default=0)
    return next((it for it in (usual, pa.int64()) if bits < it.bit_width), None)


def _array_of(column: Column, scale: int, values: list[Any]) -> pa.Array:
    if (fixed := _fixed_type(column, values)) is not None:
        return pa.array(values, fixed)
    decimals = [None if value is None else Decimal(value) for value in values]
    digits = scale + max([0, *(value.adjusted() + 1 for value in decimals if value)])
    stated = int(column.type.partition("(")[2].partition(",")[0] or NARROW_DIGITS)
    if digits <= NARROW_DIGITS:
        return pa.array(decimals, pa.decimal128(stated if digits <= stated else NARROW_DIGITS, scale))
    if digits <= WIDE_DIGITS:
        return pa.array(decimals, pa.decimal256(WIDE_DIGITS, scale))
    return pa.array([None if value is None else f"{value:f}" for value in decimals], pa.string())
