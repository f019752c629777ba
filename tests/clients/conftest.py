"""Gateways for the tests. The binary is $ORQ_SQL, or the one that `cargo test` builds."""

import contextlib
import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

import psycopg
import pytest

ROOT = Path(__file__).resolve().parents[2]
BINARY = ROOT / os.environ.get("ORQ_SQL", "target/debug/orq-sql")
PASSWORD = "correct horse ä"
MORE_SCHEMA = """
CREATE TABLE "Odd Names" (
  small SMALLINT NOT NULL, big BIGINT, "Wide" DECIMAL(38,10), ratio DOUBLE PRECISION, seen TIMESTAMP,
  "order" TEXT, grade VARCHAR(6) CHECK (grade IN ('low', 'high')), UNIQUE (small, big), CHECK (small < big));
CREATE TABLE many (a INTEGER NOT NULL, b INTEGER NOT NULL);
CREATE INDEX by_team ON staff (team);
CREATE VIEW totals AS SELECT role, sum(pay) AS total FROM staff GROUP BY role;
"""
ODD_ROWS = """small,big,Wide,ratio,seen,order,grade
-32768,9223372036854775807,-9999999999999999999999999999.0000000001,0.1,0001-01-01 00:00:00.000001,größe,low
0,,0,-2.5,2024-02-29 13:00:00,"",
"""


class Gateway:
    # It runs for far longer than any test waits.
    SLOW = "SELECT count(DISTINCT x.a * y.b), count(DISTINCT x.a - y.b) FROM many x, many y"

    def __init__(self, process):
        self.process = process
        self.url = process.stdout.readline().strip()
        assert self.url, process.stderr.read()
        self.port = int(self.url.rsplit(":", 1)[1].split("/")[0])

    def connect(self, **options):
        return psycopg.connect(self.url, **{"password": PASSWORD, "autocommit": True, **options})

    def start_psql(self, *arguments):
        return subprocess.Popen(
            ["psql", "-X", "-w", self.url, *arguments],
            env=environment(PGPASSWORD=PASSWORD),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )

    def psql(self, *commands, options=("-At",)):
        arguments = [word for command in commands for word in ("-c", command)]
        return self.start_psql(*options, *arguments).communicate(timeout=60)[0]


def environment(**more):
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("PG", "ORQ_SQL_PASSWORD"))}
    return {**kept, "LC_ALL": "C.UTF-8", **{name: value for name, value in more.items() if value is not None}}


def free_ports(count):
    """The first of some in a row, below those that the system hands out."""
    for first in range(20_000 + os.getpid() % 1000 * 10, 32_000, 10):
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            for port in range(first, first + count):
                stack.enter_context(socket.create_server(("127.0.0.1", port)))
            return first
    raise AssertionError("no port is free")


class Programs:
    """Runs orq-sql in the repository, and ends what it has started."""

    root = ROOT
    binary = BINARY
    environment = staticmethod(environment)
    free_ports = staticmethod(free_ports)

    def __init__(self):
        self.processes = []

    def start(self, *arguments, password=None, stderr=subprocess.PIPE):
        process = subprocess.Popen(
            [BINARY, *map(str, arguments)],
            cwd=ROOT,
            env=environment(ORQ_SQL_PASSWORD=password),
            stdout=subprocess.PIPE,
            stderr=stderr,
            encoding="utf-8",
        )
        self.processes.append(process)
        return process

    def run(self, *arguments, password=None):
        process = self.start(*arguments, password=password)
        out, err = process.communicate(timeout=60)
        return subprocess.CompletedProcess(arguments, process.returncode, out, err)

    def gateway(self, *arguments, password=PASSWORD):
        return Gateway(self.start("gateway", "--port", 0, *arguments, password=password))

    @staticmethod
    def eventually(holds):
        deadline = time.monotonic() + 60
        while not holds():
            assert time.monotonic() < deadline
            time.sleep(0.05)

    def close(self):
        for process in self.processes:
            process.kill()
            process.communicate()


@pytest.fixture(scope="module")
def programs():
    with contextlib.closing(Programs()) as programs:
        yield programs


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """The examples, with more tables."""
    folder = shutil.copytree(ROOT / "examples", tmp_path_factory.mktemp("gateway") / "data")
    (folder / "schema.sql").write_text((folder / "schema.sql").read_text() + MORE_SCHEMA)
    (folder / "Odd Names.csv").write_text(ODD_ROWS, encoding="utf-8")
    (folder / "many.csv").write_text("a,b\n" + "".join(f"{row},{row * 7 % 1000}\n" for row in range(700)))
    return folder


@pytest.fixture(scope="module")
def gateway(programs, data):
    return programs.gateway("--schema", data / "schema.sql", "--data", data, "--sort", "network")


@pytest.fixture
def connection(gateway):
    with gateway.connect() as connection:
        yield connection
