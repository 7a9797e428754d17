"""Rehearsals, on a CPU, of what is decided and said on cards that are only described."""

import os
from types import SimpleNamespace

import pytest
import torch
import torch.distributed as dist

from cwsxlnet.doctor import machine
from cwsxlnet.launcher.plan import settle
from cwsxlnet.launcher.ranks import World
from cwsxlnet.launcher.request import Request
from cwsxlnet.model.hardware import best_device
from cwsxlnet.runtime.errors import LostRank, UserError

NO_COMPILER = "there is no C compiler (install gcc)"
NCCL = "NCCL error in: /pytorch/NCCLUtils.cpp:77, {} (run with NCCL_DEBUG=INFO for details)\n{}\nLast error:\n{}"


@pytest.fixture
def plan_on(monkeypatch, shards, tmp_path):
    def plan(capability, gib, compiler=None, **train):
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
        properties = SimpleNamespace(total_memory=gib * 2**30, multi_processor_count=108)
        monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: properties)
        for module in "launcher.plan", "model.attention.obstacles":
            monkeypatch.setattr(f"cwsxlnet.{module}.compiler_obstacle", lambda: compiler)
        overrides = {f"train.{key}": value for key, value in train.items()}
        return Request(data=[str(shards)], out=tmp_path, overrides={"train.batch_size": 64} | overrides).plan()

    return plan


def test_only_a_card_that_can_build_the_kernel_compiles(plan_on):
    def choices(plan):
        return plan.precision, plan.backend, plan.compile

    assert choices(plan_on((9, 0), 80)) == ("bf16", "triton", True)
    assert choices(plan_on((9, 0), 80, zero_stage=3)) == ("bf16", "triton", False)
    assert choices(plan_on((9, 0), 80, NO_COMPILER)) == ("bf16", "reference", False)
    assert choices(plan_on((7, 5), 16)) == ("fp16", "reference", False)
    with pytest.raises(UserError, match="install gcc"):
        plan_on((9, 0), 80, NO_COMPILER, compile=True)


def test_the_plan_follows_a_kernel_that_falls_back_and_the_smallest_card(plan_on, monkeypatch):
    plan, planned_without = plan_on((8, 6), 24), plan_on((8, 6), 24, NO_COMPILER)
    monkeypatch.setattr("cwsxlnet.launcher.plan.settle_backend", lambda *_, **__: "reference")
    monkeypatch.setattr(World, "from_leader", lambda _, value: value)
    monkeypatch.setattr(World, "gather", lambda _, value: [value])
    assert settle(plan).summary() == planned_without.summary() != plan.summary()
    monkeypatch.setattr(World, "gather", lambda _, value: [value, (1, True)])
    assert (settle(plan).micro_batch_size, settle(plan).recompute) == (1, True)


def test_an_old_driver_is_no_silent_run_on_the_cpu(monkeypatch, refusal, shards, tmp_path):
    def too_old():
        raise RuntimeError("The NVIDIA driver on your system is too old (found version 12040). Please update it.")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 8)
    monkeypatch.setattr(torch.cuda, "init", too_old)
    message = refusal("pretrain", "--data", shards, "--out", tmp_path / "run")
    assert "found version 12040" in message and "CUDA_VISIBLE_DEVICES" in message
    assert best_device(or_cpu=True).type == "cpu"
    assert machine.driver().status == "failed" and "Update the NVIDIA driver" in machine.driver().remedy


@pytest.mark.parametrize(
    ("kind", "cause", "lost"),
    [
        ("unhandled system error", "Error while creating shared memory segment /dev/shm/nccl-a (size 9637888)", False),
        ("invalid usage", "Duplicate GPU detected : rank 0 and rank 1 both on CUDA device 1000", False),
        ("remote process exited or there was a network error", "socketProgress: peer node2<41234> is gone", True),
    ],
)
def test_nccl_gets_the_ranks_card_and_its_errors_keep_their_cause(monkeypatch, kind, cause, lost):
    calls = []

    def fail(backend, **options):
        calls.append((backend, options["device_id"]))
        raise dist.DistBackendError(NCCL.format(kind, "ncclError: It failed. Really.", cause))

    monkeypatch.setattr(os, "environ", os.environ.copy() | {"OMP_NUM_THREADS": "1"})
    monkeypatch.setattr(torch.cuda, "set_device", lambda _: None)
    monkeypatch.setattr(dist, "init_process_group", fail)
    with pytest.raises(UserError) as raised, World(11, 16, torch.device("cuda", 3)).joined(1):
        pass
    assert calls == [("nccl", torch.device("cuda", 3))]
    assert cause in str(raised.value) and "\n" not in str(raised.value) and isinstance(raised.value, LostRank) == lost
