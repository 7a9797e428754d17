import re
from typing import get_args

import pytest

from cwsxlnet import UserError
from cwsxlnet.configs.loading import PRESETS, flatten, is_override, load_settings, parse_overrides, parse_settings
from cwsxlnet.configs.settings import EncoderHead, Settings, WordHead
from cwsxlnet.configs.stages import FINETUNE, PREPROCESS, PRETRAIN, TFIDF, WORD2VEC, finetuning
from tests.support import ROOT


def test_presets():
    assert set(PRESETS) == {"base", "large", "paper", "small", "tiny"}
    assert load_settings(PRETRAIN) == load_settings(PRETRAIN, "base") == Settings()
    paper = load_settings(PRETRAIN, "paper")
    assert (paper.tokenizer.markers, paper.model.word_bias, paper.train.learning_rate) == (True, 1e-4, 2.5e-5)
    assert parse_settings(flatten(paper)) == paper


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_builds_on_a_preset_and_overrides_win(tmp_path, encoding):
    file = tmp_path / "mine.yaml"
    file.write_text("preset: tiny  # 小\nmodel:\n  word_bias: off\ntrain: {steps: 7, learning_rate: 1e-3}\n", encoding)
    settings = load_settings(PRETRAIN, file, {"train.steps": 9, "data.bi_data": "false"})
    assert (settings.model.word_bias, settings.train.learning_rate, settings.train.steps) == ("off", 0.001, 9)
    assert not settings.data.bi_data and settings.model.d_model == load_settings(PRETRAIN, "tiny").model.d_model


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("train.stpes=1", "Did you mean train.steps?"),
        ("steps=1", "Did you mean train.steps?"),
        ("train.n_layer=1", "Did you mean model.n_layer?"),
        ("train.steps=many", "train.steps is 'many'"),
        ("train.steps=0", "greater than 0"),
        ("train.learning_rate=inf", "finite"),
        ("model.word_bias=nan", "finite"),
        ("model.word_bias=on", "'learned' or 'off'"),
        ("model.n_head=7", "multiple of model.n_head"),
        ("data.reuse_len=510", "must exceed data.reuse_len"),
        ("train.micro_batch_size=3", "divide train.batch_size"),
        ("train.steps", "section.key=value"),
    ],
)
def test_mistakes_are_named(override, message):
    with pytest.raises(UserError, match=re.escape(message)):
        load_settings(PRETRAIN, "base", parse_overrides([override]))


def test_a_saved_model_fixes_the_architecture_and_nothing_else():
    tiny = load_settings(PRETRAIN, "tiny")
    assert load_settings(FINETUNE, saved=tiny) == tiny
    mixed = load_settings(FINETUNE, "paper", {"model.dropout": 0.2}, tiny)
    assert (mixed.model.d_model, mixed.model.dropout, mixed.finetune.dropout) == (tiny.model.d_model, 0.2, 0.3)
    with pytest.raises(UserError, match=r"model\.n_layer can't change"):
        load_settings(FINETUNE, None, {"model.n_layer": 5}, tiny)


def test_a_path_with_an_equals_sign_is_not_a_setting(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "year=2023").mkdir()
    assert is_override("train.steps=1") and not is_override("year=2023/*.txt") and not is_override("a/b=c.txt")


def test_the_docs_list_every_setting():
    documented = set(re.findall(r"^\| `(\w+\.\w+)`", (ROOT / "docs" / "settings.md").read_text("utf-8"), re.MULTILINE))
    assert documented == set(flatten(Settings()))


@pytest.mark.parametrize(
    ("stage", "key", "message"),
    [
        (FINETUNE, "train.learning_rate", "setting of pretrain. Did you mean finetune.learning_rate?"),
        (FINETUNE, "seed", "Did you mean finetune.seed?"),
        (finetuning(TFIDF), "train.seed", "Did you mean finetune.seed?"),
        (finetuning(TFIDF), "finetune.epochs", "--model tfidf doesn't use finetune.epochs"),
        (finetuning("cls"), "finetune.gru_units", "--head cls doesn't use finetune.gru_units"),
        (PRETRAIN, "finetune.batch_size", "Did you mean train.batch_size?"),
        (PREPROCESS, "train.steps", "setting of pretrain"),
        (WORD2VEC, "finetune.epochs", "Did you mean word2vec.epochs?"),
    ],
)
def test_a_key_that_the_stage_would_ignore_is_an_error(stage, key, message):
    with pytest.raises(UserError, match=re.escape(message)):
        load_settings(stage, overrides={key: 1})


def test_every_setting_belongs_to_a_stage():
    stages = [PREPROCESS, PRETRAIN, WORD2VEC, *map(finetuning, get_args(EncoderHead) + get_args(WordHead))]
    assert {key for stage in stages for key in stage.uses} == set(flatten(Settings()))
