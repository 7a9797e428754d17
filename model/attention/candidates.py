"""The tiles among which a card chooses. `python -m benchmarks.kernel_report` shows what each compiles to."""

from typing import NamedTuple

import torch


class Tile(NamedTuple):
    rows: int  # of queries
    keys: int
    warps: int
    stages: int  # how many tiles' loads are under way at once

    def __str__(self) -> str:
        return "x".join(map(str, self))

    @classmethod
    def parse(cls, name: str) -> "Tile":
        return cls(*map(int, name.split("x")))

    @property
    def options(self) -> dict[str, int]:
        """For Triton's compiler, which is about to stop fusing multiplies with adds unless asked."""
        return {"num_warps": self.warps, "num_stages": self.stages, "enable_fp_fusion": True}

    def for_targets(self) -> "Tile":
        """The query stream has few rows and does little of the work, so it isn't tuned."""
        return SMALL._replace(stages=self.stages)


SMALL = Tile(32, 32, 4, 2)


def candidates(stage: str, dtype: torch.dtype, head_size: int) -> list[Tile]:
    """For the forward or the backward pass, likeliest first. Each costs a first run some seconds of compiling."""
    if dtype == torch.float32:
        return [Tile(32, 32, 8, 1)]
    if head_size > 64:
        return [Tile(64, 32, 8, 1), Tile(32, 32, 8, 1)]
    if stage == "forward":
        return [Tile(64, 64, 4, 2), Tile(128, 64, 8, 2), SMALL]
    return [Tile(64, 32, 4, 2), SMALL]  # 64 keys would spill registers
