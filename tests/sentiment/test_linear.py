import tracemalloc

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy.special import log_softmax
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.svm import LinearSVC

from cwsxlnet import Classifier, api
from cwsxlnet.files.folders import read_manifest
from cwsxlnet.preprocess.cleaning import clean
from cwsxlnet.sentiment.serving import calibration, ngrams
from cwsxlnet.sentiment.serving.ngrams import Ngrams
from cwsxlnet.sentiment.training import svm

PIECES = ["好", "不", "很好", "A", "a", "İ", "Σ", " ", "\n", "\u3000", "\0", "&#0;", "👍", "\U0010ffff", "\ud83d"]
texts = st.lists(st.lists(st.sampled_from(PIECES), max_size=9).map("".join), min_size=1, max_size=9)


def vectorizer():
    return TfidfVectorizer(analyzer="char", ngram_range=(1, 3), min_df=2, sublinear_tf=True)


@settings(max_examples=60)
@given(texts, texts, st.sampled_from([5, 100_000]))
@example([], [""], 5)
def test_features_are_scikit_learns(train, test, characters_at_once):
    train, oracle = [*train, "很好", "好"], vectorizer()
    oracle.fit(map(clean, train))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ngrams, "_CHARACTERS_AT_ONCE", characters_at_once)
        learnt = Ngrams.learn(train)
        found = Ngrams.named(learnt.names(), learnt.idf, 1)(test) @ np.eye(len(learnt.idf))
    assert learnt.names() == oracle.get_feature_names_out().tolist()
    np.testing.assert_allclose(found, oracle.transform(map(clean, test)).toarray(), atol=1e-12)


def many_classes(classes, rows_each, seed):
    rng = np.random.default_rng(seed)

    def text(number):
        return chr(0x4E00 + number) * 2 + "".join(map(chr, 0x6000 + rng.integers(40, size=12)))

    return [(text(number), f"class {number:03d}") for number in range(classes) for _ in range(rows_each)]


def test_classes_in_blocks_get_the_boundaries_of_one_fit_in_less_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(svm, "_CLASSES_AT_ONCE", 16)
    train, dev = many_classes(150, 3, seed=0), many_classes(150, 1, seed=1)
    api.finetune("tfidf", train[:6], tmp_path / "imports", dev=dev[:2])
    tracemalloc.start()
    api.finetune("tfidf", train, tmp_path / "out", dev=dev)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    scorer, tfidf = Classifier.load(tmp_path / "out").scorer, vectorizer()
    train_texts, labels = zip(*train, strict=True)
    oracle = LinearSVC(C=read_manifest(tmp_path / "out")["dev"]["C"], random_state=0)
    oracle.fit(tfidf.fit_transform(train_texts), labels)
    dev_texts = [text for text, _ in dev]
    np.testing.assert_allclose(
        scorer.logits(dev_texts), oracle.decision_function(tfidf.transform(dev_texts)), atol=1e-3
    )
    assert peak < 2 * oracle.coef_.nbytes  # keeping every candidate would take five times its size


@pytest.mark.parametrize("scale", [0, 1e-3, 0.3, 1, 8, 1e4])
def test_the_search_finds_the_temperature_that_trying_all_would(scale, monkeypatch):
    monkeypatch.setattr(calibration, "_CELLS_AT_ONCE", 64)
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (50, 7))
    truth, doubt = (logits + rng.gumbel(size=logits.shape)).argmax(1), 2 / 52
    wanted = np.eye(7)[truth] * (1 - doubt) + doubt / 7
    best = min(np.geomspace(1 / 32, 32, 401), key=lambda t: -(wanted * log_softmax(scale * logits / t, 1)).sum())
    assert calibration.fit_temperature(scale * logits, truth) == best
