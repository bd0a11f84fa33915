"""Small generated problems, and the settings under which the back ends are compared."""

import numpy as np

import gpuensemble

CATEGORY_COLUMNS = [4, 5]


def awkward_table(n_rows, seed=0, n_features=7):
    """Continuous, tied, gappy, constant and categorical columns, and a signal that uses them."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_features))
    X[:, 1] = rng.integers(0, 4, n_rows)
    X[:, 3] = 2.5
    X[:, 4] = rng.integers(0, 9, n_rows)
    X[:, 5] = rng.integers(0, 40, n_rows)
    signal = X[:, 0] + 0.5 * X[:, 1] * X[:, 2] + (X[:, 4] % 3) + rng.normal(0, 0.5, n_rows)
    X[rng.random(n_rows) < 0.2, 2] = np.nan
    X[rng.random(n_rows) < 0.1, 5] = np.nan
    return X, signal


def tie_free_table():
    """Bins lose nothing here, and real weights keep gains apart, so trees can be compared."""
    rng = np.random.default_rng(0)
    X = rng.integers(0, 12, (3000, 4)).astype(float)
    signal = X[:, 0] - X[:, 1] + 0.1 * X[:, 2] * X[:, 3] + rng.normal(0, 4, 3000)
    return X, signal, rng.uniform(0.5, 2, 3000)


def classes_of(signal, n_classes):
    return np.argsort(np.argsort(signal)) * n_classes // len(signal)


TARGETS = {
    "binary": lambda signal: classes_of(signal, 2),
    "five classes": lambda signal: classes_of(signal, 5),
    "many classes": lambda signal: classes_of(signal, 70),
    "two labels": lambda signal: np.c_[classes_of(signal, 3), classes_of(np.sin(3 * signal), 2)],
    "value": lambda signal: signal * 1000 + 5e6,
    "count": lambda signal: np.maximum(np.round(signal), 0),
    "amount": lambda signal: np.exp(signal / 2),
    "two values": lambda signal: np.c_[signal, np.cos(signal)],
}
WEIGHTS = {
    None: lambda rng, n_rows: None,
    "whole": lambda rng, n_rows: rng.integers(0, 4, n_rows).astype(float),
    "real": lambda rng, n_rows: rng.lognormal(size=n_rows) * (rng.random(n_rows) > 0.1),
}
MONOTONIC = [1, -1, 1, 0, 0, 0, 0]

#: family, target, weights, parameters
SETTINGS = [
    ("RandomForest", "binary", None, {}),
    ("RandomForest", "binary", "real", {"min_samples_leaf": 3, "max_samples": 0.7}),
    ("RandomForest", "binary", None, {"monotonic_cst": MONOTONIC, "voting": "hard"}),
    ("RandomForest", "five classes", "whole", {"max_features": 1}),
    ("RandomForest", "five classes", None, {"criterion": "entropy", "class_weight": "balanced"}),
    ("RandomForest", "five classes", None, {"class_weight": "balanced_subsample"}),
    ("RandomForest", "many classes", None, {"max_leaf_nodes": 12}),
    ("RandomForest", "two labels", None, {"min_samples_split": 7, "voting": "hard"}),
    ("RandomForest", "value", None, {}),
    ("RandomForest", "value", None, {"monotonic_cst": MONOTONIC, "max_bins": 16}),
    ("RandomForest", "count", None, {"criterion": "poisson", "max_features": 2}),
    ("RandomForest", "two values", "real", {"ccp_alpha": 0.01, "max_features": "log2"}),
    ("ExtraTrees", "binary", None, {}),
    ("ExtraTrees", "five classes", "real", {"min_samples_leaf": 2}),
    ("ExtraTrees", "two labels", "whole", {"criterion": "entropy", "max_depth": 6}),
    ("ExtraTrees", "value", "real", {"min_weight_fraction_leaf": 0.01}),
    ("ExtraTrees", "count", "real", {"criterion": "poisson", "max_leaf_nodes": 9}),
    ("DecisionTree", "binary", "real", {"min_impurity_decrease": 0.001}),
    ("DecisionTree", "many classes", "real", {}),
    ("DecisionTree", "value", "whole", {"min_samples_leaf": 2}),
]


def setting_name(setting):
    family, target, weights, parameters = setting
    return "-".join([family, target.replace(" ", "_"), weights or "plain", *parameters])


def make_problem(setting, n_rows, n_trees, **more):
    """An unfitted estimator, and the arguments of its `fit`."""
    family, target, weights, parameters = setting
    X, signal = awkward_table(n_rows)
    task = "Regressor" if target in ("value", "count", "two values") else "Classifier"
    parameters = {"random_state": 3, "categorical_features": CATEGORY_COLUMNS, **parameters, **more}
    if family != "DecisionTree":
        parameters |= {"n_estimators": n_trees, "oob_score": family == "RandomForest"}
    sample_weight = WEIGHTS[weights](np.random.default_rng(1), n_rows)
    estimator = getattr(gpuensemble, family + task)(**parameters)
    return estimator, (X, TARGETS[target](signal), sample_weight)
