"""Without a preset: the recipe of `small`, at the size that suits the text, the devices and the time allowed."""

from math import ceil, log2
from typing import Any, NamedTuple

from cwsxlnet.configs.loading import Overrides, overridden, read_config
from cwsxlnet.configs.settings import Settings
from cwsxlnet.configs.stages import PRETRAIN
from cwsxlnet.launcher.pace import WORD_TOKENS_A_SECOND, Pace, with_steps
from cwsxlnet.launcher.ranks import World
from cwsxlnet.launcher.sources import Sources
from cwsxlnet.launcher.word_table import MOST_PASSES
from cwsxlnet.model import costs

HOURS, MOST_EPOCHS = 1.0, 20.0  # unless the user names others
_TOKENS_A_PARAMETER = 12  # in the layers; with fewer, a smaller model would learn more in the time
_BATCH_TOKENS, _FOR_A_RUN_OF = 4096, 30e6  # a longer run's batch grows with the root of its tokens
_WORDS_SHARE = 0.25  # of the time, at most
_WORD_TOKENS_FOR_EACH = 40  # that the model reads, at most: about the same share on a CPU
_MOST_WORD_TOKENS = 300_000_000  # by then, more passes gain next to nothing


class Size(NamedTuple):
    layers: int
    width: int
    length: int
    rate: float
    finetuning_rate: float


_SIZES = (
    Size(layers=2, width=128, length=64, rate=5e-3, finetuning_rate=5e-4),
    Size(layers=3, width=192, length=64, rate=4e-3, finetuning_rate=3e-4),
    Size(layers=4, width=256, length=64, rate=3e-3, finetuning_rate=2e-4),
    Size(layers=6, width=384, length=128, rate=2e-3, finetuning_rate=1e-4),
    Size(layers=8, width=512, length=128, rate=1.5e-3, finetuning_rate=7e-5),
    Size(layers=12, width=768, length=256, rate=1e-3, finetuning_rate=4e-5),
)
_SHAPE = ("model.n_layer", "model.d_model", "model.n_head", "model.d_inner")


def fitted_settings(overrides: Overrides, sources: Sources, world: World) -> Settings:
    """What the user typed holds, and the rest is chosen around it."""
    values = read_config("small", "xlnet") | {"train.hours": HOURS, "train.epochs": MOST_EPOCHS}
    if "train.hours" in overrides and "train.steps" not in overrides:
        overrides = {"train.epochs": MOST_EPOCHS, **overrides}
    shape = {key: overrides[key] for key in _SHAPE if key in overrides}
    others = {key: value for key, value in overrides.items() if key not in shape}

    def at(size: Size, typed: Overrides) -> Settings:
        return overridden(values | _values_of(size, overrides), typed, PRETRAIN)

    affordable = [size for size in _SIZES if _is_affordable(at(size, others), sources, world)]
    size = affordable[-1] if affordable else _SIZES[0]
    if "model.d_model" in shape:  # the rates go with the width
        width = overridden({"model.n_head": 1}, {"model.d_model": shape["model.d_model"]}, PRETRAIN).model.d_model
        size = min(_SIZES, key=lambda other: abs(other.width - width))._replace(layers=size.layers, width=width)
    values |= _batch_and_words(at(size, overrides), sources, world)
    return at(size, overrides)


def _values_of(size: Size, overrides: Overrides) -> dict[str, Any]:
    typed_length = str(overrides.get("data.seq_len", ""))
    length = int(typed_length) if typed_length.isdecimal() else size.length
    return {
        "model.n_layer": size.layers,
        "model.d_model": size.width,
        "model.n_head": size.width // 64 if size.width % 64 == 0 else 1,
        "model.d_inner": 4 * size.width,
        "data.seq_len": length,
        "data.perm_size": length,
        "data.num_predict": max(2, length // 4),
        "train.learning_rate": size.rate,
        "finetune.learning_rate": size.finetuning_rate,
        "finetune.head_learning_rate": min(1e-2, 50 * size.finetuning_rate),
        "finetune.window": max(128, 2 * length),
    }


def _is_affordable(settings: Settings, sources: Sources, world: World) -> bool:
    in_layers = costs.parameters(settings.model, vocab_size=0)
    return _tokens_read(settings, sources, world) >= _TOKENS_A_PARAMETER * in_layers


def _tokens_read(settings: Settings, sources: Sources, world: World) -> int:
    pace = Pace.estimated(settings, sources.sets[0].vocab_size, world, learns_words=False)
    return with_steps(settings, sources.tokens, pace).train.steps * settings.train.batch_size * settings.data.stride


def _batch_and_words(settings: Settings, sources: Sources, world: World) -> dict[str, int]:
    tokens, stride = _tokens_read(settings, sources, world), settings.data.stride
    text = sources.mixture("train")
    assert text  # `preprocess` writes no set without training text
    wanted = 2 ** round(log2(_BATCH_TOKENS * (tokens / _FOR_A_RUN_OF) ** 0.5)) / stride
    on_each_rank = max(1, min(ceil(wanted / world.size), text.tokens // stride // world.size))
    if settings.train.micro_batch_size != "auto":
        on_each_rank = ceil(on_each_rank / settings.train.micro_batch_size) * settings.train.micro_batch_size

    word_tokens = min(_MOST_WORD_TOKENS, MOST_PASSES * sources.tokens, _WORD_TOKENS_FOR_EACH * tokens)
    if settings.train.hours:
        word_tokens = min(word_tokens, ceil(_WORDS_SHARE * 3600 * settings.train.hours * WORD_TOKENS_A_SECOND))
    return {"train.batch_size": on_each_rank * world.size, "train.word_tokens": word_tokens}
