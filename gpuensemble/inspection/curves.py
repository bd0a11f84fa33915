"""Error as members are added."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from gpuensemble.backends.calls import on_one_gpu
from gpuensemble.backends.cpu.backend import CpuBackend
from gpuensemble.core.arrays import to_host
from gpuensemble.data.dataset import Dataset
from gpuensemble.data.targets import read_known_labels
from gpuensemble.estimators.ensemble import Ensemble
from gpuensemble.estimators.out_of_bag import Bagged, is_representative


def check_has_out_of_bag(model: Any, data: Dataset) -> None:
    if not isinstance(model, Bagged):
        raise TypeError(
            "Out-of-bag rows need a forest or a bagging estimator of gpuensemble; got "
            f"{type(model).__module__}.{type(model).__name__}."
        )
    check_is_fitted(model)
    if not model._leaves_rows_out():
        raise ValueError("No rows are out of bag. Fit the model with bootstrap=True.")
    if not model._was_fitted_on(data.view.n_rows):
        sizes = dict.fromkeys(str(sampler.n_table_rows) for sampler, _ in model._all_draws())
        raise ValueError(
            f"X must be the rows that the model was fitted on, in the same order; it has "
            f"{data.view.n_rows} and the fit had {', then '.join(sizes)}."
        )
    _check_outputs(model, data)


def _check_outputs(model: Any, data: Dataset) -> None:
    if (n_outputs := data.labels.columns.size // data.view.n_rows) != model.n_outputs_:
        raise ValueError(f"y has {n_outputs} outputs, and the model has {model.n_outputs_}.")


@on_one_gpu
def oob_curve(model: Any, X: Any, y: Any) -> np.ndarray:
    """The out-of-bag error of the first 1, 2, 3 and so on members, from one pass over them.

    Parameters
    ----------
    model : a fitted forest or bagging estimator of this package
    X, y : the rows that it was fitted on, in the same order

    Returns
    -------
    errors : ndarray of shape (n_estimators,)
        The share of rows wrong, or for a regressor the mean squared error, among the rows that
        some member has left out so far. NaN while there are none, or they lack nearly all of
        the heavily weighted rows.
    """
    data = Dataset.given(X, y)
    check_has_out_of_bag(model, data)
    truth = _truth(model, data)
    if is_classifier(model) and truth.min() < 0:
        raise ValueError(f"y holds a label that is not among the model's, {model.classes_}.")
    errors, heavy_rows = [], model._heavy_rows()
    for totals, n_votes in model._out_of_bag_totals(data.view, one_by_one=True):
        judged = to_host(n_votes) > 0
        means = to_host(totals)[judged] / to_host(n_votes)[judged, None]
        has_error = is_representative(judged, heavy_rows)
        errors.append(_error(model, means, truth[judged]) if has_error else np.nan)
    return np.array(errors)


@on_one_gpu
def error_curve(model: Any, X: Any, y: Any) -> np.ndarray:
    """The error on X and y of the first 1, 2, 3 and so on members, or rounds of boosting.

    It is the share of rows wrong, or for a regressor the mean squared error. The model is a fitted
    forest, bagging or boosting estimator of this package.
    """
    if not isinstance(model, Ensemble):
        raise TypeError(
            "An error curve needs a forest, bagging or boosting estimator of gpuensemble; got "
            f"{type(model).__module__}.{type(model).__name__}."
        )
    check_is_fitted(model)
    data = Dataset.given(X, y)
    _check_outputs(model, data)
    truth = _truth(model, data)
    if is_classifier(model) and truth.max() < 0:
        raise ValueError(f"No label in y is among the model's classes, {model.classes_}.")
    if isinstance(model, Bagged):
        stages = (to_host(own) / n for n, own in enumerate(model._running_totals(data.view), 1))
    else:
        method = model.staged_predict_proba if is_classifier(model) else model.staged_predict
        stages = (to_host(own).reshape(len(truth), -1) for own in method(X))
    return np.array([_error(model, channels, truth) for channels in stages])


def _truth(model: Any, data: Dataset) -> np.ndarray:
    """[row, output], with a class as its index, or -1."""
    if not is_classifier(model):
        return data.targets(CpuBackend(), classifies=False).values.T
    classes = [model.classes_] if model.n_outputs_ == 1 else model.classes_
    return read_known_labels(CpuBackend(), data.labels.columns, classes).values.T


def _error(model: Any, channels: np.ndarray, truth: np.ndarray) -> float:
    if not is_classifier(model):
        return np.mean((channels - truth) ** 2)
    winners = np.stack([own.argmax(axis=1) for own in model._by_output(channels)], axis=1)
    return (winners != truth).any(axis=1).mean()
