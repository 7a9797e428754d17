"""A classifier's network in PyTorch."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, get_args

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cwsxlnet.configs.settings import EncoderHead, Settings
from cwsxlnet.files.saved import Saved
from cwsxlnet.model.encoder import Sequences
from cwsxlnet.model.heads import ClassifierNetwork
from cwsxlnet.model.seeding import seeded
from cwsxlnet.model.weights import assign, load_tensors, weights_of
from cwsxlnet.model.word_network import WordNetwork
from cwsxlnet.preprocess.tokenizer_protocol import AnyTokenizer
from cwsxlnet.sentiment.serving.passes import Passes, find_device, tokens_that_fit, working_on
from cwsxlnet.sentiment.serving.windows import Window, WindowScorer, collate, longest, open_tokenizer

Device = str | torch.device | None  # None is the best that the machine has

_TOKENS_ON_A_CPU = 2_048
_MOST_TOKENS_ON_A_GPU = 32_768  # a larger pass mixes more lengths, and so holds more padding


class NetworkScorer(WindowScorer):
    network: ClassifierNetwork | WordNetwork

    def __init__(self, tokenizer: AnyTokenizer, settings: Settings, outputs: int, device: Device) -> None:
        """With the random weights that `finetune.seed` gives."""
        super().__init__(tokenizer, settings.finetune.window, outputs)
        self.settings, self._asked, self.device = settings, device, find_device(device)
        finetune, vocab_size = settings.finetune, tokenizer.vocab_size
        with seeded(finetune.seed, torch.device("cpu")):
            if finetune.head in get_args(EncoderHead):
                self.network = ClassifierNetwork(settings.model, finetune, vocab_size, outputs)
            else:
                self.network = WordNetwork(finetune, vocab_size, settings.word2vec.dimensions, outputs)
        with working_on(self.device):
            self.network.to(self.device)

    @classmethod
    def untrained(cls, owner: Saved, settings: Settings, outputs: int, device: Device) -> "NetworkScorer":
        """With the tokenizer of a saved folder."""
        with seeded(0, torch.device("cpu")):  # a neural segmenter is also built with random weights at first
            return cls(open_tokenizer(owner.folder), settings, outputs, device)

    @classmethod
    def load(cls, saved: Saved, device: Device) -> "NetworkScorer":
        scorer = cls.untrained(saved, saved.settings, len(saved.manifest["labels"]), device)
        assign(scorer.network, load_tensors(saved.file()))
        return scorer

    def __reduce__(self) -> tuple[Callable[..., "NetworkScorer"], tuple[Any, ...]]:
        """As arrays, because a pickled tensor remembers its GPU, and between processes travels as shared memory."""
        weights = {name: tensor.numpy(force=True) for name, tensor in weights_of(self.network).items()}
        return _unpickled, (self.tokenizer, self.settings, self.outputs, self._asked, weights)

    def inputs(self, windows: Sequence[Window]) -> Sequences:
        batch = collate(windows, min(_rounded_up(longest(windows)), self.size))
        return Sequences(**{name: self.tensor(array) for name, array in batch._asdict().items()})

    def tensor(self, array: NDArray[Any]) -> Tensor:
        # A blocking copy would wait for the GPU. CUDA has taken what it needs from the array when this returns.
        return torch.from_numpy(array).to(self.device, non_blocking=self.device.type == "cuda")

    @torch.inference_mode()
    def run(self, windows: Sequence[Window]) -> list[tuple[Sequence[Window], NDArray[np.float32]]]:
        self.network.eval()
        ordered = sorted(windows, key=lambda window: window.length, reverse=True)
        found, done = [], 0
        with working_on(self.device):
            while done < len(ordered):
                rows = max(1, self.passes.tokens // ordered[done].length)
                batch = ordered[done : done + rows]
                logits_BC = self.passes.attempt(self._logits, batch)
                if logits_BC is not None:
                    found.append((batch, logits_BC))
                    done += rows
            # Fetched only now, so that a GPU works while the next batch is put together.
            return [(batch, logits_BC.cpu().numpy()) for batch, logits_BC in found]

    @cached_property
    def passes(self) -> Passes:
        if self.device.type != "cuda":
            return Passes(_TOKENS_ON_A_CPU)
        fitting = tokens_that_fit(self.device, self.network.values_per_token(self.size) * torch.float32.itemsize)
        return Passes(min(fitting, _MOST_TOKENS_ON_A_GPU))

    def _logits(self, windows: Sequence[Window]) -> Tensor:
        logits_BC: Tensor = self.network(self.inputs(windows))
        return logits_BC


def _rounded_up(length: int) -> int:
    """By an eighth at most, to a multiple of a power of 2. Each distinct shape costs oneDNN a compilation."""
    step = 2 ** max(1, length.bit_length() - 4)
    return int(math.ceil(length / step) * step)


def _unpickled(
    tokenizer: AnyTokenizer, settings: Settings, outputs: int, device: Device, weights: Mapping[str, NDArray[Any]]
) -> NetworkScorer:
    asked = torch.device(device or "cpu")
    is_missing = asked.type == "cuda" and (asked.index or 0) >= torch.cuda.device_count()
    scorer = NetworkScorer(tokenizer, settings, outputs, None if is_missing else device)
    assign(scorer.network, {name: torch.tensor(array) for name, array in weights.items()})
    return scorer
