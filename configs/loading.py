"""Settings from a preset or a YAML file, and `section.key=value` overrides."""

import difflib
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import TypeAdapter, ValidationError

from cwsxlnet.configs.settings import Settings
from cwsxlnet.runtime.errors import UserError, require

# Each preset has a twin for the light system, which trains in its own way.
System = Literal["xlnet", "light"]
PRESETS = ("base", "paper", "tiny")

# What saved weights fix. The other settings may differ from one use of the weights to the next.
_FIXED = {
    "xlnet": r"model\.(n_layer|d_model|n_head|d_inner|activation|style|max_positions|word_bias)",
    "bert": r"data\.(mem_len|bi_data)",
    "light": r"words\.\w+|word2vec\.dimensions",
}


def load_settings(
    config: str | None = None, overrides: Sequence[str] = (), saved: Settings | None = None, system: System = "xlnet"
) -> Settings:
    """`saved` comes with trained weights: it fixes their shape, and stands in when no config is named."""
    values = flatten(saved) if saved and not config else _read(config or "base", system)
    fixed = {}
    if saved:
        pattern = f"{_FIXED[system]}|{_FIXED['bert']}" if saved.model.style == "bert" else _FIXED[system]
        fixed = {key: value for key, value in flatten(saved).items() if re.fullmatch(pattern, key)}
    settings = parse_settings(values | fixed | dict(map(_split, overrides)))
    for key, value in fixed.items():
        require(flatten(settings)[key] == value, f"{key} can't change: the model was trained with {value}.")
    return settings


def split_overrides(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """The paths and the settings, where a command takes both."""
    paths = [word for word in words if not is_override(word)]
    require(paths, "Name at least one file or folder of text.")
    return paths, [word for word in words if is_override(word)]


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
            raise UserError(f"Unknown setting {name}. Did you mean {_nearest(name, list(known))}?")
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


def _nearest(name: str, known: list[str]) -> str:
    same_key = [other for other in known if other.split(".")[1] == name.split(".")[-1]]
    return difflib.get_close_matches(name, same_key or known, n=1, cutoff=0)[0]


def _split(override: str) -> tuple[str, str]:
    key, equals, value = override.partition("=")
    require(equals, f"{override!r} is not a setting. Write settings as section.key=value, such as train.steps=1000.")
    return key, value


def _read(config: str, system: System) -> dict[str, Any]:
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
    values = {} if config == "base" else _read(preset, system)
    for section, keys in document.items():
        if isinstance(keys, dict):
            values |= {f"{section}.{key}": value for key, value in keys.items()}
        elif keys:
            values[section] = keys
    return values
