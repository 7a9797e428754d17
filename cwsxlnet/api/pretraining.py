"""`cwsxlnet pretrain` as a function."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

from cwsxlnet.api.arguments import Name, Names, Overrides, local, names
from cwsxlnet.files.folders import MODEL
from cwsxlnet.runtime.errors import UserError


@dataclass(frozen=True)
class Pretrained:
    """What `pretrain` made. It stands for the model's path, so it can be another function's `model` or `init`."""

    model: Path
    """The model's folder, inside the run's. A dry run gives the place where it would be."""
    plan: Mapping[str, Any]
    """Parameters, device, ranks, precision, attention, micro-batch size, epochs and the like."""
    start: Literal["new", "resume", "finished"]
    """What the call found in `out`."""
    steps: int
    """The length of the whole run, earlier calls included."""
    loss: float | None = None
    """The last training loss that was logged. A dry run has none."""
    held_out_loss: float | None = None
    """At the last step. There is none in a dry run, or if the shards hold too little held-out text."""

    def __fspath__(self) -> str:
        return str(self.model)

    def __str__(self) -> str:
        return str(self.model)


def pretrain(
    data: Names,
    out: Name,
    *,
    config: Name | None = None,
    settings: Overrides | None = None,
    weights: Sequence[float] | None = None,
    init: Name | None = None,
    ranks: int | None = None,
    dry_run: bool = False,
    overwrite: bool = False,
) -> Pretrained:
    """Pre-trains with DeepSpeed. Called again, it carries on from the last checkpoint.

    The ranks, even if there is one, are subprocesses that end with this call. They log to the `cwsxlnet` logger here.

    Args:
        data: A shard set or several, each a folder or `s3://BUCKET/NAME`.
        out: The run folder.
        config: A preset or a YAML file. By default the settings of `init`, or else a size that is fitted to the text,
            the devices and `train.hours`.
        settings: Overrides, such as `{"train.steps": 1000}`.
        weights: Each shard set's share of the training. By default, its size.
        init: A model, checkpoint or finished run whose weights and settings to start from.
        ranks: Processes on this machine. By default one for each GPU, or else one.
        dry_run: Check everything, the shards' checksums included, and write nothing.
        overwrite: Start again if `out` holds a finished or a different run. Its model stays until the new one is whole.

    Raises:
        UserError: For anything that the caller can put right.
        Stopped: After Ctrl-C, SIGTERM or a `STOP` file in `out`, once a checkpoint is saved.
    """
    return pretrain_ranks(
        data,
        out,
        config=config,
        settings=settings,
        weights=weights,
        init=init,
        ranks=ranks,
        dry_run=dry_run,
        overwrite=overwrite,
        own_process=False,
    )


def pretrain_ranks(
    data: Names,
    out: Name,
    *,
    config: Name | None,
    settings: Overrides | None,
    weights: Sequence[float] | None,
    init: Name | None,
    ranks: int | None,
    dry_run: bool,
    overwrite: bool,
    own_process: bool,
) -> Pretrained:
    """`pretrain`, for the command too: with `own_process`, a single rank takes this process over."""
    # Importing `api` must not import PyTorch.
    from cwsxlnet.launcher.lifecycle import log_finished, run_rank
    from cwsxlnet.launcher.request import Request
    from cwsxlnet.launcher.run_folder import how_to_start, read_metrics

    request = Request(
        data=names(data),
        out=local(out),
        config=None if config is None else os.fspath(config),
        overrides=dict(settings or {}),
        weights=() if weights is None else list(weights),
        init=None if init is None else local(init),
        ranks=ranks,
        overwrite=overwrite,
    )
    try:
        plan = request.plan()
        start, summary = how_to_start(plan, overwrite), plan.summary()
        if dry_run:
            for shards in plan.sources.sets:
                shards.verify()
        elif start == "finished":
            log_finished(plan)
        else:
            summary = plan.world.run(partial(run_rank, request), here=own_process)[0]
        logged = [] if dry_run else read_metrics(plan.out)
    except OSError as error:
        raise UserError(str(error)) from error
    last = logged[-1] if logged else {}
    return Pretrained(plan.out / MODEL, summary, start, summary["steps"], last.get("loss"), last.get("held_out_loss"))
