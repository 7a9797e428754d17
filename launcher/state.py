"""Where a run has got to. With the weights, the optimizer and the lanes' memory, it is all a checkpoint needs:
the data and the dropout are functions of the step."""

from dataclasses import dataclass, field


@dataclass
class Tally:
    """Sums over some steps, and over all ranks."""

    loss: float = 0.0
    correct: float = 0.0
    targets: float = 0.0

    def add(self, other: "Tally") -> None:
        self.loss += other.loss
        self.correct += other.correct
        self.targets += other.targets

    def means(self, prefix: str = "") -> dict[str, float | None]:
        sums = {"loss": self.loss, "accuracy": self.correct}
        return {prefix + name: total / self.targets if self.targets else None for name, total in sums.items()}


@dataclass
class State:
    step: int = 0  # how many are done
    skipped: int = 0
    skipped_in_a_row: int = 0
    since_log: Tally = field(default_factory=Tally)
