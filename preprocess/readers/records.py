"""Tables whose cells have types: JSON Lines, Parquet and xlsx."""

import json
import logging
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

from cwsxlnet.configs.errors import UserError
from cwsxlnet.preprocess.readers import Unreadable
from cwsxlnet.preprocess.readers.files import check_expansion

log = logging.getLogger(__name__)

_PARQUET_BATCH = 256


def json_records(path: Path, lines: Iterable[str]) -> Iterator[tuple[int, dict[str, Any]] | Unreadable]:
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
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
        with pyarrow.parquet.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            check_expansion(path, sum(group.total_byte_size for group in groups), path.stat().st_size)
            batches = file.iter_batches(_PARQUET_BATCH)
            yield from enumerate((record for batch in batches for record in batch.to_pylist()), 1)
    except (pyarrow.ArrowException, OSError) as error:
        raise UserError(f"{path} is not a readable Parquet file: {error}") from None


def xlsx_rows(path: Path) -> Iterator[tuple[int, list[Any]]]:
    """Of the one visible sheet that has rows. With several, of the one that was showing when the file was saved."""
    import openpyxl
    from openpyxl.utils.escape import unescape

    try:
        with zipfile.ZipFile(path) as archive:
            check_expansion(path, sum(member.file_size for member in archive.infolist()), path.stat().st_size)
        with path.open("rb") as file:
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            for sheet in book.worksheets:
                sheet.reset_dimensions()  # some programs write wrong ones, which would cut rows off
            sheets = [s for s in book.worksheets if s.sheet_state == "visible" and any(map(any, s.values))]
            if len(sheets) > 1:
                log.warning("%s has several sheets. Reading %s, the one that was open.", path, book.active.title)
            sheet = sheets[0] if sheets and book.active not in sheets else book.active
            for number, cells in enumerate(sheet.values, 1):
                yield number, [unescape(cell) if isinstance(cell, str) else cell for cell in cells]
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, ParseError) as error:
        reason = str(error.__cause__ or error).partition("\n")[0]
        raise UserError(f"{path} is not a readable xlsx file: {reason}") from None
