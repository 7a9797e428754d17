"""Word vectors in word2vec's text format."""

import gzip

import numpy as np
import pytest
from gensim.models import KeyedVectors

from cwsxlnet import UserError, api
from cwsxlnet.sentiment.vectors.vector_set import Vectors
from tests.support import ROOT

CASES = ROOT / "tests" / "cases"
FILE = CASES / "vectors_sgns.txt"


@pytest.mark.parametrize("form", ["as it is", "no header", "gb18030 and CRLF", "gzip"])
def test_it_reads_what_gensim_does(form, tmp_path):
    text, path = FILE.read_text("utf-8"), tmp_path / ("vectors.gz" if form == "gzip" else "vectors.word")
    contents = {
        "as it is": text.encode(),
        "no header": text.partition("\n")[2].encode(),
        "gb18030 and CRLF": text.replace("\n", "\r\n").encode("gb18030"),
        "gzip": gzip.compress(text.encode()),
    }
    path.write_bytes(contents[form])
    ours, oracle = Vectors.open(path), KeyedVectors.load_word2vec_format(FILE)
    assert ours.tokenizer.vocabulary == oracle.index_to_key and "扬\u3000帆" in oracle
    assert np.array_equal(ours.arrays["vectors"], oracle.vectors) and oracle.vectors.shape == (8, 4)


def test_it_starts_a_classifier_and_further_vectors(cli, tmp_path):
    cli("finetune", "--model", FILE, "--train", CASES / "train24.csv", "--out", tmp_path / "classifier")
    assert api.inspect(tmp_path / "classifier", verify=True).facts["tokenizer"]["vocabulary"] == 8
    cli("word2vec", CASES / "corpus24.txt", "--continue-from", FILE, "--out", tmp_path / "more")
    before, after = Vectors.open(FILE), Vectors.open(tmp_path / "more")
    kept = [vectors.arrays["vectors"][vectors.tokenizer.index["扬\u3000帆"]] for vectors in (before, after)]
    assert np.array_equal(*kept) and set(after.tokenizer.vocabulary) > set(before.tokenizer.vocabulary)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("3 2\n好 1 2\n坏 3 4\n", "has 2 vectors, but its first line says 3"),
        ("2 2\n好 1 2\n坏 3\n", "line 3"),
        ("好 1 nan\n", "not finite"),
        ("text,label\n很好,1\n", "line 1"),
    ],
)
def test_what_is_not_vectors_is_named(text, message, tmp_path):
    (tmp_path / "vectors.txt").write_text(text, "utf-8")
    with pytest.raises(UserError, match=message):
        Vectors.open(tmp_path / "vectors.txt")
