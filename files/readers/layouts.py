"""Whether lines of text are a table, and with which delimiter. Prose has commas and tabs too, so it takes evidence."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import groupby, islice, takewhile
from statistics import median, mode

from cwsxlnet.files.readers import ReadOptions
from cwsxlnet.files.readers.columns import (
    SENTENCE_MARK,
    TEXT_NAMES,
    VERDICTS,
    column,
    count_known_names,
    is_categorical,
    is_code,
    is_labelish,
    is_prose,
    name_key,
)
from cwsxlnet.files.readers.delimited import Layout, split_records
from cwsxlnet.files.readers.header import HEADER_ROWS

NO_DELIMITER = "none"
_USUAL = ("\t", ";", ",")  # in a tie, the one that is rarest inside a text wins
_ODD = re.compile(r"[!#$%&@^_|+]{3,}|\|+|::+|\x01")  # such as _!_
_ALSO_PUNCTUATION = (",", ";", "|", "::")
_MOSTLY_PUNCTUATION = (" ", "，")
_LABEL_SHAPE = re.compile(r"[-+]?\w[\w\-./&, ]*")
_SAMPLE_RECORDS = 200
_NEARLY_ALL = 0.9

Cells = list[list[str]]


def asked_delimiter(options: ReadOptions) -> str | None:
    return "\t" if options.delimiter in ("\\t", "tab") else options.delimiter


def find_layout(head: list[str], suffix: str, options: ReadOptions, is_table: bool) -> Layout | None:
    """None for plain text. With `is_table`, it is one in any case, if only of one column."""
    lines = list(islice(filter(str.strip, head), _SAMPLE_RECORDS))
    one_column = Layout("," if suffix == ".csv" else "\t", 1) if is_table else None
    asked = asked_delimiter(options)
    if not lines or asked == NO_DELIMITER:
        return one_column
    if asked and (asked in lines[0] or _share(asked in line for line in lines) >= 0.5):
        delimiters, is_table = [asked], True
    else:
        delimiters = [*_USUAL, *dict.fromkeys(_ODD.findall(lines[0][:1_000]))]

    for delimiter in delimiters:
        if layout := _by_header(lines, delimiter, suffix, options, is_table):
            return layout
    if is_table and name_key(lines[0].strip().strip('"')) in TEXT_NAMES and not _has_title(lines, options):
        return Layout(",", 1)
    if not is_table and _has_many_blocks(head):  # such as dialogues, with a speaker before each line
        return None
    marks = [mark for mark in _MOSTLY_PUNCTUATION if asked not in delimiters and _ends_on_label(lines[-1], mark)]
    for delimiter in delimiters + marks:
        if layout := _by_values(lines, delimiter, options, is_asked=delimiter == asked):
            return layout._replace(guessed=not is_table)
    if not is_table:
        return None
    return _most_regular(lines, [asked] if asked in delimiters else _USUAL) or one_column


def _by_header(lines: list[str], delimiter: str, suffix: str, options: ReadOptions, is_table: bool) -> Layout | None:
    """Known names settle the delimiter and the width, however odd the rows below are."""
    for place, line in enumerate(lines[:HEADER_ROWS]):
        if delimiter not in line:
            continue
        names = [cell.strip().strip('"') for cell in line.split(delimiter)]
        known = count_known_names([name for name in names if len(name) < 100], options)
        if known < (2 if place else 1):
            continue
        rows = _split(lines[place:], delimiter)[1:]
        fits = _share(len(row) >= len(names) for row in rows) >= _NEARLY_ALL
        if known == 1:  # a review may begin 内容,…, but then it goes on like a sentence, and other lines differ
            fits = fits and not SENTENCE_MARK.search(line) and _is_regular(rows, names)
        if fits or (known > 1 and (is_table or (place == 0 and known == len(names)))):
            texts = [index for index, name in enumerate(names) if name_key(name) in TEXT_NAMES]
            # A real CSV file quotes its commas, so a single wide row in one is more likely a mistake.
            is_strict = suffix in (".csv", ".tsv") and not options.delimiter
            is_loose = not is_strict or sum(len(row) > len(names) for row in rows) > 1
            return _layout(delimiter, len(names), texts if is_loose else [], rows)
    return None


def _is_regular(rows: Cells, names: list[str]) -> bool:
    if _share(len(row) == len(names) for row in rows) >= _NEARLY_ALL:
        return True
    return not all(is_prose(column(rows, index)) for index in (0, -1))


def _has_title(lines: list[str], options: ReadOptions) -> bool:
    """Whether the first line, though it is a text column's name, is only a title above the real header."""
    cells = (line.split(delimiter) for line in lines[1:2] for delimiter in _USUAL if delimiter in line)
    return any(count_known_names(row, options) for row in cells)


def _ends_on_label(line: str, mark: str) -> bool:
    """At either end. Most lines of prose have spaces or commas, and this spares them the full test."""
    cells = line.strip().split(mark)
    return is_labelish(cells[0]) or is_labelish(cells[-1])


def _has_many_blocks(head: list[str]) -> bool:
    blocks = [len(list(block)) for blank, block in groupby(head, str.isspace) if not blank]
    return len(blocks) >= 10 and 2 <= median(blocks) <= 20


def _by_values(lines: list[str], delimiter: str, options: ReadOptions, is_asked: bool) -> Layout | None:
    """Without a known header, a table shows itself by a column of labels or ids beside the prose."""
    if _share(delimiter in line for line in lines) < 0.5:
        return None
    rows = _split(lines, delimiter)
    top = next((row for row in rows if len(row) > 1), [])
    if len(rows) > 4:
        rows = rows[2:] if len(rows[0]) == 1 else rows[1:]  # a title and a header would spoil the columns
    body = [row for row in rows if len(row) > 1]
    if len(body) < 2 or len(body) < _NEARLY_ALL * len(rows):
        return None

    widths = Counter(map(len, body))
    width, times = widths.most_common(1)[0]
    if (cut := _cut_column(body, top, delimiter)) is not None:
        width = min(widths)
        body = [Layout(delimiter, width, unquoted=cut).folded(row) for row in body]
    elif times < _NEARLY_ALL * len(body):
        return None

    columns = [column(body, index) for index in range(width)]
    prose = [index for index, values in enumerate(columns) if is_prose(values)]
    full = [values for index, values in enumerate(columns) if index not in prose and len(values) >= 0.8 * len(body)]
    is_numbered = delimiter not in _MOSTLY_PUNCTUATION and any(name.isdigit() for name in options.text_columns)
    if not prose or not (is_asked or is_numbered or _shows_a_table(delimiter, full, [columns[i] for i in prose])):
        return None
    return _layout(delimiter, width, prose, rows) if cut is None else _mending(delimiter, width, cut, body)


def _cut_column(rows: Cells, top: list[str], delimiter: str) -> int | None:
    """Where rows differ in width, the one column of prose that explains it, if it isn't quoted."""
    widths = Counter(map(len, rows))
    narrowest = min(widths)
    if len(widths) == 1 or _quotes(rows, delimiter) or widths[narrowest] < 0.02 * len(rows):
        return None
    values = {cell for row in rows if row != top for cell in (row[0], row[-1])}
    if len(top) > narrowest and not any(is_labelish(cell) or is_code(cell) or cell in values for cell in top):
        return None  # a header, which says that the narrow rows are the odd ones

    def fixed_columns(indexes: Iterable[int]) -> int:
        return len(list(takewhile(lambda index: not is_prose(column(rows, index)), indexes)))

    before = fixed_columns(range(narrowest))
    after = fixed_columns(range(-1, -narrowest - 1, -1))
    return before if before + 1 + after == narrowest else None


def _shows_a_table(delimiter: str, others: Cells, prose: Cells) -> bool:
    labels = [set(values) for values in others if is_categorical(values) and all(map(_LABEL_SHAPE.fullmatch, values))]
    if delimiter in _MOSTLY_PUNCTUATION:
        is_signed = any(kinds <= {"-1", "0", "1"} for kinds in labels)
        is_worded = delimiter == " " and any(all(map(_is_verdict, kinds)) for kinds in labels)
        return len(prose) == 1 and (is_signed or is_worded)
    if delimiter in _ALSO_PUNCTUATION:
        # Texts that are punctuated in Chinese have no other use for the mark.
        is_foreign = delimiter in _USUAL and any(_share("，" in text for text in texts) > 0.5 for texts in prose)
        return any(all(map(_is_never_a_clause, kinds)) or (is_foreign and len(kinds) > 1) for kinds in labels)
    return bool(labels) or (len(prose) == 1 and any(all(map(is_code, values)) for values in others))


def _is_never_a_clause(value: str) -> bool:
    return _is_verdict(value) or (value.isascii() and " " not in value)


def _is_verdict(value: str) -> bool:
    return len(value) > 1 and value.casefold() in VERDICTS  # many a review begins 好,


def _most_regular(lines: list[str], delimiters: Iterable[str]) -> Layout | None:
    """The delimiter that gives the most records one width, if that is at least half of them."""
    best, best_share = None, 0.0
    for delimiter in delimiters:
        widths = Counter(map(len, _split(lines, delimiter)))
        width, times = next(((width, times) for width, times in widths.most_common() if width > 1), (1, 0))
        if (share := times / max(1, widths.total())) > best_share:
            best, best_share = Layout(delimiter, width), share
    return best if best_share >= 0.5 else None


def _layout(delimiter: str, width: int, texts: list[int], rows: Cells) -> Layout:
    """A row that is too wide can be mended if only one column holds prose, and the file never quotes."""
    if len(texts) != 1 or _quotes(rows, delimiter):
        return Layout(delimiter, width)
    return _mending(delimiter, width, texts[0], rows)


def _mending(delimiter: str, width: int, text: int, rows: Cells) -> Layout:
    endings = frozenset(tuple(row[text + 1 :]) for row in rows if len(row) == width)
    return Layout(delimiter, width, unquoted=text, endings=endings)


def _quotes(rows: Cells, delimiter: str) -> bool:
    return any(delimiter in cell or "\n" in cell for row in rows for cell in row)


def _split(lines: list[str], delimiter: str) -> Cells:
    """The records that hold anything. One whose quotes make no sense is a single cell."""
    width = mode(line.count(delimiter) + 1 for line in lines)
    records = ([""] if isinstance(cells, str) else cells for _, cells in split_records(lines, Layout(delimiter, width)))
    return [cells for cells in records if len(cells) == 1 or "".join(cells).strip()]


def _share(facts: Iterable[bool]) -> float:
    found = list(facts)
    return sum(found) / len(found) if found else 1.0
