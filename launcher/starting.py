"""What comes before a run's first step: the head start, and the timing that turns hours into steps."""

import statistics
import time
from collections.abc import Callable

from cwsxlnet.launcher.checkpoints import Checkpoint
from cwsxlnet.launcher.head_start import HeadStart, learn_head_start
from cwsxlnet.launcher.pace import Pace
from cwsxlnet.launcher.plan import Plan, at_pace
from cwsxlnet.launcher.replica import Replica
from cwsxlnet.launcher.run_folder import record_plan
from cwsxlnet.shards.read_ahead import read_ahead

_UNTIMED_STEPS = 2  # they compile and allocate
_FEWEST_TIMED_STEPS, _MOST_STEPS = 3, 200
_TIMING_SHARE, _MOST_TIMING_SECONDS = 0.02, 10.0


def start_replica(plan: Plan, checkpoint: Checkpoint | None, stop_requested: Callable[[], bool]) -> Replica | None:
    """Its plan is the final one. There is none if the job was stopped while it learned the head start."""
    began, world = time.monotonic(), plan.world
    if checkpoint:
        return Replica(plan, checkpoint)
    head_start = None
    if not plan.init:
        head_start = world.from_leader(_head_start(plan, stop_requested) if world.leads else None)
        if head_start is None:
            return None
    replica = Replica(plan, None, head_start)
    if plan.settings.train.hours:
        step_seconds = _time_steps(replica)
        replica.plan = at_pace(plan, world.from_leader(Pace(time.monotonic() - began, step_seconds, measured=True)))
        if world.leads:
            record_plan(replica.plan)
    return replica


def _head_start(plan: Plan, stop_requested: Callable[[], bool]) -> HeadStart | None:
    text = plan.sources.mixture("train")
    assert text
    head_start = learn_head_start(text, plan.shards.vocab_size, plan.settings, stop_requested)
    return None if head_start.words and stop_requested() else head_start


def _time_steps(replica: Replica) -> float:
    """Real steps at a rate of 0, which are then forgotten."""
    plan, seconds = replica.plan, list[float]()
    allowed = min(_MOST_TIMING_SECONDS, _TIMING_SHARE * 3600 * plan.settings.train.hours)
    with read_ahead(plan.lanes, range(_MOST_STEPS), plan.own_lanes) as batches:
        last = time.perf_counter()
        for batch in batches:
            timed = seconds[_UNTIMED_STEPS:]
            enough = len(timed) >= _FEWEST_TIMED_STEPS and sum(timed) > allowed
            if plan.world.totals({**replica.train(batch, rate=0.0), "enough": enough})["enough"]:
                break
            seconds.append(time.perf_counter() - last)
            last += seconds[-1]
    replica.engine.forget_steps()
    replica.clear_memory()
    return statistics.fmean(seconds[_UNTIMED_STEPS:])
