"""Finds the files of a Hugging Face model. transformers then gets only a folder, and so contacts nobody."""

from fnmatch import fnmatch
from pathlib import Path

from cwsxlnet.files.hub import could_be_hub_id, fetch
from cwsxlnet.runtime.errors import require

_VOCABULARIES = ("tokenizer.json", "vocab.txt", "spiece.model")
_SMALL_FILES = ("config.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json", *_VOCABULARIES)
_WEIGHTS = ("model.safetensors", "pytorch_model.bin")


def find_model(source: str) -> Path:
    if Path(source).is_dir():
        return Path(source)
    require(could_be_hub_id(source), f"{source} is neither a folder nor a hub id such as OWNER/NAME.")
    return fetch(source, _needed, _is_whole)


def _needed(listed: list[str]) -> list[str]:
    """The weights come last, so that an interrupted download doesn't look whole."""
    safetensors = [name for name in listed if fnmatch(name, "model*.safetensors*")]
    pickles = [name for name in listed if fnmatch(name, "pytorch_model*.bin*")]
    return [name for name in listed if name in _SMALL_FILES] + (safetensors or pickles)


def _is_whole(folder: Path) -> bool:
    return all(any((folder / name).exists() for name in choices) for choices in (_VOCABULARIES, _WEIGHTS))
