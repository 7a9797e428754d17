import hashlib
import pickle
import shutil
from itertools import groupby

import pytest
import sentencepiece
from hypothesis import example, given, settings
from hypothesis import strategies as st

from cwsxlnet.configs.settings import TokenizerSettings
from cwsxlnet.preprocess.cleaning import clean
from cwsxlnet.preprocess.matching import loose_key
from cwsxlnet.preprocess.segmenters import install_segmenter
from cwsxlnet.preprocess.tokenizer import Tokenizer
from cwsxlnet.preprocess.vocabulary import count_pieces, train_vocabulary
from cwsxlnet.sentiment.serving.windows import cut_into_windows
from tests.preprocess.neural_ltp import save_neural_ltp

TEXT = "今天天气真不错，房间很干净。WiFi 2023 <sep> ▁ ⁇ hello " * 9
FRAGMENTS = [
    "今天",
    "不错",
    "。",
    " ",
    "\n",
    "\t",
    "\u3000",
    "3 1.5",
    "▁",
    "<sep>",
    "<tok>",
    "<0x41>",
    "𠀀",
    "👨‍👩‍👧",
    "e\u0301",
    "WiFi",
]
documents = st.lists(
    st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=4), max_size=12).map("".join), min_size=1, max_size=4
)


def make_tokenizer(owner, segmenter, markers):
    settings = TokenizerSettings(markers=markers)
    install_segmenter(str(segmenter), owner / "tokenizer" / "segmenter")
    Tokenizer.finish(owner / "tokenizer", settings, train_vocabulary(count_pieces(TEXT), settings))
    return Tokenizer.of(owner)


@pytest.fixture(scope="module", params=["perceptron", "perceptron with markers", "neural", "jieba"])
def tokenizer(request, segmenter, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tokenizer")
    source = save_neural_ltp(folder / "ltp") if request.param == "neural" else segmenter
    return make_tokenizer(folder, "jieba" if request.param == "jieba" else source, "markers" in request.param)


def test_the_papers_example(segmenter, tmp_path):
    tokenizer = make_tokenizer(tmp_path, segmenter, markers=True)
    ids, tok_id, _ = cut_into_windows(tokenizer, ["今天天气真不错"], 512)[0].rows
    pieces = [tokenizer.vocabulary.decode([token]) for token in ids.tolist()]
    assert " ".join(pieces) == "今 天 ▁ 天 气 ▁ 真 ▁ 不 错 <sep> <cls>"
    assert tok_id.tolist() == [1, 1, 0, 2, 2, 0, 3, 0, 4, 4, -1, -1]


@settings(max_examples=60)
@given(documents)
@example(["天气真不错房间干净𠀀" * 10_000, "  3 1.5 ", "", "\u0301\ufffd天"])
def test_no_character_is_lost_changed_or_reordered(tokenizer, texts):
    texts = [clean(text) for text in texts]
    sample = tokenizer.encode(texts)
    assert tokenizer.decode(sample) == texts

    special = tokenizer.vocabulary.special
    stock = sentencepiece.SentencePieceProcessor(model_proto=tokenizer.vocabulary.model)
    in_words = sample.ids[sample.tok_id > 0].tolist()
    assert stock.decode(in_words) == "".join(texts)
    assert not {stock.unk_id(), *vars(special).values()} & set(in_words)
    assert sample.ids[sample.tok_id == -1].tolist() == [special.eod] * len(texts)
    assert set(sample.ids[sample.tok_id == 0]) <= {special.marker}

    # Words are numbered in order, each is whole characters, and none mixes white space with anything else.
    pairs = zip(sample.tok_id.tolist(), sample.ids.tolist(), strict=True)
    words = [(n, stock.decode([token for _, token in group])) for n, group in groupby(pairs, lambda p: p[0]) if n > 0]
    assert [number for number, _ in words] == list(range(1, len(words) + 1))
    assert "".join(word for _, word in words) == "".join(texts)
    assert all(word.isspace() or word.split() == [word] for _, word in words)


def test_a_portable_tokenizer_pickles_once_its_folder_is_gone(tokenizer, tmp_path):
    shutil.copytree(tokenizer.folder, tmp_path / "tokenizer")
    portable = Tokenizer.portable(tmp_path)
    shutil.rmtree(tmp_path / "tokenizer")
    found, expected = pickle.loads(pickle.dumps(portable)).encode([TEXT]), tokenizer.encode([TEXT])
    assert (found.ids.tolist(), found.tok_id.tolist()) == (expected.ids.tolist(), expected.tok_id.tolist())


def test_han_characters_are_single_tokens_and_latin_runs_merge(tokenizer):
    ids, starts = tokenizer.vocabulary.encode("今天WiFi2023鑫净")
    assert [tokenizer.vocabulary.decode([token]) for token in ids[:4]] == ["今", "天", "WiFi", "2023"]
    assert starts.tolist() == [0, 1, 2, 6, 10, 10, 10, 11]


def test_sentences_start_after_closing_punctuation(segmenter, tmp_path):
    tokenizer = make_tokenizer(tmp_path, segmenter, markers=True)
    sample = tokenizer.encode(["天气不错。房间干净。", "今天"])
    assert [tokenizer.vocabulary.decode([token]) for token in sample.ids[sample.sentences]] == ["天", "房", "今"]


@pytest.mark.parametrize(
    ("raw", "cleaned"),
    [
        ("ＶＩＰ车厢，２０１２年！", "VIP车厢，2012年！"),
        ("\ufeff好\u200b的\x00\x07\u200d ", "好的"),
        ("一\r\n二\r三\t四", "一\n二\n三\t四"),
        ("&lt;好&gt;&amp;&#22909;&#x597d;&hellip;", "<好>&好好…"),
        ("a?x=1&copy=2&notes;", "a?x=1&copy=2&notes;"),
        ("👨‍👩‍👧❤️", "👨‍👩‍👧❤️"),
        ("坏\ud83d了", "坏\ufffd了"),
        ("Cafe\u0301 lu\u0308\u0300 \uf967错①", "Caf\xe9 l\u01dc \u4e0d错①"),
        ("體驗", "體驗"),
    ],
)
def test_cleaning(raw, cleaned):
    assert clean(raw) == cleaned


def test_version_1_of_the_cleaning_never_changes():
    # The digest is of what the first release made of these texts. Other rules need another version.
    codes = [*range(0x3100), *range(0xD7F0, 0xE010), *range(0xF900, 0x10000), *range(0x1F600, 0x1F650)]
    texts = [f" {c}e{c}\u200d&#{ord(c)};\u0301\r{c}" for c in map(chr, codes)]
    texts += ["好" * 1_023 + "e\u0301", "&amp;lt;&nbsp;"]
    cleaned = "|".join(clean(text, version=1) for text in texts)
    assert hashlib.sha256(cleaned.encode()).hexdigest()[:16] == "96b316b8dc1228d4"


def test_simplifying_is_optional():
    assert clean("體驗 很好𠀀", simplify=True) == "体验 很好𠀀"


def test_loose_keys_ignore_punctuation_spacing_and_width():
    assert loose_key("很好，Ａ１！") == loose_key("很 好,A1") != loose_key("不好,A1")
    assert loose_key("。。。") != loose_key("👍")
