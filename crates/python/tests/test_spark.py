"""Real Spark, with two executors in processes of their own."""

import contextlib
import datetime as dt
import os
import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from py4j.protocol import Py4JNetworkError
from pyspark.sql import functions as F

import orq_sql
import orq_sql.spark
from orq_sql.spark._agent import Frame
from orq_sql.spark._rows import collect

WIDE = """CREATE TABLE t (
  id INTEGER PRIMARY KEY, kind VARCHAR(2) CHECK (kind IN ('a', 'A', 'ä', 'a ', '''', '')), note VARCHAR(8), yes BOOLEAN,
  big BIGINT, price DECIMAL(14,2), huge DECIMAL(28,4), day DATE, moment TIMESTAMP, instant TIMESTAMP, ratio REAL)"""
PUSHED = [
    "SELECT kind, count(*), sum(price), avg(price), min(note), max(note) FROM t GROUP BY kind ORDER BY kind",
    "SELECT yes, sum(big), min(big), sum(big * price), sum(huge + id), max(huge) FROM t GROUP BY yes ORDER BY yes",
    "SELECT min(day), max(day), min(moment), max(moment), min(instant), max(instant), count(day) FROM t",
    """SELECT count(*) FILTER (WHERE moment = TIMESTAMP '2024-03-10 02:30:00.000001'),
              sum(CASE WHEN note < 'a' OR note = '''\\?' THEN price - 0.005 ELSE coalesce(big, 1) END)
       FROM t WHERE day > DATE '1500-01-01' OR kind IN ('A', 'a ')""",
]
FETCHED = [
    "SELECT id, kind, note, yes, big, price, huge, day, moment, instant FROM t WHERE price > 0 ORDER BY id",
    "SELECT id, ratio FROM t ORDER BY id",
]
# Each of these changes what some SQL means, or how rows reach Python.
ODD_SETTINGS = {
    "spark.sql.ansi.enabled": False,
    "spark.sql.caseSensitive": True,
    "spark.sql.decimalOperations.allowPrecisionLoss": False,
    "spark.sql.execution.arrow.useLargeVarTypes": True,
    "spark.sql.groupByAliases": False,
    "spark.sql.groupByOrdinal": False,
    "spark.sql.legacy.exponentLiteralAsDecimal.enabled": True,
    "spark.sql.parser.escapedStringLiterals": True,
    "spark.sql.parser.quotedRegexColumnNames": True,
    "spark.sql.timestampType": "TIMESTAMP_NTZ",
}
NARROW = "CREATE TABLE t (id INTEGER PRIMARY KEY, low INTEGER CHECK (low >= 0), high INTEGER, CHECK (low <= high))"


def wide_rows():
    rng = random.Random(1)
    cents = pa.decimal128(20, 3)
    # New York's clocks skip the first of these times, and show the second instant's twice.
    moments = [dt.datetime(2024, 3, 10, 2, 30, 0, 1), dt.datetime(2024, 11, 3, 5, 30), dt.datetime(1969, 1, 1, 1, 1, 1)]
    choices = {
        "KIND": (pa.string(), ["a", "A", "ä", "a ", "'", ""]),
        "note": (pa.string(), ["Z", "a", "é", "🙂", "\uffff", "'\\?"]),
        "yes": (pa.bool_(), [True, False]),
        "big": (pa.int64(), [2**63 - 1, 2**63 - 2, -(2**63), 7]),
        "price": (cents, [Decimal("999999999999.99"), Decimal("-0.01"), Decimal("0.07"), Decimal(0)]),
        "huge": (pa.decimal128(28, 4), [Decimal("9" * 24 + ".9999"), Decimal("-0.0001")]),
        "day": (pa.date32(), [dt.date(1, 1, 1), dt.date(1582, 10, 10), dt.date(9999, 12, 31)]),
        "moment": (pa.timestamp("us"), moments),
        "instant": (pa.timestamp("us", "UTC"), moments),
        "ratio": (pa.float64(), [0.1, -1e-7, 1e14]),
    }
    columns = {name: pa.array(rng.choices([*values, None], k=200), ty) for name, (ty, values) in choices.items()}
    return pa.table({"id": range(200), **columns, "unused": [[1]] * 200})


@pytest.fixture
def wide(spark, tmp_path):
    rows = wide_rows()
    pq.write_table(rows, tmp_path / "t.parquet")
    frame = spark.read.parquet(str(tmp_path / "t.parquet"))
    frame = frame.withColumns({name: F.collate(name, "UTF8_LCASE") for name in ("KIND", "note")})
    return frame, orq_sql.Engine(WIDE, {"t": rows.drop_columns("unused")})


@pytest.fixture
def fetched(monkeypatch):
    """Counts the rows that each of an agent's jobs brings to the driver."""
    counts = []
    query = Frame.query

    def counting(*args):
        batches = list(query(*args))
        counts.append(sum(len(batch[0]) for batch in batches))
        return iter(batches)

    monkeypatch.setattr(Frame, "query", counting)
    return counts


@contextlib.contextmanager
def configured(spark, settings):
    for name, value in settings.items():
        spark.conf.set(name, value)
    try:
        yield
    finally:
        for name in settings:
            spark.conf.unset(name)


def numbers(spark, rows, partitions=3):
    return spark.range(rows, numPartitions=partitions).selectExpr("id", "id % 7 AS low", "id + 7 AS high")


def test_an_agent_computes_in_spark_as_the_engine_would(spark, trial, wide, fetched):
    federation = trial(WIDE)
    frame, engine = wide
    with orq_sql.spark.Agent(federation.home("north"), {"t": frame}, pace=0):
        for sql in PUSHED:
            assert federation.study.query(sql).rows == engine.run(sql).rows, sql
        assert max(fetched) <= 7
        for sql in FETCHED:
            assert federation.study.query(sql).rows == engine.run(sql).rows, sql
            assert fetched[-1] == len(engine.run(sql))
        with configured(spark, ODD_SETTINGS):
            for sql in PUSHED:
                assert federation.study.query(sql).rows == engine.run(sql).rows, sql
    assert spark.catalog.listTables() == []
    with pytest.raises(orq_sql.FailedError, match="north"):
        federation.study.query(PUSHED[0])


def test_text_means_the_same_whatever_the_settings(spark, trial, tmp_path):
    federation = trial('CREATE TABLE t (code CHAR(5) UNIQUE, "${a.b}" VARCHAR(24))')
    names = ["O'Neil", "\\' OR 1 = 1 --", "${env:HOME}", "a "]
    columns = {"code": ["ab", "abc", "b", ""], "name": names}
    pq.write_table(pa.table(columns), tmp_path / "t.parquet")
    spark.sql(f"CREATE TABLE padded (code CHAR(5), name STRING) USING parquet LOCATION '{tmp_path / 't.parquet'}'")
    try:
        frame = spark.table("padded").toDF("code", "${a.b}")
        assert frame.first().code == "ab   "
        with configured(spark, ODD_SETTINGS):
            orq_sql.spark.upload(federation.home("south"), "t", frame.where("code = 'ab'"))
            assert federation.study.query("SELECT code FROM t").rows == [("ab",)]
            federation.south.withdraw("t")
            with orq_sql.spark.Agent(federation.home("north"), {"t": frame}, pace=0):
                assert federation.study.query("SELECT count(*) FROM t WHERE code = 'ab'").rows == [(1,)]
                counts = ", ".join(f'count(*) FILTER (WHERE "${{a.b}}" = ${place})' for place in range(1, 5))
                assert federation.study.query(f"SELECT {counts} FROM t", names).rows == [(1, 1, 1, 1)]
    finally:
        spark.sql("DROP TABLE padded")


def test_a_filter_meets_only_the_rows_of_the_dataframe(spark, trial):
    federation = trial("CREATE TABLE t (id INTEGER, v INTEGER)")
    listed = spark.createDataFrame([(1,), (3,)], "id long")
    # The row that the join leaves out would be divided by zero.
    frame = spark.range(1, 4).join(listed, "id").selectExpr("id", "abs(1 div (id - 2)) AS v")
    with orq_sql.spark.Agent(federation.home("north"), {"t": frame}, pace=0):
        assert federation.study.query("SELECT count(*) FROM t WHERE v = 1").rows == [(2,)]


def test_an_agent_checks_rows_where_they_are(spark, trial, fetched):
    federation = trial(NARROW)
    frame = numbers(spark, 1000)
    with pytest.raises(
        orq_sql.InvalidError, match=r"DataFrame of t: CHECK \(low <= high\) fails for low = 1, high = 0"
    ):
        orq_sql.spark.Agent(federation.home("north"), {"t": frame.withColumn("high", F.expr("if(id = 701, 0, high)"))})
    assert federation.study.status() == []
    with orq_sql.spark.Agent(federation.home("north"), {"t": frame}, pad={"t": 5000}, pace=0.01):
        result = federation.study.query("SELECT count(*), sum(low) FROM t")
        assert result.rows == [(1000, sum(id % 7 for id in range(1000)))] and result.stats.input_rows == 5000
    assert max(fetched) == 1


def test_an_agent_may_hold_more_rows_than_the_parties_could(spark, trial, monkeypatch):
    federation = trial("CREATE TABLE t (low INTEGER NOT NULL)")
    many = 2**36
    query = Frame.query

    def as_if_repeated(frame, sql, parameters):
        # Every job here gives one row of counts and sums.
        [batch] = query(frame, sql, parameters)
        return iter([[[b"%d" % (int(value) * many // 8)] for [value] in batch]])

    monkeypatch.setattr(Frame, "query", as_if_repeated)
    with orq_sql.spark.Agent(federation.home("north"), {"t": numbers(spark, 8)}, pace=0):
        result = federation.study.query("SELECT count(*), sum(low) FROM t WHERE low > 0")
        assert result.rows == [(6 * many // 8, 21 * many // 8)] and result.stats.sharing_bytes < 10_000
        with pytest.raises(orq_sql.RefusedError):
            federation.study.query("SELECT low FROM t")


def test_an_upload_has_the_rows_in_blocks_of_public_sizes(trial, wide):
    federation = trial(WIDE)
    frame, engine = wide
    skewed = frame.where("id < 190").unionAll(frame.where("id >= 190"))
    assert orq_sql.spark.upload(federation.home("north"), "t", skewed, pad=320, blocks=5) == 320
    assert federation.study.query("SELECT * FROM t ORDER BY id").rows == engine.run("SELECT * FROM t ORDER BY id").rows
    blocks = list(federation.home("party0").glob("store/uploads/*"))
    assert len(blocks) == 5
    assert len({tuple(sorted((file.name, file.stat().st_size) for file in block.iterdir())) for block in blocks}) == 1
    with pytest.raises(orq_sql.InvalidError, match="withdraw"):
        orq_sql.spark.upload(federation.home("north"), "t", frame.limit(0), mode="replace", pad=3)
    federation.north.withdraw("t")
    assert orq_sql.spark.upload(federation.home("north"), "t", frame.limit(0), mode="replace", pad=3, blocks=2) == 3
    assert federation.study.query("SELECT count(*) FROM t").rows == [(0,)]


def test_outside_a_trial_an_upload_is_padded(trial, wide):
    federation = trial(WIDE + "; GRANT INSERT ON t TO north")
    frame, _ = wide
    federation.leave_trial("require_approval = true")
    assert orq_sql.spark.upload(federation.home("north"), "t", frame.where("id < 5")) == 256


def test_a_fault_in_any_partition_stops_an_upload_before_it_opens(spark, trial, tmp_path):
    federation = trial(NARROW)
    frame = numbers(spark, 1000)
    for faulty, words in [
        (frame.withColumn("id", F.expr("if(id = 999, '01', string(id))")), r"the key \(id\) = \(1\) must be unique"),
        (frame.withColumn("low", F.expr("if(id = 500, -1, low)")), "t: column low: -1 fails the column's CHECK"),
        (frame.drop("high"), "no columns named high"),
    ]:
        with pytest.raises(orq_sql.InvalidError, match=words):
            orq_sql.spark.upload(federation.home("north"), "t", faulty)
    assert "upload" not in (tmp_path / "party0.log").read_text()


def test_rows_that_change_between_readings_are_not_committed(spark, trial, eventually):
    federation = trial(NARROW)
    fickle = F.udf(lambda: int.from_bytes(os.urandom(3), "little") + 7, "int").asNondeterministic()
    with pytest.raises(orq_sql.InvalidError, match="other rows"):
        orq_sql.spark.upload(
            federation.home("north"), "t", numbers(spark, 10, 1).withColumn("high", fickle()), blocks=2
        )
    eventually(lambda: federation.folders() == {0}, "the blocks are gone")
    assert federation.study.status() == []


def test_ctrl_c_ends_an_upload_at_the_parties(spark, trial, ctrl_c, eventually, tmp_path):
    federation = trial("CREATE TABLE t (id BIGINT)")
    checked = tmp_path / "checked"
    sending = tmp_path / "sending"

    def slow_the_second_time(batches):
        if checked.exists():
            sending.touch()
        while checked.exists():
            time.sleep(0.1)
        checked.touch()
        yield from batches

    frame = spark.range(5, numPartitions=1).mapInArrow(slow_the_second_time, "id long")
    try:
        with ctrl_c(sending.exists):
            orq_sql.spark.upload(federation.home("north"), "t", frame)
        eventually(lambda: not federation.jobs(), "the upload has ended")
        assert federation.study.status() == [] and federation.folders() == {0}
    finally:
        # The job would keep an executor from the later tests.
        checked.unlink()


def test_ctrl_c_is_not_hidden_by_the_failure_of_sparks_clean_up():
    class Interrupted:
        def collect(self):
            try:
                raise KeyboardInterrupt
            finally:
                raise Py4JNetworkError("Answer from Java side is empty")

    with pytest.raises(KeyboardInterrupt):
        collect(Interrupted())


def test_closing_an_agent_stops_its_jobs(spark, trial, eventually, tmp_path):
    federation = trial("CREATE TABLE t (id BIGINT)")
    stall = tmp_path / "stall"
    stalled = tmp_path / "stalled"

    def slow(batches):
        while stall.exists():
            stalled.touch()
            time.sleep(0.1)
        yield from batches

    frame = spark.range(5, numPartitions=1).mapInArrow(slow, "id long")
    with ThreadPoolExecutor(2) as pool, orq_sql.spark.Agent(federation.home("north"), {"t": frame}) as agent:
        stall.touch()
        query = pool.submit(federation.study.query, "SELECT sum(id) FROM t")
        eventually(stalled.exists, "Spark is at work")
        closing = pool.submit(agent.close)
        try:
            closing.result(timeout=120)
        finally:
            stall.unlink()
        agent.wait()
        with pytest.raises(orq_sql.FailedError, match="north: its agent is stopping"):
            query.result()


def test_the_manual_is_true(spark, run_page):
    run_page("docs/spark.md")


def test_an_upload_outlives_a_worker_that_is_killed(spark, trial, eventually):
    federation = trial("CREATE TABLE t (id INTEGER NOT NULL, low INTEGER)")
    rows = 60_000
    blocks = 20

    def executor(_):
        # A Python worker is the child of a daemon, which is the executor's.
        return int(Path(f"/proc/{os.getppid()}/stat").read_text().rpartition(")")[2].split()[1])

    executors = set()

    def have_both_answered():
        # On a busy machine one executor may take all the tasks.
        executors.update(spark.sparkContext.parallelize(range(8), 8).map(executor).collect())
        return len(executors) == 2

    eventually(have_both_answered, "both executors have answered")
    with ThreadPoolExecutor(1) as pool:
        upload = pool.submit(
            orq_sql.spark.upload, federation.home("north"), "t", numbers(spark, rows, 4), blocks=blocks
        )
        eventually(lambda: upload.done() or min(federation.folders()) >= 3, "some blocks have come")
        # The other executor cannot finish while a party stands still.
        federation.parties["party2"].send_signal(signal.SIGSTOP)
        assert max(federation.folders()) < blocks
        os.kill(executors.pop(), signal.SIGKILL)
        federation.parties["party2"].send_signal(signal.SIGCONT)
        assert upload.result() == rows
    expected = (rows, sum(range(rows)), sum(id * id for id in range(rows)), sum(id * (id % 7) for id in range(rows)))
    assert federation.study.query("SELECT count(*), sum(id), sum(id * id), sum(id * low) FROM t").rows == [expected]
    eventually(lambda: federation.folders() == {blocks}, "only the committed attempts are left")
