"""The commands that make and query word vectors."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from cwsxlnet.cli import (
    Config,
    Encoding,
    Exclude,
    Inputs,
    Overwrite,
    TextColumn,
    Workers,
    show,
)
from cwsxlnet.configs.stages import WORD2VEC
from cwsxlnet.files.outputs import OutputFile, OutputFolder

app = typer.Typer()
queries = typer.Typer(help="Look into word vectors.", no_args_is_help=True)
app.add_typer(queries, name="vectors")
VectorSet = Annotated[Path, Argument(help="A folder that word2vec wrote.")]


@app.command()
def word2vec(
    inputs: Inputs,
    out: Annotated[Path, Option(help="The vector set to write.")],
    lexicon: Annotated[list[str] | None, Option(help="Words for jieba to keep whole. May be repeated.")] = None,
    stopwords: Annotated[list[str] | None, Option(help="Words to leave out. May be repeated.")] = None,
    continue_from: Annotated[Path | None, Option(help="Train on from these vectors, with their word lists.")] = None,
    exclude: Exclude = None,
    workers: Workers = None,
    config: Config = None,
    text_column: TextColumn = None,
    encoding: Encoding = None,
    overwrite: Overwrite = False,
) -> None:
    """Train skip-gram word vectors, from which finetune makes a small, fast classifier."""
    from cwsxlnet.configs.loading import load_settings, split_overrides
    from cwsxlnet.files.readers import ReadOptions
    from cwsxlnet.sentiment.vectors.vector_set import Vectors
    from cwsxlnet.sentiment.vectors.word2vec import Job, train_vectors

    paths, overrides = split_overrides(inputs)
    earlier = Vectors.open(continue_from) if continue_from else None
    settings = load_settings(WORD2VEC, config, overrides, earlier.saved.settings if earlier else None, "light")
    options = ReadOptions(encoding, (text_column,) if text_column else ())
    show(
        train_vectors(
            Job(
                paths,
                OutputFolder(out, "vector set", overwrite=overwrite),
                settings,
                options,
                lexicon or (),
                stopwords or (),
                exclude or (),
                earlier,
                workers,
            )
        )
    )


@queries.command()
def nearest(vectors: VectorSet, word: str, count: Annotated[int, Option(min=1)] = 10) -> None:
    """The most similar words, with their cosines."""
    from cwsxlnet.sentiment.vectors.vector_set import Vectors

    for other, cosine in Vectors.open(vectors).nearest(word, count):
        print(f"{other}\t{cosine:.4f}")


@queries.command()
def similarity(vectors: VectorSet, first: str, second: str) -> None:
    """The cosine of two words."""
    from cwsxlnet.sentiment.vectors.vector_set import Vectors

    print(f"{Vectors.open(vectors).similarity(first, second):.4f}")


@queries.command()
def odd_one_out(vectors: VectorSet, words: list[str]) -> None:
    """The word that is least like the others."""
    from cwsxlnet.sentiment.vectors.vector_set import Vectors

    print(Vectors.open(vectors).odd_one_out(words))


@queries.command()
def export(
    vectors: VectorSet, out: Annotated[Path, Option(help="The file to write.")], overwrite: Overwrite = False
) -> None:
    """Write them in word2vec's text format."""
    from cwsxlnet.sentiment.vectors.vector_set import Vectors

    Vectors.open(vectors).export(OutputFile(out, overwrite=overwrite))
    print(out)
