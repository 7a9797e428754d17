import json
import os
import signal

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.optim.optimizer import register_optimizer_step_pre_hook

from cwsxlnet import Classifier
from cwsxlnet.cli.main import main
from cwsxlnet.files.folders import checksum
from cwsxlnet.files.readers.labelled import Example
from cwsxlnet.sentiment.serving.labels import Labels
from cwsxlnet.sentiment.training import fitting, loop
from cwsxlnet.sentiment.training.datasets import Dataset, class_weights, describe
from tests.support import reviews, write_csv


def examples(*labels):
    return [Example(str(number), label, "") for number, label in enumerate(labels)]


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


def test_the_best_epoch_on_dev_is_kept_and_training_ends_early(cli, pretrained, tmp_path):
    # The dev labels are the opposite of the training ones, so learning makes the score worse.
    train = write_csv(tmp_path / "train.csv", reviews(96, seed=4))
    opposite = [(text, "好评" if label == "差评" else "差评") for text, label in reviews(99, 7)]
    files = ["--train", train, "--dev", write_csv(tmp_path / "dev.csv", opposite), "--out", tmp_path / "out"]
    cli("finetune", "--model", pretrained, *files, "finetune.epochs=40", "finetune.patience=10")
    curve = [
        event.value
        for event in EventAccumulator(str(tmp_path / "out" / "tensorboard")).Reload().Scalars("dev/macro_f1")
    ]
    kept = json.loads(cli("evaluate", tmp_path / "out", tmp_path / "dev.csv", "--json"))["macro_f1"]
    assert kept == pytest.approx(max(curve)) and kept > curve[-1] and 10 < len(curve) < 40


@pytest.mark.parametrize("start", ["pretrained", "vectors"])
def test_a_stopped_job_carries_on_to_the_same_weights(cli, request, start, train_table, tmp_path, monkeypatch):
    words = ["finetune", "--model", request.getfixturevalue(start), "--train", train_table, "finetune.epochs=2"]
    cli(*words, "--out", tmp_path / "whole")
    real_step, steps = fitting.Fit.step, []

    def step(fit, batch, rate):
        steps.append(rate)
        if rate < 0.3 and len(steps) > 4 and not stopped:
            os.kill(os.getpid(), signal.SIGUSR1)
        return real_step(fit, batch, rate)

    monkeypatch.setattr(fitting.Fit, "step", step)
    stopped, handlers = False, {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    with pytest.raises(SystemExit, match="75"):
        main([*map(str, words), "--out", str(tmp_path / "out")])
    for number, handler in handlers.items():
        signal.signal(number, handler)
    stopped, before = True, len(steps)
    assert not (tmp_path / "out").exists()
    cli(*words, "--out", tmp_path / "out")
    assert 0 < len(steps) - before < before
    assert checksum(tmp_path / "out" / "weights.safetensors") == checksum(tmp_path / "whole" / "weights.safetensors")
    assert not list((tmp_path / "out").glob("*snapshot*"))


def test_a_batch_in_parts_has_the_gradient_of_a_whole_one(cli, pretrained, tmp_path, monkeypatch):
    train, gradients = write_csv(tmp_path / "train.csv", reviews(30, seed=4)), []
    one_exact_step = ["finetune.epochs=1", "finetune.precision=fp32", "finetune.clip=1e9"]
    no_dropout = ["model.dropout=0", "model.attention_dropout=0", "finetune.dropout=0", "finetune.gru_dropout=0"]
    words = ["finetune", "--model", pretrained, "--train", train, *one_exact_step, *no_dropout]

    def record(optimizer, *_):
        gradients.append([p.grad for group in optimizer.param_groups for p in group["params"] if p.grad is not None])

    with register_optimizer_step_pre_hook(record):
        cli(*words, "--out", tmp_path / "whole")
        monkeypatch.setattr(fitting.Fit, "_tokens_per_pass", lambda fit: 125)  # a few rows, so the parts are unequal
        cli(*words, "--out", tmp_path / "parts")
    whole, parts = gradients
    torch.testing.assert_close(parts, whole, rtol=1e-4, atol=1e-6)


def test_excluded_texts_are_not_trained_on(cli, train_table, tmp_path):
    test = write_csv(tmp_path / "test.csv", [(text.replace("。", "！"), label) for text, label in reviews(50, seed=2)])
    for name, more, unseen in ("plain", [], 0), ("strict", ["--exclude", test], 50):
        cli("finetune", "--model", "tfidf", "--train", train_table, "--dev", test, "--out", tmp_path / name, *more)
        assert json.loads(cli("evaluate", tmp_path / name, test, "--json"))["unseen"]["rows"] == unseen


def test_only_a_rare_class_is_lifted():
    assert class_weights(np.repeat([0, 1], [70, 30]), 2, 0.25) == pytest.approx([1, 1])
    assert class_weights(np.repeat([0, 1], [96, 4]), 2, 0.25) * [96, 4] == pytest.approx([80, 20])


def test_mistakes_are_refused_before_training(refusal, pretrained, classifier, shards, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "Fit", None)
    good, odd = write_csv(tmp_path / "good.csv", reviews(40, 0)), write_csv(tmp_path / "odd.csv", [("还行", "中评")])

    def finetune(model=pretrained, train=good, out=tmp_path / "out", *more):
        return refusal("finetune", "--model", model, "--train", train, "--out", out, *more)

    assert "is a shard set" in finetune(model=shards)
    assert "does not exist" in finetune(train=tmp_path / "missing.csv")
    assert "two classes" in finetune(train=odd)
    for label, message in ("20", "no other row is labelled '20'"), ("#REF!", "the label is missing"):
        summed = write_csv(tmp_path / "summed.csv", [*reviews(40, 0), ("合计", label)])
        assert f"summed.csv, line 42: {message}" in finetune(train=summed)
    assert "--overwrite" in finetune(out=classifier)
    assert "odd.csv, line 2: '中评'" in finetune(pretrained, good, tmp_path / "out", "--dev", odd)
    assert "bigru-attention, cls or mean" in finetune(pretrained, good, tmp_path / "out", "--head", "lstm")
    assert "odd.csv, line 2: '中评'" in refusal("evaluate", classifier, odd)
    assert "is a model, not a classifier" in refusal("evaluate", pretrained / "model", good)


def test_a_long_tail_of_rare_classes_is_kept():
    examples = [Example("好", label, "") for label in "喜" * 30 + "怒" * 20 + "哀" * 3 + "惧"]
    assert set(Labels.of(examples).names) == set("喜怒哀惧")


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
