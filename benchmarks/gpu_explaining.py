"""SHAP values, intervals, outlier scores and random trees must equal the CPU's, bit for bit."""

import argparse
import traceback

import numpy as np

import checkout  # noqa: F401
import gpuensemble
from gpu_clock import best_seconds, is_simulated, milliseconds
from gpu_jobs import FEW_TREES
from gpu_table import generated_flights
from gpuensemble.inspection import shap_values
from step_runner import result
from support.equality import assert_same_bits, assert_same_model

N_ROWS, N_TREES, SMALL_ROWS, TINY_ROWS = 60_000, 50, 4000, 300


def _shap(model, X):
    return shap_values(model, X, verbose=0).values


def _interactions(model, X):
    return shap_values(model, X[: len(X) // 8], interactions=True, verbose=0).values


#: The estimator, its parameters, and what is compared
JOBS = {
    "SHAP values": ("GradientBoostingRegressor", {"max_depth": 6}, _shap),
    "SHAP interactions": ("RandomForestClassifier", {"max_depth": 6}, _interactions),
    "quantiles": ("QuantileForestRegressor", {}, lambda own, X: own.predict(X, [0.1, 0.5, 0.9])),
    "intervals": ("QuantileForestRegressor", {}, lambda own, X: own.predict_interval(X)),
    "outlier scores": ("IsolationForest", {}, lambda own, X: own.score_samples(X)),
    "embedding": ("RandomTreesEmbedding", {}, lambda own, X: own.transform(X).indices),
    "classes": ("ExtraTreeClassifier", {"max_depth": 8}, lambda own, X: own.predict_proba(X)),
    "values": ("ExtraTreeRegressor", {"max_depth": 8}, lambda own, X: own.predict(X)),
}


def run(name, device, n_rows, n_trees):
    """The fitted model, the test rows and its results for them."""
    (kind, parameters, compute), problem = JOBS[name], generated_flights(n_rows)
    model = getattr(gpuensemble, kind)(device=device, random_state=0, **parameters)
    if "n_estimators" in model.get_params():
        model.set_params(n_estimators=n_trees)
    y = problem.y if "Classifier" in kind else problem.y + np.sin(problem.X["flight"].to_numpy())
    return model.fit(problem.X, y), problem.X_test, compute(model, problem.X_test)


def small_fit(name, device, tiny):
    run(name, device, TINY_ROWS if tiny else SMALL_ROWS, FEW_TREES)


def check(name, tiny):
    sizes = (TINY_ROWS, FEW_TREES) if tiny else (N_ROWS, N_TREES)
    (on_gpu, X, found), (on_cpu, _, expected) = (run(name, d, *sizes) for d in ("cuda", "cpu"))
    assert_same_model(on_gpu, on_cpu)
    assert_same_bits(found, expected, name)
    seconds = None if is_simulated() else best_seconds(JOBS[name][2], on_gpu, X, repeats=1)
    result(f"{JOBS[name][0]}, {name}: equal to the CPU's; {milliseconds(seconds)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiny", action="store_true", help="few rows and trees")
    options, failed = parser.parse_args(), []
    for name in JOBS:
        try:
            check(name, options.tiny)
        except AssertionError:
            traceback.print_exc()
            result(f"{JOBS[name][0]}, {name}: CUDA and the CPU DIFFER")
            failed.append(name)
    return bool(failed)


if __name__ == "__main__":
    raise SystemExit(main())
