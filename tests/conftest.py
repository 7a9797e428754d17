"""One small pipeline, built once through the real commands, that many tests look at."""

import logging
import os
import random
import signal

import pytest
import torch
from hypothesis import HealthCheck, settings

from cwsxlnet import api
from cwsxlnet.cli.main import main
from tests.support import BLAME, PRAISE, SMALL, review_words, reviews, run, write_csv

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")

# A shell's background job ignores Ctrl-C, and the commands that the tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Triton reads this when a kernel is defined. With a GPU, the same tests run on the card.
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"


@pytest.fixture(autouse=True)
def process_of_its_own():
    """A command takes its process over, and some tests run one in ours."""
    log, on_sigterm = logging.getLogger("cwsxlnet"), signal.getsignal(signal.SIGTERM)
    yield
    log.handlers, log.propagate = [], True
    log.setLevel(logging.NOTSET)
    signal.signal(signal.SIGTERM, on_sigterm)


@pytest.fixture(scope="session")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("pipeline")


@pytest.fixture(scope="session")
def segmenter(home):
    rng = random.Random(0)
    lines = [" ".join(review_words(rng, PRAISE + BLAME)) for _ in range(300)] + ["今天 天气 真 不错"] * 5
    (home / "gold.txt").write_text("\n".join(lines), encoding="utf-8")
    run("train-segmenter", home / "gold.txt", "--out", home / "segmenter")
    return home / "segmenter"


@pytest.fixture(scope="session")
def corpus(home):
    documents = dict.fromkeys(text for text, _ in reviews(3000, seed=1))
    (home / "corpus.txt").write_text("\n".join(documents) + "\n", encoding="utf-8")
    return home / "corpus.txt"


@pytest.fixture(scope="session")
def shard_options(segmenter):
    return ["--segmenter", segmenter, "preprocess.shard_characters=10000", "preprocess.held_out=0.05"]


@pytest.fixture(scope="session")
def shards(home, corpus, shard_options):
    run("preprocess", corpus, "--out", home / "shards", "--workers", 2, *shard_options)
    return home / "shards"


@pytest.fixture(scope="session")
def pretrained(home, shards):
    schedule = ["train.steps=300", "train.batch_size=16", "train.log_every=50", "train.eval_every=150"]
    run("pretrain", "--config", "tiny", "--data", shards, "--out", home / "run", *SMALL, *schedule)
    return home / "run"


@pytest.fixture(scope="session")
def classifier(home, pretrained, train_table):
    options = ["finetune.window=32", "finetune.batch_size=16", "finetune.epochs=5", "finetune.learning_rate=2e-3"]
    run("finetune", "--model", pretrained / "model", "--train", train_table, "--out", home / "classifier", *options)
    return home / "classifier"


@pytest.fixture(scope="session")
def train_table(home):
    return write_csv(home / "train.csv", reviews(600, seed=2))


@pytest.fixture(scope="session")
def vectors(home, corpus):
    (home / "lexicon.txt").write_text("很干净\n", "utf-8")
    (home / "small.yaml").write_text("finetune: {filters: 8, lstm_units: 8, head_learning_rate: 1e-2}")
    small = ["--config", home / "small.yaml", "word2vec.dimensions=16"]
    run("word2vec", corpus, "--out", home / "vectors", "--lexicon", home / "lexicon.txt", "--workers", 1, *small)
    return home / "vectors"


@pytest.fixture(scope="session")
def light_classifier(home, vectors, train_table):
    run("finetune", "--model", vectors, "--train", train_table, "--out", home / "light", "finetune.batch_size=16")
    return home / "light"


@pytest.fixture
def cli(capsys):
    """Runs a command in this process, which saves importing PyTorch again. Returns its standard output."""

    def call(*words):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main(list(map(str, words)))
        assert not stopped.value.code, stopped.value.code
        return capsys.readouterr().out

    return call


@pytest.fixture
def refusal():
    """Runs a command that must fail, and returns its one message."""

    def call(*words):
        with pytest.raises(SystemExit) as stopped:
            main(list(map(str, words)))
        message = stopped.value.code
        assert isinstance(message, str) and message.startswith("Error: ") and "\n" not in message, message
        return message

    return call


@pytest.fixture(scope="session")
def baseline(home, train_table):
    """A TF-IDF classifier, for tests to which the kind makes no difference."""
    return api.finetune("tfidf", train_table, home / "baseline").path
