"""A character-level XLNet that knows Chinese word boundaries, and the sentiment classifier built on it."""

from importlib import import_module
from typing import TYPE_CHECKING

from cwsxlnet.runtime.errors import UserError

if TYPE_CHECKING:
    from cwsxlnet.sentiment.serving.classifier import Classifier, Prediction

__all__ = ["Classifier", "Prediction", "UserError"]


def __getattr__(name: str) -> object:
    # Importing PyTorch takes seconds, which `cwsxlnet --help` and Ray's workers should not pay.
    if name in __all__:
        return getattr(import_module("cwsxlnet.sentiment.serving.classifier"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
