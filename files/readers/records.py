"""Tables whose cells have types: JSON Lines, Parquet and xlsx."""

import json
import logging
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

from cwsxlnet.files.readers import ReadOptions, Unreadable
from cwsxlnet.files.readers.columns import HEADER_ROWS, count_known_names, filled
from cwsxlnet.files.readers.lines import check_expansion
from cwsxlnet.runtime.errors import UserError, headline, require

log = logging.getLogger(__name__)

_PARQUET_BATCH = 256


def json_records(
    path: Path, lines: Iterable[str], first_line: int = 1
) -> Iterator[tuple[int, dict[str, Any]] | Unreadable]:
    for number, line in enumerate(lines, first_line):
        if not line.strip():
            continue
        require(number > 1 or not line.lstrip().startswith("["), f"{path} is one JSON array. Save it as JSON Lines.")
        try:
            record = json.loads(line, strict=False)
            reason = "each line must be one JSON object"
        except ValueError as error:
            record, reason = None, f"not JSON Lines ({getattr(error, 'msg', error)})"
        except RecursionError:
            record, reason = None, "the JSON is nested too deeply"
        yield (number, record) if isinstance(record, dict) else Unreadable(str(path), number, reason, line)


def parquet_records(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    import pyarrow.parquet

    try:
        with path.open("rb") as raw, pyarrow.parquet.ParquetFile(raw, buffer_size=2**20, pre_buffer=False) as file:
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            check_expansion(path, sum(group.total_byte_size for group in groups), path.stat().st_size)
            batches = file.iter_batches(_PARQUET_BATCH)
            yield from enumerate((record for batch in batches for record in batch.to_pylist()), 1)
    except (pyarrow.ArrowException, OSError) as error:
        raise UserError(f"{path} is not a readable Parquet file: {error}") from None


def xlsx_rows(path: Path, options: ReadOptions) -> Iterator[tuple[int, list[Any]]]:
    import openpyxl
    from openpyxl.utils.escape import unescape

    try:
        with path.open("rb") as file:
            check_expansion(
                path, sum(member.file_size for member in zipfile.ZipFile(file).infolist()), path.stat().st_size
            )
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            for number, cells in enumerate(_choose_sheet(path, book, options).values, 1):
                yield number, [unescape(cell) if isinstance(cell, str) else cell for cell in cells]
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, ParseError) as error:
        raise UserError(f"{path} is not a readable xlsx file: {headline(error.__cause__ or error)}") from None


def _choose_sheet(path: Path, book: Any, options: ReadOptions) -> Any:
    """The sheet whose header we know best, and among equals the one that was open."""

    def merit(sheet: Any) -> tuple[int, int]:
        sheet.reset_dimensions()  # some programs write wrong ones, which would cut rows off
        rows = list(islice(filter(filled, sheet.values), HEADER_ROWS))
        return max((count_known_names(row, options) for row in rows), default=-1), max(map(filled, rows), default=0)

    merits = {sheet: merit(sheet) for sheet in book.worksheets if sheet.sheet_state == "visible"}
    chosen = max(merits, key=lambda sheet: (merits[sheet], sheet is book.active))
    if sum(cells > 0 for _, cells in merits.values()) > 1:
        log.warning("%s has several sheets. Reading only %s.", path, chosen.title)
    return chosen
