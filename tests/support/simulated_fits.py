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


def compare(launched, name, target, dtype, shared_limit, options):
    X, signal = awkward_table(44)
    y = TARGETS[target](signal)
    X = csr_array(np.where(np.abs(X) < 1, 0, X)) if dtype == "sparse" else X.astype(dtype)
    estimator = getattr(gpuensemble, name)(max_bins=16, random_state=0, **options)
    on_cpu = clone(estimator).fit(X, y)

    def outputs(model):
        return raw_output(model, X), getattr(model, "apply", model.predict)(X)

    def backend(*_):
        return CudaBackend(simulator.SimulatedDevice(launched, shared_limit))

    expected = outputs(on_cpu)
    with mock.patch.multiple(base, training_backend=backend, prediction_backend=backend):
        assert_same_model(estimator.fit(X, y), on_cpu)
        for pair in zip(outputs(estimator), expected, strict=True):
            assert_same_bits(*pair)


def main(path):
    """Write each case's failure, or None, and every launch."""
    warnings.simplefilter("ignore")
    failures, launched = dict.fromkeys(CASES), set()
    for name, case in CASES.items():
        try:
            with np.errstate(all="ignore"):
                compare(launched, *case)
        except Exception:
            failures[name] = traceback.format_exc()
    Path(path).write_bytes(pickle.dumps((failures, launched)))
