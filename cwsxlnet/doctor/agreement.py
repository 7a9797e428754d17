"""The comparison with the reference that the doctor and the GPU benchmarks share. It needs only PyTorch."""

import torch

from cwsxlnet.model.attention.pattern import Attend
from cwsxlnet.model.attention.selfcheck import mismatches, random_case
from cwsxlnet.runtime.errors import require


def require_agreement(
    attend: Attend,
    size: tuple[int, int, int, int],
    memory: int,
    dtype: torch.dtype,
    device: torch.device,
    dropout: float = 0.0,
) -> None:
    """Of both streams with the reference in fp64, for (rows, length, heads, head size): outputs and gradients."""
    _, length, _, _ = size
    for stream, targets in ("content", None), ("query", length // 6):
        found = mismatches(attend, *random_case(size, memory, targets, dtype, device), dropout)
        require(not found, f"In the {stream} stream, {'; '.join(found)}.")
