"""All 12 layers of `bert-base-chinese`, imported: do they compute the same, and does pre-training carry on from them?

python -m benchmarks.warm_start DATA --work DIR --segmenter S
"""

import argparse
from pathlib import Path

import torch
from transformers import AutoModel, AutoTokenizer

from benchmarks.harness import markdown_table, read_metrics
from benchmarks.imported_bert import SOURCE
from benchmarks.lab import Lab, publish
from cwsxlnet.files.folders import read_manifest
from cwsxlnet.files.readers import ReadOptions
from cwsxlnet.files.readers.labelled import read_examples
from cwsxlnet.files.saved import Saved
from cwsxlnet.model.encoder import Encoder, Sequences
from cwsxlnet.model.weights import assign, load_tensors
from cwsxlnet.preprocess.tokenizer import Tokenizer
from cwsxlnet.sentiment.serving.windows import collate, cut_into_windows, longest

TEXTS, STEPS = 32, 20


@torch.inference_mode()
def largest_difference(model: Path, texts: list[str]) -> float:
    """Between our last hidden states and the source's. Each side tokenizes for itself."""
    saved, tokenizer = Saved.model(model), Tokenizer.of(model)
    ours = Encoder(saved.settings.model, len(tokenizer.vocabulary)).eval()
    assign(ours, load_tensors(saved.file()), "encoder")
    windows = cut_into_windows(tokenizer, texts, saved.settings.finetune.window)
    found = ours(Sequences(*map(torch.from_numpy, collate(windows, longest(windows)))))[0]
    inputs = AutoTokenizer.from_pretrained(SOURCE)(list(map(tokenizer.clean, texts)), padding=True, return_tensors="pt")
    expected = AutoModel.from_pretrained(SOURCE).eval()(**inputs).last_hidden_state
    return float((found - expected)[inputs["attention_mask"].bool()].abs().max())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--segmenter", required=True)
    lab, arguments = Lab.from_arguments(parser, jobs=1)
    model = lab.make("bert-12", "import", SOURCE, "--segmenter", arguments.segmenter)
    reviews = read_examples(lab.file("chnsenticorp", "dev"), ReadOptions())
    difference = largest_difference(model, [row.text for row in reviews if len(row.text) <= 200][:TEXTS])

    shards = lab.make("hotel-shards", "preprocess", lab.file("hotel", "train"), "--tokenizer", model)
    words = ["pretrain", "--init", model, "--data", shards, "train.eval_batches=2"]
    # A run scores the held-out text only after a step, so the starting loss takes a step that changes nothing.
    lab.run(
        *words,
        "--out",
        lab.work / "still",
        "train.steps=1",
        "train.learning_rate=1e-12",
        "train.word_bias_learning_rate=0",
    )
    lab.run(*words, "--out", lab.work / "further", f"train.steps={STEPS}", "train.eval_every=10")
    start, *later = (line for run in ("still", "further") for line in read_metrics(lab.work / run))

    header = ["Largest difference", "Unigram entropy", "Loss at the start", *(f"Step {line['step']}" for line in later)]
    losses = [read_manifest(shards)["unigram_entropy"], *(line["held_out_loss"] for line in (start, *later))]
    publish("warm-start", markdown_table(header, [[f"{difference:.0e}", *(f"{loss:.2f}" for loss in losses)]]))


if __name__ == "__main__":
    main()
