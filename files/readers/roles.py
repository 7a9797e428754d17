"""Which of a table's columns hold the text and the label. Where that is unclear, it asks."""

from collections.abc import Sequence
from statistics import mean
from typing import Any, NamedTuple

from cwsxlnet.files.readers import ReadOptions
from cwsxlnet.files.readers.columns import (
    CLEAR_LABEL_NAMES,
    LABEL_NAMES,
    TEXT_NAMES,
    column,
    is_categorical,
    is_labelish,
    is_number,
    is_prose,
    name_key,
)
from cwsxlnet.files.readers.tables import Table
from cwsxlnet.runtime.errors import UserError, require

_TEXT_ENDINGS = ("正文", "内容", "內容", "文本", "text", "content")  # as in 微博中文内容
_SECOND_TEXTS = frozenset("textb text2 textpair sentenceb sentence2".split())
_RATINGS = frozenset("rating ratings score star stars 评分 打分 星级 分数 評分 星級".split())
_ROWS_TO_DOUBT_A_NAME = 5
_LONGEST_NAME = 8  # of a person or a shop, on average


class Roles(NamedTuple):
    text: tuple[int, ...]
    label: int | None
    is_asked: bool  # the user chose the text, now or in training

    def describe(self, table: Table) -> str:
        text = " + ".join(table.names[index] for index in self.text)
        label = [] if self.label is None else [f"label: {table.names[self.label]}"]
        return "; ".join([str(table.form), *table.notes, f"text: {text}", *label])

    def to_remember(self, table: Table) -> dict[str, Any]:
        """Names, or without a header numbers. `passed_over` are those that might have been taken instead."""
        assert self.label is not None
        if not table.has_header:
            return {"text": [index + 1 for index in self.text], "label": self.label + 1, "width": len(table.names)}
        rivals = {*label_candidates(table, self.text), *_named(table, _SECOND_TEXTS)} - {self.label, *self.text}
        return {
            "text": [table.names[index] for index in self.text],
            "label": table.names[self.label],
            "passed_over": [table.names[index] for index in sorted(rivals)],
        }


def choose_roles(table: Table, options: ReadOptions, labelled: bool = False) -> Roles:
    """What the user asks for comes first, then what a classifier remembers, then names, then values."""
    remembered = options.remembered or {}
    if options.text_columns:
        text = tuple(_asked(table, name) for name in options.text_columns)
    else:
        text = _recalled(table, remembered, remembered.get("text", ()))
    is_asked = bool(options.text_columns) or not set(text) <= set(_named(table, TEXT_NAMES))
    text = text or (_guess_text(table, options),)
    if not options.text_columns:
        _refuse_dropped_pair(table, text, remembered)
    return Roles(text, _choose_label(table, text, options) if labelled else None, is_asked)


def text_candidates(table: Table) -> list[int]:
    """Every column that anyone might take for the text."""
    named = _named(table, TEXT_NAMES | _SECOND_TEXTS)
    return [index for index in range(len(table.names)) if index in named or is_prose(_values(table, index))]


def label_candidates(table: Table, text: Sequence[int]) -> list[int]:
    named = _named(table, LABEL_NAMES | _RATINGS)
    others = (index for index in range(len(table.names)) if index not in text)
    return [index for index in others if index in named or is_categorical(_values(table, index))]


def _guess_text(table: Table, options: ReadOptions) -> int:
    named = _named(table, TEXT_NAMES)
    # `comments` may be a count, or an annotation tool's empty notes.
    worded = [index for index in named if not all(map(is_number, _values(table, index)))]
    if len(named) == 1 and (worded or len(table.sample) < _ROWS_TO_DOUBT_A_NAME):
        return named[0]

    not_texts = _named(table, LABEL_NAMES | {name_key(options.label_column or "label")})
    prose = [index for index in text_candidates(table) if index not in not_texts and index not in named]
    nearly_named = [index for index in prose if name_key(table.names[index]).endswith(_TEXT_ENDINGS)]
    only_column = [0] if len(table.names) == 1 and table.names != ["id"] else []
    return _only(table, worded or nearly_named or _without_names(table, prose) or named or only_column, "text")


def _without_names(table: Table, prose: list[int]) -> list[int]:
    """A column of users or shops is in words too, but far shorter ones."""
    lengths = {index: mean(map(len, _values(table, index) or [""])) for index in prose}
    longest = max(lengths.values(), default=0)
    return [index for index, length in lengths.items() if length > _LONGEST_NAME or 3 * length > longest]


def _refuse_dropped_pair(table: Table, text: tuple[int, ...], remembered: dict[str, Any]) -> None:
    for index in _named(table, _SECOND_TEXTS):
        first, second = table.names[text[0]], table.names[index]
        require(
            index in text or second in remembered.get("passed_over", ()) or not _values(table, index),
            f"{table.name} has a second text, {second}. Give --text-column {first} --text-column {second} to read "
            f"both, or only --text-column {first} to leave it out.",
        )


def _choose_label(table: Table, text: tuple[int, ...], options: ReadOptions) -> int:
    if options.label_column:
        label = _asked(table, options.label_column)
        require(label not in text, f"In {table.name}, {table.names[label]} can't be both the text and the label.")
        return label
    require(
        len(table.names) > len(set(text)),
        f"{table.name} has one column, but needs a text and a label. If its name is its class, give its folder. "
        "If something unusual separates its columns, give --delimiter.",
    )
    remembered = options.remembered or {}
    learned = remembered.get("label")
    recalled = _recalled(table, remembered, [learned] if learned else [])
    if recalled and recalled[0] not in text:
        return recalled[0]
    label = _guess_label(table, text)
    if isinstance(learned, str) and table.has_header:
        require(
            _may_stand_in(table, label, text, remembered),
            f"The labels were learned from a column {learned}, which {table.name} lacks: it has {_listed(table)}. "
            "Name the one to use with --label-column.",
        )
    return label


def _guess_label(table: Table, text: tuple[int, ...]) -> int:
    candidates = label_candidates(table, text)
    named = [index for index in _named(table, LABEL_NAMES) if index not in text]
    named = [index for index in named if _values(table, index)] or named
    if not named:
        return _only(table, [index for index in candidates if is_categorical(_values(table, index))], "label")
    if len(named) > 1 or name_key(table.names[named[0]]) in CLEAR_LABEL_NAMES:
        return _only(table, named, "label")

    # 类别 beside 评分 may be the kind of product. Only values such as 0 and 1 put it above other categories.
    rivals = [index for index in _named(table, _RATINGS) if index in candidates]
    if not all(map(is_labelish, _values(table, named[0]))):
        rivals += [index for index in candidates if len(set(_values(table, index))) > 1]
    return _only(table, sorted({*named, *rivals}), "label")


def _may_stand_in(table: Table, label: int, text: tuple[int, ...], remembered: dict[str, Any]) -> bool:
    """Whether this column can only mean what the one that was learned from did."""
    key, passed_over = name_key(table.names[label]), set(map(name_key, remembered.get("passed_over", ())))
    if key in passed_over:
        return False
    if name_key(remembered["label"]) in CLEAR_LABEL_NAMES:
        return True
    is_general = key in LABEL_NAMES or name_key(remembered["label"]) in LABEL_NAMES
    return is_general and not passed_over and label_candidates(table, text) == [label]


def _recalled(table: Table, remembered: dict[str, Any], wanted: Sequence[str | int]) -> tuple[int, ...]:
    """The places of all these remembered columns, or of none."""
    if "width" in remembered:
        # Numbers mean something only in another table of that very shape.
        is_alike = not table.has_header and len(table.names) == remembered["width"]
        if not is_alike or not any(is_prose(_values(table, number - 1)) for number in remembered["text"]):
            return ()
        return tuple(int(number) - 1 for number in wanted)
    found = [_named(table, {name_key(name)}) for name in wanted]
    return tuple(places[0] for places in found) if all(len(places) == 1 for places in found) else ()


def _asked(table: Table, wanted: str) -> int:
    found = _named(table, {name_key(wanted)})
    if not found and wanted.isdecimal() and 1 <= int(wanted) <= len(table.names):
        return int(wanted) - 1
    require(found, f"{table.name} has no column {wanted}. Its columns are {_listed(table)}.")
    require(len(found) == 1, f"{table.name} has several columns called {wanted}. Give a number: {_listed(table)}.")
    return found[0]


def _only(table: Table, found: list[int], role: str) -> int:
    if len(found) == 1:
        return found[0]
    escape = ", or --delimiter none if each line is one text" if table.form.is_guess else ""
    raise UserError(
        f"It is unclear which column of {table.name} holds the {role}: {_listed(table)}. "
        f"Give its name or number with --{role}-column{escape}."
    )


def _named(table: Table, keys: frozenset[str] | set[str]) -> list[int]:
    return [index for index, name in enumerate(table.names) if name_key(name) in keys]


def _values(table: Table, index: int) -> list[str]:
    return column(table.sample, index)


def _listed(table: Table) -> str:
    """Without a header, a column is known by its first value."""
    first = [next(iter(_values(table, index)), "") for index in range(len(table.names))]
    shown = table.names if table.has_header else first
    return ", ".join(f"{number} ({' '.join(name[:30].split())})" for number, name in enumerate(shown, 1))
