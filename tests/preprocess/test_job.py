"""The Ray job, through the command."""

import json
import os
import re
import shutil
import signal
import subprocess
import time

import numpy as np
import psutil
import pytest
import webdataset

from cwsxlnet.files.folders import checksums
from cwsxlnet.preprocess.tokenizer import Tokenizer
from tests.preprocess.neural_ltp import save_neural_ltp
from tests.support import BIN, assert_loopback_only, run, write_csv


def test_stock_webdataset_reads_every_document(shards, corpus):
    vocabulary, documents = Tokenizer.of(shards).vocabulary, []
    for sample in webdataset.WebDataset(sorted(map(str, shards.glob("*.tar"))), shardshuffle=False).decode():
        assert sample["ids.npy"].shape == sample["tok_id.npy"].shape
        assert set(sample["documents.npy"]) <= set(sample["sentences.npy"])
        documents += (
            vocabulary.decode(ids.tolist()) for ids in np.split(sample["ids.npy"], sample["documents.npy"][1:])
        )
    assert sorted(documents) == sorted(f"{line}<eod>" for line in corpus.read_text("utf-8").splitlines())


def test_inspect(cli, shards, corpus):
    lines = corpus.read_text("utf-8").splitlines()
    facts = json.loads(cli("inspect", shards, "--json", "--verify"))
    assert facts["documents"] == {"read": len(lines), "kept": len(lines), "dropped": {}}
    assert facts["held_out"]["documents"] / len(lines) == pytest.approx(0.05, abs=0.015)
    assert facts["tokenizer"]["segmenter"] == "LTP perceptron"
    assert re.fullmatch(r".*⟦\S+⟧.* <sep> <cls>", facts["sample"])
    assert "unigram_entropy" in cli("inspect", shards)
    assert sorted(cli("inspect", shards, "--text").splitlines()) == sorted(lines)


def test_verify_names_a_damaged_shard(refusal, shards, tmp_path):
    shard = sorted(shutil.copytree(shards, tmp_path / "copy").glob("train-*.tar"))[1]
    shard.write_bytes(shard.read_bytes()[:-2000])
    assert shard.name in refusal("inspect", tmp_path / "copy", "--verify")


def test_a_killed_job_carries_on_to_the_same_bytes_with_another_worker_count(
    refusal, shards, corpus, shard_options, tmp_path
):
    out, partial = tmp_path / "out", tmp_path / ".out.partial"
    words = ["preprocess", corpus, "--out", out, "--workers", "1", *shard_options]
    with subprocess.Popen([BIN / "cwsxlnet", *words]) as job:
        while not list(partial.glob("work/*.survey.json")):
            assert job.poll() is None
            time.sleep(0.002)
        job.send_signal(signal.SIGSTOP)
        for process in [*psutil.Process(job.pid).children(recursive=True), job]:
            process.kill()
    assert "unfinished" in refusal("pretrain", "--data", out, "--out", tmp_path / "run")
    assert "Carrying on" in run(*words).stderr
    assert checksums(out) == checksums(shards)


def test_every_drop_is_counted_and_unreadable_records_are_kept(cli, shards, tmp_path):
    (tmp_path / "a.txt").write_text("房间干净。\n服务 很好\n房间干净。\n", "utf-8")
    lines = ['{"text": "ＷｉＦｉ很慢"}', '{"text": "WiFi很慢"}', "{oops", '{"text": " "}', '{"text": "新的鑫字"}']
    (tmp_path / "b.jsonl").write_text("\n".join(lines), "utf-8")
    test = write_csv(tmp_path / "test.csv", [("服务，很好！", 1)])
    words = ["preprocess", tmp_path / "a.txt", tmp_path / "*.jsonl", "--out", tmp_path / "out", "--tokenizer", shards]
    words += ["--exclude", test, "preprocess.held_out=0", "--workers", 1]

    said = run(*words, status=1).stderr
    assert re.fullmatch(r"Error: 1 of 8 records are unreadable.*b\.jsonl, line 3.*", said.splitlines()[-1])
    assert "Traceback" not in said
    run(*words, "preprocess.max_unreadable=0.2")
    facts = json.loads(cli("inspect", tmp_path / "out", "--json"))
    assert facts["documents"]["dropped"] == {"duplicate": 2, "empty": 1, "excluded": 1, "unreadable": 1}
    assert cli("inspect", tmp_path / "out", "--text").split() == ["房间干净。", "WiFi很慢", "新的鑫字"]
    assert facts["tokenizer"]["fingerprint"] == Tokenizer.of(shards).fingerprint
    saved = json.loads((tmp_path / "out" / "unreadable.jsonl").read_text("utf-8"))
    assert (saved["file"], saved["line"], saved["content"]) == (str(tmp_path / "b.jsonl"), 3, "{oops\n")


def test_the_papers_recipe_a_neural_segmenter_a_character_list_and_markers(cli, refusal, pretrained, tmp_path):
    (tmp_path / "list.txt").write_text("今\n天\n气\n龘\n", "utf-8")
    (tmp_path / "text.txt").write_text("今天天气真不错，房间很干净。" * 50, "utf-8")
    options = ["--segmenter", save_neural_ltp(tmp_path / "ltp"), "--characters", tmp_path / "list.txt", "--workers", 1]
    run("preprocess", tmp_path / "text.txt", "--out", tmp_path / "out", "--config", "paper", *options)
    vocabulary = Tokenizer.of(tmp_path / "out").vocabulary
    assert [len(vocabulary.encode(character)[0]) for character in "龘，房"] == [1, 1, 3]
    assert " ▁ " in cli("inspect", tmp_path / "out")
    assert "different tokenizers" in refusal(
        "pretrain", "--data", tmp_path / "out", "--init", pretrained, "--out", tmp_path / "run"
    )


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_ray_keeps_to_loopback_and_out_of_the_users_home(corpus, tmp_path):
    (tmp_path / "home").mkdir()
    command = ["cwsxlnet", "preprocess", corpus, "--out", tmp_path / "out", "--segmenter", "jieba", "--workers", 1]
    assert_loopback_only(tmp_path / "trace", *command, env=os.environ | {"HOME": str(tmp_path / "home")})
    assert not list((tmp_path / "home").iterdir())


def test_mistakes_are_refused_before_ray_starts(refusal, corpus, shards, tmp_path, monkeypatch):
    monkeypatch.setattr("cwsxlnet.preprocess.job.ray_workers", None)
    (tmp_path / "empty.txt").touch()
    (tmp_path / "blank.txt").write_text("\n \n")
    out = ["--out", tmp_path / "out", "--segmenter", "jieba"]
    assert "does not exist" in refusal("preprocess", tmp_path / "missing.txt", *out)
    assert "is empty" in refusal("preprocess", corpus, tmp_path / "empty.txt", *out)
    assert "no text" in refusal("preprocess", tmp_path / "blank.txt", *out)
    assert "tokenizer.markers?" in refusal("preprocess", corpus, *out, "tokenizer.marker=true")
    assert "--overwrite" in refusal("preprocess", corpus, "--out", shards)
    assert not (tmp_path / "out").exists()


def test_a_killed_actors_work_is_done_by_another(shards, corpus, shard_options, tmp_path):
    words = ["preprocess", corpus, "--out", tmp_path / "out", "--workers", "2", *shard_options]
    with subprocess.Popen([BIN / "cwsxlnet", *words], stderr=subprocess.PIPE, text=True) as job:
        while not list(tmp_path.glob(".out.partial/work/*.survey.json")):
            assert job.poll() is None
            time.sleep(0.002)
        job.send_signal(signal.SIGSTOP)
        for process in psutil.Process(job.pid).children(recursive=True):
            if process.name().startswith("ray::_Actor"):
                process.kill()
        job.send_signal(signal.SIGCONT)
        assert "A worker was lost" in job.communicate()[1]
    assert checksums(tmp_path / "out") == checksums(shards)


def test_changed_input_is_noticed(cli, tmp_path):
    words = ["preprocess", tmp_path / "in.jsonl", "--out", tmp_path / "out", "--segmenter", "jieba", "--workers", 1]
    (tmp_path / "in.jsonl").write_text('{"text": "房间很干净。"}\n{oops\n', "utf-8")
    run(*words, status=1)
    (tmp_path / "in.jsonl").write_text('{"text": "服务很周到。"}\n', "utf-8")
    assert "have changed" in run(*words).stderr
    assert cli("inspect", tmp_path / "out", "--text") == "服务很周到。\n"
    assert not (tmp_path / "out" / "unreadable.jsonl").exists()
