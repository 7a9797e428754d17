"""Making and querying word vectors. Wherever a vector set is read, a file in word2vec's text format will do."""

from collections.abc import Sequence
from pathlib import Path

from cwsxlnet.api.arguments import Columns, Name, Names, Overrides, Tables, local, names, read_options, tables
from cwsxlnet.api.inspection import inspect
from cwsxlnet.api.results import Folder
from cwsxlnet.configs.loading import load_settings
from cwsxlnet.configs.stages import WORD2VEC
from cwsxlnet.files.outputs import Inputs, OutputFile, OutputFolder
from cwsxlnet.runtime.errors import require
from cwsxlnet.sentiment.vectors.vector_set import Vectors


def word2vec(
    corpus: Names,
    out: Name,
    *,
    lexicon: Names | None = None,
    stopwords: Names | None = None,
    continue_from: Name | None = None,
    exclude: Tables | None = None,
    workers: int | None = None,
    config: Name | None = None,
    settings: Overrides | None = None,
    text_column: Columns | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    skip_bad_rows: bool = False,
    overwrite: bool = False,
) -> Folder:
    """Trains skip-gram vectors on files, folders or globs of text, from nothing or from `continue_from`.

    `lexicon` names lists of words for jieba to keep whole, and `stopwords` lists of words to leave out.
    """
    from cwsxlnet.sentiment.vectors.word2vec import Word2vecJob, train_vectors

    require(workers is None or workers > 0, "workers must be at least 1.")
    corpus, lexicon, stopwords, exclude = names(corpus), names(lexicon), names(stopwords), tables(exclude)
    inputs = Inputs([*corpus, *lexicon, *stopwords, *exclude, config], saved=[continue_from])
    output = OutputFolder(local(out), "vector set", inputs, overwrite)
    earlier = Vectors.open(local(continue_from)) if continue_from else None
    job = Word2vecJob(
        corpus=corpus,
        out=output,
        settings=load_settings(WORD2VEC, config, settings, earlier.saved.settings if earlier else None, "light"),
        options=read_options(encoding, text_column, None, delimiter, skip_bad_rows),
        lexicons=lexicon,
        stopwords=stopwords,
        exclude=exclude,
        earlier=earlier,
        workers=workers,
    )
    train_vectors(job)
    return inspect(output.path)


def nearest(vectors: Name, word: str, *, count: int = 10) -> list[tuple[str, float]]:
    """The most similar words, with their cosines."""
    return Vectors.open(local(vectors)).nearest(word, count)


def similarity(vectors: Name, first: str, second: str) -> float:
    """The cosine of two words."""
    return Vectors.open(local(vectors)).similarity(first, second)


def odd_one_out(vectors: Name, words: Sequence[str]) -> str:
    """The word that is least like the others."""
    return Vectors.open(local(vectors)).odd_one_out(words)


def export_vectors(vectors: Name, out: Name, *, overwrite: bool = False) -> Path:
    """Writes them in word2vec's text format."""
    output = OutputFile(local(out), Inputs(saved=[vectors]), overwrite)
    Vectors.open(local(vectors)).export(output)
    return output.path
