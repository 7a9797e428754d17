"""Tensors on disk, as safetensors."""

from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from cwsxlnet.files.tensors import writing_safetensors
from cwsxlnet.runtime.errors import UserError, require


def save_tensors(tensors: Mapping[str, Tensor], path: Path) -> None:
    with writing_safetensors(path):
        save_file({name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}, path)


def load_tensors(path: Path) -> dict[str, Tensor]:
    try:
        return load_file(path)
    except (SafetensorError, FileNotFoundError) as error:
        raise UserError(f"{path} can't be read: {error}") from None


def tables(module: nn.Module, prefix: str = "") -> dict[str, Tensor]:
    """What is saved with the parameters, but never learns."""
    saved = module.state_dict(prefix=prefix and f"{prefix}.")
    return {name: buffer for name, buffer in module.named_buffers(prefix) if name in saved}


def weights_of(module: nn.Module, prefix: str = "") -> dict[str, Tensor]:
    """All that `assign` needs. These are the module's own tensors, not copies."""
    return {name: parameter.detach() for name, parameter in module.named_parameters(prefix)} | tables(module, prefix)


@torch.no_grad()
def assign(module: nn.Module, weights: Mapping[str, Tensor], prefix: str = "") -> None:
    """Fills every parameter and table of the module, from the weights whose names start with the prefix."""
    for name, parameter in module.named_parameters(prefix):
        require(name in weights and weights[name].shape == parameter.shape, f"The saved weights don't fit at {name}.")
        parameter.copy_(weights[name])
    for name, table in tables(module, prefix).items():
        fits = name in weights and weights[name].shape[1:] == table.shape[1:]  # it has as many rows as were saved
        require(fits, f"The saved weights don't fit at {name}.")
        table.resize_(weights[name].shape).copy_(weights[name])
