"""The text that models are pre-trained on for the yardstick, without any dev or test text.

    python -m benchmarks.yardstick.corpus DATA --work DIR

It prints the `--data` and `--weight` options for `cwsxlnet pretrain`. Run again, it carries on.
"""

import argparse
from typing import NamedTuple

from benchmarks.lab import Lab


class Part(NamedTuple):
    weight: float
    patterns: list[str]


# The tokenizer is learned from the first.
PARTS = {
    "tasks": Part(
        0.37,
        [
            *(f"sentiment/{name}/train.csv" for name in ("eprstmt", "shopping", "emotion", "hotel")),
            "sentiment/eprstmt/unlabelled.*",
            "tasks/*/train.*",
        ],
    ),
    "weibo": Part(0.18, ["sentiment/weibo/train.*"]),
    "news": Part(0.45, ["corpus/*", "more-news/*"]),
}
# Of every set, not only the five: several of them share texts.
UNSEEN = ["*/*/dev*", "*/*/test*"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--segmenter", default="jieba")
    lab, arguments = Lab.from_arguments(parser, jobs=1)

    def files(patterns: list[str]) -> list[object]:
        return [path for pattern in patterns for path in sorted(lab.data.glob(pattern))]

    unseen = [word for path in files(UNSEEN) for word in ("--exclude", path)]
    tokenizer, options = ["--segmenter", arguments.segmenter], []
    for name, part in PARTS.items():
        shards = lab.make(
            f"shards-{name}", "preprocess", *files(part.patterns), *unseen, *tokenizer, "--workers", lab.threads
        )
        tokenizer = ["--tokenizer", shards]
        options += ["--data", shards, "--weight", part.weight]
    print(*options)


if __name__ == "__main__":
    main()
