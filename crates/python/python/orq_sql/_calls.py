"""Native calls that Ctrl-C can stop.

Python handles a signal only on its main thread, between two of its own steps. So the native work gets another thread,
and the caller's waits for it, runs the user's callbacks, and cancels the work on any exception.
"""

import logging
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from ._errors import Error

T = TypeVar("T")
Progress = Callable[[float], object]

LOG = logging.getLogger("orq_sql")
POLL_SECONDS = 0.05


def start(work: Callable[[], T]) -> Future[T]:
    """Runs `work` on a thread that does not keep the interpreter from exiting."""
    outcome: Future[T] = Future()

    def complete() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=complete, name="orq-sql", daemon=True).start()
    return outcome


def stop(outcome: Future[T], cancel: Callable[[], object]) -> None:
    """Cancels until the work has ended, since a cancel that comes before its start has no effect."""
    ended = threading.Event()
    outcome.add_done_callback(lambda _: ended.set())
    while not ended.is_set():
        cancel()
        ended.wait(POLL_SECONDS)


class Calls:
    """Makes one call at a time."""

    def __init__(self) -> None:
        self._turn = threading.Lock()
        self._caller: int | None = None
        self._errands: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self._progress: Progress | None = None

    def post(self, errand: Callable[[], object]) -> None:
        """From the work's threads: has the caller's thread run `errand`."""
        self._errands.put(errand)

    def hear(self, event: str | float) -> None:
        """From the work's threads: passes on a note, or the fraction that is done."""
        progress = self._progress
        if isinstance(event, str):
            self.post(lambda: LOG.warning(event))
        elif progress is not None:
            self.post(lambda: progress(min(event, 1.0)))

    def make(self, work: Callable[[], T], cancel: Callable[[], object], progress: Progress | None = None) -> T:
        if self._caller == threading.get_ident():
            raise RuntimeError("a callback cannot use the object that is calling it")
        with self._turn:
            self._errands, self._progress = queue.SimpleQueue(), progress
            errands, outcome = self._errands, start(work)
            try:
                self._caller = threading.get_ident()
                outcome.add_done_callback(lambda _: errands.put(lambda: None))
                while not (outcome.done() and errands.empty()):
                    try:
                        errand = errands.get(timeout=POLL_SECONDS)
                    except queue.Empty:
                        continue
                    errand()
            finally:
                self._caller = self._progress = None
                stop(outcome, cancel)
            if isinstance(error := outcome.exception(), Error):
                # The other thread's frames would only hide the message.
                raise error.with_traceback(None)
            return outcome.result()
