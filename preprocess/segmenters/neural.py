"""LTP's neural models, such as LTP/base. We build them ourselves, because LTP's loader calls whatever
`config.json` names, and says nothing when weights are missing."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import torch
from ltp.nerual import LTP
from more_itertools import chunked
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from transformers import AutoTokenizer

from cwsxlnet.runtime.errors import UserError, headline, require

_WEIGHTS = "weights.safetensors"
_TARGET = "_ltp_target_"
_PACKAGE = "ltp_core.models."
_BATCH = 16


def install(source: Path, config: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Keeps the word segmentation task alone, with safetensors weights. Returns its config."""
    try:
        parts = config["model"]
        parts = parts | {"heads": {"cws": parts["heads"]["cws"]}, "processor": {"cws": parts["processor"]["cws"]}}
        vocabs = {task: tags for task, tags in config["vocabs"].items() if task == "cws"}
    except (KeyError, TypeError):
        raise UserError(f"{source} has no word segmentation model.") from None
    config = {"nerual": True, "model": parts, "vocabs": vocabs}
    ltp = _build(source, config)
    try:
        if (source / _WEIGHTS).is_file():
            weights = load_file(source / _WEIGHTS)
        else:
            weights = torch.load(source / "pytorch_model.bin", map_location="cpu", weights_only=True)
    except (OSError, RuntimeError, EOFError, pickle.UnpicklingError, SafetensorError) as error:
        raise UserError(f"The weights in {source} can't be read: {headline(error)}") from None
    _fill(ltp, weights, source)
    save_file({name: tensor.contiguous() for name, tensor in ltp.model.state_dict().items()}, folder / _WEIGHTS)
    ltp.tokenizer.save_pretrained(folder)
    return config


def load(folder: Path, config: dict[str, Any]) -> Callable[[list[str]], Iterable[int]]:
    ltp = _build(folder, config)
    _fill(ltp, load_file(folder / _WEIGHTS), folder)
    ltp.to("cuda" if torch.cuda.is_available() else "cpu")
    ltp.tokenizer.batch_encode_plus = ltp.tokenizer.__call__  # LTP calls it; transformers 5 removed it

    def word_lengths(pieces: list[str]) -> Iterator[int]:
        words: dict[str, list[str]] = {}
        for batch in chunked(sorted(dict.fromkeys(pieces), key=len), _BATCH):
            words.update(zip(batch, ltp.pipeline(batch, tasks=["cws"]).cws, strict=True))
        for piece in pieces:
            # What LTP's tokenizer ignores is glued to the word before it, and lost if there is none.
            lengths = [len(word) for word in words[piece]]
            yield from filter(None, [len(piece) - sum(lengths), *lengths])

    return word_lengths


def _build(folder: Path, config: dict[str, Any]) -> Any:
    with torch.random.fork_rng([]):  # the caller's random numbers are not ours to use up
        ltp = LTP(config=config | {"model": _vetted(config["model"], folder)})
    try:
        ltp.tokenizer = AutoTokenizer.from_pretrained(folder, config=ltp.model.backbone.config, trust_remote_code=False)
    except Exception as error:  # `tokenizers` raises a bare Exception
        raise UserError(f"The tokenizer's files in {folder} are cut short or damaged: {headline(error)}") from None
    require(len(ltp.tokenizer) > len(ltp.tokenizer.all_special_ids), f"{folder} lacks its tokenizer's vocabulary.")
    return ltp


def _vetted(node: Any, folder: Path) -> Any:
    """Allows only LTP's own networks, and drops the options with which transformers would fetch code."""
    if not isinstance(node, dict):
        return node
    if _TARGET in node:
        require(_is_ltp_network(str(node[_TARGET])), f"{folder} asks to run {node[_TARGET]}, which is no LTP network.")
    return {
        key: _vetted(value, folder) for key, value in node.items() if key != "auto_map" and "_implementation" not in key
    }


def _is_ltp_network(name: str) -> bool:
    try:
        target = resolve_name(name) if name.startswith(_PACKAGE) else None
    except (ImportError, AttributeError, ValueError):
        return False
    is_module = isinstance(target, type) and issubclass(target, torch.nn.Module)
    is_backbone = getattr(target, "__name__", "") == "load_transformers"
    return (is_module or is_backbone) and target.__module__.startswith(_PACKAGE)


def _fill(ltp: Any, weights: dict[str, torch.Tensor], folder: Path) -> None:
    # Other tasks' heads may be left over, and segmenting never uses a pooler.
    missing = [name for name in ltp.model.load_state_dict(weights, strict=False).missing_keys if ".pooler." not in name]
    require(not missing, f"{folder} lacks {len(missing)} of its weights, such as {missing[:1]}.")
