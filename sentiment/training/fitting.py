"""A network, its optimizer and its data, and one step of training them. Shapes: B windows, C outputs."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from cwsxlnet.configs.settings import FinetuneSettings, Settings
from cwsxlnet.files.saved import Saved
from cwsxlnet.model.adversary import with_adversary
from cwsxlnet.model.attention import Shape, settle_backend
from cwsxlnet.model.hardware import DTYPES, best_device, has_native_bf16
from cwsxlnet.model.optimization import finetuning_groups, set_rates
from cwsxlnet.model.seeding import seeded
from cwsxlnet.model.weights import assign, load_tensors
from cwsxlnet.model.word_network import WordNetwork
from cwsxlnet.runtime.errors import UserError
from cwsxlnet.sentiment.serving.network import NetworkScorer
from cwsxlnet.sentiment.serving.passes import Passes, tokens_that_fit, working_on
from cwsxlnet.sentiment.serving.windows import Floats, Window, in_parts
from cwsxlnet.sentiment.training.datasets import Dataset
from cwsxlnet.sentiment.training.tasks import task_of
from cwsxlnet.sentiment.vectors.vector_set import Vectors

# Tokens times their width. A larger batch goes through the network in parts, so that long texts need no more memory.
_PASS_SIZE_ON_A_CPU = 3_072 * 768


class Diverged(UserError):
    """Carrying on from a snapshot would only end the same way."""


class Fit:
    def __init__(self, start: Saved, dataset: Dataset, settings: Settings) -> None:
        self.settings, self.task = settings.finetune, task_of(dataset, settings.finetune)
        self.scorer = NetworkScorer.untrained(start, settings, self.task.outputs, best_device())
        self.network, self.device = self.scorer.network, self.scorer.device
        self.embedding = next(module for module in self.network.modules() if isinstance(module, torch.nn.Embedding))
        self.optimizer = torch.optim.AdamW(finetuning_groups(self.network, self.settings), fused=True)
        self.dtype = training_dtype(self.settings, self.device)
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=self.dtype == torch.float16)
        self.passes = Passes(self._tokens_per_pass())

        self.windows = self.scorer.windows([example.text for example in dataset.train])
        self.dev_windows = self.scorer.windows([example.text for example in dataset.dev])
        self.targets, self.dev_targets = self.task.targets(dataset.train), self.task.targets(dataset.dev)
        self.weights = self.task.weights(self.targets)

        if isinstance(self.network, WordNetwork):
            assign(self.network.encoder, {"weight": torch.from_numpy(Vectors(start).embedding())})
        else:
            assign(self.network.encoder, load_tensors(start.file()), "encoder")
            with working_on(self.device), seeded(self.settings.seed, self.device):
                settle_backend(settings.model, self.device, self.dtype, training=True, shape=self._typical_pass())

    def step(self, batch: Sequence[Window], rate: float) -> Tensor:
        """Returns the batch's loss. Only in fp16 does it wait for a GPU, to learn whether a gradient overflowed."""
        self.network.train()
        set_rates(self.optimizer.param_groups, rate)
        while True:
            loss, scale = self._gradient(batch), self.scaler.get_scale()
            self.scaler.unscale_(self.optimizer)
            torch.nn.utils.clip_grad_norm_(self.network.parameters(), self.settings.clip, foreach=True)
            self.scaler.step(self.optimizer)
            self.scaler.update()
            self.optimizer.zero_grad()
            # After an overflow the scaler skips the step and lowers its scale. A short job has no batch to spare.
            if self.scaler.get_scale() >= scale:
                return loss
            if scale <= 1:
                raise Diverged("Training overflows in fp16. Lower the learning rate, or set finetune.precision=fp32.")

    def evaluate(self) -> tuple[Floats, dict[str, float]]:
        logits = self.scorer.combine(self.dev_windows, len(self.dev_targets))
        if not np.isfinite(logits).all():
            raise Diverged("Training diverged. Lower finetune.learning_rate.")
        return logits, self.task.scores(logits, self.dev_targets)

    def _gradient(self, batch: Sequence[Window]) -> Tensor:
        """Of the whole batch, in as many passes as that takes. Returns its loss."""
        losses = []
        for part in in_parts(batch, self.passes.tokens):
            loss = self.passes.attempt(partial(self._add_gradient, batch_size=len(batch)), part)
            if loss is None:
                # The failed pass may have added its share to some gradients and not to others.
                self.optimizer.zero_grad()
                return self._gradient(batch)
            losses.append(loss)
        return torch.stack(losses).sum()

    def _add_gradient(self, part: Sequence[Window], batch_size: int) -> Tensor:
        """Returns this part's share of the batch's loss."""
        texts = [window.text for window in part]
        # The windows of a long text weigh as much together as one short text.
        weights = self.weights[texts] * [window.share / batch_size for window in part]
        weight_B = self.scorer.tensor(weights.astype(np.float32))
        inputs, targets = self.scorer.inputs(part), self.scorer.tensor(self.targets[texts])

        def backward() -> Tensor:
            with torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32):
                logits_BC = self.network(inputs)
            loss = (self.task.losses(logits_BC, targets) * weight_B).sum()
            self.scaler.scale(loss).backward()
            return loss.detach()

        return with_adversary(backward, self.embedding, self.settings.adversarial)

    def _tokens_per_pass(self) -> int:
        if self.device.type != "cuda":
            return _PASS_SIZE_ON_A_CPU // self.embedding.embedding_dim
        # Still to come: gradients, Adam's two moments, and autocast's copies at half the size.
        set_aside = sum(p.nbytes * 3 * p.requires_grad + p.nbytes // 2 for p in self.network.parameters())
        # Under autocast, norms and the residual stream stay in fp32.
        bytes_per_value = 4 if self.dtype == torch.float32 else 3
        values = self.network.values_per_token(self.settings.window, training=True)
        return tokens_that_fit(self.device, values * bytes_per_value, set_aside)

    def _typical_pass(self) -> Shape:
        length = sum(window.length for window in self.windows) // len(self.windows)
        rows = min(self.settings.batch_size, max(1, self.passes.tokens // length))
        return Shape(rows, length, memory=0, targets=0)


def training_dtype(settings: FinetuneSettings, device: torch.device) -> torch.dtype:
    if settings.precision != "auto":
        return DTYPES[settings.precision]
    if has_native_bf16(device):
        return torch.bfloat16
    return torch.float16 if device.type == "cuda" else torch.float32
