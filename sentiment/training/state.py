"""All that a fine-tuning needs in order to carry on. The batches and the dropout are functions of the step."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cwsxlnet.model.weights import assign, weights_of
from cwsxlnet.sentiment.serving.windows import Floats
from cwsxlnet.sentiment.training.fitting import Fit
from cwsxlnet.sentiment.training.snapshots import Arrays


@dataclass
class BestEpoch:
    number: int = 0
    merit: list[float] = field(default_factory=list)  # any epoch's is greater than none
    weights: dict[str, Tensor] = field(default_factory=dict)
    dev_logits: Floats = field(default_factory=lambda: np.empty(0))


@dataclass
class State:
    fit: Fit
    step: int = 0
    best: BestEpoch = field(default_factory=BestEpoch)

    def keep_if_best(self, epoch: int, merit: list[float], dev_logits: Floats) -> None:
        if merit > self.best.merit:
            weights = {name: tensor.to("cpu", copy=True) for name, tensor in weights_of(self.fit.network).items()}
            self.best = BestEpoch(epoch, merit, weights, dev_logits)

    def as_arrays(self) -> Arrays:
        fit, best = self.fit, self.best
        tensors = weights_of(fit.network, "now") | _prefixed("best", best.weights)
        for number, of_parameter in fit.optimizer.state_dict()["state"].items():
            tensors |= _prefixed(f"optimizer.{number}", of_parameter)
        plain = {"step": self.step, "best_epoch": best.number, "merit": best.merit, "dev_logits": best.dev_logits}
        plain |= _prefixed("scaler", fit.scaler.state_dict())
        arrays = {name: tensor.contiguous().numpy(force=True) for name, tensor in tensors.items()}
        return arrays | {name: np.asarray(value) for name, value in plain.items()}

    def restore(self, arrays: Arrays) -> None:
        fit, tensors = self.fit, {name: torch.from_numpy(array) for name, array in arrays.items()}
        self.step = int(arrays["step"])
        best_weights = _below("best", tensors)
        self.best = BestEpoch(int(arrays["best_epoch"]), arrays["merit"].tolist(), best_weights, arrays["dev_logits"])
        assign(fit.network, tensors, "now")

        optimizer = fit.optimizer.state_dict()
        for key, tensor in _below("optimizer", tensors).items():
            number, name = key.split(".")
            optimizer["state"].setdefault(int(number), {})[name] = tensor
        fit.optimizer.load_state_dict(optimizer)
        if scaler := _below("scaler", arrays):  # only a card that needs fp16 saves one, or heeds it
            fit.scaler.load_state_dict({name: value.item() for name, value in scaler.items()})


def _prefixed(prefix: str, values: Mapping[str, Any]) -> dict[str, Any]:
    return {f"{prefix}.{name}": value for name, value in values.items()}


def _below(prefix: str, values: Mapping[str, Any]) -> dict[str, Any]:
    return {name.removeprefix(f"{prefix}."): value for name, value in values.items() if name.startswith(f"{prefix}.")}
