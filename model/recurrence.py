"""Recurrent layers over rows that are padded on the right. What they leave at the padding is unspecified.

The backward direction reads each row mirrored within its own length, so that text always comes before padding.
Packing the rows instead would make a GPU wait for their lengths, and take a CPU off oneDNN's fast path.

Shapes: B rows, L positions, E inputs, G units, 2 directions, 3 gates.
"""

import torch
from torch import Tensor, nn

from cwsxlnet.model.gru import GRUSteps


class LSTM(nn.Module):
    def __init__(self, width: int, units: int, directions: int) -> None:
        super().__init__()
        self.cells = nn.ModuleList(nn.LSTM(width, units, batch_first=True) for _ in range(directions))

    def forward(self, x_BLE: Tensor, length_B: Tensor) -> tuple[Tensor, Tensor]:
        """The states at every step, and those in which the directions end."""
        rows, length, _ = x_BLE.shape
        mirror_BL = _mirror(length_B, length)

        def as_read(x: Tensor, direction: int) -> Tensor:
            return _reordered(x, mirror_BL) if direction else x

        states = [_run(cells, as_read(x_BLE, direction)) for direction, cells in enumerate(self.cells)]
        last_B = torch.arange(rows, device=x_BLE.device) * length + length_B - 1
        last_BG = torch.cat(states, 2).flatten(0, 1).index_select(0, last_B)
        return torch.cat([as_read(state, direction) for direction, state in enumerate(states)], 2), last_BG


class BiGRU(nn.Module):
    def __init__(self, width: int, units: int) -> None:
        super().__init__()
        self.cells = nn.GRU(width, units, batch_first=True, bidirectional=True)

    def forward(self, x_BLE: Tensor, length_B: Tensor) -> Tensor:
        """Both directions' states, side by side."""
        mirror_BL = _mirror(length_B, x_BLE.shape[1])
        return self.stepped(x_BLE, mirror_BL) if x_BLE.is_cpu else self.in_one_call(x_BLE, mirror_BL)

    def in_one_call(self, x_BLE: Tensor, mirror_BL: Tensor) -> Tensor:
        """cuDNN starts its backward direction at a row's very end, so that one gets a copy with the text there."""
        at_end_BLE = _reordered(x_BLE, mirror_BL).flip(1)
        of_rows, of_copies = _run(self.cells, torch.cat([x_BLE, at_end_BLE])).chunk(2)
        forward_BLG, _ = of_rows.chunk(2, 2)
        _, backward_BLG = of_copies.chunk(2, 2)
        return torch.cat([forward_BLG, _reordered(backward_BLG.flip(1), mirror_BL)], 2)

    def stepped(self, x_BLE: Tensor, mirror_BL: Tensor) -> Tensor:
        """On a CPU: the inputs' share of every gate in one product, then both directions step together."""
        rows, length, _ = x_BLE.shape
        input_weight, state_weight, input_bias, state_bias = (
            torch.stack(both_directions) for both_directions in zip(*self.cells.all_weights, strict=True)
        )
        gates = nn.functional.linear(x_BLE, input_weight.flatten(0, 1), input_bias.flatten())

        # The gates lie by row, position and direction. The steps want them by step, direction and row.
        number_BL2 = torch.arange(rows * length * 2).view(rows, length, 2)
        read_2BL = torch.stack([number_BL2[..., 0], number_BL2[..., 1].gather(1, mirror_BL)])
        order = read_2BL.permute(2, 0, 1).flatten()
        gates_L2B3G = gates.view(len(order), -1).index_select(0, order).view(length, 2, rows, 3, -1)
        with torch.autocast("cpu", enabled=False):
            state_L2BG: Tensor = GRUSteps.apply(gates_L2B3G.to(state_weight.dtype), state_weight, state_bias)
        return state_L2BG.flatten(0, 2).index_select(0, order.argsort()).view(rows, length, -1)


def _mirror(length_B: Tensor, length: int) -> Tensor:
    """The position that the backward direction reads at each step. Padding stays put, so mirroring undoes itself."""
    place_L, length_B1 = torch.arange(length, device=length_B.device), length_B[:, None]
    return torch.where(place_L < length_B1, length_B1 - 1 - place_L, place_L)


def _reordered(x_BLE: Tensor, place_BL: Tensor) -> Tensor:
    rows, length = place_BL.shape
    start_B1 = torch.arange(rows, device=place_BL.device)[:, None] * length
    return x_BLE.flatten(0, 1).index_select(0, (start_B1 + place_BL).flatten()).view(x_BLE.shape)


def _run(cells: nn.Module, x_BLE: Tensor) -> Tensor:
    """Under any autocast, bf16 included, cuDNN would run in fp16, where unscaled gradients vanish."""
    with torch.autocast("cuda", enabled=False):
        states_BLG: Tensor = cells(x_BLE if x_BLE.is_cpu else x_BLE.float())[0]
    return states_BLG
