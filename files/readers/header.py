"""Finds a table's header, which may be below a title, have names that we don't know, or be missing."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from cwsxlnet.files.readers import ReadOptions
from cwsxlnet.files.readers.classes import label_name
from cwsxlnet.files.readers.columns import (
    SENTENCE_MARK,
    as_text,
    column,
    count_known_names,
    filled,
    is_categorical,
    is_code,
    is_labelish,
    is_number,
    name_key,
)

HEADER_ROWS = 20  # the header is among the first rows that hold anything
_ROWS_OF_A_PATTERN = 5
# Of columns that are neither text nor label by their name alone.
_USUAL_NAMES = frozenset(
    "id title name user username author date time url question answer "
    "序号 编号 标题 题目 昵称 用户 用户名 用户昵称 作者 日期 时间 评论时间 发布时间 链接 商品名称".split()
)


def find_header(rows: Sequence[list[Any]], options: ReadOptions) -> tuple[int | None, int]:
    """The header's place, if there is one, and the first data row's. What comes before is a title."""
    top = 0
    if Counter(map(filled, rows)).most_common(1)[0][0] > 1:
        top = next(index for index, row in enumerate(rows) if filled(row) > 1 or any(map(is_number, row)))
    # Further down, one known name is not enough: a review can be the single word 内容.
    scores = [count_known_names(row, options) - (index > top) for index, row in enumerate(rows[:HEADER_ROWS])]
    header = max(range(len(scores)), key=lambda index: (scores[index], index == top))
    if scores[header] > 0:
        return header, header + 1
    # Files that were joined end to end repeat their header.
    below = [row for row in rows[top + 1 :] if row != rows[top]]
    if below and _is_unknown_header([as_text(cell).strip() for cell in rows[top]], below):
        return top, top + 1
    # A sentence with empty cells beside it is a row without its label, not a title.
    unlabelled = (i for i, row in enumerate(rows[:top]) if row[1:] and SENTENCE_MARK.search("".join(map(as_text, row))))
    return None, next(unlabelled, top)


def _is_unknown_header(cells: list[str], below: Sequence[list[Any]]) -> bool:
    """Whether cells head columns that they couldn't be values of."""
    numbered = cells[1:] if cells[0] == "" else cells
    if len(numbered) > 1 and numbered == [str(number) for number in range(len(numbered))]:
        return True  # how pandas heads columns that have no names
    standing_out = sum(_stands_out(cell, column(below, index)) for index, cell in enumerate(cells))
    # Beside a sentence, a single odd cell is more likely a rare or mistyped label in a first row of data.
    has_sentence = any(SENTENCE_MARK.search(cell) and not cell.endswith("？") for cell in cells)
    return standing_out > has_sentence


def _stands_out(cell: str, values: list[str]) -> bool:
    label = label_name(cell)  # empty for NaN and the like
    if not label or not values or is_labelish(label) or cell in values:
        return False
    if name_key(cell) in _USUAL_NAMES:
        return True
    if all(map(is_number, values)) or (len(values) >= HEADER_ROWS and is_categorical(values)):
        return True
    heads_codes = all(map(is_code, values)) and not any(map(str.isdigit, cell))
    return len(values) >= _ROWS_OF_A_PATTERN and (heads_codes or all(map(is_labelish, values)))
