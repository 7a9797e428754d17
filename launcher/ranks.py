"""The processes of one training job, and how they find each other."""

import atexit
import base64
import json
import os
import re
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import NoReturn, TypeVar

import psutil
import torch
import torch.distributed as dist
from torch import Tensor

from cwsxlnet.model.hardware import best_device
from cwsxlnet.runtime.allocator import keep_freed_memory
from cwsxlnet.runtime.errors import LostRank, headline

T = TypeVar("T")

# Gloo raises a plain RuntimeError, which only its text tells from any other.
_LOST_PEER = re.compile(r"gloo/transport|Gloo connect|NCCL")


@dataclass(frozen=True)
class World:
    rank: int
    size: int
    device: torch.device

    @classmethod
    def from_environment(cls) -> "World":
        """As DeepSpeed's launcher describes it, or else this process alone."""
        # DeepSpeed reads these. Left to find the device, it says what it found on standard output.
        os.environ.setdefault("LOCAL_RANK", "0")
        os.environ.setdefault("DS_ACCELERATOR", best_device().type)
        rank, size, local = (int(os.environ.get(name, 0)) for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK"))
        return cls(rank, size or 1, best_device(local))

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def share(self, lanes: int) -> range:
        return range(self.rank * lanes // self.size, (self.rank + 1) * lanes // self.size)

    def sum(self, values: Tensor) -> Tensor:
        dist.all_reduce(values)
        return values

    def gather(self, value: T) -> list[T]:
        """Every rank's, on every rank."""
        values = [value] * self.size
        dist.all_gather_object(values, value)
        return values

    def wait(self) -> None:
        dist.barrier()

    @contextmanager
    def joined(self, timeout_minutes: float) -> Iterator[None]:
        if self.device.type == "cuda":
            torch.cuda.set_device(self.device)
        else:
            keep_freed_memory()
        if "OMP_NUM_THREADS" not in os.environ:
            torch.set_num_threads(max(1, torch.get_num_threads() // int(os.environ.get("LOCAL_SIZE", 1))))
        backend = "nccl" if self.device.type == "cuda" else "gloo"
        timeout = timedelta(minutes=timeout_minutes)
        try:
            dist.init_process_group(backend, store=self._store(), rank=self.rank, world_size=self.size, timeout=timeout)
            yield
            self.wait()  # without it, a rank that is still talking to the others aborts as they leave
        except RuntimeError as error:
            if not (isinstance(error, dist.DistError) or _LOST_PEER.search(str(error))):
                raise
            reason = re.sub(r"^\[.*?\] ", "", headline(error)).partition(". ")[0]
            raise LostRank(
                f"Rank {self.rank} has lost touch with another rank ({reason}). "
                "Run the same command on every machine to carry on from the last checkpoint."
            ) from None
        dist.destroy_process_group()

    def _store(self) -> "dist.Store | None":
        """On one machine, ranks meet through a file. PyTorch's default would listen on every interface."""
        if self.size > int(os.environ.get("LOCAL_SIZE", 1)):
            return None
        for library in ("GLOO", "NCCL"):
            os.environ.setdefault(f"{library}_SOCKET_IFNAME", socket.if_indextoname(1))  # loopback
        if self.size == 1:
            return dist.HashStore()
        launcher = psutil.Process(os.getppid())
        path = Path(tempfile.gettempdir(), f"cwsxlnet-{launcher.pid}-{launcher.create_time()}")
        atexit.register(path.unlink, missing_ok=True)  # the store would see to this, but DeepSpeed never lets go of it
        return dist.FileStore(str(path), self.size)


def become_launcher(ranks: int, arguments: list[str]) -> NoReturn:
    """Replaces this process with the part of DeepSpeed's launcher that starts one machine's ranks.

    The `deepspeed` command would stand between the two, and doesn't pass signals on.
    """
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    slots = (visible.split(",") if visible else list(range(ranks)))[:ranks]
    world = base64.urlsafe_b64encode(json.dumps({"localhost": slots}).encode()).decode()
    launcher = [sys.executable, "-m", "deepspeed.launcher.launch", f"--world_info={world}", "--log_level=critical"]
    os.execv(sys.executable, [*launcher, str(Path(__file__).with_name("pretrain.py")), *arguments])
