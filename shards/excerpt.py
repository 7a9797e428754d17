"""A bounded part of the training text, drawn from all over it."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import numpy as np

from cwsxlnet.files.storage import PARALLEL_READS
from cwsxlnet.shards.format import Ints
from cwsxlnet.shards.mixture import Mixture
from cwsxlnet.shards.stream import ID, TOK_ID, Stream

_RUN_TOKENS = 2**19
_SHUFFLE = 3  # keeps this use of the seed apart from the lanes' and the mixture's


def excerpt(text: Mixture, tokens: int, seed: int) -> Iterator[tuple[Ints, Ints]]:
    """Runs of (ids, tok_id), mixed as in training: this many tokens in all, or as many as the sets hold."""
    left = min(tokens, sum(split.tokens for split in text.splits))
    with ThreadPoolExecutor(PARALLEL_READS) as readers:
        for epoch in count():
            pieces = text.pieces(seed, epoch)
            held = 2 * int(_RUN_TOKENS / pieces.length.mean() + 2)
            stream = Stream(text.splits, pieces, np.random.default_rng([seed, _SHUFFLE, epoch]), held)
            wanted = min(left, stream.tokens)
            for start in range(0, wanted, _RUN_TOKENS):
                columns = np.empty((4, min(_RUN_TOKENS, wanted - start)), np.int32)
                stream.expect(start, start + columns.shape[1], readers)
                stream.read(start, columns)
                yield columns[ID].copy(), columns[TOK_ID].copy()
            left -= wanted
            if not left:
                return
