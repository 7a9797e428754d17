"""Damage to a saved folder is named."""

import json
import shutil

import pytest

from cwsxlnet import Classifier, UserError, api
from cwsxlnet.files.folders import FORMAT_VERSION, read_manifest
from cwsxlnet.files.saved import Saved
from tests.support import ROOT

RELEASED = ROOT / "tests" / "released"


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def stored(request, tmp_path):
    return shutil.copytree(RELEASED / f"v{request.param}", tmp_path / "stored")


def paths_to_keys(value, above=()):
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, inner in items:
        if isinstance(key, str):
            yield (*above, key)
        yield from paths_to_keys(inner, (*above, key))


def without(manifest, keys):
    manifest = json.loads(json.dumps(manifest))
    inner = manifest
    for key in keys[:-1]:
        inner = inner[key]
    del inner[keys[-1]]
    return manifest


def test_another_kind_or_a_later_format_is_named(tmp_path):
    with pytest.raises(UserError, match="is a model, not a shard set"):
        read_manifest(RELEASED / "v1" / "model", "shard set")
    (tmp_path / "manifest.json").write_text(json.dumps({"kind": "model", "format_version": 99}))
    with pytest.raises(UserError, match="format version 99"):
        read_manifest(tmp_path, "model")


@pytest.mark.parametrize(
    ("name", "use"),
    [
        ("shards", lambda folder: (api.inspect(folder, verify=True).facts["sample"], list(api.documents(folder)))),
        ("classifiers/xlnet", lambda folder: Classifier.load(folder).predict(["房间很干净 WiFi"])),
        ("classifiers/tfidf", lambda folder: api.evaluate(folder, [("很干净", "好评"), ("很糟糕", "差评")]).accuracy),
    ],
)
def test_a_missing_key_is_named_or_makes_no_difference(stored, name, use):
    expected = use(stored / name)
    for path in (stored / name).rglob("manifest.json"):
        whole = json.loads(path.read_bytes())
        for keys in paths_to_keys(whole):
            if keys[0] in ("data", "dev", "training"):  # a report, which nothing reads
                continue
            path.write_text(json.dumps(without(whole, keys)))
            try:
                assert use(stored / name) == expected, keys
            except UserError as error:
                assert "damaged" in str(error), keys
        path.write_text(json.dumps(whole))


def test_verify_finds_a_flipped_byte_in_any_file(stored):
    shutil.copytree(stored / "model", stored / "run" / "model")
    for folder in stored / "run", stored / "shards", stored / "classifiers" / "onnx":
        for file in folder.rglob("*.*"):
            if file.name not in ("manifest.json", "metrics.jsonl"):
                whole = file.read_bytes()
                file.write_bytes(whole[:-1] + bytes([whole[-1] ^ 1]))
                with pytest.raises(UserError, match=file.name):
                    api.inspect(folder, verify=True)
                file.write_bytes(whole)


def test_a_run_that_is_being_extended_does_not_stand_for_its_old_model(tmp_path):
    run = shutil.copytree(RELEASED / "v1" / "run", tmp_path / "run")
    shutil.copytree(RELEASED / "v1" / "model", run / "model")
    assert Saved.model(run).folder == run / "model"
    manifest = json.loads((run / "manifest.json").read_bytes())
    manifest["settings"]["train.steps"] = 50
    (run / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(UserError, match="has not finished"):
        Saved.model(run)
    assert Saved.model(run / "model").manifest["step"] == 34


def test_a_folder_keeps_only_the_settings_of_its_own_stages(stored):
    def sections(name, part):
        return {key.partition(".")[0] for key in read_manifest(stored / name)[part]}

    assert [sections("model", part) for part in ("architecture", "training", "defaults")] == [
        {"model"},
        {"model", "data", "train"},
        {"finetune"},
    ]
    assert sections("classifiers/tfidf", "architecture") == set()
    assert sections("classifiers/light", "architecture") == {"words", "word2vec", "finetune"}
    assert sections("classifiers/light", "training") == {"finetune"}
