"""Short fits that between them reach every kernel, for the types that real fits give it."""

import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

import gpuensemble

_TASKS = 0, 2, 3  # the number of classes
_LARGE = 70_000  # rows, for the kernels with which threads share a tree


class Fit(NamedTuple):
    """A family with its parameters, and the table that it is fitted to."""

    family: str
    n_classes: int  # or 0 for regression
    parameters: dict[str, Any] = {}  # noqa: RUF012 (it is never changed)
    n_rows: int = 600
    is_sparse: bool = False


def _squared(y: Any, raw: Any) -> tuple[Any, Any]:
    return raw - y, 0 * raw + 1


def _of_boosting() -> Iterator[Fit]:
    limits = {"max_leaf_nodes": 4, "monotonic_cst": [1] + [0] * 19, "l1_regularization": 0.1}
    stopping = {"subsample": 0.5, "n_iter_no_change": 2}
    for n_classes in _TASKS:
        for parameters in ({}, stopping):
            yield Fit("GradientBoosting", n_classes, parameters)
        yield Fit("HistGradientBoosting", n_classes, {"max_iter": 2})
        yield Fit("AdaBoost", n_classes)
    yield Fit("GradientBoosting", 0, limits)
    yield Fit("GradientBoosting", 0, {"n_estimators": 30, "n_jobs": 2}, _LARGE)
    yield Fit("GradientBoosting", 2, {"loss": "exponential"})
    for loss in ("absolute_error", "huber", "quantile", "poisson", "gamma", "tweedie", _squared):
        yield Fit("GradientBoosting", 0, {"loss": loss})
    for loss in ("square", "exponential"):
        yield Fit("AdaBoost", 0, {"loss": loss})
    yield Fit("AdaBoost", 0, {"sampling": "reweight"})
    yield Fit("AdaBoost", 2, {"sampling": "resample"})
    for n_classes in _TASKS:
        deep = (
            gpuensemble.DecisionTreeClassifier if n_classes else gpuensemble.DecisionTreeRegressor
        )
        yield Fit("AdaBoost", n_classes, {"estimator": deep(max_depth=11)})


def _of_forests() -> Iterator[Fit]:
    for n_classes in _TASKS:
        yield Fit("RandomForest", n_classes, {"oob_score": True})
        yield Fit("ExtraTrees", n_classes)
        yield Fit("DecisionTree", n_classes, {"max_leaf_nodes": 5, "ccp_alpha": 1e-6})
        yield Fit("Bagging", n_classes, {"bootstrap": False, "max_samples": 0.5, "max_features": 4})
    yield Fit("RandomForest", 2, {}, _LARGE)
    yield Fit("AutoEnsemble", 2, {"effort": "fast", "cv": 2}, 100)
    yield Fit("QuantileForest", 0, {"oob_score": True})
    yield Fit("IsolationForest", 0)


def all_fits() -> list[list[Fit]]:
    """In two stages. The first's share few kernels, and the rest then find most of theirs."""
    first = [Fit("GradientBoosting", 0), Fit("RandomForest", 2), Fit("ExtraTrees", 2)]
    on_sparse = [
        Fit("GradientBoosting", 0, {"subsample": 0.5}, is_sparse=True),
        Fit("AdaBoost", 2, is_sparse=True),
        *(Fit("RandomForest", n, {"oob_score": True}, is_sparse=True) for n in _TASKS[:2]),
    ]
    return [first, [*on_sparse, *_of_forests(), *_of_boosting()]]


def _tables(fit: Fit) -> Iterator[tuple[Any, Any, Any]]:
    """Each X, with its weights and its category columns."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(fit.n_rows, 20))
    X[:, 1:6] = rng.integers(0, [2, 2, 2, 5, 100], (fit.n_rows, 5))
    if fit.is_sparse:
        wide = sparse.hstack([X, sparse.csr_array((fit.n_rows, 400))], "csr")
        yield from ((wide, None, None), (wide, rng.random(fit.n_rows), None))
        return
    yield X.astype(np.float32), None, None
    yield X, rng.integers(1, 3, fit.n_rows), None
    yield X, rng.random(fit.n_rows), [4, 5]


def run(fit: Fit, device: str) -> None:
    task = "Classifier" if fit.n_classes else "Regressor"
    kind = getattr(gpuensemble, fit.family + task * (fit.family != "IsolationForest"))
    short = {"n_estimators": 3} if "n_estimators" in kind().get_params() else {}
    for X, weights, categories in _tables(fit):
        y = np.exp(X[:, :2] @ np.ones(2))
        y = y.astype(int) % fit.n_classes if fit.n_classes else y
        model = kind(device=device, categorical_features=categories, **short | fit.parameters)
        with warnings.catch_warnings(action="ignore"):
            model.fit(X, y, weights)
        for rows in (X[:1], X[:20], X):
            for method in ("predict", "predict_log_proba", "decision_function", "apply"):
                if hasattr(model, method):
                    getattr(model, method)(rows)
        if fit.family in ("RandomForest", "GradientBoosting", "AutoEnsemble"):
            gpuensemble.inspection.shap_values(model, X[:20], verbose=0)
        for name in ("feature_importances_", "feature_mean_depth_"):
            getattr(model, name, None)
