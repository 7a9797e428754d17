"""A classifier's network in ONNX Runtime, which needs no PyTorch."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cwsxlnet.files.saved import Saved
from cwsxlnet.runtime.cores import usable_cores
from cwsxlnet.sentiment.serving.windows import Window, WindowScorer, open_tokenizer

# Without this, ONNX Runtime sends Microsoft reports of its use. Its own switch comes too late to stop them.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

GRAPH = "model.onnx"
INPUT = "tokens"  # one window: its ids, tok_id and segment ids, of shape (3, length)


class OnnxScorer(WindowScorer):
    """Each core takes a window at a time. Nothing is padding, and int8's scales can't depend on other texts."""

    def __init__(self, saved: Saved) -> None:
        super().__init__(open_tokenizer(saved.folder), saved.settings.finetune.window, len(saved.manifest["labels"]))
        self._graph = saved.file(GRAPH).read_bytes()  # kept for pickling, by when the folder may be gone
        self._session = _open_session(self._graph)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_session": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _session=_open_session(state["_graph"]))

    def run(self, windows: Sequence[Window]) -> Iterator[tuple[Sequence[Window], NDArray[np.float32]]]:
        def one(window: Window) -> tuple[Sequence[Window], NDArray[np.float32]]:
            (logits,) = self._session.run(None, {INPUT: window.rows})
            return [window], logits

        return _threads(os.getpid()).map(one, windows) if len(windows) > 1 else map(one, windows)


def _open_session(graph: bytes) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    slow_fusions = ["SkipLayerNormFusion"]  # takes several times as long as the sum and the norm apart
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"], disabled_optimizers=slow_fusions)


@cache
def _threads(process: int) -> ThreadPoolExecutor:
    """One pool for each process: a forked child inherits its parent's, but none of the threads."""
    return ThreadPoolExecutor(usable_cores(), "cwsxlnet-onnx")
