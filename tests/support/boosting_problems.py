"""The settings under which boosted models are compared across back ends, threads and lanes."""

import numpy as np

import gpuensemble
from gpuensemble import DecisionTreeClassifier, DecisionTreeRegressor
from support.problems import CATEGORY_COLUMNS, MONOTONIC, TARGETS, WEIGHTS, awkward_table

_STOPPING = {"n_iter_no_change": 3, "learning_rate": 0.5, "validation_fraction": 0.3}


def pseudo_huber(y, raw):
    """Of arrays of either kind, with only the operations that give the same bits on both."""
    residual = raw - y
    damping = 1 / (1 + abs(residual))
    return residual * damping, damping


#: name: family, target, weights, parameters
SETTINGS = {
    "squared": ("GradientBoosting", "value", None, {}),
    "squared with limits": (
        "GradientBoosting", "value", "real",
        {"min_samples_leaf": 3, "min_weight_fraction_leaf": 0.02, "max_features": 2},
    ),
    "squared best first": (
        "GradientBoosting", "value", "whole", {"max_leaf_nodes": 7, "max_depth": None},
    ),
    "absolute": ("GradientBoosting", "value", "real", {"loss": "absolute_error", "subsample": 0.6}),
    "huber": ("GradientBoosting", "value", "whole", {"loss": "huber", "alpha": 0.7}),
    "quantile": (
        "GradientBoosting", "value", None, {"loss": "quantile", "monotonic_cst": MONOTONIC},
    ),
    "poisson": ("GradientBoosting", "count", "real", {"loss": "poisson", "l2_regularization": 1.0}),
    "binary": (
        "GradientBoosting", "binary", None,
        {"subsample": 0.5, "min_child_weight": 0.5, "monotonic_cst": MONOTONIC, "max_depth": 4},
    ),
    "binary stopping early": ("GradientBoosting", "binary", "whole", _STOPPING),
    "exponential": (
        "GradientBoosting", "binary", "real", {"loss": "exponential", "learning_rate": 1.0},
    ),
    "five classes": (
        "GradientBoosting", "five classes", None, {"class_weight": "balanced", "max_depth": 2},
    ),
    "gamma with l1": (
        "GradientBoosting", "amount", "whole", {"loss": "gamma", "l1_regularization": 2.0},
    ),
    "tweedie in groups": (
        "GradientBoosting", "count", "real",
        {"loss": "tweedie", "interaction_cst": [[0, 1, 4], [1, 2, 5]], "max_features": 2},
    ),
    "pairwise from drawn columns": (
        "GradientBoosting", "five classes", None,
        {"interaction_cst": "pairwise", "max_features_per_tree": 0.7, "max_leaf_nodes": 6},
    ),
    "three quantiles": (
        "GradientBoosting", "value", "real", {"loss": "quantile", "alpha": [0.6, 0.1, 0.5]},
    ),
    "two outputs": ("GradientBoosting", "two values", None, _STOPPING),
    "custom": ("GradientBoosting", "value", "real", {"loss": pseudo_huber, "subsample": 0.8}),
    "stumps": ("AdaBoost", "binary", None, {}),
    "resampled classes": (
        "AdaBoost", "five classes", "real",
        {"sampling": "resample", "estimator": DecisionTreeClassifier(max_leaf_nodes=6)},
    ),
    "reweighted entropy": (
        "AdaBoost", "five classes", "whole",
        {"estimator": DecisionTreeClassifier(max_depth=3, criterion="entropy", min_samples_leaf=2)},
    ),
    "random trees": (
        "AdaBoost", "binary", "real",
        {"estimator": DecisionTreeClassifier(max_depth=2, splitter="random")},
    ),
    "linear": ("AdaBoost", "value", "whole", {"learning_rate": 0.3}),
    "resampled with limits": (
        "AdaBoost", "value", None,
        {"estimator": DecisionTreeRegressor(max_depth=4, min_samples_leaf=9, min_samples_split=40)},
    ),
    "square": ("AdaBoost", "value", None, {"loss": "square", "sampling": "reweight"}),
    "exponential deep": (
        "AdaBoost", "value", "real",
        {"loss": "exponential", "estimator": DecisionTreeRegressor(min_samples_split=80)},
    ),
}  # fmt: skip


def make_problem(name, n_rows, n_rounds, **more):
    """An unfitted estimator, and the arguments of its `fit`."""
    family, target, weights, parameters = SETTINGS[name]
    X, signal = awkward_table(n_rows)
    task = "Regressor" if target in ("value", "count", "amount", "two values") else "Classifier"
    parameters = {"random_state": 3, "categorical_features": CATEGORY_COLUMNS, **parameters, **more}
    estimator = getattr(gpuensemble, family + task)(n_estimators=n_rounds, **parameters)
    return estimator, (
        X,
        TARGETS[target](signal),
        WEIGHTS[weights](np.random.default_rng(1), n_rows),
    )
