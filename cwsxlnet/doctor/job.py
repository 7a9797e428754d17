"""The checks that the ranks of a job make together."""

import logging
import shutil
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import torch

from cwsxlnet.doctor.attention import attention
from cwsxlnet.doctor.findings import Finding
from cwsxlnet.doctor.steps import deepspeed_steps
from cwsxlnet.files.atomic import locked, write_bytes
from cwsxlnet.launcher.ranks import World
from cwsxlnet.runtime.errors import LostRank, UserError, require

log = logging.getLogger(__name__)

Check = Callable[[World], Finding]

_TIMEOUT_MINUTES = 5  # a rank may be building the kernel while the others wait
_REDUCED_FLOATS = {"cuda": 2**26, "cpu": 2**20}
_NETWORK = (
    "Start every rank, and let each reach the first machine's MASTER_PORT. With several networks, name one in "
    "NCCL_SOCKET_IFNAME or GLOO_SOCKET_IFNAME. NCCL_DEBUG=INFO says more."
)
_REMEDIES = {
    "ranks": _NETWORK,
    "attention": "Please report this. Until then, pass model.attention=reference.",
    "all-reduce": _NETWORK,
    "storage": "Put runs on a file system that every machine shares, with room and working locks: NFS 4 or Lustre.",
    "DeepSpeed": "See that no other job fills the device. If none does, please report this.",
}


def rehearse(ranks: int | None, folder: Path) -> list[Finding]:
    checks: dict[str, Check] = {
        "attention": attention,
        "all-reduce": all_reduce,
        "storage": partial(storage, folder=folder),
        "DeepSpeed": deepspeed_steps,
    }
    return on_ranks(checks, ranks)


def on_ranks(checks: dict[str, Check], ranks: int | None) -> list[Finding]:
    """For each check, the gravest finding among the ranks that this process starts."""
    world = World.find(ranks)
    try:
        reports = world.run(partial(_on_one_rank, checks), here=False)
    except (UserError, OSError, RuntimeError) as error:
        return [Finding.of_error("ranks", error, "See that the machine has memory to spare, and try again.")]
    gravest: dict[str, Finding] = {}
    for report in reports:
        for finding in report:
            gravest[finding.check] = max(gravest.get(finding.check, finding), finding, key=_precedence)
    return list(gravest.values())


def all_reduce(world: World) -> Finding:
    if world.size == 1:
        return Finding("all-reduce", "skipped", "there is one rank")
    expected, seconds = world.size * (world.size + 1) // 2, []
    for _ in range(3):
        values = torch.full((_REDUCED_FLOATS[world.device.type],), world.rank + 1.0, device=world.device)
        world.wait()
        start = time.perf_counter()
        right = bool((world.sum(values) == expected).all())
        seconds.append(time.perf_counter() - start)
        require(right, f"Rank {world.rank} got a wrong sum.")
    speed = values.nbytes / min(seconds) / 1e9
    return Finding("all-reduce", "ok", f"{world.size} ranks sum {values.nbytes / 2**20:.0f} MiB at {speed:.2g} GB/s")


def storage(world: World, folder: Path) -> Finding:
    """As a run uses it: the leader holds a lock, each rank renames a file into place, and all see them all."""

    def together(action: Callable[[], object]) -> list[object]:
        """A failure on any rank is one on all, so that none is left waiting."""
        result, fault = None, None
        try:
            result = action()
        except (OSError, UserError) as error:
            fault = f"On rank {world.rank}: {error}"
        outcomes = world.gather((result, fault))
        for _, fault in outcomes:
            require(not fault, str(fault))
        return [result for result, _ in outcomes]

    def make_and_lock() -> Path | None:
        if not world.leads:
            return None
        made = Path(held.enter_context(tempfile.TemporaryDirectory(prefix=".cwsxlnet-doctor-", dir=folder)))
        held.enter_context(locked(made / "lock", made))
        return made

    def write() -> None:
        require(shared in folder.iterdir(), f"{folder} is not the folder that rank 0 has at that path.")
        write_bytes(shared / f"rank-{world.rank}", b"written")

    def read() -> None:
        written = [path.read_bytes() for path in shared.glob("rank-*")]
        require(written == [b"written"] * world.size, f"{len(written)} of {world.size} ranks' files can be seen.")
        require(_is_locked(shared / "lock"), f"Locks in {folder} keep nobody out.")

    try:
        with ExitStack() as held:
            shared = folder / Path(str(together(make_and_lock)[0])).name
            together(write)
            together(read)
    except UserError as error:
        return Finding.of_error("storage", error, _REMEDIES["storage"])
    who = "can be written and locked" if world.size == 1 else f"is shared by {world.size} ranks, locks included"
    return Finding("storage", "ok", f"{folder} {who}; {shutil.disk_usage(folder).free / 2**30:,.0f} GiB free")


def _is_locked(lock: Path) -> bool:
    try:
        with locked(lock, lock):
            return False
    except UserError:
        return True


def _on_one_rank(checks: dict[str, Check]) -> list[Finding]:
    """After an error the ranks may be out of step, so no further check is tried."""
    findings, current = [], "ranks"
    try:
        world = World.find()
        with world.joined(_TIMEOUT_MINUTES):
            for current, check in checks.items():
                log.info("Checking %s.", current)
                findings.append(check(world))
    except Exception as error:
        remedy = _NETWORK if isinstance(error, LostRank) else _REMEDIES[current]
        findings.append(Finding.of_error(current, error, remedy))
    tried = {finding.check for finding in findings}
    return findings + [Finding(name, "skipped", f"{current} failed") for name in checks if name not in tried]


def _precedence(finding: Finding) -> tuple[int, bool]:
    """A rank that has only lost touch knows less than the one that failed."""
    return finding.gravity, finding.remedy != _NETWORK
