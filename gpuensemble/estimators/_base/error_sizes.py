"""How large a model's error on a row is likely to be, learnt from its out-of-fold errors."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuensemble.core.arrays import module_of, to_host
from gpuensemble.data.dataset import Dataset, Labels
from gpuensemble.estimators._base.members import ENGINE_DEFAULTS
from gpuensemble.estimators.random_forest import RandomForestRegressor
from gpuensemble.training.auto.folds import Fold
from gpuensemble.training.conformal import Calibration, calibrate
from gpuensemble.training.scheduler.plans import Plan, together
from gpuensemble_kernels.common.compile import Array

_N_TREES, _LEAF_ROWS, _MOST_DRAWS = 24, 10, 20_000
_LEAST_ROWS = 2 * _LEAF_ROWS  # in each half; with fewer, all intervals are equally wide


def _halves(folds: Sequence[Fold], is_judged: np.ndarray) -> list[np.ndarray]:
    """The judged rows of the even and of the odd folds, so that no group is in both."""
    sides = np.arange(len(is_judged)) * 2 // len(is_judged)
    for number, fold in enumerate(folds if len(folds) > 1 else ()):
        sides[fold.tested] = number % 2
    return [np.flatnonzero(is_judged & (sides == side)) for side in (0, 1)]


def fit_error_sizes(
    model: Any,
    given: Dataset,
    folds: Sequence[Fold],
    errors: np.ndarray,
    weights: np.ndarray,
    seed: int,
) -> Plan[tuple[list[RandomForestRegressor], Calibration]]:
    """Forests that predict the errors' sizes, and the calibration of intervals from those.

    Each forest learns from one half of the rows and is judged on the other. NaN is no error.
    """
    is_judged = ~np.isnan(errors) & (weights > 0)
    halves, sizes, forests = _halves(folds, is_judged), np.zeros(len(errors)), []
    if min(map(len, halves)) >= _LEAST_ROWS:
        source, rows = given.view.source, given.view.rows
        y = np.zeros(source.n_rows)
        y[slice(None) if rows is None else rows] = np.abs(np.nan_to_num(errors))
        data = given.shared().with_labels(Labels(y, source))
        options = {name: getattr(model, name) for name in ENGINE_DEFAULTS}
        forests = [
            RandomForestRegressor(
                _N_TREES,
                min_samples_leaf=_LEAF_ROWS,
                max_features=0.5,
                max_samples=min(len(half), _MOST_DRAWS),
                random_state=seed,
                **options,
            )
            for half in halves
        ]
        pairs = zip(forests, halves, strict=True)
        yield from together(forest._fitting(data.take(half)) for forest, half in pairs)
        for forest, half in zip(forests, halves[::-1], strict=True):
            sizes[half] = to_host(forest.predict(data.view.take(half)))
    sizes = sizes[is_judged]
    return forests, calibrate(errors[is_judged], sizes, sizes, weights[is_judged])


def predict_error_sizes(model: Any, forests: Sequence[Any], X: Any, like: Array) -> Array:
    """The forests' mean, on the device that the model now names."""
    sizes = module_of(like).zeros(len(like))
    for stored in forests:
        forest = stored._shallow_copy()
        forest.device, forest.n_jobs = model.device, model.n_jobs
        sizes += forest.predict(X) / len(forests)
    return sizes
