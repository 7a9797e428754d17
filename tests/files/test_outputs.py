"""We delete only what we wrote: the guards themselves."""

import os
import stat
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cwsxlnet import UserError
from cwsxlnet.files.folders import checksums, read_manifest, write_manifest
from cwsxlnet.files.outputs import Inputs, OutputFile, OutputFolder


def build(out, contents="new", name="weights", during=lambda: None, **options):
    with OutputFolder(out, "segmenter", **options).building() as folder:
        (folder / name).write_text(contents)
        write_manifest(folder, "segmenter", files=checksums(folder))
        during()


def write(out, contents="new", during=lambda: None, **options):
    with OutputFile(out, **options).writing() as partial:
        partial.write_text(contents)
        during()


def texts(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != "manifest.json")
    return {path.relative_to(folder).as_posix(): path.read_text() for path in files}


def interrupt():
    raise KeyboardInterrupt


@pytest.fixture
def out(tmp_path):
    build(tmp_path / "out", "old")
    return tmp_path / "out"


def test_a_failed_build_leaves_the_old_folder_and_nothing_else(out):
    with pytest.raises(KeyboardInterrupt):
        build(out, overwrite=True, during=interrupt)
    assert texts(out.parent) == {"out/weights": "old"}


@pytest.mark.parametrize("make", [build, write])
def test_two_jobs_cannot_write_one_output(make, tmp_path):
    def second():
        with pytest.raises(UserError, match="Another job"):
            make(tmp_path / "out", "second", overwrite=True)

    make(tmp_path / "out", "first", during=second)
    assert list(texts(tmp_path).values()) == ["first"]


def test_overwriting_must_be_asked_for_and_never_takes_another_kind_of_folder(out):
    with pytest.raises(UserError, match="--overwrite"):
        build(out)
    for other in out, out.parent:
        with pytest.raises(UserError, match="is not a classifier"):
            OutputFolder(other, "classifier", overwrite=True)


def test_a_users_files_move_into_the_new_folder(out):
    (out / "notes").mkdir()
    (out / "empty").mkdir()
    (out / "notes" / "why.txt").write_text("mine")
    (out / "link").symlink_to("notes")
    build(out, name="graph", overwrite=True)
    assert texts(out.parent) == {"out/graph": "new", "out/notes/why.txt": "mine"}
    assert (out / "empty").is_dir() and (out / "link").is_symlink()


def test_a_users_file_keeps_a_name_that_we_want(out):
    (out / "graph").write_text("mine")
    with pytest.raises(UserError, match=r"graph was not written by CWSXLNet.*result is in .*out-new1"):
        build(out, name="graph", overwrite=True)
    assert texts(out.parent) == {"out/graph": "mine", "out/weights": "old", "out-new1/graph": "new"}


def test_what_appears_during_the_job_stays_and_so_does_the_result(tmp_path):
    def folder_appears():
        (tmp_path / "out").mkdir()
        (tmp_path / "out" / "thesis").write_text("mine")

    with pytest.raises(UserError, match="out-new1"):
        build(tmp_path / "out", during=folder_appears, overwrite=True)
    with pytest.raises(UserError, match=r"a-new1\.csv"):
        write(tmp_path / "a.csv", during=lambda: (tmp_path / "a.csv").write_text("mine"))
    assert texts(tmp_path) == {"out/thesis": "mine", "out-new1/weights": "new", "a.csv": "mine", "a-new1.csv": "new"}


@pytest.mark.parametrize("renames", [1, 2])
def test_a_job_killed_in_the_swap_loses_nothing(out, monkeypatch, renames):
    (out / "notes").write_text("mine")
    rename, done = Path.rename, []

    def rename_and_die(source, target):
        done.append(rename(source, target))
        if len(done) == renames:
            interrupt()

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "rename", rename_and_die)
        build(out, overwrite=True)
    build(out, "newer", overwrite=True)
    assert texts(out.parent) == {"out/weights": "newer", "out/notes": "mine"}


@pytest.mark.parametrize(("make", "mode"), [(build, 0o750), (write, 0o600), (write, 0o664)])
def test_permissions_and_links_stay(make, mode, tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    make(target, "old")
    target.chmod(mode)
    link.symlink_to(target)

    def is_private_meanwhile():
        (hidden,) = tmp_path.glob(".target.[pd]*")
        assert not hidden.stat().st_mode & 0o077

    make(link, "new", overwrite=True, during=is_private_meanwhile)
    assert (
        link.is_symlink() and stat.S_IMODE(target.stat().st_mode) == mode and set(texts(tmp_path).values()) == {"new"}
    )


def test_only_a_regular_file_is_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(UserError, match="not a regular file"):
        write(tmp_path / "pipe", overwrite=True)


def test_a_manifest_cannot_have_files_outside_its_folder_deleted(out):
    (out.parent / "thesis").write_text("mine")
    (out / "up").symlink_to(out.parent)
    write_manifest(out, "segmenter", logs=["weights", "../thesis", "up/thesis", str(out.parent / "thesis")])
    build(out, overwrite=True)
    assert (out.parent / "thesis").read_text() == "mine"


PLACES = ["a", "a/in.txt", "a/b", "a/b/in.txt", "a/b/weights", "a/b/deep", "a/b/deep/in.txt", "a/fresh", "c", "hard"]
PLACES += ["to_a", "to_a/b", "to_b", "to_b/in.txt", "to_in", "c/to_in", "c/../a/b", "a/*", "a/**/*.txt"]


@given(st.sampled_from(PLACES), st.sampled_from(PLACES[:-2]), st.sampled_from([build, write]))
def test_no_pair_of_paths_changes_an_input(source, target, make):
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        build(root / "a" / "b", "old")
        for name in "a/in.txt", "a/b/in.txt", "a/b/deep/in.txt", "c/in.txt":
            (root / name).parent.mkdir(exist_ok=True)
            (root / name).write_text(name)
        for link, to in ("to_a", "a"), ("to_b", "a/b"), ("to_in", "a/b/in.txt"), ("c/to_in", "a/in.txt"):
            (root / link).symlink_to(root / to)
        (root / "hard").hardlink_to(root / "a" / "in.txt")
        matches = list(root.glob(source))
        read = [path for match in matches for path in (match, *match.rglob("*.txt")) if path.is_file()]
        before = {path: path.read_text() for path in read}

        with suppress(UserError):
            make(root / target, inputs=Inputs([root / source]), overwrite=True)
        assert {path: path.read_text() for path in read} == before
        assert make is write or read_manifest(root / "a" / "b")
