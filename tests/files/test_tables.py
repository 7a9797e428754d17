"""Tables as people really save them give the same rows as a clean file, or a message."""

import csv
import gzip
import io
import json
import re
import zipfile

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cwsxlnet import UserError
from cwsxlnet.files.readers import ReadOptions
from cwsxlnet.files.readers.labelled import read_entries, read_examples

ROWS = [
    ("房间很干净, 服务好", "1"),
    ('他说"太吵了"; 不推荐', "0"),
    ("第一行\n第二行，还行", "1"),
    ('"豪华"房又小又旧', "0"),
    ("早餐丰富😀", "1"),
    ("内容", "0"),
]
FLIPPED = [row[::-1] for row in ROWS]
HEADER = ("text", "label")


def as_csv(rows, delimiter=",", newline="\n", **options):
    csv.writer(text := io.StringIO(), delimiter=delimiter, lineterminator=newline, **options).writerows(rows)
    return text.getvalue()


def save(folder, name, contents, encoding="utf-8"):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(contents if isinstance(contents, bytes) else contents.encode(encoding))
    return folder / name


def as_xlsx(*sheets):
    book = openpyxl.Workbook()
    for number, rows in enumerate(sheets):
        sheet = book.create_sheet() if number else book.active
        for row in rows:
            sheet.append(row)
    book.save(contents := io.BytesIO())
    return contents.getvalue()


def pairs(path, **options):
    return [example[:2] for example in read_examples(path, ReadOptions(**options))]


def texts(path, **options):
    return [entry.text for entry in read_entries(str(path), ReadOptions(**options))]


LAYOUTS = {
    "clean": [HEADER, *ROWS],
    "label first": [HEADER[::-1], *FLIPPED],
    "no header": ROWS,
    "no header, label first": FLIPPED,
    "letter case": [(" Review Text ", "LABEL"), *ROWS],
    "Chinese header": [("评论内容", "情感"), *ROWS],
    "unknown header": [("顾客怎么说", "打分"), *ROWS],
    "title": [("酒店评论导出",), ("2023年7月",), (), HEADER, *ROWS],
    "padded title": [("评论", ""), ("", ""), HEADER, *ROWS],
    "title of two cells": [("导出时间", "2023-07-01"), HEADER, *ROWS],
    "title without header": [("酒店评论导出",), *ROWS],
    "empty rows": [(), HEADER, *ROWS[:2], (), ("", ""), *ROWS[2:], ()],
    "joined files": [HEADER, *ROWS[:3], HEADER, *ROWS[3:]],
    "index": [("", *HEADER), *((number, *row) for number, row in enumerate(ROWS))],
    "index without header": [(number, *row) for number, row in enumerate(ROWS)],
    "more columns": [("id", "城市", *HEADER, ""), *((7, "北京", *row, "") for row in ROWS)],
    "float labels": [HEADER, *((text, float(label)) for text, label in ROWS)],
    "padded labels": [HEADER, *((text, f" {label} ") for text, label in ROWS)],
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("form", ["comma.csv", "semicolon.csv", "tab.csv", "tab.tsv", "tab.txt", "sheet.xlsx"])
def test_layouts(tmp_path, layout, form):
    delimiter = {"comma": ",", "semicolon": ";", "tab": "\t"}.get(form.split(".")[0])
    contents = as_csv(LAYOUTS[layout], delimiter) if delimiter else as_xlsx([("说明",)], LAYOUTS[layout], [])
    assert pairs(save(tmp_path, form, contents)) == ROWS


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "gb18030", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("copies", [1, 3000])
def test_encodings_and_line_endings(tmp_path, encoding, newline, copies):
    assert pairs(save(tmp_path, "a.csv", as_csv([HEADER, *ROWS * copies], newline=newline), encoding)) == ROWS * copies


def test_another_encoding_can_be_named(tmp_path):
    path = save(tmp_path, "a.csv", "評論,標籤\n房間很乾淨,1\n", "big5")
    assert pairs(path, encoding="big5") == [("房間很乾淨", "1")]
    with pytest.raises(UserError, match="not a known text encoding"):
        pairs(path, encoding="big6")


def test_typed_formats(tmp_path):
    records = [{"id": 5, "Text": text, "label": int(label)} for text, label in ROWS]
    lines = "\n\n".join(map(json.dumps, records))
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), tmp_path / "a.parquet")
    for path in (
        tmp_path / "a.parquet",
        save(tmp_path, "a.jsonl", lines),
        save(tmp_path, "A.JSON.gz", gzip.compress(lines.encode())),
    ):
        assert pairs(path) == ROWS


def test_a_tsv_that_never_quotes_loses_no_row(tmp_path):
    rows = [("1", '"开头有引号'), ("0", "普通"), ("1", '结尾有引号"'), ("0", '"豪华"房'), ("1", '"最后一行')]
    path = save(tmp_path, "a.tsv", "label\ttext_a\n" + "".join(f"{label}\t{text}\n" for label, text in rows))
    assert pairs(path) == [row[::-1] for row in rows]


@given(
    st.lists(st.text('好差,;" \n', min_size=1).map("很{}".format), min_size=1, max_size=6),
    st.sampled_from(",;\t"),
    st.booleans(),
)
def test_whatever_the_csv_module_writes_is_read_back(tmp_path, texts, delimiter, quote_all):
    rows = [(text, str(number % 2)) for number, text in enumerate(texts)]
    contents = as_csv([HEADER, *rows], delimiter, quoting=csv.QUOTE_ALL if quote_all else csv.QUOTE_MINIMAL)
    assert pairs(save(tmp_path, "a.csv", contents)) == rows


def test_a_file_or_a_folder_for_each_class(tmp_path):
    save(tmp_path, "lines/neg.txt", "太吵\n很旧\n", "gb18030")
    save(tmp_path, "lines/pos.csv", "评论\n很好\n")
    save(tmp_path, "lines/.DS_Store", b"\0\xff")
    assert pairs(tmp_path / "lines") == [("太吵", "neg"), ("很旧", "neg"), ("很好", "pos")]
    save(tmp_path, "files/差评/1.txt", "太吵\n很旧")
    save(tmp_path, "files/好评/1.txt", "很好")
    assert pairs(tmp_path / "files") == [("很好", "好评"), ("太吵\n很旧", "差评")]


def test_a_folder_of_splits_is_not_taken_for_classes(tmp_path):
    for name in "train.csv", "test.csv":
        save(tmp_path, name, as_csv([HEADER, *ROWS]))
    with pytest.raises(UserError, match="labels of its own"):
        pairs(tmp_path)


def test_unclear_columns_are_named_and_can_be_chosen(tmp_path):
    rows = [(f"标题{number}", text, label, "5") for number, (text, label) in enumerate(ROWS)]
    path = save(tmp_path, "a.csv", as_csv([("题目", "感想", "结论", "星级"), *rows]))
    with pytest.raises(UserError, match=r"2 \(感想\).*--text-column"):
        pairs(path)
    with pytest.raises(UserError, match=r"3 \(结论\).*--label-column"):
        pairs(path, text_columns=("感想",))
    with pytest.raises(UserError, match="no column 心得"):
        pairs(path, text_columns=("心得",))
    assert pairs(path, text_columns=("感想",), label_column="3") == ROWS


@pytest.mark.parametrize(
    ("name", "contents", "expected"),
    [
        ("a.txt", "好,很好\n\n差,很差\n", ["好,很好", "", "差,很差"]),
        ("a.txt", "id\t评论\n1\t很好\n", ["很好"]),
        ("a.csv", "text\n好,很好\n\n差,很差\n\n", ["好,很好", "", "差,很差"]),
        ("a.csv", '很好\n"差,很差"\n一般\n', ["很好", "差,很差", "一般"]),
        ("a.csv", "1,\n2,很好\n3,很差\n", ["", "很好", "很差"]),
        ("a.csv", "id,text\n1,很好\n2,\n", ["很好", ""]),
        ("a.jsonl", '{"text": "好"}\n{"text": null}\n{"id": 3, "text": 666}\n', ["好", "", "666"]),
    ],
)
def test_prediction_input_keeps_empty_texts(tmp_path, name, contents, expected):
    assert texts(save(tmp_path, name, contents)) == expected


@pytest.mark.parametrize(
    ("name", "contents", "message"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv", "\n\n", "is empty"),
        ("a.csv", "text,label\n", "no rows"),
        ("a.csv", "text\n很好\n", "one column"),
        ("a.csv", "text,label\n好,1\n差,\n", "line 3: the label is missing"),
        ("a.csv", "label,text\n1,好\n1,好\n0,差,很差\n", "line 4: it has 3 cells"),
        ("a.csv", 'label,text\n1,好\n1,好\n0,"差\n1,好\n', "line 4: a quoted text"),
        ("a.csv", b"\x89PNG\r\n\x1a\n\xff\xff\x00", "--encoding"),
        ("a.jsonl", '{"text": "好", "label": 1}\n{"text": "差"', "line 2: not JSON Lines"),
        ("a.jsonl", '{"text": ' + "[" * 100_000, "nested too deeply"),
        ("a.jsonl", '{"text": "好", "label": NaN}', "line 1: the label is missing"),
        ("a.json", '[{"text": "好", "label": 1}, {"te', "cut short"),
        ("a.json", '[{"text": ' + "[" * 100_000, "nested too deeply"),
        ("a.jsonl", '[{"text": "好"}]\n[{"text": "差"}]', "several JSON arrays"),
        ("a.xls", "<html><table><tr><td>好</td></tr></table></html>", "Save it as .xlsx"),
        ("a.jsonl", '{"text": ["好"], "label": 1}', "not a string"),
        ("a.xlsx", as_xlsx([HEADER, *ROWS])[:-99], "not a readable xlsx"),
        ("a.xls", b"\xd0\xcf\x11\xe0", "Save it as .xlsx"),
        ("a.parquet", b"PAR1", "not a readable Parquet"),
        ("a.zip", b"PK", "Unpack it first"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_tables_name_the_cause(tmp_path, name, contents, message):
    with pytest.raises(UserError, match=re.escape(message)):
        pairs(save(tmp_path, name, contents))


@pytest.mark.parametrize(
    ("strings", "message"),
    [
        (b" " * 2**27, "unpacks to over"),
        (b'<!DOCTYPE a [<!ENTITY b "c">]><sst><si><t>&b;</t></si></sst>', "not a readable"),
    ],
    ids=["too large", "entities"],
)
def test_an_xlsx_that_would_fill_memory_is_refused(tmp_path, strings, message):
    with (
        zipfile.ZipFile(io.BytesIO(as_xlsx(ROWS))) as source,
        zipfile.ZipFile(tmp_path / "a.xlsx", "w", zipfile.ZIP_DEFLATED) as out,
    ):
        for name in source.namelist():
            out.writestr(name, strings if name.endswith("sheet1.xml") else source.read(name))
    with pytest.raises(UserError, match=message):
        pairs(tmp_path / "a.xlsx")
