"""How long a run takes, and so how many steps its hours and epochs allow."""

from dataclasses import dataclass, replace
from math import ceil, floor

import torch

from cwsxlnet.configs.settings import Settings
from cwsxlnet.launcher.ranks import World
from cwsxlnet.model import costs
from cwsxlnet.model.hardware import has_native_bf16
from cwsxlnet.runtime.cores import usable_cores

# What a training step gets out of each, roughly, in FLOP/s. The last is a guess.
_CORE, _CORE_WITH_BF16, _MULTIPROCESSOR = 6e10, 1.4e11, 5e11
WORD_TOKENS_A_SECOND = 1_500_000  # in learning the word vectors


@dataclass(frozen=True)
class Pace:
    start_seconds: float  # before the first step
    step_seconds: float
    measured: bool = False

    @classmethod
    def estimated(cls, settings: Settings, vocab_size: int, world: World, learns_words: bool) -> "Pace":
        start = settings.train.word_tokens / WORD_TOKENS_A_SECOND if learns_words else 0.0
        return cls(start, settings.train.batch_size * costs.flops(settings, vocab_size) / nominal_flops(world))

    def seconds(self, steps: int) -> float:
        return self.start_seconds + steps * self.step_seconds


def nominal_flops(world: World) -> float:
    """Of the whole job. Nothing is timed, so a dry run and the run that follows it agree."""
    if world.device.type == "cuda":
        return world.size * _MULTIPROCESSOR * torch.cuda.get_device_properties(world.device).multi_processor_count
    return max(world.size, usable_cores()) * (_CORE_WITH_BF16 if has_native_bf16(world.device) else _CORE)


def with_steps(settings: Settings, tokens: int, pace: Pace) -> Settings:
    """`tokens` make one epoch. Without epochs or hours, the steps stay as they are."""
    train, limits = settings.train, []
    if train.epochs:
        limits.append(ceil(train.epochs * tokens / (train.batch_size * settings.data.stride)))
    if train.hours:
        seconds = 3600 * train.hours
        limits.append(floor(max(seconds - pace.start_seconds, seconds / 2) / pace.step_seconds))
    return replace(settings, train=replace(train, steps=max(1, min(limits, default=train.steps))))
