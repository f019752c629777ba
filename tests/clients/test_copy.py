"""COPY ... TO STDOUT, in its three formats."""

import psycopg
import pytest

AWKWARD = r"""(SELECT E'a\tb\\c\nd' AS "x,y", 'say "hi"' AS q, '' AS e, NULL::int AS n, true AS t)"""
TEAMS = "(SELECT id, budget FROM teams WHERE id > 1 ORDER BY id)"


def messages(connection, sql):
    with connection.cursor().copy(sql) as copy:
        return [bytes(data) for data in copy]


@pytest.mark.parametrize(
    ("source", "options", "expected"),
    [
        (AWKWARD, "", 'a\\tb\\\\c\\nd\tsay "hi"\t\t\\N\tt\n'),
        (AWKWARD, "(DELIMITER ' ', NULL 'nil', HEADER)", 'x,y q e n t\na\\tb\\\\c\\nd say\\ "hi"  nil t\n'),
        (AWKWARD, "(FORMAT csv, HEADER true)", '"x,y",q,e,n,t\n"a\tb\\c\nd","say ""hi""","",,t\n'),
        (AWKWARD, "WITH CSV DELIMITER AS ';' NULL 't' ESCAPE '\\'", '"a\tb\\\\c\nd";"say \\"hi\\"";;t;"t"\n'),
        (TEAMS, "(FORMAT csv, FORCE_QUOTE *, ENCODING 'UTF8')", '"2","15000"\n"3",\n'),
        (TEAMS, "CSV HEADER QUOTE '|' FORCE QUOTE budget", "id,budget\n2,|15000|\n3,\n"),
        (r"(SELECT '\.')", "CSV", '"\\."\n'),
        ("(SELECT relname FROM pg_class WHERE relname = 'teams')", "", "teams\n"),
    ],
)
def test_lines_are_written_as_postgresql_writes_them(connection, source, options, expected):
    assert b"".join(messages(connection, f"COPY {source} TO STDOUT {options}")).decode() == expected


@pytest.mark.parametrize("form", ["text", "binary"])
def test_a_copy_has_the_rows_of_its_query(connection, form):
    cursor = connection.execute('SELECT * FROM "Odd Names"')
    rows = cursor.fetchall()
    types = [column.type_code for column in cursor.description]
    with cursor.copy(f'COPY public."Odd Names" TO STDOUT (FORMAT {form})') as copy:
        copy.set_types(types)
        assert sorted(copy.rows()) == sorted(rows)
    assert cursor.rowcount == 2


def test_the_binary_header_shares_a_message_with_what_follows(connection):
    header = b"PGCOPY\n\xff\r\n\0" + bytes(8)
    row = b"\0\1\0\0\0\4\0\0\0\1"
    assert messages(connection, "COPY (SELECT id FROM teams WHERE id = 1) TO STDOUT BINARY") == [
        header + row,
        b"\xff\xff",
    ]
    assert messages(connection, "COPY (SELECT id FROM teams LIMIT 0) TO STDOUT BINARY") == [header + b"\xff\xff"]


def test_psql_copies_columns_to_a_file(gateway, tmp_path):
    assert gateway.psql(f"\\copy teams (title, id) TO '{tmp_path}/teams.csv' csv") == "COPY 3\n"
    assert sorted((tmp_path / "teams.csv").read_text().split()) == ["legal,3", "research,2", "sales,1"]


@pytest.mark.parametrize(
    ("sql", "code", "position"),
    [
        ("COPY teams FROM STDIN", "25006", None),
        ("COPY teams TO 'teams.csv'", "0A000", None),
        ("COPY teams TO 'stdout'", "0A000", None),
        ("COPY", "42601", "5"),
        ("COPY () TO STDOUT", "42601", "7"),
        ("COPY (SELECT 1 TO STDOUT", "42601", "25"),
        ("COPY (COPY teams TO STDOUT) TO STDOUT", "42601", None),
        ("COPY (DELETE FROM teams) TO STDOUT", "25006", None),
        ("COPY (SELECT nope FROM teams) TO STDOUT", "42703", "14"),
        ("COPY teams (nope) TO STDOUT", "42703", None),
        ("COPY teams TO STDOUT (FREEZE)", "42601", None),
        ("COPY teams TO STDOUT CSV BINARY", "42601", None),
        ("COPY teams TO STDOUT (FORMAT json)", "22023", None),
        ("COPY teams TO STDOUT (FORMAT binary, NULL 'x')", "22023", None),
        ("COPY teams TO STDOUT (DELIMITER 'n')", "22023", None),
        ("COPY teams TO STDOUT (DELIMITER 'ä')", "22023", None),
        ("COPY teams TO STDOUT CSV NULL ','", "22023", None),
        ("COPY teams TO STDOUT CSV FORCE QUOTE nope", "42703", None),
    ],
)
def test_a_faulty_copy_is_refused(connection, sql, code, position):
    with pytest.raises(psycopg.Error) as caught:
        messages(connection, sql)
    assert (caught.value.sqlstate, caught.value.diag.statement_position) == (code, position)
    assert connection.execute("SELECT 1").fetchone() == (1,)


def test_policies_hold_for_a_copy(programs):
    files = ["--schema", "examples/schema.sql", "--data", "examples", "--policy", "examples/policy.toml"]
    with programs.gateway(*files).connect() as connection, pytest.raises(psycopg.errors.InsufficientPrivilege):
        messages(connection, "COPY staff TO STDOUT")
