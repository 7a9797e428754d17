"""A loaded classifier in other processes, and in an environment that can't train."""

import json
import multiprocessing
import pickle
import shutil
import subprocess
import sys
import threading

import numpy as np
import pytest

from cwsxlnet import Classifier, UserError, api
from cwsxlnet.files.folders import read_manifest
from cwsxlnet.preprocess import cleaning
from cwsxlnet.preprocess.rewriting import substitution
from tests.sentiment.starts import CLASSIFIERS

TEXTS = ["房间很干净，早餐真不错！", "WiFi 和屏幕非常糟糕。[SEP]", "鑫 👍", "", "今天服务比较失望，位置特别方便。" * 6]
ANSWER = """
import json, pickle, sys
for name in sys.argv[1:]:
    sys.modules[name] = None  # importing it now fails
classifiers, texts = pickle.load(sys.stdin.buffer)
from cwsxlnet import Classifier
opened = [Classifier.load(each) if isinstance(each, str) else each for each in classifiers]
print(json.dumps([[each.probabilities(texts).tolist(), each.explain(texts[0])] for each in opened]))
"""


def assert_same_elsewhere(sent, classifiers, missing=()):
    printed = subprocess.check_output([sys.executable, "-c", ANSWER, *missing], input=pickle.dumps((sent, TEXTS)))
    for classifier, (probabilities, words) in zip(classifiers, json.loads(printed), strict=True):
        np.testing.assert_allclose(probabilities, classifier.probabilities(TEXTS), atol=1e-6)
        assert [word for word, _ in words] == [word for word, _ in classifier.explain(TEXTS[0])]


def test_every_kind_pickles_whole_once_its_folder_is_gone(tmp_path):
    copy = shutil.copytree(CLASSIFIERS, tmp_path / "copy")
    classifiers = [Classifier.load(folder) for folder in sorted(copy.iterdir())]
    shutil.rmtree(copy)
    for classifier in classifiers:
        classifier.predict(TEXTS)  # fills its caches
    assert len(classifiers) == 6
    assert_same_elsewhere([pickle.loads(pickle.dumps(classifier)) for classifier in classifiers], classifiers)


def test_exports_and_linear_models_need_no_training_libraries(tmp_path):
    exported = api.export(CLASSIFIERS / "xlnet", tmp_path / "exported").path
    folders = [str(exported), *(str(CLASSIFIERS / name) for name in ("onnx", "svm", "tfidf"))]
    missing = "torch sklearn scipy gensim joblib transformers ltp ray deepspeed".split()
    assert_same_elsewhere(folders, map(Classifier.load, folders), missing)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_an_export_keeps_its_threads_between_calls_and_works_in_a_forked_child():
    classifier = Classifier.load(CLASSIFIERS / "onnx")
    expected, threads = classifier.predict(TEXTS), set(threading.enumerate())
    assert classifier.predict(TEXTS) == expected
    assert any("onnx" in thread.name for thread in threads & set(threading.enumerate()))
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(classifier.predict, [TEXTS]).get(60) == expected


@pytest.mark.parametrize(
    "name", ["tfidf/manifest.json", "svm/tokenizer/manifest.json", "xlnet/tokenizer/manifest.json"]
)
def test_unknown_cleaning_rules_are_refused(tmp_path, name):
    kind = name.partition("/")[0]
    shutil.copytree(CLASSIFIERS / kind, tmp_path / kind)
    manifest = read_manifest((tmp_path / name).parent) | {"format_version": 2, "cleaning": 99}
    (tmp_path / name).write_text(json.dumps(manifest))
    with pytest.raises(UserError, match=r"version 99 of the rules\. Upgrade"):
        Classifier.load(tmp_path / kind)


@pytest.mark.parametrize("kind", ["tfidf", "svm", "xlnet"])
def test_later_cleaning_rules_leave_a_saved_classifier_alone(monkeypatch, kind):
    expected = Classifier.load(CLASSIFIERS / kind).predict(TEXTS)
    monkeypatch.setitem(cleaning._RULE_SETS, 2, (substitution(".", ""),))
    monkeypatch.setattr(cleaning.clean, "__defaults__", (False, 2))
    assert cleaning.clean("好") == "" and Classifier.load(CLASSIFIERS / kind).predict(TEXTS) == expected


@pytest.mark.parametrize("kind", ["xlnet", "bert", "svm"])
def test_damage_to_any_file_of_a_tokenizer_is_named(tmp_path, kind):
    copy = shutil.copytree(CLASSIFIERS / kind, tmp_path / kind)
    for path in filter(lambda path: path.is_file(), (copy / "tokenizer").rglob("*")):
        whole = path.read_bytes()
        damaged = [whole[: len(whole) // 2]]
        if path.name == "manifest.json":
            manifest = json.loads(whole)
            damaged += [json.dumps(manifest | {key: {}}).encode() for key in ("files", "settings")]
            damaged.append(whole.replace(b"false", b"true", 1))
        for contents in damaged:
            path.write_bytes(contents)
            with pytest.raises(UserError, match=f"{path.name} is damaged"):
                Classifier.load(copy)
        path.write_bytes(whole)
