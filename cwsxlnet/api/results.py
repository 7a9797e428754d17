"""What the functions return."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from cwsxlnet.sentiment.serving.classifier import Classifier, Prediction


@dataclass(frozen=True)
class Folder:
    """A saved folder. It can be passed wherever its path can."""

    path: Path
    facts: dict[str, Any] = field(repr=False)  # what `inspect` shows

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        return str(self.path)


@dataclass(frozen=True)
class ClassifierFolder(Folder):
    @property
    def dev(self) -> dict[str, Any]:
        """The scores by which `finetune` chose it. An export has none."""
        return dict(self.facts.get("dev", {}))

    @cached_property
    def classifier(self) -> Classifier:
        """Loaded on first use."""
        return Classifier.load(self.path)

    def predict(self, texts: Iterable[str]) -> list[Prediction]:
        return self.classifier.predict(texts)


@dataclass(frozen=True)
class Predictions:
    """Without `out`, the rows are kept, and `pandas.DataFrame(result.rows)` makes a table of them."""

    count: int
    path: Path | None
    rows: list[dict[str, Any]] = field(default_factory=list, repr=False)
