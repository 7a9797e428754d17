"""Starts one machine's ranks as subprocesses, which can't outlive the call that starts them.

A rank's log, progress and outcome come back through a pipe, so that they appear as the caller's own. This file is
also the program that each rank runs. `multiprocessing` would run the user's script again in each.
"""

import logging
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from math import inf
from multiprocessing import connection
from pathlib import Path
from typing import Any

from cwsxlnet.runtime import progress as bars
from cwsxlnet.runtime.errors import LostRank, UserError
from cwsxlnet.runtime.stopping import Stopped, stop_signals

RENDEZVOUS = "CWSXLNET_RENDEZVOUS"  # names the file through which one machine's ranks meet
_GRACE_SECONDS = 5  # once a rank has failed, for the others to say what they saw
_POLL_SECONDS = 0.2

_caller: connection.Connection | None = None  # set in a rank
_sending = threading.RLock()


@dataclass
class _Rank:
    process: subprocess.Popen[bytes]
    pipe: connection.Connection
    ended: bool = False
    result: Any = None
    error: BaseException | None = None


def run_ranks[T](work: Callable[[], T], count: int) -> list[T]:
    """What `work` returns on each of `count` new ranks. If some fail, it raises the likeliest cause."""
    with tempfile.TemporaryDirectory(prefix="cwsxlnet-") as folder:
        shared = {"WORLD_SIZE": str(count), "LOCAL_SIZE": str(count), RENDEZVOUS: str(Path(folder, "ranks"))}
        return run_processes(work, [shared | {"RANK": str(rank), "LOCAL_RANK": str(rank)} for rank in range(count)])


def run_processes[T](work: Callable[[], T], environments: list[dict[str, str]]) -> list[T]:
    """Likewise, with a process for each of these additions to our environment."""
    with stop_signals() as signalled, ExitStack() as running:
        ranks = [running.enter_context(_started(work, environment)) for environment in environments]
        _follow(ranks, signalled)
    if errors := [rank.error for rank in ranks if rank.error]:
        raise min(errors, key=lambda error: isinstance(error, LostRank))  # a loss is seldom the first cause
    return [rank.result for rank in ranks]


def progress(task: str, total: int, done: int) -> AbstractContextManager[Callable[..., None]]:
    """`runtime.progress`, drawn by the process that started this one, if one of ours did."""
    return _relayed_progress(task, total, done) if _caller else bars.progress(task, total, done)


@contextmanager
def _started(work: Callable[[], object], environment: Mapping[str, str]) -> Iterator[_Rank]:
    pipe, its_end = connection.Pipe()
    with pipe:
        with its_end:
            process = subprocess.Popen(
                [
                    sys.executable,
                    "-P",
                    "-c",
                    f"import {__name__} as rank; rank.serve({its_end.fileno()}, {os.getpid()})",
                ],
                env={**os.environ, **environment, "PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                stdin=subprocess.DEVNULL,
                stdout=2,  # standard output is for results
                pass_fds=[its_end.fileno()],
            )
        rank = _Rank(process, pipe)
        try:
            pipe.send(work)
            yield rank
        finally:
            with suppress(subprocess.TimeoutExpired):
                process.wait(_GRACE_SECONDS if rank.ended else 0)
            process.kill()
            process.wait()


def _follow(ranks: list[_Rank], signalled: Callable[[], bool]) -> None:
    """Until every rank has ended, or one has failed and the others have had their time."""
    deadline, passed_on = inf, False
    with ExitStack() as bar:
        while (running := [rank for rank in ranks if not rank.ended]) and time.monotonic() < deadline:
            if signalled() and not passed_on:
                passed_on = True
                for rank in running:
                    rank.process.terminate()
            ready = connection.wait([rank.pipe for rank in running], _POLL_SECONDS)
            for number, rank in enumerate(ranks):
                if rank.pipe not in ready:
                    continue
                try:
                    kind, content = rank.pipe.recv()
                except (EOFError, OSError):
                    kind, content = "error", _death(number, rank.process.wait())
                if kind == "result":
                    rank.ended, rank.result = True, content
                elif kind == "error":
                    rank.ended, rank.error = True, content
                    deadline = min(deadline, time.monotonic() + _GRACE_SECONDS)
                elif kind == "log":
                    _log_here(content, leads=number == 0)
                elif kind == "progress" and number == 0:
                    advance = bar.enter_context(bars.progress(*content))
                elif kind == "advance" and number == 0:
                    advance(*content)


def _log_here(record: logging.LogRecord, leads: bool) -> None:
    logger = logging.getLogger(record.name)
    if logger.isEnabledFor(record.levelno) and (leads or record.levelno >= logging.ERROR):
        logger.handle(record)


def _death(number: int, status: int) -> Exception:
    if -status in (signal.SIGTERM, signal.SIGINT, signal.SIGUSR1):  # it wasn't yet listening for these
        return Stopped("Stopped before there was anything to save.")
    how = (
        f"was killed by signal {-status} ({signal.strsignal(-status)})" if status < 0 else f"ended with status {status}"
    )
    hint = ", as when memory runs out" * (-status == signal.SIGKILL)
    return UserError(f"Rank {number} {how}{hint}. Run the same command to carry on from the last checkpoint.")


# The rest runs in a rank.


def serve(descriptor: int, parent: int) -> None:
    global _caller
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # or an early Ctrl-C gives a traceback
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    os.set_inheritable(descriptor, False)
    _caller = connection.Connection(descriptor)
    log = logging.getLogger("cwsxlnet")
    log.handlers, log.propagate = [_RelayHandler()], False
    log.setLevel(logging.INFO)
    try:
        work = _caller.recv()
        _send("result", work())
    except (UserError, Stopped, OSError) as error:
        _send("error", error)
    except Exception:
        _send("error", RuntimeError(f"Rank {os.environ.get('RANK', 0)} failed.\n{traceback.format_exc()}"))


def _end_with(parent: int) -> None:
    """Even if it is killed outright. Linux's own signal for this follows the parent's thread, not the parent."""
    while os.getppid() == parent:
        time.sleep(_POLL_SECONDS)
    os._exit(1)


def _send(kind: str, content: object) -> None:
    assert _caller
    with _sending, suppress(BrokenPipeError):  # `_end_with` sees to that
        _caller.send((kind, content))


class _RelayHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        plain = {"msg": self.format(record), "args": None, "exc_info": None, "exc_text": None}  # which pickles
        _send("log", logging.makeLogRecord(vars(record) | plain))


@contextmanager
def _relayed_progress(task: str, total: int, done: int) -> Iterator[Callable[..., None]]:
    def advance(amount: int = 1, note: str | None = None) -> None:
        _send("advance", (amount, note))

    _send("progress", (task, total, done))
    yield advance
