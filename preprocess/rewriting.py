"""Rules that rewrite a text, and can say afterwards where each character came from."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from cwsxlnet.shards.format import Ints


class Edit(NamedTuple):
    """`text[start:stop]` becomes `length` characters."""

    start: int
    stop: int
    length: int


class Rule(NamedTuple):
    apply: Callable[[str], str]
    # For each character that `apply` gives, the (start, stop) that it came from. Only those who want offsets call it.
    origins: Callable[[str], Ints]


def rewritten(text: str, rules: Iterable[Rule]) -> str:
    for rule in rules:
        text = rule.apply(text)
    return text


def raw_spans(raw: str, rules: Iterable[Rule], spans: Ints) -> Ints:
    """From (start, stop) rows in the rewritten text, to the same in the raw one."""
    text, origins = raw, _each_character(raw)
    for rule in rules:
        origins = _traced_back(rule.origins(text), origins)
        text = rule.apply(text)
    origins = np.append(origins, [[len(raw), len(raw)]], 0)  # for an empty span at the very end
    found = _traced_back(spans, origins)
    is_empty = spans[:, 0] >= spans[:, 1]
    found[is_empty, 1] = found[is_empty, 0]
    return found


def editing(apply: Callable[[str], str], edits: Callable[[str], Iterable[Edit]]) -> Rule:
    """`edits` lists what `apply` does to a text, in order. It may leave out those that keep their length."""
    return Rule(apply, lambda text: _after_edits(text, edits(text)))


def substitution(pattern: str, replacement: str | Callable[[re.Match[str]], str]) -> Rule:
    compiled = re.compile(pattern)

    def edits(text: str) -> Iterator[Edit]:
        for match in compiled.finditer(text):
            new = replacement(match) if callable(replacement) else replacement
            yield Edit(match.start(), match.end(), len(new))

    return editing(partial(compiled.sub, replacement), edits)


def among_unprintables(*rules: Rule) -> Rule:
    """For rules about characters that can't be printed. One scan in C spares most texts all of them."""
    return Rule(
        lambda text: text if text.isprintable() else rewritten(text, rules),
        lambda text: raw_spans(text, rules, _each_character(rewritten(text, rules))),
    )


def composition(compose: Callable[[str], str], part_length: int) -> Rule:
    """For a Unicode normalisation that starts afresh after so many characters."""

    def edits(text: str) -> Iterator[Edit]:
        start = 0
        for stop in range(1, len(text) + 1):
            if stop == len(text) or stop % part_length == 0 or not _joins(text, start, stop, compose):
                yield Edit(start, stop, len(compose(text[start:stop])))
                start = stop

    return editing(compose, edits)


def _joins(text: str, start: int, place: int, compose: Callable[[str], str]) -> bool:
    """Whether the character at this place belongs to the cluster before it, as an accent or a part of a syllable."""
    if unicodedata.combining(unicodedata.normalize("NFD", text[place])[0]):
        return True
    return compose(text[start : place + 1]) != compose(text[start:place]) + compose(text[place])


def _stripping_edits(text: str) -> Iterator[Edit]:
    start = len(text) - len(text.lstrip())
    yield Edit(0, start, 0)
    yield Edit(start + len(text.strip()), len(text), 0)


def _lowering_edits(text: str) -> Iterator[Edit]:
    return (Edit(place, place + 1, len(character.lower())) for place, character in enumerate(text))


STRIP = editing(str.strip, _stripping_edits)
LOWER = editing(str.lower, _lowering_edits)


def _each_character(text: str) -> Ints:
    starts = np.arange(len(text))
    return np.column_stack([starts, starts + 1])


def _traced_back(spans: Ints, origins: Ints) -> Ints:
    """A span reaches from where its first character began to where its last one ended."""
    return np.column_stack([origins[spans[:, 0], 0], origins[spans[:, 1] - 1, 1]])


def _after_edits(text: str, edits: Iterable[Edit]) -> Ints:
    """An edit that keeps its length maps character to character. Otherwise each new one stands for all the old."""
    unchanged, parts, done = _each_character(text), [], 0
    for start, stop, length in edits:
        if length != stop - start:
            parts += [unchanged[done:start], np.tile([start, stop], (length, 1))]
            done = stop
    return np.concatenate([*parts, unchanged[done:]])
