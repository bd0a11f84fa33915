"""scikit-learn's scores of a model's predictions. As there, higher is always better."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.metrics import get_scorer, get_scorer_names, roc_auc_score

from gpuensemble.estimators._base.members import in_all_classes
from gpuensemble.estimators._base.scores import told_of

#: By the name of the method that gave them.
Predictions = dict[str, np.ndarray]
#: By the name of the metric.
Scores = dict[str, float]

#: Those that are always shown. The first ranks.
_OF_CLASSES = {
    "neg_log_loss": "log loss",
    "roc_auc": "ROC AUC",
    "balanced_accuracy": "balanced accuracy",
}
_OF_VALUES = {"r2": "R²", "neg_root_mean_squared_error": "RMSE", "neg_mean_absolute_error": "MAE"}
_TITLES = _OF_CLASSES | _OF_VALUES
BASELINE = "constant baseline"


def title(metric: str) -> str:
    return _TITLES.get(metric, metric)


def as_shown(metric: str, score: Any) -> Any:
    """A score as it is printed: one that is titled as a loss is positive."""
    return np.abs(score) if metric in _TITLES and metric.startswith("neg_") else score


def formatted(metric: str, score: float) -> str:
    return "-" if np.isnan(score) else f"{as_shown(metric, score):z.4f}"


def check_scorer(scoring: str | None) -> None:
    if scoring not in (None, *get_scorer_names()):
        raise ValueError(f"--scoring {scoring!r} is none of {', '.join(get_scorer_names())}.")


def metrics_for(model: Any, scoring: str | None) -> list[str]:
    """The metric that ranks models, and then the others."""
    if is_classifier(model) and not hasattr(model, "predict_proba"):
        scoring = scoring or "accuracy"
    usual = _OF_CLASSES if is_classifier(model) else _OF_VALUES
    return [*dict.fromkeys(filter(None, (scoring, *usual)))]


def totals_of(y: np.ndarray, weights: np.ndarray | None, classifies: bool) -> tuple[Any, Any]:
    """A few targets and weights that give the same baseline as all of these."""
    weights = np.ones(len(y)) if weights is None else weights
    if classifies:
        classes, places = np.unique(y, return_inverse=True)
        return classes, np.bincount(places, weights)
    total = weights.sum()
    return [np.average(y, weights=weights) if total else 0.0], [total]


def baseline_of(y: np.ndarray, weights: np.ndarray | None, classifies: bool) -> Any:
    """A fitted model that predicts the classes' shares, or the mean."""
    if weights is not None and not weights.any():
        raise ValueError("Every row on the training side of a split has a --weight of zero.")
    return (DummyClassifier if classifies else DummyRegressor)().fit(y, y, weights)


def predictions_of(model: Any, X: Any) -> Predictions:
    methods = (name for name in ("predict", "predict_proba") if hasattr(model, name))
    return {method: getattr(model, method)(X) for method in methods}


class _NoProbabilitiesError(ValueError):
    pass


class _PredictionReplayer(BaseEstimator):
    """Gives a scorer a model's stored predictions, so that no row is predicted again."""

    def __init__(self, model: Any, predictions: Predictions, classes: Any) -> None:
        self._model, self._predictions, self.classes_ = model, predictions, classes

    def predict(self, _: Any) -> np.ndarray:
        return self._predictions["predict"]

    def predict_proba(self, _: Any) -> np.ndarray:
        if (shares := self._predictions.get("predict_proba")) is None:
            raise _NoProbabilitiesError("The model gives no probabilities.")
        return in_all_classes(shares, "predict_proba", self._model.classes_, self.classes_)

    def __sklearn_tags__(self) -> Any:
        return self._model.__sklearn_tags__()


def _roc_auc(model: Any, X: Any, y: np.ndarray, sample_weight: Any = None) -> float:
    """The mean AUC of each class against the rest, over the classes that these rows have."""
    present = np.unique(y if sample_weight is None else y[sample_weight > 0])
    shares = model.predict_proba(X)[:, np.isin(model.classes_, present)]
    areas = [
        roc_auc_score(y == label, column, sample_weight=sample_weight)
        for label, column in zip(present, shares.T, strict=True)
    ]
    return float(np.mean(areas))


class Scoring(NamedTuple):
    """Scores predictions by several metrics."""

    metrics: list[str]  # the first ranks
    classes: np.ndarray | None  # of all rows, since either side of a split may lack some

    def of(self, model: Any, predictions: Predictions, y: np.ndarray, weights: Any) -> Scores:
        """Each metric's score; NaN where it is undefined, or needs absent probabilities."""
        replayer = _PredictionReplayer(model, predictions, self.classes)
        scores = dict.fromkeys(self.metrics, np.nan)
        options = {} if weights is None else {"sample_weight": weights}
        for metric in self.metrics if weights is None or weights.any() else ():
            scorer = _roc_auc if metric == "roc_auc" else told_of(self.classes, get_scorer(metric))
            try:
                with warnings.catch_warnings(action="ignore"):  # of classes that one side lacks
                    scores[metric] = float(scorer(replayer, None, y, **options))
            except (ValueError, TypeError) as error:
                if metric == self.metrics[0] or not isinstance(error, _NoProbabilitiesError):
                    raise ValueError(f"--scoring {metric} cannot be used: {error}") from None
        return scores

    def of_constant(self, baseline: Any, y: np.ndarray, weights: Any) -> Scores:
        return self.of(baseline, predictions_of(baseline, y), y, weights)


class Scored(NamedTuple):
    """A model's scores on some rows, and the baseline's."""

    n_rows: int
    of_model: Scores
    of_baseline: Scores

    def cells(self, family: str) -> list[tuple[str, ...]]:
        named = (family, self.of_model), (BASELINE, self.of_baseline)
        rows = [(name, *(formatted(*pair) for pair in found.items())) for name, found in named]
        return [("model", *map(title, self.of_model)), *rows]
