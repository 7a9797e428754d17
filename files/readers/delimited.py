"""Splits text into cells at commas, tabs or any other delimiter."""

import csv
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from more_itertools import peekable

from cwsxlnet.files.readers import MAX_RECORD_CHARACTERS
from cwsxlnet.files.readers.columns import is_labelish

_BLANK_LINES_AHEAD = 200

csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_CHARACTERS))


class Layout(NamedTuple):
    delimiter: str
    width: int
    guessed: bool = False  # neither the file's name, a header nor the user said that it is a table
    unquoted: int | None = None  # the column whose texts hold the delimiter without quotes
    endings: frozenset[tuple[str, ...]] = frozenset()  # what has been seen to follow that column

    def rejoined(self, cells: list[str]) -> list[str]:
        """With a text that the delimiter cut put together again, if the cells after it are what they should be."""
        if self.unquoted is None or not any(map(str.strip, cells[self.width :])):
            return cells
        folded = self.folded(cells)
        ending = tuple(folded[self.unquoted + 1 :])
        # A file in order of label has others further down. But 很好,1,5 is a whole row and a cell too many.
        is_whole_row = bool(ending) and tuple(cells[self.unquoted + 1 : self.width]) in self.endings
        is_new_label = all(map(is_labelish, ending)) and not is_whole_row
        return folded if ending in self.endings or is_new_label else cells

    def folded(self, cells: list[str]) -> list[str]:
        start = self.unquoted or 0
        end = start + 1 + len(cells) - self.width
        return [*cells[:start], self.delimiter.join(cells[start:end]), *cells[end:]]


def split_records(lines: Iterable[str], layout: Layout) -> Iterator[tuple[int, list[str] | str]]:
    """Each record's first line number, and its cells or, where its quotes make no sense, that line."""
    delimiter = layout.delimiter
    can_quote = len(delimiter) == 1 and delimiter not in ' "'
    numbered = peekable(enumerate(lines, 1))
    for number, line in numbered:
        cells = layout.rejoined(line.rstrip("\r\n").split(delimiter))
        if '"' not in line or not can_quote:
            yield number, cells
        elif parsed := _parse([line], delimiter):
            yield number, layout.rejoined(parsed)
        else:
            yield number, _with_stray_quote(line, cells, numbered, layout)


def _with_stray_quote(
    line: str, cells: list[str], following: "peekable[tuple[int, str]]", layout: Layout
) -> list[str] | str:
    """The quote opens a text of several lines, or is just a part of the text."""
    is_whole = len(cells) == layout.width
    # Many files never quote, so a text may begin with a quote that nothing closes. Such a line is a
    # whole row, and so is the next; a quoted line break leaves one of the two short.
    may_never_quote = layout.delimiter == "\t" or layout.unquoted is not None
    if is_whole and may_never_quote and _next_is_whole(following, layout):
        return cells

    taken: list[tuple[int, str]] = []
    is_open = False

    def lines() -> Iterator[str]:
        nonlocal is_open
        yield line
        is_open = True
        for numbered in following:
            taken.append(numbered)
            yield numbered[1]

    if parsed := _parse(lines(), layout.delimiter):
        return parsed
    following.prepend(*taken)  # one bad row must not take good ones with it
    return cells if is_whole and not is_open else line


def _parse(lines: Iterable[str], delimiter: str) -> list[str] | None:
    try:
        return next(csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=True))
    except csv.Error:
        return None


def _next_is_whole(following: "peekable[tuple[int, str]]", layout: Layout) -> bool:
    with suppress(IndexError):
        for ahead in range(_BLANK_LINES_AHEAD):
            if (line := following[ahead][1]).strip():
                return len(layout.rejoined(line.rstrip("\r\n").split(layout.delimiter))) == layout.width
    return True
