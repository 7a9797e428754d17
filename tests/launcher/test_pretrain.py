"""Pre-training through the real launchers, on CPU ranks."""

import json
import resource
import shutil
import signal
import subprocess
from contextlib import contextmanager

import psutil
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.testing import assert_close

from cwsxlnet.configs.loading import load_settings, parse_overrides
from cwsxlnet.configs.stages import PRETRAIN
from cwsxlnet.files.atomic import locked
from cwsxlnet.files.folders import checksums
from cwsxlnet.files.saved import Saved
from cwsxlnet.launcher.tensors import to_tensors
from cwsxlnet.model.language_model import LanguageModel
from cwsxlnet.model.memory import Memory
from cwsxlnet.model.optimization import parameter_groups, set_rates, warm_up_and_decay
from cwsxlnet.shards.lanes import Lanes
from cwsxlnet.shards.mixture import Mixture
from cwsxlnet.shards.shard_set import ShardSet
from tests.launcher.support import NOISY, ON_CPU, SHORT, arguments, as_if_killed, deepspeed, wait_for_a_step, weights
from tests.support import BIN, ROOT, assert_loopback_only, losses, metrics, run


@pytest.fixture(scope="module")
def plain_losses(shards):
    """The same recipe as one plain PyTorch loop."""
    settings, data = load_settings(PRETRAIN, "tiny", parse_overrides(SHORT)), ShardSet(shards)
    train = settings.train
    torch.manual_seed(train.seed)
    model = LanguageModel(settings.model, data.vocab_size)
    model.encoder.initialise()
    groups = parameter_groups(
        model.named_parameters(), train.learning_rate, train.word_bias_learning_rate, train.weight_decay
    )
    adam = torch.optim.AdamW(groups, eps=train.adam_epsilon)
    lanes = Lanes(Mixture([data.splits["train"]]), data.special, settings.data, train.batch_size, train.seed)
    memory = Memory.empty(settings.model, train.batch_size, settings.data.mem_len, torch.float32, "cpu")
    found = []
    for step in range(train.steps):
        sequences, targets = to_tensors(lanes.batch(step, range(train.batch_size)), torch.device("cpu"))
        output = model(sequences, targets, memory, settings.data.reuse_len)
        loss, memory = output.loss / targets.used_BP.sum(), output.memory
        adam.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), train.clip)
        set_rates(adam.param_groups, warm_up_and_decay(step, train.steps, train.warmup))
        adam.step()
        found.append(float(loss.detach()))
    return found


@pytest.fixture(scope="module")
def two_ranks(shards, tmp_path_factory):
    out = tmp_path_factory.mktemp("two") / "run"
    deepspeed(2, shards, out, "train.zero_stage=3", "train.micro_batch_size=1", "train.recompute=true")
    return out


def test_two_ranks_with_zero_3_accumulation_and_recomputing_match_plain_pytorch(two_ranks, plain_losses):
    assert losses(two_ranks) == pytest.approx(plain_losses, abs=1e-4)


@pytest.mark.parametrize(("ranks", "stage"), [(1, 1), (2, 2), (2, 3)])
def test_a_checkpoint_resumes_on_another_rank_count_and_stage(two_ranks, plain_losses, shards, tmp_path, ranks, stage):
    out = as_if_killed(two_ranks, tmp_path / "run", last_checkpoint=3)
    assert "Resuming from" in deepspeed(ranks, shards, out, f"train.zero_stage={stage}").stderr
    assert losses(out) == pytest.approx(plain_losses, abs=1e-4)
    assert metrics(out)[-1]["held_out_loss"] == pytest.approx(metrics(two_ranks)[-1]["held_out_loss"], abs=1e-4)
    assert_close(weights(out), weights(two_ranks), rtol=0, atol=1e-4)


def test_resuming_is_exact_with_dropout_and_bf16_past_a_damaged_checkpoint_and_log(noisy, shards, tmp_path):
    out = as_if_killed(noisy, tmp_path / "run", last_checkpoint=6)
    (out / "checkpoints" / "step-00000006" / "optimizer.safetensors").write_bytes(b"cut short")
    lines = (out / "metrics.jsonl").read_bytes().splitlines(keepends=True)
    (out / "metrics.jsonl").write_bytes(b"".join([*lines[:2], bytes(50), lines[2], lines[3][:30], bytes(9), b"}\n"]))
    log = run(*arguments(shards, out, *NOISY), env=ON_CPU).stderr
    assert "optimizer.safetensors is damaged" in log and "step-00000003" in log
    assert losses(out) == losses(noisy)
    assert_close(weights(out), weights(noisy), rtol=0, atol=0)
    board = EventAccumulator(str(out / "tensorboard")).Reload()
    assert [event.step for event in board.Scalars("loss/train")] == list(range(1, 9))


def test_raising_the_steps_trains_on_and_spares_the_users_files(noisy, shards, tmp_path):
    out = shutil.copytree(noisy, tmp_path / "run")
    notes = [out / folder / "notes.txt" for folder in ("model", "checkpoints/step-00000003", "tensorboard")]
    for note in notes:
        note.write_text("mine")
    log = run(*arguments(shards, out, *NOISY, "train.steps=10", "train.keep_checkpoints=2"), env=ON_CPU).stderr
    assert "train.steps was 8" in log and losses(out)[:-2] == losses(noisy)
    left = {path.name: len(list(path.iterdir())) for path in (out / "checkpoints").iterdir()}
    assert left == {"step-00000003": 1, "step-00000009": 4, "step-00000010": 4}
    assert [note.read_text() for note in notes] == ["mine"] * 3 and Saved.model(out).manifest["step"] == 10


@contextmanager
def under_way(shards, out, *more, environment=ON_CPU):
    words = arguments(shards, out, "train.steps=100000", "train.checkpoint_every=100000", *more)
    with psutil.Popen([BIN / "cwsxlnet", *map(str, words)], env=environment, stderr=subprocess.PIPE, text=True) as job:
        wait_for_a_step(out, lambda: job.poll() is None)
        yield job


@pytest.mark.parametrize(("ranks", "how"), [(1, signal.SIGUSR1), (2, signal.SIGTERM), (2, "STOP")])
def test_a_request_to_stop_gets_a_checkpoint_of_the_last_step(shards, tmp_path, ranks, how):
    out = tmp_path / "run"
    with under_way(shards, out, "--ranks", ranks, environment=ON_CPU | {"TMPDIR": str(tmp_path)}) as job:
        rendezvous = list(tmp_path.glob("cwsxlnet-*/*"))
        (out / how).touch() if how == "STOP" else job.send_signal(how)
        assert "Run the same command" in job.communicate()[1]
    assert job.returncode == 75 and not (out / "model").exists()
    assert [path.exists() for path in rendezvous] == [False] * (ranks > 1)
    assert [path.name for path in (out / "checkpoints").iterdir()] == [f"step-{metrics(out)[-1]['step']:08d}"]


def test_a_silent_rank_ends_the_job_with_a_message(shards, tmp_path):
    with under_way(shards, tmp_path / "run", "--ranks", 2, "train.timeout_minutes=0.2") as job:
        silent = job.children()[1]
        silent.suspend()
        message = next(line for line in job.stderr if line.startswith(("Error", "Traceback")))
    assert "lost touch with another rank" in message and job.returncode != 0 and not silent.is_running()
    assert "12000ms" in message  # not DeepSpeed's half hour


def test_a_dead_leader_ends_the_job_with_a_message(shards, tmp_path):
    with under_way(shards, tmp_path / "run", "--ranks", 2) as job:
        job.children()[0].kill()
        assert "Rank 0 was killed by signal 9" in job.communicate()[1] and job.returncode != 0


def test_a_full_disk_leaves_the_last_checkpoint_whole(noisy, shards, tmp_path):
    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    out = as_if_killed(noisy, tmp_path / "run", last_checkpoint=3)
    before = checksums(out / "checkpoints" / "step-00000003")
    log = run(
        *arguments(shards, out, *NOISY, "train.keep_checkpoints=1"), env=ON_CPU, preexec_fn=fill_disk, status=1
    ).stderr
    assert "File too large" in log.splitlines()[-1] and "Traceback" not in log
    assert [checksums(folder) for folder in (out / "checkpoints").glob("step-*")] == [before]


def test_several_sets_with_weights(cli, refusal, shards, tmp_path):
    (tmp_path / "own.txt").write_text("".join(f"第{number}号订单已经发货。\n" for number in range(300)), "utf-8")
    run("preprocess", tmp_path / "own.txt", "--out", tmp_path / "own", "--tokenizer", shards, "--workers", 1)
    words = arguments(shards, tmp_path / "run", "--data", tmp_path / "own", "--weight", 3)
    assert "a --weight for each" in refusal(*words)
    run(*words, "--weight", 1, "train.checkpoint_minutes=1e-9", env=ON_CPU)
    assert len(list((tmp_path / "run" / "checkpoints").iterdir())) == 8
    assert "other shards or weights" in refusal(*words, "--weight", 2)


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_two_ranks_keep_to_loopback(shards, tmp_path):
    command = [
        "deepspeed",
        "--num_gpus",
        2,
        ROOT / "launcher" / "pretrain.py",
        *arguments(shards, tmp_path / "run")[1:],
    ]
    assert_loopback_only(tmp_path / "trace", *command, env=ON_CPU)


@pytest.mark.parametrize("stage", [1, 3])
def test_non_finite_steps_never_reach_the_weights_and_a_streak_ends_the_run(shards, tmp_path, stage):
    out = tmp_path / "run"
    words = arguments(shards, out, "train.learning_rate=1e30", "train.steps=50", f"train.zero_stage={stage}")
    assert "10 steps in a row were not finite" in run(*words, env=ON_CPU, status=1).stderr
    assert all(tensor.isfinite().all() for tensor in weights(out / "checkpoints" / "step-00000009").values())


def test_a_run_learns_and_shows_it(pretrained, shards):
    last = metrics(pretrained)[-1]
    assert last["held_out_loss"] < ShardSet(shards).manifest["unigram_entropy"] - 0.5
    assert last["step"] == 300 and last["sequences_per_second"] > 0
    assert last["attention"] == ("triton" if torch.cuda.is_available() else "cpu")
    assert weights(pretrained)["encoder.layers.0.attention.word_bias"].abs().max() > 0.05
    tags = EventAccumulator(str(pretrained / "tensorboard")).Reload().Tags()
    assert {"loss/train", "loss/held_out", "optimizer/gradient_norm"} <= set(tags["scalars"])
    assert tags["images"] == ["word_bias/layer_by_head"] and tags["tensors"] == ["held_out_predictions/text_summary"]


def test_init_starts_from_a_models_weights_and_settings(pretrained, shards, tmp_path):
    run("pretrain", "--init", pretrained / "model", "--data", shards, "--out", tmp_path / "run", "train.steps=1")
    assert losses(tmp_path / "run")[0] < ShardSet(shards).manifest["unigram_entropy"] - 0.5


def test_dry_run_writes_nothing(cli, shards, tmp_path):
    plan = dict(
        line.split() for line in cli(*arguments(shards, tmp_path / "run", "--dry-run", "--ranks", 2)).splitlines()
    )
    assert (plan["ranks"], plan["micro_batch_size"], plan["start"]) == ("2", "2", "new")
    assert not list(tmp_path.iterdir())


def test_a_finished_run_is_left_alone(cli, noisy, shards):
    before = (noisy / "model" / "manifest.json").stat().st_mtime_ns
    cli(*arguments(shards, noisy, *NOISY))
    assert (noisy / "model" / "manifest.json").stat().st_mtime_ns == before


def test_mistakes_are_refused_before_deepspeed_starts(refusal, noisy, shards, tmp_path):
    out, notes = tmp_path / "run", tmp_path / "notes.txt"
    notes.write_text("mine")
    assert "does not exist" in refusal(*arguments(tmp_path / "missing", out))
    assert "Did you mean train.steps" in refusal(*arguments(shards, out, "train.step=1"))
    assert "one batch needs" in refusal(*arguments(shards, out, "train.batch_size=100000"))
    assert "GiB on each rank" in refusal(*arguments(shards, out, "model.d_model=1000000"))
    assert "These counts can: 1, 2, 4" in refusal(*arguments(shards, out, "--ranks", 3))
    assert "not a run" in refusal(*arguments(shards, notes.parent, "--overwrite"))
    assert "train.seed=0, not 1" in refusal(*arguments(shards, noisy, *NOISY, "train.seed=1"))
    assert "holds the input" in refusal(*arguments(shards, noisy, "--init", noisy / "model", "--overwrite"))
    assert "must be on a file system" in refusal(*arguments(shards, "s3://ours/run"))
    with locked(noisy / ".lock", noisy):
        assert "Another job" in refusal(*arguments(shards, noisy, *NOISY, "--overwrite"))
    other = shutil.copytree(shards, tmp_path / "other") / "manifest.json"
    other.write_text(json.dumps(json.loads(other.read_text()) | {"fingerprint": "other"}))
    assert "other shards" in refusal(*arguments(other.parent, noisy, *NOISY))
    assert not out.exists()


def test_two_ranks_give_one_message(shards, tmp_path):
    log = deepspeed(2, shards, tmp_path / "run", "train.stpes=1", status=1).stderr
    assert log.count("Unknown setting") == 1 and "Traceback" not in log
