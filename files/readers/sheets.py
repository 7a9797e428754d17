"""One sheet of a workbook, with its cells as the user saw them."""

import io
import re
import struct
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, time
from itertools import islice, repeat
from pathlib import Path
from typing import IO, Any, NamedTuple
from xml.etree.ElementTree import ParseError

from cwsxlnet.files.readers import ReadOptions, Row
from cwsxlnet.files.readers.columns import count_known_names, filled
from cwsxlnet.files.readers.header import HEADER_ROWS
from cwsxlnet.files.readers.lines import check_expansion
from cwsxlnet.runtime.errors import UserError, headline, require

_FORMULA = re.compile(rb"<(\w+:)?f[ >]")
_MERGE = re.compile(rb"mergeCell ref=\"([A-Z]+\d+:[A-Z]+\d+)\"")
_PERCENT = re.compile(r"0(\.(0+))?%")
_DAMAGE: tuple[type[Exception], ...] = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    OSError,
    LookupError,
    TypeError,
    ValueError,
    ParseError,
)

Merges = Iterable[tuple[int, int, int]]  # the first and last row, and the first column's index


class Sheet(NamedTuple):
    name: str
    others: list[str]  # the sheets that hold something, but aren't read
    rows: Iterator[Row]


@dataclass(frozen=True)
class Uncomputed:
    """A formula whose value the file doesn't store. It looks empty."""

    cell: str

    def __str__(self) -> str:
        return ""


def xlsx_sheet(name: str, path: Path, options: ReadOptions) -> Sheet:
    import openpyxl

    with _reading(name, "xlsx"):
        # Held in memory, which takes a small part of what its strings do, so that there is no file to close.
        contents = path.read_bytes()
        archive = zipfile.ZipFile(io.BytesIO(contents))
        check_expansion(path, sum(member.file_size for member in archive.infolist()), len(contents))
        book = openpyxl.load_workbook(io.BytesIO(contents), read_only=True, data_only=True)
        visible = {sheet.title: _whole(sheet).values for sheet in book.worksheets if sheet.sheet_state == "visible"}
        title, others = _choose(name, visible, getattr(book.active, "title", ""), options)
        has_formulas, merges = _scan(archive.open(book[title]._worksheet_path))
        formulas: Iterable[Any] = repeat(())
        if has_formulas:  # openpyxl gives values or formulas, never both
            formulas = _whole(openpyxl.load_workbook(io.BytesIO(contents), read_only=True)[title]).rows
    return Sheet(title, others, _unmerged(_xlsx_rows(name, book[title], formulas), merges))


def xls_sheet(name: str, path: Path, options: ReadOptions) -> Sheet:
    import xlrd

    with _reading(name, "xls", xlrd.XLRDError, xlrd.compdoc.CompDocError, struct.error, AssertionError):
        book = xlrd.open_workbook(file_contents=path.read_bytes(), formatting_info=True, logfile=io.StringIO())
        visible = {sheet.name: _xls_values(book, sheet) for sheet in book.sheets() if not sheet.visibility}
        active = next((sheet.name for sheet in book.sheets() if sheet.sheet_visible), "")
        title, others = _choose(name, visible, active, options)
        sheet = book.sheet_by_name(title)
        rows = [Row(number, cells) for number, cells in enumerate(_xls_values(book, sheet), 1)]
    merges = [(top + 1, bottom, left) for top, bottom, left, _ in sheet.merged_cells]
    return Sheet(title, others, _unmerged(rows, merges))


@contextmanager
def _reading(name: str, kind: str, *more: type[Exception]) -> Iterator[None]:
    try:
        yield
    except _DAMAGE + more as error:
        cause = headline(error.__cause__ or error)
        raise UserError(f"{name} is not a readable {kind} file ({cause}). Save it as .xlsx again.") from None


def _choose(name: str, sheets: dict[str, Any], active: str, options: ReadOptions) -> tuple[str, list[str]]:
    """The sheet whose header we know best, and among equals the one that was open."""
    require(sheets, f"{name} has no visible sheet.")
    merits = {}
    for title, values in sheets.items():
        rows = list(islice(filter(filled, values), HEADER_ROWS))
        known = max((count_known_names(row, options) for row in rows), default=-1)
        merits[title] = known, max(map(filled, rows), default=0)
    chosen = max(merits, key=lambda title: (merits[title], title == active))
    return chosen, [title for title, (_, cells) in merits.items() if cells and title != chosen]


def _whole(sheet: Any) -> Any:
    sheet.reset_dimensions()  # some programs write wrong ones, which would cut rows off
    return sheet


def _scan(xml: IO[bytes]) -> tuple[bool, Merges]:
    """Whether the sheet has formulas, and its merged cells, of which openpyxl's streaming reader says nothing."""
    from openpyxl.utils import range_boundaries

    has_formulas, ranges, tail = False, set(), b""
    while piece := xml.read(2**20):
        piece = tail + piece
        has_formulas = has_formulas or bool(_FORMULA.search(piece))
        ranges.update(_MERGE.findall(piece))
        tail = piece[-100:]
    bounds = (range_boundaries(cells.decode()) for cells in ranges)
    return has_formulas, [(top, bottom, left - 1) for left, top, _, bottom in bounds]


def _xlsx_rows(name: str, sheet: Any, formulas: Iterable[Any]) -> Iterator[Row]:
    from openpyxl.utils.escape import unescape

    with _reading(name, "xlsx"):
        for number, (cells, written) in enumerate(zip(sheet.rows, formulas, strict=False), 1):
            values = [cell.value for cell in cells]
            for index, value in enumerate(values):
                if isinstance(value, str):
                    values[index] = unescape(value)
                elif value is not None:
                    values[index] = _formatted(value, cells[index].number_format)
                elif written and written[index].data_type == "f" and cells[index].data_type == "n":
                    values[index] = Uncomputed(written[index].coordinate)
            yield Row(number, values)


def _xls_values(book: Any, sheet: Any) -> Iterator[list[Any]]:
    import xlrd

    def value(cell: Any) -> Any:
        number_format = book.format_map[book.xf_list[cell.xf_index].format_key].format_str
        match cell.ctype:
            case xlrd.XL_CELL_NUMBER:
                return _formatted(int(cell.value) if cell.value.is_integer() else cell.value, number_format)
            case xlrd.XL_CELL_DATE:
                moment = xlrd.xldate_as_datetime(cell.value, book.datemode)
                return moment.time() if cell.value < 1 else _formatted(moment, number_format)
            case xlrd.XL_CELL_BOOLEAN:
                return bool(cell.value)
            case xlrd.XL_CELL_ERROR:
                return xlrd.error_text_from_code[cell.value]
        return cell.value or None

    for cells in sheet.get_rows():
        values = list(map(value, cells))
        while values and values[-1] is None:
            values.pop()
        yield values


def _formatted(value: Any, number_format: str) -> Any:
    """Where the format is part of what a value says: 000123, 12.5%, a day without a time."""
    if isinstance(value, datetime):
        return value.date() if value.time() == time() and "h" not in number_format.lower() else value
    if number_format == "General" or isinstance(value, bool) or not isinstance(value, int | float):
        return value
    if isinstance(value, int) and re.fullmatch("00+", number_format):
        return str(value).zfill(len(number_format))
    if percent := _PERCENT.fullmatch(number_format):
        return f"{value:.{len(percent[2] or '')}%}"
    return value


def _unmerged(rows: Iterable[Row], merges: Merges) -> Iterator[Row]:
    """A cell that is merged over several rows belongs to each of them."""
    starting = defaultdict(list)
    for top, bottom, index in merges:
        starting[top].append((index, bottom))
    held: dict[int, tuple[Any, int]] = {}  # by column, the value and its last row
    for line, cells in rows:
        held = {index: merge for index, merge in held.items() if merge[1] >= line}
        if held and filled(cells):
            cells = cells + [None] * (max(held) + 1 - len(cells))
            for index, (value, _) in held.items():
                cells[index] = value
        held |= {index: (cells[index], bottom) for index, bottom in starting.get(line, ()) if index < len(cells)}
        yield Row(line, cells)
