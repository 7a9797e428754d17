"""Finds a table's header, and which columns hold the text and the label. Where that is unclear, it asks."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cwsxlnet.files.readers import ReadOptions
from cwsxlnet.runtime.errors import UserError, require

TEXT_NAMES = frozenset(
    "text texta texts review reviews reviewtext content contents comment comments sentence body document "
    "评论 评论内容 评论文本 评价内容 文本 文本内容 内容 正文 句子 评语 微博内容 評論 評論內容 內容".split()
)
LABEL_NAMES = frozenset(
    "label labels sentiment polarity class target "
    "标签 情感 情感标签 情感倾向 情感极性 极性 类别 分类 情绪 標籤 類別".split()
)
POSITIVE_WORDS = frozenset("positive pos good true yes 正面 正向 正 积极 好评 好 褒义 满意 是".split())
NEGATIVE_WORDS = frozenset("negative neg bad false no 负面 负向 负 消极 差评 差 贬义 不满意 否".split())

HEADER_ROWS = 20  # the header is among the first rows that hold anything
_NUMBER = re.compile(r"[-+]?[0-9]+(\.[0-9]*)?([eE][-+]?[0-9]{1,2})?")
_LONGEST_LABEL = 32


def as_text(cell: Any) -> str:
    return "" if cell is None or cell != cell else str(cell)  # NaN is how pandas writes a gap


def is_number(cell: Any) -> bool:
    return bool(_NUMBER.fullmatch(as_text(cell).strip()))


def name_key(cell: Any) -> str:
    """`Review Text`, `review_text` and ` REVIEW-TEXT ` are one name."""
    return re.sub(r"[\s_\-:*]", "", unicodedata.normalize("NFKC", as_text(cell))).casefold()


def count_known_names(row: list[Any], options: ReadOptions) -> int:
    asked = {name_key(name) for name in (*options.text_columns, options.label_column) if name and not name.isdigit()}
    return sum(key in TEXT_NAMES or key in LABEL_NAMES or key in asked for key in map(name_key, row))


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
    if any(_stands_out(cell, column(rows[top + 1 :], index)) for index, cell in enumerate(rows[top])):
        return top, top + 1
    return None, top


def choose_text(path: Path, names: list[str], rows: Sequence[list[Any]], options: ReadOptions) -> int:
    if options.text_columns:
        return _asked(path, names, options.text_columns[0])
    found = [index for index, name in enumerate(names) if name_key(name) in TEXT_NAMES]
    if not found:
        found = [i for i, name in enumerate(names) if name_key(name) not in LABEL_NAMES and _is_prose(column(rows, i))]
    return _only(path, names, found or [0] * (len(names) == 1), "text")


def choose_label(path: Path, names: list[str], rows: Sequence[list[Any]], options: ReadOptions, text: int) -> int:
    if options.label_column:
        label = _asked(path, names, options.label_column)
        require(label != text, f"In {path}, {names[text]} can't be both the text and the label.")
        return label
    others = [index for index in range(len(names)) if index != text]
    require(others, f"{path} has one column, but needs a text and a label.")
    found = [index for index in others if name_key(names[index]) in LABEL_NAMES]
    found = found or [index for index in others if _is_categorical(column(rows, index))]
    return _only(path, names, found, "label")


def filled(row: list[Any]) -> int:
    return sum(bool(as_text(cell).strip()) for cell in row)


def column(rows: Sequence[list[Any]], index: int) -> list[str]:
    return [text for row in rows if index < len(row) and (text := as_text(row[index]).strip())]


def _is_labelish(value: str) -> bool:
    return is_number(value) or value.casefold() in POSITIVE_WORDS | NEGATIVE_WORDS


def _is_categorical(values: list[str]) -> bool:
    repeats = len(set(values)) <= len(values) / 2 or (len(set(values)) <= 2 and all(map(_is_labelish, values)))
    return bool(values) and repeats and max(map(len, values)) <= _LONGEST_LABEL


def _is_prose(values: list[str]) -> bool:
    """Not numbers, dates, ids or categories."""
    wordy = sum(bool(re.search(r"[\u3400-\u9fff]|[A-Za-z] [A-Za-z]", value)) for value in values)
    return wordy > len(values) / 2 and not all(map(_is_labelish, values)) and not _is_categorical(values)


def _stands_out(cell: Any, below: list[str]) -> bool:
    """Whether this cell heads a column that it couldn't be a value of."""
    value = as_text(cell).strip()
    if not value or not below or _is_labelish(value) or value in below:
        return False
    return all(map(is_number, below)) or (len(below) >= HEADER_ROWS and _is_categorical(below))


def _asked(path: Path, names: list[str], wanted: str) -> int:
    found = [index for index, name in enumerate(names) if name_key(name) == name_key(wanted)]
    if not found and wanted.isdigit() and 1 <= int(wanted) <= len(names):
        return int(wanted) - 1
    require(found, f"{path} has no column {wanted}. Its columns are {_listed(names)}.")
    require(len(found) == 1, f"{path} has several columns called {wanted}. Give a number: {_listed(names)}.")
    return found[0]


def _only(path: Path, names: list[str], found: list[int], role: str) -> int:
    if len(found) != 1:
        raise UserError(
            f"It is unclear which column of {path} holds the {role}: {_listed(names)}. "
            f"Give its name or number with --{role}-column."
        )
    return found[0]


def _listed(names: list[str]) -> str:
    return ", ".join(f"{number} ({name[:30]})" for number, name in enumerate(names, 1))
