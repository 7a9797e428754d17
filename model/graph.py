"""A classifier's network as an ONNX graph, which takes one window without padding."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from torch import Tensor, nn

from cwsxlnet.model.encoder import Sequences
from cwsxlnet.model.recurrence import LSTM, BiGRU

# ONNX's gates, by their places in PyTorch.
_GATES = {"LSTM": [0, 3, 1, 2], "GRU": [1, 0, 2]}


def write_graph(network: nn.Module, input_name: str, path: Path) -> None:
    """The network is changed on the way, and is no use afterwards."""
    for module in list(network.modules()):
        if isinstance(module, LSTM):
            module.cells = nn.ModuleList(map(_Recurrent, module.cells))  # type: ignore[arg-type]
        for name, child in module.named_children():
            if isinstance(child, BiGRU):
                setattr(module, name, _UnpaddedGRU(child.cells))
    with _quietly(), torch.no_grad():
        program = torch.onnx.export(
            _OneWindow(network).eval(),
            (torch.zeros(3, 13, dtype=torch.int64),),
            input_names=[input_name],
            output_names=["logits"],
            dynamic_shapes=[{1: "length"}],
            verbose=False,
        )
    assert program
    # Each node remembers its stack trace, with the paths of the machine that exported it.
    ClearMetadataAndDocStringPass()(program.model)
    program.save(path, external_data=False)


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter lists the operators of libraries that we lack, and warns about its own workings."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)


class _OneWindow(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, tokens_3L: Tensor) -> Tensor:
        ids_1L, tok_id_1L, segment_1L = tokens_3L[:, None]
        rank_1L, direction_1 = torch.zeros_like(ids_1L), ids_1L.new_ones(1)
        sequences = Sequences(
            ids_BL=ids_1L, tok_id_BL=tok_id_1L, segment_BL=segment_1L, rank_BL=rank_1L, direction_B=direction_1
        )
        logits_1C: Tensor = self.network(sequences)
        return logits_1C


class _Recurrent(nn.Module):
    """ONNX's own operator. PyTorch's exporter would fix the length at that of its example."""

    def __init__(self, cells: nn.RNNBase) -> None:
        super().__init__()
        self.mode, self.units, self.directions = cells.mode, cells.hidden_size, 1 + cells.bidirectional
        from_input, from_state, input_bias, state_bias = map(self._for_onnx, zip(*cells.all_weights, strict=True))
        self.weights = nn.ParameterList([from_input, from_state, torch.cat([input_bias, state_bias], 1)])

    def _for_onnx(self, of_each_direction: tuple[Tensor, ...]) -> Tensor:
        by_gate = torch.stack(of_each_direction).unflatten(1, (-1, self.units))
        reordered: Tensor = by_gate[:, _GATES[self.mode]]
        return reordered.flatten(1, 2).detach()

    def forward(self, x_1LE: Tensor) -> tuple[Tensor, None]:
        """As PyTorch's own, but without the last state."""
        options: dict[str, int | str] = {"linear_before_reset": 1} if self.mode == "GRU" else {}
        options |= {"hidden_size": self.units, "direction": "bidirectional" if self.directions == 2 else "forward"}
        shape = (x_1LE.shape[1], self.directions, 1, self.units)
        inputs = (x_1LE.transpose(0, 1), *self.weights)
        states = torch.onnx.ops.symbolic(self.mode, inputs, {**options}, dtype=x_1LE.dtype, shape=shape)
        return states.flatten(1)[None], None


class _UnpaddedGRU(nn.Module):
    def __init__(self, cells: nn.GRU) -> None:
        super().__init__()
        self.cells = _Recurrent(cells)

    def forward(self, x_1LE: Tensor, length_1: Tensor) -> Tensor:
        states: Tensor = self.cells(x_1LE)[0]
        return states
