"""The command that pre-trains, and the one that says whether this machine can."""

import json
import os
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from cwsxlnet.cli import AsJson, Config, Overrides, Overwrite, show

app = typer.Typer()
Ranks = Annotated[int | None, Option(min=1, help="Processes on this machine. Default: one for each GPU.")]


@app.command()
def pretrain(
    data: Annotated[list[str], Option(help="The shard set to train on. May be repeated.")],
    out: Annotated[str, Option(metavar="PATH", help="The run folder.")],
    overrides: Overrides = None,
    config: Config = None,
    weight: Annotated[list[float] | None, Option(help="Each --data's share of training. Default: its size.")] = None,
    init: Annotated[Path | None, Option(help="Start from this model's weights and settings.")] = None,
    ranks: Ranks = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Check everything and print the plan.")] = False,
    overwrite: Overwrite = False,
    local_rank: Annotated[int, Option("--local_rank", hidden=True)] = 0,  # DeepSpeed's launcher passes it
) -> None:
    """Pre-train with DeepSpeed. Run again, it carries on from the last checkpoint."""
    from cwsxlnet.api.pretraining import pretrain_ranks
    from cwsxlnet.configs.loading import parse_overrides

    result = pretrain_ranks(
        data,
        out,
        config=config,
        settings=parse_overrides(overrides or ()),
        weights=weight,
        init=init,
        ranks=ranks,
        dry_run=dry_run,
        overwrite=overwrite,
        own_process=True,
    )
    if not _speaks():
        return
    if dry_run:
        show({**result.plan, "start": result.start})
    else:
        print(result.model)


@app.command()
def doctor(
    as_json: AsJson = False,
    ranks: Ranks = None,
    folder: Annotated[Path, Option(help="Where runs will be written.")] = Path(),
) -> None:
    """Check what this machine can run, by running it."""
    from cwsxlnet import api

    diagnosis = api.doctor(ranks=ranks, folder=folder)
    if _speaks() or not diagnosis.ok:
        print(json.dumps(diagnosis.as_dict(), ensure_ascii=False) if as_json else diagnosis)
    if not diagnosis.ok:
        raise typer.Exit(1)


def _speaks() -> bool:
    """Of the ranks that a launcher starts, only the first prints."""
    return os.environ.get("RANK", "0") == "0"
