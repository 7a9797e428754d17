import json
import shutil
from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from cwsxlnet import Classifier, UserError
from cwsxlnet.sentiment.serving.network import NetworkScorer
from tests.support import reviews, write_csv

TEXTS = [text for text, _ in reviews(12, seed=5)] + ["好", "", "👍 ok", "房间很干净，服务很糟糕。" * 30]


@pytest.fixture(scope="module")
def loaded(classifier):
    return Classifier.load(classifier)


def test_it_has_learnt_the_task(cli, classifier, tmp_path):
    test = write_csv(tmp_path / "test.csv", [*reviews(200, seed=3), ("", "好评")])
    scores = json.loads(cli("evaluate", classifier, test, "--json"))
    assert (scores["rows"], scores["empty_rows"], scores["positive"]) == (200, 1, "好评")
    assert min(scores[key] for key in ("accuracy", "precision", "recall", "f1", "macro_f1")) > 0.95
    assert "差评" in cli("evaluate", classifier, test, "--positive", "差评").split("positive")[1].splitlines()[0]


@pytest.fixture(scope="module")
def light(light_classifier):
    return Classifier.load(light_classifier)


@pytest.mark.parametrize(
    "head", ["bigru-attention", "cls", "cnn", "lstm", "bilstm", "cnn-bilstm", "cnn-bilstm-attention"]
)
@settings(max_examples=8)
@given(texts=st.lists(st.sampled_from(TEXTS), min_size=2, max_size=40))
def test_a_text_gets_the_same_probabilities_alone_and_in_any_batch(loaded, light, head, texts):
    trained = (loaded if head in ("bigru-attention", "cls") else light).scorer
    # The head is untrained, so that no probability is saturated.
    torch.manual_seed(0)
    changed = replace(trained.settings, finetune=replace(trained.settings.finetune, head=head))
    scorer = NetworkScorer(trained.tokenizer, changed, 2, trained.device)
    scorer.network.encoder = trained.network.encoder
    classifier = Classifier(scorer, loaded.labels, loaded.saved)
    for text, together in zip(texts, classifier.predict(texts), strict=True):
        assert together.probabilities == pytest.approx(classifier.predict([text])[0].probabilities, abs=1e-5)


@pytest.mark.parametrize("system", ["loaded", "light"])
def test_the_verdict_is_the_word_that_weighs_most(request, system):
    classifier = request.getfixturevalue(system)
    words, weights = zip(*classifier.explain("今天 房间非常糟糕。"), strict=True)
    assert "".join(words) == "今天房间非常糟糕。" and words[weights.index(max(weights))] == "糟糕"
    assert classifier.explain(" ") == [] and len(classifier.explain("糟糕")) == 1


def test_a_long_text_is_read_to_its_end(loaded):
    start = "房间很干净。" * 10
    assert [p.label for p in loaded.predict([start, start + "服务很糟糕。" * 200])] == ["好评", "差评"]


def test_the_api_is_strict_about_types_and_easy_about_empty_texts(loaded):
    assert loaded.predict([]) == []
    assert [(p.label, p.probability) for p in loaded.predict(iter(["", " \u200b"]))] == [(None, None)] * 2
    for wrong in "房间很干净", [float("nan")]:
        with pytest.raises(TypeError):
            loaded.predict(wrong)


def test_a_copy_stands_alone_and_damage_is_noticed(loaded, classifier, tmp_path):
    copy = shutil.copytree(classifier, tmp_path / "copy")
    assert Classifier.load(str(copy)).predict(TEXTS) == loaded.predict(TEXTS)
    (copy / "weights.safetensors").write_bytes((copy / "weights.safetensors").read_bytes()[:-4] + b"oops")
    with pytest.raises(UserError, match=r"weights\.safetensors is damaged"):
        Classifier.load(copy)
