"""Is the kernel right on this device? Each check raises if it isn't."""

from collections.abc import Iterator
from dataclasses import replace
from unittest import mock

import torch
from torch.testing import assert_close

from benchmarks.gpu.steps import train
from cwsxlnet.configs.settings import DataSettings, ModelSettings, Settings
from cwsxlnet.doctor.agreement import require_agreement
from cwsxlnet.model.attention import fused, reference
from cwsxlnet.model.attention.pattern import Attend, Projections
from cwsxlnet.model.attention.selfcheck import random_case

Rows = Iterator[tuple[str, str]]


def gradients(device: torch.device) -> Rows:
    cases = [((3, 33, 2, 24), 0, torch.float16)]
    if device.type == "cuda":
        cases += [((2, 512, 12, 64), 384, torch.bfloat16), ((2, 197, 2, 64), 45, torch.float32)]
    for shape, memory, dtype in cases:
        require_agreement(fused.attend, shape, memory, dtype, device)
        yield f"{shape}, {dtype}", "both streams agree with fp64"


def dropout(device: torch.device, attend: Attend = fused.attend) -> Rows:
    for targets in None, 50:
        x, pattern = random_case((2, 50, 2, 64), 14, targets, torch.float32, device)

        def seeded(function: Attend, x: Projections, rate: float = 0.25) -> torch.Tensor:
            torch.manual_seed(3)
            return function(x, pattern, rate)  # noqa: B023

        # With the identity for values, the output is the matrix of weights itself.
        probe = x.key_value_BK2HD.clone()
        probe[:, :, 1] = torch.eye(64, device=device)[None, :, None]
        plain, dropped = (seeded(attend, x._replace(key_value_BK2HD=probe), rate) for rate in (0.0, 0.25))
        keep = dropped > 0
        share = float(keep[plain > 0].float().mean())
        heads_agree = float((keep[:, :, 0] == keep[:, :, 1])[(plain > 0).all(2)].float().mean())
        assert abs(share - 0.75) < 0.025 and abs(heads_agree - 0.625) < 0.04, (share, heads_agree)
        assert_close(dropped, plain * keep / 0.75)

        x = Projections(*(tensor.requires_grad_() for tensor in x))
        upstream = torch.randn_like(x.content_query_BQHD)
        ours = torch.autograd.grad(seeded(attend, x), x, upstream)
        with mock.patch(
            "torch.nn.functional.dropout", lambda weight, _, keep=keep: weight * keep.transpose(1, 2) / 0.75
        ):
            expected = torch.autograd.grad(reference.attend(x, pattern, 0.25), x, upstream)
        assert_close(ours, expected, rtol=1e-4, atol=1e-4)
        yield "query stream" if targets else "content stream", f"keeps {share:.3f} for 0.75, in both passes"


def loss_curve(device: torch.device) -> Rows:
    data = DataSettings(seq_len=48, reuse_len=24, mem_len=16, num_predict=8)
    model = ModelSettings(n_layer=2, d_model=128, n_head=2, d_inner=128, dropout=0, attention_dropout=0)
    steps, batch_size = (40, 16) if device.type == "cuda" else (3, 1)
    curves = [
        train(Settings(data=data, model=replace(model, attention=name)), batch_size, steps, torch.float32, device)[0]
        for name in ("triton", "reference")
    ]
    assert_close(*curves, rtol=0, atol=1e-3)
    gap = max(abs(ours - expected) for ours, expected in zip(*curves, strict=True))
    yield f"{steps} steps in fp32", f"{curves[0][0]:.3f} to {curves[0][-1]:.3f}, within {gap:.1e} of the reference"
