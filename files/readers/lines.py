"""Finds files, and turns them into lines of text in bounded memory."""

import io
import lzma
import math
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, count
from pathlib import Path
from typing import IO

import charset_normalizer
from fsspec.compression import compr, zstd
from fsspec.utils import infer_compression

from cwsxlnet.files.readers import EXPANSION_ALLOWANCE, MAX_EXPANSION, MAX_RECORD_CHARACTERS, Span, Unreadable
from cwsxlnet.files.storage import matching, open_bytes
from cwsxlnet.runtime.errors import UserError, require

NAME_THE_ENCODING = "name its encoding with --encoding"
START_BYTES = 2**18
LINE_BYTES = 4 * MAX_RECORD_CHARACTERS + 4  # a line cut here is too long anyway
_LEAST_LINE_COST = 64  # or a bomb of short lines would take minutes to reach the limit
HEAD_RECORDS = 1_000
_ARCHIVES = {".zip", ".tar", ".tgz", ".7z", ".rar"}
_ENCODINGS = ["utf_8", "utf_16", "gb18030", "cp950"]  # the last is Big5
_PIECE_CHARACTERS = 2**16
_SURROGATE = re.compile(r"[\ud800-\udfff]")


class NotText(UserError):
    """A file that can't be decoded."""


def find_files(inputs: Sequence[str]) -> list[Path]:
    """Files, folders and globs, in the order given and then by name. Folders' hidden and empty files are left out."""
    files: list[Path] = []
    for name in inputs:
        matches = matching(name)
        require(matches, f"{name} does not exist.")
        found = [file for match in matches for file in (_files_below(match) if match.is_dir() else [match])]
        for file in found:
            require(file.is_file(), f"{file} is not a regular file.")
        found = [file for file in found if file.stat().st_size]
        require(found, f"{name} is empty.")
        files += found
    return list(dict.fromkeys(files))


def format_suffix(path: Path) -> str:
    """Such as `.csv` for `Reviews.CSV.gz`."""
    return (path.with_suffix("") if infer_compression(path.name) else path).suffix.lower()


def read_lines(path: Path, encoding: str | None) -> Iterator[str]:
    """With their endings. Bytes that the encoding rejects become lone surrogates, for the caller to report."""
    encoding = encoding or encoding_of(path, read_start(path))
    return _within_bounds(path, lambda stream: decode_lines(stream, encoding, str(path)))


def read_pieces(path: Path, encoding: str) -> Iterator[str]:
    """For a format whose lines may be of any length."""

    def pieces(stream: IO[bytes]) -> Iterator[str]:
        with _decoding(stream, encoding, str(path)) as text:
            while piece := text.read(_PIECE_CHARACTERS):
                yield piece

    return _within_bounds(path, pieces)


def read_start(path: Path) -> bytes:
    """Enough to know a file's format and encoding by."""
    require(not _ARCHIVES & {path.suffix.lower(), format_suffix(path)}, f"{path} is an archive. Unpack it first.")
    with _unpacked(path) as (_, stream):
        start = stream.read(START_BYTES)
        # Ending on a line break keeps the last character whole; in UTF-16 that takes an even length.
        rest = stream.readline(LINE_BYTES)
    if len(rest) == LINE_BYTES:  # there is no line break, as in much JSON, but a quote does as well
        rest = rest[: rest.rfind(b'"') + 1]
    return start + rest + bytes(len(rest) % 2)


def detect_encoding(start: bytes) -> str | None:
    matches = charset_normalizer.from_bytes(start, cp_isolation=_ENCODINGS, threshold=math.inf)
    return max(matches, key=_preference).encoding if matches else None


def encoding_of(name: object, start: bytes) -> str:
    encoding = detect_encoding(start)
    if not encoding:
        raise NotText(f"{name} is not UTF-8, GB18030, Big5 or UTF-16 text. If it is text, {NAME_THE_ENCODING}.")
    return encoding


def has_spans(path: Path, encoding: str) -> bool:
    """Whether a reader that starts in the middle of the file can find the next line."""
    return not infer_compression(path.name) and b"\n".decode(encoding, "ignore") == "\n"


def span_bytes(path: Path, span: Span) -> bytes:
    with open_bytes(path) as file:
        if span.start:
            file.seek(span.start - 1)
            file.readline(LINE_BYTES)  # it belongs to the span before
        contents = file.read(max(0, span.stop - file.tell()))
        return contents + file.readline(LINE_BYTES) if contents[-1:] not in b"\n" else contents


def read_span(path: Path, encoding: str, span: Span) -> Iterator[str]:
    return decode_lines(io.BytesIO(span_bytes(path, span)), encoding, str(path), span.first_line)


def decode_lines(stream: IO[bytes], encoding: str, name: str, first_line: int = 1) -> Iterator[str]:
    with _decoding(stream, encoding, name) as text:
        for number in count(first_line):
            line = text.readline(MAX_RECORD_CHARACTERS + 1)
            if not line:
                return
            if len(line) > MAX_RECORD_CHARACTERS:
                raise too_long(name, number)
            yield line.removeprefix("\ufeff")


def decode_start(start: bytes, encoding: str, name: str) -> str:
    """Only to look at: its last character may be cut in two."""
    with _decoding(io.BytesIO(start[:START_BYTES]), encoding, name, errors="replace") as text:
        return text.read().removeprefix("\ufeff")


def undecodable(name: object, line: int, text: str) -> Unreadable | None:
    if not _SURROGATE.search(text):
        return None
    reason = f"it has bytes that are not text (if the whole file is affected, {NAME_THE_ENCODING})"
    return Unreadable(str(name), line, reason, text)


def peek[T](items: Iterator[T], size: Callable[[T], int], most: int = HEAD_RECORDS) -> tuple[list[T], Iterator[T]]:
    """Enough of the start to judge a file by, and the whole again."""
    head, total = [], 0
    for item in items:
        head.append(item)
        total += size(item)
        if len(head) >= most or total > MAX_RECORD_CHARACTERS:
            break
    return head, chain(head, items)


def check_expansion(path: Path, unpacked: int, packed: int) -> None:
    if unpacked > EXPANSION_ALLOWANCE + MAX_EXPANSION * packed:
        raise UserError(f"{path} unpacks to over {MAX_EXPANSION} times its size, which real text doesn't.")


def too_long(name: object, line: int) -> UserError:
    return UserError(f"{name}, line {line}: a record is longer than the limit of {MAX_RECORD_CHARACTERS:,} characters.")


def _files_below(folder: Path) -> Iterable[Path]:
    def hidden(path: Path) -> bool:
        # ~$ marks Excel's lock files.
        return any(part.startswith((".", "~$", "__MACOSX")) for part in path.parts[len(folder.parts) :])

    return sorted(
        (path for path in folder.rglob("*") if path.is_file() and not hidden(path)), key=lambda path: path.parts
    )


def _preference(match: charset_normalizer.CharsetMatch) -> tuple[bool, bool]:
    """A few characters can be valid in several encodings, and are too few for the library to rank them.

    UTF-8 is much the hardest to match by chance, and next the everyday characters of GB18030.
    """
    is_everyday = match.encoding == "gb18030" and b"?" not in str(match).replace("?", "").encode("gb2312", "replace")
    return match.encoding == "utf_8", is_everyday


def _within_bounds(path: Path, decode: Callable[[IO[bytes]], Iterator[str]]) -> Iterator[str]:
    with _unpacked(path) as (packed, stream):
        characters = 0
        for text in decode(stream):
            characters += max(len(text), _LEAST_LINE_COST)
            if characters > EXPANSION_ALLOWANCE:
                check_expansion(path, characters, packed.tell())
            yield text


@contextmanager
def _decoding(stream: IO[bytes], encoding: str, name: str, errors: str = "surrogateescape") -> Iterator[IO[str]]:
    try:
        yield io.TextIOWrapper(stream, encoding, errors, newline="")
    except LookupError:
        raise UserError(f"{encoding} is not a known text encoding.") from None
    except UnicodeError as error:
        raise NotText(f"{name} is not {encoding} text ({error}): {NAME_THE_ENCODING}.") from None


@contextmanager
def _unpacked(path: Path) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
    """The file as it is on disk, and its contents."""
    with open_bytes(path) as packed:
        try:
            yield packed, compr[infer_compression(path.name)](packed, mode="rb")
        except (EOFError, OSError, lzma.LZMAError, zlib.error, zstd.ZstdError) as error:
            raise UserError(f"{path} is cut short or damaged: {error}") from None
