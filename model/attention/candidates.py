"""The tiles among which a card chooses."""

from typing import NamedTuple

import torch


class Tile(NamedTuple):
    rows: int  # of queries, and as many keys
    warps: int
    stages: int  # how many tiles' loads are under way at once

    def __str__(self) -> str:
        return f"{self.rows}x{self.warps}x{self.stages}"

    @classmethod
    def parse(cls, name: str) -> "Tile":
        return cls(*map(int, name.split("x")))


SMALL = Tile(32, 4, 2)


def candidates(stage: str, capability: tuple[int, int], dtype: torch.dtype, head_size: int) -> list[Tile]:
    return [SMALL]
