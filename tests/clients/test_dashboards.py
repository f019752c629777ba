"""The kinds of SQL that Metabase, Grafana and Superset send, each with the constructs that the tool's source uses."""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime, timedelta, timezone

import psycopg
import pytest

ON_SEARCH_PATH = """quote_ident(table_schema) IN (
    SELECT CASE WHEN trim(path[at]) = '"$user"' THEN user ELSE trim(path[at]) END
    FROM string_to_array(current_setting('search_path'), ',') path,
         generate_series(array_lower(path, 1), array_upper(path, 1)) AS at)"""

CATALOG = {
    "grafana-version": ("SELECT current_setting('server_version_num')::int / 100", [(1500,)]),
    "grafana-tables": (
        f'SELECT quote_ident(table_name) AS "table" FROM information_schema.tables WHERE {ON_SEARCH_PATH} ORDER BY 1',
        [('"Odd Names"',), ("many",), ("staff",), ("teams",), ("totals",)],
    ),
    "grafana-columns": (
        """SELECT column_name, data_type FROM information_schema.columns
        WHERE array_length(parse_ident('public."many"'), 1) = 2 AND table_name = (parse_ident('public."many"'))[2]""",
        [("a", "integer"), ("b", "integer")],
    ),
    "metabase-tables": (
        """SELECT c.relname, d.description, NULLIF(s.n_live_tup, 0), s.relid IS NULL FROM pg_catalog.pg_class c
        LEFT JOIN pg_description d ON d.objoid = c.oid AND d.classoid = 'pg_class'::regclass
        LEFT JOIN "pg_stat_user_tables" s ON s.schemaname = 'public' AND s.relname = c.relname
        WHERE c.relname IN ('staff', 'totals') ORDER BY 1""",
        [("staff", None, None, False), ("totals", None, None, True)],
    ),
    "metabase-privileges": (
        """WITH rights AS (SELECT NULL AS role, tablename AS table,
            pg_catalog.has_any_column_privilege(current_user, tablename, 'select') AS select,
            pg_catalog.has_table_privilege(current_user, tablename, 'delete') AS delete FROM pg_tables)
        SELECT r.* FROM rights r WHERE r.table = 'staff'""",
        [(None, "staff", True, False)],
    ),
    "metabase-fields": (
        """SELECT FORMAT('%s', udt_name), FORMAT('"%s"."%s"', udt_schema, udt_name),
            COL_DESCRIPTION(CAST(CAST(FORMAT('%I.%I', table_schema, table_name) AS REGCLASS) AS OID), ordinal_position)
        FROM "information_schema"."columns" WHERE table_schema !~ '^information_schema|pg_' AND column_name = 'seen'""",
        [("timestamp", '"pg_catalog"."timestamp"', None)],
    ),
    "metabase-foreign-keys": (
        """SELECT attname, confrelid::regclass FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid
        WHERE contype = 'f'::char AND attnum = ANY(conkey)""",
        [("team", "teams")],
    ),
    "format": ("SELECT format('%I %L %L %s %s%%', 'A b', 'it''s', NULL, NULL, 5)", [("\"A b\" 'it''s' NULL  5%",)]),
    "string-to-array": (
        "SELECT string_to_array('a,,b', ','), string_to_array('', ','), string_to_array('ab', NULL)",
        [(["a", "", "b"], [], ["a", "b"])],
    ),
    # asyncpg looks up the type of a list in this way.
    "recursion": (
        """WITH RECURSIVE chain(name, element, depth) AS (
            SELECT typname, typelem, 0 FROM pg_type WHERE oid = 1007
            UNION ALL SELECT typname, typelem, depth + 1 FROM pg_type, chain WHERE oid = element)
        SELECT name, depth FROM chain ORDER BY depth""",
        [("_int4", 0), ("int4", 1)],
    ),
}

# In each of these, `seen` is 2024-02-29 13:00:00, a Thursday.
DATES = {
    "DATE_TRUNC('quarter', seen)": datetime(2024, 1, 1),
    "DATE_TRUNC('hour', seen) + INTERVAL '5 minutes' * FLOOR(EXTRACT(MINUTE FROM seen + '7 min'::interval) / 5)": (
        datetime(2024, 2, 29, 13, 5)
    ),
    "(timestamp 'epoch' + (small + 60) * interval '1 second')": datetime(1970, 1, 1, 0, 1),
    "seen >= TO_DATE('2024-02-29', 'YYYY-MM-DD')": True,
    "seen < TO_TIMESTAMP('2024-02-29 13:00:00.000001', 'YYYY-MM-DD HH24:MI:SS.US')": True,
    "seen BETWEEN '2024-02-29T12:59:59.999Z' AND '2024-02-29T13:00:00Z'": True,
    "floor(extract(epoch from seen)/86400)*86400": 1709164800,
    "(DATE_TRUNC('week', (seen + INTERVAL '1 day')) + INTERVAL '-1 day')": datetime(2024, 2, 25),
    """CAST(DATE_TRUNC('month', "public"."Odd Names"."seen") AS date)""": date(2024, 2, 1),
    "COALESCE(NULLIF((CAST(extract(dow from seen) AS integer) + 1 + 6) % 7, 0), 7)": 4,
    "CAST(extract(month from AGE(DATE_TRUNC('day', seen), DATE_TRUNC('day', date '2023-11-30'))) AS integer)": 2,
    "seen < DATE_TRUNC('month', (NOW() + INTERVAL '-3 month'))": True,
    "seen = timestamp with time zone '2024-02-29 15:00:00.000+02:00'": True,
    "CAST(CAST(seen AS date) AS timestamptz)": datetime(2024, 2, 29),
    "TIMEZONE('UTC', seen AT TIME ZONE 'UTC')": datetime(2024, 2, 29, 13),
}


@pytest.mark.parametrize("name", CATALOG)
def test_the_catalog_answers(connection, name):
    sql, rows = CATALOG[name]
    assert connection.execute(sql).fetchall() == rows


@pytest.mark.parametrize("expression", DATES)
def test_a_date_expression(connection, expression):
    row = connection.execute(f'SELECT {expression} FROM "public"."Odd Names" WHERE small = 0').fetchone()
    assert row == (DATES[expression],)


@pytest.mark.parametrize(("function", "is_closed"), [("pg_cancel_backend", False), ("pg_terminate_backend", True)])
def test_one_client_stops_anothers_query(gateway, connection, function, is_closed):
    with gateway.connect() as busy, ThreadPoolExecutor() as pool:
        (pid,) = busy.execute("SELECT pg_backend_pid()").fetchone()
        running = pool.submit(busy.execute, gateway.SLOW)
        while not running.done():
            time.sleep(0.2)
            connection.execute(f"SELECT {function}(pid) FROM pg_stat_activity WHERE pid='{pid}'")
        assert isinstance(running.exception(), psycopg.OperationalError) and busy.closed == is_closed
    assert connection.execute("SELECT count(*) FROM teams").fetchone() == (3,)
    assert connection.execute(f"SELECT {function}(0)").fetchone() == (False,)


def test_a_probe_for_access_gives_no_row(connection):
    assert connection.execute('SELECT TRUE AS "_" FROM "public"."staff" WHERE 1 <> 1 LIMIT 0').fetchall() == []


@pytest.mark.parametrize("placeholder", ["%t", "%b"])
def test_a_moment_with_a_zone_is_compared_in_utc(connection, placeholder):
    moment = datetime(2024, 2, 29, 8, tzinfo=timezone(timedelta(hours=-5)))
    assert connection.execute(f'SELECT small FROM "Odd Names" WHERE seen = {placeholder}', [moment]).fetchall() == [
        (0,)
    ]
