"""Tiny models and classifiers that are already on disk, for tests to which their quality makes no difference."""

from cwsxlnet.files.readers import ReadOptions
from cwsxlnet.sentiment.training.datasets import read_dataset
from cwsxlnet.sentiment.training.finetuning import starting_point
from cwsxlnet.sentiment.training.fitting import Fit
from tests.support import ROOT

RELEASED = ROOT / "tests" / "released" / "v1"
MODEL, VECTORS, CLASSIFIERS = RELEASED / "model", RELEASED / "vectors", RELEASED / "classifiers"


def new_fit(model, table, **settings):
    start, settings = starting_point(str(model), None, {f"finetune.{k}": v for k, v in settings.items()}, None)
    return Fit(start, read_dataset([table], [], [], ReadOptions(), 0.1), settings)
