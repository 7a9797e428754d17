"""Lets the card choose the kernel's tiles: each candidate is built, checked against the reference and timed."""

import hashlib
import json
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial
from math import inf
from pathlib import Path
from typing import Any, NamedTuple

import torch

from cwsxlnet.model.attention import blocked, selfcheck
from cwsxlnet.model.attention.candidates import SMALL, Tile, candidates
from cwsxlnet.model.attention.obstacles import kernel_obstacle
from cwsxlnet.model.attention.pattern import Attend, Pattern, Projections, Shape
from cwsxlnet.runtime.errors import headline

Gather = Callable[[Any], list[Any]]
Case = tuple[Projections, Pattern]
Times = dict[str, dict[str, float]]  # for each pass, the milliseconds of each tile that works, and of PLAIN

BUDGET_SECONDS = 60  # after this, no further tile is tried for a pass that has one
TIMED_TOKENS = 16_384  # enough to fill a card
PLAIN = "plain"


class Unusable(Exception):
    """Why the kernel won't run, as a clause."""


class Job(NamedTuple):
    device: torch.device
    dtype: torch.dtype
    heads: int
    head_size: int
    dropout: float
    training: bool
    shape: Shape

    @property
    def passes(self) -> list[str]:
        return ["forward", "backward"] if self.training else ["forward"]

    def covers(self, other: "Job") -> bool:
        """Whether `other` launches only binaries that were checked for this job."""
        same_model = (self.dtype, self.heads, self.head_size) == (other.dtype, other.heads, other.head_size)
        has_passes = self.training or not other.training
        has_streams = self.shape.targets > 0 or other.shape.targets == 0
        has_dropout = self.dropout > 0 or other.dropout == 0
        return self.device == other.device and same_model and has_passes and has_streams and has_dropout


def tune(job: Job, must_win: bool, gather: Gather) -> Attend:
    """The kernel with its fastest tiles, or `Unusable`. All ranks end alike, as they judge the same facts."""
    surveys = _on_every_rank(partial(_survey, job), job.device, gather)
    tiles, ours, plain = {}, 0.0, 0.0
    for stage in job.passes:
        # A step waits for its slowest rank.
        slowest = {name: max(times[stage].get(name, inf) for times in surveys) for name in surveys[0][stage]}
        plain += slowest.pop(PLAIN, inf)
        best = min(slowest, key=slowest.__getitem__)
        if slowest[best] == inf:
            raise Unusable("no tile size works on all the ranks' cards")
        tiles[stage] = Tile.parse(best)
        ours += slowest[best]
    if must_win and plain <= ours:
        raise Unusable(f"it takes {ours:.3g} ms here, and PyTorch {plain:.3g} ms")

    # Times may come from the disk, but trust doesn't: a driver or a card may have changed since.
    _on_every_rank(partial(check, job, tiles), job.device, gather)
    return kernel(tiles)


def kernel(tiles: dict[str, Tile]) -> Attend:
    from cwsxlnet.model.attention import fused  # imports Triton

    attend: Callable[..., torch.Tensor] = fused.attend
    return partial(attend, **tiles)


def check(job: Job, tiles: dict[str, Tile]) -> None:
    """A compiler or a card that gets the kernel wrong would otherwise spoil a run without a sign."""
    edge = max(tile.rows for tile in tiles.values())
    size = (2, edge + 16, job.heads, job.head_size)  # several tiles each way, and the last not full
    for targets in (None, edge + 5) if job.shape.targets else (None,):
        case = selfcheck.random_case(size, edge // 2 + 3, targets, job.dtype, job.device)
        for dropout in {0.0, job.dropout}:
            if found := selfcheck.mismatches(kernel(tiles), *case, dropout, backward="backward" in tiles):
                raise Unusable(f"it disagrees with the reference in {job.dtype}, which is worth reporting: {found[0]}")


def timing_cases(job: Job) -> list[Case]:
    """One layer's streams, at the job's shape."""
    rows, length, memory, targets = job.shape
    size = (min(rows, max(1, TIMED_TOKENS // length)), length, job.heads, job.head_size)
    streams = (None, targets) if targets else (None,)
    return [selfcheck.typical_case(size, memory, stream, job.dtype, job.device) for stream in streams]


def milliseconds(job: Job, cases: list[Case], attend: Attend, stage: str) -> float:
    total = 0.0
    for x, pattern in cases:
        x = Projections(*(tensor.detach().requires_grad_(job.training) for tensor in x))
        work: Callable[[], object] = partial(attend, x, pattern, job.dropout)
        if stage == "backward":
            output = attend(x, pattern, job.dropout)
            work = partial(torch.autograd.grad, output, x, torch.ones_like(output), retain_graph=True)
        total += _time(work)
    return total


def _time(work: Callable[[], object]) -> float:
    from triton.testing import do_bench

    return float(do_bench(work, warmup=10, rep=50, return_mode="median"))


def _survey(job: Job) -> Times:
    """This rank's time for each tile that works, and for the PyTorch path. What the disk has is not measured again."""
    if obstacle := kernel_obstacle(job.device, job.dtype, job.head_size):
        raise Unusable(obstacle)
    if not _is_card(job.device):  # Triton's interpreter, whose times mean nothing
        return {stage: {str(SMALL): 0.0} for stage in job.passes}

    times = _recall(job)
    cases = cache(partial(timing_cases, job))  # made only if something is left to time
    deadline = time.monotonic() + BUDGET_SECONDS
    tiles: dict[str, Tile] = {}  # the backward pass is tried behind a forward pass that works
    for stage in job.passes:
        known, failure = times.setdefault(stage, {}), None
        for tile in candidates(stage, job.dtype, job.head_size):
            if str(tile) in known or (known and time.monotonic() > deadline):
                continue
            try:
                check(job, tiles | {stage: tile})
                known[str(tile)] = milliseconds(job, cases(), kernel(tiles | {stage: tile}), stage)
            except Exception as error:  # such as too little shared memory; another tile may do
                failure = failure or _reason(error)
        if not known:
            raise Unusable(failure)
        tiles[stage] = Tile.parse(next(iter(known)))
        if PLAIN not in known:
            with suppress(torch.OutOfMemoryError):
                known[PLAIN] = milliseconds(job, cases(), blocked.attend, stage)
    with suppress(OSError):  # a full disk only costs the next run some time
        _folder(job).put(json.dumps(times), "attention.json")
    return times


def _is_card(device: torch.device) -> bool:
    return device.type == "cuda"


def _recall(job: Job) -> Times:
    with suppress(OSError, ValueError):
        if path := _folder(job).get_file("attention.json"):
            return dict(json.loads(Path(path).read_bytes()))
    return {}


def _folder(job: Job) -> Any:
    """A folder in Triton's own cache, where writes are atomic."""
    import triton
    from triton.runtime.cache import get_cache_manager

    sources = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
    versions = (torch.__version__, torch.version.cuda, triton.__version__)
    key = (torch.cuda.get_device_name(job.device), versions, sources, job._replace(device=torch.device("cuda")))
    return get_cache_manager(hashlib.sha256(repr(key).encode()).hexdigest())


def _on_every_rank[T](work: Callable[[], T], device: torch.device, gather: Gather) -> list[T]:
    """Every rank's result. A failure on one is `Unusable` on all."""
    result, failure = None, None
    try:
        # Checkpointing's hooks, autocast, inference mode and tracing all belong to a thread, so a new one has none.
        with ThreadPoolExecutor(1) as thread:
            result = thread.submit(_leaving_no_trace, work, device).result()
    except Exception as error:
        failure = _reason(error)
    outcomes = gather((result, failure))
    for rank, (_, failure) in enumerate(outcomes):
        if failure:
            everywhere = all(other == failure for _, other in outcomes)
            raise Unusable(failure if everywhere else f"on rank {rank}, {failure}")
    return [result for result, _ in outcomes]


def _leaving_no_trace[T](work: Callable[[], T], device: torch.device) -> T:
    # The caller may be autograd's own thread for this card, which is waiting and can't run our backward passes.
    with (
        torch.cuda.device(device if device.type == "cuda" else -1),
        torch.autograd.set_multithreading_enabled(False),
        selfcheck.same_draws(device),
    ):
        try:
            return work()
        finally:
            torch.cuda.empty_cache()  # the job sizes its batches by what is free


def _reason(error: BaseException) -> str:
    if isinstance(error, Unusable):
        return str(error)
    while error.__cause__:  # Triton wraps the cause once for each function that it was compiling
        error = error.__cause__
    return f"it can't be built or launched ({type(error).__name__}: {headline(error).rstrip('.')})"
