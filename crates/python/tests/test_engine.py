"""Parties inside the process."""

import json
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas
import pyarrow as pa
import pytest

import orq_sql

BY_TEAM = "SELECT title, count(*), round(avg(pay), 2) FROM staff JOIN teams ON team = teams.id GROUP BY 1 ORDER BY 1"
# This query runs for far longer than any test waits for it.
SLOW = "SELECT count(DISTINCT a * b), count(DISTINCT a - b), count(DISTINCT a + b) FROM t"


@pytest.fixture
def examples(root):
    return {"schema": root / "examples/schema.sql", "data": root / "examples"}


@pytest.fixture
def large():
    rows = pa.table({"a": range(300_000), "b": range(300_000)})
    return orq_sql.Engine("CREATE TABLE t (a BIGINT, b BIGINT)", {"t": rows}, sort="network")


def test_the_command_gives_the_same_rows_and_figures(binary, examples, tmp_path):
    args = ["--schema", examples["schema"], "--data", examples["data"], "--sort", "radix", "--format", "json", BY_TEAM]
    printed = subprocess.check_output([binary, "run", "--stats", tmp_path / "stats", *args])
    result = orq_sql.run(BY_TEAM, **examples, sort="radix")
    shown = json.loads(printed, parse_float=str)
    stats = json.loads((tmp_path / "stats").read_text())
    assert [[title, count, str(pay)] for title, count, pay in result] == shown["rows"]
    assert [vars(column) for column in result.columns] == shown["columns"]
    assert vars(result.stats).keys() == stats.keys() and result.stats.bytes_sent == stats["bytes_sent"]
    plan = orq_sql.explain(BY_TEAM, **examples, sort="radix")
    assert plan.bytes_sent == json.loads(subprocess.check_output([binary, "explain", *args]))["bytes_sent"]


@pytest.mark.parametrize(("protocol", "senders"), [("rep4", 4), ("two", 2), ("dealer:3", 4)])
def test_every_protocol_runs(examples, protocol, senders):
    result = orq_sql.run(BY_TEAM, **examples, protocol=protocol)
    assert result.rows == orq_sql.run(BY_TEAM, **examples, federated=True).rows
    assert len(result.stats.bytes_sent) == senders


def test_a_part_replaces_only_its_owners_rows():
    engine = orq_sql.Engine("CREATE TABLE t (a INT)", {"t": {"x": pa.table({"a": [1]}), "y": pa.table({"a": [2]})}})
    assert engine.run("SELECT 1; SELECT sum(a) FROM t").rows == [(3,)]
    engine.add("t", pa.table({"a": [10]}), owner="x")
    assert engine.run("SELECT sum(a) FROM t").rows == [(12,)]
    assert engine.run("SET max_join_rows = 5").rows == []


def test_explain_needs_no_data(examples):
    small, big = (
        orq_sql.explain(BY_TEAM, schema=examples["schema"], rows={"staff": n, "teams": 9}) for n in (9, 10**6)
    )
    assert big.bytes_sent[0] > 100 * small.bytes_sent[0] and big.revealed == [] and "Scan" in str(big)


def test_a_plan_that_outgrows_memory_has_a_disk_figure():
    schema = "CREATE TABLE t (a BIGINT, b VARCHAR(2000))"
    sql = "SELECT b FROM t ORDER BY a"
    small, huge = (orq_sql.explain(sql, schema=schema, rows={"t": n}) for n in (9, 10**9))
    assert small.disk_bytes == 0 and huge.disk_bytes > 0


def test_errors_have_the_commands_statuses(examples, root):
    with pytest.raises(orq_sql.InvalidError, match="pay") as invalid:
        orq_sql.run("SELECT pai FROM staff", **examples)
    with pytest.raises(orq_sql.RefusedError) as refused:
        orq_sql.run("SELECT pay FROM staff", **examples, policy=root / "examples/policy.toml")
    assert (invalid.value.status, refused.value.status) == (2, 3)
    assert type(pickle.loads(pickle.dumps(refused.value))) is orq_sql.RefusedError
    kinds = [type(orq_sql._errors.of_status(status, "")) for status in (1, 4)]
    assert kinds == [orq_sql.FailedError, orq_sql.CheatingError]


@pytest.mark.parametrize(
    "wrong",
    [
        {"protocol": "clear"},
        {"network": "fast"},
        {"sort": "bubble"},
        {"schema": "CREATE"},
        {"data": "no/such/folder"},
        {"data": {"stuff": pa.table({"id": [1]})}},
        {"data": {"teams": "no/such/file.csv"}},
        {"data": {"teams": pa.table({"id": [1]})}},
        {"rows": {"staff": -1}},
    ],
)
def test_bad_usage_is_invalid(examples, wrong):
    with pytest.raises(orq_sql.InvalidError):
        orq_sql.explain(BY_TEAM, **examples | wrong)


def test_progress_comes_on_the_callers_thread_and_notes_are_logged(tmp_path, caplog):
    (tmp_path / "t.csv").write_text('a\n"1,000"\n"2,000.00"\n')
    seen = []

    def note(fraction):
        seen.append((fraction, threading.current_thread()))

    result = orq_sql.run("SELECT max(a) FROM t", schema="CREATE TABLE t (a INT)", data=tmp_path, progress=note)
    assert result.rows == [(2000,)] and "thousands" in caplog.text
    assert seen and all(0 <= fraction <= 1 and thread is threading.main_thread() for fraction, thread in seen)


def test_a_result_carries_the_notes_of_its_own_query():
    examples = Path(__file__).parents[3] / "examples"
    engine = orq_sql.Engine(examples / "schema.sql", examples, policy=examples / "policy.toml")
    for sql in ("SELECT avg(pay) FROM staff", "SELECT avg(pay) FROM staff; SELECT avg(pay) FROM staff"):
        assert len([note for note in engine.run(sql).notes if "threshold" in note]) == 1
    assert engine.run("SELECT avg(pay) FROM staff; SELECT 1").notes == []


def test_a_list_is_a_parameter():
    engine = orq_sql.Engine("CREATE TABLE t (a INT, b TEXT)", {"t": pa.table({"a": [1, 2, 3], "b": ["x", "'", None]})})
    among = "SELECT a FROM t WHERE a = ANY($1) ORDER BY a"
    for values in (
        [1, 3, None],
        (3, 1),
        {1, 3},
        range(1, 4, 2),
        pandas.Series([1, 3]),
        pandas.Series([1, 3]).to_numpy(),
    ):
        assert engine.run(among, [values]).rows == [(1,), (3,)]
    assert engine.run(among, [[]]).rows == []
    assert engine.run("SELECT a FROM t WHERE a = ANY($1::int[])", [["2"]]).rows == [(2,)]
    assert engine.run("SELECT a FROM t WHERE b <> ALL($2) AND a > $1", [0, ["x", "')"]]).rows == [(2,)]
    assert engine.explain(among, [[1, 2]]).rounds > 0
    with pytest.raises(orq_sql.InvalidError, match="inside ANY or ALL"):
        engine.run("SELECT a FROM t WHERE a IN ($1)", [[1]])
    for wrong in ([[1]], b"1", {"a": 1}, pandas.DataFrame({"a": [1]})):
        with pytest.raises(TypeError):
            engine.run(among, [wrong])


def test_ctrl_c_stops_a_query_and_leaves_the_engine_usable(large, ctrl_c):
    # The thread that presses it could not run if the query held the interpreter.
    seen = []
    with ctrl_c(lambda: seen):
        large.run(SLOW, progress=seen.append)
    assert max(seen) < 0.9 and large.run("SELECT count(*) FROM t").rows == [(300_000,)]


def test_an_exception_in_a_callback_stops_the_query(large):
    with pytest.raises(RuntimeError, match="a callback cannot"):
        large.run(SLOW, progress=lambda _: large.run("SELECT 1"))
    assert large.run("SELECT count(*) FROM t").rows == [(300_000,)]


def test_threads_take_turns(examples):
    engine = orq_sql.Engine(**examples)
    with ThreadPoolExecutor(4) as pool:
        answers = pool.map(lambda n: engine.run("SELECT count(*) + $1 FROM teams", [n]).rows, range(8))
    assert list(answers) == [[(3 + n,)] for n in range(8)]


def test_it_needs_no_pandas_polars_or_spark(root):
    script = """if True:
        import sys
        sys.modules.update(pandas=None, polars=None, pyspark=None)
        import orq_sql, pathlib
        print(orq_sql.run("SELECT count(*) FROM teams", schema=pathlib.Path("schema.sql"), data=".").rows)"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=root / "examples", text=True) == "[(3,)]\n"


def test_the_manual_is_true(run_page):
    run_page("docs/python.md")
