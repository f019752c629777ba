"""The real psql."""

import pytest


def test_a_result_is_laid_out_by_its_types(gateway):
    sql = "SELECT role, sum(pay) AS pay, bool_or(remote) AS remote FROM public.staff GROUP BY 1 ORDER BY 1"
    assert gateway.psql(sql, options=()).splitlines()[2:7] == [
        " clerk    |  6000.50 | t",
        " engineer | 11950.25 | t",
        " intern   |          | ",
        " manager  | 12600.00 | f",
        "(4 rows)",
    ]


@pytest.mark.parametrize(
    ("command", "lines"),
    [
        (r"\dt", [f"public|{name}|table|analyst" for name in ["Odd Names", "many", "staff", "teams"]]),
        (r"\dt public.s*", ["public|staff|table|analyst"]),
        (r"\dv", ["public|totals|view|analyst"]),
        (
            r"\d",
            [f"public|{name}|table|analyst" for name in ["Odd Names", "many", "staff", "teams"]]
            + ["public|totals|view|analyst"],
        ),
        (r"\di by*", ["public|by_team|index|analyst|staff"]),
        (r"\dn", ["public|analyst"]),
        (r"\d totals", ["role|character varying(12)|||", "total|numeric(18,2)|||"]),
        (r"\df", []),
    ],
)
def test_listings(gateway, command, lines):
    assert gateway.psql(command).splitlines() == lines


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (r"\l", "orq|analyst|UTF8|"),
        (r"\l+", "pg_default"),
        (r"\dt+", "public|staff|table|analyst|permanent|heap"),
        (r"\dn+", "public|analyst"),
        (r"\du", "analyst"),
        (r"\d+ staff", "pay|numeric(8,2)"),
        (r"\d staff_pkey", "id|integer|yes|id"),
        (r'\d "Odd Names"', "Wide|numeric(38,10)"),
        (r"\d nothing", "Did not find any relation"),
    ],
)
def test_further_listings(gateway, command, words):
    printed = gateway.psql(command)
    assert words in printed
    assert "ERROR" not in printed


def test_a_table_is_described_with_its_constraints(gateway):
    printed = gateway.psql(r"\d staff", r"\d teams", r"\d+ totals", options=())
    lines = [" ".join(line.split()) for line in printed.splitlines()]
    for line in [
        "role | character varying(12) | | not null |",
        "pay | numeric(8,2) | | |",
        '"staff_pkey" PRIMARY KEY, btree (id)',
        '"by_team" btree (team)',
        '"staff_pay_check" CHECK (pay BETWEEN 0.00 AND 100000.00)',
        '"staff_team_fkey" FOREIGN KEY (team) REFERENCES teams(id)',
        'TABLE "staff" CONSTRAINT "staff_team_fkey" FOREIGN KEY (team) REFERENCES teams(id)',
        "SELECT role, sum(pay) AS total FROM staff GROUP BY role;",
    ]:
        assert line in lines, printed


def test_an_error_points_at_its_place_after_earlier_results(gateway):
    assert gateway.psql("SELECT 'ä' AS a;\nSELECT 'ö', pya FROM staff; SELECT 2").splitlines() == [
        "ä",
        "ERROR:  there is no column pya",
        "LINE 2: SELECT 'ö', pya FROM staff; SELECT 2",
        "                    ^",
        "HINT:  did you mean pay?",
    ]


def test_rows_can_be_fetched_in_batches(gateway):
    assert gateway.psql("SELECT id FROM teams ORDER BY 1", options=["-At", "-v", "FETCH_COUNT=2"]) == "1\n2\n3\n"


def test_a_plan_comes_as_lines(gateway):
    assert "Aggregate" in gateway.psql("EXPLAIN SELECT count(*) FROM staff WHERE remote")
