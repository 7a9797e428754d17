"""The encoder's table of words, learned from the shards' own ids and `tok_id`.

Shapes: T tokens, N words of the text, W distinct words that get a vector, D dimensions, V the vocabulary.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import normalize

from cwsxlnet.configs.settings import Settings
from cwsxlnet.configs.tokens import CONTROL_TOK_ID
from cwsxlnet.launcher.skip_gram import skip_gram
from cwsxlnet.model.word_vectors import word_keys
from cwsxlnet.shards.excerpt import excerpt
from cwsxlnet.shards.format import Ints
from cwsxlnet.shards.mixture import Mixture

MOST_PASSES = 20
_MOST_TOKENS_HELD = 60_000_000  # they take about 2 GiB
_TOKENS_FOR_SPELLING = 4_000_000
_MIN_COUNT = 5


class WordTable(NamedTuple):
    key_W: Tensor
    vector_WD: Tensor  # each of length 1
    token_VD: Tensor  # the direction of the words that each token occurs in; zeros if there are none


def learn_word_table(text: Mixture, vocab_size: int, settings: Settings, give_up: Callable[[], bool]) -> WordTable:
    train, dimensions = settings.train, settings.model.word_dimensions
    tokens = min(train.word_tokens, _MOST_TOKENS_HELD, sum(split.tokens for split in text.splits))
    key_N, document_N = _words(excerpt(text, tokens, train.seed))
    key_W = _commonest(key_N, train.max_words)
    if len(key_W) < 2:
        return WordTable(
            torch.zeros(0, dtype=torch.int64), torch.zeros(0, dimensions), torch.zeros(vocab_size, dimensions)
        )

    row_N = _rows(key_W, key_N)
    known_N, passes = row_N >= 0, min(MOST_PASSES, round(train.word_tokens / tokens))
    vector_WD = skip_gram(row_N[known_N], document_N[known_N], dimensions, passes, train.seed, give_up)
    spelling_VW = _spellings(excerpt(text, _TOKENS_FOR_SPELLING, train.seed), key_W, vocab_size)
    token_VD = torch.from_numpy(spelling_VW.sqrt() @ vector_WD.numpy())
    return WordTable(torch.from_numpy(key_W), vector_WD, normalize(token_VD))


def _words(runs: Iterable[tuple[Ints, Ints]]) -> tuple[Ints, Ints]:
    """The key of each, and the number of its document."""
    keys, ends = [], []
    for ids_T, tok_id_T in runs:
        opens_T = np.diff(tok_id_T, prepend=0) != 0
        keys.append(_keys(ids_T, tok_id_T)[opens_T])
        ends.append(tok_id_T[opens_T] == CONTROL_TOK_ID)
    return np.concatenate(keys), np.concatenate(ends).cumsum(dtype=np.int32)


def _spellings(runs: Iterable[tuple[Ints, Ints]], key_W: Ints, vocab_size: int) -> sparse.csr_array:
    """How often each token occurs in each word."""
    counts_VW = sparse.csr_array((vocab_size, len(key_W)), dtype=np.float32)
    for ids_T, tok_id_T in runs:
        row_T = _rows(key_W, _keys(ids_T, tok_id_T))
        pairs = ids_T[row_T >= 0], row_T[row_T >= 0]
        counts_VW += sparse.csr_array((np.ones(len(pairs[0]), np.float32), pairs), shape=counts_VW.shape)
    return counts_VW


def _keys(ids_T: Ints, tok_id_T: Ints) -> Ints:
    return word_keys(torch.from_numpy(ids_T).long()[None], torch.from_numpy(tok_id_T).long()[None])[0].numpy()


def _commonest(key_N: Ints, most: int) -> Ints:
    """Their keys, ascending."""
    keys, counts = np.unique(key_N[key_N > 0], return_counts=True)
    kept = np.sort(np.argsort(-counts, kind="stable")[:most])
    return keys[kept[counts[kept] >= _MIN_COUNT]]


def _rows(key_W: Ints, keys: Ints) -> Ints:
    """−1 where a word has none."""
    rows = key_W.searchsorted(keys).clip(max=len(key_W) - 1)
    return np.where(key_W[rows] == keys, rows, -1).astype(np.int32)
