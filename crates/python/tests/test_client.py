"""A federation whose parties are other processes."""

import datetime as dt

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import orq_sql

SCHEMA = "CREATE TABLE t (id INTEGER PRIMARY KEY, cost BIGINT)"
TOTAL = "SELECT count(*), sum(cost) FROM t"


def test_owners_upload_and_an_analyst_asks(trial):
    federation = trial(SCHEMA)
    seen = []
    assert federation.north.upload("t", pd.DataFrame({"id": [1, 2], "cost": [10, None]}), progress=seen.append) == 2
    assert federation.south.upload("t", pl.DataFrame({"id": [3], "cost": [5]}), pad=100) == 100
    assert seen[-1] == 1 and federation.study.query(TOTAL).rows == [(3, 15)]
    uploads = [orq_sql.Upload("t", "north", 2, False), orq_sql.Upload("t", "south", 100, False)]
    assert federation.study.status() == uploads
    assert federation.study.query("SELECT cost FROM t WHERE id = $1", [3]).stats.input_rows == 102
    assert len(federation.study.explain(TOTAL).bytes_sent) == 3

    more = pa.table({"id": [4], "cost": [1]})
    for wrong, words in [({}, "already"), ({"mode": "add"}, "mode"), ({"mode": "append", "pad": 0}, "more than")]:
        with pytest.raises(orq_sql.InvalidError, match=words):
            federation.north.upload("t", more, **wrong)
    assert federation.north.upload("t", more, mode="append") == 3
    with pytest.raises(orq_sql.InvalidError, match="unique"):
        federation.south.upload("t", more, mode="replace")
    assert federation.north.withdraw("t") == 3 and federation.study.query(TOTAL).rows == [(1, 5)]


def test_outside_a_trial_an_upload_needs_a_grant_and_is_padded(trial):
    federation = trial(SCHEMA + "; GRANT INSERT ON t TO north")
    rows = pa.table({"id": [1], "cost": [1]})
    federation.leave_trial("require_approval = true")
    assert federation.north.upload("t", rows) == 256
    assert federation.north.upload("t", rows, mode="replace", no_pad=True) == 1
    with pytest.raises(orq_sql.InvalidError, match="exclude each other"):
        federation.north.upload("t", rows, mode="replace", pad=5, no_pad=True)
    with pytest.raises(orq_sql.InvalidError, match="withdraw"):
        federation.north.upload("t", rows.slice(0, 0), mode="replace")
    with pytest.raises(orq_sql.RefusedError, match="GRANT INSERT ON t TO south"):
        federation.south.upload("t", rows)


def test_roles_and_faults_have_their_exceptions(trial, tmp_path):
    federation = trial(SCHEMA)
    with pytest.raises(orq_sql.RefusedError, match="analyst"):
        federation.north.query(TOTAL)
    with pytest.raises(orq_sql.InvalidError, match="no member's home"):
        orq_sql.Client(tmp_path)
    federation.kill("party1")
    for request in (federation.study.status, lambda: federation.study.query(TOTAL)):
        with pytest.raises(orq_sql.FailedError, match="party1"):
            request()
    federation.start()
    assert federation.study.query(TOTAL).rows == [(0, None)]


def test_ctrl_c_stops_the_query_at_the_parties(trial, ctrl_c, eventually):
    federation = trial(SCHEMA)
    federation.north.upload("t", pa.table({"id": [1], "cost": [1]}), pad=300_000)
    study = orq_sql.Client(federation.home("study"), sort="network")
    with ctrl_c(lambda: any(job["state"] == "running" for job in federation.jobs())):
        study.query("SELECT count(DISTINCT id * cost), count(DISTINCT id - cost) FROM t")
    eventually(lambda: not federation.jobs(), "the job has gone")
    assert study.query(TOTAL).rows == [(1, 1)]


def test_a_noisy_answer_has_margins_and_an_approved_one_is_exact(trial):
    federation = trial(SCHEMA + "; GRANT INSERT ON t TO north")
    grant = "[[grant]]\ncolumns = ['*']\nto = ['*']\nuses = ['count']\n"
    federation.leave_trial(grant + "[[noise]]\ntable = 't'\nperson = 'id'\nepsilon = 0.1\nbudget = 1\n")
    north, study = federation.north, federation.study
    north.upload("t", pa.table({"id": [1, 2], "cost": [10, 5]}))
    count = "SELECT count(*) AS n FROM t"
    assert study.explain(count).noise == study.query(count).noise == orq_sql.Noise(0.1, 0, 1, {"n": 30})
    assert north.budgets() == [orq_sql.Budget("north", 1, 0.1, 0.9)]

    proposal = study.propose(TOTAL)
    assert north.proposals() == [orq_sql.Proposal(proposal, "study", TOTAL, {}, {}, ["study"])]
    with pytest.raises(orq_sql.InvalidError, match="has passed"):
        north.approve(proposal, until=dt.date(2020, 1, 1))
    north.approve(proposal, until=dt.date(2999, 1, 1), runs=2)
    result = study.query(TOTAL.lower())
    assert result.rows == [(2, 15)] and result.noise is None
    assert study.proposals()[0].rulings == {"north": "approved until 2999-01-02 00:00:00 UTC, with 1 of 2 runs left"}
    north.revoke(proposal)
    with pytest.raises(orq_sql.RefusedError, match="revoked"):
        study.query(TOTAL)

    report = study.propose(f"{count} WHERE $all; {TOTAL}", {"all": "BOOLEAN"}, analysts=["study"])
    north.approve(report, until=dt.date(2999, 1, 1), per="week")
    assert [result.rows for result in study.run_proposal(report, {"all": True})] == [[(2,)], [(2, 15)]]
    assert "for this week are used up" in next(p for p in study.proposals() if p.id == report).rulings["north"]
