"""The names of devices, and what is left alone where CUDA cannot be used."""

import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from sklearn.base import clone

import gpuensemble
from gpuensemble import (
    AdaBoostRegressor,
    BaggingRegressor,
    DecisionTreeRegressor,
    StackingRegressor,
    VotingRegressor,
)
from gpuensemble.backends import choice
from support.commands import run
from support.processes import run_python


@pytest.mark.parametrize("device", ["cuda:", "cuda:-1", "cuda:a", "cuda1", "cpu:0", "GPU", 0, None])
def test_a_misspelt_device_is_named(device):
    with pytest.raises(ValueError, match=f"'device' parameter .* 'cuda:1'. Got {device!r}"):
        DecisionTreeRegressor(device=device).fit([[0], [1]], [3, 4])


def test_the_command_line_names_a_misspelt_device():
    assert "'cuda:a' is not one of" in run("profile", "--device", "cuda:a", status=2).output


@pytest.mark.parametrize("device", ["gpu", "cuda:1"])
def test_with_no_gpu_a_named_one_is_refused_but_its_model_opens(monkeypatch, tmp_path, device):
    monkeypatch.setattr(choice, "cuda_problem", lambda *_: "there is no driver")
    monkeypatch.setattr(choice, "_warn_once_of_unusable_gpu", lambda problem: None)
    tree = DecisionTreeRegressor().fit([[0], [1]], [3, 4]).set_params(device=device)
    gpuensemble.save(tree, tmp_path / "model.gpe")
    assert gpuensemble.load(tmp_path / "model.gpe").predict([[1]]) == 4
    with pytest.raises(RuntimeError, match="cannot be used: there is no driver"):
        tree.fit([[0], [1]], [3, 4])


@pytest.mark.parametrize(
    "model",
    [
        AdaBoostRegressor(DecisionTreeRegressor(), n_estimators=2, device="cpu"),
        BaggingRegressor(DecisionTreeRegressor(device="cpu"), n_estimators=2),
        VotingRegressor([("bag", BaggingRegressor(DecisionTreeRegressor(), 2))], device="cpu"),
        StackingRegressor(
            [("tree", DecisionTreeRegressor())], DecisionTreeRegressor(), cv=2, device="cpu"
        ),
    ],
    ids=lambda model: type(model).__name__,
)
def test_an_ensemble_on_the_cpu_does_not_start_cuda_for_a_default_device(monkeypatch, model):
    monkeypatch.delenv("GPUENSEMBLE_DEVICE")
    monkeypatch.setattr(choice, "cuda_problem", lambda *_: pytest.fail("CUDA was started"))
    clone(model).fit([[0], [1], [2], [3]], [3, 4, 5, 6]).predict([[1]])


@pytest.mark.parametrize(("has_gpu", "visible"), [(False, "0"), (True, "0"), (True, "")])
def test_auto_does_not_load_the_driver_without_cupy(tmp_path, has_gpu, visible):
    if has_gpu:
        (tmp_path / "nvidia0").touch()
    code = """
        import sys, warnings
        sys.modules["cupy"] = None
        import gpuensemble
        from gpuensemble.backends import choice
        choice._GPU_FILES, loaded = [sys.argv[1]], []
        sys.addaudithook(lambda event, given: event == "ctypes.dlopen" and loaded.append(given[0]))
        with warnings.catch_warnings(record=True) as caught:
            gpuensemble.DecisionTreeRegressor().fit([[0], [1]], [3, 4]).predict([[1]])
        assert not [name for name in loaded if "cuda" in str(name)], loaded
        print(sum("although there is a GPU" in str(own.message) for own in caught))
    """
    environment = {"GPUENSEMBLE_DEVICE": "", "CUDA_VISIBLE_DEVICES": visible}
    n_warnings = int(run_python(code, tmp_path / "nvidia[0-9]*", **environment))
    assert n_warnings == (has_gpu and visible != "")


@pytest.mark.parametrize("extra", ["cuda12", "cuda13"])
def test_the_cuda_extras_admit_no_later_numba_than_is_tested(extra):
    def numba_among(requirements):
        (found,) = (own.specifier for own in map(Requirement, requirements) if own.name == "numba")
        return found

    settings = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())
    allowed = numba_among(settings["project"]["optional-dependencies"][extra])
    assert allowed == numba_among(settings["dependency-groups"]["test"])
    assert "1.0" not in allowed
