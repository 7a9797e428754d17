"""What a new model can be told before its first step: how common each token is, and what each word means."""

import logging
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from cwsxlnet.configs.settings import Settings
from cwsxlnet.launcher.word_table import WordTable, learn_word_table
from cwsxlnet.model.language_model import LanguageModel
from cwsxlnet.shards.excerpt import excerpt
from cwsxlnet.shards.mixture import Mixture

log = logging.getLogger(__name__)

_TOKENS_COUNTED = 4_000_000
_RANDOM_SHARE = 0.5  # of a token's embedding, which keeps the tokens of one word apart


class HeadStart(NamedTuple):
    logits_V: Tensor | None = None
    words: WordTable | None = None

    @torch.no_grad()
    def give(self, model: LanguageModel) -> None:
        """To a model that has its random weights."""
        encoder = model.encoder
        if self.logits_V is not None:
            model.decoder.bias.copy_(self.logits_V)
        if self.words and encoder.words:
            encoder.words.fill(self.words.key_W, self.words.vector_WD)
            # A hidden or unknown word then still has something of its meaning, from its tokens.
            encoder.embedding.weight.mul_(_RANDOM_SHARE).add_(encoder.words.projection(self.words.token_VD))


def learn_head_start(text: Mixture, vocab_size: int, settings: Settings, give_up: Callable[[], bool]) -> HeadStart:
    """Time and memory are bounded, however long the text is. Once `give_up` says so, the result is of no use."""
    train, start = settings.train, HeadStart()
    if train.unigram_bias:
        counts = np.ones(vocab_size)
        for ids, _ in excerpt(text, _TOKENS_COUNTED, train.seed):
            counts += np.bincount(ids, minlength=vocab_size)
        logits = np.log(counts)
        # Softmax ignores the level, and bf16 is finest near 0.
        start = start._replace(logits_V=torch.from_numpy(logits - np.average(logits, weights=counts)))
    if settings.model.word_dimensions:
        words = learn_word_table(text, vocab_size, settings, give_up)
        log.info("Learned vectors for %d words.", len(words.key_W))
        start = start._replace(words=words)
    return start
