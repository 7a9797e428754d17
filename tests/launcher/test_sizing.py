"""Without a preset, the run is fitted to its text, its devices and its time, and keeps what was chosen."""

import json
import logging
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from torch.testing import assert_close

from cwsxlnet import UserError, api
from cwsxlnet.configs.loading import load_settings
from cwsxlnet.configs.stages import PRETRAIN
from cwsxlnet.files.saved import Saved
from cwsxlnet.launcher import pace
from cwsxlnet.launcher.ranks import World
from cwsxlnet.launcher.request import Request
from cwsxlnet.launcher.sizing import MOST_EPOCHS, fitted_settings
from cwsxlnet.launcher.state import State
from cwsxlnet.shards.shard_set import ShardSet
from tests.launcher.support import ON_CPU, as_if_killed, weights
from tests.support import losses, metrics, run

NARROW = ["model.n_layer=1", "model.d_model=32", "train.word_tokens=5000", "train.batch_size=4", "train.log_every=1"]


def fitted(monkeypatch, tokens, ranks=1, teraflops=0.3, **train):
    """For a corpus and devices that need not exist."""
    monkeypatch.setattr(pace, "nominal_flops", lambda world: world.size * teraflops * 1e12)
    text = SimpleNamespace(tokens=tokens)
    sources = SimpleNamespace(tokens=tokens, sets=[SimpleNamespace(vocab_size=8_000)], mixture=lambda split: text)
    world = World(0, ranks, torch.device("cpu"))
    settings = fitted_settings({f"train.{key}": value for key, value in train.items()}, sources, world)
    speed = pace.Pace.estimated(settings, 8_000, world, learns_words=True)
    return pace.with_steps(settings, tokens, speed), speed


@pytest.mark.parametrize("ranks", [1, 3, 8, 16])
@pytest.mark.parametrize("tokens", [2_000, 330_000, 5 * 10**7, 10**11])
@pytest.mark.parametrize("teraflops", [0.3, 60])
def test_the_plan_fits_the_text_the_ranks_and_the_hour(monkeypatch, tokens, ranks, teraflops):
    settings, speed = fitted(monkeypatch, tokens, ranks, teraflops)
    train, a_step = settings.train, settings.train.batch_size * settings.data.seq_len
    assert train.batch_size % ranks == 0 and a_step <= tokens
    assert (train.steps - 1) * a_step < MOST_EPOCHS * tokens and speed.seconds(train.steps) <= 3600
    assert train.steps * a_step >= MOST_EPOCHS * tokens or speed.seconds(train.steps + 1) > 3600


def test_the_model_grows_with_the_time_and_the_devices_if_there_is_text_for_it(monkeypatch):
    def layers(*arguments, **train):
        return fitted(monkeypatch, *arguments, **train)[0].model.n_layer

    assert layers(10**11, hours=0.05) < layers(10**11, hours=3) < layers(10**11, 8, 60, hours=3) == 12
    assert layers(330_000, 8, 60, hours=3) == 2


def test_what_is_typed_holds(shards, tmp_path):
    def settings(**overrides):
        typed = {key.replace("__", "."): value for key, value in overrides.items()}
        return Request(data=[str(shards)], out=tmp_path, overrides=typed).plan().settings

    wide = settings(model__d_model="768", data__seq_len="32", train__steps="7")
    assert (wide.model.n_head, wide.model.d_inner, wide.data.num_predict, wide.train.steps) == (12, 3072, 8, 7)
    assert wide.train.learning_rate == load_settings(PRETRAIN, "large").train.learning_rate
    assert settings(data__mem_len="16").model == load_settings(PRETRAIN, "base").model
    by_epochs = settings(train__epochs="2.5", train__batch_size="4").train
    assert 0 <= by_epochs.steps * 4 * 64 - 2.5 * ShardSet(shards).splits["train"].tokens < 4 * 64
    with pytest.raises(UserError, match=r"train\.steps, or else"):
        settings(train__steps="5", train__hours="1")


@pytest.fixture(scope="module")
def timed(shards, tmp_path_factory):
    """A run of two seconds, and its command."""
    out = tmp_path_factory.mktemp("timed") / "run"
    words = ["pretrain", "--data", shards, *NARROW, "train.checkpoint_every=3", "train.keep_checkpoints=999"]
    assert ", minutes " in run(*words, "--out", out, "train.hours=0.0005", env=ON_CPU).stderr
    return out, words


def test_timing_the_steps_leaves_no_trace(timed, tmp_path):
    out, words = timed
    run(*words, "--out", tmp_path / "run", f"train.steps={metrics(out)[-1]['step']}", env=ON_CPU)
    assert losses(tmp_path / "run") == losses(out)
    assert_close(weights(tmp_path / "run"), weights(out), rtol=0, atol=0)


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_stopped_run_keeps_its_plan_on_other_machines(timed, shards, tmp_path, monkeypatch, overwrite):
    out = as_if_killed(timed[0], tmp_path / "run", last_checkpoint=10**9)
    monkeypatch.setattr(pace, "nominal_flops", lambda world: 1e15)
    typed = dict(word.split("=") for word in NARROW) | {"train.hours": 0.0005}
    request = Request(data=[str(shards)], out=out, overrides=typed, ranks=2, overwrite=overwrite)
    before = Saved.open(out, "run").settings
    assert request.plan().settings == before
    longer = replace(request, overrides=typed | {"train.hours": 1}).plan().settings
    assert longer.train.steps > before.train.steps and longer.model == before.model


def test_a_finished_run_is_fitted_anew_only_with_overwrite(timed, shards):
    again = {"data": shards, "out": timed[0], "dry_run": True}
    assert api.pretrain(**again).start == "finished"
    anew = api.pretrain(**again, overwrite=True)
    assert anew.start == "new" and anew.plan["width"] == 128


def test_a_released_run_without_a_preset_resumes_on_its_own_recipe(request, tmp_path):
    stored = request.config.rootpath / "tests" / "released" / "v1"
    planned = api.pretrain(stored / "shards", stored / "run", dry_run=True)
    assert (
        planned.start == "resume"
        and planned.steps == json.loads((stored / "run" / "manifest.json").read_bytes())["settings"]["train.steps"]
    )


def test_a_rising_held_out_loss_is_reported(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("cwsxlnet"), "propagate", True)
    state = State()
    for loss in 5.0, 4.0, 4.01, 3.9:
        state.watch_held_out_loss(loss)
    assert not caplog.records
    state.watch_held_out_loss(4.0)
    assert "risen from 3.900" in caplog.text
