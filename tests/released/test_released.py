"""What users stored with a released version still opens, and gives what it gave then."""

import json
import shutil
from pathlib import Path

import pytest

from cwsxlnet import Classifier
from cwsxlnet.files.folders import FORMAT_VERSION
from tests.support import losses, run


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def stored(request):
    return Path(__file__).with_name(f"v{request.param}")


@pytest.fixture
def expected(stored):
    return json.loads((stored / "expected.json").read_bytes())


def test_every_folder_is_whole(cli, stored):
    manifests = [path for path in stored.rglob("manifest.json") if path.parent.name != "tokenizer"]
    kinds = {json.loads(cli("inspect", path.parent, "--verify", "--json"))["kind"] for path in manifests}
    assert kinds == {"shard set", "run", "checkpoint", "model", "vector set", "classifier"}


def test_shards_hold_their_documents(cli, stored, expected):
    assert cli("inspect", stored / "shards", "--text").splitlines() == expected["documents"]


def test_a_checkpoint_carries_on_with_the_same_losses(stored, expected, tmp_path):
    out = shutil.copytree(stored / "run", tmp_path / "run")
    assert "Resuming" in run("pretrain", "--data", stored / "shards", "--out", out, *expected["pretraining"]).stderr
    after = expected["losses_after_resuming"]
    assert losses(out)[-len(after) :] == pytest.approx(after, abs=1e-4)


def test_vectors_have_their_neighbours_and_train_on(cli, stored, expected, corpus, tmp_path):
    assert cli("vectors", "nearest", stored / "vectors", "干净").split()[::2] == expected["nearest"]
    cli("word2vec", corpus, "--continue-from", stored / "vectors", "--out", tmp_path / "more", "word2vec.epochs=1")
    assert cli("vectors", "nearest", tmp_path / "more", "干净")


@pytest.mark.parametrize("start", ["model", "imported", "vectors"])
def test_each_start_can_be_fine_tuned(cli, stored, start, train_table, tmp_path):
    schedule = [
        "finetune.epochs=6",
        "finetune.patience=6",
        "finetune.learning_rate=1e-2",
        "finetune.head_learning_rate=3e-3",
    ]
    cli("finetune", "--model", stored / start, "--train", train_table, "--out", tmp_path / "out", *schedule)
    found = Classifier.load(tmp_path / "out").predict(["房间很干净，早餐真不错。", "房间很糟糕，早餐真失望。"])
    assert [result.label for result in found] == ["好评", "差评"]


def test_classifiers_give_their_probabilities(stored, expected):
    for name, rows in expected["probabilities"].items():
        found = Classifier.load(stored / "classifiers" / name).predict(expected["texts"])
        assert [result.probabilities for result in found] == [pytest.approx(row, abs=1e-4) for row in rows], name
