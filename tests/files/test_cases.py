"""The files in tests/cases: every command's reader finds the same texts in each."""

import datetime
import json
import logging

import pytest

from cwsxlnet import UserError
from cwsxlnet.files.readers import ReadOptions
from cwsxlnet.files.readers.corpus import announce
from cwsxlnet.files.readers.labelled import read_entries, read_examples
from cwsxlnet.files.readers.lines import find_files
from cwsxlnet.preprocess.exclusion import excluded_keys, is_excluded
from cwsxlnet.sentiment.serving.labels import Labels
from cwsxlnet.sentiment.training.datasets import describe, read_dataset
from tests.files.test_corpus import read
from tests.files.test_tables import pairs, texts
from tests.support import ROOT

CASES = ROOT / "tests" / "cases"
ALL = (CASES / "corpus24.txt").read_text("utf-8").split()
TWELVE = ALL[:12]

# The good class and the bad, and the options that training needs.
LABELLED = {
    "text_tab_label.txt": ("1", "0", {}),
    "headed_table.txt": ("positive", "negative", {}),
    "stance.txt": ("FAVOR", "AGAINST", {"label_column": "stance"}),
    "doccano.csv": ("正面", "负面", {}),
    "array_indented.txt": ("happy", "angry", {}),
    "array_label_studio.json": ("Positive", "Negative", {}),
    "review_folder": ("pos", "neg", {}),
    "review_labelled.txt": ("1", "0", {}),
    "dict_lines": ("pos", "neg", {}),
    "classlabel_train.parquet": ("positive", "negative", {}),
    "fasttext.txt": ("positive", "negative", {}),
    "bang_separated.txt": (
        "news_praise",
        "news_complaint",
        {"delimiter": "_!_", "text_columns": ("4",), "label_column": "3"},
    ),
    "odd_separator.txt": ("力荐", "很差", {"delimiter": "$^&"}),
    "dotted_names": ("positive", "negative", {}),
    "xls_folder": ("pos", "neg", {}),
}
UNLABELLED = ["unknown_header.csv", "array_corpus.json", "weibo.csv", "doccano.jsonl", "classlabel_test.parquet"]


@pytest.mark.parametrize("name", LABELLED)
def test_training_finds_the_twelve_and_their_classes(name):
    good, bad, options = LABELLED[name]
    assert sorted(pairs(CASES / name, **options)) == sorted(zip(TWELVE, [good, bad] * 6, strict=True))
    is_settled = good not in ("happy", "news_praise")
    assert Labels.of(read_examples(CASES / name, ReadOptions(**options))).positive == (good if is_settled else None)


@pytest.mark.parametrize("name", [*LABELLED, *UNLABELLED])
def test_every_other_command_finds_them_without_options(name):
    assert sorted(texts(CASES / name)) == sorted(TWELVE)
    assert sorted(text for file in find_files([str(CASES / name)]) for text in read(file)) == sorted(TWELVE)
    keys = excluded_keys([CASES / name], ReadOptions())
    assert [text for text in ALL if is_excluded(text, keys)] == TWELVE


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("stance.txt", r"2 \(TARGET\).*4 \(STANCE\).*--label-column"),
        ("classlabel_test.parquet", "has no labels"),
        ("qa.json", r"3 \(title\).*5 \(answer\).*--text-column"),
        ("paragraphs.jsonl", r"6 \(段落\).*--text-column"),
    ],
)
def test_what_is_unclear_is_asked(name, message):
    with pytest.raises(UserError, match=message):
        pairs(CASES / name)


@pytest.mark.parametrize(
    ("name", "rows", "named"),
    [("blank_labels.csv", 11, "line 9"), ("gbk_folder", 11, "neg.3.txt"), ("doccano.jsonl", 10, "line 11")],
)
def test_bad_rows_are_named_and_can_be_left_out(caplog, name, rows, named):
    with pytest.raises(UserError, match=f"{named}.*--skip-bad-rows"):
        pairs(CASES / name)
    found = [text.strip() for text, _ in pairs(CASES / name, skip_bad_rows=True)]
    assert len(found) == rows and set(found) < set(TWELVE) and named in caplog.text


def test_big5():
    found = pairs(CASES / "big5.csv")
    assert len(found) == 12 and found[0] == ("房間很乾淨，早餐也豐盛", "1")


def test_a_comma_in_the_last_column_needs_no_quotes():
    found = texts(CASES / "unquoted_last_column.txt")
    assert found[4] == "台灯光线柔和,看书不累眼" and [text.replace(",", "，") for text in found] == TWELVE
    assert [label for _, label in pairs(CASES / "unquoted_last_column.txt")] == ["1", "0"] * 6


def test_a_placeholder_is_reported_and_kept_out_of_dev():
    dataset = read_dataset([CASES / "placeholders.csv"], [], [], ReadOptions(), dev_share=0.1)
    assert {example.text for example in dataset.dev} < set(TWELVE)
    facts = describe(dataset)
    assert (facts["duplicate_rows"], facts["texts_with_conflicting_labels"]) == (5, 1)


def test_corpora():
    assert read(CASES / "stray_blanks.txt") == ALL
    assert read(CASES / "segmented.txt") == (CASES / "segmented.txt").read_text("utf-8").replace(" ", "").split()
    two_lines = ["\n".join(TWELVE[start : start + 2]) for start in range(0, 12, 2)]
    assert read(CASES / "paragraphs.jsonl", text_columns=("段落",)) == two_lines
    questions = map(json.loads, (CASES / "qa.json").read_text("utf-8").splitlines())
    expected = [f"{question['title']}\n{question['answer']}" for question in questions]
    assert read(CASES / "qa.json", text_columns=("title", "answer")) == expected


def test_cells_are_as_the_user_saw_them():
    entries = list(read_entries(CASES / "orders.xlsx", ReadOptions()))
    assert [(entry.sheet, entry.line) for entry in entries] == [("评论", line) for line in range(2, 8)]
    assert [dict(entry.others)["店铺"] for entry in entries] == ["A店"] * 3 + ["B店"] * 3
    first = dict(entries[0].others)
    assert [first[name] for name in ("date", "dur", "zip", "pct")] == [
        datetime.date(2024, 3, 1),
        "36:00:00",
        "000123",
        "12.5%",
    ]


def test_a_formula_without_a_value_is_named():
    with pytest.raises(UserError, match="cell D4"):
        texts(CASES / "uncached_formula.xlsx")
    assert texts(CASES / "uncached_formula.xlsx", text_columns=("body_raw",)) == ["很干净"] * 4


def test_nanoseconds():
    first, second = read_entries(CASES / "nanoseconds.parquet", ReadOptions())
    assert (first.text, second.text) == ("很好", "很差")
    assert dict(first.others)["ts"] == datetime.datetime(2023, 11, 14, 22, 13, 20, 123456, datetime.UTC)


def test_each_way_of_reading_is_said_once(caplog):
    caplog.set_level(logging.INFO, "cwsxlnet")
    files = find_files([str(CASES / "gbk_folder" / "pos"), str(CASES / "text_tab_label.txt")])
    announce(files, ReadOptions())
    for file in files:
        read(file)
    texts(CASES / "gbk_folder" / "pos")
    assert [message.replace(f"{CASES}/", "") for message in caplog.messages] == [
        "Reading gbk_folder/pos/pos.0.txt and 5 more as plain text, in GB18030; a document a line.",
        "Reading text_tab_label.txt as a table with tabs, in UTF-8; no header; text: column 1.",
        "Reading gbk_folder/pos/pos.0.txt as plain text, in GB18030; a text a line.",
    ]
