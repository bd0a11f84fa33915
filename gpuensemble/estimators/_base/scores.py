"""Scoring: every estimator's `score`, and the weights and labels that a scorer is given."""

from copy import copy
from inspect import Parameter, signature
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.metrics import r2_score

from gpuensemble import _sklearn
from gpuensemble.core.arrays import to_host
from gpuensemble.data.targets import as_columns, refuse_missing
from gpuensemble_kernels.common.compile import Array


def score(self: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
    """For a classifier the share of rows with every output right, and for a regressor R².

    Parameters
    ----------
    $parameters

    Returns
    -------
    score : float
        1 is the best.

    Examples
    --------
    >>> from gpuensemble import DecisionTreeClassifier
    >>> X, y = [[0], [1], [8], [9]] * 5, [0, 0, 1, 1] * 5
    >>> model = DecisionTreeClassifier().fit(X, y)
    >>> model.score(X, y)
    1.0
    """
    return score_of(self, self.predict(X), y, sample_weight)


def score_of(model: Any, predicted: Array, y: Any, sample_weight: Any) -> float:
    """The model's `score` for predictions that have been made already."""
    predicted, weights = to_host(predicted), to_host(sample_weight)
    if not isinstance(model, ClassifierMixin):
        refuse_missing(truth := to_host(y))
        return r2_score(truth, predicted, sample_weight=weights)
    refuse_missing(truth := to_host(as_columns(y, len(predicted))))
    if isinstance(truth.item(0), str) != isinstance(np.ravel(model.classes_[0]).item(0), str):
        raise ValueError(f"y holds labels such as {truth.item(0)!r}, unlike {model.classes_}.")
    return accuracy(truth.reshape(predicted.shape), predicted, weights)


def accuracy(truth: np.ndarray, predicted: np.ndarray, weights: Any = None) -> float:
    """The share of rows in which every output is right."""
    right = (truth == predicted).reshape(len(truth), -1).all(axis=1)
    return float(np.average(right, weights=weights))


def told_of(classes: np.ndarray | None, scorer: Any) -> Any:
    """A copy of the scorer whose metrics of probabilities get `classes` as their `labels`.

    They would otherwise take the columns to be the classes of the test rows.
    """
    scorer = copy(scorer)
    if isinstance(scorer, _sklearn.MultimetricScorer):
        scorer._scorers = {name: told_of(classes, one) for name, one in scorer._scorers.items()}
    elif (
        isinstance(scorer, _sklearn.BaseScorer)
        and "predict_proba" in np.atleast_1d(scorer._response_method)
        and "labels" in signature(scorer._score_func).parameters
    ):
        scorer._kwargs = {"labels": classes} | scorer._kwargs
    return scorer


def _takes_weights(scorer: Any) -> bool:
    if isinstance(scorer, _sklearn.MultimetricScorer):
        return all(map(_takes_weights, scorer._scorers.values()))
    if isinstance(scorer, _sklearn.PassthroughScorer):
        scorer = scorer._estimator.score
    elif isinstance(scorer, _sklearn.BaseScorer):
        scorer = scorer._score_func
    return any(
        name == "sample_weight" or parameter.kind is Parameter.VAR_KEYWORD
        for name, parameter in signature(scorer).parameters.items()
    )


def weights_for(scorer: Any, weights: np.ndarray | None) -> dict[str, Any]:
    """The scorer's keyword arguments. One that takes no weights can do without equal ones."""
    if weights is None or (weights == 1).all():
        return {}
    if _takes_weights(scorer):
        return {"sample_weight": weights}
    if weights.min() == weights.max():
        return {}
    raise ValueError(
        f"The rows to score are weighted, by sample_weight or class_weight, but scoring={scorer!r} "
        "takes no sample_weight. Choose another metric, or give yours that parameter."
    )
