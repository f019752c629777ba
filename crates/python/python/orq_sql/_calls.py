"""Native calls that Ctrl-C can stop.

Python handles a signal only on its main thread, between two of its own steps. So the native work gets another thread,
while the caller's thread waits for it, runs the user's callbacks, and cancels the work on any exception.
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
    """Makes native calls one at a time, and runs their callbacks on the caller's thread."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._caller: int | None = None
        self._callbacks: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self._progress: Progress | None = None

    def post(self, callback: Callable[[], object]) -> None:
        """Has the caller's thread run `callback`. The work's threads call this."""
        self._callbacks.put(callback)

    def on_event(self, event: str | float) -> None:
        """Passes on a note, or the fraction that is done. The work's threads call this."""
        progress = self._progress
        if isinstance(event, str):
            self.post(lambda: LOG.warning(event))
        elif progress is not None:
            self.post(lambda: progress(min(event, 1.0)))

    def make(self, work: Callable[[], T], cancel: Callable[[], object], progress: Progress | None = None) -> T:
        """Runs `work` on another thread, and returns its result. Any exception on this thread cancels the work."""
        if self._caller == threading.get_ident():
            raise RuntimeError("a callback cannot use the object that is calling it")
        with self._lock:
            self._callbacks = queue.SimpleQueue()
            self._progress = progress
            callbacks = self._callbacks
            outcome = start(work)
            try:
                self._caller = threading.get_ident()
                # An empty callback wakes the loop as soon as the work ends.
                outcome.add_done_callback(lambda _: callbacks.put(lambda: None))
                while not (outcome.done() and callbacks.empty()):
                    try:
                        callback = callbacks.get(timeout=POLL_SECONDS)
                    except queue.Empty:
                        continue
                    callback()
            finally:
                self._caller = None
                self._progress = None
                stop(outcome, cancel)
            error = outcome.exception()
            if isinstance(error, Error):
                # The other thread's frames would only hide the message.
                raise error.with_traceback(None)
            return outcome.result()
