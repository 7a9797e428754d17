"""What the `pretrain` of cli/models.py calls. It goes when cli/pretraining.py takes that command's place."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from cwsxlnet.configs.loading import Overrides
from cwsxlnet.launcher.lifecycle import log_finished, run_rank
from cwsxlnet.launcher.plan import Plan
from cwsxlnet.launcher.request import Request
from cwsxlnet.launcher.run_folder import how_to_start
from cwsxlnet.launcher.sources import Sources

_requests: list[Request] = []


def plan_job(
    config: str | None, overrides: Overrides, sources: Sources, init: Path | None, out: Path, ranks: int | None
) -> Plan:
    data = [str(shards.folder) for shards in sources.sets]
    _requests.append(
        Request(data=data, weights=sources.weights, out=out, config=config, overrides=overrides, init=init, ranks=ranks)
    )
    return _requests[-1].plan()


def is_launched() -> bool:
    return True  # `run_job` starts the ranks


def run_job(plan: Plan, overwrite: bool) -> None:
    if how_to_start(plan, overwrite) == "finished":
        log_finished(plan)
    else:
        plan.world.run(partial(run_rank, replace(_requests[-1], overwrite=overwrite)), here=True)
