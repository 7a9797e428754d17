"""Texts with labels or without: from tables, lists of lines, and folders with a file or folder for each class."""

import sys
import tempfile
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from cwsxlnet.files.readers import STANDARD_INPUT, ReadOptions, Source, Unreadable
from cwsxlnet.files.readers.columns import LABEL_NAMES, as_text, is_number, name_key
from cwsxlnet.files.readers.lines import decode_lines, find_files, format_suffix, peek, read_lines
from cwsxlnet.files.readers.tables import TABLE_SUFFIXES, Row, Table, has_header, open_table, undecodable
from cwsxlnet.runtime.errors import require

_NO_LABEL = set("- nan null n/a inf #n/a #div/0! #name? #null! #num! #ref! #value!".split())


class Example(NamedTuple):
    text: str
    label: str
    source: str  # file and line, for messages


class Entry(NamedTuple):
    text: str
    others: list[tuple[str, Any]]  # the row's other columns
    line: int
    file: str = ""
    sheet: str | None = None  # in a workbook, where `line` is the sheet's own row number


class Labelled(NamedTuple):
    examples: list[Example]
    columns: dict[str, Any] | None  # for `ReadOptions.remembered`


def read_labelled(sources: Sequence[Source], options: ReadOptions) -> Labelled:
    return Labelled([example for source in sources for example in read_examples(source, options)], None)


def read_examples(source: Source, options: ReadOptions) -> list[Example]:
    path = Path(str(source))
    files = find_files([str(path)])
    if not path.is_dir():
        return [example for file in files for example in _table_examples(file, options)]

    examples = []
    for file in files:
        top, *below = file.relative_to(path).parts
        if below and format_suffix(file) not in TABLE_SUFFIXES:
            text = "".join(read_lines(file, options.encoding))
            if unreadable := undecodable(file, 1, text):
                raise unreadable.error()
            examples.append(Example(text, label_name(top), str(file)))
        else:
            label = label_name(top if below else top.partition(".")[0])
            examples += (
                Example(e.text, label, f"{file}, line {e.line}")
                for e in read_entries(str(file), options, own_label=True)
            )
    return examples


def read_entries(source: Source, options: ReadOptions, own_label: bool = False) -> Iterator[Entry]:
    """One for each row or line, empty ones too. With `own_label`, the file's name gives its class."""
    name = str(source)
    if name == STANDARD_INPUT:
        return _standard_input(options)
    return (entry for path in find_files([name]) for entry in _file_entries(path, options, own_label))


def label_name(cell: Any) -> str:
    """`1`, `1.0`, ` 1 ` and `１` are one label."""
    name = unicodedata.normalize("NFKC", as_text(cell)).strip()
    if is_number(number := name.replace(",", ".")) and float(number).is_integer():
        return str(int(float(number)))
    return "" if name.casefold() in _NO_LABEL else name


def _table_examples(path: Path, options: ReadOptions) -> Iterator[Example]:
    table = open_table(path, options, labelled=True)
    assert table.label is not None
    for row in _readable(table):
        example = Example(
            as_text(row.cells[table.text]), label_name(row.cells[table.label]), f"{path}, line {row.line}"
        )
        require(example.label, f"{example.source}: the label is missing.")
        yield example


def _file_entries(path: Path, options: ReadOptions, own_label: bool) -> Iterator[Entry]:
    if format_suffix(path) not in TABLE_SUFFIXES:
        head, lines = peek(read_lines(path, options.encoding), len)
        if not has_header(head, options):
            yield from _line_entries(str(path), lines)
            return
    table = open_table(path, options)
    require(
        not own_label or not any(name_key(name) in LABEL_NAMES for name in table.names),
        f"{path} has labels of its own, but a folder is read as a file or folder for each class. Name the file itself.",
    )
    for row in _readable(table):
        others = list(zip(table.names, row.cells, strict=False))
        yield Entry(as_text(others.pop(table.text)[1]), others, row.line, str(path))


def _standard_input(options: ReadOptions) -> Iterator[Entry]:
    lines = decode_lines(sys.stdin.buffer, options.encoding or "utf-8", "Standard input")
    first = list(islice(lines, 1))
    if not has_header(first, options):
        yield from _line_entries("Standard input", chain(first, lines))
        return
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "standard input")
        with path.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file:
            file.writelines(chain(first, lines))
        yield from _file_entries(path, replace(options, encoding="utf-8"), own_label=False)


def _line_entries(name: str, lines: Iterable[str]) -> Iterator[Entry]:
    for number, line in enumerate(lines, 1):
        if unreadable := undecodable(name, number, line):
            raise unreadable.error()
        yield Entry(line.rstrip("\r\n"), [], number, name)


def _readable(table: Table) -> Iterator[Row]:
    for row in table.rows:
        if isinstance(row, Unreadable):
            raise row.error()
        yield row
