"""`cwsxlnet finetune`: a pre-trained model and labelled texts in, a classifier out."""

import logging
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cwsxlnet.configs.errors import require
from cwsxlnet.configs.folders import building
from cwsxlnet.configs.progress import progress
from cwsxlnet.configs.settings import Settings
from cwsxlnet.model.hardware import best_device, choose_precision
from cwsxlnet.model.optimization import parameter_groups, set_rates, warm_up_and_decay
from cwsxlnet.model.saved import Saved, save
from cwsxlnet.model.weights import assign
from cwsxlnet.preprocess.tokenizer import Tokenizer
from cwsxlnet.sentiment.classifier import Classifier
from cwsxlnet.sentiment.datasets import Dataset, describe
from cwsxlnet.sentiment.evaluation import score
from cwsxlnet.sentiment.windows import Window, collate, shuffled_batches
from cwsxlnet.shards.format import Ints

log = logging.getLogger(__name__)


def finetune(model: Saved, dataset: Dataset, settings: Settings, out: Path) -> dict[str, Any]:
    """Returns the dev scores of the epoch that was kept."""
    dataset.labels.encode(dataset.dev)  # an unknown label is refused before any work
    facts = describe(dataset)
    for name, value in (facts | {"positive_class": dataset.labels.positive}).items():
        log.info("%s: %s", name.replace("_", " ").capitalize(), value)

    with building(out) as folder:
        torch.manual_seed(settings.finetune.seed)
        classifier = Classifier(Tokenizer.of(model.folder), settings, dataset.labels, best_device())
        assign(classifier.network.encoder, model.weights(), "encoder")
        weights, scores = train(classifier, dataset)
        labels = {"labels": dataset.labels.names, "positive": dataset.labels.positive}
        origin = {"model": model.manifest["fingerprint"], "data": facts, "dev": scores}
        save(folder, "classifier", weights, settings, model.folder, **labels, **origin)
    return scores


def train(classifier: Classifier, dataset: Dataset) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The weights and dev scores of the best epoch: by accuracy, and then by loss."""
    settings, network = classifier.settings.finetune, classifier.network
    windows, dev_windows = (classifier.windows([example.text for example in rows]) for rows in dataset[:2])
    truth, dev_truth = (dataset.labels.encode(rows) for rows in dataset[:2])
    optimizer = make_optimizer(classifier)
    rng = np.random.default_rng(settings.seed)
    steps = settings.epochs * math.ceil(len(windows) / settings.batch_size)

    best: tuple[tuple[float, float], dict[str, Tensor], dict[str, Any]] | None = None
    step = 0
    with progress("Fine-tuning", steps) as advance:
        for epoch in range(1, settings.epochs + 1):
            for batch in shuffled_batches(windows, settings.batch_size, rng):
                set_rates(optimizer.param_groups, warm_up_and_decay(step, steps, settings.warmup))
                train_step(classifier, optimizer, batch, truth)
                step += 1
                advance()

            probabilities = classifier.probabilities(dev_windows, len(dev_truth))
            loss = float(-np.log(probabilities[np.arange(len(dev_truth)), dev_truth].clip(1e-30)).mean())
            require(math.isfinite(loss), f"Training diverged in epoch {epoch}. Lower finetune.learning_rate.")
            scores = score(dev_truth, probabilities.argmax(1), dataset.labels) | {"loss": loss, "epoch": epoch}
            log.info("Epoch %d: dev accuracy %.4f, loss %.4f", epoch, scores["accuracy"], loss)
            merit = (scores["accuracy"], -loss)
            if best is None or merit > best[0]:
                best = merit, {name: p.detach().to("cpu", copy=True) for name, p in network.named_parameters()}, scores
    assert best is not None
    return best[1:]


def make_optimizer(classifier: Classifier) -> torch.optim.Optimizer:
    settings, network = classifier.settings.finetune, classifier.network
    rest = settings.word_bias_learning_rate, settings.weight_decay
    groups = parameter_groups(network.encoder, settings.learning_rate, *rest)
    groups += parameter_groups(network.head, settings.head_learning_rate, *rest)
    return torch.optim.AdamW(groups, fused=True)


def train_step(classifier: Classifier, optimizer: torch.optim.Optimizer, batch: Sequence[Window], truth: Ints) -> None:
    settings, network, device = classifier.settings.finetune, classifier.network, classifier.device
    network.train()
    with torch.autocast(device.type, torch.bfloat16, enabled=choose_precision(settings.precision, device) == "bf16"):
        logits_BC = network(collate(batch, classifier.tokenizer.vocabulary.special, device))
    label_B = torch.as_tensor(truth[[window.text for window in batch]], device=device)
    # The windows of a long text weigh as much together as one short text.
    share_B = torch.tensor([window.share for window in batch], device=device)
    (torch.nn.functional.cross_entropy(logits_BC, label_B, reduction="none") * share_B).mean().backward()
    torch.nn.utils.clip_grad_norm_(network.parameters(), settings.clip, foreach=True)
    optimizer.step()
    optimizer.zero_grad()
