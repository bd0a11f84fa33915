"""Cross-validation, with the folds as lanes."""

from functools import partial
from typing import Any

import numpy as np
from sklearn import model_selection
from sklearn.base import clone, is_classifier
from sklearn.metrics import check_scoring

from gpuensemble import _sklearn
from gpuensemble.backends.calls import on_one_gpu
from gpuensemble.backends.cpu.backend import CpuBackend
from gpuensemble.core.arrays import module_of, to_device_of, to_host
from gpuensemble.core.docstrings import with_shared_text
from gpuensemble.data.dataset import Dataset
from gpuensemble.data.splits import folds_of
from gpuensemble.data.targets import places_among, refuse_missing
from gpuensemble.estimators import access
from gpuensemble.estimators._base import members
from gpuensemble.estimators._base.layers import Folds
from gpuensemble.model_selection.trials import (
    Trials,
    is_fused,
    offset_in,
    on_host,
    options_for,
    shared_data,
)
from gpuensemble.training.scheduler import run
from gpuensemble.training.scheduler.plans import Plan, most_open_plans, reporting, together
from gpuensemble_kernels.common.compile import Array


def _splits_on_host(cv: Any) -> Any:
    return [tuple(map(to_host, split)) for split in cv] if isinstance(cv, list | tuple) else cv


def _by_scikit_learn(function: Any, arguments: dict[str, Any]) -> Any:
    refuse_missing(arguments["y"])
    moved = {"params": on_host(arguments["params"]), "cv": _splits_on_host(arguments["cv"])}
    return function(**(on_host(arguments | moved) or {}))


@with_shared_text
@_sklearn.checked_like(model_selection.cross_validate)
@on_one_gpu
def cross_validate(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    groups: Any = None,
    scoring: Any = None,
    cv: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    params: dict[str, Any] | None = None,
    pre_dispatch: int | str = "2*n_jobs",
    return_train_score: bool = False,
    return_estimator: bool = False,
    return_indices: bool = False,
    error_score: Any = np.nan,
) -> dict[str, Any]:
    """Fit and score an estimator on each fold, with one or more metrics, and time it.

    For an estimator of gpuensemble, X is binned once, from the features of all rows and never from
    y, and the folds are trained together.

    Parameters
    ----------
    $estimator $X
    y : array-like of shape (n_samples,) or (n_samples, n_outputs), default=None
        The labels or target values, with no missing ones. None is for unsupervised estimators.
    $groups $scoring $cv $n_jobs $verbose $params $pre_dispatch $return_train_score
    return_estimator : bool, default=False
        Whether to return each fold's fitted estimator.
    return_indices : bool, default=False
        Whether to return each fold's training and test row numbers.
    $error_score

    Returns
    -------
    results : dict
        "test_score", "fit_time" and "score_time", with an entry for each fold; and, if asked for,
        "train_score", "estimator" and "indices". With several metrics, the scores are named
        "test_NAME" and "train_NAME". A fit's time is its share of the batch that it was trained in.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from gpuensemble import DecisionTreeClassifier
    >>> from gpuensemble.model_selection import cross_validate
    >>> X, y = load_iris(return_X_y=True)
    >>> tree = DecisionTreeClassifier(max_depth=2, random_state=0)
    >>> sorted(cross_validate(tree, X, y, scoring=["accuracy", "f1_macro"]))
    ['fit_time', 'score_time', 'test_accuracy', 'test_f1_macro']
    """
    if not is_fused(estimator, y, params):
        return _by_scikit_learn(model_selection.cross_validate, locals())
    data, options = shared_data(X, y, params, groups)
    folds = list(folds_of(cv, data, groups, is_classifier(estimator)))
    trials = Trials(
        estimator,
        data,
        check_scoring(estimator, scoring, raise_exc=error_score == "raise"),
        options,
        error_score=error_score,
        n_jobs=n_jobs,
        verbose=verbose,
        scores_training=return_train_score,
        keeps_models=return_estimator,
    )
    found = _sklearn.aggregate_score_dicts(trials.results("cross_validate", [{}], folds))
    results = {
        name: found[name] for name in ("fit_time", "score_time", "estimator") if name in found
    }
    if return_indices:
        results["indices"] = dict(zip(("train", "test"), zip(*folds, strict=True), strict=True))
    for side in ("test", "train") if return_train_score else ("test",):
        scores = _sklearn.normalize_score_results(found[f"{side}_scores"])
        results |= {f"{side}_{name}": values for name, values in scores.items()}
    return results


@with_shared_text
@_sklearn.checked_like(model_selection.cross_val_score)
def cross_val_score(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    groups: Any = None,
    scoring: Any = None,
    cv: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    params: dict[str, Any] | None = None,
    pre_dispatch: int | str = "2*n_jobs",
    error_score: Any = np.nan,
) -> np.ndarray:
    """Score an estimator on each fold, with one metric.

    For an estimator of gpuensemble, X is binned once, from the features of all rows and never from
    y, and the folds are trained together.

    Parameters
    ----------
    $estimator $X
    y : array-like of shape (n_samples,) or (n_samples, n_outputs), default=None
        The labels or target values, with no missing ones. None is for unsupervised estimators.
    $groups
    scoring : str or callable, default=None
        The name of one scorer, such as "roc_auc", or a function `scorer(estimator, X, y)`. Higher
        is better. None uses the estimator's `score`.
    $cv $n_jobs $verbose $params $pre_dispatch $error_score

    Returns
    -------
    scores : ndarray of shape (n_splits,)
        The score on each fold's test rows.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from gpuensemble import DecisionTreeClassifier
    >>> from gpuensemble.model_selection import cross_val_score
    >>> X, y = load_iris(return_X_y=True)
    >>> tree = DecisionTreeClassifier(max_depth=2, random_state=0)
    >>> cross_val_score(tree, X, y, cv=3).round(2)
    array([0.96, 0.92, 0.9 ])
    """
    arguments: Any = locals() | {"scoring": {"score": check_scoring(estimator, scoring)}}
    return cross_validate(**arguments)["test_score"]


@with_shared_text
@_sklearn.checked_like(model_selection.cross_val_predict)
@on_one_gpu
def cross_val_predict(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    groups: Any = None,
    cv: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    params: dict[str, Any] | None = None,
    pre_dispatch: int | str | None = "2*n_jobs",
    method: str = "predict",
) -> Any:
    """Predict each row with the model of the fold that held it out.

    The folds must test every row exactly once. For an estimator of gpuensemble, X is binned once,
    and the folds are trained together.

    Parameters
    ----------
    $estimator $X
    y : array-like of shape (n_samples,) or (n_samples, n_outputs), default=None
        The labels or target values, with no missing ones. None is for unsupervised estimators.
    $groups $cv $n_jobs $verbose $params $pre_dispatch
    method : str, default="predict"
        The method to call: "predict", "predict_proba", "predict_log_proba" or "decision_function".
        A class that a fold's training rows lack gets probability 0 from it.

    Returns
    -------
    predictions : array of shape (n_samples,) or (n_samples, n_columns)
        What `method` returns, in the order of the rows of X, and on the GPU if X is. Probabilities
        of several outputs are a list of arrays.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from gpuensemble import DecisionTreeClassifier
    >>> from gpuensemble.model_selection import cross_val_predict
    >>> X, y = load_iris(return_X_y=True)
    >>> tree = DecisionTreeClassifier(max_depth=2, random_state=0)
    >>> cross_val_predict(tree, X, y)[[0, 50, 100]]
    array([0, 1, 2])
    """
    if not is_fused(estimator, y, params):
        found = _by_scikit_learn(model_selection.cross_val_predict, locals())
        is_numeric = getattr(found, "dtype", np.dtype(object)).kind in "biuf"
        return to_device_of(X, found) if is_numeric else found
    data, options = shared_data(X, y, params, groups)
    folds = list(folds_of(cv, data, groups, is_classifier(estimator)))
    tested = np.concatenate([np.empty(0, np.int64), *(test for _, test in folds)])
    if not np.array_equal(np.sort(tested), np.arange(data.view.n_rows)):
        raise ValueError("cross_val_predict only works for partitions: each row is tested once.")
    model = members.with_options(estimator, n_jobs=n_jobs)
    outputs = _fold_answers(model, data, options, folds, method, n_jobs, verbose)
    if isinstance(outputs[0], list):
        return [_in_row_order(by_fold, tested) for by_fold in zip(*outputs, strict=True)]
    return _in_row_order(outputs, tested)


def _fold_answers(
    model: Any,
    data: Dataset,
    options: dict[str, Any],
    folds: Folds,
    method: str,
    n_jobs: int | None,
    verbose: int,
) -> list[Any]:
    if not hasattr(model, method):
        raise AttributeError(f"{type(model).__name__} has no method {method!r}.")

    def in_fold(train: np.ndarray, test: np.ndarray) -> Plan[Any]:
        fold_options = options_for(options, train, data.view.n_rows)
        fold_options["view_offset"] = offset_in(model, options_for(options, test, data.view.n_rows))
        classes, output = yield from members.answering_after_fit(
            clone(model), data.take(train), method, data.view.take(test), n_jobs, **fold_options
        )
        if method == "predict":
            return output
        backend = access.backend_of(model, trains=True) if members.is_ours(model) else CpuBackend()
        all_classes = data.targets(backend, classifies=True).classes or []
        if isinstance(output, list):
            return list(map(partial(_widened, method=method), output, classes, all_classes))
        if len(all_classes) != 1:  # a column for each label
            return output
        return _widened(output, classes, all_classes[0], method)

    with members.progress_bar("cross_val_predict", len(folds), verbose) as bar:
        plans = (reporting(in_fold(*fold), bar.update) for fold in folds)
        return run(together(plans, most_open_plans(data.view.n_rows)))


def _widened(scores: Array, seen: np.ndarray, classes: np.ndarray, method: str) -> Array:
    if len(seen) == len(classes):
        return scores
    places = places_among(seen, classes)
    widened = _sklearn.enforce_prediction_order(places, to_host(scores), len(classes), method)
    return to_device_of(scores, widened)


def _in_row_order(outputs: Any, tested: np.ndarray) -> Array:
    joined = module_of(outputs[0]).concatenate(outputs)
    return joined[to_device_of(joined, np.argsort(tested))]
