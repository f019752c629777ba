"""An owner's agent inside Spark's driver."""

from __future__ import annotations

import concurrent.futures
import contextlib
import uuid
from collections.abc import Iterator, Mapping

import pyarrow as pa
from pyspark.sql import DataFrame

from .. import _native
from .._calls import POLL_SECONDS, Calls, start, stop
from .._inputs import Mode, StrPath, count_of, text_of
from ._rows import Rows

BATCH_ROWS = 1 << 16


class Agent:
    """Serves DataFrames as this owner's parts of tables, from threads of its own, until it is closed.

    It returns once it has checked the rows and the parties have listed them. `policy` is a text, or the `Path` of a
    file. With `mode`, `pad` (rows by table), `no_pad` and `pace` (seconds), it works as `orq-sql owner` does. Its
    log is the logger `orq_sql`.
    """

    def __init__(
        self,
        home: StrPath,
        tables: Mapping[str, DataFrame],
        *,
        policy: StrPath | None = None,
        mode: Mode = None,
        pad: Mapping[str, int] | None = None,
        pace: float | None = None,
        no_pad: bool = False,
    ) -> None:
        owner = _native.Owner(home)
        self._owner = owner
        policy_text = None if policy is None else text_of(policy)
        totals = {table: count_of(rows, "pad") for table, rows in (pad or {}).items()}
        parts = {table: Rows(owner, table, frame) for table, frame in tables.items()}
        Calls().make(owner.check_parties, owner.cancel)
        self._frames = {table: Frame(rows) for table, rows in parts.items()}
        self._serving = start(lambda: owner.serve(self._frames, policy_text, mode, totals, no_pad, pace))
        try:
            while not owner.has_started():
                self._poll()
        except BaseException:
            self.close()
            raise

    def _poll(self) -> None:
        """Waits a moment, and raises the agent's error if it has failed."""
        with contextlib.suppress(concurrent.futures.TimeoutError):
            self._serving.result(POLL_SECONDS)

    def wait(self) -> None:
        """Blocks until Ctrl-C, or until another thread closes the agent."""
        while not self._serving.done():
            self._poll()

    def close(self) -> None:
        """Stops the agent, which fails its running queries. The parties list its parts until they are withdrawn."""

        def cancel() -> None:
            self._owner.cancel()
            for frame in self._frames.values():
                frame.interrupt()

        stop(self._serving, cancel)
        while self._frames:
            _, frame = self._frames.popitem()
            frame.drop()

    def __enter__(self) -> Agent:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Frame:
    """What the native agent asks of one DataFrame. The view's name also tags its jobs."""

    def __init__(self, rows: Rows) -> None:
        self._rows = rows
        self._spark = rows.frame.sparkSession
        self.view = f"orq_sql_{uuid.uuid4().hex}"
        self.columns = [
            (name, field.dataType.simpleString()) for name, field in zip(rows.names, rows.frame.schema, strict=True)
        ]
        rows.frame.createTempView(self.view)

    def query(self, sql: str, parameters: list[str]) -> Iterator[list[list[bytes | None]]]:
        """Returns batches of columns, with each value as the bytes of its text."""
        self._spark.sparkContext.addJobTag(self.view)
        rows = self._spark.sql(sql, args=parameters).toArrow()
        return ([_texts(column) for column in batch.columns] for batch in rows.to_batches(BATCH_ROWS))

    def fault(self) -> str | None:
        """Checks all rows, and returns what is wrong with them, if anything is."""
        self._spark.sparkContext.addJobTag(self.view)
        return self._rows.survey().fault

    def interrupt(self) -> None:
        # A session that has stopped has no jobs.
        with contextlib.suppress(Exception):
            self._spark.sparkContext.cancelJobsWithTag(self.view)

    def drop(self) -> None:
        with contextlib.suppress(Exception):
            self._spark.catalog.dropTempView(self.view)


def _texts(column: pa.Array) -> list[bytes | None]:
    if pa.types.is_timestamp(column.type):
        # An instant is read in UTC.
        column = column.cast(pa.timestamp(column.type.unit))
    if column.type not in (pa.binary(), pa.large_binary()):
        column = column.cast(pa.large_string())
    texts: list[bytes | None] = column.cast(pa.large_binary()).to_pylist()
    return texts
