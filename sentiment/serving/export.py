"""`cwsxlnet export`: a classifier as an ONNX graph, in fp32 or int8."""

import logging
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np

from cwsxlnet.files.folders import copy_tokenizer
from cwsxlnet.files.outputs import OutputFolder
from cwsxlnet.files.saved import SEEN, Saved, seal
from cwsxlnet.model.graph import write_graph
from cwsxlnet.runtime.errors import require
from cwsxlnet.runtime.progress import progress
from cwsxlnet.sentiment.serving.network import NetworkScorer
from cwsxlnet.sentiment.serving.onnx_scorer import GRAPH, INPUT, OnnxScorer

_KEPT = ("labels", "positive", "temperature", "model", "cleaning", "columns", "data")
_TRIALS = ("好", "房间很干净，服务也周到。", "电池不耐用，WiFi 经常断，再也不买了！" * 40)


def export(source: Path, out: OutputFolder, int8: bool) -> None:
    saved = Saved.open(source, "classifier")
    require(saved.manifest["runtime"] != "onnx", f"{source} is an export already. Name the folder that finetune wrote.")
    require(saved.manifest["runtime"] != "linear", f"{source} is a linear model, which needs no export: ship it as is.")
    # The other back ends plan their work from the data, which a graph can't.
    plain = replace(
        saved, manifest=saved.manifest | {"training": saved.manifest["training"] | {"model.attention": "reference"}}
    )
    scorer = NetworkScorer.load(plain, "cpu")

    with out.building() as folder, progress("Exporting", 2 + int8) as advance:

        def finish(precision: str) -> None:
            facts = {name: saved.manifest[name] for name in _KEPT}
            seal(folder, "classifier", saved.settings, runtime="onnx", precision=precision, **facts)
            advance()

        copy_tokenizer(source, folder)
        shutil.copyfile(saved.file(SEEN), folder / SEEN)
        expected = scorer.logits(_TRIALS)
        write_graph(scorer.network, INPUT, folder / GRAPH)
        finish("fp32")
        found = OnnxScorer(Saved.open(folder, "classifier")).logits(_TRIALS)
        require(
            np.allclose(found, expected, atol=1e-3),
            "The graph disagrees with PyTorch. Please report this.",
        )
        advance()
        if int8:
            _quantise(folder / GRAPH)
            finish("int8")


def _quantise(path: Path) -> None:
    from onnxruntime.quantization import quantize_dynamic  # once `exported` has switched its reports off

    logging.getLogger().addHandler(logging.NullHandler())  # it logs its advice to the root
    # Without `reduce_range`, the sums overflow on CPUs that lack VNNI.
    quantize_dynamic(path, path, ["MatMul"], per_channel=True, reduce_range=True)
