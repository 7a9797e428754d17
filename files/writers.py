"""Rows of predictions as JSON Lines, CSV or xlsx. In a spreadsheet, a user's text never becomes a formula."""

import csv
import json
import math
from collections.abc import Iterable, Iterator
from datetime import date, time, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

from cwsxlnet.files.readers.columns import is_number
from cwsxlnet.runtime.errors import require

Rows = Iterable[dict[str, Any]]

_SHEET_ROWS, _CELL_CHARACTERS, _EXACT_NUMBERS = 1_048_576, 32_767, 10**15  # Excel's limits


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
    with (
        TemporaryDirectory() as scratch,  # XlsxWriter can leave its own files behind
        path.open("wb") as file,
        xlsxwriter.Workbook(file, options | {"tmpdir": scratch}) as book,
    ):
        sheet = book.add_worksheet()
        sheet.set_column(0, 0, 80)
        sheet.set_column(1, 30, 18)
        sheet.freeze_panes(1, 0)
        for row, cells in enumerate(_grid(rows)):
            require(row < _SHEET_ROWS, f"A sheet holds only {_SHEET_ROWS:,} rows. Write .csv or .jsonl instead.")
            for column, cell in enumerate(cells):
                if isinstance(cell, str) or (isinstance(cell, int) and abs(cell) >= _EXACT_NUMBERS):
                    require(
                        len(str(cell)) <= _CELL_CHARACTERS, f"Row {row} is too long for Excel. Write .jsonl instead."
                    )
                    sheet.write_string(row, column, str(cell))
                else:
                    sheet.write(row, column, cell)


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
    return value if isinstance(value, int | float | date | time | timedelta | None) else str(value)


def _no_nan(value: Any) -> Any:
    return None if isinstance(value, float) and not math.isfinite(value) else value
