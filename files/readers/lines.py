"""Finds files, and turns them into lines of text in bounded memory."""

import io
import lzma
import math
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, count
from pathlib import Path
from typing import IO, TypeVar

import charset_normalizer
from fsspec.compression import compr, zstd
from fsspec.utils import infer_compression

from cwsxlnet.files.readers import EXPANSION_ALLOWANCE, MAX_EXPANSION, MAX_RECORD_CHARACTERS, Span
from cwsxlnet.files.storage import matching, open_bytes
from cwsxlnet.runtime.errors import UserError, require

T = TypeVar("T")

NAME_THE_ENCODING = "name its encoding with --encoding"
_HEAD_BYTES = 2**18
_LINE_BYTES = 4 * MAX_RECORD_CHARACTERS + 4  # a line cut here is too long anyway
_LEAST_LINE_COST = 64  # or a bomb of short lines would take minutes to reach the limit
_HEAD_RECORDS = 1_000
_ARCHIVES = {".zip", ".tar", ".tgz", ".7z", ".rar"}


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
    require(not _ARCHIVES & {path.suffix.lower(), format_suffix(path)}, f"{path} is an archive. Unpack it first.")
    encoding = encoding or _detect_encoding(path)
    with _unpacked(path) as (packed, stream):
        characters = 0
        for line in decode_lines(stream, encoding, str(path)):
            characters += max(len(line), _LEAST_LINE_COST)
            if characters > EXPANSION_ALLOWANCE:
                check_expansion(path, characters, packed.tell())
            yield line


def has_spans(path: Path, encoding: str | None) -> bool:
    """Whether a reader that starts in the middle of the file can find the next line."""
    return not infer_compression(path.name) and b"\n".decode(encoding or _detect_encoding(path), "ignore") == "\n"


def span_bytes(path: Path, span: Span) -> bytes:
    with open_bytes(path) as file:
        if span.start:
            file.seek(span.start - 1)
            file.readline(_LINE_BYTES)  # it belongs to the span before
        contents = file.read(max(0, span.stop - file.tell()))
        return contents + file.readline(_LINE_BYTES) if contents[-1:] not in b"\n" else contents


def read_span(path: Path, encoding: str | None, span: Span) -> Iterator[str]:
    contents = io.BytesIO(span_bytes(path, span))
    return decode_lines(contents, encoding or _detect_encoding(path), str(path), span.first_line)


def decode_lines(stream: IO[bytes], encoding: str, name: str, first_line: int = 1) -> Iterator[str]:
    try:
        text = io.TextIOWrapper(stream, encoding, "surrogateescape", newline="")
        for number in count(first_line):
            line = text.readline(MAX_RECORD_CHARACTERS + 1)
            if not line:
                return
            if len(line) > MAX_RECORD_CHARACTERS:
                raise too_long(name, number)
            yield line.removeprefix("\ufeff")
    except LookupError:
        raise UserError(f"{encoding} is not a known text encoding.") from None
    except UnicodeError as error:
        raise UserError(f"{name} is not {encoding} text ({error}): {NAME_THE_ENCODING}.") from None


def peek(items: Iterator[T], size: Callable[[T], int]) -> tuple[list[T], Iterator[T]]:
    """Enough of the start to judge a file by, and the whole again."""
    head, total = [], 0
    for item in items:
        head.append(item)
        total += size(item)
        if len(head) == _HEAD_RECORDS or total > MAX_RECORD_CHARACTERS:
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


def _detect_encoding(path: Path) -> str:
    with _unpacked(path) as (_, stream):
        head = stream.read(_HEAD_BYTES)
        if rest := stream.readline(_LINE_BYTES):
            # Ending on a line break keeps the last character whole; in UTF-16 that takes an even length.
            head += rest + bytes(len(rest) % 2)
    matches = charset_normalizer.from_bytes(head, cp_isolation=["utf_8", "utf_16", "gb18030"], threshold=math.inf)
    require(matches, f"{path} is not UTF-8, GB18030 or UTF-16 text. If it is text, {NAME_THE_ENCODING}.")
    # A few characters can be valid in two encodings. UTF-8 is much harder to match by chance.
    return max(matches, key=lambda match: match.encoding == "utf_8").encoding


@contextmanager
def _unpacked(path: Path) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
    """The file as it is on disk, and its contents."""
    with open_bytes(path) as packed:
        try:
            yield packed, compr[infer_compression(path.name)](packed, mode="rb")
        except (EOFError, OSError, lzma.LZMAError, zlib.error, zstd.ZstdError) as error:
            raise UserError(f"{path} is cut short or damaged: {error}") from None
