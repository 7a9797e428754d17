"""Compares a back end with the reference on a small, awkward case: outputs and every gradient."""

from contextlib import AbstractContextManager

import torch
from torch import Tensor

from cwsxlnet.configs.tokens import UNSEEN
from cwsxlnet.model.attention import reference
from cwsxlnet.model.attention.pattern import Attend, Keys, Pattern, Projections


def mismatches(
    attend: Attend, x: Projections, pattern: Pattern, dropout: float = 0.0, backward: bool = True
) -> list[str]:
    """What is further from the fp64 result than the reference's own rounding in this precision explains."""
    found, keep_BHQK = [], None
    if dropout:
        keep_BHQK = dropout_mask(attend, x, pattern, dropout)
        pairs = int(reference.visible(pattern).sum()) * keep_BHQK.shape[1]
        dropped = pairs - int(keep_BHQK.sum())
        # Six deviations, and the CPU's rounding of the rate.
        if abs(dropped - dropout * pairs) > 6 * (pairs * dropout * (1 - dropout)) ** 0.5 + pairs / 256:
            found.append(f"dropout of {dropout} drops {dropped} of {pairs} weights")

    def expected(x: Projections, pattern: Pattern, dropout: float) -> Tensor:
        weight_BHQK = reference.weights(reference.scores(x, pattern), pattern)
        return reference.mix(weight_BHQK if keep_BHQK is None else weight_BHQK * keep_BHQK / (1 - dropout), x)

    upstream = torch.randn(x.content_query_BQHD.shape, generator=torch.Generator().manual_seed(0))
    upstream = upstream.to(x.content_query_BQHD)

    def results(attend: Attend, dtype: torch.dtype) -> dict[str, Tensor]:
        inputs = Projections(*(tensor.detach().to(dtype).requires_grad_(backward) for tensor in x))
        with torch.enable_grad(), same_draws(upstream.device):
            output = attend(inputs, pattern, dropout)
        named = {"the output": output.detach()}
        if backward:
            gradients = torch.autograd.grad(output, inputs, upstream.to(dtype))
            named |= {f"the gradient of {name}": value for name, value in zip(x._fields, gradients, strict=True)}
        return named

    exact = results(expected, torch.float64)
    plain, ours = results(expected, upstream.dtype), results(attend, upstream.dtype)
    for name, truth in exact.items():
        error, rounding = (float((side[name].double() - truth).abs().max()) for side in (ours, plain))
        # The reference can be lucky, above all on sums that cancel, so a few roundings of the result are allowed.
        scale = max(1.0, float(truth.abs().max()))
        if name.endswith("word_bias_H"):  # a sum over all queries, whose rounding stays when its terms cancel
            scale = max(scale, pattern.limit_BQ.numel() ** 0.5 / 4)
        allowed = 3 * rounding + 8 * torch.finfo(upstream.dtype).eps * scale
        if not error <= allowed:
            found.append(f"{name} is off by {error:.3g}, where {allowed:.3g} is allowed")
    return found


def dropout_mask(attend: Attend, x: Projections, pattern: Pattern, dropout: float) -> Tensor:
    """The visible pairs that the next call will keep. With one-hot values, the output is D keys' weights."""
    _, count, _, _, size = x.key_value_BK2HD.shape
    device = x.key_value_BK2HD.device
    parts = []
    for start in range(0, count, size):
        probe = Projections(*map(torch.zeros_like, x))
        one_hot_KD = torch.arange(count, device=device)[:, None] == torch.arange(start, start + size, device=device)
        probe.key_value_BK2HD[:, :, 1] = one_hot_KD[:, None]
        with same_draws(device):
            parts.append(attend(probe, pattern, dropout) > 0)
    return torch.cat(parts, 3)[..., :count].transpose(1, 2)


def same_draws(device: torch.device) -> AbstractContextManager[None]:
    """Puts the random state back afterwards."""
    context: AbstractContextManager[None] = torch.random.fork_rng([device] if device.type == "cuda" else [])
    return context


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
    empty_slot_BK = index_K < integers(memory + 1, rows, 1)
    padding_BK = index_K >= count - integers(length // 4 + 1, rows, 1)
    rank_BK[empty_slot_BK | padding_BK] = UNSEEN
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


def typical_case(
    shape: tuple[int, int, int, int], memory: int, targets: int | None, dtype: torch.dtype, device: torch.device
) -> tuple[Projections, Pattern]:
    """For timing: every key is visible, so the kernel can skip none."""
    x, pattern = random_case(shape, memory, targets, dtype, device)
    pattern.keys.rank_BK.zero_()
    return x, Pattern(pattern.keys, pattern.position_BQ, torch.zeros_like(pattern.limit_BQ), pattern.consecutive)
