"""`cwsxlnet doctor`."""

import json
import shutil
from functools import partial

import pytest
import torch

from cwsxlnet.cli.main import main
from cwsxlnet.doctor import Diagnosis, Finding, job, machine
from cwsxlnet.doctor.agreement import require_agreement
from cwsxlnet.launcher.ranks import World
from cwsxlnet.model.attention import reference
from cwsxlnet.runtime.errors import UserError
from tests.launcher.support import ON_CPU
from tests.support import assert_loopback_only


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_two_ranks_pass_on_loopback_with_a_long_tmpdir_and_no_compiler(tmp_path):
    temporary, runs = tmp_path / ("long" * 20), tmp_path / "runs"
    temporary.mkdir(), runs.mkdir()
    with (tmp_path / "report").open("w") as report:
        words = ["doctor", "--json", "--ranks", 2, "--folder", runs]
        environment = ON_CPU | {"TMPDIR": str(temporary)}
        assert_loopback_only(tmp_path / "trace", "cwsxlnet", *words, env=environment, stdout=report)
    found = json.loads((tmp_path / "report").read_text())
    statuses = {finding["check"]: finding["status"] for finding in found["findings"]}
    assert found["ok"] and statuses.pop("compiler") == "skipped" and statuses.pop("driver") != "failed"
    assert statuses == dict.fromkeys(["attention", "all-reduce", "storage", "DeepSpeed", "Ray"], "ok")
    assert not list(runs.iterdir())


def fails_on_the_second_rank(world):
    if world.rank:
        raise ValueError("a fault of its own")
    world.wait()


def with_a_folder_each(world, folder):
    return job.storage(world, folder / str(world.rank))


def test_storage_that_is_not_shared_and_one_ranks_fault_are_named(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr(World, "find", lambda ranks: World(0, ranks, torch.device("cpu")))
    (tmp_path / "0").mkdir(), (tmp_path / "1").mkdir()
    checks = {
        "storage": partial(with_a_folder_each, folder=tmp_path),
        "attention": fails_on_the_second_rank,
        "all-reduce": job.all_reduce,
    }
    storage, attention, all_reduce = job.on_ranks(checks, ranks=2)
    assert storage.status == "failed" and "On rank 1" in storage.detail and "NFS" in storage.remedy
    assert (attention.status, attention.detail) == ("failed", "ValueError: a fault of its own")
    assert all_reduce.status == "skipped" and not list((tmp_path / "0").iterdir())


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_the_cpu_back_end_passes_whichever_precision_the_machine_has(precision, monkeypatch):
    monkeypatch.setattr("cwsxlnet.doctor.attention.training_precision", lambda asked, device: precision)
    finding = job.attention(World(0, 1, torch.device("cpu")))
    assert finding.status == "ok" and precision in finding.detail


def test_attention_that_is_slightly_wrong_is_caught():
    case = (2, 24, 2, 8), 5, torch.float32, torch.device("cpu")
    require_agreement(reference.attend, *case)
    with pytest.raises(UserError, match="the output is off"):
        require_agreement(lambda *inputs: 1.001 * reference.attend(*inputs), *case)


def test_a_failure_gives_its_remedy_and_status_1(monkeypatch, capsys):
    monkeypatch.setattr(machine, "driver_obstacle", lambda: "Update the driver.")
    monkeypatch.setattr(machine, "ray", lambda: Finding("Ray", "ok", "not tried here"))
    with pytest.raises(SystemExit) as stopped:
        main(["doctor"])
    first, second, *_ = capsys.readouterr().out.splitlines()
    assert stopped.value.code == 1 and first.split()[:2] == ["driver", "failed"] and "Update the driver." in second
    assert Diagnosis((Finding("compiler", "warning", "none", "Install one."),)).ok
