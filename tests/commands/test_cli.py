import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions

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


def test_version(cli):
    assert cli("--version").split() == [
        "cwsxlnet",
        tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"],
    ]


def test_importing_the_api_loads_no_training_library():
    code = "import sys; from cwsxlnet import api; print(*sys.modules)"
    imported = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not imported & {"torch", "ray", "deepspeed", "transformers", "sklearn", "gensim"}


def test_without_gensim_word2vec_says_how_to_get_it(tmp_path):
    (tmp_path / "corpus.txt").write_text("房间很干净\n", "utf-8")
    code = """if True:
        import sys
        class Without:
            def find_spec(name, *_):
                if name == "gensim":
                    raise ModuleNotFoundError(name=name)
        sys.meta_path.insert(0, Without)
        from cwsxlnet.cli.main import main
        main(["word2vec", "corpus.txt", "--out", "vectors"])
    """
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1 and "make gensim" in done.stderr and not (tmp_path / "vectors").exists()
