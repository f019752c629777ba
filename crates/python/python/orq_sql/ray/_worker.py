"""A worker: the Ray actor around the native engine."""

from __future__ import annotations

import ctypes
import os
import sys
from functools import partial
from typing import Any

import ray
from ray.exceptions import GetTimeoutError, ObjectLostError, OutOfMemoryError, RayActorError, RayError, RayTaskError

from .. import _native
from .._errors import Error, FailedError, of_status

# Ray imports PyArrow and NumPy before its first call, unless PyArrow seems to be missing. Only the driver and the
# workers import this module, and they send nothing but bytes.
sys.modules.setdefault("pyarrow", None)  # type: ignore[arg-type]

CHECK_SECONDS = 1
PR_SET_THP_DISABLE = 41


class Worker:
    def __init__(self) -> None:
        if sys.platform == "linux":
            # A worker's short-lived threads leave huge pages mostly empty, which adds a third to its heap.
            ctypes.CDLL(None).prctl(PR_SET_THP_DISABLE, *map(ctypes.c_ulong, (1, 0, 0, 0)))
        self._native = _native.RayWorker()

    def ping(self) -> None:
        """Does nothing, and so is the only call that may be repeated."""

    def begin(self, run: str, invitation: bytes, peers: list[Any]) -> bytes:
        """Starts this worker's part of a run. `peers` has the handles of all the party's workers, by number."""
        host = ray.util.get_node_ip_address()  # type: ignore[no-untyped-call]
        public_host = os.environ.get("ORQ_SQL_WORKER_HOST") or host
        return self._native.begin(run, invitation, host, public_host, partial(self._call, run, peers))

    def answer(self, run: str, request: bytes) -> bytes:
        return self._native.answer(run, request)

    def _call(self, run: str, peers: list[Any], requests: list[tuple[int, bytes]]) -> list[bytes]:
        """Has other workers answer side by side."""
        pending = []
        for number, request in requests:
            try:
                pending.append((number, peers[number].answer.remote(run, request)))
            except RayError as error:
                raise failure_of(number, error) from None
        return [self._await(run, number, reply) for number, reply in pending]

    def _await(self, run: str, number: int, reply: ray.ObjectRef[bytes]) -> bytes:
        """Waits for as long as the run lasts. Ray may take minutes to give up on a worker that stands still."""
        while True:
            try:
                return ray.get(reply, timeout=CHECK_SECONDS)
            except GetTimeoutError:
                self._native.check(run)
            except RayError as error:
                raise failure_of(number, error) from None


def reply_of(number: int, reply: ray.ObjectRef[bytes], timeout: float) -> bytes:
    try:
        return ray.get(reply, timeout=timeout)
    except RayError as error:
        raise failure_of(number, error) from None


def failure_of(number: int, error: RayError) -> Error:
    """Words Ray's error about a worker in one line."""
    if isinstance(error, RayTaskError):
        cause = error.cause
        if isinstance(cause, Error):
            return of_status(cause.status, f"worker {number}: {cause}")
        if not isinstance(cause, RayError):
            return FailedError(f"worker {number} failed: {type(cause).__name__}: {last_line(cause)}")
        error = cause
    if isinstance(error, GetTimeoutError):
        reason = "it does not answer"
    elif isinstance(error, OutOfMemoryError):
        reason = "its node ran out of memory"
    elif isinstance(error, RayActorError):
        reason = "its process or its node died"
    elif isinstance(error, ObjectLostError):
        reason = "a block was lost on the way"
    else:
        return FailedError(f"cannot reach worker {number}: Ray reports {type(error).__name__}")
    return FailedError(f"lost worker {number}: {reason}")


def last_line(error: BaseException) -> str:
    return str(error).strip().rpartition("\n")[2]
