"""Any table as the names of its columns and a stream of rows."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from statistics import mode
from typing import Any

from more_itertools import ilen

from cwsxlnet.files.readers import ReadOptions, Records, Row, Rows, Span, Unreadable
from cwsxlnet.files.readers.columns import as_text, filled
from cwsxlnet.files.readers.delimited import Layout, split_records
from cwsxlnet.files.readers.forms import Form, Format
from cwsxlnet.files.readers.frames import is_list_of_rows, item_records, memory_records, parquet_records
from cwsxlnet.files.readers.header import find_header
from cwsxlnet.files.readers.lines import HEAD_RECORDS, peek, read_pieces, read_span
from cwsxlnet.files.readers.markup import tagged_records
from cwsxlnet.files.readers.records import fasttext_lines, json_lines, json_values, python_lines, row_lines, unwrapped
from cwsxlnet.files.readers.sheets import Sheet, Uncomputed, xls_sheet, xlsx_sheet
from cwsxlnet.files.readers.sources import File, InMemory, Pipe
from cwsxlnet.runtime.errors import UserError, require


@dataclass
class Table:
    form: Form
    names: list[str]  # it grows if a later record brings a new key
    sample: list[list[Any]]  # the first rows
    rows: Rows  # all of them
    has_header: bool = True
    sheet: str | None = None
    notes: list[str] = field(default_factory=list)  # what else the user should know about how it is read

    @property
    def name(self) -> str:
        return self.form.name

    def rows_in(self, span: Span) -> Rows:
        """Of a JSON Lines file."""
        assert isinstance(self.form.input, File)
        lines = read_span(self.form.input.path, self.form.encoding, span)
        return _from_records(json_lines(self.name, lines, span.first_line), self.names)


def open_table(form: Form, options: ReadOptions) -> Table:
    names: list[str] = []
    sheet = _sheet(form, options)

    def rows_of(lines: Iterator[str]) -> Rows:
        if sheet:
            return sheet.rows
        if form.layout:
            return _from_delimited(form.name, lines, form.layout)
        return _from_records(_records(form, lines, options), names)

    # A pipe's later rows may not come until these are answered.
    is_live = isinstance(form.input, Pipe) and form.format is not Format.TAGGED
    first, rows = peek(rows_of(form.lines), _size, ilen(rows_of(iter(form.head))) if is_live else HEAD_RECORDS)
    sample = [row for row in first if isinstance(row, Row) and (names or filled(row.cells))]
    if not sample and (unreadable := [row for row in first if isinstance(row, Unreadable)]):
        raise UserError(f"{form.place(unreadable[0].line)}: {unreadable[0].reason}.")
    require(sample, f"{form.name} is empty.")
    if names:
        # We named the columns of such pairs ourselves, so the names say nothing of what the labels mean.
        is_pairs = isinstance(form.input, InMemory) and is_list_of_rows(form.input.table)
        is_pairs = is_pairs and sorted(names) == ["label", "text"]
        is_nameless = is_pairs or form.format in (Format.FASTTEXT, Format.ROW_LINES)
        return Table(form, names, [row.cells for row in sample], rows, has_header=not is_nameless)
    table = _below_header(form, sample, rows, options)
    if sheet:
        table.sheet = sheet.name
    if sheet and sheet.others:
        table.notes.insert(0, f"of its several sheets only {sheet.name}, not {', '.join(sheet.others)}")
    return table


def padded(cells: list[Any], width: int) -> list[Any]:
    return cells[:width] + [None] * (width - len(cells))


def _sheet(form: Form, options: ReadOptions) -> Sheet | None:
    read = {Format.XLSX: xlsx_sheet, Format.XLS: xls_sheet}.get(form.format)
    return read(form.name, form.input.path, options) if read and isinstance(form.input, File) else None


def _records(form: Form, lines: Iterator[str], options: ReadOptions) -> Records:
    match form.format, form.input:
        case _, InMemory(name, table):
            return memory_records(name, table, options)
        case Format.PARQUET, File(name, path):
            return parquet_records(name, path)
        case Format.JSON, File(name, path):
            values = json_values(name, read_pieces(path, form.encoding))
            return unwrapped(item_records(name, values, options), options)
        case Format.JSON_LINES, File(name, _):
            return unwrapped(json_lines(name, lines), options)
        case Format.JSON_LINES, _:
            return json_lines(form.name, lines)
        case Format.PYTHON_LINES, _:
            return python_lines(form.name, lines)
        case Format.ROW_LINES, _:
            return row_lines(form.name, lines)
        case Format.FASTTEXT, _:
            return fasttext_lines(lines)
        case Format.TAGGED, _:
            return tagged_records(form.name, form.head, lines)
    raise UserError(f"{form.name} is {form.format.value}, which has no columns.")


def _from_records(records: Records, names: list[str]) -> Rows:
    keys: dict[Any, None] = dict.fromkeys(names)
    for record in records:
        if isinstance(record, Unreadable):
            yield record
            continue
        line, fields = record
        for key in fields:
            if key not in keys:
                keys[key] = None
                names.append(str(key))
        yield Row(line, list(map(fields.get, keys)))


def _from_delimited(name: str, lines: Iterable[str], layout: Layout) -> Rows:
    for number, cells in split_records(lines, layout):
        if isinstance(cells, str):
            yield Unreadable(name, number, "a quoted text that starts here doesn't end properly", cells)
        else:
            # With one column, nothing obliges the writer to quote a comma.
            yield Row(number, cells if layout.width > 1 else [layout.delimiter.join(cells)])


def _below_header(form: Form, sample: list[Row], rows: Rows, options: ReadOptions) -> Table:
    place, start = find_header([row.cells for row in sample], options)
    header = [] if place is None else sample[place].cells
    require(sample[start:], f"{form.name} has a header, but no rows.")
    first_line = sample[start].line if place is None else sample[place].line + 1

    def is_data(row: Row | Unreadable) -> bool:
        if isinstance(row, Unreadable):
            return row.line >= first_line or start == 0
        # Files that were joined end to end repeat their header.
        return row.line >= first_line and not (len(header) > 1 and row.cells == header)

    cells = [row.cells for row in sample if is_data(row)]
    # A sheet's rows end at their last value. In delimited text, a wider row is a mistake.
    width = (len(header) or mode(map(len, cells))) if form.layout else max(map(len, [header, *cells]))
    names = [as_text(cell).strip() or f"column {number}" for number, cell in enumerate(padded(header, width), 1)]
    table = Table(form, names, cells, _without_blank_rows(filter(is_data, rows), width), place is not None)
    table.notes.append("no header" if place is None else f"header on line {sample[place].line}")
    if place is None and start:
        table.notes.append(f"a title above line {first_line}")
    return table


def _without_blank_rows(rows: Rows, width: int) -> Rows:
    """In a table of one column, though, a blank row is an empty text, as long as more rows follow."""
    blanks: list[int] = []
    for row in rows:
        if isinstance(row, Unreadable) or any(map(_holds_something, row.cells)):
            if blanks:
                yield from (Row(line, [""]) for line in blanks)
                blanks.clear()
            yield row
        elif width == 1:
            blanks.append(row.line)


def _holds_something(cell: Any) -> bool:
    return bool(as_text(cell).strip()) or isinstance(cell, Uncomputed)


def _size(row: Row | Unreadable) -> int:
    return len(row.content) if isinstance(row, Unreadable) else sum(len(as_text(cell)) for cell in row.cells)
