"""`cwsxlnet word2vec`: skip-gram vectors from any corpus, from nothing or on top of earlier ones."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from gensim.models import Word2Vec
from gensim.models.callbacks import CallbackAny2Vec
from more_itertools import chunked
from safetensors.numpy import save

from cwsxlnet.configs.settings import Settings
from cwsxlnet.files.outputs import OutputFolder
from cwsxlnet.files.readers import ReadOptions, Source
from cwsxlnet.files.readers.corpus import announce
from cwsxlnet.files.readers.documents import UNREADABLE, Tally, read_documents
from cwsxlnet.files.readers.lines import find_files
from cwsxlnet.files.saved import WEIGHTS, seal
from cwsxlnet.preprocess.exclusion import excluded_keys, is_excluded
from cwsxlnet.preprocess.words import WordTokenizer
from cwsxlnet.runtime.cores import usable_cores
from cwsxlnet.runtime.errors import require
from cwsxlnet.runtime.progress import progress
from cwsxlnet.sentiment.vectors.lexicons import read_words
from cwsxlnet.sentiment.vectors.vector_set import Vectors

log = logging.getLogger(__name__)

_LINE_WORDS = 1_000  # gensim ignores what a line has beyond 10,000


@dataclass(frozen=True)
class Word2vecJob:
    corpus: Sequence[str]
    out: OutputFolder
    settings: Settings
    options: ReadOptions
    lexicons: Sequence[str] = ()
    stopwords: Sequence[str] = ()
    exclude: Sequence[Source] = ()
    earlier: Vectors | None = None
    workers: int | None = None  # one for each core that we may use


def train_vectors(job: Word2vecJob) -> None:
    files = job.out.without_own_files(find_files(job.corpus))
    announce(files, job.options, job.settings.preprocess.documents)
    excluded = excluded_keys(job.exclude, job.options)
    lexicon, stopwords = read_words(job.lexicons), read_words(job.stopwords)
    counts: Counter[str] = Counter()
    if job.earlier:
        before = job.earlier.tokenizer
        lexicon, stopwords = sorted({*lexicon, *before.lexicon}), sorted({*stopwords, *before.stopwords})
        counts.update(dict(zip(before.vocabulary, job.earlier.arrays["counts"].tolist(), strict=True)))
    tokenizer = WordTokenizer(job.settings.words, lexicon, stopwords)

    with job.out.building() as folder:
        # The corpus is segmented once, onto the disk. From there gensim's threads read it without the GIL.
        segmented, spelled = folder / "segmented.txt", folder / "spelled.txt"
        tally = Tally()
        texts = _texts(job, files, tokenizer, excluded, tally, folder / UNREADABLE)
        found = _write_lines(segmented, map(tokenizer.features, texts))
        documents = tally.report(job.settings.preprocess.max_unreadable)

        def common(new: Counter[str]) -> list[str]:
            least = job.settings.word2vec.min_count
            return [word for word, count in (counts + new).most_common() if count >= least or word in counts]

        with segmented.open(encoding="utf-8") as file:
            speller = replace(tokenizer, vocabulary=common(found))
            found = _write_lines(spelled, (speller.spelled(line.split()) for line in file))
        tokenizer = replace(tokenizer, vocabulary=common(found))
        require(found and tokenizer.vocabulary, "No word occurs word2vec.min_count times. Lower it, or add text.")

        arrays = _skip_gram(job, tokenizer.vocabulary, counts + found, spelled, found.total())
        (folder / WEIGHTS).write_bytes(save(arrays))
        segmented.unlink()
        spelled.unlink()
        tokenizer.save(folder)
        facts = {"words": len(tokenizer.vocabulary), "lexicon": len(lexicon), "stopwords": len(stopwords)}
        origin = job.earlier.saved.manifest["fingerprint"] if job.earlier else None
        seal(folder, "vector set", job.settings, **facts, documents=documents, continued_from=origin)


def _texts(
    job: Word2vecJob, files: list[Path], tokenizer: WordTokenizer, excluded: set[str], tally: Tally, aside: Path
) -> Iterator[str]:
    with progress("Segmenting", None) as advance:
        for document in read_documents(files, job.options, job.settings.preprocess.documents, tally, aside):
            text = tokenizer.clean(document.plain())
            if is_excluded(text, excluded):
                tally.dropped["excluded"] += 1
            elif not tokenizer.is_long_enough(text):
                tally.dropped["too short" if text else "empty"] += 1
            else:
                tally.kept += 1
                yield text
            advance()


def _write_lines(path: Path, documents: Iterable[Iterable[str]]) -> Counter[str]:
    """Returns how often each word occurs."""
    counts: Counter[str] = Counter()
    with path.open("w", encoding="utf-8") as file:
        for words in (line for document in documents for line in chunked(document, _LINE_WORDS)):
            counts.update(words)
            file.write(" ".join(words) + "\n")
    return counts


def _skip_gram(
    job: Word2vecJob, vocabulary: list[str], counts: Counter[str], corpus: Path, words: int
) -> dict[str, Any]:
    settings = job.settings.word2vec
    model = Word2Vec(
        sg=1,
        vector_size=settings.dimensions,
        window=settings.window,
        negative=settings.negative,
        min_count=1,
        seed=settings.seed,
        workers=job.workers or usable_cores(),
    )
    model.build_vocab_from_freq({word: counts[word] for word in vocabulary})
    if job.earlier:
        rows = list(map(model.wv.get_index, job.earlier.tokenizer.vocabulary))
        model.wv.vectors[rows] = job.earlier.arrays["vectors"]
        model.syn1neg[rows] = job.earlier.arrays.get("contexts", 0)  # the text format has none
    with progress("Training vectors", settings.epochs) as advance:
        model.train(corpus_file=str(corpus), total_words=words, epochs=settings.epochs, callbacks=[_EachEpoch(advance)])
    rows = list(map(model.wv.get_index, vocabulary))
    return {
        "vectors": model.wv.vectors[rows],
        "contexts": model.syn1neg[rows],
        "counts": np.array([counts[word] for word in vocabulary], np.int64),
    }


class _EachEpoch(CallbackAny2Vec):  # type: ignore[misc]
    def __init__(self, advance: Callable[[], None]) -> None:
        self._advance = advance

    def on_epoch_end(self, model: Word2Vec) -> None:
        self._advance()
