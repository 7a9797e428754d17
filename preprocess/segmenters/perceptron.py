"""LTP's perceptron, through its Rust extension alone: the `ltp` package would import PyTorch into every worker."""

from collections.abc import Callable, Iterable
from itertools import chain
from pathlib import Path

from ltp_extension.perceptron import CWSModel

from cwsxlnet.runtime.errors import UserError

MODEL = "cws_model.bin"
LTP_CONFIG = {"nerual": False, "tasks": {"cws": MODEL}}


def load(path: Path) -> Callable[[list[str]], Iterable[int]]:
    try:
        model = CWSModel.load(str(path))
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # a Rust panic is not an Exception
        raise UserError(f"{path} is not an LTP perceptron: {error}") from None
    return lambda pieces: map(len, chain.from_iterable(model.batch_predict(pieces, parallelism=False)))
