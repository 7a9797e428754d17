"""Does knowing the words help? Five ways to pre-train, at equal compute, each scored on hotel reviews.

    python -m benchmarks.word_bias_study DATA --work DIR --segmenter S [--config tiny] [--jobs N]

DATA holds corpus/, sentiment/hotel/ and chinese-xlnet-base/ (its vocabulary is enough). Run again, it carries on.
"""

import argparse
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file
from transformers import XLNetConfig, XLNetLMHeadModel

from benchmarks.harness import markdown_table
from benchmarks.lab import Lab, percent, publish
from cwsxlnet import api
from cwsxlnet.configs.loading import load_settings
from cwsxlnet.configs.stages import PRETRAIN
from cwsxlnet.files.saved import Saved
from cwsxlnet.model import costs
from cwsxlnet.shards.shard_set import ShardSet

DATASET, SEEDS, DRAWS = "hotel", range(3), 4_000
HEADS = {"cls": "Plain", "bigru-attention": "BiGRU"}
# Each has its title, its shards and its word bias.
ARMS = {
    "off": ("Characters, bias off", "characters", "off"),
    "learned": ("Characters, learned bias", "characters", "learned"),
    "paper": ("The paper's markers and bias", "markers", "1e-4"),
    "subwords": ("Chinese XLNet's sub-words", "subwords", "off"),
    "untrained": ("No pre-training", "characters", "learned"),
}


def make_shards(lab: Lab, config: str, segmenter: str) -> dict[str, Path]:
    source = lab.work / "xlnet-vocabulary"
    if not source.exists():  # `import` wants weights with a vocabulary, and any will do
        XLNetLMHeadModel(XLNetConfig(d_model=8, n_layer=1, n_head=1, d_inner=8)).save_pretrained(source)
        shutil.copyfile(lab.data / "chinese-xlnet-base" / "spiece.model", source / "spiece.model")
    options = {
        "characters": ["--segmenter", segmenter, "tokenizer.markers=false"],
        "markers": ["--segmenter", segmenter, "tokenizer.markers=true"],
        "subwords": ["--tokenizer", lab.make("xlnet-tokenizer", "import", source, "--segmenter", segmenter)],
    }
    texts = [lab.data / "corpus", lab.file(DATASET, "train"), "--config", config, *lab.unseen(DATASET)]
    return {name: lab.make(f"shards-{name}", "preprocess", *texts, *words) for name, words in options.items()}


def pretrain(lab: Lab, config: str, shards: dict[str, Path], arm: str) -> Path:
    settings, (_, kind, bias) = load_settings(PRETRAIN, config), ARMS[arm]
    # A larger vocabulary makes a step dearer.
    usual, own = (costs.flops(settings, ShardSet(shards[name]).vocab_size) for name in ("characters", kind))
    schedule = [f"train.steps={round(settings.train.steps * usual / own)}"]
    if arm == "untrained":
        schedule = ["train.steps=1", "train.learning_rate=1e-30", "train.word_bias_learning_rate=0"]
    run = lab.work / f"run-{arm}"
    lab.run("pretrain", "--config", config, "--data", shards[kind], "--out", run, f"model.word_bias={bias}", *schedule)
    return run


def right_answers(lab: Lab, classifiers: list[Path]) -> NDArray[np.bool_]:
    """A row for each seed and a column for each text."""
    results = (api.evaluate(folder, lab.file(DATASET, "test")) for folder in classifiers)
    return np.array([result.answers.right == 1 for result in results])


def resampled(right: NDArray[np.bool_], key: int) -> NDArray[np.float64]:
    """The accuracy, with seeds and texts drawn again. Every arm gets the same texts, so differences are paired."""
    seeds, texts = right.shape
    by_text = np.random.default_rng(0).multinomial(texts, np.full(texts, 1 / texts), DRAWS) / texts
    by_seed = np.random.default_rng([1, key]).multinomial(seeds, np.full(seeds, 1 / seeds), DRAWS) / seeds
    return (by_seed @ right * by_text).sum(1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--segmenter", required=True)
    parser.add_argument("--config", default="tiny", help="its train.steps is the budget")
    lab, arguments = Lab.from_arguments(parser, os.cpu_count())
    shards, cells = make_shards(lab, arguments.config, arguments.segmenter), list(product(HEADS, ARMS))

    def finetune(head: str, arm: str) -> list[Path]:
        words = runs[arm], "--head", head
        return [lab.classifier(f"{arm}-{head}-{seed}", DATASET, *words, f"finetune.seed={seed}") for seed in SEEDS]

    with ThreadPoolExecutor(lab.jobs) as pool:
        runs = dict(zip(ARMS, pool.map(lambda arm: pretrain(lab, arguments.config, shards, arm), ARMS), strict=True))
        classifiers = dict(zip(cells, pool.map(lambda cell: finetune(*cell), cells), strict=True))

    right = {cell: right_answers(lab, classifiers[cell]) for cell in cells}
    drawn = {cell: resampled(right[cell], key) for key, cell in enumerate(cells)}
    rows = []
    for cell in cells:
        (head, arm), plain = cell, (cell[0], "off")
        dev = np.mean([Saved.open(folder).manifest["dev"]["accuracy"] for folder in classifiers[cell]])
        test = percent(right[cell].mean(), np.quantile(drawn[cell], [0.025, 0.975]).tolist())
        low, high = 100 * np.quantile(drawn[cell] - drawn[plain], [0.025, 0.975])
        gain = f"{100 * (right[cell].mean() - right[plain].mean()):+.2f} ({low:+.1f} to {high:+.1f})" * (cell != plain)
        steps = Saved.model(runs[arm]).manifest["step"] * (arm != "untrained")
        rows.append([HEADS[head], ARMS[arm][0], f"{steps:,}", percent(dev), test, gain])
    publish("word-bias", markdown_table(["Head", "Pre-training", "Steps", "Dev", "Test", "Gain over bias off"], rows))
    for folder in runs["learned"] / "model", *classifiers["bigru-attention", "learned"]:
        weights = load_file(Saved.open(folder).file())
        biases = np.array([value for name, value in weights.items() if name.endswith("word_bias")])
        print(f"The word bias of {folder}, by layer and head: {biases.round(2).astype(str).tolist()}")


if __name__ == "__main__":
    main()
