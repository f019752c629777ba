"""The protocol of an upload in blocks, with this process as the driver and the executors."""

import re
import shutil

import pyarrow as pa
import pytest

import orq_sql
from orq_sql import _native
from orq_sql._inputs import parquet_of

SCHEMA = "CREATE TABLE t (id INTEGER PRIMARY KEY, cost INTEGER)"
ALL = "SELECT id FROM t ORDER BY id"


def send(ticket, block, *ids):
    column = pa.array(ids, pa.int32())
    return _native.send_block(ticket, block, parquet_of(pa.table({"id": column, "cost": column})))


def upload(federation, shape, delegate, owner="north", mode=None):
    return _native.Owner(federation.home(owner)).upload("t", shape, mode, delegate)


def ids(federation):
    return [id for (id,) in federation.study.query(ALL)]


@pytest.mark.parametrize("protocol", ["rep3", "rep4", "two", "dealer"])
def test_only_the_named_attempts_count(trial, eventually, protocol):
    federation = trial(SCHEMA, protocol)

    def delegate(ticket):
        first = [send(ticket, 0, 1, 2, 3), send(ticket, 1, 4, 5), send(ticket, 2)]
        second = [send(ticket, 0, 11, 12), send(ticket, 1, 14)]
        assert ids(federation) == [] and federation.folders() == {5}
        return [second[0], first[1], first[2]]

    assert upload(federation, (7, True, 3), delegate) == 7
    assert ids(federation) == [4, 5, 11, 12] and federation.folders() == {3}
    federation.kill()
    federation.start()
    federation.call("status", "--home", federation.home("study"), "--verify")
    assert federation.study.query("SELECT sum(cost) FROM t").rows == [(32,)]
    assert federation.study.status() == [orq_sql.Upload("t", "north", 7, False)]

    with pytest.raises(orq_sql.InvalidError, match="unique"):
        upload(federation, (2, False, 2), lambda ticket: [send(ticket, 0, 1), send(ticket, 1, 5)], "south")
    eventually(lambda: federation.folders() == {3}, "the refused blocks are gone")
    assert federation.north.withdraw("t") == 7
    eventually(lambda: federation.folders() == {0}, "the withdrawn blocks are gone")


def test_a_failed_upload_leaves_nothing_and_keeps_the_old_rows(trial, eventually):
    federation = trial(SCHEMA)
    federation.north.upload("t", pa.table({"id": [9], "cost": [9]}))

    def gives_up(ticket):
        send(ticket, 0, 1)
        raise ZeroDivisionError

    def loses_a_party(ticket):
        attempts = [send(ticket, 0, 1), send(ticket, 1, 2)]
        federation.kill("party2")
        federation.start()
        return attempts

    for delegate, error, words in [
        (gives_up, ZeroDivisionError, None),
        (lambda ticket: [send(ticket, 0, 1)], orq_sql.InvalidError, "has 2 blocks"),
        (lambda ticket: [send(ticket, 0, 1)] * 2, orq_sql.FailedError, "block 1 has not arrived"),
        (lambda ticket: [send(ticket, 1, 1), send(ticket, 0, 2)], orq_sql.FailedError, "block 0 has not arrived"),
        (lambda ticket: [send(ticket, 0, 1, 2)], orq_sql.InvalidError, "no block 0 of 2 rows"),
        (lambda ticket: [send(ticket, 0)], orq_sql.InvalidError, "no block 0 of 0 rows"),
        (lambda ticket: [send(ticket, 2, 1)], orq_sql.InvalidError, "no block 2"),
        (lambda ticket: [send(ticket, 0, 1) for _ in range(9)], orq_sql.RefusedError, "8 times"),
        (loses_a_party, orq_sql.FailedError, "party2"),
    ]:
        with pytest.raises(error, match=words):
            upload(federation, (2, False, 2), delegate, mode="replace")
        eventually(lambda: federation.folders() == {1}, "the blocks are gone")
        assert ids(federation) == [9]


def test_a_checker_names_no_row_of_its_batch():
    checker = _native.Checker("CREATE TABLE t (id INT PRIMARY KEY, cost SMALLINT, CHECK (id <= cost))", 64, 0, "north")
    for columns, message in [
        ({"id": [1, 1], "cost": [5, 5]}, r"the key \(id\) = \(1\) must be unique, but is in several rows$"),
        ({"id": [1, 2], "cost": [5, 40_000]}, "column cost: .*outside the range"),
        ({"id": [1, 7], "cost": [5, 5]}, r"CHECK \(id <= cost\) fails for id = 7, cost = 5$"),
    ]:
        with pytest.raises(orq_sql.InvalidError, match=f"^{message}"):
            checker.check(parquet_of(pa.table(columns)))


def test_the_shape_of_an_upload_is_bounded(trial):
    federation = trial(SCHEMA)
    for shape, error in [
        ((5, False, 0), orq_sql.InvalidError),
        ((5, False, 6), orq_sql.InvalidError),
        ((5000, False, 1001), orq_sql.RefusedError),
        ((2**64 - 1, False, 2), orq_sql.RefusedError),
    ]:
        with pytest.raises(error):
            upload(federation, shape, lambda _: pytest.fail("the upload was opened"))
    with pytest.raises(orq_sql.RefusedError, match="role owner"):
        upload(federation, (1, False, 1), lambda _: pytest.fail("the upload was opened"), "study")
    with pytest.raises(orq_sql.InvalidError, match="no ticket"):
        send(b"nonsense", 0, 1)


def test_a_ticket_serves_its_upload_and_nothing_else(trial, tmp_path):
    federation = trial(SCHEMA)
    tickets = []
    own = {name: (federation.home("north") / name).read_text().strip() for name in ("key.pem", "certificate.pem")}

    def delegate(ticket):
        tickets.append(ticket)
        assert own["key.pem"].encode() not in ticket
        # This home has the ticket's key in the place of the owner's.
        home = shutil.copytree(federation.home("north"), tmp_path / "deputy")
        key, certificate = re.findall(r"-----BEGIN.*?-----END.*?-----", ticket.decode("latin-1"), re.DOTALL)[-2:]
        (home / "key.pem").write_text(key)
        (home / "certificate.pem").write_text(certificate)
        text = (home / "federation.toml").read_text().replace('"north"', '"north-deputy"')
        (home / "federation.toml").write_text(text.replace(own["certificate.pem"], certificate))
        deputy = orq_sql.Client(home)
        rows = pa.table({"id": [7], "cost": [7]})
        for request in (deputy.status, lambda: deputy.withdraw("t"), lambda: deputy.upload("t", rows)):
            with pytest.raises(orq_sql.RefusedError, match="a deputy may only"):
                request()
        # The owner's place follows the federation's file. The next member is south, whose upload this is not.
        file = (federation.home("north") / "federation.toml").read_bytes()
        altered = bytearray(ticket)
        altered[ticket.index(file) + len(file)] += 1
        with pytest.raises(orq_sql.RefusedError, match="its own owner's"):
            send(bytes(altered), 0, 7)
        assert federation.folders() == {0}
        return [send(ticket, 0, 1)]

    upload(federation, (1, False, 1), delegate)
    with pytest.raises(orq_sql.FailedError, match="has ended"):
        send(tickets[0], 0, 2)
    assert ids(federation) == [1] and federation.folders() == {1}


def test_blocks_reach_a_party_that_only_dials_out(trial):
    federation = trial(SCHEMA)
    federation.kill()
    for file in federation.folder.glob("*/federation.toml"):
        before, _, after = file.read_text().rpartition("\naddress = ")
        file.write_text(before + "\n" + after.partition("\n")[2])
    federation.start()
    assert upload(federation, (2, False, 2), lambda ticket: [send(ticket, 0, 1), send(ticket, 1, 2)]) == 2
    assert orq_sql.Client(federation.home("study")).query(ALL).rows == [(1,), (2,)]
