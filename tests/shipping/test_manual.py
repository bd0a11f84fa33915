"""The code in the README, the manual and `examples/` runs."""

import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import gpuensemble
from support.commands import run
from support.families import problem

pytest.importorskip("matplotlib").use("agg")
image, pyplot = pytest.importorskip("matplotlib.image"), pytest.importorskip("matplotlib.pyplot")
ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PACKAGES_OF = {
    "distributed.md": ("dask", "distributed", "pyarrow"),
    "export.md": ("onnx", "onnxruntime", "shap", "treelite"),
}


def needs(*packages):
    for name in packages:
        pytest.importorskip(name)


def blocks_of(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    pyplot.close("all")


@pytest.mark.parametrize(
    "page", [own for own in PAGES if blocks_of(own, "python")], ids=lambda own: own.name
)
def test_a_pages_python(page):
    needs(*PACKAGES_OF.get(page.name, ()))
    exec("\n".join(blocks_of(page, "python")), names := {"__name__": "__main__"})
    assert any("gpuensemble" in repr(getattr(own, "__module__", own)) for own in names.values())


@pytest.mark.parametrize("page", [ROOT / "README.md", ROOT / "docs/command-line.md"])
def test_a_pages_commands(page):
    needs("webencodings", "pyarrow")
    X, y = problem("two classes")
    for name in ("data.csv", "new.csv"):
        X.assign(label=y, id=range(len(y))).to_csv(name, index=False)
    lines = [shlex.split(own, comments=True) for own in "".join(blocks_of(page, "sh")).splitlines()]
    commands = [line[1:] for line in lines if line[:1] == ["gpuensemble"]]
    assert len([run(*command) for command in commands]) >= 3


@pytest.mark.parametrize(
    "name", [own.stem for own in ROOT.glob("examples/*.py") if own.stem != "demo"]
)
def test_an_example_draws_its_picture(name):
    runpy.run_path(ROOT / "examples" / f"{name}.py")
    assert image.imread(f"{name}.png").std() > 0.05


def test_the_demo_trains_a_model_and_ranks_every_family():
    output = subprocess.check_output([sys.executable, ROOT / "examples/demo.py"], text=True)
    assert len(re.findall(r"^\d +[a-z-]+(?: +[.\d]+){3} +0\.9", output, re.M)) == 9
    assert Path("demo-model.html").read_text("utf-8").count("<img") == 6
    assert Path("demo-report.html").read_text("utf-8").count("<img") == 8


def test_the_manual_builds_with_every_public_name(tmp_path):
    needs("mkdocs")
    line = ["mkdocs", "build", "--strict", "--quiet", "--site-dir", tmp_path]
    subprocess.run([sys.executable, "-m", *line], cwd=ROOT, check=True)
    page = (tmp_path / "api/index.html").read_text("utf-8")
    modules = [getattr(gpuensemble, name) for name in gpuensemble.__all__]
    for module in (gpuensemble, *(own for own in modules if hasattr(own, "__all__"))):
        for name in module.__all__:
            assert f'id="{module.__name__}.{name}"' in page
