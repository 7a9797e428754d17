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


@torch.no_grad()
def assign(module: nn.Module, weights: Mapping[str, Tensor], prefix: str = "") -> None:
    """Fills every parameter of the module, from the weights whose names start with the prefix."""
    for name, parameter in module.named_parameters(prefix):
        require(name in weights and weights[name].shape == parameter.shape, f"The saved weights don't fit at {name}.")
        parameter.copy_(weights[name])
