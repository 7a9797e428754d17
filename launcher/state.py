"""Where a run has got to. With the weights, the optimizer and the lanes' memory, it is all a checkpoint needs:
the data and the dropout are functions of the step."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field

from cwsxlnet.model.language_model import Term

log = logging.getLogger(__name__)

_NOTABLE_RISE = 0.05

Sums = dict[str, float]  # over some steps and all ranks, by the names that the model's terms use


@dataclass
class State:
    step: int = 0  # how many are done
    skipped: int = 0  # for a fault
    skipped_in_a_row: int = 0
    rescaled: int = 0  # steps that only lowered fp16's loss scale
    lowest_held_out_loss: float | None = None
    since_log: Sums = field(default_factory=dict)

    @property
    def updates(self) -> int:
        return self.step - self.skipped - self.rescaled

    def add(self, sums: Sums) -> None:
        for name, value in sums.items():
            self.since_log[name] = self.since_log.get(name, 0.0) + value

    def watch_held_out_loss(self, loss: float) -> None:
        if self.lowest_held_out_loss is None or loss < self.lowest_held_out_loss:
            self.lowest_held_out_loss = loss
        elif loss > self.lowest_held_out_loss + _NOTABLE_RISE:
            log.warning(
                "The held-out loss has risen from %.3f. The model may be learning its text by heart: "
                "add text, or train for fewer epochs.",
                self.lowest_held_out_loss,
            )


def means(terms: Mapping[str, Term], sums: Sums) -> dict[str, float | None]:
    """None where nothing was counted."""
    return {name: sums[term.total] / sums[term.over] if sums.get(term.over) else None for name, term in terms.items()}
