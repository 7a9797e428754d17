"""Where fine-tuning has got to, in one file. The batches and the dropout are functions of the step."""

import logging
import shutil
from pathlib import Path

import torch
from torch import Tensor, nn

from cwsxlnet.files.atomic import replacing
from cwsxlnet.model.weights import assign, load_tensors, save_tensors

log = logging.getLogger(__name__)


class Snapshot:
    def __init__(self, folder: Path, job: str, network: nn.Module, optimizer: torch.optim.Optimizer) -> None:
        """Takes up this job's snapshot if the folder has one, and otherwise empties the folder."""
        self._path, self._network, self._optimizer = folder / f"snapshot-{job}.safetensors", network, optimizer
        self.step, self.best_epoch = 0, 0
        self.best: dict[str, Tensor] = {}
        self._merit: list[float] = []
        if self._path.exists():
            self._restore()
            log.info("Carrying on from step %d.", self.step)
            return
        if any(folder.glob("snapshot-*")):
            log.info("The model, data or settings have changed since this job stopped, so it starts again.")
        shutil.rmtree(folder)
        folder.mkdir()

    def keep_if_best(self, epoch: int, merit: list[float], **more: Tensor) -> None:
        if merit > self._merit:
            self.best_epoch, self._merit = epoch, merit
            self.best = {name: p.detach().to("cpu", copy=True) for name, p in self._network.named_parameters()} | more

    def save(self) -> None:
        adam = self._optimizer.state_dict()["state"]
        tensors = {
            "progress": torch.tensor([self.step, self.best_epoch, *self._merit], dtype=torch.float64),
            **dict(self._network.named_parameters("now")),
            **{f"best.{name}": tensor for name, tensor in self.best.items()},
            **{f"adam.{number}.{name}": tensor for number, state in adam.items() for name, tensor in state.items()},
        }
        with replacing(self._path) as partial:
            save_tensors(tensors, partial)

    def delete(self) -> None:
        for path in self._path.parent.glob("*snapshot-*"):  # a killed job may have left half of one
            path.unlink()

    def _restore(self) -> None:
        tensors, adam = load_tensors(self._path), self._optimizer.state_dict()
        step, best_epoch, *self._merit = tensors["progress"].tolist()
        self.step, self.best_epoch = int(step), int(best_epoch)
        assign(self._network, tensors, "now")
        for key, tensor in tensors.items():
            part, _, name = key.partition(".")
            if part == "best":
                self.best[name] = tensor
            elif part == "adam":
                number, moment = name.split(".")
                adam["state"].setdefault(int(number), {})[moment] = tensor
        self._optimizer.load_state_dict(adam)
