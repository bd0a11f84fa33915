"""`gpuensemble doctor`."""

import os
import platform
from importlib import metadata

import numpy as np
import typer
from sklearn.datasets import load_wine

import gpuensemble
from gpuensemble.backends import choice
from gpuensemble.backends.calls import running_on
from gpuensemble.cli.terminal import notify, say
from gpuensemble.estimators.access import fitted_trees

_PACKAGES = ("numpy", "numba", "llvmlite", "scikit-learn", "numba-cuda", "cuda-core")
_LEAST_ACCURACY = 0.9


def _versions() -> list[str]:
    found = {(dist.name or "").lower().replace("_", "-"): dist for dist in metadata.distributions()}
    names = [*_PACKAGES, *(sorted(name for name in found if name.startswith("cupy")) or ["cupy"])]
    return [f"{name} {found[name].version if name in found else 'absent'}" for name in names]


def _check_fit(device: str) -> bool:
    X, y = load_wine(return_X_y=True)
    chosen, reference = (
        gpuensemble.RandomForestClassifier(20, random_state=0, **options).fit(X[::2], y[::2])
        for options in ({"device": device}, {"device": "cpu", "n_jobs": 1})
    )
    found = filter(None, map(fitted_trees, (chosen, reference)))
    ours, expected = (trees.forest.arrays() for trees in found)
    same = all(ours[name].tobytes() == expected[name].tobytes() for name in ours)
    same = same and np.array_equal(chosen.predict_proba(X), reference.predict_proba(X))
    accuracy = chosen.score(X[1::2], y[1::2])
    verdict = "equals" if same else "DIFFERS from"
    say(f"check: a forest on {device} {verdict} one CPU thread's, with accuracy {accuracy:.3f}")
    return same and accuracy >= _LEAST_ACCURACY


def doctor() -> None:
    """Say which device would be used and why, and check a small fit against the CPU.

    The exit status is 1 if the check fails, or if a GPU that is there or asked for cannot be used.
    """
    say(f"gpuensemble {gpuensemble.__version__}, Python {platform.python_version()}")
    say(", ".join(_versions()))
    with running_on("auto"):
        _examine(choice.resolved("auto"))


def _examine(wanted: str) -> None:
    problem = choice.cuda_problem(choice.gpu_named(wanted))
    if problem:
        say(f"CUDA cannot be used: {problem}.")
    else:
        say(f"CUDA can be used: {choice.cuda_versions()}")
    if problem and wanted.startswith("cuda"):
        say(f"device: none, since GPUENSEMBLE_DEVICE={wanted} forbids training elsewhere")
        raise typer.Exit(1)
    device = "cpu" if problem else "cuda" if wanted == "auto" else wanted
    reason = "there is no usable GPU" if problem else "there is a usable GPU"
    if wanted != "auto":
        reason = f"GPUENSEMBLE_DEVICE={os.environ['GPUENSEMBLE_DEVICE']}"
    hardware = choice.training_backend(device, None).hardware()
    simulated = ", a simulator" if hardware.simulated else ""
    say(f"device: {device} ({hardware.name}{simulated}), because {reason}")
    notify("Fitting, which compiles kernels the first time ...")
    is_broken = problem is not None and wanted == "auto" and choice.driver_sees_gpu()
    if not _check_fit(device) or is_broken:
        raise typer.Exit(1)
