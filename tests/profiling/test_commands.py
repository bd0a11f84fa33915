"""`gpuensemble profile` and `gpuensemble doctor`, as a user runs them."""

import json

import pytest
from typer.testing import CliRunner

import gpuensemble
from gpuensemble.backends import choice
from gpuensemble.cli.main import app
from gpuensemble.profiling import sweep

SIZES = ["--rows", "300", "--features", "3", "--classes", "2", "--trees", "1", "--trees", "3"]


def run(*line):
    return CliRunner().invoke(app, list(map(str, line)), env={"COLUMNS": "120"})


def profile(*line):
    return run("profile", "--device", "cpu", *SIZES, "--repeats", "1", *line)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("runs") / "run.json"
    result = profile("--json", path)
    assert result.exit_code == 0, result.output
    return result.output, json.loads(path.read_text())


@pytest.fixture
def no_sweep(monkeypatch):
    monkeypatch.setattr(sweep, "measure", lambda *_: pytest.fail("the sweep began"))


def test_every_stage_is_measured_at_every_size(saved):
    output, content = saved
    found = [(own["stage"], own["trees"]) for own in content["measurements"]]
    assert sorted(found) == sorted((stage, trees) for stage in sweep.STAGES for trees in (1, 3))
    assert all(stage in output for stage in sweep.STAGES)
    assert "By trees, at 300 rows, 3 features, 2 classes" in output


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_run_is_compared_with_a_saved_one(saved, tmp_path, monkeypatch, encoding):
    def measured(_, point, __):
        return [own for own in saved[1]["measurements"] if own["trees"] == point.trees]

    slower = [own | {"throughput": own["throughput"] / 4} for own in saved[1]["measurements"]]
    earlier = saved[1] | {"measurements": slower, "hardware": "[red]old\x1b[2J"}
    (tmp_path / "earlier.json").write_text(json.dumps(earlier), encoding=encoding)
    monkeypatch.setattr(sweep, "measure", measured)
    output = profile("--against", tmp_path / "earlier.json").output
    assert output.count(" 4.00 ") == len(slower)
    assert "earlier: [red]old\\x1b[2J" in output


def test_the_figure_is_saved(tmp_path):
    pytest.importorskip("matplotlib")
    assert profile("--plot", tmp_path / "sweep.png").exit_code == 0
    assert (tmp_path / "sweep.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "not JSON"),
        ("[1]", "its format is not"),
        ('{"format": "gpuensemble-profile-1"}', "a field is missing"),
        (2**24 + 1, "over 16,777,216 bytes"),
    ],
)
def test_a_file_that_is_no_run_is_refused_at_once(tmp_path, no_sweep, content, cause):
    (tmp_path / "run.json").write_text(content if isinstance(content, str) else " " * content)
    result = profile("--against", tmp_path / "run.json")
    assert result.exit_code == 1
    assert cause in result.output


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (["--against", "absent.json"], "absent.json"),
        (["--json", "absent/run.json"], "its folder does not exist"),
        (["--plot", "sweep.txt"], ".png, .svg or .pdf"),
        (["--rows", 10**13], "are free"),
        (["--classes", 301], "301 classes need more"),
    ],
)
def test_a_mistake_is_refused_before_the_sweep(no_sweep, line, cause):
    if "--plot" in line:
        pytest.importorskip("matplotlib")
    result = profile(*line)
    assert result.exit_code == 1
    assert cause in result.output


def test_the_doctor_explains_its_choice_and_checks_a_fit():
    result = run("doctor")
    assert result.exit_code == 0
    assert "because GPUENSEMBLE_DEVICE=cpu" in result.output
    assert "a forest on cpu equals one CPU thread's" in result.output


@pytest.mark.parametrize(("wanted", "has_gpu", "status"), [("", 0, 0), ("", 1, 1), ("cuda", 0, 1)])
def test_the_doctor_fails_only_for_a_gpu_that_is_wanted(monkeypatch, wanted, has_gpu, status):
    monkeypatch.setenv("GPUENSEMBLE_DEVICE", wanted)
    monkeypatch.setattr(choice, "cuda_problem", lambda *_: "CuPy is missing; install the extra")
    monkeypatch.setattr(choice, "driver_sees_gpu", lambda: has_gpu)
    result = run("doctor")
    assert result.exit_code == status
    assert "CUDA cannot be used: CuPy is missing; install the extra" in result.output


def test_the_doctor_notices_a_forest_that_differs(monkeypatch):
    seeds, forest = iter(range(2)), gpuensemble.RandomForestClassifier
    monkeypatch.setattr(
        gpuensemble, "RandomForestClassifier", lambda n, **_: forest(n, random_state=next(seeds))
    )
    result = run("doctor")
    assert result.exit_code == 1
    assert "DIFFERS" in result.output


def test_version():
    assert run("--version").output.strip() == gpuensemble.__version__
