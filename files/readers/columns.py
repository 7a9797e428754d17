"""What a column's name and values say about it."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

from cwsxlnet.files.readers import ReadOptions

TEXT_NAMES = frozenset(
    "text texta texts review reviews reviewtext content contents comment comments sentence body document "
    "评论 评论内容 评论文本 评价内容 文本 文本内容 内容 正文 句子 评语 微博内容 微博正文 評論 評論內容 內容".split()
)
CLEAR_LABEL_NAMES = frozenset(
    "label labels sentiment polarity stance 情感 情感标签 情感倾向 情感极性 极性 情绪 立场".split()
)
# These may as well be a product's category or tags, or what an opinion is about.
VAGUE_LABEL_NAMES = frozenset("class target 标签 类别 分类 標籤 類別".split())
LABEL_NAMES = CLEAR_LABEL_NAMES | VAGUE_LABEL_NAMES
# Values that are labels by their very look, unlike 很好, which may be a whole review.
VERDICTS = frozenset(
    "positive pos good true yes 正面 正向 正 积极 好评 好 褒义 满意 是 正面评价 負面 積極 消極 好評 差評 "
    "negative neg bad false no 负面 负向 负 消极 差评 差 贬义 不满意 否 负面评价 neutral 中性 中立 中评".split()
)

LONGEST_LABEL = 32
_LONGEST_CHINESE_LABEL = 12
SENTENCE_MARK = re.compile("[，。！？]")
_NUMBER = re.compile(r"[-+]?[0-9]+(\.[0-9]*)?([eE][-+]?[0-9]{1,2})?")
_WORDS = re.compile(r"[\u3400-\u9fff]|[A-Za-z] [A-Za-z]")
_CODE = re.compile(r"(?=.*[0-9])([!-~]+|[-0-9/:. 年月日]+)")


def as_text(cell: Any) -> str:
    return "" if cell is None or cell != cell else str(cell)  # NaN is how pandas writes a gap


def is_number(cell: Any) -> bool:
    return bool(_NUMBER.fullmatch(as_text(cell).strip()))


def name_key(cell: Any) -> str:
    """`Review Text`, `review_text` and ` REVIEW-TEXT ` are one name."""
    return re.sub(r"[\s_\-:*]", "", unicodedata.normalize("NFKC", as_text(cell))).casefold()


def count_known_names(row: Sequence[Any], options: ReadOptions) -> int:
    """Ours, those that the user asked for, and those that a classifier was trained on."""
    remembered = options.remembered or {}
    given = (*options.text_columns, options.label_column, *remembered.get("text", ()), remembered.get("label"))
    asked = {name_key(name) for name in given if isinstance(name, str) and not name.isdigit()}
    return sum(key in TEXT_NAMES or key in LABEL_NAMES or key in asked for key in map(name_key, row))


def filled(row: Sequence[Any]) -> int:
    return sum(bool(as_text(cell).strip()) for cell in row)


def column(rows: Sequence[Sequence[Any]], index: int) -> list[str]:
    """Without its gaps. A negative index counts from the end of each row."""
    cells = (row[index] for row in rows if -len(row) <= index < len(row))
    return [text for cell in cells if cell not in ([], {}) and (text := as_text(cell).strip())]


def is_labelish(value: str) -> bool:
    return is_number(value) or value.casefold() in VERDICTS


def is_code(value: str) -> bool:
    """A number, an id or a date."""
    return len(value) <= 4 * LONGEST_LABEL and bool(_CODE.fullmatch(value))


def is_categorical(values: list[str]) -> bool:
    if not values or max(map(len, values)) > LONGEST_LABEL or _mostly(SENTENCE_MARK, values):
        return False
    kinds = set(values)
    if sum(len(kind) > _LONGEST_CHINESE_LABEL and not kind.isascii() for kind in kinds) > len(kinds) / 2:
        return False  # texts that happen to repeat
    return len(kinds) <= len(values) / 2 or (len(kinds) <= 2 and all(map(is_labelish, kinds)))


def is_prose(values: list[str]) -> bool:
    """Not numbers, dates, ids or categories."""
    if not _mostly(_WORDS, values) or is_categorical(values):
        return False
    return not all(is_labelish(value) or is_code(value) for value in values)


def _mostly(pattern: re.Pattern[str], values: list[str]) -> bool:
    return sum(bool(pattern.search(value)) for value in values) > len(values) / 2
