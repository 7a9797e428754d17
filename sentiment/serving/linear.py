"""The baselines: a linear SVM on character n-grams' TF-IDF, or on the mean of a text's word vectors."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import rjieba
from numpy.typing import NDArray
from safetensors.numpy import load_file
from sklearn.feature_extraction.text import TfidfVectorizer

from cwsxlnet.files.saved import Saved
from cwsxlnet.preprocess.cleaning import clean
from cwsxlnet.preprocess.words import WordTokenizer
from cwsxlnet.sentiment.serving.windows import Floats

NGRAMS = "ngrams.json"


class Ngrams:
    def __init__(self, ngrams: list[str] | None = None) -> None:
        self.tfidf = TfidfVectorizer(
            analyzer="char", ngram_range=(1, 3), min_df=2, sublinear_tf=True, vocabulary=ngrams
        )

    def __call__(self, texts: Sequence[str]) -> Any:
        return self.tfidf.transform(map(clean, texts))

    def words(self, text: str) -> list[str]:
        return list(rjieba.cut(text))


@dataclass
class MeanVector:
    tokenizer: WordTokenizer
    embedding: NDArray[np.float32]

    def __call__(self, texts: Sequence[str]) -> Any:
        encoded = self.tokenizer.encode_each(list(map(clean, texts)))
        return np.array([self.embedding[ids].mean(0) for ids, _ in encoded], np.float64)

    def words(self, text: str) -> list[str]:
        return self.tokenizer.words(text)


@dataclass
class LinearScorer:
    features: Ngrams | MeanVector
    weight: Floats
    bias: Floats

    @classmethod
    def load(cls, saved: Saved) -> "LinearScorer":
        arrays = load_file(saved.file())
        if "embedding" in arrays:
            return cls(
                MeanVector(WordTokenizer.of(saved.folder), arrays["embedding"]), arrays["weight"], arrays["bias"]
            )
        ngrams = Ngrams(json.loads(saved.file(NGRAMS).read_bytes()))
        ngrams.tfidf.idf_ = arrays["idf"]
        return cls(ngrams, arrays["weight"], arrays["bias"])

    def logits(self, texts: Sequence[str]) -> Floats:
        return np.asarray(self.features(texts) @ self.weight + self.bias)

    def words(self, text: str) -> list[str]:
        return self.features.words(clean(text))
