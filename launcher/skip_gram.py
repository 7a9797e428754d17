"""word2vec's skip-gram with negative sampling, as batched matrix products.

gensim takes one pair of words at a time, and gives the same vectors twice only on one thread. Here each block of words
meets itself for its positive pairs, and another block for its negative ones.

Shapes: N words of the text, W distinct words, D dimensions, G blocks of L words.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from cwsxlnet.launcher.spawning import progress
from cwsxlnet.model.hardware import has_native_bf16
from cwsxlnet.shards.format import Ints

_BLOCK_WORDS, _BATCH_BLOCKS = 32, 128
_WINDOW = 16  # a wide one groups words by topic and tone, which is what a classifier asks about
_NEGATIVES = 5
_COMMON = 300  # words that occur more often are thinned out
_RATE, _FIRST_SQUARES = 0.25, 0.1  # of Adagrad, which tames a word that a batch holds many times


def skip_gram(
    word_N: Ints, document_N: Ints, dimensions: int, passes: int, seed: int, give_up: Callable[[], bool]
) -> Tensor:
    """A vector of length 1 for each word, which are numbered from 0."""
    rng, count_W = np.random.default_rng(seed), np.bincount(word_N)
    chance_N = (np.sqrt(_COMMON / count_W) + _COMMON / count_W).astype(np.float32)[word_N]
    # As the centre of a pair, and as its context.
    vector_2WD: Tensor = (
        torch.from_numpy(rng.standard_normal((2, len(count_W), dimensions), np.float32)) * 0.1 / dimensions**0.5
    )
    squares_2W = torch.full(vector_2WD.shape[:2], _FIRST_SQUARES)

    with progress("Learning word vectors", passes, 0) as advance:
        for done in range(passes):
            kept = np.flatnonzero(rng.random(len(word_N), np.float32) < chance_N)
            kept_GL = rng.permutation(kept[len(kept) % _BLOCK_WORDS :].reshape(-1, _BLOCK_WORDS))
            word_GL, document_GL = (torch.from_numpy(array[kept_GL]).long() for array in (word_N, document_N))
            for first in range(0, len(word_GL), _BATCH_BLOCKS):
                if give_up():
                    return vector_2WD[0]
                batch = slice(first, first + _BATCH_BLOCKS)
                rate = _RATE * (1 - (done + first / len(word_GL)) / passes)
                _step(vector_2WD, squares_2W, word_GL[batch], document_GL[batch], rate)
            advance()
    vector_WD = vector_2WD.sum(0)
    return normalize(vector_WD - vector_WD.mean(0))


def _step(vector_2WD: Tensor, squares_2W: Tensor, word_GL: Tensor, document_GL: Tensor, rate: float) -> None:
    words, dtype = word_GL.flatten(), torch.bfloat16 if has_native_bf16(word_GL.device) else torch.float32
    centre_GLD, context_GLD = (
        table.index_select(0, words).unflatten(0, word_GL.shape).to(dtype) for table in vector_2WD
    )
    uphill = gradients(centre_GLD, context_GLD, pair_weights(document_GL))
    for vector_WD, squares_W, uphill_GLD in zip(vector_2WD, squares_2W, uphill, strict=True):
        uphill_ND = uphill_GLD.flatten(0, 1).float()
        squares_W.index_add_(0, words, uphill_ND.norm(dim=1).square() / uphill_ND.shape[1])
        vector_WD.index_add_(0, words, uphill_ND.mul_(rate * squares_W[words, None].rsqrt()))


def pair_weights(document_GL: Tensor) -> Tensor:
    """They fall with distance, as word2vec's windows of random width do on average."""
    place_L = torch.arange(document_GL.shape[1])
    distance_LL = (place_L[:, None] - place_L).abs()
    near_LL = (1 - distance_LL / _WINDOW).clamp(min=0) * (distance_LL > 0)
    return near_LL * (document_GL[:, :, None] == document_GL[:, None, :])


def gradients(centre_GLD: Tensor, context_GLD: Tensor, weight_GLL: Tensor) -> tuple[Tensor, Tensor]:
    """Of the weighted sum of log σ(centre · context), plus that of log σ(−centre · stranger)."""
    stranger_GLD = context_GLD.roll(1, 0)
    stranger_weight_GL1 = weight_GLL.sum(2, keepdim=True) * _NEGATIVES / weight_GLL.shape[2]
    pull_GLL = (torch.sigmoid(-(centre_GLD @ context_GLD.mT)) * weight_GLL).to(centre_GLD.dtype)
    push_GLL = (torch.sigmoid(centre_GLD @ stranger_GLD.mT) * stranger_weight_GL1).to(centre_GLD.dtype)
    for_centre_GLD = pull_GLL @ context_GLD - push_GLL @ stranger_GLD
    for_context_GLD = pull_GLL.mT @ centre_GLD - (push_GLL.mT @ centre_GLD).roll(-1, 0)
    return for_centre_GLD, for_context_GLD
