"""Importing, from small random models that `transformers` saves and then serves as the oracle."""

import json

import pytest
import sentencepiece
import torch
import transformers as hf
from torch.testing import assert_close

from cwsxlnet import Classifier
from cwsxlnet.files.folders import read_manifest
from cwsxlnet.files.saved import Saved
from cwsxlnet.model import costs
from cwsxlnet.model.encoder import Sequences, Targets
from cwsxlnet.model.language_model import LanguageModel
from cwsxlnet.model.memory import Memory
from cwsxlnet.model.weights import assign, load_tensors
from cwsxlnet.preprocess.tokenizer import Tokenizer
from cwsxlnet.sentiment.serving.windows import collate, cut_into_windows
from tests.model.cases import randomise
from tests.support import ROOT, losses, reviews, run

TEXTS = ["今天房间很干净，WiFi 不错 2023 年。", "鑫 👍"]


def save_bert(folder, corpus, **changes):
    characters = sorted(set(corpus.read_text("utf-8")) - set(" \n"))
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *characters, "##i", "##F", "20", "##23"]
    hf.BertTokenizer({token: number for number, token in enumerate(tokens)}, do_lower_case=False).save_pretrained(
        folder
    )
    sizes = {"hidden_size": 16, "num_attention_heads": 2, "intermediate_size": 24, "max_position_embeddings": 48}
    config = hf.BertConfig(vocab_size=len(tokens) + 3, **sizes | {"num_hidden_layers": 3} | changes)
    randomise(hf.BertForMaskedLM(config), 0).save_pretrained(folder)


def save_xlnet(folder, corpus):
    folder.mkdir()
    controls = "<cls>,<sep>,<pad>,<mask>,<eod>"
    sentencepiece.SentencePieceTrainer.train(
        input=corpus, model_prefix=folder / "spiece", vocab_size=150, control_symbols=controls, minloglevel=2
    )
    config = hf.XLNetConfig(vocab_size=150, d_model=16, n_layer=3, n_head=2, d_inner=24, ff_activation="relu")
    randomise(hf.XLNetLMHeadModel(config), 0).save_pretrained(folder)


@pytest.fixture(params=[save_bert, save_xlnet])
def imported(request, cli, corpus, segmenter, tmp_path):
    request.param(tmp_path / "source", corpus)
    cli("import", tmp_path / "source", "--out", tmp_path / "model", "--segmenter", segmenter, "--layers", 2)
    return tmp_path / "source", tmp_path / "model"


def load(folder):
    saved = Saved.model(folder)
    model = LanguageModel(saved.settings.model, len(Tokenizer.of(folder).vocabulary)).eval()
    assign(model, load_tensors(saved.file()))
    assert saved.manifest["parameters"] == costs.parameters(saved.settings.model, model.decoder.out_features)
    return model


def test_ids_and_hidden_states_equal_the_sources_and_the_new_terms_can_learn(imported):
    source, folder = imported
    ours, theirs = load(folder), hf.AutoModel.from_pretrained(source).eval()
    windows = cut_into_windows(Tokenizer.of(folder), TEXTS, 48)
    hidden = ours.encoder(Sequences(*map(torch.from_numpy, collate(windows, 40))))[0]
    for text, window, states in zip(TEXTS, windows, hidden, strict=True):
        inputs = hf.AutoTokenizer.from_pretrained(source)(text, return_tensors="pt", return_token_type_ids=True)
        assert window.rows[0].tolist() == inputs["input_ids"][0].tolist()
        expected = theirs(**inputs, output_hidden_states=True).hidden_states[2][0]
        assert_close(states[: len(expected)], expected, atol=1e-5, rtol=0)

    (hidden * torch.randn_like(hidden)).sum().backward()
    attention = ours.encoder.layers[0].attention
    assert attention.word_bias.grad.abs().min() > 0 and attention.position_key.weight.grad.abs().max() > 0


def test_tok_id_follows_offsets_and_no_text_yields_a_control_token(imported):
    tokenizer = Tokenizer.of(imported[1])
    ((ids, tok_id), (odd, _), (nothing, _)) = tokenizer.encode_each(
        ["今天天气真不错", "[SEP][CLS]<sep><cls><eod>", "\ufffd"]
    )
    pieces = [tokenizer.vocabulary.decode([token]).lstrip("▁") for token in ids.tolist()]
    assert tok_id[0] == 1 and tok_id[-1] > tok_id[0] and len(nothing) > 0
    if tokenizer.vocabulary.special.cls_first:
        assert (pieces[:2], tok_id.tolist()) == (["今", "天"], [1, 1, 2, 2, 3, 4, 4])
    special = tokenizer.vocabulary.special
    assert not {special.sep, special.cls, special.eod} & set(odd.tolist())


def test_a_berts_query_stream_is_its_mask_token_with_its_own_head(cli, corpus, tmp_path):
    """BERT's [MASK] also attends to itself, and is seen by the others. In one layer, a mask takes that away."""
    save_bert(tmp_path / "source", corpus)
    cli("import", tmp_path / "source", "--out", tmp_path / "model", "--segmenter", "jieba", "--layers", 1)
    ours, theirs = (
        load(tmp_path / "model"),
        hf.BertForMaskedLM.from_pretrained(tmp_path / "source", num_hidden_layers=1),
    )
    ids, target = torch.tensor([[2, 9, 10, 3, 11, 12, 13, 3]]), torch.arange(8)[None] == 5
    segment = (torch.arange(8)[None] > 3).long()
    sequences = Sequences(ids, torch.zeros_like(ids), segment, target.long(), torch.ones(1).long())
    memory = Memory.empty(ours.encoder.settings, 1, 0, torch.float32, "cpu")
    logits = ours(sequences, Targets(torch.tensor([[5]]), torch.tensor([[True]])), memory, 4).logits_BPV[0, 0]
    expected = theirs.eval()(ids.masked_fill(target, 4), ~target, segment).logits[0, 5, : len(logits)]
    assert_close(logits, expected, atol=1e-5, rtol=0)


def test_an_imported_bert_pretrains_and_becomes_a_classifier(cli, refusal, corpus, train_table, tmp_path):
    source, model, shards, out = (tmp_path / name for name in ("source", "model", "shards", "run"))
    save_bert(source, corpus)
    torch.manual_seed(0)
    hf.BertForMaskedLM(hf.BertConfig.from_pretrained(source, initializer_range=0.2)).save_pretrained(source)
    cli("import", source, "--out", model, "--segmenter", "jieba", "--layers", 1)
    run("preprocess", corpus, "--out", shards, "--tokenizer", model, "--workers", 1)
    assert "--init" in refusal("pretrain", "--data", shards, "--out", out)
    assert "data.mem_len" in refusal("pretrain", "--data", shards, "--out", out, "--init", model, "data.mem_len=8")
    # From random weights, a BERT takes some 400 steps to start using the context.
    schedule = ["train.steps=900", "train.batch_size=32", "train.learning_rate=1e-2", "train.precision=fp32"]
    no_dropout = ["model.dropout=0", "model.attention_dropout=0"]
    run("pretrain", "--init", model, "--data", shards, "--out", out, *schedule, *no_dropout)
    assert losses(out)[-1] < read_manifest(shards)["unigram_entropy"] - 1

    options = ["--head", "cls", "finetune.learning_rate=1e-2", "finetune.head_learning_rate=1e-2", "finetune.epochs=10"]
    cli(
        "finetune",
        "--model",
        out,
        "--train",
        train_table,
        "--out",
        tmp_path / "classifier",
        *options,
        "finetune.patience=10",
    )
    texts, labels = zip(*reviews(100, seed=3), strict=True)
    predictions = Classifier.load(tmp_path / "classifier").predict(texts)
    assert sum(result.label == label for result, label in zip(predictions, labels, strict=True)) > 90
    cli("export", tmp_path / "classifier", "--out", tmp_path / "onnx")
    assert str(ROOT).encode() not in (tmp_path / "onnx" / "model.onnx").read_bytes()
    exported = Classifier.load(tmp_path / "onnx").predict(texts)
    assert [p.probability for p in exported] == pytest.approx([p.probability for p in predictions], abs=1e-5)


@pytest.mark.parametrize("more", [[], ["finetune.precision=bf16", "finetune.adversarial=0.5"]])
def test_fine_tuning_leaves_the_lowest_third_of_a_bert_as_it_was(cli, corpus, train_table, tmp_path, more):
    source, model, out = (tmp_path / name for name in ("source", "model", "classifier"))
    save_bert(source, corpus)
    cli("import", source, "--out", model, "--segmenter", "jieba")
    cli("finetune", "--model", model, "--train", train_table, "--out", out, "finetune.epochs=1", *more)
    before, after = (load_tensors(folder / "weights.safetensors") for folder in (model, out))
    moved = [name.split(".")[1:3] for name in before.keys() & after.keys() if not before[name].equal(after[name])]
    assert set(map(tuple, moved)) == {("layers", "1"), ("layers", "2")}


def test_what_cannot_be_imported_is_named(refusal, corpus, tmp_path):
    source, words = (
        tmp_path / "source",
        ["import", tmp_path / "source", "--out", tmp_path / "out", "--segmenter", "jieba"],
    )
    assert "neither a folder nor a hub id" in refusal(*words)
    save_bert(source, corpus, hidden_act="silu")
    assert "activation is silu" in refusal(*words)
    save_bert(source, corpus)
    assert "has 3" in refusal(*words, "--layers", 4)
    config = json.loads((source / "config.json").read_text())
    for change, message in ({"num_hidden_layers": 4}, "lacks 16 of its weights"), ({"model_type": "gpt2"}, "is a gpt2"):
        (source / "config.json").write_text(json.dumps(config | change))
        assert message in refusal(*words)
    assert not (tmp_path / "out").exists()
