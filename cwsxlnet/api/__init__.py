"""Every command as a function. docs/python.md is the guide.

A mistake raises `UserError`. A long job that was asked to stop raises `Stopped`, and the same call carries on.
"""

from cwsxlnet.api.classifiers import evaluate, export, finetune, predict, predictions
from cwsxlnet.api.inspection import documents, inspect
from cwsxlnet.api.models import demo, import_model, preprocess, train_segmenter
from cwsxlnet.api.pretraining import Pretrained, pretrain
from cwsxlnet.api.results import ClassifierFolder, Folder, Predictions
from cwsxlnet.api.vectors import export_vectors, nearest, odd_one_out, similarity, word2vec
from cwsxlnet.doctor import Diagnosis, doctor
from cwsxlnet.runtime.errors import UserError
from cwsxlnet.runtime.stopping import Stopped
from cwsxlnet.sentiment.scoring.evaluation import Evaluation

__all__ = [
    "ClassifierFolder",
    "Diagnosis",
    "Evaluation",
    "Folder",
    "Predictions",
    "Pretrained",
    "Stopped",
    "UserError",
    "demo",
    "doctor",
    "documents",
    "evaluate",
    "export",
    "export_vectors",
    "finetune",
    "import_model",
    "inspect",
    "nearest",
    "odd_one_out",
    "predict",
    "predictions",
    "preprocess",
    "pretrain",
    "similarity",
    "train_segmenter",
    "word2vec",
]
