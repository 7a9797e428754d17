import csv
import json

import openpyxl
import pytest

from cwsxlnet import Classifier
from cwsxlnet.files.writers import write_xlsx
from tests.support import run, write_csv

ROWS = [
    ("007", "房间很干净。", "x"),
    ("2", "", "y"),
    ("3", '=1+1 "服务"\n很糟糕', "@z"),
    ("-4", "http://a.cn 很糟糕", ""),
]


@pytest.fixture
def table(tmp_path):
    return write_csv(tmp_path / "in.csv", ROWS, header=("id", "评论", "label"))


def test_standard_input_gives_a_line_for_each_line(classifier):
    texts = ["房间很干净。", "", "服务很糟糕。"]
    rows = list(map(json.loads, run("predict", classifier, "-", stdin="\n".join(texts) + "\n").stdout.splitlines()))
    assert [(row["text"], row["label"]) for row in rows] == list(zip(texts, ["好评", None, "差评"], strict=True))
    assert rows[0]["probability"] == pytest.approx(Classifier.load(classifier).predict(texts)[0].probability, abs=1e-5)


def test_other_columns_are_kept(cli, classifier, table):
    output = cli("predict", classifier, table)
    assert run("predict", classifier, stdin=table.read_text("utf-8")).stdout == output
    rows = list(map(json.loads, output.splitlines()))
    assert [(row["id"], row["text"], row["input_label"]) for row in rows] == ROWS


def test_many_rows_stay_in_order(cli, classifier, tmp_path):
    texts = [f"{number}房间" + "很干净" * (number % 7) for number in range(2500)]
    (tmp_path / "in.txt").write_text("\n".join(texts), "utf-8")
    assert [json.loads(line)["text"] for line in cli("predict", classifier, tmp_path / "in.txt").splitlines()] == texts


def test_an_interrupted_xlsx_leaves_no_temporary_file(tmp_path, monkeypatch):
    def rows():
        raise KeyboardInterrupt
        yield

    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with pytest.raises(KeyboardInterrupt):
        write_xlsx(rows(), tmp_path / "out.xlsx")
    assert [path.name for path in tmp_path.iterdir()] == ["out.xlsx"]


def test_in_xlsx_text_stays_text(cli, classifier, table, tmp_path):
    cli("predict", classifier, table, "--out", tmp_path / "out.xlsx")
    header, *rows = openpyxl.load_workbook(tmp_path / "out.xlsx").active.iter_rows()
    assert [cell.value for cell in header] == ["text", "label", "probability", "id", "input_label"]
    assert [(row[3].value, row[0].value or "", row[4].value or "") for row in rows] == ROWS
    assert rows[2][0].data_type == "s" and rows[0][2].data_type == "n" and rows[3][0].hyperlink is None


def test_csv_opens_in_excel_without_running_anything(cli, classifier, table, tmp_path):
    cli("predict", classifier, table, "--out", tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert (rows[2]["text"], rows[2]["input_label"]) == ("'" + ROWS[2][1], "'@z")
    assert (rows[1]["label"], rows[3]["id"]) == ("", "-4")


def test_a_failure_leaves_no_output_and_nothing_is_overwritten(refusal, classifier, table, tmp_path):
    (tmp_path / "long.txt").write_text("好" * 40_000, "utf-8")
    assert "--overwrite" in refusal("predict", classifier, tmp_path / "long.txt", "--out", table)
    assert "too long for Excel" in refusal("predict", classifier, tmp_path / "long.txt", "--out", tmp_path / "out.xlsx")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.csv", "long.txt"]
