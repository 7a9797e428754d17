"""The steps of a bidirectional GRU on a CPU: the paper's Equations 2 to 5, as PyTorch and cuDNN arrange them.

    r = sigmoid(input_r + W_r·old)    z = sigmoid(input_z + W_z·old)    n = tanh(input_n + r · W_n·old)
    new = (1 − z) · n + z · old

PyTorch's own spends its time on bookkeeping, a few dozen small operations for each position and direction. Ours steps
both directions together, and its backward pass takes three operations a position.

Shapes: L steps, 2 directions, B rows, 3 gates (r, z, n), G units.
"""

from typing import Any

import torch
from torch import Tensor


class GRUSteps(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, from_input_L2B3G: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        length, _, rows, _, units = from_input_L2B3G.shape
        from_state, gates = torch.empty_like(from_input_L2B3G), from_input_L2B3G.clone()
        states = gates.new_zeros(length + 1, 2, rows, units)
        transposed, bias = weight.mT.contiguous(), bias[:, None]
        # Slicing costs as much as a step's arithmetic, so every view is made at once.
        old, new = states[:-1].unbind(), states[1:].unbind()
        product = from_state.flatten(3).unbind()
        product_rz, product_n = from_state[..., :2, :].unbind(), from_state[..., 2, :].unbind()
        r_and_z = gates[..., :2, :].unbind()
        r, z, n = (gate.unbind() for gate in gates.unbind(3))
        for step in range(length):
            torch.baddbmm(bias, old[step], transposed, out=product[step])
            r_and_z[step].add_(product_rz[step]).sigmoid_()
            n[step].addcmul_(r[step], product_n[step]).tanh_()
            torch.lerp(n[step], old[step], z[step], out=new[step])
        ctx.save_for_backward(gates, from_state, states, weight)
        return states[1:]

    @staticmethod
    def backward(ctx: Any, d_output_L2BG: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        gates, from_state, states, weight = ctx.saved_tensors
        r, z, n = gates.unbind(3)
        old = states[:-1]
        # Each gate's gradient is the new state's gradient times a factor that the forward pass has fixed.
        n_factor = (1 - z) * (1 - n * n)
        r_factor = n_factor * from_state[..., 2, :] * r * (1 - r)
        z_factor = (old - n) * z * (1 - z)
        d_from_state = torch.stack([r_factor, z_factor, n_factor * r], 3)  # once the loop has multiplied them

        d_states = torch.cat([torch.zeros_like(d_output_L2BG[:1]), d_output_L2BG])
        d_old, d_new = d_states[:-1].unbind(), d_states[1:].unbind()
        d_new_for_each_gate, factors = d_states[1:, :, :, None].unbind(), d_from_state.unbind()
        d_products = d_from_state.flatten(3)
        d_product, kept = d_products.unbind(), z.unbind()
        for step in reversed(range(len(d_output_L2BG))):
            factors[step].mul_(d_new_for_each_gate[step])
            d_old[step].addcmul_(d_new[step], kept[step]).baddbmm_(d_product[step], weight)

        d_from_input = d_from_state.clone()
        d_from_input[..., 2, :] = n_factor * d_states[1:]  # the input's share of n doesn't pass through r
        return d_from_input, torch.einsum("ldbg,ldbu->dgu", d_products, old), d_products.sum((0, 2))
