"""`nn.Linear`, with faster ways to do fp32 products on a CPU.

PyTorch gives those to MKL, which leaves AMD's AVX-512 unused. We give them to oneDNN, which is twice as fast
there: many rows as a convolution, and a few, such as those of a single text, in oneDNN's own layout. On Intel's own
processors, MKL is the faster.
"""

import torch
from torch import Tensor, nn

# Without AVX-512, a convolution's weight gradient is three times slower than MKL's.
AS_CONVOLUTION = torch.backends.cpu.get_cpu_capability() == "AVX512"
_HAS_BOTH_LIBRARIES = torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()
AVOID_MKL = _HAS_BOTH_LIBRARIES and torch.cpu.get_capabilities()["sse4a"]  # which only AMD's processors have
_MANY_ROWS = 256  # enough to repay a convolution for rearranging its weights
_MANY_WEIGHTS = 2**17  # enough to repay converting the rows to oneDNN's layout and back...
_FEW_ROWS = 512  # ...if there are no more than this


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        plain_fp32 = input.is_cpu and input.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
        if not (AVOID_MKL and plain_fp32) or torch.onnx.is_in_onnx_export():
            return super().forward(input)
        rows = input.numel() // self.in_features
        predicting = not torch.compiler.is_compiling() and torch.is_inference_mode_enabled()
        if predicting and rows <= _FEW_ROWS and self.weight.numel() >= _MANY_WEIGHTS:
            return super().forward(input.to_mkldnn()).to_dense()
        return self._as_convolution(input) if AS_CONVOLUTION and rows >= _MANY_ROWS else super().forward(input)

    def _as_convolution(self, input: Tensor) -> Tensor:
        image = input.reshape(1, -1, 1, self.in_features).permute(0, 3, 1, 2)
        # Dilating a 1 × 1 kernel changes nothing, but without it a single thread is sent back to MKL.
        output = nn.functional.conv2d(image, self.weight[..., None, None], self.bias, dilation=(1, 2))
        return output.permute(0, 2, 3, 1).reshape(*input.shape[:-1], -1)
