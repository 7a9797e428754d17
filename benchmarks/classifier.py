"""`finetune` and `predict` beside `transformers`' XLNet of the same size, or its BERT for an imported BERT.

    python -m benchmarks.classifier MODEL TABLE [--rows N]

Both sides segment the texts and read all of each. The peer takes batches of 32, sorted by length and padded to their
longest row; where we get a text a call, so does it. It gets our allocator setting in training, and against our int8 it
gets PyTorch's dynamic int8. Our commands are timed whole, with start-up and saving; the peer only once it is loaded.
"""

import argparse
import csv
import tempfile
import time
from functools import cache
from pathlib import Path
from typing import NamedTuple

import torch
from more_itertools import chunked
from transformers import BertConfig, BertForSequenceClassification, XLNetForSequenceClassification

from benchmarks.harness import cwsxlnet, isolated, print_table
from benchmarks.peers import xlnet_config
from cwsxlnet import Classifier
from cwsxlnet.files.readers import ReadOptions
from cwsxlnet.files.readers.labelled import read_examples
from cwsxlnet.files.saved import Saved
from cwsxlnet.model.hardware import best_device, choose_precision
from cwsxlnet.preprocess.tokenizer import Tokenizer
from cwsxlnet.runtime.allocator import keep_freed_memory
from cwsxlnet.sentiment.serving.windows import collate, cut_into_windows, longest

BERT_SIZES = ("vocab_size", "hidden_size", "num_hidden_layers", "num_attention_heads", "intermediate_size")


class Work(NamedTuple):
    training: bool = False
    int8: bool = False
    singly: bool = False


def peer(folder: Path, texts: list[str], work: Work) -> float:
    training = work.training
    if training:
        keep_freed_memory()
    settings, tokenizer, device = Saved.model(folder).settings, Tokenizer.of(folder), best_device()
    is_bert, vocab_size = settings.model.style == "bert", len(tokenizer.vocabulary)
    if is_bert:
        sizes = settings.model.d_model, settings.model.n_layer, settings.model.n_head, settings.model.d_inner
        model = BertForSequenceClassification(BertConfig(**dict(zip(BERT_SIZES, (vocab_size, *sizes), strict=True))))
    else:
        model = XLNetForSequenceClassification(xlnet_config(settings, vocab_size))
    model.to(device).train(training)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    if work.int8:
        model = torch.ao.quantization.quantize_dynamic(model, {torch.nn.Linear})
    bf16 = training and choose_precision(settings.finetune.precision, device) == "bf16"
    tokenizer.encode(["好"])
    start = time.perf_counter()
    windows = cut_into_windows(tokenizer, texts, settings.finetune.window)
    if not work.singly:
        windows.sort(key=lambda window: window.length)
    for batch in chunked(windows, 1 if work.singly else settings.finetune.batch_size):
        rows = collate(batch, longest(batch))
        arrays = [torch.from_numpy(array).to(device) for array in (rows.ids_BL, rows.segment_BL, rows.rank_BL)]
        ids, segment, rank = arrays if is_bert else [array.flip(1) for array in arrays]  # XLNet pads on the left
        labels = torch.arange(len(batch), device=device) % 2
        with torch.inference_mode(not training), torch.autocast(device.type, torch.bfloat16, enabled=bf16):
            loss = model(
                ids,
                (rank == 0).float(),
                token_type_ids=segment,
                labels=labels,
                **{} if is_bert else {"use_mems": False},
            ).loss
        if training:
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), settings.finetune.clip)
            optimizer.step()
            optimizer.zero_grad()
    loss.item()  # waits for a GPU
    return time.perf_counter() - start


def api(folder: Path, texts: list[str], singly: bool = False) -> float:
    classifier, start = Classifier.load(folder), time.perf_counter()
    for batch in chunked(texts, 1 if singly else None):
        classifier.predict(batch)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("table", type=Path)
    parser.add_argument("--rows", type=int, default=1024)
    arguments = parser.parse_args()
    examples = [(row.text, row.label) for row in read_examples(arguments.table, ReadOptions())[: arguments.rows]]
    texts = [text for text, _ in examples]

    with tempfile.TemporaryDirectory() as folder:
        train, dev, out = (Path(folder, name) for name in ("train.csv", "dev.csv", "classifier"))
        for path, rows in (train, examples), (dev, examples[:2]):
            with path.open("w", encoding="utf-8", newline="") as file:
                csv.writer(file).writerows([("text", "label"), *rows])
        files = ["--model", arguments.model, "--train", train, "--dev", dev, "--out", out]
        # Every layer learns, as the peer's do.
        seconds = cwsxlnet("finetune", *files, "finetune.epochs=1", "finetune.frozen=0")
        ours = [("finetune", Work(training=True), seconds)]
        cwsxlnet("export", out, "--out", exported := Path(folder, "int8"), "--int8")
        for name, classifier, work in ("", out, Work()), (", int8", exported, Work(int8=True)):
            ours.append((f"predict{name}", work, cwsxlnet("predict", classifier, train)))
            ours.append((f"Classifier.predict{name}", work, isolated(api, classifier, texts)))
            ours.append(("The same, a text a call", work._replace(singly=True), isolated(api, classifier, texts, True)))

    theirs = cache(lambda work: isolated(peer, arguments.model, texts, work))
    table = [[name, len(texts) / mine, len(texts) / theirs(work), theirs(work) / mine] for name, work, mine in ours]
    print_table(["Work", "Our rows/s", "Peer's rows/s", "Ratio"], table)


if __name__ == "__main__":
    main()
