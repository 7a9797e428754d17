"""Comma-, tab- and semicolon-separated text."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice

from more_itertools import peekable

from cwsxlnet.files.readers import MAX_RECORD_CHARACTERS

DELIMITERS = "\t;,"  # in a tie, the one that is rarest inside a text wins
_SAMPLE_RECORDS = 200

csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_CHARACTERS))


def choose_delimiter(head: list[str], suffix: str) -> tuple[str, int]:
    """The delimiter that gives the most records one width, and that width; 1 if the file has a single column."""

    def evidence(delimiter: str) -> tuple[float, int]:
        raw_width = Counter(line.count(delimiter) + 1 for line in head if line.strip()).most_common(1)[0][0]
        records = islice(split_records(head, delimiter, raw_width), _SAMPLE_RECORDS)
        widths = Counter(0 if isinstance(cells, str) else len(cells) for _, cells in records if "".join(cells).strip())
        width, times = next(((w, times) for w, times in widths.most_common() if w > 1), (1, 0))
        return times / max(1, widths.total()), width

    scores = {delimiter: evidence(delimiter) for delimiter in DELIMITERS}
    best = max(DELIMITERS, key=lambda delimiter: scores[delimiter][0])
    share, width = scores[best]
    return (best, width) if share >= 0.5 else ("," if suffix == ".csv" else "\t", 1)


def split_records(lines: Iterable[str], delimiter: str, width: int) -> Iterator[tuple[int, list[str] | str]]:
    """Each record's first line number, and its cells or, where its quotes make no sense, that line."""
    numbered = peekable(enumerate(lines, 1))
    for number, line in numbered:
        cells: list[str] | str = line.rstrip("\r\n").split(delimiter)
        if '"' not in line:
            yield number, cells
            continue

        # Many tab-separated files never quote, so a text may begin with a quote that nothing closes. Such a
        # line is a whole row, and so is the next; a quoted line break leaves one of the two short.
        alone = delimiter == "\t" and len(cells) == width and _next_width(numbered, delimiter) in (width, None)
        source = [line] if alone else chain([line], (text for _, text in numbered))
        reader = csv.reader(source, delimiter=delimiter, strict=True, skipinitialspace=True)
        try:
            cells = next(reader)
        except csv.Error:
            if reader.line_num > 1 or len(cells) != width:
                cells = line
        yield number, cells


def _next_width(numbered: "peekable[tuple[int, str]]", delimiter: str) -> int | None:
    with suppress(IndexError):
        for ahead in range(_SAMPLE_RECORDS):
            if (line := numbered[ahead][1]).strip():
                return line.count(delimiter) + 1
    return None
