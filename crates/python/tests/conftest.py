"""Fixtures: a federation on loopback, Ctrl-C, the manual's sessions, and a Spark cluster."""

import contextlib
import doctest
import json
import os
import random
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

import orq_sql

ROOT = Path(__file__).parents[3]
BINARY = Path(os.environ.get("ORQ_SQL", ROOT / "target/debug/orq-sql")).resolve()


def wait_until(holds, what):
    deadline = time.monotonic() + 120
    while not holds():
        assert time.monotonic() < deadline, f"waited in vain until {what}"
        time.sleep(0.02)


def free_ports():
    """Returns the first of ten free ports in a row, below those that the system hands out."""
    while True:
        base = random.randrange(20_000, 30_000, 10)
        with contextlib.suppress(OSError), contextlib.ExitStack() as sockets:
            for port in range(base, base + 10):
                sockets.enter_context(socket.socket()).bind(("127.0.0.1", port))
            return base


class TrialFederation:
    """A federation on loopback, with the owners north and south and the analyst study."""

    def __init__(self, folder, schema, protocol):
        self.folder = folder / "trial"
        self.parties = {}
        (folder / "schema.sql").write_text(schema)
        members = ["--owners", "north,south", "--analysts", "study", "--protocol", protocol]
        self.call("init", self.folder, "--schema", folder / "schema.sql", *members, "--base-port", free_ports())
        self.open_clients()

    def open_clients(self):
        self.north = orq_sql.Client(self.home("north"))
        self.south = orq_sql.Client(self.home("south"))
        self.study = orq_sql.Client(self.home("study"))

    def home(self, member):
        return self.folder / member

    def call(self, *args, check=True):
        return subprocess.run([BINARY, *map(str, args)], capture_output=True, text=True, check=check)

    def start(self):
        for home in self.folder.glob("party*"):
            if home.name not in self.parties:
                with open(self.folder.parent / f"{home.name}.log", "a") as log:
                    self.parties[home.name] = subprocess.Popen([BINARY, "party", "--home", home], stderr=log)
        wait_until(lambda: self.call("status", "--home", self.home("study"), check=False).returncode == 0, "all are up")

    def leave_trial(self, policy):
        """Restarts the parties outside a trial, with this policy of north."""
        self.kill()
        for file in self.folder.glob("*/federation.toml"):
            file.write_text(file.read_text().replace("trial = true", ""))
        self.open_clients()
        self.start()
        (self.folder / "policy.toml").write_text(policy)
        self.call("policy", "set", "--home", self.home("north"), self.folder / "policy.toml")

    def kill(self, *names):
        for name in names or list(self.parties):
            party = self.parties.pop(name)
            party.kill()
            party.wait()

    def jobs(self):
        return json.loads(self.call("jobs", "--home", self.home("party0"), "--format", "json").stdout)

    def folders(self):
        """Returns how many folders of shares each party has."""
        return {len(os.listdir(uploads)) for uploads in self.folder.glob("party*/store/uploads")}


@pytest.fixture
def trial(tmp_path):
    made = []

    def make(schema, protocol="rep3"):
        made.append(TrialFederation(tmp_path, schema, protocol))
        made[-1].start()
        return made[-1]

    yield make
    for federation in made:
        federation.kill()


@pytest.fixture
def eventually():
    return wait_until


@pytest.fixture
def root():
    return ROOT


@pytest.fixture
def binary():
    return BINARY


@pytest.fixture
def ctrl_c():
    """Sends this process SIGINT once a condition holds, and expects the block to end with it."""

    @contextlib.contextmanager
    def when(holds):
        def press():
            wait_until(holds, "it is time for Ctrl-C")
            os.kill(os.getpid(), signal.SIGINT)

        earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
        sender = threading.Thread(target=press)
        with pytest.raises(KeyboardInterrupt):
            sender.start()
            yield
        sender.join()
        signal.signal(signal.SIGINT, earlier)

    return when


@pytest.fixture
def run_page(trial, tmp_path, monkeypatch):
    """Runs a page's `pycon` blocks as one session, beside `examples/` and a running `trial/`."""

    def run(page):
        trial((ROOT / "examples/schema.sql").read_text())
        (tmp_path / "examples").symlink_to(ROOT / "examples")
        monkeypatch.chdir(tmp_path)
        text = (ROOT / page).read_text()
        assert "```python" not in text, "such a block would not run"
        session = "\n".join(re.findall(r"```pycon\n(.*?)```", text, re.DOTALL))
        test = doctest.DocTestParser().get_doctest(session, {}, page, page, 0)
        failed, attempted = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(test)
        assert attempted and not failed

    return run


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    """A master and two workers on loopback. Each worker's executor is a process of its own."""
    from pyspark.find_spark_home import _find_spark_home
    from pyspark.sql import SparkSession

    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", SPARK_HOME=_find_spark_home(), SPARK_SCALA_VERSION="2.13")
    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_DIRS=str(tmp_path_factory.mktemp("spark")))
    # These JVMs live too briefly for the optimising compiler to pay off.
    java = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
    settings = {
        "spark.master": "local-cluster[2,1,1024]",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.extraJavaOptions": java,
        "spark.executor.extraJavaOptions": java,
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.session.timeZone": "America/New_York",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        "spark.shuffle.io.maxRetries": "0",
    }
    session = SparkSession.builder.config(map=settings).getOrCreate()
    yield session
    session.stop()
