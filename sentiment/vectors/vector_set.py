"""A saved set of word vectors, and what can be asked of it."""

import atexit
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file

from cwsxlnet.configs.loading import load_settings
from cwsxlnet.configs.stages import WORD2VEC
from cwsxlnet.files.outputs import OutputFile
from cwsxlnet.files.saved import WEIGHTS, Saved, seal
from cwsxlnet.preprocess.words import WordTokenizer
from cwsxlnet.runtime.errors import require
from cwsxlnet.sentiment.vectors.text_format import read_text_format

if TYPE_CHECKING:
    from gensim.models import KeyedVectors


class Vectors:
    def __init__(self, saved: Saved) -> None:
        self.saved, self.tokenizer = saved, WordTokenizer.of(saved.folder)
        # `vectors`, and for training on: `contexts` (skip-gram's output weights) and `counts`.
        self.arrays = load_file(saved.file())

    @classmethod
    def open(cls, path: Path) -> "Vectors":
        """A folder of ours, or a file in word2vec's text format."""
        return cls(Saved.open(_as_folder(path) if path.is_file() else path, "vector set"))

    def embedding(self) -> NDArray[np.float32]:
        """For a classifier: centred, with a last row of zeros for unknown words."""
        vectors, counts = self.arrays["vectors"], self.arrays["counts"]
        centred = vectors - np.average(vectors, 0, counts)
        return np.pad(centred, ((0, 1), (0, 0))).astype(np.float32)

    def nearest(self, word: str, count: int) -> list[tuple[str, float]]:
        return list(self._keyed().most_similar(self._known(word), topn=count))

    def similarity(self, first: str, second: str) -> float:
        return float(self._keyed().similarity(self._known(first), self._known(second)))

    def odd_one_out(self, words: Sequence[str]) -> str:
        require(len(words) > 2, "Name at least three words.")
        known = list(map(self._known, words))
        return words[known.index(self._keyed().doesnt_match(known))]

    def export(self, out: OutputFile) -> None:
        """In word2vec's text format."""
        with out.writing() as partial:
            self._keyed().save_word2vec_format(str(partial))

    def _known(self, word: str) -> str:
        key = self.tokenizer.clean(word).lower()
        require(key in self.tokenizer.index, f"{word} has no vector.")
        return key

    def _keyed(self) -> "KeyedVectors":
        from gensim.models import KeyedVectors

        keyed = KeyedVectors(self.arrays["vectors"].shape[1])
        keyed.add_vectors(self.tokenizer.vocabulary, self.arrays["vectors"])
        for word, count in zip(self.tokenizer.vocabulary, self.arrays["counts"].tolist(), strict=True):
            keyed.set_vecattr(word, "count", count)
        return keyed


def _as_folder(file: Path) -> Path:
    """A vector set that lasts as long as this process."""
    by_word = read_text_format(file)
    vectors = np.stack(list(by_word.values()))
    # The format has no counts, but lists the commonest words first, so Zipf's law stands in.
    counts = len(vectors) // np.arange(1, len(vectors) + 1)
    settings = load_settings(WORD2VEC, overrides={"word2vec.dimensions": vectors.shape[1]}, system="light")
    folder = Path(tempfile.mkdtemp(prefix="cwsxlnet-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    save_file({"vectors": vectors, "counts": counts}, folder / WEIGHTS)
    WordTokenizer(settings.words, [], [], list(by_word)).save(folder)
    seal(folder, "vector set", settings, words=len(vectors))
    return folder
