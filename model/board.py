"""TensorBoard's event files.

`SummaryWriter` writes from a thread of its own, where a full disk gives a traceback that no caller can catch.
"""

import logging
import os
import time
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.summary.writer.record_writer import RecordWriter
from torch import Tensor
from torch.utils.tensorboard import summary

log = logging.getLogger(__name__)

EVENT_FILES = "events.out.tfevents.*"
_SECONDS_BETWEEN_WRITES = 10


class Board:
    """Charts are not worth a training: if they can't be written, there is one warning and the work goes on."""

    def __init__(self, folder: Path, purge_after_step: int) -> None:
        """TensorBoard will hide what earlier files in the folder hold for later steps. Nothing is written yet."""
        seconds, nanoseconds = divmod(time.time_ns(), 10**9)  # TensorBoard reads the files in the order of their names
        self.path = folder / EVENT_FILES.replace("*", f"{seconds:010d}.{nanoseconds:09d}.{os.getpid()}")
        self._failed, self._last_write = False, time.monotonic()
        start = SessionLog(status=SessionLog.START)
        self._waiting = [
            Event(wall_time=time.time(), file_version="brain.Event:2"),
            Event(wall_time=time.time(), step=purge_after_step + 1, session_log=start),
        ]

    def scalar(self, tag: str, value: float | Tensor, step: int) -> None:
        self._add(summary.scalar(tag, float(value)), step)

    def image(self, tag: str, picture_3YX: Tensor, step: int) -> None:
        self._add(summary.image(tag, picture_3YX, dataformats="CHW"), step)

    def text(self, tag: str, text: str, step: int) -> None:
        # TensorBoard renders Markdown and HTML, except in an indented block.
        self._add(summary.text(tag, "\n".join(f"    {line}" for line in text.splitlines())), step)

    def flush(self) -> None:
        events, self._waiting, self._last_write = self._waiting, [], time.monotonic()
        if self._failed or not events:
            return
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open("ab") as file:
                for event in events:
                    RecordWriter(file).write(event.SerializeToString())
        except OSError as error:
            self._failed = True  # what follows half a record could not be read
            log.warning("TensorBoard's charts end here, because %s can't be written: %s.", self.path, error.strerror)

    def close(self) -> None:
        self.flush()

    def _add(self, values: Any, step: int) -> None:
        self._waiting.append(Event(wall_time=time.time(), step=step, summary=values))
        if time.monotonic() - self._last_write > _SECONDS_BETWEEN_WRITES:
            self.flush()
