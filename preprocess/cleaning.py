"""The only changes ever made to a text. They are part of the tokenizer, so training and prediction agree."""

import html
import html.entities
import re
import unicodedata
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Literal

from more_itertools import sliced

from cwsxlnet.preprocess.rewriting import (
    STRIP,
    Edit,
    Rule,
    among_unprintables,
    composition,
    editing,
    rewritten,
    substitution,
)
from cwsxlnet.runtime.errors import require

CLEANING_VERSION = 1  # for what is made today
_NORMALISED_AT_ONCE = 1_024  # the time grows with the square of a run of accents


def clean(text: str, simplify: bool = False, version: int = CLEANING_VERSION) -> str:
    return rewritten(text, cleaning_rules(version, simplify))


def cleaning_rules(version: int, simplify: bool = False) -> tuple[Rule, ...]:
    return (*_RULE_SETS[version], _SIMPLIFY) if simplify else _RULE_SETS[version]


def known_cleaning(version: int, folder: Path) -> int:
    """The version that this folder's manifest names, if we have its rules."""
    require(version in _RULE_SETS, f"{folder} cleans text by version {version} of the rules. Upgrade CWSXLNet.")
    return version


def normalised(form: Literal["NFC", "NFKC"], text: str) -> str:
    if len(text) <= _NORMALISED_AT_ONCE:
        return unicodedata.normalize(form, text)
    return "".join(unicodedata.normalize(form, part) for part in sliced(text, _NORMALISED_AT_ONCE))


def _unescape(entity: re.Match[str]) -> str:
    # `html.unescape` alone would also rewrite the start of an unknown name, as in "&notes;".
    return html.unescape(entity[0]) if entity[1][0] == "#" else html.entities.html5.get(entity[1], entity[0])


@cache
def _simplifier() -> Callable[[str], str]:
    import opencc

    convert: Callable[[str], str] = opencc.OpenCC("t2s").convert
    return convert


_ENTITY = r"&(#[0-9]{1,7};|#[xX][0-9a-fA-F]{1,6};|[A-Za-z][A-Za-z0-9]{1,31};)"
_LINE_BREAK = r"\r\n?|[\v\f\x85\u2028\u2029]"
_INVISIBLE = r"[\x00-\x08\x0e-\x1f\x7f-\x9f\xad\u200b\u200c\u200e\u200f\u202a-\u202e\u2060-\u2069\ufeff]"
# The zero-width joiner stays where it builds an emoji.
_STRAY_JOINER = r"\u200d(?<![\u2190-\u2bff\ufe0f\U0001f000-\U0001faff]\u200d)"
_SURROGATE = r"[\ud800-\udfff]"
_FULL_WIDTH = "[０-９Ａ-Ｚａ-ｚ]+"

# Saved folders name their version, so a released set never changes: new rules make a new set.
_RULE_SETS: dict[int, tuple[Rule, ...]] = {
    1: (
        substitution(_ENTITY, _unescape),
        among_unprintables(
            substitution(_LINE_BREAK, "\n"),
            substitution(_INVISIBLE, ""),
            substitution(_STRAY_JOINER, ""),
            substitution(_SURROGATE, "\ufffd"),
        ),
        substitution(_FULL_WIDTH, lambda run: unicodedata.normalize("NFKC", run[0])),
        composition(partial(normalised, "NFC"), _NORMALISED_AT_ONCE),
        STRIP,
    ),
}
_SIMPLIFY = editing(lambda text: _simplifier()(text), lambda text: [Edit(0, len(text), len(_simplifier()(text)))])
