"""Runs a `Worker`'s methods on Ray actors. This is the only file that imports Ray."""

import logging
import os
import random
import secrets
import signal
import site
import sys
import tempfile
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any, Protocol

from cwsxlnet.runtime.cores import usable_cores
from cwsxlnet.runtime.errors import UserError, headline, require

log = logging.getLogger(__name__)

# (a method's name, its arguments for each call) -> the results, in order
Map = Callable[[str, Sequence[tuple[Any, ...]]], Iterator[Any]]

# Without these, Ray reports usage and listens on a routable address. It reads some of them on import.
_NO_REPORTS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_DATA_USAGE_DISABLED": "1",
    "RAY_DATA_USAGE_CLUSTER_METRICS_DISABLED": "1",
    "RAY_ENABLE_AUTO_CONNECT": "0",
}
_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
# What the workers still need from the user's own home.
_IN_HOME = {
    "AWS_CONFIG_FILE": "~/.aws/config",
    "AWS_SHARED_CREDENTIALS_FILE": "~/.aws/credentials",
    "FSSPEC_CONFIG_DIR": "~/.config/fsspec",
}
_INSIDE_A_JOB = "RAY_JOB_CONFIG_JSON_ENV_VAR"  # `ray job submit` sets it
_RETRIES = 3  # for an actor that dies; an error in our own code is not retried
_PATIENCE_SECONDS = 60
# The path of a socket may have 103 bytes on every system, and Ray's lie 76 below the temporary folder.
_LONGEST_TEMPORARY = 27


class Worker(Protocol):
    def missing(self, paths: list[Path]) -> list[Path]:
        """Those that it can't see."""


class _Actor:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker

    def call(self, method: str, *arguments: Any) -> Any:
        return getattr(self._worker, method)(*arguments)


class _Pool:
    """Gives work only to actors that are up. Ray's own restart would hold a unit until its lost node came back."""

    def __init__(self, start_actor: Callable[[], Any], count: int, shared: list[Path]) -> None:
        self._start_actor, self._shared = start_actor, shared
        self._idle: list[Any] = []
        self._busy: dict[Any, tuple[Any, int | None]] = {}  # a result to come -> its actor, and the call's number
        for _ in range(count):
            self._recruit()

    def map(self, method: str, calls: Sequence[tuple[Any, ...]]) -> Iterator[Any]:
        waiting, deaths = deque(range(len(calls))), Counter[int | None]()
        results: dict[int, Any] = {}
        for wanted in range(len(calls)):
            while wanted not in results:
                while waiting and self._idle:
                    actor, next_call = self._idle.pop(), waiting.popleft()
                    self._busy[actor.call.remote(method, *calls[next_call])] = actor, next_call
                number, result, death = self._next_answer()
                if death:
                    deaths[number] += 1
                    allowed = _RETRIES * (len(self._busy) if number is None else 1)
                    require(deaths[number] <= allowed, f"Workers keep dying. Run again to carry on. Ray says: {death}")
                    waiting.extendleft([] if number is None else [number])
                elif number is None:
                    require(not result, f"A worker can't see {result and result[0]}. Use storage that all nodes share.")
                else:
                    results[number] = result
            yield results.pop(wanted)

    def _recruit(self) -> None:
        actor = self._start_actor()
        self._busy[actor.call.remote("missing", self._shared)] = actor, None

    def _next_answer(self) -> tuple[int | None, Any, Exception | None]:
        import ray

        while not (ready := ray.wait(list(self._busy), timeout=_PATIENCE_SECONDS)[0]):
            if all(number is None for _, number in self._busy.values()):
                log.info("Waiting for the cluster to have room for a worker.")
        actor, number = self._busy.pop(ready[0])
        try:
            result = ray.get(ready[0])
        except ray.exceptions.RayTaskError as error:
            if isinstance(error.cause, UserError | OSError):
                raise error.cause from None
            raise
        except (ray.exceptions.RayActorError, ray.exceptions.OutOfMemoryError) as error:
            log.warning("A worker was lost. Another will do its work.")
            self._recruit()
            return number, None, error
        self._idle.append(actor)
        return number, result, None


@contextmanager
def ray_workers(
    worker: Worker, count: int | None, use_gpus: bool, address: str | None, shared: list[Path]
) -> Iterator[Map]:
    """`shared` are some paths that every worker must be able to see."""
    address = address or ("auto" if _INSIDE_A_JOB in os.environ else None)
    with _ray(address, count):
        import ray

        resources = ray.cluster_resources()
        gpus = int(resources.get("GPU", 0)) if use_gpus else 0
        actor_class: Any = ray.remote(num_cpus=1, num_gpus=int(gpus > 0))(_Actor)
        yield _Pool(lambda: actor_class.remote(worker), count or gpus or int(resources.get("CPU", 1)), shared).map


def _ray(address: str | None, cpus: int | None) -> AbstractContextManager[None]:
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        log.info("Using the Ray cluster that this program has joined.")
        return nullcontext()
    # Ray would count the machine's cores, and not those that a scheduler has allotted to us.
    return _joined_ray(address) if address else _embedded_ray(cpus or usable_cores())


@contextmanager
def _joined_ray(address: str) -> Iterator[None]:
    with _borrowed_process(_NO_REPORTS):
        import ray

        # Ray takes this word to mean a new cluster, with all its defaults.
        require(address != "local", "For a cluster on this machine alone, leave out --ray-address.")
        try:
            ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False)
        except (ConnectionError, ValueError, ray.exceptions.RayError) as error:
            raise UserError(f"The Ray cluster at {address} can't be reached: {headline(error)}") from None
        try:
            yield
        finally:
            ray.shutdown()


@contextmanager
def _embedded_ray(cpus: int) -> Iterator[None]:
    with tempfile.TemporaryDirectory(prefix="ray", dir=_short_temporary_folder(), ignore_cleanup_errors=True) as home:
        # Unless its home has this file, Ray asks the cloud providers' metadata addresses where it is running.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        # Ray would make a token itself, but announces that on standard error.
        Path(home, ".ray").mkdir(0o700)
        Path(home, ".ray", "auth_token").touch(0o600)
        Path(home, ".ray", "auth_token").write_text(secrets.token_hex())
        kept = {name: os.environ.get(name, str(Path(path).expanduser())) for name, path in _IN_HOME.items()}
        kept["PYTHONUSERBASE"] = site.getuserbase()
        with _borrowed_process(_NO_REPORTS | _LOOPBACK | kept | {"HOME": home}):
            import ray
            from ray._private import ray_constants
            from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

            # Ray reads `_LOOPBACK` on import, which may have come before this job, and will outlast it.
            ray_constants.ENABLE_RAY_CLUSTER = False
            forget_token = AuthenticationTokenLoader.instance().reset_cache  # or it keeps the first that it sees
            forget_token()
            try:
                ray.init(
                    address="local",
                    num_cpus=cpus,
                    include_dashboard=False,
                    object_store_memory=100 * 2**20,  # only receipts pass through it
                    logging_level=logging.ERROR,
                    log_to_driver=False,
                    _node_ip_address="127.0.0.1",
                    _temp_dir=home,
                )
                yield
            finally:
                ray.shutdown()
                forget_token()
                ray_constants.ENABLE_RAY_CLUSTER = not ray_constants.IS_WINDOWS_OR_OSX


def _short_temporary_folder() -> str:
    for folder in tempfile.gettempdir(), "/tmp", "/var/tmp", "/dev/shm":
        if len(os.fsencode(folder)) <= _LONGEST_TEMPORARY and os.access(folder, os.W_OK | os.X_OK):
            return folder
    raise UserError(f"Ray's sockets need a short path. Set TMPDIR to a folder of at most {_LONGEST_TEMPORARY} bytes.")


@contextmanager
def _borrowed_process(variables: Mapping[str, str]) -> Iterator[None]:
    """Adds to the environment for a while, and then also undoes what Ray does to the process that starts it."""
    environment, on_sigterm = dict(os.environ), signal.getsignal(signal.SIGTERM)
    on_exception, random_state = sys.excepthook, random.getstate()
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment)
        sys.excepthook = on_exception
        random.setstate(random_state)
        if on_sigterm is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_sigterm)
