"""The only changes ever made to a text. They are part of the tokenizer, so training and prediction agree."""

import html
import html.entities
import re
import unicodedata
from collections.abc import Callable
from functools import cache
from typing import Literal

from more_itertools import sliced

CLEANING_VERSION = 1  # a tokenizer keeps it, so that a later change of rules can't alter a saved model's answers

_ENTITY = re.compile(r"&(#[0-9]{1,7};|#[xX][0-9a-fA-F]{1,6};|[A-Za-z][A-Za-z0-9]{1,31};)")
_LINE_BREAK = re.compile(r"\r\n?|[\v\f\x85\u2028\u2029]")
_INVISIBLE = re.compile(r"[\x00-\x08\x0e-\x1f\x7f-\x9f\xad\u200b\u200c\u200e\u200f\u202a-\u202e\u2060-\u2069\ufeff]")
# The zero-width joiner stays where it builds an emoji.
_STRAY_JOINER = re.compile(r"\u200d(?<![\u2190-\u2bff\ufe0f\U0001f000-\U0001faff]\u200d)")
_FULL_WIDTH = re.compile("[０-９Ａ-Ｚａ-ｚ]+")
_SURROGATE = re.compile(r"[\ud800-\udfff]")


def clean(text: str, simplify: bool = False) -> str:
    text = _ENTITY.sub(_unescape, text)
    # One scan in C spares most texts the other four.
    if not text.isprintable():
        text = _LINE_BREAK.sub("\n", text)
        text = _SURROGATE.sub("\ufffd", _STRAY_JOINER.sub("", _INVISIBLE.sub("", text)))
    text = _FULL_WIDTH.sub(lambda run: unicodedata.normalize("NFKC", run[0]), text)
    text = normalised("NFC", text).strip()
    return _simplifier()(text) if simplify else text


def normalised(form: Literal["NFC", "NFKC"], text: str) -> str:
    # In parts, because the time grows with the square of a run of accents.
    return "".join(unicodedata.normalize(form, part) for part in sliced(text, 1_024))


def _unescape(entity: re.Match[str]) -> str:
    # `html.unescape` alone would also rewrite the start of an unknown name, as in "&notes;".
    return html.unescape(entity[0]) if entity[1][0] == "#" else html.entities.html5.get(entity[1], entity[0])


@cache
def _simplifier() -> Callable[[str], str]:
    import opencc

    convert: Callable[[str], str] = opencc.OpenCC("t2s").convert
    return convert
