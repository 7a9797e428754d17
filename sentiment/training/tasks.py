"""What a network is taught. The loop knows nothing of labels: it asks the task."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from numpy.typing import NDArray

from cwsxlnet.configs.settings import FinetuneSettings
from cwsxlnet.files.readers.labelled import Example
from cwsxlnet.sentiment.scoring.scores import macro_f1, summary
from cwsxlnet.sentiment.serving.calibration import cross_entropy, fit_temperature
from cwsxlnet.sentiment.serving.labels import Labels
from cwsxlnet.sentiment.serving.windows import Floats
from cwsxlnet.sentiment.training.datasets import Dataset, class_weights

if TYPE_CHECKING:
    from torch import Tensor  # the linear models are fitted without PyTorch

Targets = NDArray[Any]  # a row for each text, of whatever shape and type the task's loss takes


class Task(Protocol):
    @property
    def outputs(self) -> int:
        """How many logits the head gives."""

    def targets(self, examples: Sequence[Example]) -> Targets: ...

    def weights(self, targets: Targets) -> Floats:
        """Of each training text in the loss. They average 1."""

    def losses(self, logits_BC: "Tensor", targets: "Tensor") -> "Tensor":
        """One for each row."""

    def scores(self, logits: Floats, targets: Targets) -> dict[str, float]:
        """On the dev rows, after each epoch."""

    def merit(self, scores: Mapping[str, float]) -> list[float]:
        """The epoch with the greatest is kept. Later entries break ties."""

    def summary(self, logits: Floats, targets: Targets) -> dict[str, Any]:
        """The dev scores of the finished classifier."""

    def for_serving(self, logits: Floats, targets: Targets) -> dict[str, Any]:
        """What its manifest needs, to turn logits into answers."""


@dataclass(frozen=True)
class SingleLabel:
    """Each text has one class, and its target is that class's number."""

    labels: Labels
    balance: float

    @property
    def outputs(self) -> int:
        return len(self.labels.names)

    def targets(self, examples: Sequence[Example]) -> Targets:
        return self.labels.encode(examples)

    def weights(self, targets: Targets) -> Floats:
        return class_weights(targets, self.outputs, self.balance)[targets]

    def losses(self, logits_BC: "Tensor", targets: "Tensor") -> "Tensor":
        return -logits_BC.log_softmax(1).gather(1, targets[:, None])[:, 0]

    def scores(self, logits: Floats, targets: Targets) -> dict[str, float]:
        predicted = logits.argmax(1)
        return {
            "accuracy": float((predicted == targets).mean()),
            "macro_f1": macro_f1(targets, predicted),
            "loss": cross_entropy(logits, targets),
        }

    def merit(self, scores: Mapping[str, float]) -> list[float]:
        return [scores["macro_f1"], -scores["loss"]]

    def summary(self, logits: Floats, targets: Targets) -> dict[str, Any]:
        return summary(targets, logits.argmax(1), self.labels) | {"positive": self.labels.positive}

    def for_serving(self, logits: Floats, targets: Targets) -> dict[str, Any]:
        temperature = fit_temperature(logits, targets)
        return {"labels": self.labels.names, "positive": self.labels.positive, "temperature": temperature}


def task_of(dataset: Dataset, settings: FinetuneSettings) -> Task:
    return SingleLabel(dataset.labels, settings.balance)
