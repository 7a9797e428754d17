"""A classifier's network in ONNX Runtime, which needs no PyTorch."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
from numpy.typing import NDArray

from cwsxlnet.files.saved import Saved
from cwsxlnet.sentiment.serving.windows import Window, WindowScorer, open_tokenizer

# Without this, ONNX Runtime sends Microsoft reports of its use. Its own switch comes too late to stop them.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

GRAPH = "model.onnx"
INPUT = "tokens"  # one window: its ids, tok_id and segment ids, of shape (3, length)


class OnnxScorer(WindowScorer):
    """Each core takes a window at a time. Nothing is padding, and int8's scales can't depend on other texts."""

    def __init__(self, saved: Saved) -> None:
        import onnxruntime

        super().__init__(open_tokenizer(saved.folder), saved.settings.finetune.window, len(saved.manifest["labels"]))
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        slow_fusions = ["SkipLayerNormFusion"]  # takes several times as long as the sum and the norm apart
        self._session = onnxruntime.InferenceSession(
            saved.file(GRAPH), options, ["CPUExecutionProvider"], disabled_optimizers=slow_fusions
        )
        self._cores = joblib.cpu_count()  # our share of them, in a container or under Slurm

    def run(self, windows: Sequence[Window]) -> Iterator[tuple[Sequence[Window], NDArray[np.float32]]]:
        def one(window: Window) -> tuple[Sequence[Window], NDArray[np.float32]]:
            return [window], self._session.run(None, {INPUT: window.rows})[0]

        with ThreadPoolExecutor(self._cores) as pool:
            yield from pool.map(one, windows)
