"""A classifier as an ONNX graph, in fp32 or int8."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from cwsxlnet.files.folders import copy_tokenizer
from cwsxlnet.files.outputs import OutputFolder
from cwsxlnet.files.saved import SEEN, Saved, seal
from cwsxlnet.model.graph import write_graph
from cwsxlnet.runtime.errors import UserError, headline, require
from cwsxlnet.runtime.progress import progress
from cwsxlnet.sentiment.serving.calibration import softmax
from cwsxlnet.sentiment.serving.network import NetworkScorer
from cwsxlnet.sentiment.serving.onnx_scorer import GRAPH, INPUT, OnnxScorer
from cwsxlnet.sentiment.serving.windows import Floats

_KEPT = ("labels", "positive", "temperature", "model", "cleaning", "columns", "data")
_TRIALS = ("好", "房间很干净，服务也周到。", "电池不耐用，WiFi 经常断，再也不买了！" * 40)
_INT8_DRIFT = 0.25  # in probability, on average over the trials: rounding stays far below it, and an overflow doesn't


def export(saved: Saved, out: OutputFolder, int8: bool) -> None:
    source, runtime = saved.folder, saved.manifest["runtime"]
    require(runtime != "onnx", f"{source} is an export already. Name the folder that finetune wrote.")
    require(runtime != "linear", f"{source} is a linear model, which needs no export: ship it as is.")
    # The other back ends plan their work from the data, which a graph can't.
    plain = saved.manifest | {"training": saved.manifest["training"] | {"model.attention": "reference"}}
    scorer = NetworkScorer.load(replace(saved, manifest=plain), "cpu")
    expected = scorer.logits(_TRIALS)

    with out.building() as folder, progress("Exporting", 1 + int8) as advance, torch.random.fork_rng([]):
        copy_tokenizer(source, folder)
        shutil.copyfile(saved.file(SEEN), folder / SEEN)
        write_graph(scorer.network, INPUT, folder / GRAPH)
        found = _seal_and_try(folder, saved, "fp32")
        require(np.allclose(found, expected, atol=1e-3), "The graph disagrees with PyTorch. Please report this.")
        advance()
        if int8:
            _quantise(folder / GRAPH)
            drift = abs(softmax(_seal_and_try(folder, saved, "int8")) - softmax(expected)).max(1).mean()
            require(drift < _INT8_DRIFT, "In int8 this classifier gives other answers. Export it without --int8.")
            advance()


def _seal_and_try(folder: Path, source: Saved, precision: str) -> Floats:
    """Runs the folder as a user's program will."""
    facts = {name: source.manifest[name] for name in _KEPT}
    seal(folder, "classifier", source.settings, runtime="onnx", precision=precision, **facts)
    try:
        return OnnxScorer(Saved.open(folder, "classifier")).logits(_TRIALS)
    except Exception as error:  # ONNX Runtime's exceptions have no base of their own
        raise UserError(f"ONNX Runtime can't run the {precision} graph here: {headline(error)}") from None


def _quantise(path: Path) -> None:
    from onnxruntime.quantization import quantize_dynamic  # once `onnx_scorer` has switched its reports off

    with _root_logger_left_alone():
        # Without `reduce_range`, the sums overflow on CPUs that lack VNNI.
        quantize_dynamic(path, path, ["MatMul"], per_channel=True, reduce_range=True)


@contextmanager
def _root_logger_left_alone() -> Iterator[None]:
    """The quantiser logs its advice to the root, which would then set itself up to print."""
    root, silence = logging.getLogger(), logging.NullHandler()
    root.addHandler(silence)
    try:
        yield
    finally:
        root.removeHandler(silence)
