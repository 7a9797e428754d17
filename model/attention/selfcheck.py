"""Compares a back end with the reference on a small, awkward case: outputs and every gradient."""

import torch
from torch import Tensor

from cwsxlnet.configs.tokens import UNSEEN
from cwsxlnet.model.attention import reference
from cwsxlnet.model.attention.pattern import Attend, Keys, Pattern, Projections


def mismatches(attend: Attend, x: Projections, pattern: Pattern) -> list[str]:
    """What is further from the fp64 result than the reference's own rounding in this precision explains."""
    upstream = torch.randn(x.content_query_BQHD.shape, generator=torch.Generator().manual_seed(0))
    upstream = upstream.to(x.content_query_BQHD)
    exact = _results(reference.attend, Projections(*(tensor.double() for tensor in x)), pattern, upstream.double())
    plain, ours = (_results(function, x, pattern, upstream) for function in (reference.attend, attend))

    found = []
    for name, truth in exact.items():
        error, rounding = (float((results[name].double() - truth).abs().max()) for results in (ours, plain))
        # The reference can be lucky, above all on sums that cancel, so a few roundings of the result are allowed.
        allowed = 3 * rounding + 8 * torch.finfo(upstream.dtype).eps * max(1.0, float(truth.abs().max()))
        if not error <= allowed:
            found.append(f"{name} is off by {error:.3g}, where {allowed:.3g} is allowed")
    return found


def random_case(
    shape: tuple[int, int, int, int],
    memory: int,
    targets: int | None,
    dtype: torch.dtype,
    device: torch.device,
    seed: int = 0,
) -> tuple[Projections, Pattern]:
    """For (rows, length, heads, head size): both directions, padding, markers, and rows that see nothing.

    With `targets`, the query stream; without, the content stream.
    """
    rows, length, heads, size = shape
    count = memory + length
    generator = torch.Generator().manual_seed(seed)

    def integers(high: int, *size: int) -> Tensor:
        return torch.randint(high, size, generator=generator).to(device)

    def normal(scale: float, *size: int) -> Tensor:
        return (scale * torch.randn(size, generator=generator)).to(device, dtype)

    index_K = torch.arange(count, device=device)
    rank_BK = integers(count, rows, count) * integers(2, rows, count) + count * (index_K >= count - length // 2)
    rank_BK[(index_K < integers(memory + 1, rows, 1)) | (index_K >= count - integers(length // 4 + 1, rows, 1))] = (
        UNSEEN
    )
    tok_id_BK = torch.where(
        integers(5, rows, count) > 0, 1 + integers(2, rows, count).cumsum(1), -integers(2, rows, count)
    )
    keys = Keys(rank_BK, integers(3, rows, count), tok_id_BK, 1 - 2 * (torch.arange(rows, device=device) % 2))

    pattern = Pattern.content(keys, length)
    if targets is not None:
        pattern = Pattern.query(keys, memory + integers(length, rows, targets), integers(8, rows, targets) > 0)
    queries = targets or length
    x = Projections(
        normal(size**-0.5, rows, queries, heads, size),
        normal(size**-0.5, rows, queries, heads, size),
        normal(1, rows, queries, heads),
        normal(1, rows, count, 2, heads, size),
        normal(1, 2 * count - 1, heads, size),
        normal(1, heads),
    )
    return x, pattern


def _results(attend: Attend, x: Projections, pattern: Pattern, upstream: Tensor) -> dict[str, Tensor]:
    with torch.enable_grad():
        x = Projections(*(tensor.detach().requires_grad_() for tensor in x))
        output = attend(x, pattern, 0.0)
        gradients = torch.autograd.grad(output, x, upstream)
    names = (f"the gradient of {name}" for name in Projections._fields)
    return {"the output": output.detach(), **dict(zip(names, gradients, strict=True))}
