"""Noisy answers through the gateway."""

import json

import psycopg
import pytest

COUNT = "SELECT count(*) AS n FROM staff"


@pytest.fixture(scope="module")
def gateway(programs, data, tmp_path_factory):
    policy = tmp_path_factory.mktemp("noise") / "policy.toml"
    programs.run("policy", "new", "--schema", data / "schema.sql", policy).check_returncode()
    return programs.gateway("--schema", data / "schema.sql", "--data", data, "--policy", policy)


def last_noise(connection):
    return json.loads(connection.execute("SHOW noise").fetchone()[0])


def test_each_connection_has_its_own_settings_and_is_told_the_margins(gateway, connection):
    notices = []
    connection.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    connection.execute("SET epsilon = 0.1; SET max_rows_per_person = 1")
    connection.execute(COUNT)
    assert last_noise(connection) == {"epsilon": 0.1, "delta": 0, "max_rows_per_person": 1, "margins": {"n": 30}}
    assert "it spends epsilon 0.1" in notices[0] and "n ±30" in notices[1]
    with gateway.connect() as other:
        other.execute(COUNT)
        assert last_noise(other)["epsilon"] == 0.25


def test_a_bad_epsilon_has_the_code_of_its_cause(connection):
    connection.autocommit = True
    with pytest.raises(psycopg.errors.InvalidParameterValue, match="epsilon must be"):
        connection.execute("SET epsilon = '0.1''; SELECT 1'")
    connection.execute("SET epsilon = 2")
    with pytest.raises(psycopg.errors.InsufficientPrivilege, match="more than"):
        connection.execute(COUNT)
