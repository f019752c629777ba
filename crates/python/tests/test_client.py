"""A federation whose parties are other processes."""

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import orq_sql

SCHEMA = "CREATE TABLE t (id INTEGER PRIMARY KEY, cost BIGINT)"
TOTAL = "SELECT count(*), sum(cost) FROM t"


def test_owners_upload_and_an_analyst_asks(trial):
    it, seen = trial(SCHEMA), []
    assert it.north.upload("t", pd.DataFrame({"id": [1, 2], "cost": [10, None]}), progress=seen.append) == 2
    assert it.south.upload("t", pl.DataFrame({"id": [3], "cost": [5]}), pad=100) == 100
    assert seen[-1] == 1 and it.study.query(TOTAL).rows == [(3, 15)]
    assert it.study.status() == [orq_sql.Upload("t", "north", 2, False), orq_sql.Upload("t", "south", 100, False)]
    assert it.study.query("SELECT cost FROM t WHERE id = $1", [3]).stats.input_rows == 102
    assert len(it.study.explain(TOTAL).bytes_sent) == 3

    more = pa.table({"id": [4], "cost": [1]})
    for wrong, words in [({}, "already"), ({"mode": "add"}, "mode"), ({"mode": "append", "pad": 0}, "more than")]:
        with pytest.raises(orq_sql.InvalidError, match=words):
            it.north.upload("t", more, **wrong)
    assert it.north.upload("t", more, mode="append") == 3
    with pytest.raises(orq_sql.InvalidError, match="unique"):
        it.south.upload("t", more, mode="replace")
    assert it.north.withdraw("t") == 3 and it.study.query(TOTAL).rows == [(1, 5)]


def test_outside_a_trial_an_upload_needs_a_grant_and_is_padded(trial):
    it, rows = trial(SCHEMA + "; GRANT INSERT ON t TO north"), pa.table({"id": [1], "cost": [1]})
    it.leave_trial("require_approval = true")
    assert it.north.upload("t", rows) == 256
    assert it.north.upload("t", rows, mode="replace", no_pad=True) == 1
    with pytest.raises(orq_sql.InvalidError, match="exclude each other"):
        it.north.upload("t", rows, mode="replace", pad=5, no_pad=True)
    with pytest.raises(orq_sql.InvalidError, match="withdraw"):
        it.north.upload("t", rows.slice(0, 0), mode="replace")
    with pytest.raises(orq_sql.RefusedError, match="GRANT INSERT ON t TO south"):
        it.south.upload("t", rows)


def test_roles_and_faults_have_their_exceptions(trial, tmp_path):
    it = trial(SCHEMA)
    with pytest.raises(orq_sql.RefusedError, match="analyst"):
        it.north.query(TOTAL)
    with pytest.raises(orq_sql.InvalidError, match="no member's home"):
        orq_sql.Client(tmp_path)
    it.kill("party1")
    for request in (it.study.status, lambda: it.study.query(TOTAL)):
        with pytest.raises(orq_sql.FailedError, match="party1"):
            request()
    it.start()
    assert it.study.query(TOTAL).rows == [(0, None)]


def test_ctrl_c_stops_the_query_at_the_parties(trial, ctrl_c, eventually):
    it = trial(SCHEMA)
    it.north.upload("t", pa.table({"id": [1], "cost": [1]}), pad=300_000)
    study = orq_sql.Client(it.home("study"), sort="network")
    with ctrl_c(lambda: any(job["state"] == "running" for job in it.jobs())):
        study.query("SELECT count(DISTINCT id * cost), count(DISTINCT id - cost) FROM t")
    eventually(lambda: not it.jobs(), "the job has gone")
    assert study.query(TOTAL).rows == [(1, 1)]
