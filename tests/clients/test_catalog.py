"""The catalog, through SQLAlchemy and pandas and in SQL of the tests' own."""

from datetime import date
from decimal import Decimal

import pandas
import pytest
import sqlalchemy as sa
from psycopg.types import TypeInfo

pytestmark = pytest.mark.filterwarnings("error::sqlalchemy.exc.SAWarning")


@pytest.fixture(scope="module")
def engine(gateway):
    engine = sa.create_engine(
        "postgresql+psycopg://", creator=lambda: gateway.connect(autocommit=False), pool_pre_ping=True
    )
    yield engine
    engine.dispose()


def test_the_inspector_finds_the_schema(engine):
    inspector = sa.inspect(engine)
    assert sorted(inspector.get_table_names()) == ["Odd Names", "many", "staff", "teams"]
    assert inspector.get_view_names() == ["totals"]
    assert inspector.get_schema_names() == ["information_schema", "public"]
    assert (inspector.has_table("staff", "public"), inspector.has_table("nothing")) == (True, False)
    assert inspector.get_view_definition("totals").startswith("SELECT role")
    assert inspector.get_enums() == inspector.get_domains() == inspector.get_sequence_names() == []
    assert [
        (it["name"], it["type"].compile(engine.dialect), it["nullable"]) for it in inspector.get_columns("Odd Names")
    ] == [
        ("small", "SMALLINT", False),
        ("big", "BIGINT", True),
        ("Wide", "NUMERIC(38, 10)", True),
        ("ratio", "DOUBLE PRECISION", True),
        ("seen", "TIMESTAMP WITHOUT TIME ZONE", True),
        ("order", "VARCHAR(64)", True),
        ("grade", "VARCHAR(6)", True),
    ]


def test_the_inspector_finds_the_constraints(engine):
    inspector = sa.inspect(engine)
    assert inspector.get_pk_constraint("staff")["constrained_columns"] == ["id"]
    assert inspector.get_pk_constraint("Odd Names")["constrained_columns"] == []
    assert [key["column_names"] for key in inspector.get_unique_constraints("Odd Names")] == [["small", "big"]]
    assert [(it["name"], it["column_names"], it["unique"]) for it in inspector.get_indexes("staff")] == [
        ("by_team", ["team"], False)
    ]
    [key] = inspector.get_foreign_keys("staff")
    assert (key["constrained_columns"], key["referred_table"], key["referred_columns"]) == (["team"], "teams", ["id"])
    checks = {check["sqltext"] for check in inspector.get_check_constraints("Odd Names")}
    assert checks == {"grade IN ('high', 'low')", "small < big"}


def test_reflected_tables_can_be_queried(engine):
    metadata = sa.MetaData()
    metadata.reflect(engine, views=True)
    staff, teams, totals = (metadata.tables[name] for name in ["staff", "teams", "totals"])
    query = (
        sa.select(teams.c.title, sa.func.sum(staff.c.pay))
        .join_from(staff, teams)
        .where(
            staff.c.hired > date(2019, 1, 1), staff.c.role.in_(["clerk", "engineer"]), staff.c.pay > Decimal("2900.5")
        )
        .where(teams.c.title.contains("s"))
        .group_by(teams.c.title)
        .order_by(teams.c.title)
        .limit(5)
        .offset(0)
    )
    with engine.connect() as connection:
        assert connection.execute(query).all() == [("research", Decimal("11950.25")), ("sales", Decimal("3100.00"))]
        assert connection.scalar(sa.select(totals.c.total).where(totals.c.role == "clerk")) == Decimal("6000.50")


def test_pandas_reads_a_query_and_a_table(engine):
    sql = sa.text("SELECT role, count(*) AS n FROM staff WHERE id < :most GROUP BY role ORDER BY role")
    frame = pandas.read_sql(sql, engine, params={"most": 3})
    assert frame.to_dict("list") == {"role": ["clerk", "manager"], "n": [1, 1]}
    assert sorted(pandas.read_sql("teams", engine)["title"]) == ["legal", "research", "sales"]


def test_psycopg_looks_types_up(connection):
    assert (TypeInfo.fetch(connection, "integer").array_oid, TypeInfo.fetch(connection, "hstore")) == (1007, None)


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize(
    ("sql", "parameters", "rows"),
    [
        ("SELECT current_user, current_database(), left(version(), 13)", [], [("analyst", "orq", "PostgreSQL 15")]),
        (
            "SELECT table_name, table_type FROM information_schema.tables WHERE table_schema = current_schema"
            " AND table_name ILIKE %s ORDER BY table_type DESC, 1",
            ["T%"],
            [("totals", "VIEW"), ("teams", "BASE TABLE")],
        ),
        (
            "SELECT column_name, data_type, is_nullable, character_maximum_length, numeric_precision, numeric_scale"
            " FROM information_schema.columns WHERE table_name = 'staff' AND ordinal_position = ANY(%s)"
            " ORDER BY ordinal_position",
            [[2, 4]],
            [("role", "character varying", "NO", 12, None, None), ("pay", "numeric", "YES", None, 8, 2)],
        ),
        (
            "SELECT k.column_name, u.table_name FROM information_schema.table_constraints"
            " JOIN information_schema.key_column_usage k USING (constraint_name)"
            " JOIN information_schema.constraint_column_usage u USING (constraint_name)"
            " WHERE constraint_type = 'FOREIGN KEY'",
            [],
            [("team", "teams")],
        ),
        (
            "WITH named (t, c) AS (SELECT attrelid::regclass, attname FROM pg_attribute"
            " WHERE attrelid = %s::regclass AND NOT attnotnull = 'f')"
            " SELECT t, array_agg(c ORDER BY c DESC), count(*) FROM named GROUP BY t HAVING count(*) > 1",
            ["public.teams"],
            [("teams", ["title", "id"], 2)],
        ),
        (
            "SELECT a.attname, k.place, i.indkey[0] FROM pg_index i, unnest(i.indkey) WITH ORDINALITY k (number, place)"
            " JOIN pg_attribute a ON a.attnum = k.number"
            " WHERE a.attrelid = i.indrelid AND i.indrelid = '\"Odd Names\"'::regclass ORDER BY 2",
            [],
            [("small", 1, 1), ("big", 2, 1)],
        ),
        (
            "SELECT (pair).x, (pair).n FROM (SELECT information_schema._pg_expandarray(indkey) AS pair"
            " FROM pg_index JOIN pg_constraint ON conindid = indexrelid WHERE contype = 'f') pairs",
            [],
            [(1, 1)],
        ),
        (
            "SELECT tablename FROM pg_tables WHERE tablename = ANY(%s) UNION SELECT viewname FROM pg_views"
            " ORDER BY 1 LIMIT 2 OFFSET %s",
            [["many", "Odd Names", 'a"b'], 1],
            [("many",), ("totals",)],
        ),
        (
            "SELECT 1 <> ALL('{2,NULL}'), 1 <> ALL('{2}'), has_table_privilege('staff', 'INSERT'),"
            " current_setting('none', true), ARRAY[true, false] || true",
            [],
            [(None, True, False, None, [True, False, True])],
        ),
    ],
)
def test_queries_of_the_catalog(connection, sql, parameters, rows, binary):
    assert connection.execute(sql, parameters, binary=binary).fetchall() == rows
