"""The files of `tests/cases` through the commands. `tests/files` asks more of the readers themselves."""

import json

import pytest

from cwsxlnet import api
from tests.support import ROOT, reviews, run, write_csv

CASES = ROOT / "tests" / "cases"
THE_24 = (CASES / "corpus24.txt").read_text("utf-8").splitlines()
THE_12 = THE_24[:12]


@pytest.fixture(autouse=True)
def among_the_cases(monkeypatch):
    monkeypatch.chdir(CASES)


@pytest.mark.parametrize(
    ("words", "rows", "labels", "positive"),
    [
        ("train24.csv --exclude text_tab_label.txt", 12, "0 1", "1"),
        ("big5.csv", 12, "0 1", "1"),
        ("stance.txt --label-column STANCE", 12, "AGAINST FAVOR", "FAVOR"),
        ("doccano.csv", 12, "负面 正面", "正面"),
        ("doccano.jsonl --skip-bad-rows", 10, "负面 正面", "正面"),
        ("array_indented.txt", 12, "angry happy", ...),
        ("array_label_studio.json", 12, "Negative Positive", "Positive"),
        ("review_folder", 12, "neg pos", "pos"),
        ("review_labelled.txt", 12, "0 1", "1"),
        ("dict_lines", 12, "neg pos", "pos"),
        ("classlabel_train.parquet", 12, "negative positive", "positive"),
        ("fasttext.txt", 12, "negative positive", "positive"),
        ("bang_separated.txt --delimiter _!_ --text-column 4 --label-column 3", 12, "news_complaint news_praise", ...),
        ("odd_separator.txt --delimiter $^&", 12, "很差 力荐", ...),
        ("unquoted_last_column.txt", 12, "0 1", "1"),
        ("blank_labels.csv --skip-bad-rows", 11, "-1 1", "1"),
        ("gbk_folder --skip-bad-rows", 11, "neg pos", "pos"),
        ("dotted_names", 12, "negative positive", "positive"),
        ("xls_folder", 12, "neg pos", "pos"),
    ],
)
def test_finetune(cli, tmp_path, words, rows, labels, positive):
    cli("finetune", "--model", "tfidf", "--train", *words.split(), "--out", tmp_path / "out")
    facts = api.inspect(tmp_path / "out").facts
    assert facts["data"]["train_rows"] + facts["data"]["dev_rows"] == rows
    assert set(facts["labels"]) == set(labels.split()) and positive in (facts["positive"], ...)


@pytest.mark.parametrize(
    "name",
    "text_tab_label.txt array_indented.txt review_folder review_labelled.txt dict_lines unknown_header.csv "
    "weibo.csv fasttext.txt".split(),
)
def test_predict(cli, baseline, name):
    assert sorted(json.loads(line)["text"] for line in cli("predict", baseline, name).splitlines()) == sorted(THE_12)


def test_what_is_refused(cli, refusal, baseline, tmp_path):
    assert "--skip-bad-rows" in refusal(
        "finetune", "--model", "tfidf", "--train", "gbk_folder", "--out", tmp_path / "a"
    )
    for name, message in ("stance.txt", "--label-column"), ("doccano.jsonl", "line 11: the label is missing"):
        assert message in refusal("finetune", "--model", "tfidf", "--train", name, "--out", tmp_path / "a")
    assert "has no labels" in refusal("evaluate", baseline, "classlabel_test.parquet")
    assert "D4" in refusal("predict", baseline, "uncached_formula.xlsx")
    assert len(cli("predict", baseline, "nanoseconds.parquet").splitlines()) == 2


def test_preprocess_reads_every_form_as_the_same_texts_and_excludes_them(tmp_path):
    twelves = ["text_tab_label.txt", "headed_table.txt", "array_indented.txt", "review_folder", "dict_lines"]
    options = ["--segmenter", "jieba", "--workers", 1, "--exclude", "text_tab_label.txt", "preprocess.held_out=0"]
    log = run("preprocess", *twelves, "stray_blanks.txt", "--out", tmp_path / "out", *options).stderr
    assert list(api.documents(tmp_path / "out")) == THE_24[12:]
    assert api.inspect(tmp_path / "out").facts["documents"]["dropped"] == {"excluded": 12 * 6}
    assert log.count("Reading headed_table.txt as") == 1


def test_a_classifier_remembers_its_columns(cli, tmp_path):
    rows = [(text, "差评" if number % 3 else "好评", label) for number, (text, label) in enumerate(reviews(200, 1))]
    table = write_csv(tmp_path / "train.csv", rows, header=("text", "label", "物流"))
    cli("finetune", "--model", "tfidf", "--train", table, "--label-column", "物流", "--out", tmp_path / "out")
    assert json.loads(cli("evaluate", tmp_path / "out", table, "--json"))["accuracy"] == 1


def test_two_classes_whose_names_settle_nothing_are_both_reported(cli, tmp_path):
    table = write_csv(tmp_path / "train.csv", [(text, "甲乙"[label == "好评"]) for text, label in reviews(60, 1)])
    cli("finetune", "--model", "tfidf", "--train", table, "--out", tmp_path / "out")
    scores = json.loads(cli("evaluate", tmp_path / "out", table, "--json"))
    assert scores["positive"] is None and set(scores["classes"]) == {"甲", "乙"}
    assert {"甲", "乙"} <= set(cli("evaluate", tmp_path / "out", table).split())
