"""How many cores this process may use. In a container or under Slurm, that is fewer than the machine has."""

import math
import os
from pathlib import Path

_CGROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")


def usable_cores() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return math.ceil(min(allowed, *map(_quota, _groups())))


def _groups() -> list[Path]:
    """This process's control group and those above it, any of which may set a quota."""
    groups = [_CGROUPS, _CGROUPS / "cpu"]  # a container sees its own group as the root
    for line in _read(_MEMBERSHIP).splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):  # cgroup v2 names none
            root, group = _CGROUPS / ("cpu" if controllers else ""), Path(name.lstrip("/"))
            groups += [root / level for level in (group, *group.parents)]
    return groups


def _quota(group: Path) -> float:
    """In cores."""
    version_2 = _read(group / "cpu.max").split()
    time, period = version_2 or (_read(group / "cpu.cfs_quota_us"), _read(group / "cpu.cfs_period_us"))
    return int(time) / int(period) if time.isdigit() else math.inf  # no quota is written as "max" or -1


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""
