"""The CPU path, the PyTorch path for GPUs and the Triton kernel against the reference."""

import subprocess
import sys
from functools import partial

import pytest
import torch

from cwsxlnet.model import costs
from cwsxlnet.model.attention import blocked, cpu, cpu_blocks, fused, reference
from cwsxlnet.model.attention.pattern import Keys, Pattern, Projections
from cwsxlnet.model.attention.selfcheck import dropout_mask, mismatches, random_case
from cwsxlnet.model.dropout import Dropout
from tests.model.cases import Allocations, device_for
from tests.support import ROOT

CPU = torch.device("cpu")
ATTEND = {"reference": reference.attend, "blocked": blocked.attend, "cpu": cpu.attend, "triton": fused.attend}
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


@pytest.mark.parametrize("targets", [None, 20])
@pytest.mark.parametrize(
    ("scores", "dtype"),
    [(1500, torch.float64), (30_000, torch.float64), (1500, torch.float16), (2**30, torch.bfloat16)],
)
def test_the_pytorch_path_is_exact_however_it_cuts_blocks(monkeypatch, scores, dtype, targets):
    monkeypatch.setattr(blocked, "BLOCK_SCORES", scores)
    torch.manual_seed(0)
    assert mismatches(blocked.attend, *random_case((5, 50, 3, 32), 40, targets, dtype, CPU), dropout=0.2) == []


def test_the_pytorch_path_survives_scores_beyond_fp16():
    x, pattern = random_case((2, 20, 2, 16), 9, None, torch.float16, CPU)
    x = x._replace(content_query_BQHD=200 * x.content_query_BQHD, key_value_BK2HD=200 * x.key_value_BK2HD)
    assert not reference.attend(x, pattern, 0.0).isfinite().all()
    x = Projections(*(tensor.requires_grad_() for tensor in x))
    output = blocked.attend(x, pattern, 0.0)
    exact = reference.attend(Projections(*(tensor.double() for tensor in x)), pattern, 0.0)
    torch.testing.assert_close(output, exact.half())
    assert all(gradient.isfinite().all() for gradient in torch.autograd.grad(output.mean(), x))


@pytest.mark.parametrize(("rows", "length"), [(16, 512), (1, 4096)])
@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
def test_the_pytorch_path_keeps_no_scores_and_stays_within_its_workspace(rows, length, dtype):
    meta = partial(torch.empty, device="meta")
    keys = Keys(*meta(3, rows, length + 384, dtype=torch.long), meta(rows, dtype=torch.long))
    shapes = [(rows, length, 12, 64)] * 2 + [(rows, length, 12), (rows, length + 384, 2, 12, 64)]
    shapes += [(2 * (length + 384) - 1, 12, 64), (12,)]
    x = Projections(*(meta(shape, dtype=dtype, requires_grad=True) for shape in shapes))
    inputs = sum(tensor.nbytes for tensor in x)
    with Allocations() as memory:
        output = blocked.attend(x, Pattern.content(keys, length), 0.1)
        assert memory.held <= inputs
        torch.autograd.grad(output.sum(), x)
    workspace = costs.workspace_bytes("reference")
    assert workspace / 4 < memory.peak <= workspace + 2 * inputs


@pytest.mark.parametrize("backend", ATTEND)
def test_a_row_that_sees_nothing_outputs_zero(backend):
    x, pattern = random_case((2, 40, 2, 16), 0, 30, torch.float32, device_for(backend))
    blind = ~(pattern.keys.rank_BK[:, None] <= pattern.limit_BQ[..., None]).any(2)
    output = ATTEND[backend](x, pattern, 0.0)
    assert blind.any() and not output[blind].any() and output[~blind].all()


@pytest.mark.parametrize("targets", [None, 50])
@pytest.mark.parametrize("backend", ["cpu", "triton"])
def test_dropout_has_its_rate_and_one_mask_for_both_passes(backend, targets):
    torch.manual_seed(0)
    x, pattern = random_case((2, 50, 2, 64), 14, targets, torch.float32, device_for(backend))
    assert mismatches(ATTEND[backend], x, pattern, dropout=0.25) == []

    keep = dropout_mask(ATTEND[backend], x, pattern, 0.25)
    seen = reference.visible(pattern).expand_as(keep)
    for axis, steps in (0, [1]), (1, [1]), (2, [1, 8, 32]), (3, [1, 2, 8, 16, 32]):
        for step in steps:  # independent draws agree in 0.75² + 0.25² of the cases
            agree = (keep == keep.roll(step, axis))[seen & seen.roll(step, axis)]
            assert float(agree.float().mean()) == pytest.approx(0.625, abs=3 * len(agree) ** -0.5)


def test_hidden_dropout_keeps_the_mean_and_passes_gradients_through_its_mask():
    torch.manual_seed(0)
    x = torch.ones(200_001, requires_grad=True)
    y = Dropout(0.1)(x)
    y.sum().backward()
    assert float((y == 0).float().mean()) == pytest.approx(26 / 256, abs=0.003)
    assert float(y.detach().mean()) == pytest.approx(1, abs=0.003)
    assert torch.equal(x.grad, y)
    assert Dropout(0.1).eval()(x) is x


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
    assert "| check DeepSpeed | the doctor's steps |" in done.stdout
