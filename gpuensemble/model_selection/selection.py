"""Choosing the weights of a mean of models, from their out-of-fold predictions."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer

from gpuensemble.backends.cpu.backend import CpuBackend
from gpuensemble.core.arrays import to_host
from gpuensemble.data.reading import as_array
from gpuensemble.data.targets import as_columns, read_labels, read_values, read_weights
from gpuensemble.estimators._base.prediction_scores import judge_of
from gpuensemble.training.auto.selection import N_STEPS, greedy_weights


def select_ensemble(
    predictions: Sequence[Any],
    y: Any,
    scoring: Any = None,
    *,
    sample_weight: Any = None,
    n_steps: int = N_STEPS,
) -> np.ndarray:
    """Choose weights for a mean of models, by greedy selection with replacement.

    Each step adds the model with which the mean scores best, and the best step is kept (Caruana et
    al., 2004). So on these predictions the mean is never worse than the best model.

    Parameters
    ----------
    predictions : list of array-like
        Each model's out-of-fold predictions, from any library: values in the shape of y, or
        probabilities with a column for each of the sorted labels. With two labels, a vector is the
        probability of the second. A row in which any model has NaN takes no part.
    y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        The labels or target values, with no missing ones.
    scoring : str or callable, default=None
        The name of a scorer, such as "roc_auc", or a function `scorer(estimator, X, y)`, whose X
        holds row numbers. Higher is better. None is log loss for probabilities, and else RMSE.
    sample_weight : array-like of shape (n_samples,), default=None
        Each row's weight in the score.
    n_steps : int, default=30
        The most steps. The smallest weight above zero is one over this.

    Returns
    -------
    weights : ndarray of shape (n_models,)
        They add up to 1. A model that does not help gets 0.

    Examples
    --------
    >>> import numpy as np
    >>> from gpuensemble.model_selection import select_ensemble
    >>> y = np.array([1.0, 2.0, 4.0])
    >>> select_ensemble([y + 1, y - 1, y + 50], y).tolist()
    [0.5, 0.5, 0.0]
    """
    if not (isinstance(n_steps, Integral) and n_steps > 0):
        raise ValueError(f"n_steps must be a whole number above 0; got {n_steps!r}.")
    stacked, backend = _stacked(predictions), CpuBackend(1)
    y = as_columns(to_host(y), n_rows := stacked.shape[1], "each of predictions")
    weights = read_weights(backend, sample_weight, n_rows)
    if _are_probabilities(stacked, y, scoring):
        targets = read_labels(backend, y)
        stacked = _checked_probabilities(stacked, *targets.channels_per_output)
    elif (targets := read_values(backend, y)).n_outputs != stacked.shape[2]:
        raise ValueError(f"y has {targets.n_outputs} columns, and predictions {stacked.shape[2]}.")
    is_judged = ~np.isnan(stacked).any(axis=(0, 2)) & (weights is None or weights > 0)
    if not is_judged.any():
        raise ValueError("No row has a prediction from every model, and a weight above zero.")
    judge = judge_of(scoring, targets, np.flatnonzero(is_judged), weights, lambda rows: rows)
    parts = list(map(judge.part, stacked))
    score = judge.or_nan().score
    if np.isnan(list(map(score, parts))).all():
        judge.score(parts[0])  # which may tell why
        raise ValueError(f"scoring={scoring!r} is undefined on these rows.")
    return greedy_weights(parts, score, int(n_steps))


def _in_two_columns(array: np.ndarray) -> np.ndarray:
    is_vector = array.ndim == 1 and array.dtype.kind == "f"
    return np.column_stack([1 - array, array]) if is_vector else array


def _stacked(predictions: Sequence[Any]) -> np.ndarray:
    """float64 [model, row, column]."""
    if not (isinstance(predictions, list | tuple) and predictions):
        raise ValueError("predictions must be a list, with an array for each model.")
    arrays = [as_array(to_host(each)) for each in predictions]
    if len({array.shape[1:] for array in arrays} & {(), (2,)}) == 2:  # two forms of two classes
        arrays = list(map(_in_two_columns, arrays))
    for number, array in enumerate(arrays):
        if array.ndim not in (1, 2) or array.dtype.kind not in "biuf" or not array.size:
            raise ValueError(
                f"predictions[{number}] must hold numbers for each row: probabilities or values, "
                f"and not labels. It has the shape {array.shape} and the type {array.dtype}."
            )
        if np.isinf(array).any():
            raise ValueError(f"predictions[{number}] contains infinity.")
        if (len(array), array.size) != (len(arrays[0]), arrays[0].size):
            raise ValueError(
                f"predictions[{number}] has the shape {array.shape}, and predictions[0] has "
                f"{arrays[0].shape}."
            )
    return np.array([array.reshape(len(array), -1) for array in arrays], np.float64)


def _are_probabilities(stacked: np.ndarray, y: np.ndarray, scoring: Any) -> bool:
    """One column for two labels is ambiguous, and is taken as values only if it must be."""
    if y.size > len(y):
        return False
    is_numeric = y.dtype.kind in "biuf" or all(isinstance(value, Real) for value in y.flat)
    if stacked.shape[2] > 1 or not is_numeric:
        return True
    metric = getattr(get_scorer(scoring), "_score_func", None)
    if metric and metric.__module__.startswith("sklearn.metrics."):
        return not metric.__module__.endswith("regression")
    are_labels = len(distinct := np.unique(y)) == 2 and (distinct.astype(float) % 1 == 0).all()
    return bool(are_labels) and not ((stacked < 0) | (stacked > 1)).any()


def _checked_probabilities(stacked: np.ndarray, n_classes: int) -> np.ndarray:
    if stacked.shape[2] == 1 and n_classes == 2:
        stacked = np.concatenate([1 - stacked, stacked], axis=2)
    if stacked.shape[2] != n_classes:
        raise ValueError(
            f"y has {n_classes} labels, so predictions need a column of probabilities for each; "
            f"they have {stacked.shape[2]}."
        )
    is_wrong = (stacked < 0).any(axis=2) | (abs(stacked.sum(axis=2) - 1) > 1e-3)
    if is_wrong.any():
        raise ValueError(
            f"predictions[{is_wrong.any(axis=1).argmax()}] must hold probabilities, from 0 to 1, "
            "that add up to 1 in each row."
        )
    return stacked
