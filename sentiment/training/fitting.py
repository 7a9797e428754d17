"""The fine-tuning loop, for every network. Run again, it carries on from its last snapshot."""

import logging
import math
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.tensorboard import SummaryWriter

from cwsxlnet.configs.loading import flatten
from cwsxlnet.configs.settings import Settings
from cwsxlnet.files.folders import fingerprint
from cwsxlnet.files.saved import WEIGHTS, Saved
from cwsxlnet.model.adversary import with_adversary
from cwsxlnet.model.hardware import best_device, choose_precision
from cwsxlnet.model.optimization import finetuning_groups, seed_step, set_rates, warm_up_and_decay
from cwsxlnet.model.weights import assign, load_tensors, save_tensors
from cwsxlnet.model.word_network import WordNetwork
from cwsxlnet.runtime.allocator import keep_freed_memory
from cwsxlnet.runtime.errors import require
from cwsxlnet.runtime.progress import progress
from cwsxlnet.runtime.stopping import Stopped, stop_signals
from cwsxlnet.sentiment.scoring.scores import confusion, score
from cwsxlnet.sentiment.serving.calibration import cross_entropy
from cwsxlnet.sentiment.serving.network import NetworkScorer
from cwsxlnet.sentiment.serving.windows import Floats, Window, in_parts, open_tokenizer, shuffled_batches
from cwsxlnet.sentiment.training.datasets import Dataset, class_weights
from cwsxlnet.sentiment.training.snapshots import Snapshot
from cwsxlnet.sentiment.vectors.vector_set import Vectors

log = logging.getLogger(__name__)

# Tokens times their width. A larger batch goes through the network in parts, so that long texts need no more memory.
_PASS_SIZE = {"cpu": 3_072 * 768, "cuda": 16_384 * 768}


def fit_network(start: Saved, dataset: Dataset, settings: Settings, folder: Path) -> tuple[Floats, dict[str, Any]]:
    """Leaves the best epoch's weights in the folder. Returns its logits on the dev rows, and its number."""
    keep_freed_memory()
    binding = flatten(settings) | {"finetune.checkpoint_minutes": None}
    rows = [[example[:2] for example in examples] for examples in dataset[:2]]
    fit = Fit(start, dataset, settings)
    snapshot = Snapshot(folder, fingerprint([start.manifest["fingerprint"], binding, rows]), fit.network, fit.optimizer)
    with closing(SummaryWriter(str(folder / "tensorboard"), purge_step=snapshot.step + 1, flush_secs=10)) as board:
        _loop(fit, snapshot, board)
    dev_logits = snapshot.best.pop("dev_logits").numpy()
    save_tensors(snapshot.best, folder / WEIGHTS)
    snapshot.delete()
    return dev_logits, {"epoch": snapshot.best_epoch}


class Fit:
    """A network, its optimizer and its data."""

    def __init__(self, start: Saved, dataset: Dataset, settings: Settings) -> None:
        self.settings, self.labels = settings.finetune, dataset.labels
        torch.manual_seed(self.settings.seed)
        self.scorer = NetworkScorer(open_tokenizer(start.folder), settings, len(self.labels.names), best_device())
        self.network = self.scorer.network
        if isinstance(self.network, WordNetwork):
            assign(self.network.encoder, {"weight": torch.from_numpy(Vectors(start).embedding())})
        else:
            assign(self.network.encoder, load_tensors(start.file()), "encoder")
        self.embedding = next(module for module in self.network.modules() if isinstance(module, torch.nn.Embedding))
        self.optimizer = torch.optim.AdamW(finetuning_groups(self.network, self.settings), fused=True)

        self.windows, self.dev_windows = (self.scorer.windows([row.text for row in rows]) for rows in dataset[:2])
        self.truth, self.dev_truth = (self.labels.encode(rows) for rows in dataset[:2])
        self.class_weights = class_weights(self.truth, len(self.labels.names), self.settings.balance)

    def step(self, batch: Sequence[Window], rate: float) -> Tensor:
        self.network.train()
        parts = in_parts(batch, _PASS_SIZE[self.scorer.device.type] // self.embedding.embedding_dim)
        loss = torch.stack([self._add_gradient(part, len(batch)) for part in parts]).sum()
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), self.settings.clip, foreach=True)
        set_rates(self.optimizer.param_groups, rate)
        self.optimizer.step()
        self.optimizer.zero_grad()
        return loss

    def _add_gradient(self, part: Sequence[Window], batch_size: int) -> Tensor:
        """Returns this part's share of the batch's loss."""
        device, truth_B = self.scorer.device, self.truth[[window.text for window in part]]
        # The windows of a long text weigh as much together as one short text.
        weights = self.class_weights[truth_B] * [window.share / batch_size for window in part]
        weight_B, label_B = torch.tensor(weights).float().to(device), torch.tensor(truth_B).to(device)
        inputs, in_bf16 = self.scorer.inputs(part), choose_precision(self.settings.precision, device) == "bf16"

        def backward() -> Tensor:
            with torch.autocast(device.type, torch.bfloat16, in_bf16):
                logits_BC = self.network(inputs)
            loss = (torch.nn.functional.cross_entropy(logits_BC, label_B, reduction="none") * weight_B).sum()
            loss.backward()
            return loss.detach()

        return with_adversary(backward, self.embedding, self.settings.adversarial)

    def evaluate(self) -> tuple[Floats, dict[str, float]]:
        logits = self.scorer.combine(self.dev_windows, len(self.dev_truth))
        require(np.isfinite(logits).all(), "Training diverged. Lower finetune.learning_rate.")
        scores = score(confusion(self.dev_truth, logits.argmax(1), self.labels), self.labels)
        return logits, {name: scores[name] for name in ("accuracy", "macro_f1")} | {
            "loss": cross_entropy(logits, self.dev_truth)
        }


def _loop(fit: Fit, snapshot: Snapshot, board: SummaryWriter) -> None:
    settings, last_saved = fit.settings, time.monotonic()
    per_epoch = math.ceil(len(fit.windows) / settings.batch_size)
    steps = settings.epochs * per_epoch

    with progress("Fine-tuning", steps, snapshot.step) as advance, stop_signals() as signalled:
        for epoch in range(snapshot.step // per_epoch + 1, settings.epochs + 1):
            batches = shuffled_batches(fit.windows, settings.batch_size, np.random.default_rng([settings.seed, epoch]))
            for batch in batches[snapshot.step % per_epoch :]:
                if (stop := signalled()) or time.monotonic() - last_saved > 60 * settings.checkpoint_minutes:
                    board.flush()
                    snapshot.save()
                    last_saved = time.monotonic()
                if stop:
                    raise Stopped(f"Stopped after step {snapshot.step} of {steps}.")
                seed_step(settings.seed, snapshot.step)
                loss = fit.step(batch, warm_up_and_decay(snapshot.step, steps, settings.warmup))
                snapshot.step += 1
                advance()
                if snapshot.step % 10 == 0:  # reading a loss waits for a GPU
                    board.add_scalar("train/loss", loss, snapshot.step)

            logits, scores = fit.evaluate()
            log.info("Epoch %d: dev %s", epoch, ", ".join(f"{name} {value:.4f}" for name, value in scores.items()))
            for name, value in scores.items():
                board.add_scalar(f"dev/{name}", value, snapshot.step)
            snapshot.keep_if_best(epoch, [scores["macro_f1"], -scores["loss"]], dev_logits=torch.from_numpy(logits))
            if epoch - snapshot.best_epoch >= settings.patience and epoch < settings.epochs:
                log.info("Stopping early: no epoch has been better than epoch %d.", snapshot.best_epoch)
                return
