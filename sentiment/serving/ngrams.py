"""TF-IDF of character 1-, 2- and 3-grams, for training and for serving. It equals scikit-learn's

    TfidfVectorizer(analyzer="char", ngram_range=(1, 3), min_df=2, sublinear_tf=True)

An n-gram is one integer, its key: three code points side by side, with 0 for those that a short one lacks.
Keys sort as their strings do. Cleaning leaves no NUL in a text.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import rjieba
from more_itertools import constrained_batches
from numpy.typing import NDArray

from cwsxlnet.preprocess.cleaning import CLEANING_VERSION, clean
from cwsxlnet.sentiment.serving.windows import Floats
from cwsxlnet.shards.format import Ints

_BITS = 21  # of a code point
_SHIFTS = np.array([2 * _BITS, _BITS, 0])
_LEAST_TEXTS = 2  # that an n-gram must occur in
_CHARACTERS_AT_ONCE = 100_000
_SPACES = re.compile(r"\s\s+")


@dataclass(frozen=True)
class SparseRows:
    """Row i has `values[starts[i]:starts[i + 1]]`, in those `columns`."""

    starts: Ints
    columns: Ints
    values: Floats

    def __matmul__(self, matrix: NDArray[np.floating[Any]]) -> Floats:
        product = np.empty((len(self.starts) - 1, matrix.shape[1]))
        for row, (start, stop) in enumerate(pairwise(self.starts.tolist())):
            product[row] = self.values[start:stop] @ matrix.take(self.columns[start:stop], 0)
        return product


@dataclass(frozen=True)
class Ngrams:
    keys: Ints  # sorted
    idf: Floats
    cleaning: int = CLEANING_VERSION

    @classmethod
    def learn(cls, texts: Sequence[str]) -> "Ngrams":
        keys, counts = [], []
        for batch in _batches(map(clean, texts)):
            distinct, _, ngram, _ = _count(batch)
            keys.append(distinct)
            counts.append(np.bincount(ngram))
        distinct, ngram = np.unique(np.concatenate(keys), return_inverse=True)
        texts_with = np.bincount(ngram, np.concatenate(counts))
        kept = texts_with >= _LEAST_TEXTS
        return cls(distinct[kept], 1 + np.log((1 + len(texts)) / (1 + texts_with[kept])))

    @classmethod
    def named(cls, names: Sequence[str], idf: Floats, cleaning: int) -> "Ngrams":
        code_points = np.array(names, "<U3").view("<u4").reshape(-1, 3)
        return cls((code_points << _SHIFTS).sum(1), idf, cleaning)

    def names(self) -> list[str]:
        code_points = (self.keys[:, None] >> _SHIFTS) % 2**_BITS
        return list(code_points.astype("<u4").view("<U3")[:, 0].tolist())

    def clean(self, text: str) -> str:
        return clean(text, version=self.cleaning)

    def words(self, text: str) -> list[str]:
        return list(rjieba.cut(text))

    def __call__(self, texts: Sequence[str]) -> SparseRows:
        parts = map(self._features, _batches(map(self.clean, texts)))
        lengths, columns, values = map(np.concatenate, zip(*parts, strict=True))
        return SparseRows(np.append(0, lengths.cumsum()), columns, values)

    def _features(self, texts: Sequence[str]) -> tuple[Ints, Ints, Floats]:
        """How many each text has, and all their columns and values."""
        distinct, text, ngram, count = _count(texts)
        nearest = self.keys.searchsorted(distinct).clip(max=len(self.keys) - 1)
        known = (self.keys[nearest] == distinct)[ngram]
        text, columns = text[known], nearest[ngram[known]]
        values = (1 + np.log(count[known])) * self.idf[columns]
        values /= np.sqrt(np.bincount(text, values**2))[text]
        return np.bincount(text, minlength=len(texts)), columns.astype(np.int32), values


def _batches(texts: Iterable[str]) -> Iterable[Sequence[str]]:
    return constrained_batches(texts, _CHARACTERS_AT_ONCE, strict=False)


def _count(texts: Sequence[str]) -> tuple[Ints, Ints, Ints, Ints]:
    """The distinct keys; then for each n-gram of each text, the text's number, the key's, and how often it occurs."""
    joined = _SPACES.sub(" ", "\0".join(texts).lower()) + "\0\0"
    points = np.frombuffer(joined.encode("utf-32-le"), "<u4").astype(np.int64)
    first, second, third = points[:-2], points[1:-1], points[2:]
    text = np.cumsum(first == 0)

    unigram = first << 2 * _BITS
    bigram = unigram | second << _BITS
    trigram = bigram | third
    has_one = first > 0
    has_two = has_one & (second > 0)
    has_three = has_two & (third > 0)
    keys = np.concatenate([unigram[has_one], bigram[has_two], trigram[has_three]])
    owners = np.concatenate([text[has_one], text[has_two], text[has_three]])

    distinct, ngram = np.unique(keys, return_inverse=True)
    pairs, count = np.unique(owners * len(distinct) + ngram, return_counts=True)
    text, ngram = np.divmod(pairs, len(distinct))
    return distinct, text, ngram, count
