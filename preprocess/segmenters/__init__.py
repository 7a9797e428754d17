"""Where words start. A segmenter gives only boundaries: the characters always come from our own text."""

import json
import re
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from cwsxlnet.files.hub import could_be_hub_id, fetch
from cwsxlnet.preprocess.segmenters import perceptron
from cwsxlnet.preprocess.vocabulary import code_points
from cwsxlnet.runtime.errors import UserError, require

DEFAULT_SEGMENTER = "LTP/legacy"
JIEBA = "jieba"
CONFIG = "config.json"
_WEIGHTS = (perceptron.MODEL, "pytorch_model.bin")
_OPTIONS = (
    "--segmenter takes an LTP hub id (such as LTP/legacy or LTP/base), a local LTP folder "
    "(`cwsxlnet train-segmenter` makes one offline), or jieba."
)

# From pieces of text without spaces, to the lengths of their words, in one run that covers every character.
WordLengths = Callable[[list[str]], Iterable[int]]

# LTP loses spaces and reads at most 510 tokens. So it gets runs without spaces, cut at punctuation if long.
_PIECE = re.compile(r"\S{1,500}+(?!\S)|\S{0,499}[。！？；，]|\S{500}")


class Segmenter:
    def __init__(self, folder: Path) -> None:
        """Opens a folder that `install_segmenter` filled."""
        self._word_lengths = _load(folder)

    def word_starts(self, text: str) -> NDArray[np.bool_]:
        """For each character. A run of white space counts as a word."""
        is_space = np.strings.isspace(code_points(text).view("<U1"))
        starts = np.diff(is_space, prepend=False)
        if pieces := _PIECE.findall(text):
            lengths = np.fromiter(self._word_lengths(pieces), np.int64)
            visible = np.flatnonzero(~is_space)
            if lengths.sum() != len(visible):
                raise RuntimeError("The segmenter's words don't add up to the text.")
            starts[visible[lengths.cumsum() - lengths]] = True
        return starts


def install_segmenter(name: str, folder: Path) -> None:
    """Copies what is needed to segment into a new folder, in a form that runs no code when it is opened."""
    folder.mkdir(parents=True)
    if name == JIEBA:
        config: dict[str, Any] = {JIEBA: True}
    else:
        source = _fetch(name)
        config = _read_config(source)
        if segmenter_kind(source) == "LTP neural":
            from cwsxlnet.preprocess.segmenters import neural

            config = neural.install(source, config, folder)
        else:
            model = source / config.get("tasks", {}).get("cws", perceptron.MODEL)
            require(model.is_file(), f"{name} has no word segmentation model. {_OPTIONS}")
            perceptron.require_loadable(model)
            shutil.copyfile(model, folder / perceptron.MODEL)
            config = perceptron.LTP_CONFIG
    (folder / CONFIG).write_text(json.dumps(config), encoding="utf-8")


def segmenter_kind(folder: Path) -> Literal["jieba", "LTP neural", "LTP perceptron"]:
    config = _read_config(folder)
    if config.get(JIEBA):
        return "jieba"
    return "LTP neural" if config.get("nerual") else "LTP perceptron"  # LTP's spelling


def _load(folder: Path) -> WordLengths:
    kind = segmenter_kind(folder)
    if kind == "jieba":
        import rjieba

        return lambda pieces: (len(word) for piece in pieces for word in rjieba.cut(piece))
    if kind == "LTP neural":
        from cwsxlnet.preprocess.segmenters import neural

        return neural.load(folder, _read_config(folder))
    return perceptron.load(folder / perceptron.MODEL)


def _fetch(name: str) -> Path:
    if Path(name).is_dir():
        return Path(name)
    require(could_be_hub_id(name), f"There is no segmenter at {name}. {_OPTIONS}")
    try:
        return fetch(name, _needed_to_segment, _has_weights)
    except UserError as error:
        raise UserError(f"{error} {_OPTIONS}") from None


def _needed_to_segment(listed: list[str]) -> list[str]:
    """The weights come last, so that an interrupted download doesn't look whole."""
    needed = [name for name in listed if name not in ("pos_model.bin", "ner_model.bin")]
    return sorted(needed, key=lambda name: name in _WEIGHTS)


def _has_weights(folder: Path) -> bool:
    return any((folder / name).exists() for name in _WEIGHTS)


def _read_config(folder: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((folder / CONFIG).read_bytes()))
    except (OSError, ValueError, TypeError):
        raise UserError(f"{folder} is not an LTP model: it has no readable {CONFIG}. {_OPTIONS}") from None
