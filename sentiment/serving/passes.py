"""How many tokens go through a network at once. On a GPU that follows from its memory, and shrinks if need be."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext

import torch

from cwsxlnet.model.hardware import best_device
from cwsxlnet.runtime.errors import UserError, require
from cwsxlnet.sentiment.serving.windows import Window, longest

log = logging.getLogger(__name__)

_SHARE_OF_MEMORY = 0.7  # the rest is for fragments, libraries' workspaces and a block of attention scores
# cuBLAS, cuDNN and Triton allocate outside PyTorch, and each has its own words.
_OUT_OF_MEMORY = ("out of memory", "ALLOC_FAILED", "ALLOCATION_FAILED")
_TOO_LITTLE = (
    "The GPU has too little free memory for {}. Free some, or use the CPU by setting CUDA_VISIBLE_DEVICES to nothing."
)


class Passes:
    def __init__(self, tokens: int) -> None:
        self.tokens = tokens

    def attempt[T](self, work: Callable[[Sequence[Window]], T], windows: Sequence[Window]) -> T | None:
        """None if the memory ran out. Passes are then at most half as large as this one was."""
        try:
            return work(windows)
        except RuntimeError as error:
            if not _is_out_of_memory(error):
                raise
        # Only here has the exception let go of the failed pass's tensors.
        torch.cuda.empty_cache()
        require(len(windows) > 1, _TOO_LITTLE.format(f"one window of {longest(windows)} tokens"))
        self.tokens = min(self.tokens, len(windows) * longest(windows)) // 2
        log.info("The GPU's memory ran out. Going on with %d tokens a pass.", self.tokens)
        return None


def tokens_that_fit(device: torch.device, bytes_per_token: int, set_aside: int = 0) -> int:
    free, _ = torch.cuda.mem_get_info(device)
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return max(1, int((free + cached - set_aside) * _SHARE_OF_MEMORY / bytes_per_token))


def find_device(asked: str | torch.device | None) -> torch.device:
    """A GPU always comes with its number, so that every thread means the same one."""
    try:
        device = best_device(or_cpu=True) if asked is None else torch.device(asked)
    except RuntimeError:
        raise UserError(f"{asked} is not a device. Name one such as cpu, cuda or cuda:1.") from None
    if device.type != "cuda":
        return device
    count = torch.cuda.device_count()
    require((device.index or 0) < count, f"There is no {device}: PyTorch sees {count} GPUs.")
    return torch.device("cuda", torch.cuda.current_device() if device.index is None else device.index)


@contextmanager
def working_on(device: torch.device) -> Iterator[None]:
    """Kernels start on the current GPU, whatever their tensors'. A shortage that no smaller pass can mend is named."""
    try:
        with torch.cuda.device(device) if device.type == "cuda" else nullcontext():
            yield
    except RuntimeError as error:
        if _is_out_of_memory(error):
            raise UserError(_TOO_LITTLE.format("this model")) from None
        raise


def _is_out_of_memory(error: RuntimeError) -> bool:
    return isinstance(error, torch.OutOfMemoryError) or any(words in str(error) for words in _OUT_OF_MEMORY)
