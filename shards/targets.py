"""Which tokens to predict, and in what order: for one half of every row at once.

Randomness comes in as uniform numbers, a row of them for each lane, so that rows can't affect each other.
Shapes: B rows, L tokens of the half, S spans, N words.
"""

import numpy as np
from numpy.typing import NDArray

from cwsxlnet.configs.settings import DataSettings
from cwsxlnet.shards.format import Ints

Uniform = NDArray[np.float64]

MAX_SPAN_WORDS = 5
_SPAN_ODDS = 1 / np.arange(1, MAX_SPAN_WORDS + 1)
_SPAN_THRESHOLDS = np.cumsum(_SPAN_ODDS / _SPAN_ODDS.sum())[:-1]


def span_draws(length: int, data: DataSettings) -> int:
    """How many uniform numbers `choose_targets` needs for a row: three for each span that could fit."""
    return 3 * (length // (data.mask_alpha // data.mask_beta) + 1)


def choose_targets(
    tok_id_BL: Ints, word_length_BL: Ints, budget: int, data: DataSettings, uniform: Uniform
) -> NDArray[np.bool_]:
    """Spans of whole words, at most `budget` tokens in all."""
    rows = np.arange(len(tok_id_BL))[:, None]
    length_BN, start_BN = _whole_words(tok_id_BL, word_length_BL)

    # Each span of n words lies somewhere in its own stretch of n · alpha / beta words.
    for_size_BS, for_gap_BS, for_priority_BS = np.split(uniform, 3, 1)
    size_BS = 1 + _SPAN_THRESHOLDS.searchsorted(for_size_BS)
    stretch_BS = size_BS * data.mask_alpha // data.mask_beta
    stretch_start_BS = stretch_BS.cumsum(1) - stretch_BS
    gap_BS = np.ceil(for_gap_BS * (stretch_BS - size_BS)).astype(int)
    first_BS = stretch_start_BS + gap_BS

    # Spans claim the budget in random order, so that it doesn't always run out at the end of the half.
    order_BS = for_priority_BS.argsort(1)
    within = np.arange(MAX_SPAN_WORDS)
    nowhere = length_BN.shape[1] - 1  # a word of no length
    in_span = within < size_BS[rows, order_BS, None]
    word = np.where(in_span, first_BS[rows, order_BS, None] + within, nowhere)
    word = word.reshape(len(rows), -1).clip(max=nowhere)
    cost = length_BN[rows, word]
    cost[cost > budget] = 0
    row, pick = np.nonzero((cost > 0) & (cost.cumsum(1) <= budget))

    # A running sum over +1 at each chosen word's start, and −1 after its end, marks its tokens.
    start = start_BN[row, word[row, pick]]
    edges = np.zeros((len(rows), tok_id_BL.shape[1] + 1), np.int8)
    edges[row, start] = 1
    edges[row, start + cost[row, pick]] -= 1
    return edges[:, :-1].cumsum(1, dtype=np.int8) > 0


def places(uniform_BL: Uniform, perm_size: int) -> Ints:
    """Each position's place in a factorisation order, shuffled within blocks of `perm_size`."""
    block_L = np.arange(uniform_BL.shape[1]) // perm_size
    return (block_L + uniform_BL).argsort(1)


def _whole_words(tok_id_BL: Ints, word_length_BL: Ints) -> tuple[Ints, Ints]:
    """The lengths and starts of the words that no edge has cut, followed by at least one zero."""
    rows, length = tok_id_BL.shape
    starts_BL = np.ones((rows, length), bool)
    starts_BL[:, 1:] = tok_id_BL[:, 1:] != tok_id_BL[:, :-1]
    start = np.flatnonzero(starts_BL)
    run = np.diff(start, append=rows * length)
    whole = (run == word_length_BL.ravel()[start]) & (tok_id_BL.ravel()[start] > 0)

    row, column = np.divmod(start[whole], length)
    counts_B = np.bincount(row, minlength=rows)
    filled_BN = np.arange(counts_B.max() + 1) < counts_B[:, None]
    length_BN, start_BN = np.zeros((2, *filled_BN.shape), np.int32)
    length_BN[filled_BN], start_BN[filled_BN] = run[whole], column
    return length_BN, start_BN
