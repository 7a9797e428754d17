"""Requests to stop: a signal, or a file named STOP in the run folder."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from cwsxlnet.launcher.run_folder import STOP

_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGUSR1)


@contextmanager
def stop_requests(run: Path) -> Iterator[Callable[[], bool]]:
    """Yields a function that says whether this rank has had one. The launcher signals one rank at a time,
    so the ranks must agree before any of them acts."""
    received: list[int] = []
    previous = {number: signal.signal(number, lambda number, _: received.append(number)) for number in _SIGNALS}
    try:
        yield lambda: bool(received) or (run / STOP).exists()
    finally:
        for number, handler in previous.items():
            signal.signal(number, signal.SIG_IGN if received else handler)
