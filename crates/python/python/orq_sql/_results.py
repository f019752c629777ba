"""What queries give: rows, figures and plans."""

from __future__ import annotations

import datetime as dt
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields
from decimal import Decimal
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa

from ._inputs import EPOCH

if TYPE_CHECKING:
    import pandas
    import polars

    from ._native import PlainAnswer

# Arrow's two decimal types hold this many digits.
NARROW_DIGITS = 38
WIDE_DIGITS = 76


class _Conversion(NamedTuple):
    to_python: Callable[[Any], Any]
    """This makes a Python value from the native part's."""
    arrow_type: pa.DataType | None
    """This is `None` if the Arrow type depends on the values' digits."""


_CONVERSIONS = {
    "BOOLEAN": _Conversion(bool, pa.bool_()),
    "SMALLINT": _Conversion(int, pa.int16()),
    "INTEGER": _Conversion(int, pa.int32()),
    "BIGINT": _Conversion(int, pa.int64()),
    "DECIMAL": _Conversion(Decimal, None),
    "NUMERIC": _Conversion(Decimal, None),
    "DOUBLE PRECISION": _Conversion(float, pa.float64()),
    "DATE": _Conversion(lambda days: EPOCH.date() + dt.timedelta(days), pa.date32()),
    "TIMESTAMP": _Conversion(lambda micros: EPOCH + dt.timedelta(microseconds=micros), pa.timestamp("us")),
    "VARCHAR": _Conversion(str, pa.string()),
}


@dataclass(frozen=True)
class Column:
    """A column of a result."""

    name: str
    type: str
    """The type is as SQL writes it, such as `DECIMAL(15,2)`."""


@dataclass(frozen=True)
class Leak:
    """What some members learn beyond public facts and the result."""

    what: str
    to: list[str]


@dataclass(frozen=True)
class Noise:
    """What a noisy answer spends of its owners' budgets, and how far it may be off."""

    epsilon: float
    delta: float
    max_rows_per_person: int
    margins: dict[str, float]
    """For each column that is a count or a sum, 95% of the cells are this close to the answer over the capped rows."""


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
    disk_bytes: int
    """A party's temporary files take this much where the plan does not fit its memory limit."""
    revealed: list[Leak]
    text: str
    noise: Noise | None = None

    def __repr__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Upload:
    """Rows that the parties hold of one owner."""

    table: str
    owner: str
    rows: int
    """The count includes dummies."""
    live: bool
    """The rows stay with the owner's agent, and are not counted here."""


@dataclass(frozen=True)
class Proposal:
    """A query or a script that an analyst has asked the owners to approve."""

    id: str
    analyst: str
    sql: str
    parameters: dict[str, str]
    """Each `$name` in the SQL has its type."""
    rulings: dict[str, str]
    """Each owner that has ruled has its ruling in words."""
    analysts: list[str]
    """Those who may run it."""


@dataclass(frozen=True)
class Budget:
    """One owner's privacy budget, as epsilon."""

    owner: str
    budget: float | None
    """This is `None` while the owner's policy has no noise."""
    spent: float
    left: float


def figures_of(kind: type[Stats | Plan], line: str) -> dict[str, Any]:
    """Returns the fields of `kind` that a line of JSON has."""
    figures = json.loads(line)
    figures["revealed"] = [Leak(leak["what"], leak["to"]) for leak in figures["revealed"]]
    if "noise" in figures:
        figures["noise"] = Noise(**figures["noise"])
    names = [member.name for member in fields(kind)]
    return {name: figures[name] for name in names if name in figures}


class Result:
    """The answer to a query. Iterating gives its rows."""

    def __init__(self, answer: PlainAnswer | None) -> None:
        # Statements without a query, such as `SET`, give no answer.
        columns = answer["columns"] if answer else []
        self.columns: list[Column] = [Column(column["name"], column["sql_type"]) for column in columns]
        self.stats: Stats = Stats(**figures_of(Stats, answer["stats"])) if answer else Stats()
        noise = answer["noise"] if answer else None
        self.noise: Noise | None = Noise(**json.loads(noise)) if noise else None
        self.notes: list[str] = answer["notes"] if answer else []
        """What the reader of these rows should know, such as that a threshold may have withheld some."""
        self._count = answer["row_count"] if answer else 0
        self._scales = [column["scale"] for column in columns]
        self._values = [_values_of(column["sql_type"], column["cells"]) for column in columns]

    @cached_property
    def rows(self) -> list[tuple[Any, ...]]:
        """The rows, with exact values: a decimal is a `Decimal`, however long, and NULL is `None`."""
        return list(zip(*self._values, strict=True)) if self._values else [()] * self._count

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return iter(self.rows)

    def __len__(self) -> int:
        return self._count

    def __repr__(self) -> str:
        return f"<orq_sql.Result: {self._count} rows of ({', '.join(column.name for column in self.columns)})>"

    def to_arrow(self) -> pa.Table:
        """Returns an Arrow table. A number of more than 76 digits makes its column one of text."""
        arrays = [_array_of(*column) for column in zip(self.columns, self._scales, self._values, strict=True)]
        return pa.table(arrays, names=[column.name for column in self.columns])

    def to_pandas(self) -> pandas.DataFrame:
        """Returns a DataFrame of pandas, with types that can hold NULL. Decimals and dates are objects."""
        import pandas

        dtypes = {pa.bool_(): "boolean", pa.float64(): "Float64", pa.string(): "string"}
        dtypes |= {pa.int16(): "Int16", pa.int32(): "Int32", pa.int64(): "Int64", pa.timestamp("us"): "datetime64[us]"}
        series = {}
        for position, (column, values) in enumerate(zip(self.columns, self._values, strict=True)):
            series[position] = pandas.Series(values, dtype=dtypes.get(_fixed_type(column, values), object))
        return pandas.DataFrame(series).set_axis([column.name for column in self.columns], axis="columns")

    def to_polars(self) -> polars.DataFrame:
        """Returns a DataFrame of Polars.

        A number of more than 38 digits makes its column one of objects. A repeated name gets its position added.
        """
        import polars

        series: dict[str, polars.Series] = {}
        for position, (column, scale, values) in enumerate(zip(self.columns, self._scales, self._values, strict=True)):
            name = column.name
            while name in series:
                name = f"{name}_{position + 1}"
            array = _array_of(column, scale, values)
            is_number_as_text = array.type == pa.string() and "VARCHAR" not in column.type
            if pa.types.is_decimal256(array.type) or is_number_as_text:
                series[name] = polars.Series(name, values, dtype=polars.Object)
            else:
                series[name] = polars.Series(name, array)
        return polars.DataFrame(series)


def _conversion(sql_type: str) -> _Conversion:
    return _CONVERSIONS[sql_type.partition("(")[0]]


def _values_of(sql_type: str, plain: list[Any]) -> list[Any]:
    convert = _conversion(sql_type).to_python
    return [None if value is None else convert(value) for value in plain]


def _fixed_type(column: Column, values: list[Any]) -> pa.DataType | None:
    """Returns the column's Arrow type, or `None` if it needs a decimal."""
    usual = _conversion(column.type).arrow_type
    if usual is None or not pa.types.is_integer(usual):
        return usual
    # Arithmetic never overflows, so an integer may pass its type's range.
    bits = max(((~value if value < 0 else value).bit_length() for value in values if value is not None), default=0)
    for candidate in (usual, pa.int64()):
        if bits < candidate.bit_width:
            return candidate
    return None


def _array_of(column: Column, scale: int, values: list[Any]) -> pa.Array:
    fixed = _fixed_type(column, values)
    if fixed is not None:
        return pa.array(values, fixed)
    decimals = [None if value is None else Decimal(value) for value in values]
    digits = scale + max([0, *(value.adjusted() + 1 for value in decimals if value)])
    declared_digits = int(column.type.partition("(")[2].partition(",")[0] or NARROW_DIGITS)
    if digits <= NARROW_DIGITS:
        return pa.array(decimals, pa.decimal128(declared_digits if digits <= declared_digits else NARROW_DIGITS, scale))
    if digits <= WIDE_DIGITS:
        return pa.array(decimals, pa.decimal256(WIDE_DIGITS, scale))
    return pa.array([None if value is None else f"{value:f}" for value in decimals], pa.string())
