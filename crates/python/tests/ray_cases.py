"""Parties on real Ray clusters. `test_ray.py` runs these, and so does `unshare --net pytest FILE -k NAME`."""

import contextlib
import fcntl
import itertools
import json
import os
import re
import secrets
import shutil
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pytest

import orq_sql

# A plan goes to the workers from 131,072 rows.
ROWS = 200_000
SCHEMA = """
CREATE TABLE t (k INTEGER NOT NULL CHECK (k BETWEEN 0 AND 199999), v INTEGER NOT NULL CHECK (v BETWEEN 0 AND 7));
CREATE TABLE keyed (id INTEGER PRIMARY KEY CHECK (id BETWEEN 0 AND 262143));
"""
TABLE = {"k": [row * 7919 % ROWS for row in range(ROWS)], "v": [row % 7 for row in range(ROWS)]}
HEAD = "127.0.0.2:6379"


def sorting(factor):
    """Returns a query that sorts all rows. Parties store their sorts, so each run needs a factor of its own."""
    # The wide key makes the sort last long enough to be caught in the middle.
    totals = f"SELECT sum(v) AS total FROM t GROUP BY (k + {factor} * v) * 1000000000039"
    return f"SELECT count(*), sum(total * total) FROM ({totals}) AS totals"


def assert_sorts(federation, factor):
    totals = Counter()
    for k, v in zip(TABLE["k"], TABLE["v"], strict=True):
        totals[k + factor * v] += v
    expected = (len(totals), sum(total * total for total in totals.values()))
    assert federation.study.query(sorting(factor)).rows == [expected]


def assert_unharmed(federation):
    assert_sorts(federation, 3)
    federation.call("status", "--home", federation.home("study"), "--verify")


def proc(pid, name):
    """Returns a file of a process, or nothing if that has ended."""
    try:
        return Path(f"/proc/{pid}/{name}").read_text(errors="replace")
    except (FileNotFoundError, ProcessLookupError):
        return ""


def parent_of(pid):
    """Returns None for a process that has ended, whether or not it has been reaped."""
    fields = proc(pid, "stat").rpartition(")")[2].split()
    return int(fields[1]) if fields and fields[0] != "Z" else None


def descendants(ancestor):
    parents = {int(name): parent_of(name) for name in os.listdir("/proc") if name.isdigit()}
    found = [ancestor]
    for pid in found:
        found.extend(child for child, parent in parents.items() if parent == pid)
    return found[1:]


def have_ended(pids):
    return all(parent_of(pid) is None for pid in pids)


def workers_under(process):
    return [pid for pid in descendants(process.pid) if proc(pid, "cmdline").startswith("ray::Worker")]


def has_run(worker):
    return any(proc(worker, f"task/{thread}/comm") == "orq-run\n" for thread in os.listdir(f"/proc/{worker}/task"))


@contextlib.contextmanager
def frozen(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def raise_loopback():
    """Ray looks for outside addresses when it starts, so this insists on a namespace that has none."""
    get_flags = 0x8913
    set_flags = 0x8914
    up = 1
    request = struct.Struct("16sH22x")
    with socket.socket() as handle:
        for _, name in socket.if_nameindex():
            _, flags = request.unpack(fcntl.ioctl(handle, get_flags, request.pack(name.encode(), 0)))
            if flags & up:
                pytest.exit(f"{name} is up: run these cases in a new network namespace", 1)
        fcntl.ioctl(handle, set_flags, request.pack(b"lo", up))


class Cluster:
    """A head without CPUs, and nodes of two CPUs. Each is a raylet with a loopback address of its own."""

    def __init__(self, folder):
        self.folder = folder
        self.nodes = []
        self.head = None
        self.hosts = (f"127.0.0.{number}" for number in itertools.count(2))
        self.environment = os.environ | {
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_TMPDIR": str(folder),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_enable_worker_prestart": "0",
            "RAY_prestart_worker_first_driver": "0",
            "RAY_worker_niceness": "0",
            # Ray notices a dead node sooner.
            "RAY_health_check_initial_delay_ms": "0",
            "RAY_health_check_period_ms": "500",
        }

    def start_head(self):
        # With this file in its home, the head does not ask the clouds' metadata addresses where it runs.
        (self.folder / "ray_bootstrap_config.yaml").write_text("{}")
        self.head = self.start("--head", "--port=6379", "--num-cpus=0", "--include-dashboard=false")

    def fill(self):
        while len(self.nodes) < 2:
            self.nodes.append(self.start(f"--address={HEAD}", "--num-cpus=2"))

    def start(self, *options):
        host = next(self.hosts)
        log = self.folder / f"{host}.log"
        command = [sys.executable, "-m", "ray.scripts.scripts", "start", "--block", f"--node-ip-address={host}"]
        command += ["--object-store-memory=200000000", "--min-worker-port=0", "--max-worker-port=0", *options]
        environment = self.environment | {"HOME": str(self.folder), "PYTHONUNBUFFERED": "1"}
        with open(log, "w") as file:
            node = subprocess.Popen(command, env=environment, stdout=file, stderr=file)
        deadline = time.monotonic() + 120
        while "Ray runtime started" not in log.read_text():
            if node.poll() is not None or time.monotonic() > deadline:
                self.kill(node)
                pytest.fail(log.read_text())
            time.sleep(0.1)
        return node

    def workers(self):
        return [worker for node in self.nodes for worker in workers_under(node)]

    def kill(self, node):
        """Ends all processes of a node without warning."""
        for pid in descendants(node.pid) if node.poll() is None else []:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        node.kill()
        node.wait()
        if node in self.nodes:
            self.nodes.remove(node)

    def close(self):
        for node in filter(None, [*self.nodes, self.head]):
            self.kill(node)


@pytest.fixture(scope="module", autouse=True)
def loopback():
    raise_loopback()


@pytest.fixture(scope="module")
def shared_cluster():
    # The paths of Ray's sockets would be too long under pytest's folder.
    folder = Path(tempfile.mkdtemp(dir="/tmp"))
    cluster = Cluster(folder)
    try:
        cluster.start_head()
        yield cluster
    finally:
        cluster.close()
        shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture
def cluster(shared_cluster):
    shared_cluster.fill()
    return shared_cluster


@pytest.fixture
def drive(trial, tmp_path):
    """Puts a driver in the place of a plain party. It asks for `trial` so as to stop the drivers before that does."""
    drivers = []

    def start(federation, party, workers, *options, environment=None):
        federation.kill(party)
        command = [sys.executable, "-m", "orq_sql.ray", "--home", federation.home(party), "--workers", str(workers)]
        with open(tmp_path / f"{party}.log", "a") as log:
            driver = subprocess.Popen([*command, *options], env=environment, stdout=log, stderr=log)
        federation.parties[party] = driver
        drivers.append(driver)
        return driver

    yield start
    for driver in drivers:
        driver.terminate()
    for driver in drivers:
        with contextlib.suppress(subprocess.TimeoutExpired):
            driver.wait(60)


@pytest.fixture
def join(cluster, drive):
    """Makes party1 a driver of two workers in the cluster."""

    def start(federation, *options):
        return drive(federation, "party1", 2, "--address", HEAD, *options, environment=cluster.environment)

    return start


@pytest.fixture
def federation(trial, join):
    federation = trial(SCHEMA)
    join(federation)
    federation.start()
    federation.north.upload("t", pa.table(TABLE))
    return federation


@pytest.fixture
def running_sort(federation, cluster, eventually):
    """The future of a query, in which both workers have begun their parts."""
    workers = cluster.workers()
    assert len(workers) == 2
    pool = ThreadPoolExecutor(1)
    query = pool.submit(federation.study.query, sorting(2))

    def is_running():
        assert not query.done(), query.result()
        return all(map(has_run, workers)) and any(job["state"] == "running" for job in federation.jobs())

    eventually(is_running, "the workers sort")
    yield query
    pool.shutdown(wait=False)


def test_a_party_on_two_nodes_answers_beside_plain_ones(federation, cluster, eventually):
    assert [len(workers_under(node)) for node in cluster.nodes] == [1, 1]
    assert_sorts(federation, 2)

    status = json.loads(federation.call("status", "--home", federation.home("study"), "--format", "json").stdout)
    assert [party["holdings"]["workers"] for party in status["parties"]] == [0, 2, 0]
    plan = federation.call("explain", "--home", federation.home("study"), sorting(3)).stdout
    assert re.search("^Workers", plan, re.MULTILINE)

    workers = cluster.workers()
    federation.parties["party1"].terminate()
    assert federation.parties["party1"].wait(60) == 0
    eventually(lambda: have_ended(workers), "the workers have ended")
    assert all(node.poll() is None for node in [cluster.head, *cluster.nodes])


def test_a_killed_worker_fails_only_its_job(federation, cluster, running_sort):
    # No party can finish while another stands still.
    with frozen(federation.parties["party2"].pid):
        os.kill(cluster.workers()[0], signal.SIGKILL)
    with pytest.raises(orq_sql.FailedError, match="worker"):
        running_sort.result(120)
    assert_unharmed(federation)


def test_a_killed_driver_takes_its_workers_along(federation, cluster, running_sort, join, eventually):
    workers = cluster.workers()
    with frozen(federation.parties["party2"].pid):
        federation.parties["party1"].kill()
    with pytest.raises(orq_sql.FailedError, match="party1"):
        running_sort.result(120)
    eventually(lambda: have_ended(workers), "the workers have ended")
    join(federation)
    federation.start()
    assert_unharmed(federation)


def test_cancelling_reaches_every_worker(federation, cluster, running_sort, binary, eventually):
    held, other = cluster.workers()
    # The job cannot finish by itself while a worker stands still.
    with frozen(held):
        [job] = [job for job in federation.jobs() if job["state"] == "running"]
        cancel = subprocess.Popen([binary, "cancel", "--home", federation.home("study"), str(job["id"])])
        eventually(lambda: not has_run(other), "one worker has stopped")
    assert cancel.wait(120) == 0
    with pytest.raises(orq_sql.Error, match="cancel"):
        running_sort.result(120)
    eventually(lambda: not has_run(held), "both workers have stopped")
    assert cluster.workers() == [held, other]


def test_a_cluster_without_room_refuses(trial, join, tmp_path):
    driver = join(trial(SCHEMA), "--worker-cpus", "3")
    assert driver.wait(120) == 3
    assert "error: the Ray cluster has no room for worker" in (tmp_path / "party1.log").read_text()


def test_the_worker_of_a_killed_node_moves_to_another(federation, cluster, running_sort):
    with frozen(federation.parties["party2"].pid):
        cluster.kill(cluster.nodes[0])
    with pytest.raises(orq_sql.FailedError, match="worker"):
        running_sort.result(120)
    assert_unharmed(federation)
    [survivor] = cluster.nodes
    assert len(workers_under(survivor)) == 2


def test_parties_need_not_be_alike(trial, drive):
    federation = trial(SCHEMA, "rep4")
    drivers = [drive(federation, "party1", 2), drive(federation, "party3", 3)]
    federation.start()
    assert [len(workers_under(driver)) for driver in drivers] == [2, 3]
    federation.north.upload("t", pa.table(TABLE))
    assert_sorts(federation, 2)

    half = ROWS // 2
    federation.north.upload("keyed", pa.table({"id": range(half)}))
    with pytest.raises(orq_sql.Error, match=r"(?i)key|unique"):
        federation.south.upload("keyed", pa.table({"id": range(half - 1, ROWS)}))
    federation.south.upload("keyed", pa.table({"id": range(half, ROWS)}))
    assert federation.study.query("SELECT count(*), sum(id) FROM keyed").rows == [(ROWS, sum(range(ROWS)))]


def test_the_protocol_two_is_refused_by_name(trial, drive, tmp_path):
    driver = drive(trial(SCHEMA, "two"), "party1", 2)
    assert driver.wait(120) in (2, 3)
    assert re.search(r"^error: .*\btwo\b", (tmp_path / "party1.log").read_text(), re.MULTILINE)


def private_folder(driver):
    commands = "\0".join(proc(pid, "cmdline") for pid in descendants(driver.pid))
    return Path(re.search(r"--temp_dir=([^\0 ]+)", commands)[1]).parent


def listening_hosts(pids):
    """Returns the addresses at which the processes listen, in the kernel's hexadecimal."""
    sockets = set()
    for file in itertools.chain.from_iterable(Path(f"/proc/{pid}/fd").iterdir() for pid in pids):
        with contextlib.suppress(FileNotFoundError):
            sockets.add(os.readlink(file))
    rows = [line.split() for table in ("net/tcp", "net/tcp6") for line in proc("self", table).splitlines()[1:]]
    return {row[1].partition(":")[0] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in sockets}


def test_a_local_ray_is_private_and_ends_with_its_driver(trial, drive, tmp_path):
    federation = trial(SCHEMA)
    users_token = secrets.token_hex(32)
    environment = os.environ | {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": users_token, "RAY_ADDRESS": HEAD}
    driver = drive(federation, "party1", 2, environment=environment)
    federation.start()
    processes = descendants(driver.pid)
    commands = "\0".join(proc(pid, "cmdline") for pid in processes)
    address = re.search(r"--gcs-address=([^\0 ]+)", commands)[1]
    folder = private_folder(driver)
    assert len(workers_under(driver)) == 2
    assert "dashboard.py" not in commands
    assert not any("pyarrow" in proc(worker, "maps") for worker in workers_under(driver))
    assert folder.stat().st_mode & 0o077 == 0
    assert listening_hosts(processes) <= {"0100007F", "0000000000000000FFFF00000100007F"}

    client = [sys.executable, "-c", f"import ray; ray.init({address!r})"]
    on_loopback = os.environ | {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    for settings in ({"RAY_AUTH_MODE": "disabled"}, {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": users_token}):
        ended = subprocess.run(client, env=on_loopback | settings, capture_output=True, text=True, timeout=120)
        assert ended.returncode != 0 and "AuthenticationError" in ended.stderr

    driver.terminate()
    assert driver.wait(60) == 0
    assert have_ended(processes) and not folder.exists()
    assert "Traceback" not in (tmp_path / "party1.log").read_text()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_while_ray_starts_leaves_nothing(trial, drive, eventually, number):
    driver = drive(trial(SCHEMA), "party1", 2)

    def has_begun():
        return any("gcs_server" in proc(pid, "cmdline") for pid in descendants(driver.pid))

    eventually(has_begun, "Ray has begun to start")
    processes = descendants(driver.pid)
    driver.send_signal(number)
    assert driver.wait(60) == 0
    assert have_ended(processes)


def test_a_local_ray_dies_with_a_killed_driver(trial, drive, eventually):
    federation = trial(SCHEMA)
    driver = drive(federation, "party1", 1)
    federation.start()
    processes = descendants(driver.pid)
    # Ray's two agents take another minute to give up.
    agents = {pid for pid in processes if re.match(r"ray::\w+Agent", proc(pid, "cmdline"))}
    folder = private_folder(driver)
    federation.kill("party1")
    eventually(lambda: have_ended(set(processes) - agents), "Ray has ended")
    for agent in agents:
        with contextlib.suppress(ProcessLookupError):
            os.kill(agent, signal.SIGKILL)
    shutil.rmtree(folder)
