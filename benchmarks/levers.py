"""Which ways to fine-tune 6 layers of `bert-base-chinese` earn their cost, on a job small enough to try them all.

    python -m benchmarks.levers DATA --work DIR --segmenter S [--jobs 2]

The job is ChnSentiCorp's distinct short reviews, none of which is in a test set. Run again, it carries on.
"""

import argparse
import csv
import random
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn
from transformers import AutoTokenizer, BertForMaskedLM

from benchmarks.harness import markdown_table
from benchmarks.imported_bert import SOURCE
from benchmarks.lab import Lab, percent, publish
from cwsxlnet.files.atomic import replacing
from cwsxlnet.files.readers import ReadOptions
from cwsxlnet.model.optimization import seed_step, warm_up_and_decay
from cwsxlnet.preprocess.cleaning import clean
from cwsxlnet.preprocess.matching import loose_key
from cwsxlnet.runtime.allocator import keep_freed_memory
from cwsxlnet.sentiment.serving.calibration import cross_entropy, fit_temperature
from cwsxlnet.sentiment.serving.windows import shuffled_batches
from cwsxlnet.sentiment.training.datasets import Dataset, read_dataset
from cwsxlnet.sentiment.training.finetuning import starting_point
from cwsxlnet.sentiment.training.fitting import Fit

LONGEST, TRAIN_ROWS = 80, 2_000
PLAIN = {"epochs": 2, "learning_rate": 5e-5, "layer_decay": 1, "frozen": 0, "adversarial": 0}
# The model to start from, and what differs from PLAIN.
TRIALS: dict[str, tuple[str, dict[str, Any]]] = {
    "Plain": ("first", {}),
    "Plain, another seed": ("first", {"seed": 1}),
    "Plain head": ("first", {"head": "cls"}),
    "Every other layer": ("alternate", {}),
    "Pre-trained further": ("further", {}),
    "Layer decay 0.8, rate 1.5e-4": ("first", {"layer_decay": 0.8, "learning_rate": 1.5e-4}),
    "Two layers frozen, rate 1e-4": ("first", {"frozen": 0.33, "learning_rate": 1e-4}),
    "Three layers frozen, rate 1e-4": ("first", {"frozen": 0.5, "learning_rate": 1e-4}),
    "Adversarial": ("first", {"adversarial": 1}),
}


def small_job(lab: Lab) -> Dataset:
    tests = [str(lab.file(name, "test")) for name in ("chnsenticorp", "hotel")]
    files = [lab.file("chnsenticorp", split) for split in ("train", "dev")]
    parts = [read_dataset([file], [file], tests, ReadOptions(), 0) for file in files]
    rows = [row for part in parts for row in part.train if len(row.text) <= LONGEST]
    rows = list({loose_key(clean(row.text)): row for row in rows}.values())
    random.Random(0).shuffle(rows)
    return parts[0]._replace(train=rows[:TRAIN_ROWS], dev=rows[TRAIN_ROWS:])


def make_starting_models(lab: Lab, segmenter: str) -> None:
    first = lab.make("first", "import", SOURCE, "--layers", 6, "--segmenter", segmenter)

    if not (thinned := lab.work / "thinned").exists():
        bert = BertForMaskedLM.from_pretrained(SOURCE)
        bert.bert.encoder.layer, bert.config.num_hidden_layers = bert.bert.encoder.layer[::2], 6
        bert.save_pretrained(thinned)
        AutoTokenizer.from_pretrained(SOURCE).save_pretrained(thinned)
    lab.make("alternate", "import", thinned, "--segmenter", segmenter)

    with (texts := lab.work / "texts.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("text",), *((row.text,) for row in small_job(lab).train)])
    shards = lab.make("shards", "preprocess", texts, "--tokenizer", first, "--workers", 1)
    # As many tokens as fine-tuning reads.
    lengths = ["data.seq_len=128", "data.reuse_len=64", "data.num_predict=21", "data.perm_size=128"]
    schedule = ["train.batch_size=16", "train.steps=100"]
    lab.run("pretrain", "--init", first, "--data", shards, "--out", lab.work / "further", *lengths, *schedule)


def trial(lab: Lab, name: str) -> dict[str, Any]:
    """The seconds of training and the dev logits; for Plain, also those of a running average of the weights."""
    if (saved := lab.work / f"{name}.npz").exists():
        return dict(np.load(saved))
    torch.set_num_threads(lab.threads)
    keep_freed_memory()
    model, changes = TRIALS[name]
    overrides = {f"finetune.{key}": value for key, value in (PLAIN | changes).items()}
    start, settings = starting_point(str(lab.work / model), None, overrides, None)
    fit, options, began = Fit(start, small_job(lab), settings), settings.finetune, time.process_time()
    average = AveragedModel(fit.network, multi_avg_fn=get_ema_multi_avg_fn(0.8))
    rng = np.random.default_rng(options.seed)
    batches = [b for _ in range(options.epochs) for b in shuffled_batches(fit.windows, options.batch_size, rng)]
    for step, batch in enumerate(batches):
        seed_step(options.seed, step)
        fit.step(batch, warm_up_and_decay(step, len(batches), options.warmup))
        if name == "Plain" and step >= len(batches) // 2 and step % 5 == 0:
            average.update_parameters(fit.network)

    evaluate = torch.autocast("cpu", torch.bfloat16)(fit.evaluate)
    found = {"seconds": time.process_time() - began, "logits": evaluate()[0]}
    if name == "Plain":
        fit.network.load_state_dict(average.module.state_dict())
        found["averaged"] = evaluate()[0]
    with replacing(saved) as unfinished, unfinished.open("wb") as file:
        np.savez(file, **found)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--segmenter", required=True)
    lab, arguments = Lab.from_arguments(parser, jobs=2)
    make_starting_models(lab, arguments.segmenter)
    with ProcessPoolExecutor(lab.jobs, max_tasks_per_child=1) as pool:
        results = dict(zip(TRIALS, pool.map(partial(trial, lab), TRIALS), strict=True))
    plain, job = results["Plain"], small_job(lab)
    results["Weights averaged"] = plain | {"logits": plain["averaged"]}

    truth, rows = job.labels.encode(job.dev), []
    for name, found in results.items():
        logits = found["logits"] / fit_temperature(found["logits"], truth)
        accuracy, cost = percent((logits.argmax(1) == truth).mean()), found["seconds"] / plain["seconds"]
        rows.append([name, accuracy, f"{cross_entropy(logits, truth):.3f}", f"{cost:.2f}"])
    publish("levers", markdown_table(["Trial", "Accuracy", "Loss", "Time"], rows))


if __name__ == "__main__":
    main()
