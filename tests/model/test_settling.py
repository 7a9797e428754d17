"""Choosing, checking and tuning the back end, rehearsed on a pretended card with pretended kernels and times."""

import logging
import sysconfig
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import pytest
import torch
from torch.testing import assert_close
from triton.runtime.errors import OutOfResources

from cwsxlnet import UserError
from cwsxlnet.configs.settings import ModelSettings
from cwsxlnet.model.attention import (
    Shape,
    blocked,
    choice,
    choose_backend,
    compiler_obstacle,
    fused,
    load_backend,
    reference,
    settle_backend,
    tuning,
)
from cwsxlnet.model.attention.pattern import Projections
from tests.model.cases import device_for, on, random_batch, random_model

CPU, CARD = torch.device("cpu"), torch.device("cuda", 1)
AUTO = ModelSettings(n_layer=1, d_model=64, n_head=1, d_inner=8, attention_dropout=0)
NAMED = replace(AUTO, attention="triton")
SHAPE = Shape(rows=2, length=16, memory=8, targets=4)


@pytest.fixture(autouse=True)
def undecided(monkeypatch):
    monkeypatch.setattr(choice, "_decisions", {"auto": [], "triton": []})
    monkeypatch.setattr(logging.getLogger("cwsxlnet"), "propagate", True)


class Card:
    """An H100 whose kernel is the reference, unless a tile has a fault."""

    def __init__(self):
        self.faults, self.times, self.used, self.timed = {}, {}, {}, []

    def attend(self, x, pattern, dropout, **tiles):
        self.used.update(tiles)
        fault = next((self.faults[key] for key in [*map(str, tiles.values()), "all"] if key in self.faults), None)
        if isinstance(fault, Exception):
            raise fault
        return (fault or reference.attend)(x, pattern, dropout)

    def milliseconds(self, job, cases, attend, stage):
        name = "plain" if attend is blocked.attend else str(attend.keywords[stage])
        self.timed.append((stage, name))
        return self.times.get((stage, name), 9.0 if name == "plain" else 5.0)


@pytest.fixture
def card(monkeypatch, tmp_path):
    card = Card()
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(choice, "_wants_kernel", lambda *_: True)
    monkeypatch.setattr(tuning, "_is_card", lambda _: True)
    monkeypatch.setattr(tuning, "kernel_obstacle", lambda *_: None)
    monkeypatch.setattr(tuning, "milliseconds", card.milliseconds)
    monkeypatch.setattr(fused, "attend", card.attend)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "H100")
    return card


def settle(settings=AUTO, training=True, shape=SHAPE, **options):
    """As a new process would. Returns the back end, and the kernel's tiles."""
    for decisions in choice._decisions.values():
        decisions.clear()
    backend = settle_backend(settings, CPU, torch.bfloat16, training=training, shape=shape, **options)
    attend = load_backend(settings, CPU, torch.bfloat16, training=training, shape=shape)
    assert (attend is blocked.attend) == (backend == "reference")
    return backend, {stage: str(tile) for stage, tile in getattr(attend, "keywords", {}).items()}


def test_the_guess(monkeypatch):
    assert choose_backend("auto", CPU, torch.bfloat16, 64) == "cpu"
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (8, 6))
    assert choose_backend("auto", CARD, torch.bfloat16, 128) == "triton"
    assert choose_backend("auto", CARD, torch.bfloat16, 256) == "reference"
    assert choose_backend("auto", CARD, torch.float32, 64) == "reference"
    assert load_backend(AUTO, CARD, torch.float32, training=False, shape=SHAPE) is blocked.attend
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (7, 5))
    assert choose_backend("auto", CARD, torch.float16, 64) == "reference"
    for named in "triton", "cpu":
        with pytest.raises(UserError, match=f"model.attention={named} can't run.*model.attention=auto"):
            choose_backend(named, CARD, torch.float16, 64)


def test_a_missing_compiler_or_header_is_named_with_its_remedy(monkeypatch, tmp_path):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (9, 0))
    assert compiler_obstacle() is None
    monkeypatch.setattr(sysconfig, "get_path", lambda *_: str(tmp_path))
    assert "Python.h" in compiler_obstacle() and "-dev" in compiler_obstacle()
    monkeypatch.setenv("CC", "no-such-compiler")
    assert "CC names no-such-compiler" in compiler_obstacle()
    monkeypatch.delenv("CC")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert choose_backend("auto", CARD, torch.bfloat16, 64) == "reference"
    with pytest.raises(UserError, match=r"no C compiler \(install gcc"):
        choose_backend("triton", CARD, torch.bfloat16, 64)


def test_each_pass_gets_its_fastest_tile_and_the_next_run_only_checks_them(card, monkeypatch):
    card.times.update({("forward", "128x64x8x2"): 1, ("backward", "32x32x4x2"): 2})
    expected = ("triton", {"forward": "128x64x8x2", "backward": "32x32x4x2"})
    assert settle() == expected and len(card.timed) == 7
    assert settle() == expected and len(card.timed) == 7
    assert settle(shape=SHAPE._replace(length=32)) == expected and len(card.timed) == 14
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "H200")
    assert settle() == expected and len(card.timed) == 21
    card.faults["all"] = wrong_output
    assert settle()[0] == "reference"


def test_a_damaged_cache_is_measured_again(card, tmp_path):
    settle(training=False)
    next(tmp_path.glob("*/attention.json")).write_text("{")
    assert settle(training=False)[0] == "triton" and len(card.timed) == 8


def test_out_of_time_one_tile_a_pass_is_tried(card, monkeypatch):
    monkeypatch.setattr(tuning, "BUDGET_SECONDS", -1)
    assert settle() == ("triton", {"forward": "64x64x4x2", "backward": "64x32x4x2"})
    assert len(card.timed) == 4


def test_prediction_builds_no_backward_kernel(card):
    assert settle(training=False, shape=SHAPE._replace(targets=0))[0] == "triton"
    assert set(card.used) == {stage for stage, _ in card.timed} == {"forward"}


def test_only_auto_gives_way_to_a_faster_pytorch(card, caplog):
    card.times.update({("forward", "plain"): 1, ("backward", "plain"): 2})
    assert settle()[0] == "reference"
    assert len(caplog.messages) == 1 and "it takes 10 ms here, and PyTorch 3 ms" in caplog.text
    assert settle(NAMED)[0] == "triton"


def test_a_tile_that_is_too_large_or_wrong_is_passed_over(card, caplog):
    card.faults.update({"64x64x4x2": OutOfResources(9, 8, "shared memory"), "128x64x8x2": wrong_output})
    assert settle(training=False) == ("triton", {"forward": "32x32x4x2"})
    assert not caplog.messages


def wrong_output(x, pattern, dropout):
    return 1.5 * reference.attend(x, pattern, dropout)


def wrong_gradient(name, x, pattern, dropout):
    tensor = getattr(x, name)
    return reference.attend(x._replace(**{name: 0.5 * tensor + 0.5 * tensor.detach()}), pattern, dropout)


def wrong_rate(x, pattern, dropout):
    return reference.attend(x, pattern, dropout / 2)


def another_mask_backwards(x, pattern, dropout):
    output, other = (reference.attend(x, pattern, dropout) for _ in range(2))
    return output.detach() + (other - other.detach())


def wrong_for_targets(x, pattern, dropout):
    return (reference.attend if pattern.consecutive else wrong_output)(x, pattern, dropout)


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        (RuntimeError("Failed to find C compiler.\nMore"), "can't be built.*Failed to find C compiler"),
        (OutOfResources(120_000, 101_376, "shared memory"), "can't be built.*shared memory"),
        (wrong_for_targets, "disagrees.*the output"),
        (wrong_rate, "disagrees.*dropout of 0.1"),
        (another_mask_backwards, "disagrees.*gradient"),
        *((partial(wrong_gradient, name), f"disagrees.*{name}") for name in Projections._fields),
    ],
)
def test_a_failure_is_one_line_under_auto_and_an_error_by_name(card, caplog, fault, reason):
    torch.manual_seed(0)
    card.faults["all"] = fault
    assert settle(replace(AUTO, attention_dropout=0.1))[0] == "reference"
    assert len(caplog.messages) == 1 and "\n" not in caplog.messages[0]
    with pytest.raises(UserError, match=f"{reason}.*model.attention=auto"):
        settle(replace(NAMED, attention_dropout=0.1))


def two_ranks(monkeypatch, *surveys):
    """What each ends with, given its own times or failure."""
    barrier, values = threading.Barrier(2, timeout=60), [None, None]

    def survey(job):
        if isinstance(found := surveys[job.shape.rows], Exception):
            raise found
        return {"forward": found}

    def run(rank):
        def gather(value):
            values[rank] = value
            barrier.wait()
            everyones = list(values)
            barrier.wait()
            return everyones

        job = tuning.Job(CPU, torch.bfloat16, 1, 16, 0.0, False, SHAPE._replace(rows=rank))
        try:
            return str(tuning.tune(job, True, gather).keywords["forward"])
        except tuning.Unusable as reason:
            return str(reason)

    monkeypatch.setattr(tuning, "_survey", survey)
    with ThreadPoolExecutor(2) as ranks:
        return list(ranks.map(run, range(2)))


@pytest.mark.parametrize(
    ("second", "outcome"),
    [
        ({"64x64x4x2": 4, "32x32x4x2": 3, "plain": 9}, "32x32x4x2"),
        ({"64x64x4x2": 8}, "64x64x4x2"),
        ({"64x64x4x2": 12, "plain": 5}, "it takes 12 ms here, and PyTorch 9 ms"),
        ({"128x64x8x2": 1}, "no tile size works on all the ranks' cards"),
        (OSError("no room"), "on rank 1, it can't be built or launched (OSError: no room)"),
    ],
)
def test_ranks_agree(card, monkeypatch, second, outcome):
    assert two_ranks(monkeypatch, {"64x64x4x2": 1, "32x32x4x2": 2, "plain": 9}, second) == [outcome] * 2


def test_both_passes_are_timed_over_both_streams(monkeypatch):
    results = []
    monkeypatch.setattr("triton.testing.do_bench", lambda work, **_: results.extend([work(), work()]) or 1.5)
    job = tuning.Job(CPU, torch.float32, 2, 8, 0.1, True, SHAPE)
    for stage in job.passes:
        assert tuning.milliseconds(job, tuning.timing_cases(job), blocked.attend, stage) == 3
    assert [output.shape[1] for output in results[:4]] == [16, 16, 4, 4]
    assert [len(gradients) for gradients in results[4:]] == [len(Projections._fields)] * 4


def first_step(encoder):
    sequences, targets, _ = random_batch(0)
    device = encoder.query_start.device
    torch.manual_seed(0)
    output, _ = encoder(on(device, sequences), None, on(device, targets))
    return output, torch.autograd.grad(output.square().sum(), list(encoder.parameters()))


def test_the_real_check_under_recomputation_changes_nothing():
    model = random_model("triton", n_layer=1, n_head=1, d_model=64, dropout=0.1, attention_dropout=0.1)
    model.encoder.recompute = True
    unsettled = first_step(model.encoder)
    assert [decision.job.device for decision in choice._decisions["triton"]] == [device_for("triton")]
    model.encoder.recompute = False
    assert_close(unsettled, first_step(model.encoder))


def test_the_check_is_untouched_by_the_callers_modes(card):
    model = random_model("cpu", n_layer=1)
    model.encoder.layers[0].attention.settings = replace(model.encoder.settings, attention="triton")
    with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16):
        model.encoder(random_batch(0)[0])  # in training mode, so the check takes gradients
    assert set(card.used) == {"forward", "backward"}

    choice._decisions["triton"].clear()
    torch.compiler.reset()
    assert_close(first_step(torch.compile(model.encoder, backend="eager")), first_step(model.encoder))
    assert len(choice._decisions["triton"]) == 1
