"""A classifier's network in PyTorch."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from cwsxlnet.configs.settings import Settings
from cwsxlnet.files.saved import Saved
from cwsxlnet.model.encoder import Sequences
from cwsxlnet.model.hardware import best_device
from cwsxlnet.model.heads import ClassifierNetwork
from cwsxlnet.model.weights import assign, load_tensors
from cwsxlnet.model.word_network import WordNetwork
from cwsxlnet.preprocess.words import WordTokenizer
from cwsxlnet.sentiment.serving.windows import (
    AnyTokenizer,
    Window,
    WindowScorer,
    batches_by_length,
    collate,
    longest,
    open_tokenizer,
)

_TOKENS_PER_BATCH = {"cpu": 2_048, "cuda": 32_768}


class NetworkScorer(WindowScorer):
    network: ClassifierNetwork | WordNetwork

    def __init__(self, tokenizer: AnyTokenizer, settings: Settings, classes: int, device: torch.device) -> None:
        """With random weights."""
        super().__init__(tokenizer, settings.finetune.window, classes)
        self.settings, self.device = settings, device
        if isinstance(tokenizer, WordTokenizer):
            self.network = WordNetwork(settings.finetune, tokenizer.unknown + 1, settings.word2vec.dimensions, classes)
        else:
            self.network = ClassifierNetwork(settings.model, settings.finetune, len(tokenizer.vocabulary), classes)
        self.network.to(device)

    @classmethod
    def load(cls, saved: Saved, device: str | torch.device | None) -> "NetworkScorer":
        tokenizer, classes = open_tokenizer(saved.folder), len(saved.manifest["labels"])
        with torch.random.fork_rng([]):  # the caller's random numbers are not ours to use up
            scorer = cls(tokenizer, saved.settings, classes, torch.device(device or best_device()))
        assign(scorer.network, load_tensors(saved.file()))
        return scorer

    def inputs(self, windows: Sequence[Window]) -> Sequences:
        # Each distinct shape costs oneDNN a compilation, so lengths are rounded up, by an eighth at most.
        length = longest(windows)
        step = max(2, 1 << max(0, length.bit_length() - 4))
        arrays = collate(windows, min(-(-length // step) * step, self.settings.finetune.window))
        return Sequences(*(torch.from_numpy(array).to(self.device) for array in arrays))

    @torch.inference_mode()
    def run(self, windows: Sequence[Window]) -> Iterator[tuple[Sequence[Window], NDArray[np.float32]]]:
        self.network.eval()
        for batch in batches_by_length(windows, _TOKENS_PER_BATCH.get(self.device.type, 2_048)):
            yield batch, self.network(self.inputs(batch)).cpu().numpy()
