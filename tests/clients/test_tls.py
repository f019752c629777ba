"""A gateway with a certificate."""

import socket
import struct
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

FILES = ["--schema", "examples/schema.sql", "--data", "examples"]
HOST = "127.0.0.2"
TLS_REQUEST = struct.pack("!ii", 8, 80877103)


def make_certificate(folder):
    chain = folder / "gateway.crt"
    key = folder / "gateway.key"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=gateway"
    names = ["-addext", f"subjectAltName=IP:{HOST}"]
    subprocess.run([*command.split(), *names, "-out", chain, "-keyout", key], check=True, capture_output=True)
    return chain, key


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    return make_certificate(tmp_path_factory.mktemp("tls"))


@pytest.fixture(scope="module")
def gateway(programs, data, certificate):
    chain, key = certificate
    files = ["--schema", data / "schema.sql", "--data", data, "--sort", "network"]
    return programs.gateway(*files, "--listen", HOST, "--tls-cert", chain, "--tls-key", key)


@pytest.mark.parametrize("binding", ["require", "disable"])
def test_a_client_verifies_the_gateway(gateway, certificate, binding):
    with gateway.connect(sslmode="verify-full", sslrootcert=certificate[0], channel_binding=binding) as connection:
        assert connection.pgconn.ssl_in_use and connection.info.host == HOST
        assert connection.execute("SELECT count(*) FROM staff").fetchone() == (7,)
        # This spans many records in each direction.
        long = "ä" * 200_000
        assert connection.execute("SELECT %s::text, version()", [long]).fetchone()[0] == long


def test_tls_and_the_password_are_both_needed(gateway):
    with pytest.raises(psycopg.OperationalError, match="needs TLS"):
        gateway.connect(sslmode="disable")
    with pytest.raises(psycopg.OperationalError, match="password"):
        gateway.connect(sslmode="require", password="wrong")


def test_plain_text_after_the_request_for_tls_is_refused(gateway):
    with socket.create_connection((HOST, gateway.port), timeout=60) as caller:
        caller.sendall(TLS_REQUEST + b"early")
        assert b"unencrypted data" in caller.makefile("rb").read()


def test_a_query_can_be_cancelled(gateway, connection):
    with ThreadPoolExecutor() as pool:
        running = pool.submit(connection.execute, gateway.SLOW)
        while not running.done():
            time.sleep(0.2)
            connection.cancel_safe()
    assert isinstance(running.exception(), psycopg.errors.QueryCanceled)


def test_faulty_files_are_refused(programs, certificate, tmp_path):
    chain, key = certificate
    _, other_key = make_certificate(tmp_path)
    public_key = tmp_path / "public.key"
    public_key.write_bytes(key.read_bytes())
    public_key.chmod(0o644)
    for arguments, words in [
        (["--tls-cert", chain], "--tls-key"),
        (["--tls-cert", key, "--tls-key", key], "expected a certificate"),
        (["--tls-cert", chain, "--tls-key", chain], "expected a private key"),
        (["--tls-cert", chain, "--tls-key", other_key], "cannot serve"),
        (["--tls-cert", chain, "--tls-key", public_key], "chmod 600"),
    ]:
        outcome = programs.run("gateway", *FILES, "--port", 0, *arguments, password="p")
        assert (outcome.returncode, words in outcome.stderr) == (2, True), outcome
