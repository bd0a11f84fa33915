"""Scoring predictions that have been made already, as ensemble selection needs to."""

import math
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer

from gpuensemble import _sklearn
from gpuensemble.backends.cpu.backend import CpuBackend
from gpuensemble.data.targets import Targets
from gpuensemble.estimators._base.scores import told_of, weights_for
from gpuensemble.training.auto.selection import Score
from gpuensemble.training.prediction import log_probabilities

_LEAST_PROBABILITY = float(np.finfo(float).eps)  # as in scikit-learn's log loss


class _StoredValues(RegressorMixin, BaseEstimator):
    """Stands in for a model before a scorer, and answers with values[row, output] for any X."""

    def __init__(self, values: np.ndarray) -> None:
        self.values = values

    def predict(self, X: Any) -> np.ndarray:
        return self.values[:, 0] if self.values.shape[1] == 1 else self.values


class _StoredProbabilities(ClassifierMixin, BaseEstimator):
    """The same for probabilities[row, class]."""

    def __init__(self, probabilities: np.ndarray, classes: np.ndarray) -> None:
        self.probabilities, self.classes = probabilities, classes
        self.classes_ = classes

    def predict_proba(self, X: Any) -> np.ndarray:
        return self.probabilities

    def predict(self, X: Any) -> np.ndarray:
        return self.classes[self.probabilities.argmax(axis=1)]


class Judge(NamedTuple):
    """Scores predictions for some of the rows, in two steps."""

    #: From predictions[row, channel] to what the score needs of them. Means pass through it.
    part: Callable[[np.ndarray], np.ndarray]
    score: Score  # of such a part

    def __call__(self, predicted: np.ndarray) -> float:
        return self.score(self.part(predicted))

    def or_nan(self) -> "Judge":
        """The same, with NaN for predictions that the metric refuses, such as a negative mean."""

        def score(part: np.ndarray) -> float:
            try:
                return self.score(part)
            except ValueError:
                return math.nan

        return Judge(self.part, score)


def _shares(weights: np.ndarray | None, rows: np.ndarray) -> np.ndarray:
    relative = np.ones(len(rows)) if weights is None else weights[rows] / weights[rows].max()
    return (relative / relative.sum())[:, None]


def _by_log_loss(targets: Targets, rows: np.ndarray, weights: np.ndarray | None) -> Judge:
    labels, shares, backend = targets.values[0, rows], _shares(weights, rows), CpuBackend(1)

    def score(chances: np.ndarray) -> float:
        logs = log_probabilities(backend, np.maximum(chances, _LEAST_PROBABILITY))
        return float((shares * logs).sum())

    return Judge(lambda predicted: predicted[rows, labels][:, None], score)


def _by_rmse(targets: Targets, rows: np.ndarray, weights: np.ndarray | None) -> Judge:
    actual, shares = targets.values.T[rows], _shares(weights, rows)

    def score(predicted: np.ndarray) -> float:
        halves = predicted / 2 - actual / 2
        unit = math.ldexp(1.0, math.frexp(float(abs(halves).max()))[1] - 1)  # squares may overflow
        return -2 * float(np.sqrt((shares * (halves / unit) ** 2).sum(axis=0)).mean()) * unit

    return Judge(lambda predicted: predicted[rows], score)


def usual_scoring(classifies: bool) -> str:
    return "neg_log_loss" if classifies else "neg_root_mean_squared_error"


def judge_of(
    scoring: Any,
    targets: Targets,
    rows: np.ndarray,
    weights: np.ndarray | None,
    X_of: Callable[[np.ndarray], Any],
) -> Judge:
    """A judge of these rows of the host's targets. None is the negative log loss or RMSE.

    A user's function gets `X_of(rows)` as its X.
    """
    classes = targets.classes[0] if targets.classes else None
    if scoring in (None, usual_scoring(classes is not None)):
        return (_by_rmse if classes is None else _by_log_loss)(targets, rows, weights)
    scorer = told_of(classes, get_scorer(scoring))
    X = rows if isinstance(scorer, _sklearn.BaseScorer) else X_of(rows)
    options = weights_for(scorer, None if weights is None else weights[rows])
    y = _StoredValues(targets.values.T[rows]).predict(X)
    y = y if classes is None else classes[y]

    def score(predicted: np.ndarray) -> float:
        stored = (
            _StoredValues(predicted)
            if classes is None
            else _StoredProbabilities(predicted, classes)
        )
        try:
            with warnings.catch_warnings(action="ignore"):  # it is called hundreds of times
                return float(scorer(stored, X, y, **options))
        except (AttributeError, TypeError, ValueError) as error:
            cause = str(error).replace(type(stored).__name__, "The model")
            raise ValueError(f"scoring={scoring!r} cannot be used here: {cause}") from error

    return Judge(lambda predicted: predicted[rows], score)
