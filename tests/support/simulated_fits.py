"""Tiny fits that reach every CUDA kernel under the simulator, each compared with the CPU."""

import pickle
import traceback
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
from scipy.sparse import csr_array
from sklearn.base import clone

from support import simulator
from support.equality import assert_same_bits, assert_same_model, raw_output
from support.problems import TARGETS, awkward_table

simulator.load_kernels()

import gpuensemble  # noqa: E402
from gpuensemble.backends.cpu.backend import CpuBackend  # noqa: E402
from gpuensemble.backends.cuda.backend import CudaBackend  # noqa: E402
from gpuensemble.backends.cuda.sizing import Tuning  # noqa: E402
from gpuensemble.data import edges, sparse  # noqa: E402
from gpuensemble.estimators._base import estimator as base  # noqa: E402

CudaBackend.tuning = Tuning(
    small_rows=10,
    large_rows=20,
    chunk_rows=16,
    round_chunk_rows=24,
    unwatched_depth=1,
    threads=32,
    split_threads=32,
    large_histogram_bytes_per_row=2**30,
)
edges.SAMPLE_ROWS = 30
sparse.LEAST_COLUMNS, sparse.MOST_DENSITY = 1, 1
_TREE = {"max_depth": 4, "max_features": 2}
_FOREST = _TREE | {"n_estimators": 2, "categorical_features": [4]}
_ROUNDS = {"n_estimators": 2, "categorical_features": [4]}

#: class, target, the table's dtype, the device's shared memory, parameters
CASES = {
    "narrow counters": (
        "RandomForestClassifier", "five classes", "f4", 2**15, _FOREST | {"oob_score": True},
    ),
    "wide counters": (
        "ExtraTreesRegressor", "value", "f8", 2**15, _FOREST | {"min_samples_leaf": 2},
    ),
    "histograms in global memory": (
        "DecisionTreeClassifier", "two labels", "f8", 0,
        _TREE | {"criterion": "entropy", "max_leaf_nodes": 4},
    ),
    "gradients": (
        "GradientBoostingClassifier", "binary", "f8", 2**15,
        _ROUNDS | {"max_leaf_nodes": 3, "subsample": 0.8},
    ),
    "leaves set by a quantile": (
        "GradientBoostingRegressor", "value", "f8", 2**15,
        {"n_estimators": 1, "max_depth": 1, "loss": "huber"},
    ),
    "pasted patches": (
        "BaggingClassifier", "binary", "f8", 2**15,
        _ROUNDS | {"max_features": 4, "max_samples": 0.7, "bootstrap": False, "oob_score": True},
    ),
    "sparse trees": (
        "DecisionTreeClassifier", "five classes", "sparse", 2**15, _TREE | {"max_depth": 3},
    ),
    "sparse rounds": (
        "GradientBoostingRegressor", "value", "sparse", 2**15, {"n_estimators": 1, "max_depth": 2},
    ),
    "weighted errors": ("AdaBoostClassifier", "binary", "f8", 2**15, _ROUNDS),
}  # fmt: skip


def simulated(launched, shared_limit):
    def backend(*_):
        return CudaBackend(simulator.SimulatedDevice(launched, shared_limit))

    return mock.patch.multiple(base, training_backend=backend, prediction_backend=backend)


def compare(launched, name, target, dtype, shared_limit, options):
    X, signal = awkward_table(44)
    y = TARGETS[target](signal)
    X = csr_array(np.where(np.abs(X) < 1, 0, X)) if dtype == "sparse" else X.astype(dtype)
    estimator = getattr(gpuensemble, name)(max_bins=16, random_state=0, **options)
    on_cpu = clone(estimator).fit(X, y)

    def outputs(model):
        return raw_output(model, X), getattr(model, "apply", model.predict)(X)

    expected = outputs(on_cpu)
    with simulated(launched, shared_limit):
        assert_same_model(estimator.fit(X, y), on_cpu)
        for pair in zip(outputs(estimator), expected, strict=True):
            assert_same_bits(*pair)


def explanations_and_outliers():
    X, signal = awkward_table(20)
    options = {"n_estimators": 2, "categorical_features": [4], "random_state": 0}
    forest = gpuensemble.RandomForestRegressor(max_depth=3, **options)
    quantiles = gpuensemble.QuantileForestRegressor(max_depth=2, max_bins=16, **options)
    with mock.patch.object(base, "training_backend", lambda *_: CpuBackend(1)):
        forest.fit(X, signal), quantiles.fit(X, signal, np.arange(20) % 3)
    return (
        gpuensemble.inspection.shap_values(forest, X[:3], interactions=True).values,
        quantiles.predict_interval(X, 0.5),
        gpuensemble.IsolationForest(max_samples=8, **options).fit(X).score_samples(X),
    )


def compare_results(launched, function):
    expected = function()
    with simulated(launched, 2**15):
        for pair in zip(function(), expected, strict=True):
            assert_same_bits(*pair)


def main(path):
    """Write each case's failure, or None, and every launch."""
    warnings.simplefilter("ignore")
    checks = {name: (compare, *case) for name, case in CASES.items()}
    checks["explanations and outliers"] = compare_results, explanations_and_outliers
    failures, launched = dict.fromkeys(checks), set()
    for name, (check, *case) in checks.items():
        try:
            with np.errstate(all="ignore"):
                check(launched, *case)
        except Exception:
            failures[name] = traceback.format_exc()
    Path(path).write_bytes(pickle.dumps((failures, launched)))
