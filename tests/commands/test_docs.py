"""The manual's commands, run as a user would: from an installed wheel, beside a `model.py` of their own."""

import os
import re
import shlex
import shutil
import site
import subprocess
import sys
import venv

import openpyxl
import pytest
from typer.main import get_command

from cwsxlnet.cli.main import app
from tests.commands.test_import import save_bert
from tests.support import BIN, ROOT, reviews, write_csv


# Only the sizes differ from the docs'. An imported model has its own.
def smaller(words):
    if "pretrain" in words or "launcher/pretrain.py" in words:
        return ["train.epochs=0.01" if "train.hours" in str(words) else "train.steps=2", "train.eval_batches=1"]
    if "finetune" in words and "tfidf" not in words:
        return ["finetune.epochs=1", *["finetune.filters=8"] * ("vectors" in words)]
    return ["word2vec.epochs=1"] * ("word2vec" in words)


def code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """The `bin` of a new environment that has our wheel, and borrows this one's libraries."""
    folder = tmp_path_factory.mktemp("installed")
    litter = shutil.ignore_patterns(".*", "build", "demo", "tests", "wheels", "*.egg-info")
    source = shutil.copytree(ROOT, folder / "source", symlinks=True, ignore=litter)
    pip, offline = [sys.executable, "-m", "pip", "--quiet"], ["--no-deps", "--no-index"]
    subprocess.run([*pip, "wheel", *offline, "--no-build-isolation", "--wheel-dir", folder, source], check=True)
    shutil.rmtree(source)
    venv.create(folder / "env")
    subprocess.run([*pip, "--python", folder / "env", "install", *offline, *folder.glob("*.whl")], check=True)
    (packages,) = folder.glob("env/lib/*/site-packages")
    (packages / "libraries.pth").write_text("\n".join(site.getsitepackages()))
    return folder / "env" / "bin"


@pytest.fixture
def desk(tmp_path, home, segmenter, corpus, train_table):
    """The files that the docs speak of. A folder named like the hub id stands in for a download."""
    (tmp_path / "corpus").mkdir()
    shutil.copy(corpus, tmp_path / "corpus")
    shutil.copy(home / "gold.txt", tmp_path)
    shutil.copy(train_table, tmp_path)
    write_csv(tmp_path / "test.csv", reviews(20, seed=3))
    book = openpyxl.Workbook()
    for row in ["评论"], ["房间很干净"]:
        book.active.append(row)
    book.save(tmp_path / "reviews.xlsx")
    save_bert(tmp_path / "google-bert" / "bert-base-chinese", corpus, num_hidden_layers=6)
    (tmp_path / "model.py").write_text("raise SystemExit('This is the user’s own module.')\n", "utf-8")
    return tmp_path


def call(desk, program, *words):
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(desk / "no-cache")}
    done = subprocess.run([program, *words], cwd=desk, env=offline, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, f"{words}\n{done.stderr}"
    return done.stdout


@pytest.mark.parametrize("name", ["docs/commands.md", "docs/light.md", "docs/python.md"])
def test_the_commands_run_in_order_from_a_wheel(name, programs, desk):
    assert call(desk, programs / "python", "-c", "import cwsxlnet as c; print(c.__file__)").startswith(
        str(programs.parent)
    )
    lines, snippets = "".join(code_blocks(ROOT / name, "sh")).splitlines(), code_blocks(ROOT / name, "python")
    assert lines or snippets
    for program, *words in map(shlex.split, lines):
        call(desk, programs / program, *words, *smaller(words))
    for snippet in snippets:
        assert call(desk, programs / "python", "-c", snippet)


def test_the_readmes_commands_run_on_your_own_files_without_a_hub(desk):
    english, chinese = (code_blocks(ROOT / name, "sh")[1] for name in ("README.md", "README.zh.md"))
    assert english == chinese and "--exclude" in english
    (desk / "launcher").symlink_to(ROOT / "launcher")
    for program, *words in map(shlex.split, english.splitlines()):
        call(desk, BIN / program, *words, *smaller(words))
    (snippet,) = code_blocks(ROOT / "README.md", "python")
    assert call(desk, BIN / "python", "-c", snippet).split()[0] in ("好评", "差评")
    assert openpyxl.load_workbook(desk / "predictions.xlsx").active["A2"].value == "房间很干净"


@pytest.mark.parametrize("page", [*ROOT.glob("README*.md"), *ROOT.glob("docs/*.md")], ids=lambda page: page.name)
def test_every_command_parses_and_every_link_leads_somewhere(page):
    text = page.read_text("utf-8")
    for line in re.findall(r"^\s*cwsxlnet (.*)", text, re.MULTILINE):
        command, words = get_command(app), shlex.split(line, comments=True)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context("cwsxlnet", words)
    for name, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", text):
        target = page.parent / (name or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
