"""Settings from a preset or a YAML file, and `section.key=value` overrides."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import TypeAdapter, ValidationError

from cwsxlnet.configs.settings import Settings
from cwsxlnet.configs.stages import ENCODER, VECTORS, Stage, nearest
from cwsxlnet.runtime.errors import UserError, require

log = logging.getLogger(__name__)

# Each preset has a twin for the light system, which trains in its own way.
System = Literal["xlnet", "light"]
PRESETS = ("base", "large", "paper", "small", "tiny")

Overrides = Mapping[str, Any]  # such as {"train.steps": 1000}
_LIMITS = ("train.epochs", "train.hours")
_FIXED_BY_A_BERT = ("data.mem_len", "data.bi_data", "data.plain")


def load_settings(
    stage: Stage,
    config: str | PathLike[str] | None = None,
    overrides: Overrides | None = None,
    saved: Settings | None = None,
    system: System = "xlnet",
) -> Settings:
    """`saved` comes with trained weights: it fixes their shape, and stands in when no config is named."""
    overrides = overrides or {}
    stage.require_used(overrides)
    values = flatten(saved) if saved and not config else read_config(str(config or "base"), system)
    return overridden(values, overrides, stage, saved, system)


def overridden(
    values: Mapping[str, Any],
    overrides: Overrides,
    stage: Stage,
    saved: Settings | None = None,
    system: System = "xlnet",
) -> Settings:
    if "train.steps" in overrides:
        require(not overrides.keys() & _LIMITS, "Give train.steps, or else train.epochs or train.hours.")
    if overrides.keys() & {"train.steps", *_LIMITS}:
        values = {**values, **dict.fromkeys(_LIMITS, 0)}  # or those of a file or a model could win over what was typed
    fixed = _fixed_by(saved, stage, system) if saved else {}
    settings = parse_settings({**values, **fixed, **overrides})
    for key, value in fixed.items():
        require(flatten(settings)[key] == value, f"{key} can't change: the model was trained with {value}.")
    if settings.model.style == "bert":
        _require_fit_for_bert(settings, stage)
    if settings.model.word_dimensions and "data.plain" in stage.uses:
        # A word that runs backwards has no vector, and one that straddles the reuse half would carry text into memory.
        require(settings.data.plain, "A model with word vectors (model.word_dimensions) needs data.plain=true.")
    return settings


def parse_overrides(words: Sequence[str]) -> dict[str, str]:
    """From `section.key=value` words. The last value of a key holds, so that a script can add to a shared list."""
    overrides: dict[str, str] = {}
    for word in words:
        key, equals, value = word.partition("=")
        require(equals, f"{word!r} is not a setting. Write settings as section.key=value, such as train.steps=1000.")
        if overrides.get(key, value) != value:
            log.warning("%s is given twice. Using %s, not %s.", key, value, overrides[key])
        overrides[key] = value
    return overrides


def split_overrides(words: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """The paths and the settings, where a command takes both."""
    paths = [word for word in words if not is_override(word)]
    require(paths, "Name at least one file or folder of text.")
    return paths, parse_overrides([word for word in words if is_override(word)])


def is_override(word: str) -> bool:
    return bool(re.match(r"[\w.]+=", word)) and not Path(word.partition("/")[0]).exists()


def flatten(settings: Settings) -> dict[str, Any]:
    return {f"{section}.{key}": value for section, keys in asdict(settings).items() for key, value in keys.items()}


def parse_settings(values: Mapping[str, Any]) -> Settings:
    """The inverse of `flatten`. Values may still be strings, and missing keys take their defaults."""
    known = flatten(Settings())
    sections: dict[str, dict[str, Any]] = {}
    for name, value in values.items():
        if name not in known:
            raise UserError(f"Unknown setting {name}. Did you mean {nearest(name, known)}?")
        section, key = name.split(".")
        sections.setdefault(section, {})[key] = value
    try:
        return TypeAdapter(Settings).validate_python(sections)
    except ValidationError as error:
        first = error.errors()[0]
        name = ".".join(map(str, first["loc"][:2]))
        reasons = [
            e["msg"].removeprefix("Input should be ") for e in error.errors() if e["loc"][:2] == first["loc"][:2]
        ]
        raise UserError(f"{name} is {first['input']!r}, but should be {' or '.join(reasons)}.") from None


def _fixed_by(saved: Settings, stage: Stage, system: System) -> dict[str, Any]:
    """The other settings may differ from one use of the weights to the next."""
    keys = ENCODER if system == "xlnet" else VECTORS
    if saved.model.style == "bert":
        keys += _FIXED_BY_A_BERT
    values = flatten(saved)
    return {key: values[key] for key in keys if key in stage.uses}


def _require_fit_for_bert(settings: Settings, stage: Stage) -> None:
    values, limit = flatten(settings), settings.model.max_positions
    for key in "data.seq_len", "finetune.window":
        require(key not in stage.uses or values[key] <= limit, f"This BERT has {limit} positions, which limits {key}.")
    for key in _FIXED_BY_A_BERT:
        require(
            key not in stage.uses or not values[key],
            "A BERT needs data.mem_len=0 and data.bi_data=false, and can't have data.plain.",
        )


def read_config(config: str, system: System) -> dict[str, Any]:
    path = Path(__file__).parent / "presets" / system / f"{config}.yaml" if config in PRESETS else Path(config)
    require(path.is_file(), f"{config} is neither a preset ({', '.join(PRESETS)}) nor a file.")
    try:
        # BaseLoader leaves scalars as strings for pydantic; YAML's own rules would read `off` as false.
        document = yaml.load(path.read_bytes(), Loader=yaml.BaseLoader) or {}
    except yaml.YAMLError as error:
        raise UserError(f"{config} is not valid YAML: {error}") from None
    require(isinstance(document, dict), f"{config} must hold sections of settings, such as `train: {{steps: 1000}}`.")

    preset = str(document.pop("preset", "base"))
    require(preset in PRESETS, f"{config} names the preset {preset}; the presets are {', '.join(PRESETS)}.")
    values = {} if config == "base" else read_config(preset, system)
    for section, keys in document.items():
        if isinstance(keys, dict):
            values |= {f"{section}.{key}": value for key, value in keys.items()}
        elif keys:
            values[section] = keys
    return values
