"""Small made-up data, and a way to run commands as a user does."""

import csv
import json
import random
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
BIN = Path(sys.executable).parent

SUBJECTS = ["房间", "早餐", "服务", "位置", "屏幕", "电池", "包装", "故事", "前台", "浴室", "键盘", "价格"]
DEGREES = ["很", "非常", "真", "比较", "特别"]
PRAISE = ["不错", "干净", "满意", "方便", "漂亮", "舒服"]
BLAME = ["糟糕", "失望", "难受", "麻烦", "破旧", "吵闹"]
OPENINGS = ["", "今天", "昨天", "这次", "上周", "朋友 说", "我们 觉得", "2023 年", "WiFi 和"]

SMALL = [
    *("data.seq_len=32", "data.reuse_len=16", "data.mem_len=24", "data.num_predict=8", "data.perm_size=16"),
    *("model.n_layer=2", "model.d_model=32", "model.n_head=2", "model.d_inner=64"),
    *("train.batch_size=4", "train.precision=fp32", "train.log_every=1", "train.eval_batches=2"),
]


def review_words(rng, verdicts):
    words = rng.choice(OPENINGS).split()
    for _ in range(rng.randint(1, 4)):
        words += [rng.choice(SUBJECTS), rng.choice(DEGREES), rng.choice(verdicts), rng.choice("，。！")]
    return words


def reviews(count, seed):
    rng = random.Random(seed)
    return [("".join(review_words(rng, (BLAME, PRAISE)[i % 2])), ("差评", "好评")[i % 2]) for i in range(count)]


def write_csv(path, rows, header=("text", "label")):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def run(*words, stdin=None, status=0, program="cwsxlnet", **options):
    command = [str(BIN / program), *map(str, words)]
    done = subprocess.run(command, input=stdin, capture_output=True, encoding="utf-8", timeout=300, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def assert_loopback_only(trace, program, *words, **options):
    """Every address that the command or its children connect to or listen on."""
    strace = ["strace", "-f", "--seccomp-bpf", "-e", "trace=connect,bind", "-o", trace]
    subprocess.run([*strace, BIN / program, *map(str, words)], check=True, **options)
    addresses = set(re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', trace.read_text()))
    assert addresses and addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


def metrics(run_folder):
    return [json.loads(line) for line in (run_folder / "metrics.jsonl").read_text().splitlines()]


def losses(run_folder):
    return [line["loss"] for line in metrics(run_folder)]
