"""A gateway in front of parties that are processes of their own."""

import json
import signal
import subprocess
from decimal import Decimal

import psycopg
import pytest


@pytest.fixture(scope="module")
def trial(programs, data, tmp_path_factory):
    homes = tmp_path_factory.mktemp("federation") / "trial"
    members = ["--owners", "north,south", "--analysts", "study", "--base-port", programs.free_ports(3)]
    programs.run("init", homes, "--schema", data / "schema.sql", *members).check_returncode()
    parties = [programs.start("party", "--home", homes / f"party{n}", stderr=subprocess.DEVNULL) for n in range(3)]
    programs.eventually(lambda: programs.run("status", "--home", homes / "study").returncode == 0)
    for owner, table, file in [
        ("north", "staff", "staff/north"),
        ("south", "staff", "staff/south"),
        ("north", "many", "many"),
    ]:
        programs.run("upload", "--home", homes / owner, table, data / f"{file}.csv").check_returncode()
    return homes, parties


@pytest.fixture(scope="module")
def gateway(programs, trial):
    return programs.gateway("--home", trial[0] / "study", "--sort", "network")


def test_only_queries_of_the_tables_reach_the_parties(programs, trial, gateway, connection):
    assert "staff" in gateway.psql(r"\dt", "SELECT 1")
    total = connection.execute("SELECT sum(pay) FROM staff WHERE role = %s", ["clerk"]).fetchall()
    assert total == [(Decimal("6000.50"),)]
    audit = programs.run("audit", "--home", trial[0] / "party0").stdout
    assert ("'clerk'" in audit, "pg_class" in audit, "SELECT 1" in audit) == (True, False, False)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_job_stops_with_its_client(programs, trial, gateway, connection, ending):
    def running():
        jobs = json.loads(programs.run("jobs", "--home", trial[0] / "study", "--format", "json").stdout)
        return [job for job in jobs if job["state"] == "running"]

    programs.eventually(lambda: not running())
    psql = gateway.start_psql("-c", gateway.SLOW)
    programs.eventually(running)
    assert connection.execute("SELECT count(*) FROM staff").fetchall() == [(7,)]
    psql.send_signal(ending)
    assert ("was cancelled" in psql.communicate(timeout=60)[0]) == (ending == signal.SIGINT)
    programs.eventually(lambda: not running())


def test_a_lost_party_fails_the_query_and_not_the_connection(programs, trial, connection):
    homes, parties = trial
    parties[2].kill()
    parties[2].wait()
    with pytest.raises(psycopg.errors.SystemError, match="party2"):
        connection.execute("SELECT count(*) FROM staff")
    parties[2] = programs.start("party", "--home", homes / "party2", stderr=subprocess.DEVNULL)
    programs.eventually(lambda: programs.run("status", "--home", homes / "study").returncode == 0)
    assert connection.execute("SELECT count(*) FROM staff").fetchall() == [(7,)]
