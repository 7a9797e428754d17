"""`nn.Linear`, with a faster way to do large fp32 products on a CPU."""

import torch
from torch import Tensor, nn

_FEWEST_ROWS = 256  # below this, rearranging the weights costs more than it saves


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        rows = input.numel() // self.in_features
        plain_fp32 = input.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
        if not (input.is_cpu and plain_fp32 and rows >= _FEWEST_ROWS):
            return super().forward(input)
        # PyTorch gives fp32 products to MKL, which runs at half speed on AMD's CPUs, but convolutions to oneDNN.
        image = input.reshape(1, rows, 1, -1).permute(0, 3, 1, 2)
        output = nn.functional.conv2d(image, self.weight[..., None, None], self.bias)
        return output.permute(0, 2, 3, 1).reshape(*input.shape[:-1], -1)
