"""Through the commands: no output costs a user a byte, and nothing that they type is dropped."""

import json
import shutil
import signal
import subprocess
import time

import pytest

from cwsxlnet.files.folders import checksums
from tests.commands.test_import import save_bert
from tests.support import BIN, ROOT, SMALL, reviews, write_csv

STORED = ROOT / "tests" / "released" / "v1"
# Each command that writes, once for each thing that it reads (IN), and what --overwrite may find at OUT.
WRITERS = [
    ("train-segmenter IN --out OUT", "gold.txt", "segmenter"),
    ("preprocess IN corpus.txt --segmenter jieba --out OUT", "gold.txt", "shards"),
    ("preprocess corpus.txt --exclude IN --segmenter jieba --out OUT", "train.csv", "shards"),
    ("preprocess corpus.txt --characters IN --segmenter jieba --out OUT", "gold.txt", "shards"),
    ("preprocess corpus.txt --segmenter IN --out OUT", "segmenter", "shards"),
    ("preprocess corpus.txt --tokenizer IN --out OUT", "shards", "shards"),
    (f"pretrain --data IN --out OUT {' '.join(SMALL)} train.steps=1", "shards", "run"),
    ("pretrain --data shards --init IN --out OUT train.steps=1", "model", "run"),
    ("import IN --out OUT", "bert", "imported"),
    ("word2vec IN --out OUT", "gold.txt", "vectors"),
    ("word2vec corpus.txt --lexicon IN --out OUT", "gold.txt", "vectors"),
    ("word2vec corpus.txt --continue-from IN --out OUT", "vectors", "vectors"),
    ("finetune --model tfidf --train IN --out OUT", "train.csv", "tfidf"),
    ("finetune --model tfidf --train other.csv --dev IN --out OUT", "train.csv", "tfidf"),
    ("finetune --model tfidf --train other.csv --config IN --out OUT", "mine.yaml", "tfidf"),
    ("finetune --model IN --train other.csv --out OUT", "model", "tfidf"),
    ("export IN --out OUT", "light", "tfidf"),
    ("evaluate tfidf IN --report OUT", "train.csv", None),
    ("evaluate IN train.csv --report OUT", "tfidf", None),
    ("predict tfidf IN --out OUT", "train.csv", None),
    ("vectors export IN --out OUT", "vectors", None),
]


@pytest.fixture(scope="module")
def originals(tmp_path_factory, home, segmenter, corpus):
    folder = tmp_path_factory.mktemp("originals")
    for name in "shards", "run", "model", "imported", "vectors", "classifiers/tfidf", "classifiers/light":
        shutil.copytree(STORED / name, folder / name.rpartition("/")[2])
    shutil.copytree(segmenter, folder / "segmenter")
    shutil.copy(home / "gold.txt", folder)
    shutil.copy(corpus, folder)
    write_csv(folder / "train.csv", reviews(40, seed=1))
    write_csv(folder / "other.csv", reviews(40, seed=2))
    (folder / "mine.yaml").write_text("finetune: {seed: 1}")
    save_bert(folder / "bert", corpus)
    return folder


@pytest.fixture
def desk(originals, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(originals, tmp_path / "desk"))
    return tmp_path / "desk"


@pytest.mark.parametrize("relation", ["equal", "nested", "input is a link", "output is a link"])
@pytest.mark.parametrize(("command", "read", "earlier"), WRITERS, ids=[row[0][:50] for row in WRITERS])
def test_an_output_is_never_an_input(refusal, desk, command, read, earlier, relation):
    source = target = desk / read
    if relation != "equal" and earlier:
        target = shutil.copytree(desk / earlier, desk / "out")
        source = target / "inside" / read
        source.parent.mkdir()
        (desk / read).rename(source)
    elif relation != "equal" and source.is_dir():
        target = source / "weights.safetensors"
    link = desk / f"link{(desk / read).suffix}"
    if relation == "input is a link":
        link.symlink_to(source)
        source = link
    if relation == "output is a link":
        link.symlink_to(target)
        target = link

    before = checksums(desk)
    message = refusal(*({"IN": source, "OUT": target}.get(word, word) for word in command.split()), "--overwrite")
    assert checksums(desk) == before
    assert "the input" in message or relation == "equal"  # where it may be refused as another kind of folder


def test_overwriting_a_released_classifier_keeps_the_notes_in_it(cli, desk):
    (desk / "light" / "tensorboard").mkdir()
    (desk / "light" / "tensorboard" / "events.out.tfevents.1.host").touch()
    (desk / "light" / "tokenizer" / "notes.txt").write_text("mine")
    cli("finetune", "--model", "tfidf", "--train", "train.csv", "--out", "light", "--overwrite")
    assert set(checksums(desk / "light")) == {*checksums(desk / "tfidf"), "tokenizer/notes.txt"}
    assert json.loads(cli("inspect", "light", "--json", "--verify"))["runtime"] == "linear"


def test_an_earlier_result_among_the_inputs_is_not_read(cli, refusal, desk):
    (desk / "texts").mkdir()
    shutil.copy("gold.txt", "texts")
    words = ["word2vec", "texts", "--out", "texts/vectors", "word2vec.epochs=1", "--overwrite"]
    assert cli(*words) == cli(*words)

    shutil.rmtree("texts/vectors")
    cli("predict", "tfidf", "texts", "--out", "texts/p.jsonl")
    assert "is the input" in refusal("predict", "tfidf", "texts", "--out", "texts/p.jsonl", "--overwrite")


def test_a_file_on_standard_input_is_an_input(desk):
    before = checksums(desk)
    with (desk / "train.csv").open() as table:
        words = [BIN / "cwsxlnet", "predict", "tfidf", "--out", "train.csv", "--overwrite"]
        assert b"is the input" in subprocess.run(words, stdin=table, capture_output=True).stderr
    assert checksums(desk) == before


def test_sigterm_leaves_no_partial_file(desk):
    before = {path.name for path in desk.iterdir()}
    with subprocess.Popen([BIN / "cwsxlnet", "predict", "tfidf", "--out", "p.csv"], stdin=subprocess.PIPE) as job:
        while not (desk / ".p.csv.partial").exists():
            assert job.poll() is None
            time.sleep(0.01)
        job.terminate()
        assert job.wait() == 128 + signal.SIGTERM
    assert {path.name for path in desk.iterdir()} == before


def test_the_demo_leaves_a_users_project_alone(refusal, tmp_path):
    (tmp_path / "data").mkdir()
    for name in "README.txt", "train.csv":
        (tmp_path / "data" / name).write_text("mine")
    before = checksums(tmp_path)
    assert "not this demo's" in refusal("demo", "--out", tmp_path, "--overwrite")
    assert checksums(tmp_path) == before


def test_every_train_and_dev_file_is_read(cli, desk):
    files = ["--train", "train.csv", "--train", "other.csv", "--dev", "train.csv", "--dev", "other.csv"]
    cli("finetune", "--model", "tfidf", *files, "--out", "out")
    facts = json.loads(cli("inspect", "out", "--json"))["data"]
    assert (facts["train_rows"], facts["dev_rows"]) == (80, 80)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("finetune --model tfidf --model model --train train.csv --out out", "--model is given 2 times"),
        ("predict tfidf train.csv --out a.csv --out=b.csv", "--out is given 2 times"),
        ("vectors nearest vectors 干净 --count 1 --count 2", "--count is given 2 times"),
        ("finetune --model model --train train.csv --out out train.seed=7", "Did you mean finetune.seed?"),
        ("finetune --model model --train train.csv --out out finetune.filters=7", "doesn't use finetune.filters"),
        ("finetune --model model --train train.csv --out out --head cls finetune.head=svm", "disagree"),
        ("preprocess corpus.txt --tokenizer shards --out out tokenizer.markers=true", "doesn't use tokenizer.markers"),
    ],
)
def test_nothing_that_is_typed_is_dropped(refusal, desk, command, message):
    assert message in refusal(*command.split())
