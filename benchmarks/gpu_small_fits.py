"""Small fits that reach every tier and each way to grow a round, for `compute-sanitizer`."""

import argparse

import numpy as np
from scipy import sparse

import checkout  # noqa: F401
import gpu_explaining
import gpuensemble
from gpu_jobs import FEW_TREES, TINY_ROWS

N_ROWS = 12_000  # several chunks, and large nodes on more than one level
#: The estimator, its parameters, and its number of classes or 0
FITS = {
    "boosting by depth": ("GradientBoostingClassifier", {"max_depth": 4}, 2),
    "boosting by leaves": (
        "GradientBoostingRegressor",
        {"max_depth": None, "max_leaf_nodes": 20},
        0,
    ),
    "boosting on samples": ("GradientBoostingClassifier", {"subsample": 0.7}, 3),
    "stumps": ("AdaBoostClassifier", {}, 2),
    "forest": ("RandomForestClassifier", {"max_depth": 12, "n_estimators": 2}, 3),
    "extra-trees": (
        "ExtraTreesRegressor",
        {"max_depth": 12, "max_features": 2, "n_estimators": 2},
        0,
    ),
    "sparse boosting": ("GradientBoostingClassifier", {"max_depth": 4}, 2),
    "sparse forest": ("RandomForestClassifier", {"max_depth": 8, "n_estimators": 2}, 3),
}


def fit(name, tiny):
    kind, parameters, n_classes = FITS[name]
    X = np.random.default_rng(0).normal(size=(TINY_ROWS if tiny else N_ROWS, 6))
    X[:, 4], X[::9, 1] = np.round(3 * X[:, 4]), np.nan
    y = np.round(X[:, 0] + X[:, 2]) % n_classes if n_classes else X[:, 0] * X[:, 2]
    model = getattr(gpuensemble, kind)(n_estimators=FEW_TREES, device="cuda", random_state=0)
    if name.startswith("sparse"):
        X = sparse.hstack([np.where(np.abs(X) < 1, 0, X), sparse.csr_array((len(X), 60))], "csr")
    elif "categorical_features" in model.get_params():
        model.set_params(categorical_features=[4])
    model.set_params(**parameters).fit(X, y).predict(X)
    if kind.startswith("ExtraTrees"):
        model.apply(X)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiny", action="store_true", help="few rows")
    options = parser.parse_args()
    for name in FITS:
        fit(name, options.tiny)
        print(f"{name}: done", flush=True)
    for name in ("SHAP interactions", "intervals", "outlier scores"):
        gpu_explaining.small_fit(name, "cuda", tiny=True)
        print(f"{name}: done", flush=True)


if __name__ == "__main__":
    main()
