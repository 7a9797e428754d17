"""The permutation language model. Shapes are as in `encoder.py`, with V the vocabulary."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from cwsxlnet.configs.settings import ModelSettings
from cwsxlnet.model.encoder import ACTIVATIONS, NORM_EPSILON, Encoder, Sequences, Targets
from cwsxlnet.model.linear import Linear
from cwsxlnet.model.memory import Memory

_UNUSED = -100


class Term(NamedTuple):
    """A mean that training reports: one of `LanguageModel.sums` over one of its `counts`, both for the whole batch."""

    total: str
    over: str
    weight: float = 0.0  # in the objective, which is the weighted sum of the terms


class Output(NamedTuple):
    loss: Tensor  # summed over the targets: only the caller knows how many the global batch has
    logits_BPV: Tensor
    memory: Memory

    @property
    def guess_BP(self) -> Tensor:
        return self.logits_BPV.max(2).indices


class LanguageModel(nn.Module):
    def __init__(self, settings: ModelSettings, vocab_size: int) -> None:
        super().__init__()
        self.encoder = Encoder(settings, vocab_size)
        width = settings.d_model
        self.transform = nn.Sequential()
        if settings.style == "bert":
            self.transform += nn.Sequential(
                Linear(width, width), ACTIVATIONS[settings.activation](), nn.LayerNorm(width, NORM_EPSILON)
            )
        self.decoder = Linear(width, vocab_size)
        self.decoder.weight = self.encoder.embedding.weight
        nn.init.zeros_(self.decoder.bias)
        self.terms = {"loss": Term("loss", "targets", weight=1.0), "accuracy": Term("correct", "targets")}

    def forward(self, sequences: Sequences, targets: Targets, memory: Memory, reuse_len: int) -> Output:
        hidden_BPE, layer_inputs = self.encoder(sequences, memory, targets)
        loss, logits_BPV = self.score(hidden_BPE, _labels(sequences, targets))
        reused_BYLE = torch.stack([hidden[:, :reuse_len] for hidden in layer_inputs], 1)
        memory = memory.extended(reused_BYLE, sequences.tok_id_BL[:, :reuse_len])
        return Output(loss=loss, logits_BPV=logits_BPV, memory=memory)

    def score(self, hidden_BPE: Tensor, label_BP: Tensor) -> tuple[Tensor, Tensor]:
        """The summed loss, and the logits."""
        logits_BPV = self.decoder(self.transform(hidden_BPE))
        exact = torch.promote_types(logits_BPV.dtype, torch.float32)
        loss = nn.functional.cross_entropy(
            logits_BPV.flatten(0, 1).to(exact), label_BP.flatten(), ignore_index=_UNUSED, reduction="sum"
        )
        return loss, logits_BPV.detach()

    def compile_parts(self) -> None:
        self.encoder.compile_layers()
        self.score = torch.compile(self.score, dynamic=False)  # type: ignore[method-assign]

    def counts(self, sequences: Sequences, targets: Targets) -> dict[str, Tensor]:
        """What the terms divide by. The ranks add these up before the first backward pass of a step."""
        return {"targets": targets.used_BP.sum()}

    def sums(self, sequences: Sequences, targets: Targets, output: Output) -> dict[str, Tensor]:
        """Everything that the terms name, for one micro-batch."""
        correct = (output.guess_BP == _labels(sequences, targets)).sum()
        return {"loss": output.loss, "correct": correct, **self.counts(sequences, targets)}


def _labels(sequences: Sequences, targets: Targets) -> Tensor:
    return torch.where(targets.used_BP, sequences.ids_BL.gather(1, targets.position_BP), _UNUSED)
