"""The kernel's tiles, binaries and launches. Without a card these are rehearsals: no binary is run."""

import os
import subprocess
import sys
from functools import partial
from types import SimpleNamespace

import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from triton.backends.compiler import GPUTarget
from triton.compiler import make_backend
from triton.runtime.jit import JITFunction, create_function_from_signature

from benchmarks import kernel_report
from cwsxlnet.configs.loading import PRESETS, load_settings
from cwsxlnet.configs.stages import PRETRAIN
from cwsxlnet.configs.tokens import UNSEEN
from cwsxlnet.model import encoder
from cwsxlnet.model.attention import Shape, blocked, fused, kernels, selfcheck, tuning
from cwsxlnet.model.attention.candidates import SMALL, Tile, candidates
from cwsxlnet.model.attention.pattern import Keys, Pattern, Projections
from cwsxlnet.model.attention.selfcheck import mismatches, random_case
from cwsxlnet.model.memory import Memory
from tests.model.cases import device_for, on, random_batch, random_model, tensors_in
from tests.support import ROOT

CPU, META = torch.device("cpu"), torch.device("meta")
SHARED_KIB = {"sm_80": 163, "sm_86": 99, "sm_89": 99, "sm_90": 227}  # that one program may use
# Unlike tiles are paired, since each pass is tuned alone.
PAIRS = [((128, 64), (64, 32), 64), ((64, 64), (32, 32), 64), ((64, 32), (64, 32), 128), ((32, 32), (32, 32), 64)]


@pytest.mark.parametrize(("forward", "backward", "size"), PAIRS)
def test_each_tile_size_matches_the_reference(forward, backward, size):
    torch.manual_seed(0)
    attend = partial(fused.attend, forward=Tile(*forward, 4, 1), backward=Tile(*backward, 4, 1))
    case = random_case((2, forward[0] + 5, 1, size), 19, None, torch.float16, device_for("triton"))
    assert mismatches(attend, *case, dropout=0.2) == []


def test_those_are_all_the_tile_sizes():
    for place, stage in enumerate(["forward", "backward"]):
        offered = {
            (tile.rows, tile.keys)
            for dtype, size in [(torch.bfloat16, 64), (torch.bfloat16, 128), (torch.float32, 64)]
            for tile in candidates(stage, dtype, size)
        }
        assert offered == {pair[place] for pair in PAIRS}


def test_a_row_of_padding_alone_outputs_zero():
    x, pattern = random_case((2, 9, 1, 16), 119, None, torch.float32, device_for("triton"))
    pattern.keys.rank_BK[0] = UNSEEN
    assert mismatches(fused.attend, x, Pattern.content(pattern.keys, 9)) == []


def test_many_targets_go_in_turns(monkeypatch):
    monkeypatch.setattr(fused, "TARGETS_AT_ONCE", 8)
    assert mismatches(fused.attend, *random_case((2, 20, 1, 16), 5, 11, torch.float32, device_for("triton"))) == []


def compiled(*options):
    # In a process of its own, because this one has Triton's interpreter switched on.
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    command = [sys.executable, "-m", "benchmarks.kernel_report", *options]
    lines = subprocess.check_output(command, cwd=ROOT, env=environment, text=True).splitlines()
    header, _, *rows = ([cell.strip() for cell in line.strip(" |").split("|")] for line in lines)
    return [SimpleNamespace(**dict(zip(header, row, strict=True))) for row in rows]


def test_every_default_variant_compiles_within_each_cards_shared_memory():
    assert {load_settings(PRETRAIN, preset).model.d_head for preset in PRESETS} == {64}
    rows = compiled()
    assert len({(row.card, row.kernel, row.stream) for row in rows}) == len(SHARED_KIB) * 3 * 2
    for row in rows:
        assert row.products != "none" and int(row.shared_bytes) <= SHARED_KIB[row.card] * 1024, row
    tall = [row for row in rows if row.card == "sm_90" and Tile.parse(row.tile).rows >= 64]
    assert {row.kernel for row in tall} == {"forward", "backward_queries", "backward_keys"}
    assert all((row.products, row.spills_in_loop) == ("wgmma", "0") for row in tall), tall


@pytest.fixture
def launches(monkeypatch):
    """Notes each launch instead of running it."""
    noted = []

    class Noting:
        def __init__(self, name):
            self.name = name

        def __getitem__(self, grid):
            return lambda *arguments, **options: noted.append((self.name, arguments, options))

    names = [name for names in kernel_report.KERNELS.values() for name in names]
    monkeypatch.setattr(fused, "kernels", SimpleNamespace(**{name: Noting(name) for name in names}))
    return noted


def binaries(launches):
    """What Triton itself would tell the launches' binaries apart by."""
    backend, found = make_backend(GPUTarget("cuda", 90, 32)), set()
    for name, arguments, options in launches:
        kernel = getattr(kernels, name)
        if not isinstance(kernel, JITFunction):  # the interpreter's
            kernel = JITFunction(kernel.fn, **kernel.kwargs)
        bind = create_function_from_signature(kernel.signature, kernel.params, backend)
        found.add((name, repr(bind(*arguments, **options)[1:])))
    launches.clear()
    return found


def step(model, dtype, device, rows=2, length=14, slots=5):
    sequences, targets, _ = random_batch(0, rows, length, slots=slots)
    memory = Memory.empty(model.encoder.settings, rows, 16, dtype, device)
    return partial(model.encoder, on(device, sequences), memory, on(device, targets))


def test_the_check_launches_the_very_binaries_that_pre_training_does(launches, monkeypatch):
    monkeypatch.setattr(selfcheck, "mismatches", lambda *arguments, **options: mismatches(*arguments, **options)[:0])
    tuning.check(
        tuning.Job(CPU, torch.bfloat16, 2, 8, 0.1, True, Shape(2, 16, 16, 5)), {"forward": SMALL, "backward": SMALL}
    )
    checked = binaries(launches)
    assert len(checked) == 6

    monkeypatch.setattr(encoder, "load_backend", lambda *_, **__: fused.attend)
    model = random_model("cpu", attention_dropout=0.1).bfloat16()
    word_bias = model.encoder.layers[0].attention.word_bias
    word_bias.data = torch.zeros(3, dtype=torch.bfloat16)[1:]  # unaligned, as in ZeRO's flat buffer
    for rows, length, slots in (16, 32, 16), (1, 13, 1):
        for training in True, False:
            step(model.train(training), torch.bfloat16, CPU, rows, length, slots)()[0].sum().backward()
            assert binaries(launches) == checked


class OnlyOn(TorchDispatchMode):
    def __init__(self, device):
        super().__init__()
        self.device = device

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        strays = [tensor for tensor in tensors_in((args, kwargs)) if tensor.device != self.device and tensor.ndim]
        assert not strays, f"{function} gets a tensor from the host"
        return function(*args, **kwargs or {})


@pytest.mark.parametrize("attend", [fused.attend, blocked.attend])
@pytest.mark.parametrize(("style", "recompute"), [("xlnet", True), ("bert", False)])
def test_a_step_stays_on_the_device_and_never_waits_for_it(launches, monkeypatch, attend, style, recompute):
    """Meta tensors have no values, so whatever would read one, and wait for a card, raises."""
    monkeypatch.setattr(encoder, "load_backend", lambda *_, **__: attend)
    model = random_model("cpu", style=style, dropout=0.1, attention_dropout=0.1).to(META, torch.bfloat16)
    model.encoder.recompute = recompute
    forward = step(model, torch.bfloat16, META)
    with OnlyOn(META):
        forward()[0].sum().backward()
    assert all(parameter.grad.is_meta for parameter in model.encoder.parameters())
    assert bool(launches) == (attend is fused.attend)
    assert all(tensor.is_meta for tensor in tensors_in(launches))


def test_a_launch_makes_its_tensors_card_the_current_one(launches, monkeypatch):
    class Current(torch.cuda.device):
        def __enter__(self):
            launches.append(f"enter {self.idx}")

        def __exit__(self, *_):
            launches.append("leave")

    monkeypatch.setattr(torch.cuda, "device", Current)
    x, pattern = random_case((2, 9, 1, 16), 0, None, torch.bfloat16, CPU)
    with FakeTensorMode():

        def on_second_card(tensor):
            return torch.empty(tensor.shape, dtype=tensor.dtype, device="cuda:1")

        keys = Keys(*map(on_second_card, pattern.keys))
        pattern = Pattern(keys, on_second_card(pattern.position_BQ), on_second_card(pattern.limit_BQ), True)
        fused.attend(Projections(*map(on_second_card, x)), pattern, 0.0)
    assert [event if isinstance(event, str) else event[0] for event in launches] == ["enter 1", "forward", "leave"]
    assert {str(tensor.device) for tensor in tensors_in(launches)} == {"cuda:1"}
