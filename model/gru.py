"""A bidirectional GRU over rows that are padded on the right.

On a CPU, PyTorch's own spends its time on bookkeeping, a few dozen small operations for each position and
direction. Ours steps both directions together, and its backward pass takes three operations a position.

Shapes: B rows, L positions, E inputs, G units, 2 directions, 3 gates (reset, update, candidate).
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence


class BiGRU(nn.Module):
    def __init__(self, width: int, units: int) -> None:
        super().__init__()
        self.cells = nn.GRU(width, units, batch_first=True, bidirectional=True)

    def forward(self, x_BLE: Tensor, length_B: Tensor) -> Tensor:
        """Both directions' states, side by side. What stands at the padding is unspecified."""
        return self.stepped(x_BLE, length_B) if x_BLE.is_cpu else self.packed(x_BLE, length_B)

    def packed(self, x_BLE: Tensor, length_B: Tensor) -> Tensor:
        rows = pack_padded_sequence(x_BLE.to(next(self.parameters())), length_B.cpu(), True, enforce_sorted=False)
        with torch.autocast(x_BLE.device.type, enabled=False):
            return pad_packed_sequence(self.cells(rows)[0], True, total_length=x_BLE.shape[1])[0]

    def stepped(self, x_BLE: Tensor, length_B: Tensor) -> Tensor:
        rows, length, _ = x_BLE.shape
        input_weight, state_weight, input_bias, state_bias = (
            torch.stack(pair) for pair in zip(*self.cells.all_weights, strict=True)
        )
        # The second direction reads each row mirrored within its own length, so text always precedes padding.
        place_L1, row_B = torch.arange(length)[:, None], torch.arange(rows)
        place_L2B = torch.stack([place_L1.expand(-1, rows), (length_B - 1 - place_L1) % length], 1)
        direction_21 = torch.arange(2)[:, None]
        order = ((row_B * length + place_L2B) * 2 + direction_21).flatten()

        gates = nn.functional.linear(x_BLE, input_weight.flatten(0, 1), input_bias.flatten())
        gates_L2B3G = gates.view(len(order), -1).index_select(0, order).view(length, 2, rows, 3, -1)
        with torch.autocast("cpu", enabled=False):
            state_L2BG = _Recurrence.apply(gates_L2B3G.to(state_weight.dtype), state_weight, state_bias)
        states: Tensor = state_L2BG.flatten(0, 2).index_select(0, order.argsort()).view(rows, length, -1)
        return states


class _Recurrence(torch.autograd.Function):
    """The paper's Equations 2 to 5, as PyTorch and cuDNN arrange them."""

    @staticmethod
    def forward(ctx: Any, from_input: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        length, _, rows, _, units = from_input.shape
        from_state, gates = torch.empty_like(from_input), from_input.clone()
        states = from_input.new_zeros(length + 1, 2, rows, units)
        transposed, bias = weight.mT.contiguous(), bias[:, None]
        # Slicing costs as much as a step's arithmetic, so every view is made at once.
        views = (states[:-1], states[1:], from_state.flatten(3), from_state[..., :2, :], from_state[..., 2, :])
        for old, new, product, product_rz, product_n, rz, r, z, n in zip(
            *views, gates[..., :2, :], *gates.unbind(3), strict=True
        ):
            torch.baddbmm(bias, old, transposed, out=product)
            rz.add_(product_rz).sigmoid_()
            torch.lerp(n.addcmul_(r, product_n).tanh_(), old, z, out=new)
        ctx.save_for_backward(gates, from_state, states, weight)
        return states[1:]

    @staticmethod
    def backward(ctx: Any, d_output: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        gates, from_state, states, weight = ctx.saved_tensors
        r, z, n = gates.unbind(3)
        # Each gate's gradient is the new state's gradient times a factor that the forward pass has fixed.
        candidate = (1 - z) * (1 - n * n)
        reset = candidate * from_state[..., 2, :] * r * (1 - r)
        d_from_state = torch.stack([reset, (states[:-1] - n) * z * (1 - z), candidate * r], 3)

        d_states = torch.cat([torch.zeros_like(d_output[:1]), d_output])
        views = (d_states[:-1], d_states[1:], d_states[1:, :, :, None], d_from_state, d_from_state.flatten(3), z)
        for d_old, d_new, d_new_per_gate, factors, d_product, update in reversed(list(zip(*views, strict=True))):
            factors.mul_(d_new_per_gate)
            d_old.addcmul_(d_new, update).baddbmm_(d_product, weight)

        d_from_input = d_from_state.clone()
        d_from_input[..., 2, :] = candidate * d_states[1:]
        d_product = d_from_state.flatten(3)
        return d_from_input, torch.einsum("ldbg,ldbu->dgu", d_product, states[:-1]), d_product.sum((0, 2))
