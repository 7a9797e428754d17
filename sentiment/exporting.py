"""`cwsxlnet export`: a classifier as an ONNX graph, in fp32 or int8."""

import shutil
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from onnxruntime.quantization import quantize_dynamic
from torch import Tensor, nn

from cwsxlnet.configs.errors import require
from cwsxlnet.configs.folders import building, check_output, copy_tokenizer
from cwsxlnet.configs.progress import progress
from cwsxlnet.model.encoder import Sequences
from cwsxlnet.model.saved import Saved, seal
from cwsxlnet.sentiment.datasets import SEEN
from cwsxlnet.sentiment.exported import GRAPH, INPUT, OnnxScorer
from cwsxlnet.sentiment.network import NetworkScorer

_KEPT = ("labels", "positive", "temperature", "model", "data")
_TRIALS = ("好", "房间很干净，服务也周到。", "电池不耐用，WiFi 经常断，再也不买了！" * 40)


class _OneWindow(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, tokens_3L: Tensor) -> Tensor:
        ids_1L, tok_id_1L, segment_1L = tokens_3L[:, None]
        sequences = Sequences(ids_1L, tok_id_1L, segment_1L, torch.zeros_like(ids_1L), ids_1L.new_ones(1))
        logits_1C: Tensor = self.network(sequences)
        return logits_1C


def export(source: Path, out: Path, int8: bool, overwrite: bool) -> None:
    check_output(out, "classifier", overwrite)
    require(out.resolve() != source.resolve(), "The export would replace its own source. Choose another --out.")
    saved = Saved.open(source, "classifier")
    require(saved.manifest["runtime"] != "onnx", f"{source} is an export already. Name the folder that finetune wrote.")
    require(saved.manifest["runtime"] != "linear", f"{source} is a linear model, which needs no export: ship it as is.")
    # The other back ends plan their work from the data, which a graph can't.
    plain = replace(
        saved, manifest=saved.manifest | {"settings": saved.manifest["settings"] | {"model.attention": "reference"}}
    )
    scorer = NetworkScorer.load(plain, "cpu")

    with building(out) as folder, progress("Exporting", 2 + int8) as advance:

        def finish(precision: str) -> None:
            facts = {name: saved.manifest[name] for name in _KEPT}
            seal(folder, "classifier", saved.settings, runtime="onnx", precision=precision, **facts)
            advance()

        copy_tokenizer(source, folder)
        shutil.copyfile(saved.file(SEEN), folder / SEEN)
        _write_graph(scorer, folder / GRAPH)
        finish("fp32")
        found = OnnxScorer(Saved.open(folder, "classifier")).logits(_TRIALS)
        require(
            np.allclose(found, scorer.logits(_TRIALS), atol=1e-3),
            "The graph disagrees with PyTorch. Please report this.",
        )
        advance()
        if int8:
            _quantise(folder / GRAPH)
            finish("int8")


def _write_graph(scorer: NetworkScorer, path: Path) -> None:
    (window,) = scorer.windows(["房间很干净，服务也很周到。"])[:1]
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            _OneWindow(scorer.network).eval(),
            (torch.from_numpy(window.rows),),
            path,
            input_names=[INPUT],
            output_names=["logits"],
            dynamic_shapes=[{1: "length"}],
            external_data=False,
            verbose=False,
        )


def _quantise(path: Path) -> None:
    # Without `reduce_range`, the sums overflow on CPUs that lack VNNI.
    quantize_dynamic(path, path, ["MatMul"], per_channel=True, reduce_range=True)
