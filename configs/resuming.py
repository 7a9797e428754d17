"""Whether a stopped training carries on. Pre-training and fine-tuning follow the same rule:

the same job resumes, even with --overwrite, since it may be a requeued one; a different job is refused by name,
unless --overwrite says to start again.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cwsxlnet.runtime.errors import UserError

# These leave the result as it is, beyond rounding and the draw of the dropout masks.
_FREE_TO_CHANGE = frozenset(
    "model.attention finetune.checkpoint_minutes train.micro_batch_size train.zero_stage train.recompute train.compile "
    "train.log_every train.eval_every train.eval_batches train.checkpoint_every train.checkpoint_minutes "
    "train.keep_checkpoints train.timeout_minutes "
    "train.epochs train.hours".split()  # these two count through the train.steps that they give
)
_FREE_TO_RISE = frozenset({"train.steps"})


def changed_settings(before: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    """A phrase for each of the earlier job's keys whose new value would change the result."""
    changes = []
    for key, old in before.items():
        new = now[key]
        allowed = key in _FREE_TO_CHANGE or (key in _FREE_TO_RISE and new > old)
        if new != old and not allowed:
            changes.append(f"{key}={old}, not {new}")
    return changes


def carries_on(out: Path, differences: list[str], overwrite: bool) -> bool:
    """False means starting again."""
    if differences and not overwrite:
        raise UserError(f"{out} holds a run with {'; '.join(differences)}. Choose another --out, or pass --overwrite.")
    return not differences
