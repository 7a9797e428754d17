import json
import os
import subprocess
import sys

import pytest

from cwsxlnet import Classifier
from tests.sentiment.test_classifier import TEXTS
from tests.support import reviews, write_csv


def test_fp32_gives_the_same_probabilities_without_pytorch_or_telemetry(cli, classifier, tmp_path):
    cli("export", classifier, "--out", tmp_path / "out")
    expected = Classifier.load(classifier).probabilities(TEXTS)
    assert Classifier.load(tmp_path / "out").probabilities(TEXTS) == pytest.approx(expected, abs=1e-5, nan_ok=True)
    code = "import sys, cwsxlnet; cwsxlnet.Classifier.load(sys.argv[1]).predict(['好']); print('torch' in sys.modules)"
    (home := tmp_path / "home").mkdir()
    environment = {"HOME": str(home), "PYTHONPATH": os.environ.get("PYTHONPATH", "")}
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path / "out"], env=environment) == b"False\n"
    assert not list(home.iterdir())  # ONNX Runtime's telemetry would leave an identifier there


def test_int8_keeps_the_score_and_is_the_same_in_any_batch(cli, refusal, classifier, tmp_path):
    cli("export", classifier, "--out", tmp_path / "out", "--int8")
    test = write_csv(tmp_path / "test.csv", reviews(200, seed=3))
    assert json.loads(cli("evaluate", tmp_path / "out", test, "--json"))["accuracy"] > 0.95
    exported = Classifier.load(tmp_path / "out")
    assert exported.predict(TEXTS) == [exported.predict([text])[0] for text in TEXTS]
    assert b"MatMulInteger" in (tmp_path / "out" / "model.onnx").read_bytes()
    assert "export already" in refusal("export", tmp_path / "out", "--out", tmp_path / "again")
    assert "is the input" in refusal("export", classifier, "--out", classifier, "--overwrite")
