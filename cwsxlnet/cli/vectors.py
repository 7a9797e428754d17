"""The commands that make and query word vectors."""

from typing import Annotated

import typer
from typer import Argument, Option

from cwsxlnet.cli import (
    Config,
    Delimiter,
    Encoding,
    Exclude,
    Inputs,
    Overwrite,
    SkipBadRows,
    StrictGroup,
    TextColumn,
    Workers,
    show,
)

app = typer.Typer()
queries = typer.Typer(cls=StrictGroup, help="Look into word vectors.", no_args_is_help=True)
app.add_typer(queries, name="vectors")
VectorSet = Annotated[str, Argument(help="A folder that word2vec wrote, or a file in word2vec's text format.")]


@app.command()
def word2vec(
    inputs: Inputs,
    out: Annotated[str, Option(help="The vector set to write.")],
    lexicon: Annotated[list[str] | None, Option(help="Words for jieba to keep whole. May be repeated.")] = None,
    stopwords: Annotated[list[str] | None, Option(help="Words to leave out. May be repeated.")] = None,
    continue_from: Annotated[str | None, Option(help="Train on from these vectors, with their word lists.")] = None,
    exclude: Exclude = None,
    workers: Workers = None,
    config: Config = None,
    text_column: TextColumn = None,
    encoding: Encoding = None,
    delimiter: Delimiter = None,
    skip_bad_rows: SkipBadRows = False,
    overwrite: Overwrite = False,
) -> None:
    """Train skip-gram word vectors, from which finetune makes a small, fast classifier."""
    from cwsxlnet import api
    from cwsxlnet.configs.loading import split_overrides

    corpus, settings = split_overrides(inputs)
    vectors = api.word2vec(
        corpus,
        out,
        lexicon=lexicon,
        stopwords=stopwords,
        continue_from=continue_from,
        exclude=exclude,
        workers=workers,
        config=config,
        settings=settings,
        text_column=text_column,
        encoding=encoding,
        delimiter=delimiter,
        skip_bad_rows=skip_bad_rows,
        overwrite=overwrite,
    )
    show({key: vectors.facts[key] for key in ("words", "lexicon", "stopwords", "documents")})


@queries.command()
def nearest(vectors: VectorSet, word: str, count: Annotated[int, Option(min=1)] = 10) -> None:
    """The most similar words, with their cosines."""
    from cwsxlnet import api

    for other, cosine in api.nearest(vectors, word, count=count):
        print(f"{other}\t{cosine:.4f}")


@queries.command()
def similarity(vectors: VectorSet, first: str, second: str) -> None:
    """The cosine of two words."""
    from cwsxlnet import api

    print(f"{api.similarity(vectors, first, second):.4f}")


@queries.command()
def odd_one_out(vectors: VectorSet, words: list[str]) -> None:
    """The word that is least like the others."""
    from cwsxlnet import api

    print(api.odd_one_out(vectors, words))


@queries.command()
def export(
    vectors: VectorSet, out: Annotated[str, Option(help="The file to write.")], overwrite: Overwrite = False
) -> None:
    """Write them in word2vec's text format."""
    from cwsxlnet import api

    print(api.export_vectors(vectors, out, overwrite=overwrite))
