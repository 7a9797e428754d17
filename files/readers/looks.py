"""How a workbook's cells look, so that a sheet of predictions can show them the same way."""

import io
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import iterparse

from more_itertools import peekable

from cwsxlnet.files.readers.labelled import Entry
from cwsxlnet.files.writers import Cell

_RELATIONSHIP = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}id"


def with_looks(entries: Iterable[Entry], path: Path) -> Iterator[Entry]:
    """The entries of this file. If it is an xlsx, their other columns get their number formats and links."""
    import openpyxl

    entries = peekable(entries)
    if not entries or entries.peek().sheet is None or not zipfile.is_zipfile(path):
        yield from entries
        return
    contents = path.read_bytes()
    sheet: Any = openpyxl.load_workbook(io.BytesIO(contents), read_only=True, data_only=True)[entries.peek().sheet]
    sheet.reset_dimensions()
    links, rows = _links(zipfile.ZipFile(io.BytesIO(contents)), sheet._worksheet_path), enumerate(sheet.rows, 1)
    for entry in entries:
        cells = next((cells for line, cells in rows if line == entry.line), ())
        others = [
            (name, _dressed(value, cells[column], links) if column < len(cells) else value)
            for (name, value), column in zip(entry.others, entry.columns, strict=True)
        ]
        yield entry._replace(others=others)


def _dressed(value: Any, cell: Any, links: dict[str, str]) -> Any:
    if cell.value is None:  # or part of a merged cell, whose value the reader has filled in
        return value
    stored = value if isinstance(cell.value, str) else cell.value  # 0.125, where the reader gives 12.5%
    return Cell(stored, cell.number_format, links.get(cell.coordinate))


def _links(archive: zipfile.ZipFile, sheet: str) -> dict[str, str]:
    """By cell. openpyxl's streaming reader says nothing of them."""
    from openpyxl.packaging.relationship import get_dependents, get_rels_path

    if get_rels_path(sheet) not in archive.namelist():
        return {}
    related = get_dependents(archive, get_rels_path(sheet))
    targets = {link.Id: link.Target for link in related if link.Type.endswith("/hyperlink")}
    links = {}
    for _, element in iterparse(archive.open(sheet)) if targets else ():
        if element.tag.endswith("}hyperlink") and element.get(_RELATIONSHIP) in targets:
            fragment = f"#{element.get('location')}" if element.get("location") else ""
            links[element.attrib["ref"]] = targets[element.get(_RELATIONSHIP)] + fragment
        element.clear()
    return links
