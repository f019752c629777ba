"""SIGTERM and SIGINT, while the native party is not there to take them."""

import signal
from collections.abc import Callable
from types import FrameType


class Stopped(BaseException):
    """A signal has asked the driver to stop."""


def handle_stop_signals(handler: Callable[[int, FrameType | None], None] | signal.Handlers) -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, handler)


def raise_stopped(_number: int, _frame: FrameType | None) -> None:
    # A second signal must not interrupt the clean-up.
    handle_stop_signals(signal.SIG_IGN)
    raise Stopped
