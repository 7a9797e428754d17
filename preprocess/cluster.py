"""Runs a `Worker`'s methods on Ray actors. This is the only file that imports Ray."""

import logging
import os
import secrets
import site
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

from cwsxlnet.configs.errors import UserError
from cwsxlnet.preprocess.units import Worker

# (a method's name, its arguments for each call) -> the results, in order
Map = Callable[[str, Iterable[tuple[Any, ...]]], Iterator[Any]]

# Without these, Ray reports usage and listens on a routable address. It reads some of them on import.
_KEEP_TO_LOOPBACK = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_DATA_USAGE_DISABLED": "1",
    "RAY_DATA_USAGE_CLUSTER_METRICS_DISABLED": "1",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_ENABLE_AUTO_CONNECT": "0",
}
_RETRIES = 3  # for an actor that dies; an error in our own code is not retried


class _Actor:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker

    def call(self, method: str, *arguments: Any) -> Any:
        return getattr(self._worker, method)(*arguments)


@contextmanager
def ray_workers(worker: Worker, count: int | None, use_gpus: bool) -> Iterator[Map]:
    with _embedded_ray(count):
        import ray
        from ray.util import ActorPool

        count = count or int(ray.cluster_resources()["CPU"])
        gpus = ray.cluster_resources().get("GPU", 0) if use_gpus else 0
        remote: Any = ray.remote(num_cpus=1, num_gpus=int(gpus > 0), max_restarts=_RETRIES, max_task_retries=_RETRIES)
        actor_class = remote(_Actor)
        pool = ActorPool([actor_class.remote(worker) for _ in range(min(count, int(gpus) or count))])

        def run(method: str, calls: Iterable[tuple[Any, ...]]) -> Iterator[Any]:
            try:
                yield from pool.map(lambda actor, arguments: actor.call.remote(method, *arguments), list(calls))
            except ray.exceptions.RayTaskError as error:
                if isinstance(error.cause, UserError | OSError):
                    raise error.cause from None
                raise
            except (ray.exceptions.RayActorError, ray.exceptions.OutOfMemoryError) as error:
                raise UserError(f"A worker keeps dying. Run the command again to carry on. Ray says: {error}") from None

        yield run


@contextmanager
def _embedded_ray(cpus: int | None) -> Iterator[None]:
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as home:
        # Unless its home has this file, Ray asks the cloud providers' metadata addresses where it is running.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        # Ray would make a token itself, but announces that on standard error.
        Path(home, ".ray").mkdir(0o700)
        Path(home, ".ray", "auth_token").touch(0o600)
        Path(home, ".ray", "auth_token").write_text(secrets.token_hex())
        private = _KEEP_TO_LOOPBACK | {"HOME": home, "PYTHONUSERBASE": site.getuserbase()}
        with mock.patch.dict(os.environ, private):
            import ray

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
