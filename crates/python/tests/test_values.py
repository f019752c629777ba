"""Values keep every digit, on the way in and on the way out."""

import datetime as dt
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import orq_sql

SCHEMA = """CREATE TABLE t (id SMALLINT PRIMARY KEY, yes BOOLEAN, big BIGINT, money DECIMAL(38,10),
            ratio DOUBLE PRECISION, day DATE, moment TIMESTAMP, name VARCHAR(12))"""
TYPES = {
    "id": pa.int16(),
    "yes": pa.bool_(),
    "big": pa.int64(),
    "money": pa.decimal128(38, 10),
    "ratio": pa.float64(),
    "day": pa.date32(),
    "moment": pa.timestamp("us"),
    "name": pa.string(),
}
MOST = Decimal("9" * 28 + "." + "9" * 10)
ROWS = [
    (1, True, 2**63 - 1, MOST, 0.1, dt.date.max, dt.datetime.max, "Zoë 🙂"),
    (2, False, -(2**63), Decimal("-1E-10"), -2.5, dt.date.min, dt.datetime.min, ""),
    (3, None, None, None, None, None, None, None),
    (4, True, 0, Decimal(0), 0.0, dt.date(1969, 12, 31), dt.datetime(1969, 12, 31, 23, 59, 59, 1), "NULL"),
]
TABLE = pa.Table.from_pylist([dict(zip(TYPES, row, strict=True)) for row in ROWS], pa.schema(TYPES))
ALL = "SELECT * FROM t ORDER BY id"


def run(sql, rows=TABLE, schema=SCHEMA, parameters=()):
    return orq_sql.run(sql, parameters, schema=schema, data={"t": rows})


def test_arrow_comes_back_as_it_went_in():
    result = run(ALL)
    assert result.rows == list(result) == ROWS and len(result) == 4
    assert [type(value) for value in result.rows[0]] == [type(value) for value in ROWS[0]]
    assert result.columns[3] == orq_sql.Column("money", "DECIMAL(38,10)")
    assert result.to_arrow().equals(TABLE)


def test_polars_comes_back_as_it_went_in():
    frame = pl.from_arrow(TABLE)
    back = run(ALL, frame).to_polars()
    assert back.equals(frame) and back.schema == frame.schema


def test_pandas_keeps_nulls_and_long_numbers():
    frame = run(ALL).to_pandas()
    dtypes = ["Int16", "boolean", "Int64", "object", "Float64", "object", "datetime64[us]", "string"]
    assert [str(dtype) for dtype in frame.dtypes] == dtypes
    assert frame["big"][0] == 2**63 - 1 and frame["money"][0] == MOST and frame.iloc[2, 1:].isna().all()
    assert run(ALL, frame).rows == ROWS
    assert run(ALL, frame.set_index("id")).rows == ROWS


def test_a_floats_error_is_rounded_away():
    assert run("SELECT x FROM t", pd.DataFrame({"x": [0.1 + 0.2]}), "CREATE TABLE t (x DECIMAL(5,2))").rows == [
        (Decimal("0.30"),)
    ]


def test_a_path_and_a_stream_of_batches_are_tables(tmp_path):
    pq.write_table(TABLE, tmp_path / "t.parquet")
    with pytest.raises(orq_sql.InvalidError, match="may stand for a missing value"):
        run(ALL, tmp_path / "t.parquet")
    (tmp_path / "t.toml").write_text("null = []")
    for rows in (tmp_path / "t.parquet", str(tmp_path / "t.parquet"), TABLE.to_reader(max_chunksize=1)):
        assert run(ALL, rows).rows == ROWS


def test_no_rows_keep_their_types():
    result = run(ALL, TABLE.slice(0, 0))
    assert result.to_arrow().equals(TABLE.slice(0, 0))
    assert result.to_pandas().shape == result.to_polars().shape == (0, 8)


@pytest.mark.parametrize(
    ("sql_type", "column", "expected"),
    [
        ("INTEGER", pd.Series([7, None]), [7, None]),
        ("DECIMAL(5,2)", pd.Series([0.1, float("nan")]), [Decimal("0.10"), None]),
        ("DECIMAL(38,0)", pd.Series([10**37, None], dtype=object), [10**37, None]),
        ("DECIMAL(20,0)", pd.Series([2**64 - 1], dtype="uint64"), [2**64 - 1]),
        ("TEXT", pd.Series(["a", None], dtype="category"), ["a", None]),
        ("TEXT", pd.Series([None]), [None]),
        ("DATE", pd.to_datetime(pd.Series(["2024-02-29", None])), [dt.date(2024, 2, 29), None]),
        ("TIMESTAMP", pd.Series([pd.Timestamp("2024-07-01 12:00", tz="Europe/Berlin")]), [dt.datetime(2024, 7, 1, 10)]),
        ("TEXT", pl.Series(["a", None], dtype=pl.Categorical), ["a", None]),
        ("TEXT", pl.Series(["a"], dtype=pl.Enum(["b", "a"])), ["a"]),
    ],
)
def test_usual_columns_are_read(sql_type, column, expected):
    rows = column.rename("x").to_frame()
    result = run("SELECT x FROM t ORDER BY x", rows, f"CREATE TABLE t (x {sql_type})")
    assert result.rows == [(value,) for value in expected]


@pytest.mark.parametrize(
    ("sql_type", "values", "words"),
    [
        ("DECIMAL(5,2)", [1.0, 0.305], "row 2, column x.*not rounded"),
        ("SMALLINT", [40_000], "outside the range"),
        ("INTEGER NOT NULL", [1, None], "NOT NULL"),
        ("INTEGER UNIQUE", [1, 1], "must be unique"),
        ("VARCHAR(2)", ["äb"], "3 bytes"),
        ("DOUBLE PRECISION", [float("inf")], "not a number"),
        ("TIMESTAMP", [pd.Timestamp("2024-01-01 00:00:00.000000001")], "finer than a microsecond"),
        ("INTEGER", [1, "a"], "column x cannot be read"),
    ],
)
def test_what_does_not_fit_is_refused(sql_type, values, words):
    with pytest.raises(orq_sql.InvalidError, match=words):
        run("SELECT x FROM t", pd.DataFrame({"x": values}), f"CREATE TABLE t (x {sql_type})")


def test_numbers_past_38_and_past_76_digits_are_exact():
    most = 10**38 - 1
    schema = "CREATE TABLE t (x DECIMAL(38,0), n BIGINT)"
    rows = pd.DataFrame({"x": [Decimal(most)] * 2, "n": [2**63 - 1] * 2})
    result = run("SELECT sum(x) AS a, sum(x * x) AS b, max(n) + 1 AS c FROM t", rows, schema)
    expected = (2 * most, 2 * most * most, 2**63)
    assert result.rows == [expected] == result.to_polars().rows()
    assert tuple(result.to_pandas().iloc[0]) == expected
    assert result.to_arrow().to_pylist() == [{"a": expected[0], "b": str(expected[1]), "c": expected[2]}]


def test_columns_may_share_a_name():
    result = run("SELECT count(*), count(name) FROM t")
    assert result.to_arrow().column_names == list(result.to_pandas().columns) == ["count", "count"]
    assert result.to_polars().to_dicts() == [{"count": 4, "count_2": 3}]


def test_parameters_are_values_and_never_sql():
    sql = "SELECT id FROM t WHERE yes = $1 AND big = $2 AND money = $3 AND ratio = $4 AND day = $5 AND moment = $6"
    assert run(sql + " AND name = $7", parameters=ROWS[0][1:]).rows == [(1,)]
    assert run(sql + " AND name = $7", parameters=ROWS[1][1:]).rows == [(2,)]
    assert run("SELECT count(*) FROM t WHERE name = $1", parameters=["' OR ''='"]).rows == [(0,)]
    assert run("SELECT count(*) FROM t WHERE id = coalesce($1, $2, 3)", parameters=[None, pd.NA]).rows == [(1,)]
    zoned = dt.datetime(1970, 1, 1, 0, 59, 59, 1, dt.timezone(dt.timedelta(hours=1)))
    assert run("SELECT id FROM t WHERE moment = $1", parameters=[zoned]).rows == [(4,)]
    with pytest.raises(orq_sql.InvalidError, match="nan is no number"):
        run("SELECT $1", parameters=[float("nan")])
    for wrong in ("text", {"a": 1}, [object()]):
        with pytest.raises(TypeError):
            run("SELECT $1", parameters=wrong)
