"""The extended protocol, through psycopg."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime, timedelta
from decimal import Decimal

import psycopg
import pytest
from psycopg import errors
from psycopg.pq import TransactionStatus

PAIRS = "SELECT a.id, b.id FROM staff a JOIN staff b ON a.role = b.role"


def one(connection, sql, *parameters):
    return connection.execute(sql, parameters or None).fetchone()[0]


@pytest.mark.parametrize("binary", [False, True])
def test_results_are_exact_and_typed(connection, binary):
    cursor = connection.execute('SELECT *, big * big * big AS cube FROM "Odd Names" ORDER BY small', binary=binary)
    assert [column.type_display for column in cursor.description] == [
        "int2", "int8", "numeric(38,10)", "float8", "timestamp", "varchar(64)", "varchar(6)", "numeric",
    ]  # fmt: skip
    wide, big = Decimal("-9999999999999999999999999999.0000000001"), 2**63 - 1
    assert cursor.fetchall() == [
        (-32768, big, wide, 0.1, datetime(1, 1, 1, 0, 0, 0, 1), "größe", "low", big**3),
        (0, None, 0, -2.5, datetime(2024, 2, 29, 13), "", None, None),
    ]
    row = connection.execute("SELECT id, pay, hired, remote FROM staff WHERE id = 3", binary=binary).fetchone()
    assert repr(row) == "(3, Decimal('6100.00'), datetime.date(2020, 2, 29), True)"


@pytest.mark.parametrize("mark", ["%t", "%b"])
def test_parameters_come_back_as_they_went(connection, mark):
    values = (True, -5, 70_000, -(2**63), 2**70, Decimal("-0.000012340"), 2.5, date(1, 1, 1), None, "", "ä'\\")
    values += (datetime(9999, 12, 31, 23, 59, 59, 999999),)
    for binary in [False, True]:
        assert (
            connection.execute("SELECT " + ", ".join([mark] * len(values)), values, binary=binary).fetchone() == values
        )


def test_text_takes_the_type_of_its_place(connection):
    sql = "SELECT count(*) FROM staff WHERE hired >= %s AND pay > %s AND remote = %s AND role LIKE %s LIMIT %s"
    assert one(connection, sql, "2020-01-01", "2900.5", "t", "e%", "1") == 2
    assert one(connection, "SELECT min(hired) + %s::interval FROM staff", "1 day") == datetime(2018, 6, 19)


def test_a_whole_decimal_or_float_is_divided_exactly(connection):
    quotients = [one(connection, "SELECT count(*) / %s FROM staff", by) for by in [2, Decimal(2), 2.0]]
    assert quotients == [3, 3.5, 3.5]
    assert one(connection, "SELECT 1 / %s", 4e6) == 2.5e-7
    assert one(connection, "SELECT percentile_cont(%s) WITHIN GROUP (ORDER BY id) FROM staff", 0.25) == 2.5
    assert one(connection, "SELECT count(*) FROM staff WHERE pay BETWEEN %s AND %s", 1e-20, 1e30) == 6


BIGINT, FLOAT, DATE, TIMESTAMP, NUMERIC, CHARACTER = 20, 701, 1082, 1114, 1700, 1042


# Each answer is the one that PostgreSQL gives on the same rows.
@pytest.mark.parametrize(
    ("sql", "oid", "value", "answer"),
    [
        ("SELECT id FROM staff WHERE hired = $1", 0, b"2020-02-29 10:00", b"3"),
        ("SELECT id FROM staff WHERE hired = $1", DATE, b"2020-02-29T23:00:00.000-05:00", b"3"),
        ("SELECT id FROM staff WHERE hired = ANY($1)", 0, b'{"2020-02-29 10:00"}', b"3"),
        ("SELECT count(*) FROM staff WHERE hired = $1", TIMESTAMP, b"2020-02-29 10:00", b"0"),
        ("SELECT title || $1 FROM teams WHERE id = 2", NUMERIC, b"3", b"research3"),
        ("SELECT title || $1 FROM teams WHERE id = 2", NUMERIC, b"3.50", b"research3.50"),
        ("SELECT title || $1 FROM teams WHERE id = 2", FLOAT, b"3.0", b"research3"),
        ("SELECT $1::int + round($1) FROM teams WHERE id = 2", FLOAT, b"2.5", b"4"),
        ("SELECT id * $1 FROM teams WHERE id = 2", NUMERIC, b"3", b"6"),
        ("SELECT id FROM teams WHERE title = $1", CHARACTER, b"research  ", b"2"),
        ("SELECT sum(id * $1) / 4 = 1.5 FROM teams", BIGINT, b"1", b"t"),
        ("SELECT coalesce($1, id) / 2 = 1.5 FROM teams WHERE id = 3", NUMERIC, None, b"t"),
        ("SELECT coalesce($1, hired) FROM staff WHERE id = 3", TIMESTAMP, None, b"2020-02-29 00:00:00"),
        ("SELECT id FROM teams ORDER BY id OFFSET $1 ROWS FETCH FIRST $1 ROWS ONLY", BIGINT, b"1", b"2"),
        ("SELECT count(*) FROM (SELECT id FROM teams LIMIT $1) AS some_teams", BIGINT, None, b"3"),
    ],
)
def test_a_parameter_has_its_type(connection, sql, oid, value, answer):
    result = connection.pgconn.exec_params(sql.encode(), [value], [oid])
    assert (result.error_message, result.ntuples, result.get_value(0, 0)) == (b"", 1, answer)


def test_a_binary_number_keeps_its_digits(connection):
    for number, text in [(Decimal(3), "3"), (Decimal("3.50"), "3.50"), (3.0, "3"), (3, "3")]:
        assert one(connection, "SELECT title || %b FROM teams WHERE id = 2", number) == f"research{text}"


@pytest.mark.parametrize("encoding", ["LATIN1", "WIN1252", "SJIS"])
def test_another_encoding_is_refused(gateway, connection, encoding):
    for options in [{"client_encoding": encoding}, {"options": f"-c client_encoding={encoding}"}]:
        with pytest.raises(psycopg.OperationalError, match="client_encoding must be UTF8"):
            gateway.connect(**options)
    with pytest.raises(errors.InvalidParameterValue):
        connection.execute(f"SET NAMES '{encoding}'")


@pytest.mark.parametrize("encoding", ["UTF8", "'utf-8'", "SQL_ASCII"])
def test_sql_that_is_not_utf8_is_refused(gateway, encoding):
    sql = """SELECT count(*) FROM "Odd Names" WHERE "order" = 'größe'"""
    with gateway.connect(client_encoding=encoding) as connection:
        for binary in [False, True]:
            with pytest.raises(errors.CharacterNotInRepertoire):
                connection.execute(sql.encode("latin-1"), binary=binary)
        assert one(connection, sql) == 1


@pytest.mark.parametrize(
    ("condition", "items", "count"),
    [
        ("id = ANY(%t)", [1, 2, None, 99], 2),
        ("id <> ALL(%b)", [1, 2], 5),
        ("id = ANY(%s)", [], 0),
        ("id <> ALL(%s)", None, 0),
        ("role = ANY(%s)", ["clerk", 'a "b", c', "'); --"], 2),
        ("role LIKE ANY ( %b::text[] )", ["%er"], 4),
        ("pay = ANY(%s)", [Decimal("2900.5"), Decimal("3100.000000000000000000001")], 1),
        ("hired = ANY(%b)", [date(2020, 2, 29)], 1),
    ],
)
def test_a_list_stands_in_any_and_all(connection, condition, items, count):
    assert (
        one(connection, f"SELECT count(*) FROM staff WHERE id > %s AND {condition} AND id < %s", 0, items, 8) == count
    )


@pytest.mark.parametrize("text", ["' OR '1'='1", "'); SELECT pay FROM staff; --", "\\' OR true --", "$1", "{0}", "''"])
def test_a_parameter_is_never_read_as_sql(connection, text):
    assert connection.execute("SELECT count(*), %s FROM staff WHERE role = %s", [text, text]).fetchall() == [(0, text)]
    assert connection.execute("SELECT count(*), %s FROM pg_class WHERE relname = %s", [text] * 2).fetchall() == [
        (0, text)
    ]


def test_a_statement_is_described_before_it_has_values(connection):
    wire = connection.pgconn
    wire.prepare(b"s", b"SELECT title, budget FROM teams WHERE id = $1 AND title <> $2")
    described = wire.describe_prepared(b"s")
    assert [described.param_type(place) for place in range(2)] == [23, 1043]
    assert [described.ftype(place) for place in range(2)] == [1043, 23]
    result = wire.exec_prepared(b"s", [(2).to_bytes(4, "big"), b"x"], [1, 0], result_format=1)
    assert (result.get_value(0, 0), result.get_value(0, 1)) == (b"research", (15000).to_bytes(4, "big"))
    assert b"takes 2 parameters" in wire.exec_prepared(b"s", [b"1"]).error_message
    connection.execute("DEALLOCATE s")
    assert b"no prepared statement" in wire.exec_prepared(b"s", [b"1", b"x"]).error_message


def test_prepared_statements_are_run_again_and_dropped(connection):
    connection.prepare_threshold, connection.prepared_max = 0, 1
    for team, budget in [(1, 9000), (2, 15000), (3, None)]:
        assert one(connection, "SELECT budget FROM teams WHERE id = %s", team) == budget
        assert one(connection, "SELECT current_schema()") == "public"


def test_a_pipeline_skips_what_follows_an_error(connection):
    with pytest.raises(errors.UndefinedColumn), connection.pipeline():
        connection.execute("SET application_name = 'before'")
        connection.execute("SELECT nothing FROM staff")
        connection.execute("SET application_name = 'after'")
    assert connection.info.parameter_status("application_name") == "before"
    assert one(connection, "SELECT count(*) FROM teams") == 3


@pytest.mark.parametrize(
    ("sql", "parameters", "state", "position"),
    [
        ("SELECT FROM WHERE (", None, "42601", ...),
        ("SELECT 'open", None, "42601", 8),
        ("SELECT *\n  FROM staf", None, "42P01", 17),
        ("SELECT pya FROM staff", None, "42703", 8),
        ("SELECT id FROM staff, teams", None, "42702", 8),
        ("SELECT role, count(*) FROM staff", None, "42803", ...),
        ("SELECT nope()", None, "42883", 8),
        ("SELECT DATE 'never'", None, "22P02", ...),
        ("SELECT (SELECT id FROM staff)", None, "21000", None),
        ("DELETE FROM staff", None, "25006", None),
        ("PREPARE p AS SELECT 1", None, "0A000", None),
        ("SELECT $1", None, "42P02", None),
        ("SELECT * FROM teams WHERE id = %s", ["one"], "22P02", None),
        ("SELECT %s", [float("nan")], "22P03", None),
        ("SELECT %s", [timedelta(days=1)], "0A000", None),
        ("SELECT %s", [[1]], "42804", None),
        ("SELECT %s; SELECT 2", [1], "42601", None),
        ("SELECT relnam FROM pg_class", None, "42703", 8),
        ("SELECT * FROM pg_class, staff", None, "42P01", 25),
        ("SELECT 'nothing'::regclass", None, "42000", None),
        ("SET max_join_rows = -1", None, "22023", None),
        ("SET standard_conforming_strings = off", None, "22023", None),
        ("SET server_version = 9", None, "55P02", None),
        ("SHOW nothing", None, "42704", None),
        ("FETCH 1 FROM nothing", None, "34000", None),
    ],
)
def test_errors_have_their_states(connection, sql, parameters, state, position):
    with pytest.raises(psycopg.Error) as caught:
        connection.execute(sql, parameters)
    assert caught.value.sqlstate == state, caught.value
    assert position is ... or caught.value.diag.statement_position == (position and str(position))
    assert one(connection, "SELECT 1") == 1


def test_each_connection_has_its_own_settings(gateway):
    with gateway.connect(options="-c max_join_rows=5") as bounded, gateway.connect() as free:
        for _ in range(2):
            with pytest.raises(errors.ProgramLimitExceeded, match="max_join_rows"):
                bounded.execute(PAIRS)
            assert len(free.execute(PAIRS).fetchall()) == 13
        bounded.execute("SELECT set_config('max_join_rows', '13', false)")
        assert len(bounded.execute(PAIRS).fetchall()) == 13
        bounded.execute("DISCARD ALL")
        assert (one(bounded, "SHOW max_join_rows"), one(free, "SHOW max_join_rows")) == ("5", "default")


def test_an_unknown_setting_gets_a_notice(connection):
    notices = []
    connection.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    connection.execute("SET max_join_row TO 5; SET client_min_messages = warning; SET work_mem = '1GB'")
    assert notices == ["max_join_row has no effect here; did you mean max_join_rows?"]


def test_transactions_keep_their_states_and_undo_settings(gateway):
    with gateway.connect(autocommit=False) as connection:
        connection.isolation_level, connection.read_only = psycopg.IsolationLevel.REPEATABLE_READ, True
        assert one(connection, "SHOW transaction isolation level") == "repeatable read"
        connection.execute("SET max_join_rows = 1; SET LOCAL statement_timeout = '1h'")
        with pytest.raises(errors.UndefinedColumn), connection.transaction():
            connection.execute("SET max_join_rows = 2; SELECT nothing")
        connection.commit()
        assert (one(connection, "SHOW max_join_rows"), one(connection, "SHOW statement_timeout")) == ("1", "0")
        with pytest.raises(errors.UndefinedColumn):
            connection.execute("RESET ALL; SELECT nothing")
        assert connection.info.transaction_status == TransactionStatus.INERROR
        with pytest.raises(errors.InFailedSqlTransaction):
            connection.execute("SELECT 1")
        connection.rollback()
        assert one(connection, "SHOW max_join_rows") == "1"


def test_a_named_cursor_hands_rows_out_in_turn(connection):
    with connection.transaction(), connection.cursor("ids") as cursor:
        cursor.execute("SELECT id FROM staff WHERE id > %s ORDER BY id", [1])
        assert cursor.fetchmany(2) == [(2,), (3,)]
        cursor.scroll(1)
        assert list(cursor) == [(5,), (6,), (7,)]


def test_many_clients_are_answered_side_by_side(gateway):
    def ask(most):
        with gateway.connect() as connection:
            return one(connection, "SELECT count(*) FROM staff WHERE id <= %s", most)

    with ThreadPoolExecutor(7) as threads:
        assert list(threads.map(ask, range(7))) == list(range(7))


def test_a_query_can_be_cancelled_or_timed_out(gateway, connection):
    done = threading.Event()

    def cancel():
        while not done.wait(0.2):
            connection.cancel_safe()

    canceller = threading.Thread(target=cancel)
    canceller.start()
    try:
        with pytest.raises(errors.QueryCanceled, match="cancelled"):
            connection.execute(gateway.SLOW)
    finally:
        done.set()
        canceller.join()
    connection.execute("SET statement_timeout = 200")
    for sql in [gateway.SLOW, "SELECT count(*) FROM pg_attribute a, pg_attribute b, pg_attribute c, pg_attribute d"]:
        with pytest.raises(errors.QueryCanceled, match="statement_timeout"):
            connection.execute(sql)
    connection.execute("RESET statement_timeout")
    assert one(connection, "SELECT count(*) FROM many") == 700


@pytest.mark.parametrize(
    ("sql", "values"),
    [
        (f"SELECT version(), '{'x' * 2000}' FROM generate_series(1, 99999) a, generate_series(1, 99999) b", None),
        (f"WITH a AS (SELECT '{'x' * 500_000}') SELECT version() FROM {', '.join(['a'] * 20_000)}", None),
        (f"SELECT count(*) FROM teams WHERE title IN ({', '.join(['%(x)s'] * 2000)})", {"x": "x" * 500_000}),
    ],
    ids=["rows", "named queries", "parameters"],
)
def test_what_would_fill_the_memory_is_refused(connection, sql, values):
    with pytest.raises(errors.ProgramLimitExceeded):
        connection.execute(sql, values)
    assert one(connection, "SELECT 1") == 1
