"""The processes of one training job, and how they find each other."""

import atexit
import os
import re
import socket
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import psutil
import torch
import torch.distributed as dist
from torch import Tensor

from cwsxlnet.launcher.spawning import RENDEZVOUS, run_processes, run_ranks
from cwsxlnet.model.hardware import best_device
from cwsxlnet.runtime.allocator import keep_freed_memory
from cwsxlnet.runtime.errors import LostRank, UserError, require

# Gloo raises a plain RuntimeError, which only its text tells from any other.
_TRANSPORT = re.compile(r"gloo/transport|Gloo connect|NCCL")
_LOST_PEER = re.compile(
    r"connection (closed|reset|was (likely )?closed)|broken pipe|timed out|timeout|remote process exited", re.IGNORECASE
)
_NOISE = re.compile(r"\[[^\]]*\.cc:\d+\]|This is typically caused by.*|Exception raised from.*", re.DOTALL)


def is_launched() -> bool:
    """Whether this process is one rank of a job that something else has started."""
    return "RANK" in os.environ


@dataclass(frozen=True)
class World:
    rank: int
    size: int
    device: torch.device

    @classmethod
    def find(cls, ranks: int | None = None) -> "World":
        """As a launcher describes it. Without one, as the first of `ranks` will see it: by default, one a GPU."""
        require(ranks is None or ranks > 0, f"--ranks is {ranks}, but must be at least 1.")
        local = int(os.environ.get("LOCAL_RANK", 0)) if is_launched() else 0
        device = best_device(local)
        gpus = torch.cuda.device_count() if device.type == "cuda" else 0
        if is_launched():
            require(
                not gpus or local < gpus, f"LOCAL_RANK is {local}, but this rank sees {gpus} GPUs. It must see all."
            )
            return cls(int(os.environ["RANK"]), int(os.environ.get("WORLD_SIZE", 1)), device)
        require(not gpus or (ranks or 0) <= gpus, f"--ranks is {ranks}, but there are {gpus} GPUs.")
        return cls(0, ranks or gpus or 1, device)

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def run[T](self, work: Callable[[], T], here: bool) -> list[T]:
        """Does `work` on each rank that is ours to start. With `here`, a single one is this process itself."""
        if not is_launched():
            return [work()] if here and self.size == 1 else run_ranks(work, self.size)
        return [work()] if here else run_processes(work, [{RENDEZVOUS: str(_rendezvous())}])

    def share(self, lanes: int) -> range:
        return range(self.rank * lanes // self.size, (self.rank + 1) * lanes // self.size)

    def sum(self, values: Tensor) -> Tensor:
        dist.all_reduce(values)
        return values

    def totals(self, values: Mapping[str, Tensor | float]) -> dict[str, float]:
        """Each value summed over the ranks, in one exchange and with one wait for the device."""
        parts = [torch.as_tensor(v, dtype=torch.float64).to(self.device, non_blocking=True) for v in values.values()]
        return dict(zip(values, self.sum(torch.stack(parts)).tolist(), strict=True))

    def gather[T](self, value: T) -> list[T]:
        """Every rank's, on every rank."""
        values = [value] * self.size
        dist.all_gather_object(values, value)
        return values

    def from_leader[T](self, value: T) -> T:
        values = [value]
        dist.broadcast_object_list(values)
        return values[0]

    def wait(self) -> None:
        dist.barrier()

    @contextmanager
    def joined(self, timeout_minutes: float) -> Iterator[None]:
        """For a process of our own: this changes its environment, allocator and thread count."""
        # DeepSpeed reads these. Left to find the device, it says what it found on standard output.
        os.environ.setdefault("LOCAL_RANK", "0")
        os.environ.setdefault("DS_ACCELERATOR", self.device.type)
        on_gpu = self.device.type == "cuda"
        if on_gpu:
            torch.cuda.set_device(self.device)
        else:
            keep_freed_memory()
        if "OMP_NUM_THREADS" not in os.environ:
            torch.set_num_threads(max(1, torch.get_num_threads() // _local_size()))
        try:
            dist.init_process_group(
                "nccl" if on_gpu else "gloo",
                store=self._store(),
                rank=self.rank,
                world_size=self.size,
                timeout=timedelta(minutes=timeout_minutes),
                device_id=self.device if on_gpu else None,  # or NCCL guesses it at the first barrier
            )
            yield
            self.wait()  # without it, a rank that is still talking to the others aborts as they leave
        except RuntimeError as error:
            if isinstance(error, dist.DistError) or _TRANSPORT.search(str(error)):
                raise self._explained(error) from None
            raise
        dist.destroy_process_group()

    def _explained(self, error: RuntimeError) -> UserError:
        # NCCL gives the cause on its later lines.
        cause = " ".join(_NOISE.sub("", str(error)).split()).rstrip(".")
        if _LOST_PEER.search(cause):
            return LostRank(
                f"Rank {self.rank} has lost touch with another rank ({cause}). "
                "Run the same command on every machine to carry on from the last checkpoint."
            )
        return UserError(f"Rank {self.rank} can't talk to the others: {cause}. `cwsxlnet doctor` tries the same.")

    def _store(self) -> "dist.Store | None":
        """On one machine, ranks meet through a file. PyTorch's default would listen on every interface."""
        if self.size > _local_size():
            return None
        for library in ("GLOO", "NCCL"):
            os.environ.setdefault(f"{library}_SOCKET_IFNAME", socket.if_indextoname(1))  # loopback
        if self.size == 1:
            return dist.HashStore()
        path = _rendezvous()
        atexit.register(path.unlink, missing_ok=True)  # the store would see to this, but DeepSpeed never lets go of it
        return dist.FileStore(str(path), self.size)


def _local_size() -> int:
    return int(os.environ.get("LOCAL_SIZE", 1))


def _rendezvous() -> Path:
    if RENDEZVOUS in os.environ:
        return Path(os.environ[RENDEZVOUS])
    launcher = psutil.Process(os.getppid())
    return Path(tempfile.gettempdir(), f"cwsxlnet-{launcher.pid}-{launcher.create_time()}")
