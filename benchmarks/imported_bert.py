"""An imported `bert-base-chinese`, fine-tuned with our defaults and scored on the test sets.

    python -m benchmarks.imported_bert DATA --work DIR --segmenter S [--layers 6] [--seed 0]... [--dataset NAME]...

Run again, it carries on. Each classifier adds or replaces its own row in docs/results.md.
"""

import argparse
from itertools import product

from benchmarks.harness import markdown_table
from benchmarks.lab import METRICS, Lab, percent, publish, published_rows, score_cells
from cwsxlnet.configs.folders import read_manifest

SOURCE = "google-bert/bert-base-chinese"
DATASETS = ("chnsenticorp", "hotel", "weibo", "weibo-plain")
COLUMNS = ("Test set", "Layers", "Seed", "Dev", *METRICS.values(), "Unseen", "int8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--segmenter", required=True)
    parser.add_argument("--layers", type=int, default=6)
    parser.add_argument("--seed", type=int, action="append", help="default: 0")
    parser.add_argument("--dataset", action="append", choices=DATASETS, help="default: all")
    lab, arguments = Lab.from_arguments(parser, jobs=1)

    layers = arguments.layers
    model = lab.make(f"bert-{layers}", "import", SOURCE, "--layers", layers, "--segmenter", arguments.segmenter)
    for dataset, seed in product(arguments.dataset or DATASETS, arguments.seed or [0]):
        classifier = lab.classifier(f"{dataset}-layers-{layers}-seed-{seed}", dataset, model, f"finetune.seed={seed}")
        scores = lab.scores(classifier, dataset)
        int8 = lab.scores(lab.make(f"{classifier.name}-int8", "export", classifier, "--int8"), dataset)
        dev, unseen, quantised = (
            percent(found["accuracy"]) for found in (read_manifest(classifier)["dev"], scores["unseen"], int8)
        )
        row = [dataset, str(layers), str(seed), dev, *score_cells(scores), unseen, quantised]
        rows = [row, *(other for other in published_rows("imported") if other[:3] != row[:3])]
        rows.sort(key=lambda cells: (cells[0], int(cells[1]), int(cells[2])))
        publish("imported", markdown_table(COLUMNS, rows))


if __name__ == "__main__":
    main()
