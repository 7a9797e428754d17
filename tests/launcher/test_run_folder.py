"""What a job does to a run folder before its first step. None of this needs DeepSpeed."""

import json
import shutil

import pytest

from cwsxlnet import UserError
from cwsxlnet.files.folders import checksums
from cwsxlnet.files.saved import Saved
from cwsxlnet.launcher.lifecycle import run_rank
from cwsxlnet.launcher.run_folder import checkpoint_folders, how_to_start, prepare, read_metrics
from tests.launcher.support import NOISY, arguments, request


@pytest.fixture
def out(noisy, tmp_path):
    return shutil.copytree(noisy, tmp_path / "run")


def start_again(shards, out, *more):
    plan = request(shards, out, *NOISY, *more).plan()
    assert how_to_start(plan, overwrite=True) == "new"
    prepare(plan, "new")
    return plan


def test_starting_again_removes_our_files_and_no_others(shards, out):
    shutil.copytree(out / "checkpoints" / "step-00000003", out / "checkpoints" / "step-00000003-best")
    (out / "tensorboard" / "events.out.tfevents.1.another-program").write_text("mine")
    for folder in ".", "checkpoints", "checkpoints/step-00000006", "checkpoints/step-00000006/model/tokenizer":
        (out / folder / "notes.txt").write_text("mine")
    theirs = ("notes.txt", "-best/", "another-program")
    kept = {name: digest for name, digest in checksums(out).items() if any(part in name for part in theirs)}
    kept |= {f"model/{name}": digest for name, digest in checksums(out / "model").items()}

    start_again(shards, out)
    left = checksums(out)
    del left["manifest.json"], left["metrics.jsonl"]
    assert left == kept and not checkpoint_folders(out)


def test_a_checkpoint_that_cannot_list_its_files_or_is_a_link_is_set_aside(shards, out, tmp_path):
    (out / "checkpoints" / "step-00000003" / "manifest.json").write_text("{")
    elsewhere = (out / "checkpoints" / "step-00000006").rename(tmp_path / "elsewhere")
    (out / "checkpoints" / "step-00000006").symlink_to(elsewhere)
    before = checksums(out / "checkpoints" / "step-00000003"), checksums(elsewhere)
    prepare(request(shards, out, *NOISY).plan(), "new")
    assert (checksums(out / "checkpoints" / "unused-1-step-00000003"), checksums(elsewhere)) == before
    assert not checkpoint_folders(out)


def test_a_checkpoints_damaged_manifest_does_not_stop_a_resume(shards, out):
    shutil.rmtree(out / "model")
    (out / "checkpoints" / "step-00000008" / "manifest.json").write_text("{")
    assert how_to_start(request(shards, out, *NOISY).plan(), overwrite=False) == "resume"


@pytest.mark.parametrize("more", [[], ["train.seed=1"]])
def test_the_old_model_stays_but_never_passes_for_the_result_of_a_new_attempt(shards, out, more):
    plan = start_again(shards, out, *more)
    assert [how_to_start(plan, overwrite) for overwrite in (False, True)] == ["new", "new"]  # it has saved nothing yet
    assert Saved.model(out / "model").file().exists()
    with pytest.raises(UserError, match="has not finished"):
        Saved.model(out)
    with pytest.raises(UserError, match="pass --overwrite"):
        how_to_start(request(shards, out, *NOISY, "train.seed=2").plan(), overwrite=False)


def test_a_run_whose_checkpoints_were_deleted_is_not_extended_from_nothing(shards, out):
    shutil.rmtree(out / "checkpoints")
    with pytest.raises(UserError, match="no checkpoint to carry on from"):
        how_to_start(request(shards, out, *NOISY, "train.steps=9").plan(), overwrite=False)


def test_a_users_folder_named_model_is_refused_at_the_start(refusal, shards, out):
    shutil.rmtree(out / "model")
    (out / "model").mkdir()
    (out / "model" / "weights.safetensors").write_text("mine")
    assert "is not a model" in refusal(*arguments(shards, out, *NOISY, "--overwrite"))


@pytest.mark.parametrize("linked", [False, True])
def test_the_run_may_not_be_or_hold_an_input(refusal, shards, out, tmp_path, linked):
    inside = shutil.copytree(shards, out / "shards")
    (out / "settings.yaml").write_text("preset: tiny")
    before, named = checksums(out), out
    if linked:
        (named := tmp_path / "link").symlink_to(out)
    for data, more in [
        (inside, ["--config", "tiny"]),
        (shards, ["--config", out / "settings.yaml"]),
        (shards, ["--init", out]),
        (shards, ["--init", out / "checkpoints" / "step-00000003"]),
    ]:
        assert "the input" in refusal("pretrain", "--data", data, "--out", named, "--overwrite", *more)
    assert "is the input" in refusal(*arguments(inside, named / "shards", "--overwrite"))
    assert checksums(out) == before


def test_a_rank_checks_again_once_it_holds_the_lock(shards, out):
    with pytest.raises(UserError, match="holds the input"):
        run_rank(request(shutil.copytree(shards, out / "shards"), out, overwrite=True))


def test_only_whole_lines_of_metrics_are_read(tmp_path):
    whole = [json.dumps({"step": step}).encode() + b"\n" for step in (1, 2)]
    damage = [bytes(7), b'{"step": 3, "lo\0\0ss": 1}\n', b"\xff\xfe}\n", b"[1]\n", b'{"loss": 1}\n', b'{"step": 4']
    (tmp_path / "metrics.jsonl").write_bytes(b"".join([whole[0], damage[0], whole[1], *damage[1:]]))
    assert read_metrics(tmp_path) == [{"step": 1}, {"step": 2}]
