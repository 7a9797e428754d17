"""An imported `bert-base-chinese`, fine-tuned with our defaults and scored on the test sets.

    python -m benchmarks.imported_bert DATA --work DIR --segmenter S [--dataset NAME]... [--seed N]...

Run again, it carries on. Each classifier adds or replaces its own row in docs/results.md.
"""

import argparse
from itertools import product

from benchmarks.harness import markdown_table
from benchmarks.lab import METRICS, Lab, percent, publish, published_rows, score_cells
from cwsxlnet.configs.settings import FinetuneSettings
from cwsxlnet.files.folders import read_manifest

SOURCE = "google-bert/bert-base-chinese"
DATASETS = ("chnsenticorp", "hotel", "weibo", "weibo-plain")
COLUMNS = ("Test set", "Layers", "Epochs", "Seed", "Dev", *METRICS.values(), "Unseen", "int8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--segmenter", required=True)
    parser.add_argument("--layers", type=int, default=6)
    parser.add_argument("--epochs", type=int, default=FinetuneSettings.epochs)
    parser.add_argument("--int8", action="store_true", help="also score each classifier's int8 export")
    parser.add_argument("--seed", type=int, action="append", help="default: 0")
    parser.add_argument("--dataset", action="append", choices=DATASETS, help="default: all")
    lab, arguments = Lab.from_arguments(parser, jobs=1)

    layers, epochs = arguments.layers, arguments.epochs
    model = lab.make(f"bert-{layers}", "import", SOURCE, "--layers", layers, "--segmenter", arguments.segmenter)
    for dataset, seed in product(arguments.dataset or DATASETS, arguments.seed or [0]):
        key = [dataset, str(layers), str(epochs), str(seed)]
        classifier = lab.classifier("-".join(key), dataset, model, f"finetune.epochs={epochs}", f"finetune.seed={seed}")
        scores = lab.scores(classifier, dataset)
        dev, unseen = (percent(found["accuracy"]) for found in (read_manifest(classifier)["dev"], scores["unseen"]))
        int8 = "–"
        if arguments.int8:
            exported = lab.make(f"{classifier.name}-int8", "export", classifier, "--int8")
            int8 = percent(lab.scores(exported, dataset)["accuracy"])
        rows = [other for other in published_rows("imported") if other[: len(key)] != key]
        rows.append([*key, dev, *score_cells(scores), unseen, int8])
        rows.sort(key=lambda cells: (cells[0], *map(int, cells[1 : len(key)])))
        publish("imported", markdown_table(COLUMNS, rows))


if __name__ == "__main__":
    main()
