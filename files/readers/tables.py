"""Any table as a stream of rows, with its text column found."""

import logging
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from statistics import mode
from typing import Any, NamedTuple

from cwsxlnet.files.readers import MAX_RECORD_CHARACTERS, ReadOptions, Span, Unreadable
from cwsxlnet.files.readers.columns import (
    HEADER_ROWS,
    TEXT_NAMES,
    as_text,
    choose_label,
    choose_text,
    count_known_names,
    filled,
    find_header,
    name_key,
)
from cwsxlnet.files.readers.delimited import DELIMITERS, choose_delimiter, split_records
from cwsxlnet.files.readers.lines import NAME_THE_ENCODING, format_suffix, peek, read_lines, read_span, too_long
from cwsxlnet.files.readers.records import json_records, parquet_records, xlsx_rows
from cwsxlnet.runtime.errors import require

log = logging.getLogger(__name__)

_SURROGATE = re.compile(r"[\ud800-\udfff]")
JSON_SUFFIXES = {".jsonl", ".ndjson", ".json"}
_SHEET_SUFFIXES = {".xlsx", ".xlsm"}
TABLE_SUFFIXES = {".csv", ".tsv", ".parquet", ".xls", *JSON_SUFFIXES, *_SHEET_SUFFIXES}


class Row(NamedTuple):
    line: int
    cells: list[Any]


Rows = Iterator[Row | Unreadable]


@dataclass
class Table:
    path: Path
    names: list[str]
    text: int
    label: int | None
    rows: Rows  # each as wide as `names`


def open_table(path: Path, options: ReadOptions, labelled: bool = False) -> Table:
    suffix = format_suffix(path)
    require(suffix != ".xls", f"{path} is in Excel's old format. Save it as .xlsx.")
    names: list[str] | None = None
    if suffix == ".parquet":
        names, rows = _from_records(parquet_records(path), [])
    elif suffix in _SHEET_SUFFIXES:
        rows = map(Row._make, xlsx_rows(path, options))
    else:
        head, lines = peek(read_lines(path, options.encoding), len)
        require(any(map(str.strip, head)), f"{path} is empty.")
        if suffix in JSON_SUFFIXES or (suffix not in TABLE_SUFFIXES and looks_like_json(head)):
            names, rows = _from_records(json_records(path, lines), [])
        else:
            rows = _from_delimited(path, head, lines, options)

    first, rows = peek(rows, _size)
    sample = [row for row in first if isinstance(row, Row) and filled(row.cells)]
    if not sample and (unreadable := [row for row in first if isinstance(row, Unreadable)]):
        raise unreadable[0].error()
    require(sample, f"{path} is empty.")
    if names is None:
        names, sample, rows = _take_header(path, sample, rows, options)

    cells = [row.cells for row in sample]
    text = choose_text(path, names, cells, options)
    label = choose_label(path, names, cells, options, text) if labelled else None
    return Table(path, names, text, label, _checked(path, rows, names, text))


def rows_in_span(table: Table, options: ReadOptions, span: Span) -> Rows:
    """Of a JSON Lines file."""
    records = json_records(table.path, read_span(table.path, options.encoding, span), span.first_line)
    return _checked(table.path, _from_records(records, table.names)[1], table.names, table.text)


def looks_like_json(head: list[str]) -> bool:
    return next(filter(None, map(str.strip, head)), "").startswith('{"')


def has_header(head: list[str], options: ReadOptions) -> bool:
    """Whether a file that isn't named as a table is one. Excel saves its Unicode text as `.txt`."""
    rows = (line.split(delimiter) for line in head[:1] for delimiter in DELIMITERS if delimiter in line)
    return looks_like_json(head) or bool(options.text_columns) or any(count_known_names(row, options) for row in rows)


def undecodable(path: object, line: int, text: str) -> Unreadable | None:
    reason = f"it has bytes that are not text (if the whole file is affected, {NAME_THE_ENCODING})"
    return Unreadable(str(path), line, reason, text) if _SURROGATE.search(text) else None


def _from_records(
    records: Iterable[tuple[int, dict[str, Any]] | Unreadable], names: list[str]
) -> tuple[list[str], Rows]:
    """The list of names grows if a later record brings a new key."""

    def rows() -> Rows:
        for record in records:
            if isinstance(record, Unreadable):
                yield record
            else:
                line, fields = record
                names.extend(name for name in fields if name not in names)
                yield Row(line, [fields.get(name) for name in names])

    return names, rows()


def _from_delimited(path: Path, head: list[str], lines: Iterator[str], options: ReadOptions) -> Rows:
    delimiter, width = _delimiter_by_header(head, options) or choose_delimiter(head, format_suffix(path))
    for number, cells in split_records(lines, delimiter, width):
        if isinstance(cells, str):
            yield Unreadable(str(path), number, "a quoted text that starts here doesn't end properly", cells)
        else:
            # With one column, nothing obliges the writer to quote a comma.
            yield Row(number, cells if width > 1 else [delimiter.join(cells)])


def _delimiter_by_header(head: list[str], options: ReadOptions) -> tuple[str, int] | None:
    """Known names settle the delimiter and the width, however odd the rows below are."""
    lines = list(filter(str.strip, head))[:HEADER_ROWS]
    for line, delimiter in product(lines, DELIMITERS):
        cells = [cell.strip().strip('"') for cell in line.split(delimiter)]
        if count_known_names(cells, options) > 1:
            return delimiter, len(cells)
    is_one_column = name_key(lines[0].strip().strip('"')) in TEXT_NAMES and not has_header(lines[1:], options)
    return (",", 1) if is_one_column else None


def _take_header(path: Path, sample: list[Row], rows: Rows, options: ReadOptions) -> tuple[list[str], list[Row], Rows]:
    """The columns' names, and the sample and the rows without the title and the header."""
    place, start = find_header([row.cells for row in sample], options)
    require(sample[start:], f"{path} has a header, but no rows.")
    header = [] if place is None else sample[place].cells
    first_line = sample[start].line if place is None else sample[place].line + 1
    if start > 1 or (start and not count_known_names(header, options)):
        log.info("In %s, the rows start at line %d. What is above is taken for a title or header.", path, first_line)
    names = _names(header, [row.cells for row in sample[start:]], ragged=format_suffix(path) in _SHEET_SUFFIXES)

    def is_data(row: Row | Unreadable) -> bool:
        # Files that were joined end to end repeat their header.
        return row.line >= first_line and not (isinstance(row, Row) and len(header) > 1 and row.cells == header)

    return names, list(filter(is_data, sample)), _without_blank_rows(filter(is_data, rows), len(names))


def _names(header: list[Any], rows: list[list[Any]], ragged: bool) -> list[str]:
    """A sheet's rows end at their last value. In delimited text, a wider row is a mistake."""
    width = max(map(len, [header, *rows])) if ragged else len(header) or mode(map(len, rows))
    return [as_text(cell).strip() or f"column {number}" for number, cell in enumerate(_padded(header, width), 1)]


def _padded(cells: list[Any], width: int) -> list[Any]:
    return cells[:width] + [None] * (width - len(cells))


def _without_blank_rows(rows: Rows, width: int) -> Rows:
    """In a table of one column, though, a blank row is an empty text, as long as more rows follow."""
    blanks: list[int] = []
    for row in rows:
        if isinstance(row, Row) and not filled(row.cells):
            blanks += [row.line] * (width == 1)
        else:
            yield from (*(Row(line, [""]) for line in blanks), row)
            blanks.clear()


def _checked(path: Path, rows: Rows, names: list[str], text_index: int) -> Rows:
    for row in rows:
        if isinstance(row, Unreadable):
            yield row
            continue
        cells = _padded(row.cells, len(names))
        text = as_text(cells[text_index])
        if len(text) > MAX_RECORD_CHARACTERS:
            raise too_long(path, row.line)
        if filled(row.cells[len(names) :]):
            reason = f"it has {len(row.cells)} cells, but the table has {len(names)} columns (is a text not quoted?)"
            yield Unreadable(str(path), row.line, reason, str(row.cells))
        elif isinstance(cells[text_index], list | dict | bytes):
            yield Unreadable(str(path), row.line, f"its {names[text_index]} is not a string", text)
        else:
            damage = (undecodable(path, row.line, cell) for cell in cells if isinstance(cell, str))
            yield next(filter(None, damage), Row(row.line, cells))


def _size(row: Row | Unreadable) -> int:
    return len(row.content) if isinstance(row, Unreadable) else sum(len(as_text(cell)) for cell in row.cells)
