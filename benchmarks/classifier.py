"""`finetune` and `predict` beside `XLNetForSequenceClassification` of the same size.

    python -m benchmarks.classifier MODEL TABLE [--rows N]

Both sides segment the texts and read all of each. The peer takes batches of 32 in the file's order, padded to
their longest row. Our commands are timed whole, with start-up and saving; the peer only once it is loaded.
"""

import argparse
import csv
import tempfile
import time
from pathlib import Path

import torch
from more_itertools import chunked
from transformers import XLNetForSequenceClassification

from benchmarks.harness import cwsxlnet, isolated, print_table
from benchmarks.peers import xlnet_config
from cwsxlnet import Classifier
from cwsxlnet.model.hardware import best_device, choose_precision
from cwsxlnet.model.saved import Saved
from cwsxlnet.preprocess.readers import ReadOptions
from cwsxlnet.preprocess.readers.labelled import read_examples
from cwsxlnet.preprocess.tokenizer import Tokenizer
from cwsxlnet.sentiment.windows import collate, cut_into_windows, longest


def peer(folder: Path, texts: list[str], training: bool) -> float:
    settings, tokenizer, device = Saved.model(folder).settings, Tokenizer.of(folder), best_device()
    model = XLNetForSequenceClassification(xlnet_config(settings, len(tokenizer.vocabulary))).to(device).train(training)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    bf16 = training and choose_precision(settings.finetune.precision, device) == "bf16"
    tokenizer.encode(["好"])
    start = time.perf_counter()
    for batch in chunked(cut_into_windows(tokenizer, texts, settings.finetune.window), settings.finetune.batch_size):
        ids, _, segment, rank = (
            torch.from_numpy(array).flip(1).to(device) for array in collate(batch, longest(batch))[:4]
        )
        labels = torch.arange(len(batch), device=device) % 2
        with torch.inference_mode(not training), torch.autocast(device.type, torch.bfloat16, enabled=bf16):
            loss = model(ids, (rank == 0).float(), token_type_ids=segment, labels=labels, use_mems=False).loss
        if training:
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), settings.finetune.clip)
            optimizer.step()
            optimizer.zero_grad()
    loss.item()  # waits for a GPU
    return time.perf_counter() - start


def api(folder: Path, texts: list[str]) -> float:
    classifier, start = Classifier.load(folder), time.perf_counter()
    classifier.predict(texts)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("table", type=Path)
    parser.add_argument("--rows", type=int, default=1024)
    arguments = parser.parse_args()
    examples = [example[:2] for example in read_examples(arguments.table, ReadOptions())[: arguments.rows]]
    texts = [text for text, _ in examples]

    with tempfile.TemporaryDirectory() as folder:
        train, dev, out = (Path(folder, name) for name in ("train.csv", "dev.csv", "classifier"))
        for path, rows in (train, examples), (dev, examples[:2]):
            with path.open("w", encoding="utf-8", newline="") as file:
                csv.writer(file).writerows([("text", "label"), *rows])
        files = ["--model", arguments.model, "--train", train, "--dev", dev, "--out", out]
        ours = [
            cwsxlnet("finetune", *files, "finetune.epochs=1"),
            cwsxlnet("predict", out, train),
            isolated(api, out, texts),
        ]
    training, predicting = (isolated(peer, arguments.model, texts, mode) for mode in (True, False))
    cases = zip(["finetune", "predict", "Classifier.predict"], ours, [training, predicting, predicting], strict=True)
    rows = [[name, len(texts), len(texts) / mine, len(texts) / theirs, theirs / mine] for name, mine, theirs in cases]
    print_table(["Work", "Rows", "Our rows/s", "Peer's rows/s", "Ratio"], rows)


if __name__ == "__main__":
    main()
