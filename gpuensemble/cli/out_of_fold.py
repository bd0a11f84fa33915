"""Predicting each row with a model that did not train on it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from gpuensemble.cli import scores, splits
from gpuensemble.cli.flags import TrainingFlags
from gpuensemble.cli.problem import Problem
from gpuensemble.cli.scores import Predictions, Scored, Scoring
from gpuensemble.cli.terminal import notify
from gpuensemble.cli.trainers import Trainer
from gpuensemble.estimators._base import members
from gpuensemble.model_selection.trials import shared_data
from gpuensemble.training.scheduler import run
from gpuensemble.training.scheduler.plans import Plan, Result, most_open_plans, together


class OutOfFold(NamedTuple):
    """The rows that some fold held out, and their predictions."""

    y: np.ndarray
    weights: np.ndarray | None
    predictions: Predictions  # with probabilities for all the problem's classes
    scored: Scored


def on_each_fold(
    model: Any,
    X: Any,
    problem: Problem,
    cv: list[splits.Split],
    seed: int,
    use: Callable[[Any, Predictions, np.ndarray], Result],
) -> list[Result]:
    """What `use` makes of each fold's model, predictions and test rows.

    The folds are trained together, as in `cross_validate`, which takes no weights to score.
    """
    data, _ = shared_data(X, problem.y, {"sample_weight": problem.weights})

    def in_fold(train: np.ndarray, test: np.ndarray) -> Plan[Result]:
        inner = splits.inner_folds(model, splits.part_of(problem._replace(X=data), train), seed)
        fresh = clone(model).set_params(**inner)
        fitted = yield from members.fitting_to_part(fresh, data.take(train), None)
        X_test = data.take(test).host_view if members.is_ours(fitted) else test
        return use(fitted, scores.predictions_of(fitted, X_test), test)

    return run(together((in_fold(*fold) for fold in cv), most_open_plans(len(problem.y))))


def _of_baseline(problem: Problem, metrics: list[str], rows: Any) -> tuple[Scoring, scores.Scores]:
    baseline = scores.baseline_of(problem.y, problem.weights, problem.classifies)
    scoring = Scoring(metrics, baseline.classes_ if problem.classifies else None)
    weights = None if problem.weights is None else problem.weights[rows]
    return scoring, scoring.of_constant(baseline, problem.y[rows], weights)


def check_can_score(problem: Problem, metrics: list[str]) -> None:
    """Raise for a wrong --scoring, before any training."""
    _of_baseline(problem, metrics[:1], slice(None))


def _kept_by(fitted: Any) -> tuple[np.ndarray, Predictions]:
    found = fitted.oof_prediction_
    rows = np.flatnonzero(~np.isnan(found.reshape(len(found), -1)[:, 0]))
    if found.ndim == 1:
        return rows, {"predict": found[rows]}
    labels = fitted.classes_[found[rows].argmax(axis=1)]
    return rows, {"predict": labels, "predict_proba": found[rows]}


def _cross_validated(
    trainer: Trainer, model: Any, problem: Problem, flags: TrainingFlags
) -> tuple[np.ndarray, Predictions]:
    def widened(fitted: Any, found: Predictions, test: np.ndarray) -> Predictions:
        if (method := "predict_proba") in found:
            found[method] = members.in_all_classes(
                found[method], method, fitted.classes_, model.classes_
            )
        return found

    notify("Cross-validating for the report ...")
    with trainer.for_many_fits(problem, flags.device) as (X, problem):
        cv = splits.up_to_folds(problem, splits.N_FOLDS, flags.seed)
        by_fold = on_each_fold(model, X, problem, cv, flags.seed, widened)
    methods = (method for method in by_fold[0] if hasattr(model, method))
    joined = {method: np.concatenate([found[method] for found in by_fold]) for method in methods}
    return np.concatenate([test for _, test in cv]), joined


def out_of_fold(
    trainer: Trainer, fitted: Any, problem: Problem, metrics: list[str], flags: TrainingFlags
) -> OutOfFold:
    """For a model that was fitted to the whole problem, whose targets are in memory."""
    if hasattr(fitted, "oof_prediction_"):
        rows, predictions = _kept_by(fitted)
    else:
        rows, predictions = _cross_validated(trainer, fitted, problem, flags)
    y, weights = problem.y[rows], None if problem.weights is None else problem.weights[rows]
    scoring, of_baseline = _of_baseline(problem, metrics, rows)
    scored = Scored(len(rows), scoring.of(fitted, predictions, y, weights), of_baseline)
    return OutOfFold(y, weights, predictions, scored)
