import json
import shutil

import huggingface_hub
import numpy as np
import pytest
import torch
from ltp import LTP

from cwsxlnet import UserError
from cwsxlnet.preprocess.segmenters import Segmenter, install_segmenter
from tests.preprocess.neural_ltp import save_neural_ltp


def words(source, text, tmp_path):
    install_segmenter(str(source), tmp_path / "installed")
    starts = np.flatnonzero(Segmenter(tmp_path / "installed").word_starts(text)).tolist()
    return [text[start:stop] for start, stop in zip(starts, [*starts[1:], None], strict=True)]


@pytest.fixture
def neural(tmp_path):
    return save_neural_ltp(tmp_path / "neural")


def test_ltp_itself_opens_a_trained_segmenter_and_agrees(segmenter, tmp_path):
    text = "昨天早餐非常满意，前台比较吵闹。"
    expected = ["昨天", "早餐", "非常", "满意", "，", "前台", "比较", "吵闹", "。"]
    assert words(segmenter, text, tmp_path) == expected == LTP(str(segmenter)).pipeline([text], tasks=["cws"]).cws[0]


def test_a_space_is_a_boundary(segmenter, tmp_path):
    assert words(segmenter, "房间  3 1", tmp_path) == ["房间", "  ", "3", " ", "1"]


def test_tagged_gold_text_trains_on_the_words_alone(cli, tmp_path):
    (tmp_path / "gold.txt").write_text("[今天/t 天气/n]nt 真/d 不错/a\n" * 9, "gb18030")
    cli("train-segmenter", tmp_path / "gold.txt", "--out", tmp_path / "out")
    assert words(tmp_path / "out", "今天天气真不错", tmp_path) == ["今天", "天气", "真", "不错"]


def test_gold_text_without_spaces_is_refused(refusal, corpus, tmp_path):
    assert "not word-separated" in refusal("train-segmenter", corpus, "--out", tmp_path / "out")


def test_neural_agrees_with_ltps_own_loader(neural, tmp_path):
    text, ltp = "今天天气真不错，房间很干净。", LTP(str(neural))
    assert not hasattr(ltp.tokenizer, "batch_encode_plus"), "transformers has it again: drop our alias"
    ltp.tokenizer.batch_encode_plus = ltp.tokenizer.__call__
    found = words(neural, text, tmp_path)
    assert found == ltp.pipeline([text], tasks=["cws"]).cws[0] and 1 < len(found) < len(text)
    assert not list((tmp_path / "installed").glob("*.bin"))  # no pickles travel with a tokenizer


def test_neural_reads_past_510_tokens(neural, tmp_path):
    assert max(map(len, words(neural, "今天天气真不错房间很干净" * 200, tmp_path))) < 100


def test_neural_with_missing_weights_is_refused(neural, tmp_path):
    torch.save({}, neural / "pytorch_model.bin")
    with pytest.raises(UserError, match="lacks"):
        install_segmenter(str(neural), tmp_path / "installed")


@pytest.mark.parametrize("target", ["collections.OrderedDict", "ltp_core.models.ltp_model.torch.nn.Identity"])
def test_neural_config_may_name_only_ltps_networks(neural, tmp_path, target):
    config = json.loads((neural / "config.json").read_text())
    config["model"]["processor"]["cws"] = {"_ltp_target_": target}
    (neural / "config.json").write_text(json.dumps(config))
    with pytest.raises(UserError, match="no LTP network"):
        install_segmenter(str(neural), tmp_path / "installed")


@pytest.mark.parametrize("name", ["LTP/not-in-any-cache", "/no/such/folder", "jeiba"])
def test_a_segmenter_that_cannot_be_had_names_the_options(refusal, corpus, tmp_path, monkeypatch, name):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    message = refusal("preprocess", corpus, "--out", tmp_path / "out", "--segmenter", name)
    assert all(option in message for option in (name, "LTP/legacy", "train-segmenter", "jieba"))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.99])
def test_a_perceptron_that_is_cut_short_is_named(segmenter, tmp_path, share):
    model = shutil.copytree(segmenter, tmp_path / "copy") / "cws_model.bin"
    model.write_bytes(model.read_bytes()[: int(share * model.stat().st_size)])
    with pytest.raises(UserError, match=r"cws_model\.bin is cut short"):
        install_segmenter(str(model.parent), tmp_path / "installed")


def test_a_neural_tokenizer_that_is_cut_short_is_named(neural, tmp_path):
    (neural / "tokenizer.json").write_bytes((neural / "tokenizer.json").read_bytes()[:-40])
    with pytest.raises(UserError, match="cut short"):
        install_segmenter(str(neural), tmp_path / "installed")
