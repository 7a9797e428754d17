"""The yardstick's own arithmetic, and its rivals."""

import subprocess
import sys
from itertools import pairwise, product

import numpy as np
import pytest
from sklearn.metrics import f1_score

from benchmarks.yardstick.arms import climb
from benchmarks.yardstick.entities import best_tags
from benchmarks.yardstick.tasks import gain, score
from cwsxlnet import api
from tests.support import ROOT


@pytest.mark.parametrize("seed", range(5))
def test_the_best_tags_are_the_best_of_all_that_are_allowed(seed):
    logits = np.random.default_rng(seed).normal(size=(4, 5))

    def is_allowed(tags):
        return all(now == 0 or now % 2 or before in (now, now - 1) for before, now in pairwise([0, *tags]))

    allowed = filter(is_allowed, product(range(5), repeat=4))
    assert tuple(best_tags(logits)) == max(allowed, key=lambda tags: logits[range(4), tags].sum())


def test_marks_give_f1():
    truth, found = np.random.default_rng(0).random((2, 200)) < 0.4
    marks = np.stack([2.0 * (truth & found), 1.0 * truth + found], 1)
    assert score(marks[None]) == pytest.approx(100 * f1_score(truth, found))


def test_a_gains_interval_is_paired():
    ours, theirs = np.ones((2, 1, 2_000, 2))
    ours[0, :600, 0], theirs[0, :700, 0] = 0, 0
    error = 100 * np.sqrt(0.05 * 0.95 / 2_000)
    expected = [5, 5 - 1.96 * error, 5 + 1.96 * error]
    assert gain({"a": ours}, {"a": theirs}, ["a"]) == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize("peak", [-2, 0, 3])
def test_climbing_finds_a_peak_on_either_side(peak):
    assert climb(lambda power: -abs(power - peak)) == peak


@pytest.mark.parametrize("kind", ["untrained", "bert"])
def test_a_rival_can_be_fine_tuned(kind, pretrained, shards, train_table, tmp_path):
    options = [kind, pretrained, "--out", tmp_path / "rival", "--data", shards, "--hours", "3e-4"]
    subprocess.run([sys.executable, "-m", "benchmarks.yardstick.rivals", *options], cwd=ROOT, check=True)
    settings = {"finetune.batch_size": 16, "finetune.epochs": 6, "finetune.learning_rate": 2e-3}
    made = api.finetune(tmp_path / "rival", train_table, tmp_path / "out", head="mean", settings=settings)
    assert api.evaluate(made, train_table).accuracy > 0.8
