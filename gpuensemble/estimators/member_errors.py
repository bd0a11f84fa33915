"""How wrong each member of an ensemble is."""

from collections.abc import Iterator
from contextlib import closing
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from gpuensemble.backends.calls import on_one_gpu
from gpuensemble.backends.protocol import Backend
from gpuensemble.core.arrays import scalar, to_device_of
from gpuensemble.data.reading import as_table
from gpuensemble.data.targets import as_columns, read_targets, read_weights, rows_that_count
from gpuensemble.estimators._base.boosting.booster import Booster
from gpuensemble.estimators._base.ensembles import predicts_y
from gpuensemble.estimators._base.trees import TreeEstimator
from gpuensemble.estimators.adaboost import AdaBoost
from gpuensemble.estimators.auto_ensemble import AutoEnsemble
from gpuensemble.training.adaboost.voting import errors_of_members
from gpuensemble.training.fixed_point import range_of, resolution_of
from gpuensemble.training.wide_ranges import has_wide_targets
from gpuensemble_kernels.common.boosting.adaboost import MISCLASSIFIED, SQUARE
from gpuensemble_kernels.common.compile import Array


@on_one_gpu
def weighted_errors(model: Any, X: Any, y: Any, sample_weight: Any = None) -> Any:
    """The weighted error of each tree of a fitted forest, or of each member of an AdaBoost model.

    Parameters
    ----------
    model : estimator
        A fitted forest, decision tree or AdaBoost estimator of this package.
    X : array, sparse matrix or data frame of shape (n_samples, n_features)
        The rows on which to judge the members.
    y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        Their labels or target values.
    sample_weight : array-like of shape (n_samples,), default=None
        Their weights. None weighs them equally.

    Returns
    -------
    errors : array of shape (n_members,), on the GPU if X is
        For a classifier, the share of the weight on rows with any output wrong. For
        `AdaBoostRegressor`, the mean of its `loss`, which is relative to the member's worst miss.
        For other regressors, the mean squared error.

    Examples
    --------
    >>> from gpuensemble import DecisionTreeClassifier, weighted_errors
    >>> X, y = [[0], [1], [8], [9]] * 5, [0, 0, 1, 1] * 5
    >>> model = DecisionTreeClassifier().fit(X, y)
    >>> weighted_errors(model, [[0], [9]], [0, 0], sample_weight=[3, 1]).tolist()
    [0.25]
    """
    has_trees = isinstance(model, TreeEstimator) and predicts_y(model)
    if not has_trees or isinstance(model, Booster | AutoEnsemble):
        raise TypeError(
            "weighted_errors needs a forest, tree or AdaBoost model of gpuensemble, whose members "
            f"each predict y; got {type(model).__module__}.{type(model).__name__}."
        )
    check_is_fitted(model)
    n_rows = as_table(X).shape[0]
    y = as_columns(y, n_rows).reshape(n_rows, -1)
    if y.shape[1] != model.n_outputs_:
        raise ValueError(f"y has {y.shape[1]} outputs, and the model has {model.n_outputs_}.")
    with closing(model._prediction_backend()) as backend:
        weights = read_weights(backend, 1.0 if sample_weight is None else sample_weight, n_rows)
        rows_that_count(weights)  # raises if there are none
        measure = _shares_wrong if is_classifier(model) else _mean_losses
        groups = model._member_predictions(backend, X)
        return to_device_of(X, measure(backend, model, groups, y, weights))


def _shares_wrong(
    backend: Backend, model: Any, groups: Iterator[Array], y: Array, weights: Array
) -> np.ndarray:
    classes = [model.classes_] if model.n_outputs_ == 1 else model.classes_
    labels = read_targets(backend, y, classes).values[:, None]
    if scalar(labels.max()) < 0:
        raise ValueError(f"No label in y is among the model's classes, {model.classes_}.")
    misses = ((group != labels).any(axis=0).astype(np.float64) for group in groups)
    return errors_of_members(backend, misses, weights, MISCLASSIFIED, 0.0)[0]


def _mean_losses(
    backend: Backend, model: Any, groups: Iterator[Array], y: Array, weights: Array
) -> np.ndarray:
    values = read_targets(backend, y, None).values
    misses = ((group - values[:, None]).swapaxes(0, 1).reshape(-1, len(y)) for group in groups)
    if isinstance(model, AdaBoost):
        n_rows = scalar(backend.xp.count_nonzero(weights))
        resolution = resolution_of(*range_of(values[0], weights), n_rows)
        if has_wide_targets(values, rows_that_count(weights)):  # each leaf had its own unit
            resolution = 0.0
        return errors_of_members(backend, misses, weights, model._loss_code(), resolution)[0]
    relative, peaks = errors_of_members(backend, misses, weights, SQUARE, 0.0)
    return (relative * peaks * peaks).reshape(-1, len(values)).mean(axis=1)
