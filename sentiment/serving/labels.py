"""A classifier's classes, under the user's own names."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cwsxlnet.files.readers.classes import label_name
from cwsxlnet.files.readers.labelled import Example
from cwsxlnet.files.readers.polarity import polarity
from cwsxlnet.runtime.errors import UserError, require
from cwsxlnet.shards.format import Ints

_ROWS_OF_A_CLEAR_CLASS = 10
_NAMES_LISTED = 30
_NUMBER = re.compile(r"(?:^-)?[0-9]+(?:\.[0-9]+)?")


@dataclass(frozen=True)
class Labels:
    names: tuple[str, ...]
    positive: str | None  # the class that precision, recall and F1 are about; None averages over all

    @classmethod
    def of(cls, examples: Sequence[Example]) -> "Labels":
        """Spellings that differ in case are one class, named as it is most often written."""
        spellings = Counter(example.label for example in examples).most_common()
        names = sorted({name.casefold(): name for name, _ in reversed(spellings)}.values(), key=_worst_first)
        require(len(names) > 1, f"Training needs at least two classes, but every row is labelled {names[0]}.")
        require(
            len(names) <= max(10, len(examples) / 2),
            f"{len(examples):,} rows have {len(names):,} different labels. Name the right column with --label-column.",
        )
        _refuse_strays(examples)
        return cls(tuple(names), _positive(*names) if len(names) == 2 else None)

    def with_positive(self, name: str | None) -> "Labels":
        if name is None:
            return self
        return Labels(self.names, self.names[self.encode([Example("", label_name(name), "--positive")])[0]])

    def encode(self, examples: Sequence[Example]) -> Ints:
        index = {name.casefold(): number for number, name in enumerate(self.names)}
        for _, label, source in examples:
            if label.casefold() not in index:
                known = ", ".join(self.names[:_NAMES_LISTED]) + ", …" * (len(self.names) > _NAMES_LISTED)
                raise UserError(f"{source}: {label!r} is not one of the classifier's labels ({known}).")
        return np.array([index[example.label.casefold()] for example in examples], int)


def _refuse_strays(examples: Sequence[Example]) -> None:
    """A typo or a sheet's total would become a class. A long tail of rare classes is let through."""
    rows = Counter(example.label.casefold() for example in examples)
    repeated = [count for count in rows.values() if count > 1]
    if len(repeated) < 2 or min(repeated) < _ROWS_OF_A_CLEAR_CLASS:
        return
    for example in examples:
        if rows[example.label.casefold()] == 1:
            raise UserError(
                f"{example.source}: no other row is labelled {example.label!r}. Correct the label, or remove the row."
            )


def _worst_first(name: str) -> tuple[int, float, str]:
    """Then 0/1, -1/1 and 负面/正面 all give the same classifier."""
    number = _NUMBER.search(name)
    return polarity(name), float(number[0]) if number else 0, name.casefold()


def _positive(worse: str, better: str) -> str | None:
    """Only if the names settle it: one is a good word, or they differ just in a number, as 1星 and 5星 do."""
    if polarity(better) > max(polarity(worse), 0):
        return better
    return better if _NUMBER.sub("0", worse, count=1) == _NUMBER.sub("0", better, count=1) else None
