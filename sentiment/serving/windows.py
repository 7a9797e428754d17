"""Texts as a network reads them: framed by control tokens, a long text in several windows, in padded batches."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cwsxlnet.configs.tokens import CONTROL_TOK_ID, SEGMENT_A, SEGMENT_CLS, UNSEEN
from cwsxlnet.files.folders import TOKENIZER, read_manifest
from cwsxlnet.preprocess.tokenizer import Tokenizer
from cwsxlnet.preprocess.words import WordTokenizer
from cwsxlnet.shards.format import Ints

AnyTokenizer = Tokenizer | WordTokenizer
Floats = NDArray[np.float64]


class Window(NamedTuple):
    text: int  # which one it is part of
    share: float  # of that text's tokens
    rows: Ints  # ids, tok_id and segment ids


def open_tokenizer(owner: Path) -> AnyTokenizer:
    """Read in full, so that the folder may be replaced while we serve."""
    if read_manifest(owner / TOKENIZER)["kind"] == "word tokenizer":
        return WordTokenizer.of(owner)
    tokenizer = Tokenizer.of(owner)
    _ = tokenizer.segmenter
    return tokenizer


class WindowScorer(ABC):
    """A network, whatever runs it. A text's logits are the mean of its windows'."""

    def __init__(self, tokenizer: AnyTokenizer, size: int, classes: int) -> None:
        self.tokenizer, self._size, self._classes = tokenizer, size, classes

    @abstractmethod
    def run(self, windows: Sequence[Window]) -> Iterable[tuple[Sequence[Window], NDArray[np.float32]]]:
        """Batches of the windows, in any order, each with its logits."""

    def words(self, text: str) -> list[str]:
        return self.tokenizer.words(self.tokenizer.clean(text))

    def logits(self, texts: Sequence[str]) -> Floats:
        return self.combine(self.windows(texts), len(texts))

    def combine(self, windows: Sequence[Window], texts: int) -> Floats:
        logits = np.zeros((texts, self._classes))
        for batch, found in self.run(windows):
            np.add.at(logits, [window.text for window in batch], found * [[window.share] for window in batch])
        return logits

    def windows(self, texts: Sequence[str]) -> list[Window]:
        return cut_into_windows(self.tokenizer, texts, self._size)


def cut_into_windows(tokenizer: AnyTokenizer, texts: Sequence[str], size: int) -> list[Window]:
    """Equal windows that cover each text."""
    opening, closing = _frame(tokenizer)
    room = size - opening.shape[1] - closing.shape[1]
    windows = []
    for number, (ids, tok_id) in enumerate(tokenizer.encode_each(list(map(tokenizer.clean, texts)))):
        text, parts = np.stack([ids, tok_id, np.full_like(ids, SEGMENT_A)]), -(-len(ids) // room)
        for start, stop in pairwise(len(ids) * part // parts for part in range(parts + 1)):
            rows = np.concatenate([opening, text[:, start:stop], closing], 1)
            windows.append(Window(number, (stop - start) / len(ids), rows))
    return windows


def collate(windows: Sequence[Window], length: int) -> list[Ints]:
    """The fields of the encoder's `Sequences`, padded to this length."""
    real_BL = np.arange(length) < np.array([[window.rows.shape[1]] for window in windows])
    rows = np.zeros((3, *real_BL.shape), np.int64)
    rows[:, real_BL] = np.concatenate([window.rows for window in windows], 1)
    return [*rows, np.where(real_BL, 0, UNSEEN), np.ones(len(windows), np.int64)]


def longest(windows: Iterable[Window]) -> int:
    return max(int(window.rows.shape[1]) for window in windows)


def batches_by_length(windows: Sequence[Window], tokens: int) -> Iterator[list[Window]]:
    """For prediction: neighbours in length, up to a number of tokens."""
    ordered = sorted(windows, key=lambda window: window.rows.shape[1], reverse=True)
    start = 0
    while start < len(ordered):
        rows = max(1, tokens // ordered[start].rows.shape[1])
        yield ordered[start : start + rows]
        start += rows


def shuffled_batches(windows: Sequence[Window], size: int, rng: np.random.Generator) -> list[list[Window]]:
    """For training: random, but of similar lengths, so that little is padding."""
    blurred_length = np.array([window.rows.shape[1] for window in windows]) * rng.uniform(0.97, 1.03, len(windows))
    batches = np.split(blurred_length.argsort(), range(size, len(windows), size))
    return [[windows[index] for index in batches[place]] for place in rng.permutation(len(batches))]


def in_parts(batch: Sequence[Window], tokens: int) -> list[Sequence[Window]]:
    """Halved until each part is within a number of tokens. Few shapes result, and each costs oneDNN a compilation."""
    if len(batch) == 1 or len(batch) * longest(batch) <= tokens:
        return [batch]
    return in_parts(batch[: len(batch) // 2], tokens) + in_parts(batch[len(batch) // 2 :], tokens)


def _frame(tokenizer: AnyTokenizer) -> tuple[Ints, Ints]:
    """`text <sep> <cls>` for an XLNet, `<cls> text <sep>` for a BERT, and the bare text for word vectors."""
    nothing = np.empty((3, 0), np.int64)
    if isinstance(tokenizer, WordTokenizer):
        return nothing, nothing
    special = tokenizer.vocabulary.special
    sep = np.c_[[special.sep, CONTROL_TOK_ID, SEGMENT_A]]
    if special.cls_first:
        return np.c_[[special.cls, CONTROL_TOK_ID, SEGMENT_A]], sep
    return nothing, np.c_[sep, [special.cls, CONTROL_TOK_ID, SEGMENT_CLS]]
