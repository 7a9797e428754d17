"""Rows of predictions as JSON Lines, CSV or xlsx. In a spreadsheet, a user's text never becomes a formula."""

import csv
import io
import json
import math
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, time, timedelta
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import Any, BinaryIO

from cwsxlnet.files.readers.columns import is_number
from cwsxlnet.runtime.errors import require

Rows = Iterable[dict[str, Any]]

_SHEET_ROWS, _CELL_CHARACTERS, _EXACT_NUMBERS = 1_048_576, 32_767, 10**15  # Excel's limits
_SHEET_LINKS = 65_530
_WEB_LINK = re.compile(r"(https?://|mailto:).{1,2000}$")
_DATE_FORMATS: dict[type, str] = {date: "yyyy-mm-dd", time: "hh:mm:ss", timedelta: "[h]:mm:ss"}


@dataclass(frozen=True)
class Cell:
    """A value as a user's own sheet showed it. Only an xlsx takes one."""

    value: Any
    number_format: str = "General"
    link: str | None = None


def print_json_lines(rows: Rows, stream: BinaryIO) -> None:
    for row in rows:
        line = json.dumps({name: _no_nan(value) for name, value in row.items()}, ensure_ascii=False, default=str)
        stream.write(line.encode(errors="backslashreplace") + b"\n")
        stream.flush()


def write_json_lines(rows: Rows, path: Path) -> None:
    with path.open("wb") as file:
        print_json_lines(rows, file)


def write_csv(rows: Rows, path: Path) -> None:
    def as_text(cell: Any) -> Any:
        risky = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) and not is_number(cell)
        return f"'{cell}" if risky else cell

    # Without the byte-order mark, Excel reads the file in the system's code page.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows(map(as_text, cells) for cells in _grid(rows))


def write_xlsx(rows: Rows, path: Path) -> None:
    import xlsxwriter

    options = {"constant_memory": True, "remove_timezone": True, "default_date_format": "yyyy-mm-dd hh:mm:ss"}
    # Packed in memory, because XlsxWriter answers a full disk with its own exception and a half-closed archive.
    packed = io.BytesIO()
    with TemporaryDirectory() as scratch:  # XlsxWriter can leave its own files behind
        book = xlsxwriter.Workbook(packed, options | {"tmpdir": scratch})
        sheet = book.add_worksheet()
        sheet.set_column(0, 0, 80)
        sheet.set_column(1, 30, 18)
        sheet.freeze_panes(1, 0)
        style = cache(lambda number_format: book.add_format({"num_format": number_format}))
        try:
            for row, cells in enumerate(_grid(rows)):
                require(row < _SHEET_ROWS, f"A sheet holds only {_SHEET_ROWS:,} rows. Write .csv or .jsonl instead.")
                for column, cell in enumerate(cells):
                    _write_cell(sheet, row, column, cell, style)
            book.close()
        except xlsxwriter.exceptions.XlsxFileError as error:
            raise OSError(f"The workbook could not be put together in {gettempdir()}: {error}") from None
        finally:
            with suppress(OSError):
                sheet.row_data_fh.close()
    path.write_bytes(packed.getbuffer())


def _write_cell(sheet: Any, row: int, column: int, cell: Any, style: Callable[[str], Any]) -> None:
    if not isinstance(cell, Cell):
        inexact = isinstance(cell, int) and abs(cell) >= _EXACT_NUMBERS
        cell = Cell(str(cell) if inexact else cell, _DATE_FORMATS.get(type(cell), "General"))
    value, looks = cell.value, None if cell.number_format == "General" else style(cell.number_format)
    if isinstance(value, str):
        require(len(value) <= _CELL_CHARACTERS, f"Row {row} is too long for Excel. Write .jsonl instead.")
    if cell.link and _WEB_LINK.match(cell.link) and sheet.hlink_count < _SHEET_LINKS:
        sheet.write_url(row, column, cell.link)
        looks = looks or sheet.default_url_format
    if isinstance(value, str):
        sheet.write_string(row, column, value, looks)
    else:
        sheet.write(row, column, value, looks)


WRITERS = {".jsonl": write_json_lines, ".csv": write_csv, ".xlsx": write_xlsx}


def _grid(rows: Rows) -> Iterator[list[Any]]:
    """A header, then plain cells."""
    names: list[str] = []
    for number, row in enumerate(rows, 1):
        if not names:
            names = list(row)
            yield names
        new = [name for name in row if name not in names]
        require(not new, f"Row {number} brings the new columns {new}, which only a .jsonl output could keep.")
        yield [_plain(_no_nan(row.get(name))) for name in names]


def _plain(value: Any) -> Any:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return value if isinstance(value, Cell | int | float | date | time | timedelta | None) else str(value)


def _no_nan(value: Any) -> Any:
    return None if isinstance(value, float) and not math.isfinite(value) else value
