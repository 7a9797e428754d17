import re
import shlex
import subprocess
import sys
from importlib.metadata import packages_distributions

import pytest
from typer.main import get_command

from cwsxlnet.launcher.cli import app
from tests.support import ROOT


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "cwsxlnet", "--help"], capture_output=True, text=True
    )
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "finetune" in done.stdout and not imported & {"torch", "numpy", "ray", "pydantic", "deepspeed"}


def test_no_launcher_file_hides_a_library():
    libraries = {*packages_distributions(), *sys.stdlib_module_names}
    assert not {path.stem for path in (ROOT / "launcher").glob("[!_]*.py")} & libraries


@pytest.mark.parametrize("page", [*ROOT.glob("README*.md"), *ROOT.glob("docs/*.md")], ids=lambda page: page.name)
def test_the_docs_commands_parse_and_their_links_lead_somewhere(page):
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
