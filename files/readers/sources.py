"""Turns what the user gave into inputs: files, a pipe, or a table in memory."""

import io
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any, NamedTuple

from cwsxlnet.files.readers import STANDARD_INPUT, Source, source_name
from cwsxlnet.files.readers.lines import LINE_BYTES, START_BYTES, find_files
from cwsxlnet.files.readers.records import starts_json_stream
from cwsxlnet.runtime.errors import require

# What can't be read a line at a time, by its first bytes, and the suffix that its copy needs.
_NOT_LINES = {
    b"PK\x03\x04": "",
    b"\xd0\xcf\x11\xe0": "",
    b"PAR1\x15": "",
    b"\xff\xfe": "",
    b"\xfe\xff": "",
    b"\x1f\x8b": ".gz",
    b"\xfd7zXZ": ".xz",
    b"\x28\xb5\x2f\xfd": ".zst",
}


class File(NamedTuple):
    name: str  # for messages; a pipe's copy keeps the pipe's
    path: Path


class Pipe(NamedTuple):
    name: str
    start: bytes  # what had arrived when the first line was complete
    stream: IO[bytes]  # all of it, with that start


class InMemory(NamedTuple):
    name: str
    table: Any


Input = File | Pipe | InMemory


def inputs_of(source: Source, live: bool = False) -> Iterator[Input]:
    """A pipe is copied to a file, which lasts until the next input. With `live`, lines are read as they come."""
    name = source_name(source)
    if not isinstance(source, str | os.PathLike):
        yield InMemory(name, source)
    elif source == STANDARD_INPUT or _is_pipe(Path(name)):
        yield from _piped(source, name, live)
    else:
        yield from (File(str(path), path) for path in find_files([name]))


def _is_pipe(path: Path) -> bool:
    return path.is_fifo() or path.is_char_device()


def _piped(source: Source, name: str, live: bool) -> Iterator[Input]:
    with ExitStack() as stack:
        if source == STANDARD_INPUT:
            # A thread that waits in the buffered stream holds its lock, and Python then aborts at exit.
            raw = getattr(sys.stdin.buffer, "raw", sys.stdin.buffer)
        else:
            raw = stack.enter_context(Path(name).open("rb", buffering=0))
        start = _first_arrival(raw)
        require(start or live, f"{name} is empty.")
        stream = io.BufferedReader(_Replaying(start, raw))
        suffixes = [suffix for mark, suffix in _NOT_LINES.items() if start.startswith(mark)]
        if live and not suffixes and not starts_json_stream(start.decode("utf-8-sig", "replace")):
            yield Pipe(name, start, stream)
            return
        copy = Path(stack.enter_context(TemporaryDirectory()), "piped" + "".join(suffixes))
        with copy.open("wb") as file:
            shutil.copyfileobj(stream, file)
        yield File(name, copy)


def _first_arrival(raw: IO[bytes]) -> bytes:
    start = bytearray()
    while len(start) < LINE_BYTES and (arrived := raw.read(START_BYTES)):
        start += arrived
        if b"\n" in arrived:
            break
    return bytes(start)


class _Replaying(io.RawIOBase):
    """A stream from its beginning, though its start has been read. Closing this leaves it open."""

    def __init__(self, start: bytes, rest: IO[bytes]) -> None:
        self.start, self.rest = io.BytesIO(start), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        arrived = self.start.read(len(buffer)) or self.rest.read(len(buffer))
        buffer[: len(arrived)] = arrived
        return len(arrived)
