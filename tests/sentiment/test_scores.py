from html.parser import HTMLParser

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import binomtest
from sklearn import metrics

from cwsxlnet.sentiment.scoring.scores import calibration_error, class_scores, confusion, intervals, macro_f1, summary
from cwsxlnet.sentiment.serving.calibration import fit_temperature
from cwsxlnet.sentiment.serving.labels import Labels
from tests.support import reviews, write_csv


@pytest.mark.parametrize("positive", [None, "b", "d"])
@pytest.mark.parametrize("seed", range(4))
def test_scores_are_scikit_learns(seed, positive):
    truth, predicted = np.random.default_rng(seed).integers(3, size=(2, 4 + 20 * seed))
    labels = Labels(tuple("abcd"), positive)
    chosen = positive and [labels.names.index(positive)]
    rates = metrics.precision_recall_fscore_support(truth, predicted, labels=chosen, average="macro", zero_division=0)
    counts = confusion(truth, predicted, labels)
    assert (counts == metrics.confusion_matrix(truth, predicted, labels=range(4))).all()
    assert summary(truth, predicted, labels) == pytest.approx(
        dict(zip(("precision", "recall", "f1"), rates, strict=False))
        | {"rows": len(truth), "accuracy": metrics.accuracy_score(truth, predicted)}
        | {"macro_f1": metrics.f1_score(truth, predicted, average="macro")}
    )
    assert macro_f1(truth, predicted) == pytest.approx(metrics.f1_score(truth, predicted, average="macro"))
    each = [list(found.values()) for found in class_scores(truth, predicted, labels).values()]
    assert each == pytest.approx(
        np.transpose(metrics.precision_recall_fscore_support(truth, predicted, average=None, zero_division=0))
    )


@pytest.mark.parametrize("counts", [[[450, 50], [40, 460]], [[100, 0], [0, 100]]])
def test_intervals_are_close_to_wilsons(counts):
    counts = np.array(counts)
    truth, predicted = np.repeat([[0, 0, 1, 1], [0, 1, 0, 1]], counts.ravel(), axis=1)
    found = intervals(truth, predicted, Labels(("0", "1"), "1"))
    for name, right, rows in ("accuracy", counts.trace(), counts.sum()), ("recall", counts[1, 1], counts[1].sum()):
        assert found[name] == pytest.approx(binomtest(right, rows).proportion_ci(method="wilson"), abs=0.015)


def test_the_temperature_undoes_overconfidence_but_claims_no_certainty():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (20_000, 3))
    truth = (logits + rng.gumbel(size=logits.shape)).argmax(1)
    assert fit_temperature(3 * logits, truth) == pytest.approx(3, rel=0.05)
    true, sharpened = (calibration_error(softmax(x, 1).max(1), x.argmax(1) == truth) for x in (logits, 3 * logits))
    assert true < 0.015 < 0.1 < sharpened
    perfect = np.tile([[5.0, -5], [-5, 5]], (9, 1))
    assert softmax(perfect / fit_temperature(perfect, perfect.argmax(1)), 1).max() == pytest.approx(19 / 20, abs=0.005)


def test_in_the_report_text_stays_text(cli, refusal, tmp_path):
    class Page(HTMLParser):
        def handle_starttag(self, tag, attributes):
            tags.append((tag, dict(attributes)))

        def handle_data(self, data):
            texts.append(data)

    names = {"好评": "<i>好</i>", "差评": "{{ 7 * 7 }}"}
    train = write_csv(tmp_path / "train.csv", [(text, names[label]) for text, label in reviews(99, 0)])
    mistake = '<script>alert("糟糕")</script> &amp;amp; 很糟糕'
    test = write_csv(tmp_path / "<b>.csv", [(mistake, names["好评"]), ("很糟糕", names["差评"])])
    cli("finetune", "--model", "tfidf", "--train", train, "--out", tmp_path / "out")
    cli("evaluate", tmp_path / "out", test, "--report", tmp_path / "report.html")
    tags, texts = [], []
    Page().feed((tmp_path / "report.html").read_text("utf-8"))
    assert {mistake, "out on <b>.csv", *names.values()} <= set(texts)
    assert not {"script", "i", "link"} & {tag for tag, _ in tags}
    assert [attributes["src"][:18] for _, attributes in tags if "src" in attributes] == ["data:image/svg+xml"]
    assert "--overwrite" in refusal("evaluate", tmp_path / "out", test, "--report", tmp_path / "report.html")
