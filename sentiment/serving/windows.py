"""Texts as a network reads them: framed by control tokens, a long text in several windows, in padded batches."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cwsxlnet.configs.tokens import CONTROL_TOK_ID, SEGMENT_A, UNSEEN
from cwsxlnet.files.folders import TOKENIZER, read_manifest
from cwsxlnet.preprocess.tokenizer import Tokenizer
from cwsxlnet.preprocess.tokenizer_protocol import AnyTokenizer, Control
from cwsxlnet.preprocess.words import WordTokenizer
from cwsxlnet.shards.format import Ints

Floats = NDArray[np.float64]


class Window(NamedTuple):
    text: int  # which one it is part of
    share: float  # of that text's tokens
    rows: Ints  # ids, tok_id and segment ids

    @property
    def length(self) -> int:
        return int(self.rows.shape[1])


class Batch(NamedTuple):
    """The encoder's `Sequences`, before they become tensors. Shapes: B windows, padded on the right to L tokens."""

    ids_BL: Ints
    tok_id_BL: Ints
    segment_BL: Ints
    rank_BL: Ints
    direction_B: Ints


def open_tokenizer(owner: Path) -> AnyTokenizer:
    """Read in full, so that the folder may be replaced while we serve."""
    is_of_words = read_manifest(owner / TOKENIZER)["kind"] == "word tokenizer"
    return WordTokenizer.of(owner) if is_of_words else Tokenizer.portable(owner)


class WindowScorer(ABC):
    """A network, whatever runs it. A text's logits are the mean of its windows'."""

    def __init__(self, tokenizer: AnyTokenizer, size: int, outputs: int) -> None:
        self.tokenizer, self.size, self.outputs = tokenizer, size, outputs

    @abstractmethod
    def run(self, windows: Sequence[Window]) -> Iterable[tuple[Sequence[Window], NDArray[np.float32]]]:
        """Batches of the windows, in any order, each with its logits."""

    def clean(self, text: str) -> str:
        return self.tokenizer.clean(text)

    def words(self, text: str) -> list[str]:
        return self.tokenizer.words(self.clean(text))

    def logits(self, texts: Sequence[str]) -> Floats:
        return self.combine(self.windows(texts), len(texts))

    def combine(self, windows: Sequence[Window], texts: int) -> Floats:
        logits = np.zeros((texts, self.outputs))
        for batch, found in self.run(windows):
            shares = np.array([window.share for window in batch])
            np.add.at(logits, [window.text for window in batch], found * shares[:, None])
        return logits

    def windows(self, texts: Sequence[str]) -> list[Window]:
        return cut_into_windows(self.tokenizer, texts, self.size)


def cut_into_windows(tokenizer: AnyTokenizer, texts: Sequence[str], size: int) -> list[Window]:
    """Equal windows that cover each text."""
    opening, closing = _rows_of(tokenizer.frame.opening), _rows_of(tokenizer.frame.closing)
    room = size - opening.shape[1] - closing.shape[1]
    windows = []
    for number, tokens in enumerate(tokenizer.encode_each(list(map(tokenizer.clean, texts)))):
        text = np.stack([tokens.ids, tokens.tok_id, np.full_like(tokens.ids, SEGMENT_A)])
        length = len(tokens.ids)
        parts = math.ceil(length / room)
        for start, stop in pairwise(length * part // parts for part in range(parts + 1)):
            rows = np.concatenate([opening, text[:, start:stop], closing], 1)
            windows.append(Window(number, (stop - start) / length, rows))
    return windows


def collate(windows: Sequence[Window], length: int) -> Batch:
    """Padded to this length."""
    real_BL = np.arange(length) < np.array([[window.length] for window in windows])
    rows = np.zeros((3, *real_BL.shape), np.int64)
    rows[:, real_BL] = np.concatenate([window.rows for window in windows], 1)
    ids_BL, tok_id_BL, segment_BL = rows
    rank_BL = np.where(real_BL, 0, UNSEEN)
    return Batch(ids_BL, tok_id_BL, segment_BL, rank_BL, direction_B=np.ones(len(windows), np.int64))


def longest(windows: Iterable[Window]) -> int:
    return max(window.length for window in windows)


def shuffled_batches(windows: Sequence[Window], size: int, rng: np.random.Generator) -> list[list[Window]]:
    """For training: random, but of similar lengths, so that little is padding."""
    blurred_length = np.array([window.length for window in windows]) * rng.uniform(0.97, 1.03, len(windows))
    batches = np.split(blurred_length.argsort(), range(size, len(windows), size))
    return [[windows[index] for index in batches[place].tolist()] for place in rng.permutation(len(batches))]


def in_parts(batch: Sequence[Window], tokens: int) -> list[Sequence[Window]]:
    """Halved until each part is within a number of tokens. Few shapes result, and each costs oneDNN a compilation."""
    if len(batch) == 1 or len(batch) * longest(batch) <= tokens:
        return [batch]
    half = len(batch) // 2
    return in_parts(batch[:half], tokens) + in_parts(batch[half:], tokens)


def _rows_of(controls: Sequence[Control]) -> Ints:
    columns = [(control.id, CONTROL_TOK_ID, control.segment) for control in controls]
    return np.array(columns, np.int64).reshape(-1, 3).T
