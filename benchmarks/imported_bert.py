"""An imported `bert-base-chinese`, fine-tuned with our defaults and scored on the test sets.

    python -m benchmarks.imported_bert DATA --work DIR --segmenter S [--layers 6] [--seeds 1] [--dataset NAME]...

Run again, it carries on. docs/results.md gets a row for every classifier in DIR, so runs add up.
"""

import argparse
import re

from benchmarks.lab import Lab, publish, score_table

SOURCE = "google-bert/bert-base-chinese"
DATASETS = ("chnsenticorp", "hotel", "weibo", "weibo-plain")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--segmenter", required=True)
    parser.add_argument("--layers", type=int, default=6)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--dataset", action="append", choices=DATASETS, help="default: all")
    lab, arguments = Lab.from_arguments(parser, jobs=1)

    layers = arguments.layers
    model = lab.make(f"bert-{layers}", "import", SOURCE, "--layers", layers, "--segmenter", arguments.segmenter)
    for dataset in arguments.dataset or DATASETS:
        for seed in range(arguments.seeds):
            lab.classifier(f"{dataset}-layers-{layers}-seed-{seed}", dataset, model, f"finetune.seed={seed}")

    names = (re.fullmatch(r"(\w.*)-layers-(\d+)-seed-(\d+)", folder.name) for folder in sorted(lab.work.iterdir()))
    rows = [(list(name.groups()), lab.scores(lab.work / name[0], name[1])) for name in names if name]
    publish("imported", score_table(["Test set", "Layers", "Seed"], rows))


if __name__ == "__main__":
    main()
