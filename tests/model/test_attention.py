"""The CPU path and the Triton kernel against the reference."""

import os
import subprocess
import sys

import pytest
import torch

from benchmarks.gpu import checks
from cwsxlnet.model.attention import cpu, cpu_blocks, fused, reference
from cwsxlnet.model.attention.selfcheck import mismatches, random_case
from cwsxlnet.model.dropout import Dropout
from tests.model.cases import device_for
from tests.support import ROOT

CPU, CARD = torch.device("cpu"), torch.device("cuda", 0)
ATTEND = {"reference": reference.attend, "cpu": cpu.attend, "triton": fused.attend}
# (rows, length, heads, head size), memory, targets
AWKWARD = [((1, 1, 1, 2), 0, 1), ((3, 33, 2, 24), 0, 7), ((2, 131, 1, 16), 45, 70), ((2, 64, 1, 64), 64, 3)]


@pytest.mark.parametrize(("shape", "memory", "targets"), AWKWARD)
@pytest.mark.parametrize("stream", ["content", "query"])
@pytest.mark.parametrize(
    ("backend", "dtype"),
    [("cpu", torch.float32), ("cpu", torch.bfloat16), ("triton", torch.float32), ("triton", torch.float16)],
)
def test_outputs_and_every_gradient(backend, dtype, stream, shape, memory, targets):
    case = random_case(shape, memory, targets if stream == "query" else None, dtype, device_for(backend))
    assert mismatches(ATTEND[backend], *case) == []


@pytest.mark.parametrize("targets", [None, 20])
@pytest.mark.parametrize("scores", [1, 2**11, 2**30])
def test_cpu_is_exact_however_it_cuts_blocks(monkeypatch, scores, targets):
    monkeypatch.setattr(cpu_blocks, "BLOCK_QUERIES", 9)
    monkeypatch.setattr(cpu_blocks, "BLOCK_SCORES", scores)
    x, pattern = random_case((7, 50, 3, 8), 40, targets, torch.float64, CPU)
    pattern.keys.direction_B.copy_(torch.tensor([1, 1, -1, 1, -1, -1, 1]))
    assert mismatches(cpu.attend, x, pattern) == []


@pytest.mark.parametrize("backend", ATTEND)
def test_a_row_that_sees_nothing_outputs_zero(backend):
    x, pattern = random_case((2, 40, 2, 16), 0, 30, torch.float32, device_for(backend))
    blind = ~(pattern.keys.rank_BK[:, None] <= pattern.limit_BQ[..., None]).any(2)
    output = ATTEND[backend](x, pattern, 0.0)
    assert blind.any() and not output[blind].any() and output[~blind].all()


@pytest.mark.parametrize("backend", ["cpu", "triton"])
def test_dropout_has_its_rate_and_one_mask_for_both_passes(backend):
    assert len(list(checks.dropout(device_for(backend), ATTEND[backend]))) == 2  # it raises on a mismatch


def test_hidden_dropout_keeps_the_mean_and_passes_gradients_through_its_mask():
    torch.manual_seed(0)
    x = torch.ones(200_001, requires_grad=True)
    y = Dropout(0.1)(x)
    y.sum().backward()
    assert float((y == 0).float().mean()) == pytest.approx(26 / 256, abs=0.003)
    assert float(y.detach().mean()) == pytest.approx(1, abs=0.003)
    assert torch.equal(x.grad, y)
    assert Dropout(0.1).eval()(x) is x


def test_kernels_compile_for_a100_and_h100():
    # In a process of its own, because this one has Triton's interpreter switched on.
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    command = [sys.executable, "-m", "benchmarks.kernel_report"]
    table = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, check=True).stdout
    rows = [[cell.strip() for cell in line.strip(" |").split("|")] for line in table.splitlines()[2:]]
    assert len(rows) == 12 and {row[0] for row in rows} == {"sm_80", "sm_90"}
    for *_, shared_bytes, tensor_cores in rows:
        assert tensor_cores == "True" and int(shared_bytes) <= 99 * 1024  # the least that any sm_8x card has


def test_the_encoder_needs_only_torch_triton_and_numpy():
    code = (
        "import sys, numpy, torch, triton; before = {name.partition('.')[0] for name in sys.modules};"
        "import cwsxlnet.model.language_model, cwsxlnet.model.attention.fused;"
        "print({name.partition('.')[0] for name in sys.modules} - before - sys.stdlib_module_names)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "{'cwsxlnet'}"


def test_the_gpu_command_runs():
    done = subprocess.run([sys.executable, "-m", "benchmarks.gpu"], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0 and "WRONG" not in done.stdout, done.stdout + done.stderr
    assert "| check DeepSpeed | batch" in done.stdout
