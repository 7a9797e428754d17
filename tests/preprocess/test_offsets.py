"""Where in the raw text each token came from."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cwsxlnet.configs.settings import WordSettings
from cwsxlnet.preprocess.cleaning import clean, cleaning_rules
from cwsxlnet.preprocess.rewriting import raw_spans
from cwsxlnet.preprocess.tokenizer import Tokenizer
from cwsxlnet.preprocess.words import WordTokenizer
from tests.preprocess.test_tokenizer import make_tokenizer
from tests.sentiment.starts import RELEASED

# Each is a raw piece, and the one character or none that cleaning makes of it.
PIECES = [
    *(("好", "好"), ("體", "体"), ("𠀀", "𠀀"), ("&#22909;", "好"), ("&lt;", "<"), ("Ｖ", "V"), ("\r\n", "\n")),
    *((" ", " "), ("\u200b", ""), ("\0", ""), ("\ud83d", "\ufffd"), ("\uf967", "不"), ("u\u0308\u0300", "\u01dc")),
    *(("e\u200b&#x301;", "é"), ("\u1112\u1161\u11ab", "한")),
]
TEXT = " \ufeff房间&#x5F88;干净\u200b，ＷｉＦｉ\r\n鑫 "


@settings(max_examples=150)
@given(st.lists(st.sampled_from(PIECES), max_size=12))
def test_each_cleaned_character_leads_back_to_its_piece(pieces):
    raw, stops = "".join(piece for piece, _ in pieces), np.cumsum([len(piece) for piece, _ in pieces]).tolist()
    kept = [(new, [stop - len(old), stop]) for (old, new), stop in zip(pieces, stops, strict=True) if new]
    for end in 0, -1:
        while kept and kept[end][0].isspace():
            kept.pop(end)
    assert clean(raw, simplify=True) == "".join(character for character, _ in kept)
    characters = np.arange(len(kept))[:, None] + [0, 1]
    assert raw_spans(raw, cleaning_rules(1, simplify=True), characters).tolist() == [span for _, span in kept]


@pytest.fixture(scope="module")
def tokenizers(tmp_path_factory):
    return {
        "ours": make_tokenizer(tmp_path_factory.mktemp("plain"), "jieba", markers=False),
        "markers": make_tokenizer(tmp_path_factory.mktemp("markers"), "jieba", markers=True),
        "imported": Tokenizer.of(RELEASED / "imported"),
        "words": WordTokenizer(WordSettings(), [], ["的"], ["房间", "很", "wifi"]),
        "han words": WordTokenizer(WordSettings(chinese_only=True, spell_rare=False), [], ["很"], ["房间"]),
    }


@pytest.mark.parametrize(
    ("kind", "raw", "expected"),
    [
        ("ours", TEXT, "房|间|&#x5F88;|干|净|，|ＷｉＦｉ|\r\n|鑫|鑫|鑫"),
        ("markers", "房间&#x5F88;干净", "房|间||&#x5F88;||干|净"),
        ("imported", " 房间&#x5F88;干净\u200b，\r\n鑫", "房|间|&#x5F88;|干|净|，|鑫"),
        ("words", TEXT, "房间|&#x5F88;|干|净|，|ＷｉＦｉ|鑫"),
        ("words", "İ http://t.cn/a1 的房间", "İ|İ|房间"),
        ("words", " 的的 ", "的的"),
        ("han words", TEXT, "房间|干净|鑫"),
    ],
)
def test_tokens_point_at_what_the_user_wrote(tokenizers, kind, raw, expected):
    assert "|".join(raw[start:stop] for start, stop in tokenizers[kind].offsets(raw)) == expected


@settings(max_examples=60)
@given(st.lists(st.sampled_from([piece for piece, _ in PIECES]) | st.text(max_size=3), max_size=9).map("".join))
def test_every_token_has_a_span_and_they_run_forwards(tokenizers, raw):
    for tokenizer in tokenizers.values():
        (tokens,) = tokenizer.encode_each([tokenizer.clean(raw)])
        starts, stops = tokenizer.offsets(raw).T
        assert len(starts) == len(tokens.ids) and (np.diff(starts) >= 0).all()
        assert ((starts >= 0) & (starts <= stops) & (stops <= len(raw))).all()
