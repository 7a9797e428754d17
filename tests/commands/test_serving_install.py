"""The small install, which `make test` puts in .venv-serving."""

import json
import subprocess
import tomllib

import pytest

from tests.support import ROOT, reviews, write_csv

ENVIRONMENT = ROOT / ".venv-serving"
STORED = ROOT / "tests" / "released" / "v2"
installed = pytest.mark.skipif(not (ENVIRONMENT / "installed").exists(), reason="`make test` installs it")


def call(*words):
    return subprocess.run([ENVIRONMENT / "bin" / "cwsxlnet", *words], capture_output=True, encoding="utf-8")


def test_it_asks_for_the_versions_that_the_package_does():
    lines = (ROOT / "requirements-serving.txt").read_text().splitlines()
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert {line for line in lines if not line.startswith("#")} < set(declared)


@installed
def test_it_is_small_and_lacks_the_training_libraries():
    (packages,) = ENVIRONMENT.glob("lib/*/site-packages")
    assert sum(path.lstat().st_size for path in ENVIRONMENT.rglob("*")) <= 350 * 10**6
    assert not {"torch", "ray", "deepspeed", "transformers", "sklearn"} & {path.name for path in packages.iterdir()}


@installed
@pytest.mark.parametrize("name", ["onnx", "onnx-xlnet", "onnx-bert", "svm", "tfidf"])
def test_it_gives_the_stored_answers(name, tmp_path):
    expected, classifier = json.loads((STORED / "expected.json").read_bytes()), STORED / "classifiers" / name
    texts = write_csv(tmp_path / "texts.csv", zip(expected["texts"]), header=["text"])
    done = call("predict", classifier, texts)
    found = [json.loads(line)["probability"] for line in done.stdout.splitlines()]
    assert found == pytest.approx([max(row.values()) for row in expected["probabilities"][name]], abs=1e-4), done.stderr


@installed
def test_it_scores_and_says_what_it_cannot_do(tmp_path):
    table = write_csv(tmp_path / "test.csv", reviews(20, seed=3))
    assert json.loads(call("evaluate", STORED / "classifiers" / "tfidf", table, "--json").stdout)["rows"] == 20
    assert call("predict", STORED / "classifiers" / "xlnet", table).stderr.startswith("Error: This needs torch")
