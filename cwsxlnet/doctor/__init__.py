"""What this machine can run, checked by running it. Nothing outside the machine, or the job's ranks, is contacted."""

import os
from pathlib import Path

from cwsxlnet.doctor.findings import Diagnosis, Finding
from cwsxlnet.runtime.errors import require

__all__ = ["Diagnosis", "Finding", "doctor"]


def doctor(*, ranks: int | None = None, folder: str | os.PathLike[str] = ".") -> Diagnosis:
    """Tries the driver, the compiler, attention, the ranks' network, storage, a few DeepSpeed steps, and Ray.

    The work is done in subprocesses, so even a crash comes back as a finding. Under a launcher, every rank must
    call this, and each gets its own findings.

    Args:
        ranks: Processes on this machine. By default one for each GPU, or else one.
        folder: Where runs will be written. A temporary folder is made there, and removed.
    """
    from cwsxlnet.doctor import job, machine  # they import PyTorch

    require(Path(folder).is_dir(), f"{os.fspath(folder)} is not a folder.")
    findings = [machine.driver(), machine.compiler()]
    if findings[0].status != "failed":
        findings += job.rehearse(ranks, Path(folder).absolute())
    rank = int(os.environ.get("RANK", 0))
    if rank == 0:  # `preprocess` has one driver
        findings.append(machine.ray())
    return Diagnosis(tuple(findings), rank)
