"""`cwsxlnet.api`, as a notebook or a pipeline calls it."""

import inspect
import json
import logging
import os
import pickle
import random
import runpy
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from typer.main import get_command

from cwsxlnet import Classifier, UserError, api
from cwsxlnet.cli.main import app
from cwsxlnet.files.folders import checksums
from tests.commands.test_import import save_bert
from tests.support import ROOT, reviews, write_csv

ROWS = reviews(60, seed=5)
FRAME = pd.DataFrame(ROWS, columns=["评论", "label"])


def process_state():
    root, ours = logging.getLogger(), logging.getLogger("cwsxlnet")
    return {
        "signals": [signal.getsignal(number) for number in sorted(signal.valid_signals())],
        "logging": [(list(logger.handlers), logger.level, logger.propagate) for logger in (root, ours)],
        "hooks": (sys.excepthook, sys.stdout, sys.stderr),
        "random": pickle.dumps([random.getstate(), np.random.get_state(), torch.get_rng_state().tolist()]),
        "torch": (torch.get_num_threads(), torch.is_grad_enabled()),
        "home": (os.environ.get("HOME"), os.getcwd()),  # noqa: PTH109
    }


def test_every_command_has_a_documented_function():
    commands = get_command(app).commands
    names = {*commands, *commands["vectors"].commands} - {"vectors"}
    for name in names:
        function = getattr(api, {"import": "import_model"}.get(name, name).replace("-", "_"))
        signature = inspect.signature(function)
        assert function.__doc__ and signature.return_annotation not in (None, signature.empty)


@pytest.mark.parametrize(
    "table",
    [ROWS, FRAME, pa.Table.from_pandas(FRAME), FRAME.to_dict("records"), [FRAME[:30], FRAME[30:]]],
    ids=["pairs", "pandas", "arrow", "dicts", "two frames"],
)
def test_a_table_in_memory_gives_the_classifier_that_its_file_does(table, tmp_path):
    from_file = api.finetune("tfidf", write_csv(tmp_path / "train.csv", ROWS), tmp_path / "file")
    from_memory = api.finetune(model="tfidf", train=table, out=tmp_path / "memory")
    assert from_memory.facts["fingerprint"] == from_file.facts["fingerprint"] and from_memory.dev == from_file.dev


def test_results_agree_with_the_commands(cli, baseline, tmp_path):
    file = write_csv(tmp_path / "test.csv", ROWS, header=FRAME.columns)
    assert api.evaluate(baseline, FRAME).as_dict() == json.loads(cli("evaluate", baseline, file, "--json"))
    assert api.predict(baseline, FRAME).rows == list(map(json.loads, cli("predict", baseline, file).splitlines()))
    written = api.predict(baseline, ["房间很干净", "服务很糟糕"], out=tmp_path / "out.csv")
    assert written.count == 2 and list(pd.read_csv(written.path)["label"]) == ["好评", "差评"]


def test_a_loaded_classifier_can_be_scored(baseline):
    assert api.evaluate(Classifier.load(baseline), ROWS) == api.evaluate(baseline, ROWS)


def test_the_guards_hold(baseline, tmp_path):
    before = checksums(baseline)
    with pytest.raises(UserError, match="already holds a classifier"):
        api.finetune("tfidf", ROWS, baseline)
    with pytest.raises(UserError, match=r"Did you mean finetune\.seed"):
        api.finetune("tfidf", ROWS, tmp_path / "out", settings={"train.seed": 1})
    with pytest.raises(UserError, match="is the input"):
        api.evaluate(baseline, ROWS, report=baseline / "manifest.json", overwrite=True)
    assert checksums(baseline) == before


@pytest.mark.parametrize("threaded", [False, True], ids=["main thread", "another thread"])
def test_calls_leave_the_process_as_they_found_it(threaded, home, segmenter, corpus, tmp_path):
    save_bert(tmp_path / "bert", corpus, num_hidden_layers=1)
    small = write_csv(tmp_path / "small.csv", ROWS)
    once = {"finetune.epochs": 1, "finetune.gru_units": 4}
    calls = [
        lambda: api.train_segmenter(home / "gold.txt", tmp_path / "segmenter", epochs=1),
        lambda: api.preprocess(small, tmp_path / "shards", segmenter="jieba", workers=1),
        lambda: api.word2vec(small, tmp_path / "vectors"),
        lambda: api.import_model(tmp_path / "bert", tmp_path / "model"),
        lambda: api.finetune(tmp_path / "model", ROWS, tmp_path / "classifier", settings=once),
        lambda: api.finetune("tfidf", ROWS, tmp_path / "baseline"),
        lambda: api.evaluate(tmp_path / "classifier", ROWS, report=tmp_path / "report.html"),
        lambda: api.predict(tmp_path / "classifier", FRAME, out=tmp_path / "out.xlsx"),
        lambda: api.export(tmp_path / "classifier", tmp_path / "exported", int8=True),
    ]
    with ThreadPoolExecutor(1) as thread:
        for number, call in enumerate(calls):
            before = process_state()
            assert thread.submit(call).result() if threaded else call()
            assert process_state() == before, number


def test_the_example_goes_from_a_data_frame_to_a_scored_export(train_table, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["from_dataframe.py", str(train_table), str(tmp_path)])
    runpy.run_path(ROOT / "examples" / "from_dataframe.py")
    accuracies = [float(line.split()[2]) for line in capsys.readouterr().out.splitlines()[:2]]
    assert min(accuracies) > 0.9 and (tmp_path / "exported" / "model.onnx").exists()


def test_the_demo_runs_small(tmp_path, capfd):
    classifier = api.demo(tmp_path / "demo", small=True)
    assert json.loads(capfd.readouterr().out.splitlines()[-1])["label"] in classifier.facts["labels"]
    assert api.evaluate(classifier, tmp_path / "demo" / "data" / "test.csv").rows == 200
