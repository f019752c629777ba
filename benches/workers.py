"""Runs TPC-H queries with three plain parties, and again with party1 on Ray's workers, and compares the two.

All members are on loopback. Ray looks for outside addresses when it starts, so run this in a network namespace:

    unshare --net sh -c 'ip link set lo up && python benches/workers.py target/release/orq-sql FOLDER'
"""

import argparse
import contextlib
import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

TABLES = ["region", "nation", "part", "supplier", "partsupp", "customer", "orders", "lineitem"]
PARTIES = ["party0", "party1", "party2"]
PARTY_LIMIT = "6GB"


@dataclass
class Usage:
    """What one process has taken during one query."""

    cpu_seconds: float
    peak_bytes: int
    # These are the bytes that it has written to sockets and files.
    written_bytes: int


@dataclass
class Run:
    rows: str
    seconds: float
    rounds: int
    bytes_sent: int
    party: Usage
    workers: list[Usage]
    # Ray's own processes have taken this much processor time.
    ray_seconds: float


def proc(pid: int, name: str) -> str:
    try:
        return Path(f"/proc/{pid}/{name}").read_text(errors="replace")
    except OSError:
        return ""


def field(text: str, name: str) -> int:
    found = re.search(rf"^{name}:\s*(\d+)", text, re.MULTILINE)
    return int(found[1]) if found else 0


def usage_of(pid: int) -> Usage:
    ticks = sum(map(int, proc(pid, "stat").rpartition(")")[2].split()[11:13]))
    peak = 1024 * field(proc(pid, "status"), "VmHWM")
    return Usage(ticks / os.sysconf("SC_CLK_TCK"), peak, field(proc(pid, "io"), "wchar"))


def family_of(ancestor: int) -> list[int]:
    pids = [int(name) for name in os.listdir("/proc") if name.isdigit()]
    parents = {pid: field(proc(pid, "status"), "PPid") for pid in pids}
    family = [ancestor]
    for pid in family:
        family.extend(child for child, parent in parents.items() if parent == pid)
    return family


class Federation:
    def __init__(self, binary: Path, folder: Path, worker_limit: str) -> None:
        self.worker_limit = worker_limit
        self.binary = binary
        self.folder = folder
        self.data = folder / "data"
        self.homes = folder / "homes"

    def call(self, *arguments: object) -> str:
        return subprocess.run([self.binary, *map(str, arguments)], stdout=subprocess.PIPE, text=True, check=True).stdout

    @contextlib.contextmanager
    def serving(self, workers: int) -> Iterator[int]:
        """Yields the process of party1. No party stores its sorts, so every query is cold."""
        parties = []
        try:
            for name in PARTIES:
                program = [str(self.binary), "party"]
                limit = PARTY_LIMIT
                if workers and name == "party1":
                    program = [sys.executable, "-m", "orq_sql.ray", "--workers", str(workers)]
                    limit = self.worker_limit
                options = ["--home", str(self.homes / name), "--permutation-disk", "0", "--memory-limit", limit]
                with open(self.folder / f"{name}.log", "a") as log:
                    parties.append(subprocess.Popen(program + options, stdout=log, stderr=log))
            status = [str(self.binary), "status", "--home", str(self.homes / "study")]
            while subprocess.run(status, capture_output=True).returncode != 0:
                if any(party.poll() is not None for party in parties):
                    sys.exit(f"a party has ended: see the logs in {self.folder}")
                time.sleep(0.2)
            yield parties[1].pid
        finally:
            for party in parties:
                party.terminate()
                party.wait()

    def fill(self, scale: float, workers: int) -> None:
        self.call("tpch", "gen", "--sf", scale, self.data)
        self.call("init", self.homes, "--schema", self.data / "schema.sql", "--owners", "north", "--analysts", "study")
        with self.serving(workers):
            for table in TABLES:
                self.call("upload", "--home", self.homes / "north", table, self.data / f"{table}.csv")

    def run(self, party: int, query: int) -> Run:
        family = family_of(party)
        for pid in family:
            # This sets the peak of resident memory back to what it is now.
            Path(f"/proc/{pid}/clear_refs").write_text("5")
        before = [usage_of(pid) for pid in family]
        stats = self.folder / "stats.json"
        [sql] = self.data.rglob(f"q{query}.sql")
        start = time.monotonic()
        rows = self.call("query", "--home", self.homes / "study", "--network", "lan", "--stats", stats, "-f", sql)
        seconds = time.monotonic() - start
        used = {}
        for pid, earlier in zip(family, before, strict=True):
            now = usage_of(pid)
            written = now.written_bytes - earlier.written_bytes
            used[pid] = Usage(now.cpu_seconds - earlier.cpu_seconds, now.peak_bytes, written)
        own = used.pop(party)
        workers = [used.pop(pid) for pid in list(used) if proc(pid, "cmdline").startswith("ray::Worker")]
        report = json.loads(stats.read_text())
        ray_seconds = sum(usage.cpu_seconds for usage in used.values())
        return Run(rows, seconds, report["rounds"], sum(report["bytes_sent"]), own, workers, ray_seconds)


def compare(query: int, plain: Run, spread: Run) -> None:
    if spread.rows != plain.rows:
        sys.exit(f"Q{query} has another answer on workers")
    cpu = spread.party.cpu_seconds + sum(worker.cpu_seconds for worker in spread.workers)
    busiest = max(worker.cpu_seconds for worker in spread.workers)
    largest = max(worker.peak_bytes for worker in spread.workers)
    written = spread.party.written_bytes + sum(worker.written_bytes for worker in spread.workers)
    print(f"Q{query}: the same rows, in {spread.seconds:.1f} s against {plain.seconds:.1f}")
    print(f"  bytes between parties: {spread.bytes_sent / plain.bytes_sent:.3f} times {plain.bytes_sent / 1e6:.0f} MB")
    print(f"  rounds: {spread.rounds} against {plain.rounds}")
    print(f"  processor: {cpu:.1f} s and Ray's {spread.ray_seconds:.1f}, against {plain.party.cpu_seconds:.1f}")
    print(f"  the busiest worker: {busiest / cpu:.0%} of that")
    print(f"  the largest: {largest / 1e6:.0f} MB, {largest / plain.party.peak_bytes:.0%} of a plain party's memory")
    print(f"  the driver: {spread.party.written_bytes / written:.2%} of the {written / 1e6:.0f} MB written", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("folder", type=Path, help="holds the data and the homes, which a later run uses again")
    parser.add_argument("--sf", type=float, default=1)
    parser.add_argument("--workers", type=int, default=4)
    parser.add_argument("--worker-limit", default=PARTY_LIMIT, help="the --memory-limit of the party on Ray")
    parser.add_argument("--queries", type=int, nargs="+", default=[3, 9, 21])
    args = parser.parse_args()
    federation = Federation(args.binary.resolve(), args.folder.resolve(), args.worker_limit)
    if not federation.homes.exists():
        federation.fill(args.sf, args.workers)
    runs = []
    for workers in (0, args.workers):
        with federation.serving(workers) as party:
            runs.append([federation.run(party, query) for query in args.queries])
    for query, plain, spread in zip(args.queries, *runs, strict=True):
        compare(query, plain, spread)


if __name__ == "__main__":
    main()
