import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from cwsxlnet import Classifier, UserError
from cwsxlnet.preprocess.readers.labelled import Example
from cwsxlnet.sentiment import finetuning
from cwsxlnet.sentiment.datasets import Dataset, describe
from cwsxlnet.sentiment.evaluation import score
from cwsxlnet.sentiment.labels import Labels
from tests.support import reviews, write_csv

TEXTS = [text for text, _ in reviews(12, seed=5)] + ["好", "", "👍 ok", "房间很干净，服务很糟糕。" * 30]


@pytest.fixture(scope="module")
def loaded(classifier):
    return Classifier.load(classifier)


def examples(*labels):
    return [Example(str(number), label, "") for number, label in enumerate(labels)]


def test_it_has_learnt_the_task(cli, classifier, tmp_path):
    test = write_csv(tmp_path / "test.csv", [*reviews(200, seed=3), ("", "好评")])
    scores = json.loads(cli("evaluate", classifier, test, "--json"))
    assert (scores["rows"], scores["empty_rows"], scores["positive"]) == (200, 1, "好评")
    assert min(scores[key] for key in ("accuracy", "precision", "recall", "f1", "macro_f1")) > 0.95
    assert "差评" in cli("evaluate", classifier, test, "--positive", "差评").split("positive")[1].splitlines()[0]


@pytest.mark.parametrize("head", ["bigru-attention", "cls"])
@settings(max_examples=15)
@given(texts=st.lists(st.sampled_from(TEXTS), min_size=2, max_size=40))
def test_a_text_gets_the_same_probabilities_alone_and_in_any_batch(loaded, head, texts):
    # Untrained, so that no probability is saturated.
    torch.manual_seed(0)
    changed = replace(loaded.settings, finetune=replace(loaded.settings.finetune, head=head))
    classifier = Classifier(loaded.tokenizer, changed, loaded.labels, loaded.device)
    classifier.network.encoder = loaded.network.encoder
    for text, together in zip(texts, classifier.predict(texts), strict=True):
        assert together.probabilities == pytest.approx(classifier.predict([text])[0].probabilities, abs=1e-5)


def test_a_long_text_is_read_to_its_end(loaded):
    start = "房间很干净。" * 10
    assert [p.label for p in loaded.predict([start, start + "服务很糟糕。" * 200])] == ["好评", "差评"]


def test_the_api_is_strict_about_types_and_easy_about_empty_texts(loaded):
    assert loaded.predict([]) == []
    assert [(p.label, p.probability) for p in loaded.predict(iter(["", " \u200b"]))] == [(None, None)] * 2
    for wrong in "房间很干净", [float("nan")]:
        with pytest.raises(TypeError):
            loaded.predict(wrong)


def test_a_copy_stands_alone_and_damage_is_noticed(loaded, classifier, tmp_path):
    copy = shutil.copytree(classifier, tmp_path / "copy")
    assert Classifier.load(str(copy)).predict(TEXTS) == loaded.predict(TEXTS)
    (copy / "weights.safetensors").write_bytes((copy / "weights.safetensors").read_bytes()[:-4] + b"oops")
    with pytest.raises(UserError, match=r"weights\.safetensors is damaged"):
        Classifier.load(copy)


def test_three_classes_with_the_cls_head_from_a_checkpoint(cli, pretrained, tmp_path):
    rows = [
        *reviews(300, seed=4),
        *((f"昨天{text[-3:-1]}{number}号", "Neutral") for number, (text, _) in enumerate(reviews(150, 6))),
    ]
    checkpoint = next((pretrained / "checkpoints").iterdir())
    options = ["--head", "cls", "finetune.epochs=8", "finetune.learning_rate=2e-3"]
    cli(
        "finetune",
        "--model",
        checkpoint,
        "--train",
        write_csv(tmp_path / "train.csv", rows),
        "--out",
        tmp_path / "out",
        *options,
    )
    predictions = Classifier.load(tmp_path / "out").predict(["今天房间很干净。", "今天房间很糟糕。", "昨天满意77号"])
    assert [prediction.label for prediction in predictions] == ["好评", "差评", "Neutral"]
    assert sum(predictions[0].probabilities.values()) == pytest.approx(1)


def test_the_best_epoch_on_dev_is_kept(cli, pretrained, tmp_path, monkeypatch):
    # The dev labels are the opposite of the training ones, so learning makes the score worse.
    accuracies = []
    monkeypatch.setattr(finetuning, "score", lambda *a: accuracies.append(score(*a)["accuracy"]) or score(*a))
    train = write_csv(tmp_path / "train.csv", reviews(96, seed=4))
    dev = write_csv(
        tmp_path / "dev.csv", [(text, "好评" if label == "差评" else "差评") for text, label in reviews(99, 7)]
    )
    cli(
        "finetune",
        "--model",
        pretrained,
        "--train",
        train,
        "--dev",
        dev,
        "--out",
        tmp_path / "out",
        "finetune.epochs=12",
    )
    assert json.loads(cli("evaluate", tmp_path / "out", dev, "--json"))["accuracy"] == max(accuracies) > accuracies[-1]


def test_mistakes_are_refused_before_training(refusal, pretrained, classifier, shards, tmp_path, monkeypatch):
    monkeypatch.setattr(finetuning, "train", None)
    good, odd = write_csv(tmp_path / "good.csv", reviews(40, 0)), write_csv(tmp_path / "odd.csv", [("还行", "中评")])

    def finetune(model=pretrained, train=good, out=tmp_path / "out", *more):
        return refusal("finetune", "--model", model, "--train", train, "--out", out, *more)

    assert "is a shard set" in finetune(model=shards)
    assert "does not exist" in finetune(train=tmp_path / "missing.csv")
    assert "two classes" in finetune(train=odd)
    assert "--overwrite" in finetune(out=classifier)
    assert "odd.csv, line 2: '中评'" in finetune(pretrained, good, tmp_path / "out", "--dev", odd)
    assert "'bigru-attention' or 'cls'" in finetune(pretrained, good, tmp_path / "out", "--head", "lstm")
    assert "odd.csv, line 2: '中评'" in refusal("evaluate", classifier, odd)
    assert "is a model, not a classifier" in refusal("evaluate", pretrained / "model", good)


@pytest.mark.parametrize(
    ("labels", "names", "positive"),
    [
        (["1", "0"], ("0", "1"), "1"),
        (["1", "-1"], ("-1", "1"), "1"),
        (["正面", "负面"], ("负面", "正面"), "正面"),
        (["Positive", "positive", "Positive", "Negative"], ("Negative", "Positive"), "Positive"),
        (["10", "2", "1"], ("1", "2", "10"), None),
    ],
)
def test_classes_keep_their_names_and_the_positive_one_is_found(labels, names, positive):
    assert Labels.of(examples(*labels)) == Labels(names, positive)


def test_scores_against_counts_done_by_hand():
    truth, predicted = np.array([1, 1, 1, 1, 0, 0]), np.array([1, 1, 0, 0, 1, 0])
    scores = score(truth, predicted, Labels(("no", "yes"), "yes"))
    expected = {"accuracy": 3 / 6, "precision": 2 / 3, "recall": 2 / 4, "f1": 4 / 7, "macro_f1": (4 / 7 + 2 / 5) / 2}
    assert {key: scores[key] for key in expected} == pytest.approx(expected)
    assert scores["confusion"] == [[1, 1], [2, 2]]


def test_the_report_before_training():
    train = [
        Example(text, label, "")
        for text, label in [("很好", "1"), ("很好！", "1"), ("还行", "1"), ("还 行", "0"), ("差", "0")]
    ]
    dev = [Example("差。", "0", ""), Example("不错", "1", "")]
    assert describe(Dataset(train, dev, Labels.of(train))) == {
        "train_rows": 5,
        "dev_rows": 2,
        "classes": {"0": 2, "1": 3},
        "duplicate_rows": 2,
        "texts_with_conflicting_labels": 1,
        "dev_rows_also_in_train": 1,
    }
