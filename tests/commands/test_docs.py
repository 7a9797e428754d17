"""The manual's commands, run as a user would: from an installed wheel, beside a `model.py` of their own."""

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
from tests.support import ROOT, SMALL, reviews, write_csv

# Only the sizes differ from the docs'. An imported model has its own.
SHRINK = {
    "pretrain": ["train.steps=2", "train.eval_batches=1"],
    "finetune": ["finetune.epochs=1", "finetune.filters=8"],
    "word2vec": ["word2vec.epochs=1"],
}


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
    """The files that the docs speak of. Folders named like the two hub ids stand in for downloads."""
    (tmp_path / "corpus").mkdir()
    shutil.copy(corpus, tmp_path / "corpus")
    shutil.copy(home / "gold.txt", tmp_path)
    shutil.copy(train_table, tmp_path)
    write_csv(tmp_path / "test.csv", reviews(20, seed=3))
    book = openpyxl.Workbook()
    for row in ["评论"], ["房间很干净"]:
        book.active.append(row)
    book.save(tmp_path / "reviews.xlsx")
    shutil.copytree(segmenter, tmp_path / "LTP" / "legacy")
    save_bert(tmp_path / "google-bert" / "bert-base-chinese", corpus, num_hidden_layers=6)
    (tmp_path / "model.py").write_text("raise SystemExit('This is the user’s own module.')\n", "utf-8")
    return tmp_path


@pytest.mark.parametrize("name", ["docs/commands.md", "docs/light.md"])
def test_the_commands_run_in_order_from_a_wheel(name, programs, desk):
    def call(program, *words):
        done = subprocess.run([programs / program, *words], cwd=desk, capture_output=True, encoding="utf-8")
        assert done.returncode == 0, f"{words}\n{done.stderr}"
        return done.stdout

    assert call("python", "-c", "import cwsxlnet; print(cwsxlnet.__file__)").startswith(str(programs.parent))
    lines = "".join(code_blocks(ROOT / name, "sh")).splitlines()
    for program, command, *words in map(shlex.split, lines):
        sizes = SMALL * (command == "pretrain" and "--init" not in words)
        call(program, command, *words, *sizes, *SHRINK.get(command, []))
    assert lines
    for program in code_blocks(ROOT / name, "python"):
        assert call("python", "-c", program)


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
