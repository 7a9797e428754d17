"""Requests to stop a long job at a point from which it can carry on."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGUSR1)
STOPPED_STATUS = 75  # EX_TEMPFAIL: the same command carries on


class Stopped(Exception):
    """The job has saved its state, and the same call carries on. The message says where it got to."""


@contextmanager
def stop_signals() -> Iterator[Callable[[], bool]]:
    """Yields a function that says whether this process has had one. Only the main thread hears them."""
    received: list[int] = []
    heard = STOP_SIGNALS if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, lambda number, _: received.append(number)) for number in heard}
    try:
        yield lambda: bool(received)
    finally:
        for number, handler in previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)  # None: it was set outside Python
