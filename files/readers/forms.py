"""Decides what an input is. Every command asks here, so that they all read a file in the same way."""

import codecs
import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum
from itertools import chain

from cwsxlnet.files.readers import ReadOptions
from cwsxlnet.files.readers.columns import count_known_names
from cwsxlnet.files.readers.delimited import Layout
from cwsxlnet.files.readers.layouts import NO_DELIMITER, asked_delimiter, find_layout
from cwsxlnet.files.readers.lines import (
    HEAD_RECORDS,
    decode_lines,
    decode_start,
    detect_encoding,
    encoding_of,
    format_suffix,
    peek,
    read_lines,
    read_start,
)
from cwsxlnet.files.readers.markup import TEXT_TAG
from cwsxlnet.files.readers.records import ROW_LINE, has_row_lines, starts_json_stream
from cwsxlnet.files.readers.sources import File, InMemory, Input, Pipe
from cwsxlnet.runtime.errors import require

log = logging.getLogger(__name__)


class Format(Enum):
    PLAIN = "plain text"
    DELIMITED = "a table"
    JSON_LINES = "JSON Lines"
    JSON = "JSON"
    PYTHON_LINES = "a Python dict a line"
    ROW_LINES = "a list or tuple a line"
    FASTTEXT = "fastText's __label__ lines"
    TAGGED = "texts between tags"
    XLSX = "an xlsx workbook"
    XLS = "an xls workbook"
    PARQUET = "Parquet"
    MEMORY = "a table in memory"
    MEDIAWIKI = "a MediaWiki dump"
    DOC = "<doc> elements"


_BY_FIRST_BYTES = {b"PK\x03\x04": Format.XLSX, b"\xd0\xcf\x11\xe0": Format.XLS, b"PAR1\x15": Format.PARQUET}
_BY_SUFFIX = {".xlsx": Format.XLSX, ".xlsm": Format.XLSX, ".parquet": Format.PARQUET}
_BY_LINE_START = {
    Format.JSON_LINES: re.compile(r'\s*\{\s*"[^"]*"\s*:'),
    Format.PYTHON_LINES: re.compile(r"\s*\{\s*'[^']*'\s*:.*\}\s*$"),
    Format.ROW_LINES: ROW_LINE,
    Format.FASTTEXT: re.compile(r"__label__[^\s,]+[ \t][^\t]*$|[^\t]*\s__label__\S+\s*$"),
}
_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
DELIMITED_SUFFIXES = (".csv", ".tsv", ".xls")  # many an export named .xls is text
_ENCODING_NAMES = {"cp950": "Big5", "big5": "Big5"}
_DELIMITER_NAMES = {",": "commas", "\t": "tabs", ";": "semicolons", " ": "spaces"}


@dataclass(frozen=True)
class Form:
    """An input, and what it is. Its lines can be read once."""

    input: Input
    format: Format
    encoding: str = ""
    head: list[str] = field(default_factory=list)  # the first lines
    lines: Iterator[str] = field(default_factory=lambda: iter(()))  # all of them
    layout: Layout | None = None

    @property
    def name(self) -> str:
        return self.input.name

    @property
    def is_table(self) -> bool:
        return self.format not in (Format.PLAIN, Format.MEDIAWIKI, Format.DOC)

    @property
    def is_guess(self) -> bool:
        return bool(self.layout and self.layout.guessed)

    def place(self, line: int) -> str:
        counts_lines = self.encoding and self.format is not Format.JSON
        return f"{self.name}, {'line' if counts_lines else 'row'} {line}"

    def __str__(self) -> str:
        words = self.format.value
        if self.layout and self.layout.width > 1:
            words += f" with {_DELIMITER_NAMES.get(self.layout.delimiter, repr(self.layout.delimiter))}"
        if self.encoding:
            name = codecs.lookup(self.encoding).name
            words += f", in {_ENCODING_NAMES.get(name, name.upper())}"
        return words


class Announcer:
    """Tells the user how files are read: once for each way, however many files there are."""

    def __init__(self) -> None:
        self.said: set[str] = set()

    def say(self, name: str, reading: str) -> None:
        if reading not in self.said:
            self.said.add(reading)
            log.info("Reading %s as %s.", name, reading)


def resolve(input: Input, options: ReadOptions, is_table: bool = False) -> Form:
    """With `is_table`, the caller needs columns, so text of no other format is split as well as it can be."""
    if isinstance(input, InMemory):
        return Form(input, Format.MEMORY)
    if isinstance(input, Pipe):
        return _resolve_pipe(input, options, is_table)
    return _resolve_file(input, options, is_table)


def _resolve_file(file: File, options: ReadOptions, is_table: bool) -> Form:
    suffix, start = format_suffix(file.path), read_start(file.path)
    binary = next((format for mark, format in _BY_FIRST_BYTES.items() if start.startswith(mark)), None)
    if binary := binary or _BY_SUFFIX.get(suffix):
        return Form(file, binary)
    encoding = options.encoding or encoding_of(file.name, start)
    text = decode_start(start, encoding, file.name)
    if starts_json_stream(text) or (suffix in _JSON_SUFFIXES and _is_one_array(text)):
        return Form(file, Format.JSON, encoding)
    head, lines = peek(read_lines(file.path, encoding), len)
    return _resolve_lines(Form(file, Format.PLAIN, encoding, head, lines), suffix, options, is_table)


def _is_one_array(start: str) -> bool:
    return start.lstrip().startswith("[") and not has_row_lines(start)


def _resolve_pipe(pipe: Pipe, options: ReadOptions, is_table: bool) -> Form:
    """By the lines that have arrived. The writer may be waiting for an answer to them."""
    whole_lines = pipe.start[: pipe.start.rfind(b"\n") + 1] or pipe.start
    encoding = options.encoding or detect_encoding(whole_lines) or "utf-8"
    arrived = min(whole_lines.count(b"\n"), HEAD_RECORDS)
    head, lines = peek(decode_lines(pipe.stream, encoding, pipe.name), len, arrived)
    form = _resolve_lines(Form(pipe, Format.PLAIN, encoding, head, lines), "", options, is_table)
    written = list(filter(str.strip, head))
    if form.layout and len(written) == 1:
        names = written[0].replace('"', "").split(form.layout.delimiter)
        if count_known_names(names, options):  # a header needs no answer, so its first row can be waited for
            head, lines = _until_second_line(lines)
            return Form(pipe, form.format, encoding, head, lines, form.layout)
    return form


def _until_second_line(lines: Iterator[str]) -> tuple[list[str], Iterator[str]]:
    head, written = [], 0
    for line in lines:
        head.append(line)
        written += not line.isspace()
        if written == 2:
            break
    return head, chain(head, lines)


def _resolve_lines(form: Form, suffix: str, options: ReadOptions, is_table: bool) -> Form:
    is_named_table = suffix in DELIMITED_SUFFIXES
    format = _format_of_lines(form, suffix)
    layout = None if format else find_layout(form.head, suffix, options, is_table or is_named_table)
    asked = asked_delimiter(options)
    if is_table and layout and asked not in (None, NO_DELIMITER, layout.delimiter):
        # One job may read a CSV file beside the one that needs --delimiter.
        require(is_named_table, f"--delimiter is {asked!r}, but the lines of {form.name} are not separated by that.")
    format = format or (Format.DELIMITED if layout else Format.PLAIN)
    return Form(form.input, format, form.encoding, form.head, form.lines, layout)


def _format_of_lines(form: Form, suffix: str) -> Format | None:
    """Those that show in how the lines begin."""
    written = [line for line in form.head[:100] if not line.isspace()]
    for format, pattern in _BY_LINE_START.items():
        if sum(bool(pattern.match(line)) for line in written[:20]) > len(written[:20]) / 2:
            return format
    if suffix in _JSON_SUFFIXES:
        return Format.JSON_LINES
    if suffix in (".csv", ".tsv"):
        return None

    start = re.sub(r"^\s*(<\?xml.*?\?>)?\s*", "", "".join(written))
    require(suffix != ".xls" or not start.startswith("<"), f"{form.name} is a web page or XML. Save it as .xlsx.")
    require(not start.startswith("<!DOCTYPE"), f"{form.name} declares a document type, which no corpus format does.")
    if start.startswith("<mediawiki"):
        return Format.MEDIAWIKI
    if re.match(r"(<docs>\s*)?<doc[ >]", start):
        return Format.DOC
    if re.match(rf"(<\w+>\s*)?{TEXT_TAG.pattern}", start):
        return Format.TAGGED
    require(suffix != ".xml", f"{form.name} is not a MediaWiki dump, WikiExtractor output or a Sogou archive.")
    return None
