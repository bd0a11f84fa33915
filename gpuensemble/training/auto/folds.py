"""The folds on which every member is trained, and the weights of their rows."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuensemble.data.targets import Targets

Split = tuple[np.ndarray, np.ndarray]  # the rows to train on, and those held out

_MOST_MEAN_COUNT = 10  # whole weights above this are a survey's, and not merged rows


@dataclass(frozen=True, eq=False)
class Fold:
    """The rows of one model of each member. Arrays are on the host."""

    number: int
    weights: np.ndarray  # float64 [row]: it trains on those above zero
    held_out: np.ndarray | None  # likewise, for early stopping; None in a fit to all rows
    tested: np.ndarray  # the rows that it predicts, also those of weight zero


def in_rows(weights: np.ndarray | None, n_rows: int) -> np.ndarray:
    """The weights in a unit of one row, so that penalties do not depend on their scale."""
    if weights is None:
        return np.ones(n_rows)
    counted = weights[weights > 0]
    are_counts = counted.min() == 1 and (counted % 1 == 0).all()
    if are_counts and counted.max() < 2**31 and counted.mean() <= _MOST_MEAN_COUNT:
        return weights
    scaled = weights / counted.max()
    return scaled / (math.fsum(scaled.tolist()) / len(counted))


def _dealt(strata: np.ndarray, n_folds: int, generator: np.random.RandomState) -> np.ndarray:
    """Each row's fold. Every run of rows, in the order of their strata, gives one to each."""
    order = generator.permutation(len(strata))
    order = order[np.argsort(strata[order], kind="stable")]
    draws = generator.random_sample((math.ceil(len(order) / n_folds), n_folds))
    folds = np.empty(len(order), np.int64)
    folds[order] = draws.argsort(axis=1, kind="stable").ravel()[: len(order)]
    return folds


def drawn_splits(
    targets: Targets, weights: np.ndarray, groups: np.ndarray | None, n_folds: int, seed: int
) -> Iterator[Split]:
    """Shuffled folds, stratified by the target or else keeping groups, numbered from 0, whole."""
    is_counted, generator = weights > 0, np.random.RandomState(seed)
    n_units = int(is_counted.sum()) if groups is None else len(np.unique(groups[is_counted]))
    if n_units < 2:
        unit = "sample" if groups is None else "group"
        raise ValueError(f"Folds need at least 2 {unit}s with a weight above zero; got 1 {unit}.")
    n_folds = min(n_folds, n_units)
    if groups is None:
        folds = np.arange(len(weights)) % n_folds  # rows of weight zero take no part in draws
        folds[is_counted] = _dealt(targets.values[0, is_counted], n_folds, generator)
    else:  # groups of like weight go to different folds
        folds = _dealt(-np.bincount(groups, weights), n_folds, generator)[groups]
    for fold in range(n_folds):
        yield np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)


def without_copies(splits: Iterable[Split], originals: Any) -> Iterator[Split]:
    """The splits, holding out no row that repeats one which they train on."""
    for train, test in splits:
        yield train, test[~np.isin(originals[test], originals[train])]


def folds_from(splits: Iterable[Split], weights: np.ndarray) -> list[Fold]:
    """The splits that have some weight on both sides."""
    folds: list[Fold] = []
    for train, test in splits:
        times, tested = np.bincount(train, minlength=len(weights)), np.unique(test)
        if times[tested].any():
            raise ValueError("A fold of cv holds out a row that it also trains on.")
        held_out = np.zeros(len(weights))
        held_out[tested] = weights[tested]
        if held_out.any() and weights[train].any():
            folds.append(Fold(len(folds), weights * times, held_out, tested))
    if not folds:
        raise ValueError("No fold of cv has rows, with a weight above zero, on both of its sides.")
    return folds


def leaves_rows_untrained(folds: list[Fold], weights: np.ndarray) -> bool:
    """Whether some row that counts trains in no fold, as the last ones in `TimeSeriesSplit`."""
    is_untrained = weights > 0
    for fold in folds:
        is_untrained &= fold.weights == 0
    return bool(is_untrained.any())
