"""Texts as the classifier reads them: `text <sep> <cls>`, a long text in several windows, in padded batches."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from more_itertools import constrained_batches

from cwsxlnet.configs.tokens import CONTROL_TOK_ID, SEGMENT_A, SEGMENT_CLS, SpecialIds
from cwsxlnet.model.attention.pattern import UNSEEN
from cwsxlnet.model.encoder import Sequences
from cwsxlnet.preprocess.tokenizer import Tokenizer
from cwsxlnet.shards.format import Ints

_CLOSING = 2  # <sep> <cls>
_CHARACTERS_AT_ONCE = 200_000


class Window(NamedTuple):
    text: int  # which one it is part of
    share: float  # of that text's tokens
    ids: Ints
    tok_id: Ints


def cut_into_windows(tokenizer: Tokenizer, texts: Sequence[str], size: int) -> list[Window]:
    """Equal windows that cover each text. A text with nothing in it has none."""
    windows = []
    numbered = ((number, cleaned) for number, text in enumerate(texts) if (cleaned := tokenizer.clean(text)))
    for batch in constrained_batches(numbered, _CHARACTERS_AT_ONCE, get_len=lambda pair: len(pair[1]), strict=False):
        sample = tokenizer.encode([text for _, text in batch])
        for (number, _), document in zip(batch, sample.each_document(), strict=True):
            length = document.stop - document.start - 1  # without its <eod>
            parts = -(-length // (size - _CLOSING))
            for start, stop in pairwise(document.start + length * part // parts for part in range(parts + 1)):
                windows.append(
                    Window(number, (stop - start) / length, sample.ids[start:stop], sample.tok_id[start:stop])
                )
    return windows


def collate(windows: Sequence[Window], special: SpecialIds, device: torch.device) -> Sequences:
    length_B1 = np.array([[len(window.ids)] for window in windows])
    column_L = np.arange(_padded(int(length_B1.max()) + _CLOSING))
    is_text, is_sep, is_cls = column_L < length_B1, column_L == length_B1, column_L == length_B1 + 1

    ids_BL = np.select([is_sep, is_cls], [special.sep, special.cls], special.pad)
    ids_BL[is_text] = np.concatenate([window.ids for window in windows])
    tok_id_BL = np.full_like(ids_BL, CONTROL_TOK_ID)
    tok_id_BL[is_text] = np.concatenate([window.tok_id for window in windows])
    segment_BL = np.where(is_cls, SEGMENT_CLS, SEGMENT_A)
    rank_BL = np.where(column_L < length_B1 + _CLOSING, 0, UNSEEN)
    arrays = (ids_BL, tok_id_BL, segment_BL, rank_BL, np.ones(len(windows), int))
    return Sequences(*(torch.from_numpy(array).to(device) for array in arrays))


def batches_by_length(windows: Sequence[Window], tokens: int) -> Iterator[list[Window]]:
    """For prediction: neighbours in length, up to a number of tokens."""
    ordered = sorted(windows, key=lambda window: len(window.ids), reverse=True)
    start = 0
    while start < len(ordered):
        rows = max(1, tokens // (len(ordered[start].ids) + _CLOSING))
        yield ordered[start : start + rows]
        start += rows


def shuffled_batches(windows: Sequence[Window], size: int, rng: np.random.Generator) -> list[list[Window]]:
    """For training: random, but of similar lengths, so that little is padding."""
    blurred_length = np.array([len(window.ids) for window in windows]) * rng.uniform(0.9, 1.1, len(windows))
    batches = np.split(blurred_length.argsort(), range(size, len(windows), size))
    return [[windows[index] for index in batches[place]] for place in rng.permutation(len(batches))]


def _padded(length: int) -> int:
    """Up to an eighth longer. Each distinct shape costs oneDNN a compilation, so there should be few."""
    step = max(8, 1 << max(0, length.bit_length() - 4))
    return -(-length // step) * step
