import json
import subprocess
import sys

import pytest

from cwsxlnet import Classifier
from tests.sentiment.test_classifier import TEXTS
from tests.support import reviews, write_csv


@pytest.mark.parametrize("source", ["classifier", "light_classifier"])
def test_fp32_gives_the_same_probabilities_without_pytorch(cli, request, source, tmp_path):
    folder = request.getfixturevalue(source)
    cli("export", folder, "--out", tmp_path / "out")
    expected = Classifier.load(folder).probabilities(TEXTS)
    assert Classifier.load(tmp_path / "out").probabilities(TEXTS) == pytest.approx(expected, abs=1e-5, nan_ok=True)
    code = "import sys, cwsxlnet; cwsxlnet.Classifier.load(sys.argv[1]).predict(['好']); print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path / "out"], text=True) == "False\n"


def test_int8_keeps_the_score_and_is_the_same_in_any_batch(cli, refusal, classifier, tmp_path):
    cli("export", classifier, "--out", tmp_path / "out", "--int8")
    test = write_csv(tmp_path / "test.csv", reviews(200, seed=3))
    assert json.loads(cli("evaluate", tmp_path / "out", test, "--json"))["accuracy"] > 0.95
    exported = Classifier.load(tmp_path / "out")
    assert exported.predict(TEXTS) == [exported.predict([text])[0] for text in TEXTS]
    assert b"MatMulInteger" in (tmp_path / "out" / "model.onnx").read_bytes()
    assert "export already" in refusal("export", tmp_path / "out", "--out", tmp_path / "again")
    assert "its own source" in refusal("export", classifier, "--out", classifier, "--overwrite")
