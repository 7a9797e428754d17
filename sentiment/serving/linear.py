"""The baselines: a linear SVM on character n-grams' TF-IDF, or on the mean of a text's word vectors."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

from cwsxlnet.files.saved import Saved
from cwsxlnet.preprocess.cleaning import known_cleaning
from cwsxlnet.preprocess.tokenizer_protocol import AnyTokenizer
from cwsxlnet.sentiment.serving.ngrams import Ngrams
from cwsxlnet.sentiment.serving.windows import Floats, open_tokenizer

NGRAMS = "ngrams.json"


@dataclass(frozen=True)
class MeanVector:
    tokenizer: AnyTokenizer
    embedding: NDArray[np.float32]

    def clean(self, text: str) -> str:
        return self.tokenizer.clean(text)

    def words(self, text: str) -> list[str]:
        return self.tokenizer.words(text)

    def __call__(self, texts: Sequence[str]) -> Floats:
        encoded = self.tokenizer.encode_each(list(map(self.clean, texts)))
        return np.array([self.embedding[tokens.ids].mean(0) for tokens in encoded], np.float64)


@dataclass(frozen=True)
class LinearScorer:
    features: Ngrams | MeanVector
    weight: NDArray[np.floating[Any]]  # a row for each feature
    bias: Floats

    @classmethod
    def load(cls, saved: Saved) -> "LinearScorer":
        arrays = load_file(saved.file())
        features: Ngrams | MeanVector
        if "embedding" in arrays:
            features = MeanVector(open_tokenizer(saved.folder), arrays["embedding"])
        else:
            cleaning = known_cleaning(saved.manifest["cleaning"], saved.folder)
            features = Ngrams.named(json.loads(saved.file(NGRAMS).read_bytes()), arrays["idf"], cleaning)
        return cls(features, arrays["weight"], arrays["bias"])

    def clean(self, text: str) -> str:
        return self.features.clean(text)

    def words(self, text: str) -> list[str]:
        return self.features.words(self.clean(text))

    def logits(self, texts: Sequence[str]) -> Floats:
        return np.asarray(self.features(texts) @ self.weight + self.bias)
