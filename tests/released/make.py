"""Stores one small folder of each kind, and what each gives, for `test_released.py`.

    python -m tests.released.make

Run it once when a format version is released. A stored version is never made again: users have folders like it.
"""

import json
import os
import random
import re
import shutil
import tempfile
from pathlib import Path

from cwsxlnet import Classifier
from cwsxlnet.files.folders import FORMAT_VERSION
from tests.commands.test_import import save_bert
from tests.support import BLAME, PRAISE, SMALL, losses, review_words, reviews, run, write_csv

TEXTS = ["房间很干净，早餐真不错！", "WiFi 和屏幕非常糟糕。", "鑫 👍", "今天服务比较失望，位置特别方便。" * 6]
PRETRAINING = [
    *("--config", "tiny", *SMALL, "model.d_model=16", "model.d_inner=16", "model.n_layer=1"),
    *("train.steps=34", "train.checkpoint_every=30", "train.learning_rate=1e-2"),
]
DEFAULT_RECIPE = ["model.n_layer=1", "model.d_model=16", "model.word_dimensions=4", "train.steps=20"]
NETWORK = ["finetune.window=32", "finetune.batch_size=8", "finetune.head_learning_rate=1e-2"]
STARTS = {
    "xlnet": ["model", *NETWORK, "finetune.gru_units=4"],
    "words": ["words/model", *NETWORK],
    "bert": ["imported", *NETWORK, "finetune.gru_units=4"],
    "light": ["vectors", *NETWORK, "finetune.filters=4", "finetune.lstm_units=4"],
    "svm": ["vectors", "--head", "svm"],
    "tfidf": ["tfidf"],
}
EXPORTS = {"onnx": "light", "onnx-xlnet": "xlnet", "onnx-bert": "bert", "onnx-words": "words"}


def make(out):
    """Works in the current folder, with relative names, so that no path of this machine is stored."""
    rng, rows = random.Random(0), reviews(200, seed=1)
    Path("gold.txt").write_text("\n".join(" ".join(review_words(rng, PRAISE + BLAME)) for _ in range(20)), "utf-8")
    Path("corpus.txt").write_text("\n".join(dict(rows)) + "\n", "utf-8")
    write_csv(Path("train.csv"), rows)
    save_bert(Path("source"), Path("corpus.txt"))

    run("train-segmenter", "gold.txt", "--out", "segmenter")
    run("preprocess", "corpus.txt", "--out", "shards", "--segmenter", "segmenter", "preprocess.held_out=0.1")
    run("pretrain", "--data", "shards", "--out", "run", *PRETRAINING)
    resumed = losses(Path("run"))[30:]
    Path("run/model").rename("model")
    shutil.rmtree(max(Path("run/checkpoints").iterdir()))
    run("pretrain", "--data", "shards", "--out", "words", *DEFAULT_RECIPE)
    run("import", "source", "--out", "imported", "--segmenter", "jieba", "--layers", 1)
    run("word2vec", "corpus.txt", "--out", "vectors", "--workers", 1, "word2vec.dimensions=8")
    for name, start in STARTS.items():
        run("finetune", "--model", *start, "--train", "train.csv", "--out", f"classifiers/{name}")
    for name, source in EXPORTS.items():
        run("export", f"classifiers/{source}", "--out", f"classifiers/{name}")

    expected = {
        "documents": run("inspect", "shards", "--text").stdout.splitlines(),
        "pretraining": PRETRAINING,
        "losses_after_resuming": resumed,
        "nearest": run("vectors", "nearest", "vectors", "干净").stdout.split()[::2],
        "texts": TEXTS,
        "probabilities": {
            folder.name: [result.probabilities for result in Classifier.load(folder).predict(TEXTS)]
            for folder in sorted(Path("classifiers").iterdir())
        },
    }
    for manifest in Path().rglob("manifest.json"):  # TensorBoard's file names hold the host's
        manifest.write_text(
            re.sub(r'"tensorboard/[^"]*"', '"tensorboard/events"', manifest.read_text("utf-8")), "utf-8"
        )
    for name in "shards", "run", "model", "imported", "vectors", "classifiers":
        shutil.copytree(name, out / name, ignore=shutil.ignore_patterns("tensorboard"))
    (out / "expected.json").write_text(json.dumps(expected, ensure_ascii=False, indent=1) + "\n", "utf-8")


if __name__ == "__main__":
    version = Path(__file__).resolve().with_name(f"v{FORMAT_VERSION}")
    version.mkdir()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        make(version)
