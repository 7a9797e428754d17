"""Word vectors, and the classifiers that need no transformer."""

import json
import shutil

import numpy as np
import pytest
from gensim.models import KeyedVectors
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from cwsxlnet import Classifier
from cwsxlnet.sentiment.vectors.vector_set import Vectors
from tests.sentiment.test_classifier import TEXTS
from tests.support import BLAME, PRAISE, reviews, write_csv


def test_queries_agree_with_gensim_reading_the_export(cli, refusal, vectors, tmp_path):
    cli("vectors", "export", vectors, "--out", tmp_path / "vectors.txt")
    keyed = KeyedVectors.load_word2vec_format(tmp_path / "vectors.txt")
    assert keyed.vector_size == 16 and "很干净" in keyed
    nearest = [line.split("\t")[0] for line in cli("vectors", "nearest", vectors, "糟糕", "--count", 3).splitlines()]
    assert nearest == [word for word, _ in keyed.most_similar("糟糕", topn=3)] and set(nearest) <= set(BLAME)
    assert float(cli("vectors", "similarity", vectors, "ＷｉＦｉ", "房间")) == pytest.approx(
        keyed.similarity("wifi", "房间"), abs=1e-4
    )
    assert cli("vectors", "odd-one-out", vectors, *BLAME[:2], PRAISE[0], BLAME[2]) == PRAISE[0] + "\n"
    assert "火箭 has no vector" in refusal("vectors", "nearest", vectors, "火箭")


def test_continuing_keeps_the_old_words_and_learns_new_ones(cli, refusal, vectors, tmp_path):
    lines = [text.replace("糟糕", "恶劣") for text, _ in reviews(2000, seed=8) if "键盘" not in text]
    (tmp_path / "more.jsonl").write_text("".join(json.dumps({"text": line}) + "\n" for line in lines))
    test = write_csv(tmp_path / "test.csv", [(lines[0], 1)])
    words = ["word2vec", tmp_path / "more.jsonl", "--out", tmp_path / "out", "--continue-from", vectors]
    assert "word2vec.dimensions can't change" in refusal(*words, "word2vec.dimensions=8")
    cli(*words, "--exclude", test, "--workers", 1)
    before, after = Vectors.open(vectors), Vectors.open(tmp_path / "out")

    def vector(owner, word):
        return owner.arrays["vectors"][owner.tokenizer.index[word]]

    assert set(after.tokenizer.vocabulary) > set(before.tokenizer.vocabulary) and after.tokenizer.lexicon == ["很干净"]
    assert (vector(before, "键盘") == vector(after, "键盘")).all() and (
        vector(before, "房间") != vector(after, "房间")
    ).any()
    assert after.nearest("恶劣", 1)[0][0] in BLAME
    assert json.loads(cli("inspect", tmp_path / "out", "--json", "--verify"))["documents"]["dropped"]["excluded"] >= 1
    assert {path.suffix for path in (tmp_path / "out").rglob("*.*")} == {".json", ".safetensors"}


@pytest.mark.parametrize("head", ["cnn", "lstm", "bilstm", "cnn-bilstm", "cnn-bilstm-attention", "svm"])
def test_every_head_learns_stands_alone_and_exports(cli, vectors, train_table, tmp_path, head):
    copy = shutil.copytree(vectors, tmp_path / "vectors")
    cli(
        "finetune",
        "--model",
        copy,
        "--train",
        train_table,
        "--out",
        tmp_path / "out",
        "--head",
        head,
        *["finetune.batch_size=16"] * (head != "svm"),
    )
    shutil.rmtree(copy)
    test = write_csv(tmp_path / "test.csv", reviews(200, seed=3))
    assert json.loads(cli("evaluate", tmp_path / "out", test, "--json"))["accuracy"] > 0.95
    if head != "svm":
        cli("export", tmp_path / "out", "--out", tmp_path / "onnx")
        found, expected = (Classifier.load(tmp_path / name).probabilities(TEXTS) for name in ("onnx", "out"))
        assert found == pytest.approx(expected, abs=1e-5, nan_ok=True)


def test_the_papers_preset_drops_short_training_texts_but_labels_every_row(cli, corpus, tmp_path):
    cli("word2vec", corpus, "--out", tmp_path / "vectors", "--config", "paper", "word2vec.dimensions=8")
    long = [row for row in reviews(99, seed=1) if len(row[0]) > 12]
    train = write_csv(tmp_path / "train.csv", [*long, ("很好 good!!", "好评")])
    cli(
        "finetune",
        "--model",
        tmp_path / "vectors",
        "--train",
        train,
        "--dev",
        train,
        "--out",
        tmp_path / "out",
        "--head",
        "lstm",
    )
    facts = json.loads(cli("inspect", tmp_path / "out", "--json"))["data"]
    assert (facts["train_rows"], facts["dev_rows"]) == (len(long), len(long) + 1)
    assert all(
        result.label for result in Classifier.load(tmp_path / "out").predict(["good!!", "👍", "http://a.cn", "鑫"])
    )


@pytest.mark.parametrize("extra", [[], [(f"今天{number}号", "中评") for number in range(50)]], ids=["two", "three"])
def test_tfidf_is_scikit_learns_pipeline(cli, tmp_path, extra):
    rows, texts = reviews(200, seed=1) + extra, [text for text, _ in reviews(50, seed=3)] + ["昨天7号"]
    train = write_csv(tmp_path / "train.csv", rows)
    cli("finetune", "--model", "tfidf", "--train", train, "--dev", train, "--out", tmp_path / "out")
    cost = json.loads(cli("inspect", tmp_path / "out", "--json", "--verify"))["dev"]["C"]
    tfidf = TfidfVectorizer(analyzer="char", ngram_range=(1, 3), min_df=2, sublinear_tf=True)
    oracle = make_pipeline(tfidf, LinearSVC(C=cost, random_state=0)).fit(*zip(*rows, strict=True))
    assert [result.label for result in Classifier.load(tmp_path / "out").predict(texts)] == list(oracle.predict(texts))
    assert np.load(tmp_path / "out" / "seen.npy", allow_pickle=False).dtype == np.uint64


def test_mistakes(refusal, vectors, corpus, train_table, tmp_path):
    out = ["--out", tmp_path / "out"]
    assert "does not exist" in refusal("word2vec", corpus, *out, "--lexicon", tmp_path / "missing.txt")
    assert "min_count" in refusal("word2vec", corpus, *out, "word2vec.min_count=99999999")
    assert "--overwrite" in refusal("word2vec", corpus, "--out", vectors)
    assert "lstm or svm" in refusal("finetune", "--model", vectors, "--train", train_table, *out, "--head", "cls")
    assert "takes no --head" in refusal("finetune", "--model", "tfidf", "--train", train_table, *out, "--head", "cnn")
    assert not list(tmp_path.iterdir())
