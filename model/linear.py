"""`nn.Linear`, with a faster way to do large fp32 products on a CPU."""

import torch
from torch import Tensor, nn

# PyTorch gives fp32 products to MKL, which leaves AMD's AVX-512 unused, but convolutions to oneDNN, which is then
# twice as fast. Without AVX-512, a convolution's weight gradient is three times slower than MKL's.
AS_CONVOLUTION = torch.backends.cpu.get_cpu_capability() == "AVX512"
_FEWEST_ROWS = 256  # below this, rearranging the weights costs more than it saves


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        rows = input.numel() // self.in_features
        plain_fp32 = input.is_cpu and input.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
        if not (AS_CONVOLUTION and plain_fp32) or torch.onnx.is_in_onnx_export() or rows < _FEWEST_ROWS:
            return super().forward(input)
        image = input.reshape(1, rows, 1, -1).permute(0, 3, 1, 2)
        # Dilating a 1 × 1 kernel changes nothing, but without it a single thread is sent back to MKL.
        output = nn.functional.conv2d(image, self.weight[..., None, None], self.bias, dilation=(1, 2))
        return output.permute(0, 2, 3, 1).reshape(*input.shape[:-1], -1)
