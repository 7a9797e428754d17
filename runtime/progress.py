"""Progress on standard error: a bar on a terminal, and an occasional line in a log file."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

log = logging.getLogger(__name__)
console = Console(stderr=True)


SECONDS_BETWEEN_LINES = 15


class ConsoleHandler(logging.Handler):
    """Writes log lines above the bar, and never reads users' text as markup."""

    def emit(self, record: logging.LogRecord) -> None:
        console.out(self.format(record), highlight=False)


@contextmanager
def progress(task: str, total: int | None, done: int = 0) -> Iterator[Callable[..., None]]:
    """Yields `advance(amount=1, note=None)`. It is silent wherever our log is, as in other people's programs."""
    columns = (
        TextColumn("{task.description}", markup=False),
        *(BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()),
        *((TextColumn("ETA"), TimeRemainingColumn()) if total else ()),
        TextColumn("{task.fields[note]}", markup=False),
    )
    drawn = console.is_terminal and log.isEnabledFor(logging.INFO)
    with Progress(
        *columns, console=console, disable=not drawn, redirect_stdout=False, speed_estimate_period=600
    ) as bar:
        bar.add_task(task, total=total, completed=done, note="")
        (state,) = bar.tasks
        last_line = time.monotonic()

        def advance(amount: int = 1, note: str | None = None) -> None:
            nonlocal last_line
            bar.update(state.id, advance=amount, note=state.fields["note"] if note is None else note)
            if not drawn and time.monotonic() - last_line > SECONDS_BETWEEN_LINES:
                last_line = time.monotonic()
                eta = f"/{total}, ETA {timedelta(seconds=state.time_remaining or 0)}" if total else ""
                log.info("%s: %d%s  %s", task, state.completed, eta, state.fields["note"])

        yield advance


def tracked[T](items: Iterable[T], task: str, total: int | None = None) -> Iterator[T]:
    with progress(task, total) as advance:
        for item in items:
            yield item
            advance()
