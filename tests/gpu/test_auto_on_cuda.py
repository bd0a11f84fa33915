"""AutoEnsemble on CUDA equals the CPU's, and trains its folds as one batch."""

from dataclasses import replace

import numpy as np
import pytest

from gpuensemble.training.auto.portfolio import EFFORTS, Effort
from support.auto import assert_same_ensemble, auto, problem
from support.equality import assert_same_bits, raw_output
from support.families import TASKS

pytestmark = pytest.mark.gpu


@pytest.fixture(autouse=True)
def _few_rounds(monkeypatch):
    """Every kind of member, but short, since a simulator is slow."""
    members = EFFORTS["balanced"].members[:4]
    monkeypatch.setattr("gpuensemble.training.auto.portfolio._LEAST_ROUNDS", 1)
    short = (replace(own, n_estimators=5, max_depth=own.max_depth and 4) for own in members)
    monkeypatch.setitem(EFFORTS, "fast", Effort(3, tuple(short)))


@pytest.mark.parametrize("task", TASKS)
def test_the_model_equals_the_cpus(task):
    (X, y), new = problem(task, 300), problem(task, 100, seed=1)[0]
    on_gpu, on_cpu = (auto(task, device=device).fit(X, y) for device in ("cuda", "cpu"))
    assert_same_ensemble(on_gpu, on_cpu)
    assert_same_bits(raw_output(on_gpu, new), raw_output(on_cpu, new))


def test_cupy_in_gives_cupy_out(cupy):
    X = np.random.default_rng(0).integers(0, 30, (200, 3)).astype(float)
    y, weights, options = X[:, 0] % 3 + X[:, 1], X[:, 2] / 7, {"categorical_features": [0]}
    expected = auto("value", device="cpu", **options).fit(X, y, weights)
    model = auto("value", **options).fit(*map(cupy.asarray, (X, y, weights)))
    assert_same_ensemble(model, expected)
    for method in ("predict", "predict_interval"):
        assert_same_bits(
            getattr(model, method)(cupy.asarray(X)).get(), getattr(expected, method)(X)
        )


def test_five_folds_launch_like_one(counters, monkeypatch):
    members = (replace(own, n_estimators=30) for own in EFFORTS["fast"].members)
    monkeypatch.setitem(EFFORTS, "fast", Effort(5, tuple(members)))
    (X, y), rows = problem("two classes", 200), np.arange(200)
    folds = [(rows[rows % 5 != fold], rows[rows % 5 == fold]) for fold in range(5)]
    monkeypatch.setattr("gpuensemble.training.auto.folds.leaves_rows_untrained", lambda *_: False)

    def launches(cv):
        counters.reset()
        auto("two classes", cv=cv).fit(X, y)
        host, kernels = (counters.snapshot()[name] for name in ("host", "kernels"))
        n_run = sum(own["launches"] for own in kernels.values())
        return np.array([n_run, host["kernel_launches"] + host["graph_launches"]])

    assert (launches(folds) <= 1.5 * launches(folds[:1])).all()
