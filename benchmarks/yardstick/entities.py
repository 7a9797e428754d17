"""A linear tagger on the encoder's states. Tag 0 is outside, 2k + 1 opens an entity of kind k, and 2k + 2 goes on."""

import json
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from more_itertools import chunked
from numpy.typing import NDArray
from torch import Tensor, nn

from benchmarks.yardstick.tasks import Marks
from cwsxlnet.configs.settings import Settings
from cwsxlnet.files.saved import Saved
from cwsxlnet.model.encoder import Encoder, Sequences
from cwsxlnet.model.hardware import best_device
from cwsxlnet.model.optimization import finetuning_groups, set_rates, warm_up_and_decay
from cwsxlnet.model.weights import assign, load_tensors
from cwsxlnet.sentiment.serving.windows import (
    Window,
    collate,
    cut_into_windows,
    longest,
    open_tokenizer,
    shuffled_batches,
)
from cwsxlnet.sentiment.training.fitting import training_dtype

EPOCHS, BATCH_SIZE = 3, 32
_NO_TAG = -100
_WHOLE = 10_000  # tokens, so that each sentence is one window
Span = tuple[int, int, str]


class Sentence(NamedTuple):
    window: Window
    offsets: NDArray[np.int64]  # of each token in the text, as start and stop
    spans: set[Span]


class Tagger(nn.Module):
    def __init__(self, model: Saved, settings: Settings, train: Path) -> None:
        super().__init__()
        self.tokenizer, self.settings, self.device = open_tokenizer(model.folder), settings.finetune, best_device()
        self.sentences = self.read(train)
        self.kinds = sorted({kind for sentence in self.sentences for _, _, kind in sentence.spans})
        self.encoder = Encoder(settings.model, self.tokenizer.vocab_size)
        self.head = nn.Linear(settings.model.d_model, 1 + 2 * len(self.kinds))
        assign(self.encoder, load_tensors(model.file()), "encoder")
        for parameter in self.head.parameters():
            nn.init.zeros_(parameter)
        self.to(self.device)

    def read(self, file: Path) -> list[Sentence]:
        rows = [json.loads(line) for line in file.read_text("utf-8").splitlines()]
        windows = cut_into_windows(self.tokenizer, [row["text"] for row in rows], _WHOLE)
        return [
            Sentence(window, self.tokenizer.offsets(row["text"]), set(map(tuple, row["spans"])))
            for row, window in zip(rows, windows, strict=True)
        ]

    def forward(self, windows: list[Window]) -> Tensor:
        """The logits of each token of the text, and then of whatever follows it."""
        batch = collate(windows, 8 * math.ceil(longest(windows) / 8))
        sequences = Sequences(
            **{name: torch.from_numpy(array).to(self.device) for name, array in batch._asdict().items()}
        )
        dtype = training_dtype(self.settings, self.device)
        with torch.autocast(self.device.type, torch.bfloat16, enabled=dtype == torch.bfloat16):
            states_BLE, _ = self.encoder(sequences)
        return self.head(states_BLE.float())[:, len(self.tokenizer.frame.opening) :]

    def fit(self) -> None:
        torch.manual_seed(self.settings.seed)
        rng, windows = np.random.default_rng(self.settings.seed), [sentence.window for sentence in self.sentences]
        batches = [batch for _ in range(EPOCHS) for batch in shuffled_batches(windows, BATCH_SIZE, rng)]
        optimizer = torch.optim.AdamW(finetuning_groups(self.train(), self.settings), fused=True)
        for step, batch in enumerate(batches):
            logits_BLT = self(batch)
            tags_BL = np.stack([self._tags(self.sentences[window.text], logits_BLT.shape[1]) for window in batch])
            nn.functional.cross_entropy(logits_BLT.mT, torch.from_numpy(tags_BL).to(self.device)).backward()
            nn.utils.clip_grad_norm_(self.parameters(), self.settings.clip, foreach=True)
            set_rates(optimizer.param_groups, warm_up_and_decay(step, len(batches), self.settings.warmup))
            optimizer.step()
            optimizer.zero_grad()

    @torch.no_grad()
    def marks(self, file: Path) -> Marks:
        self.eval()
        sentences = self.read(file)
        marks = np.zeros((len(sentences), 2))
        for batch in chunked(sorted(sentences, key=lambda sentence: sentence.window.length), BATCH_SIZE):
            logits_BLT = self([sentence.window for sentence in batch]).cpu().numpy()
            for sentence, logits_LT in zip(batch, logits_BLT, strict=True):
                found = self._spans(best_tags(logits_LT[: len(sentence.offsets)]), sentence.offsets)
                marks[sentence.window.text] = 2 * len(found & sentence.spans), len(found) + len(sentence.spans)
        return marks

    def _tags(self, sentence: Sentence, length: int) -> NDArray[np.int64]:
        starts = sentence.offsets[:, 0]
        tags = np.where(np.arange(length) < len(starts), 0, _NO_TAG)
        for start, stop, kind in sorted(sentence.spans):
            inside = np.flatnonzero((start <= starts) & (starts < stop))
            tags[inside] = 2 * self.kinds.index(kind) + 2
            tags[inside[:1]] -= 1
        return tags

    def _spans(self, tags: list[int], offsets: NDArray[np.int64]) -> set[Span]:
        spans: list[Span] = []
        for tag, (start, stop) in zip(tags, offsets.tolist(), strict=True):
            if tag % 2:
                spans.append((start, stop, self.kinds[tag // 2]))
            elif tag:
                spans[-1] = (spans[-1][0], stop, spans[-1][2])
        return set(spans)


def best_tags(logits_LT: NDArray[np.float32]) -> list[int]:
    """Viterbi's path among those in which an entity goes on only where it has been opened."""
    going_on = np.arange(2, logits_LT.shape[1], 2)
    best_T, trail = logits_LT[0].copy(), []
    best_T[going_on] = -np.inf
    for logits_T in logits_LT[1:]:
        before_T = np.full(len(best_T), best_T.argmax())
        before_T[going_on] = np.where(best_T[going_on - 1] > best_T[going_on], going_on - 1, going_on)
        best_T = best_T[before_T] + logits_T
        trail.append(before_T)
    path = [int(best_T.argmax())]
    for before_T in reversed(trail):
        path.append(int(before_T[path[-1]]))
    return path[::-1]
