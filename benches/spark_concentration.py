"""Times the market-concentration query over three owners' Spark applications and three parties, all on loopback.

Each party sits behind a relay that counts bytes. Every link between two members ends at a party, so the relays see all
that crosses between organisations, with TLS and heartbeats.
"""

import argparse
import contextlib
import multiprocessing
import os
import socket
import subprocess
import tempfile
import threading
import time
from decimal import Decimal
from fractions import Fraction
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import SparkSession

import orq_sql
import orq_sql.spark

WORKLOAD = Path(__file__).resolve().parents[1] / "crates/workloads/federated"
OWNERS = ["north", "south", "west"]
PARTIES = 3
FILE_ROWS = 1 << 22
LOOPBACK = "127.0.0.1"


def generate(folder: Path, rows: int, seed: int) -> None:
    """Trips of 20 companies of unequal size, with fares up to 90.00."""
    folder.mkdir()
    dice = np.random.default_rng(seed)
    for start in range(0, rows, FILE_ROWS):
        count = min(FILE_ROWS, rows - start)
        company = dice.integers(1, 21, (2, count), np.int16).min(axis=0)
        cents = np.zeros((count, 2), np.int64)
        cents[:, 0] = dice.integers(0, 9001, count)
        fare = pa.Array.from_buffers(pa.decimal128(7, 2), count, [None, pa.py_buffer(cents)])
        trips = pa.table({"company": company, "fare": fare})
        pq.write_table(trips, folder / f"{start}.parquet", store_decimal_as_integer=True)


def own(folder: Path, owner: str, pipe: Connection) -> None:
    """Serves one owner's trips. When asked, it gives Spark's own sums over all owners' files, and their time."""
    os.environ["SPARK_LOCAL_IP"] = LOOPBACK
    builder = SparkSession.builder.master("local[*]").config("spark.ui.enabled", False)
    spark = builder.config("spark.ui.showConsoleProgress", False).config("spark.log.level", "ERROR").getOrCreate()
    trips = spark.read.parquet(str(folder / owner))
    with orq_sql.spark.Agent(folder / "trial" / owner, {"trips": trips}, pace=0):
        pipe.send("ready")
        while pipe.recv():
            started, pooled = time.monotonic(), spark.read.parquet(*(str(folder / each) for each in OWNERS))
            sums = pooled.where("fare > 0").groupBy("company").sum("fare").collect()
            pipe.send(([revenue for _, revenue in sums], time.monotonic() - started))
    spark.stop()


class Relays:
    def __init__(self) -> None:
        self.chunks: list[int] = []

    def add(self, port: int, target: int) -> None:
        threading.Thread(
            target=self._accept, args=(socket.create_server((LOOPBACK, port)), target), daemon=True
        ).start()

    def _accept(self, listener: socket.socket, target: int) -> None:
        while True:
            caller, _ = listener.accept()
            with contextlib.suppress(ConnectionError):
                party = socket.create_connection((LOOPBACK, target))
                for ends in ((caller, party), (party, caller)):
                    threading.Thread(target=self._pump, args=ends, daemon=True).start()
            del caller

    def _pump(self, source: socket.socket, sink: socket.socket) -> None:
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while chunk := source.recv(1 << 16):
                self.chunks.append(len(chunk))
                sink.sendall(chunk)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_WR)


def start_parties(binary: str, folder: Path, port: int, stack: contextlib.ExitStack) -> Relays:
    members = ["--owners", ",".join(OWNERS), "--analysts", "regulator", "--base-port", str(port)]
    init = [binary, "init", str(folder / "trial"), "--schema", str(WORKLOAD / "schema.sql"), *members]
    subprocess.run(init, check=True, capture_output=True)
    relays = Relays()
    for party in range(PARTIES):
        home, behind = folder / "trial" / f"party{party}", port + PARTIES + party
        options = ["--home", str(home), "--listen", f"{LOOPBACK}:{behind}", "--log", "warn"]
        stack.callback(stack.enter_context(subprocess.Popen([binary, "party", *options])).terminate)
        relays.add(port + party, behind)
    return relays


def start_owners(folder: Path, stack: contextlib.ExitStack) -> list[Connection]:
    context, pipes = multiprocessing.get_context("spawn"), []
    for owner in OWNERS:
        near, far = context.Pipe()
        process = context.Process(target=own, args=(folder, owner, far))
        process.start()
        far.close()
        stack.callback(process.join)
        stack.callback(near.send, False)
        pipes.append(near)
    for pipe in pipes:
        pipe.recv()
    return pipes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000_000, help="of all owners together")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--bin", default="orq-sql", help="the command, for the parties")
    parser.add_argument("--base-port", type=int, default=7400, help="the first of six")
    args = parser.parse_args()
    sql = (WORKLOAD / "market-concentration.sql").read_text()
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        relays = start_parties(args.bin, folder, args.base_port, stack)
        for place, owner in enumerate(OWNERS):
            generate(folder / owner, (args.rows + place) // len(OWNERS), place)
        pipes = start_owners(folder, stack)
        regulator, answers = orq_sql.Client(folder / "trial/regulator"), set()
        for _ in range(args.runs):
            relays.chunks.clear()
            started = time.monotonic()
            result = regulator.query(sql)
            seconds, stats = time.monotonic() - started, result.stats
            answers.add(result.rows[0][0])
            print(
                f"{stats.input_rows:,} rows in {seconds:.1f} s: {sum(relays.chunks):,} bytes on the wire; "
                f"owners shared {stats.sharing_bytes:,}, and parties sent {sum(stats.bytes_sent):,}"
            )
        pipes[0].send(True)
        revenues, seconds = pipes[0].recv()
    shares = [Fraction(revenue) / sum(map(Fraction, revenues)) for revenue in revenues]
    expected = Decimal(round(sum(share * share for share in shares) * 10**10)).scaleb(-10)
    print(f"Spark alone, on the pooled rows: {expected} in {seconds:.1f} s")
    if answers != {expected}:
        raise SystemExit(f"the parties' answer differs: {answers}")
    print("the answers agree")


if __name__ == "__main__":
    main()
