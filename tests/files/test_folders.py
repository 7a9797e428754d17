import json

import pytest

from cwsxlnet import UserError
from cwsxlnet.files.folders import building, check_output, read_manifest, write_manifest


@pytest.fixture
def model(tmp_path):
    with building(tmp_path / "out") as folder:
        write_manifest(folder, "model", note="first")
    return tmp_path / "out"


def test_a_failed_build_leaves_the_old_folder_and_nothing_else(model):
    with pytest.raises(KeyboardInterrupt), building(model) as folder:
        write_manifest(folder, "model", note="second")
        raise KeyboardInterrupt
    assert read_manifest(model, "model")["note"] == "first"
    assert list(model.parent.iterdir()) == [model]


def test_two_jobs_cannot_build_one_folder(model):
    with building(model), pytest.raises(UserError, match="Another job"), building(model):
        pass


def test_overwriting_must_be_asked_for_and_never_takes_another_kind_of_folder(model):
    check_output(model, "model", overwrite=True)
    with pytest.raises(UserError, match="--overwrite"):
        check_output(model, "model", overwrite=False)
    for other in model, model.parent:
        with pytest.raises(UserError, match="is not a classifier"):
            check_output(other, "classifier", overwrite=True)


def test_another_kind_or_a_later_format_is_named(model):
    with pytest.raises(UserError, match="is a model, not a shard set"):
        read_manifest(model, "shard set")
    (model / "manifest.json").write_text(json.dumps({"kind": "model", "format_version": 99}))
    with pytest.raises(UserError, match="format version 99"):
        read_manifest(model, "model")
