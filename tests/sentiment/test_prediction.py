import csv
import json
import resource
import select
import signal
import subprocess

import openpyxl
import pytest

from cwsxlnet import Classifier
from cwsxlnet.files.writers import write_xlsx
from tests.support import BIN, ROOT, run, write_csv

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
    assert not list(tmp_path.iterdir())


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


def test_a_workbooks_other_columns_look_as_they_did(cli, baseline, tmp_path):
    cli("predict", baseline, ROOT / "tests" / "cases" / "orders.xlsx", "--out", tmp_path / "out.xlsx")
    before = openpyxl.load_workbook(ROOT / "tests" / "cases" / "orders.xlsx", data_only=True).active
    after = openpyxl.load_workbook(tmp_path / "out.xlsx").active

    def looks(cells):
        return [(c.value, c.number_format, c.hyperlink and c.hyperlink.target) for c in cells if c.value is not None]

    for old, new in zip(before.iter_rows(min_row=2), after.iter_rows(min_row=2), strict=True):
        assert looks(new[4:]) == looks(old[2:]) and (new[0].value, new[0].data_type) == (old[1].value, "s")
    shops = [before.cell(top, 1).value for top in (2, 2, 2, 5, 5, 5)]
    assert [cell.value for cell in after["D"][1:7]] == shops


@pytest.mark.parametrize("suffix", ["xlsx", "csv"])
@pytest.mark.parametrize("rows", [3, 3000])
def test_a_disk_that_fills_gets_one_message(baseline, tmp_path, rows, suffix):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (64, 64))

    texts, out = "房间很干净。\n" * rows, tmp_path / f"out.{suffix}"
    done = run("predict", baseline, "--out", out, stdin=texts, status=1, preexec_fn=small_disk)
    assert done.stderr.splitlines()[-1].startswith("Error: ") and "Traceback" not in done.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("form", [str, lambda text: json.dumps({"text": text})], ids=["lines", "JSON Lines"])
def test_a_program_can_wait_for_each_answer(baseline, form):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([BIN / "cwsxlnet", "predict", baseline], encoding="utf-8", **pipes) as job:
        for text, label in ("房间很干净。", "好评"), ("服务很糟糕。", "差评"), ("早餐真不错！", "好评"):
            print(form(text), file=job.stdin, flush=True)
            assert select.select([job.stdout], [], [], 120)[0]
            assert json.loads(job.stdout.readline())["label"] == label
        job.send_signal(signal.SIGINT)  # while it waits for more
        assert job.wait() == 130 and "Fatal" not in job.stderr.read()


def test_process_substitution(baseline, table):
    script = 'exec "$0" predict "$1" <(cat "$2")'
    output = subprocess.check_output(["bash", "-c", script, BIN / "cwsxlnet", baseline, table], encoding="utf-8")
    assert [json.loads(line)["text"] for line in output.splitlines()] == [text for _, text, _ in ROWS]


def test_the_rows_of_a_folder_name_their_files(cli, baseline, tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.txt").write_text("房间很干净。\n", "utf-8")
    rows = map(json.loads, cli("predict", baseline, tmp_path).splitlines())
    assert [row["file"] for row in rows] == [str(tmp_path / "a.txt"), str(tmp_path / "b.txt")]
