"""The password, and callers that do not keep to the protocol."""

import contextlib
import socket
import struct

import psycopg
import pytest

FILES = ["--schema", "examples/schema.sql", "--data", "examples"]


def message(kind, body):
    return kind + struct.pack("!i", len(body) + 4) + body


STARTUP = message(b"", struct.pack("!hh", 3, 0) + b"user\0analyst\0\0")


def replies(stream, last=None):
    """Each one's kind and body, up to the kind `last` or the end."""
    while head := stream.read(5):
        yield head[:1], stream.read(struct.unpack("!i", head[1:])[0] - 4)
        if head[:1] == last:
            return


@pytest.mark.parametrize("password", ["wrong", ""])
def test_a_wrong_password_is_refused(gateway, password):
    with pytest.raises(psycopg.OperationalError, match="password"):
        gateway.connect(password=password, passfile="/dev/null")


def test_the_gateway_proves_the_password_too(gateway):
    with gateway.connect(require_auth="scram-sha-256", max_protocol_version="latest") as connection:
        assert connection.info.server_version == 150000


@pytest.mark.parametrize(
    "early",
    [message(b"Q", b"SELECT pay FROM staff\0"), message(b"p", b"password\0"), message(b"S", b""), b"?????"],
)
def test_nothing_is_answered_before_the_password(gateway, early):
    with socket.create_connection(("127.0.0.1", gateway.port), timeout=60) as caller:
        caller.sendall(STARTUP + early)
        assert [kind for kind, _ in replies(caller.makefile("rb"))] == [b"R", b"E"]


def test_callers_that_never_log_in_leave_room(gateway, connection):
    with contextlib.ExitStack() as stack:
        address = ("127.0.0.1", gateway.port)
        idle = [stack.enter_context(socket.create_connection(address, timeout=20)) for _ in range(400)]
        with gateway.connect() as late:
            assert late.execute("SELECT count(*) FROM teams WHERE id<>-1").fetchone() == (3,)
        assert idle[0].recv(1) == b""
        assert connection.execute("SELECT 1").fetchone() == (1,)


def test_a_portal_is_suspended_and_resumed(connection):
    with socket.fromfd(connection.fileno(), socket.AF_INET, socket.SOCK_STREAM) as caller:
        caller.settimeout(60)
        parse = message(b"P", b"\0SELECT id FROM teams\0\0\0") + message(b"B", b"\0\0" + b"\0\0" * 3)
        caller.sendall(parse + message(b"E", b"\0" + struct.pack("!i", 2)) * 2 + message(b"S", b""))
        assert b"".join(kind for kind, _ in replies(caller.makefile("rb"), last=b"Z")) == b"12DDsDCZ"


def test_a_password_is_made_up_anew(programs):
    gateways = [programs.gateway(*FILES, password=None) for _ in range(2)]
    passwords = [gateway.process.stderr.readline().removeprefix("password: ").strip() for gateway in gateways]
    assert gateways[0].url.startswith("postgresql://analyst@127.0.0.1:")
    assert len(passwords[0]) == 32
    gateways[0].connect(password=passwords[0]).close()
    with pytest.raises(psycopg.OperationalError):
        gateways[0].connect(password=passwords[1])


def test_a_password_file_must_be_private(programs, tmp_path):
    file = tmp_path / "password"
    file.write_bytes(b"\xef\xbb\xbffrom a file\r\n")
    file.chmod(0o644)
    refused = programs.run("gateway", *FILES, "--password-file", file)
    assert (refused.returncode, "chmod 600" in refused.stderr) == (2, True)
    file.chmod(0o600)
    programs.gateway(*FILES, "--password-file", file).connect(password="from a file").close()


def test_it_does_not_start_without_what_it_needs(programs, gateway):
    for arguments, password, status, words in [
        (FILES, "", 2, "must hold a password"),
        ([*FILES, "--port", gateway.port], "p", 1, "cannot listen"),
        (["--data", "examples"], "p", 2, "--schema"),
        (["--home", "nowhere", "--policy", "examples/policy.toml"], "p", 2, "cannot be used with"),
        (["--home", "nowhere"], "p", 2, "nowhere"),
    ]:
        outcome = programs.run("gateway", *arguments, password=password)
        assert (outcome.returncode, outcome.stdout, words in outcome.stderr) == (status, "", True), outcome


def test_a_policy_refuses_and_gives_notice(programs):
    with programs.gateway(*FILES, "--policy", "examples/policy.toml").connect() as connection:
        notices = []
        connection.add_notice_handler(lambda notice: notices.append(notice.message_primary))
        assert len(connection.execute("SELECT avg(pay) FROM staff").fetchall()) == 1
        assert any("threshold" in notice for notice in notices)
        with pytest.raises(psycopg.errors.InsufficientPrivilege, match="no grant to max"):
            connection.execute("SELECT max(pay) FROM staff")
