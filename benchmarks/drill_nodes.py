"""Runs each job on two "nodes", loses one, and checks that the result is that of an undisturbed job.

    python -m benchmarks.drill_nodes CORPUS... [--job preprocess|pretrain] [--submit]

The nodes are network namespaces with no route out, so this needs Linux, `ip` and root. `--submit` goes through
`ray job submit`, which needs `ray[default]`.
"""

import argparse
import os
import secrets
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from benchmarks.drill import outcome, preprocess_words, pretrain_words
from benchmarks.harness import cwsxlnet
from cwsxlnet.files.atomic import partial_path
from cwsxlnet.files.folders import checksums

BIN = Path(sys.executable).parent
NODES = [f"cwsxlnet-{os.getpid()}-{number}" for number in range(2)]
ADDRESSES = ["10.77.0.1", "10.77.0.2"]
TIMEOUT_MINUTES = 0.5


def ip(words: str) -> str:
    return subprocess.check_output(["ip", *words.split()], text=True)


@contextmanager
def two_nodes() -> Iterator[None]:
    try:
        for node in NODES:
            ip(f"netns add {node}")
        ip(f"link add wire netns {NODES[0]} type veth peer name wire netns {NODES[1]}")
        for node, address in zip(NODES, ADDRESSES, strict=True):
            for words in f"address add {address}/24 dev wire", "link set wire up", "link set lo up":
                ip(f"-n {node} {words}")
        yield
    finally:
        for node in NODES:
            lose(node)
            ip(f"netns delete {node}")


def lose(node: str) -> None:
    """The cable goes first, so that the other node is told nothing."""
    subprocess.run(["ip", "-n", node, "link", "set", "wire", "down"], capture_output=True)
    for pid in ip(f"netns pids {node}").split():
        with suppress(psutil.NoSuchProcess):
            psutil.Process(int(pid)).kill()


def start(node: str, environment: dict[str, str], program: str, *words: object) -> subprocess.Popen[str]:
    command = ["ip", "netns", "exec", node, BIN / program, *map(str, words)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.Popen(command, env=os.environ | environment, text=True, **pipes)


def finish(job: subprocess.Popen[str]) -> str:
    log = job.communicate(timeout=600)[0]
    assert not job.returncode, log
    return log


def wait_until(condition: Callable[[], object], job: subprocess.Popen[str]) -> None:
    while not condition():
        assert job.poll() is None, job.communicate()[0]
        time.sleep(0.02)


def drill_pretrain(folder: Path) -> None:
    (folder / "hostfile").write_text("".join(f"{address} slots=1\n" for address in ADDRESSES))

    def launch(name: str) -> list[subprocess.Popen[str]]:
        launcher = ["--hostfile", folder / "hostfile", "--no_ssh", "--master_addr", ADDRESSES[0], "--node_rank"]
        script = [Path(__file__).parent.parent / "launcher" / "pretrain.py", *pretrain_words(folder, name, 100)[1:]]
        script += ["train.zero_stage=2", f"train.timeout_minutes={TIMEOUT_MINUTES}"]
        environment = {"GLOO_SOCKET_IFNAME": "wire", "OMP_NUM_THREADS": "1"}
        return [start(node, environment, "deepspeed", *launcher, rank, *script) for rank, node in enumerate(NODES)]

    list(map(finish, launch("run")))
    survivor, _ = launch("disturbed-run")
    wait_until(lambda: any(folder.glob("disturbed-run/checkpoints/step-*30")), survivor)
    lose(NODES[1])
    lost = time.monotonic()
    log = survivor.communicate(timeout=600)[0]
    assert survivor.returncode and "lost touch" in log and "Traceback" not in log, log
    print(f"pretrain: the timeout was {60 * TIMEOUT_MINUTES} s, and node 0 gave up after {time.monotonic() - lost:.0f}")
    ip(f"-n {NODES[1]} link set wire up")
    assert "Resuming from" in "".join(map(finish, launch("disturbed-run")))
    assert outcome(folder / "disturbed-run") == outcome(folder / "run")
    print("pretrain: resumed on both nodes; the losses and weights are the same")


def drill_preprocess(corpus: list[str], folder: Path, submit: bool) -> None:
    (home := folder / "home").mkdir()
    (home / "ray_bootstrap_config.yaml").write_text("{}")  # or Ray asks the clouds' metadata addresses
    environment = {"HOME": str(home), "RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex()}
    environment |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9"}
    head = f"{ADDRESSES[0]}:6379"
    roles = [["--head", f"--include-dashboard={submit}", "--temp-dir", folder / "ray"], ["--address", head]]
    for node, address, role in zip(NODES, ADDRESSES, roles, strict=True):
        sizes = ["--num-cpus", 1, "--object-store-memory", 10**8]
        finish(start(node, environment, "ray", "start", *role, "--node-ip-address", address, *sizes))

    words = preprocess_words(corpus, folder / "disturbed", workers=2)
    if submit:
        job = start(
            NODES[0],
            environment,
            "ray",
            "job",
            "submit",
            "--address",
            "http://127.0.0.1:8265",
            "--",
            BIN / "cwsxlnet",
            *words,
        )
    else:
        job = start(NODES[0], environment, "cwsxlnet", *words, "--ray-address", head)
    wait_until(lambda: len(list(partial_path(folder / "disturbed").glob("train-*.tar"))) > 5, job)
    lose(NODES[1])
    lost = time.monotonic()
    assert "A worker was lost" in finish(job)
    assert checksums(folder / "disturbed") == checksums(folder / "shards")
    print(f"preprocess: the other node had finished {time.monotonic() - lost:.0f} s later; every file is the same")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", nargs="+", type=os.path.abspath)
    parser.add_argument("--job", choices=["preprocess", "pretrain"], help="default: both")
    parser.add_argument("--submit", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        cwsxlnet(*preprocess_words(arguments.corpus, Path(folder, "shards"), workers=1))
        if arguments.job != "pretrain":
            with two_nodes():
                drill_preprocess(arguments.corpus, Path(folder), arguments.submit)
        if arguments.job != "preprocess":
            with two_nodes():
                drill_pretrain(Path(folder))


if __name__ == "__main__":
    main()
