"""Error as members are added."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from gpuensemble.backends.calls import on_one_gpu
from gpuensemble.backends.cpu.backend import CpuBackend
from gpuensemble.core.arrays import to_host
from gpuensemble.core.docstrings import with_shared_text
from gpuensemble.data.dataset import Dataset
from gpuensemble.data.targets import read_known_labels
from gpuensemble.estimators._base.ensembles import is_ensemble
from gpuensemble.estimators._base.fitted_attributes import check_n_outputs
from gpuensemble.estimators._base.members import check_predicts_targets, with_offset
from gpuensemble.estimators._base.out_of_bag import (
    check_has_out_of_bag,
    is_bagged,
    out_of_bag_stages,
    running_means,
)
from gpuensemble.estimators.access import output_beyond_sums


@with_shared_text
@on_one_gpu
def oob_curve(model: Any, X: Any, y: Any) -> np.ndarray:
    """Compute the out-of-bag error of the first 1, 2, 3 and so on members of an ensemble.

    Parameters
    ----------
    model : estimator
        A fitted forest or bagging estimator of gpuensemble whose members leave some rows out.
    X : array, sparse matrix or data frame of shape (n_samples, n_features)
        The rows that the model was fitted on, in the same order.
    $y

    Returns
    -------
    errors : ndarray of shape (n_estimators,)
        The share of rows wrong, or for a regressor the mean squared error, among the rows that
        some member has left out so far. It is NaN while there are no such rows, or while they lack
        nearly all of the heavily weighted rows.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from gpuensemble import RandomForestClassifier
    >>> from gpuensemble.inspection import oob_curve
    >>> X, y = load_iris(return_X_y=True)
    >>> forest = RandomForestClassifier(n_estimators=20, random_state=0).fit(X, y)
    >>> oob_curve(forest, X, y)[[0, -1]].round(2)
    array([0.08, 0.05])
    """
    data = Dataset.given(X, y)
    check_has_out_of_bag(model, data)
    _check_has_stages(model)
    truth = _truth(model, data)
    if is_classifier(model) and truth.min() < 0:
        raise ValueError(f"y holds a label that is not among the model's, {model.classes_}.")
    stages = out_of_bag_stages(model, data.view)
    errors = [_error(model, means, truth[rows]) if fair else np.nan for means, rows, fair in stages]
    return np.array(errors)


@with_shared_text
@on_one_gpu
def error_curve(model: Any, X: Any, y: Any, *, offset: Any = None) -> np.ndarray:
    """Compute the error of the first 1, 2, 3 and so on members, or rounds of boosting.

    Parameters
    ----------
    model : estimator
        A fitted forest, bagging or boosting estimator of gpuensemble that predicts y.
    $X $y
    offset : float or array-like, default=None
        For a booster that was fitted with an offset, that of these rows.

    Returns
    -------
    errors : ndarray of shape (n_members,)
        After each member or round, the share of rows wrong, or for a regressor the mean squared
        error.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from gpuensemble import RandomForestClassifier
    >>> from gpuensemble.inspection import error_curve
    >>> X, y = load_iris(return_X_y=True)
    >>> forest = RandomForestClassifier(n_estimators=20, random_state=0).fit(X, y)
    >>> error_curve(forest, X, y)[[0, -1]].round(2)
    array([0.03, 0.  ])
    """
    if not is_ensemble(model):
        raise TypeError(
            "An error curve needs a forest, bagging or boosting estimator of gpuensemble that "
            f"predicts y; got {type(model).__module__}.{type(model).__name__}."
        )
    check_is_fitted(model)
    check_predicts_targets(model, "have an error curve")
    _check_has_stages(model)
    model = with_offset(model, offset)
    data = Dataset.given(X, y)
    check_n_outputs(model, data)
    truth = _truth(model, data)
    if is_classifier(model) and truth.max() < 0:
        raise ValueError(f"No label in y is among the model's classes, {model.classes_}.")
    if is_bagged(model):
        stages = running_means(model, data.view)
    else:
        method = model.staged_predict_proba if is_classifier(model) else model.staged_predict
        listed = (stage if isinstance(stage, list) else [stage] for stage in method(X))
        stages = (np.column_stack(list(map(to_host, stage))) for stage in listed)
    return np.array([_error(model, channels, truth) for channels in stages])


def _check_has_stages(model: Any) -> None:
    if output := output_beyond_sums(model):
        raise TypeError(f"A {type(model).__name__} gives {output}, and has no error curve.")


def _truth(model: Any, data: Dataset) -> np.ndarray:
    """The true targets as [row, output]. A class is its index, or -1 if the model lacks it."""
    if not is_classifier(model):
        return data.targets(CpuBackend(), classifies=False).values.T
    classes = [model.classes_] if model.n_outputs_ == 1 else model.classes_
    return read_known_labels(CpuBackend(), data.labels.columns, classes).values.T


def _error(model: Any, channels: np.ndarray, truth: np.ndarray) -> float:
    if not is_classifier(model):
        return np.mean((channels - truth) ** 2)
    by_output = np.split(channels, np.cumsum(model.n_classes_)[:-1], axis=1)
    winners = np.stack([shares.argmax(axis=1) for shares in by_output], axis=1)
    return (winners != truth).any(axis=1).mean()
