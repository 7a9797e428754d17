"""Lists of words as they are distributed: HowNet, DUTIR, NTUSD, jieba's dictionaries, or a word a line."""

import csv
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from cwsxlnet.files.readers import ReadOptions
from cwsxlnet.files.readers.columns import as_text, name_key
from cwsxlnet.files.readers.header import HEADER_ROWS
from cwsxlnet.files.readers.lines import NAME_THE_ENCODING, find_files, format_suffix, read_lines, undecodable
from cwsxlnet.files.readers.sheets import xls_sheet, xlsx_sheet
from cwsxlnet.preprocess.cleaning import clean
from cwsxlnet.runtime.errors import UserError, require

_WORD_COLUMNS = {"词语", "词", "词汇", "情感词", "停用词", "word", "words", "term"}
# HowNet's title and its numbered sections, each of which ends on a count.
_HEADING = re.compile(r"(中文\S+词语|\d+\.\s.*)\s+\d+\S*\s*$")


def read_words(names: Sequence[str]) -> list[str]:
    """Cleaned, and sorted."""
    words: set[str] = set()
    for path in find_files(names) if names else ():
        try:
            found = set(map(clean, _entries(path))) - {""}
        except UserError as error:  # --encoding is the corpus's
            raise UserError(str(error).replace(NAME_THE_ENCODING, "save it as UTF-8")) from None
        require(found, f"{path} has no words in it.")
        words |= found
    return sorted(words)


def _entries(path: Path) -> Iterator[str]:
    suffix = format_suffix(path)
    if read_sheet := {".xlsx": xlsx_sheet, ".xls": xls_sheet}.get(suffix):
        rows = read_sheet(str(path), path, ReadOptions()).rows
        return _column([list(map(as_text, row.cells)) for row in rows])
    lines = list(read_lines(path, None))
    for number, line in enumerate(lines, 1):
        if unreadable := undecodable(path, number, line):
            raise unreadable.error()
    if suffix in (".csv", ".tsv"):
        delimiter = max(",\t;", key=lambda mark: sum(mark in line for line in lines))
        return _column(list(csv.reader(lines, delimiter=delimiter)))
    return (line.split()[0] for line in lines if line.strip() and not _HEADING.match(line))


def _column(rows: list[list[str]]) -> Iterator[str]:
    """The one that a header names, or else the first that is not a count."""
    rows = [cells for cells in rows if any(map(str.strip, cells))]
    named = (
        (place + 1, column)
        for place, cells in enumerate(rows[:HEADER_ROWS])
        for column, cell in enumerate(cells)
        if name_key(cell) in _WORD_COLUMNS
    )
    wordy = ((0, column) for cells in rows[-1:] for column, cell in enumerate(cells) if re.search(r"[^\d\s.-]", cell))
    start, column = next(named, None) or next(wordy, (len(rows), 0))
    return (cells[column] for cells in rows[start:] if column < len(cells))
