"""LTP's perceptron, through its Rust extension alone: the `ltp` package would import PyTorch into every worker."""

import subprocess
import sys
from collections.abc import Callable, Iterable
from itertools import chain
from pathlib import Path

from ltp_extension.perceptron import CWSModel

from cwsxlnet.runtime.errors import require

MODEL = "cws_model.bin"
LTP_CONFIG = {"nerual": False, "tasks": {"cws": MODEL}}


def load(path: Path) -> Callable[[list[str]], Iterable[int]]:
    model = CWSModel.load(str(path))
    return lambda pieces: map(len, chain.from_iterable(model.batch_predict(pieces, parallelism=False)))


def require_loadable(path: Path) -> None:
    """Tried in another process, because LTP aborts on a file that is cut short."""
    program = "import sys; from ltp_extension.perceptron import CWSModel; CWSModel.load(sys.argv[1])"
    trial = subprocess.run([sys.executable, "-P", "-c", program, path], capture_output=True, stdin=subprocess.DEVNULL)
    require(trial.returncode == 0, f"{path} is cut short, damaged or not an LTP perceptron. Fetch or train it again.")
