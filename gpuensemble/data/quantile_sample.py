"""The rows that quantile edges come from. A weighted row counts as several copies of itself."""

import math
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np

from gpuensemble.core.arrays import module_of, scalar
from gpuensemble.data.reading import MAX_ROWS
from gpuensemble.data.targets import rows_that_count
from gpuensemble_kernels.common.compile import Array

# Past both of these, a few heavy rows could take the whole sample and leave the others no bins.
_MOST_COPIES, _MOST_MEAN_COPIES = 2**24, 256
_ROUNDED_MEAN_COPIES = 2  # more would follow the weights more closely, and take longer to sort
_MEAN_UNITS = 2.0**31  # in the heaviest weight, so that a mean comes from an exact sum
_WHOLE_TOLERANCE = 2.0**-40  # relative; allows for the rounding of weights that were scaled

#: Calls a function on the weights above zero of each part of a table, and lists the results.
OverParts = Callable[..., list[Any]]


class BinWeights(NamedTuple):
    """The rows that bins come from, and their weights."""

    rows: Array | None = None  # None is all
    values: Array | None = None  # of those rows; None if there are no weights
    key: Hashable = None  # differs between the weights with which one table is binned

    @classmethod
    def of(cls, weights: Array | None, key: Hashable = None) -> "BinWeights":
        """The `BinWeights` of these weights. Without a key, they equal no others in the cache."""
        if weights is None:
            return cls()
        rows = rows_that_count(weights)
        return cls(rows, weights if rows is None else weights[rows], key or object())

    def in_all_rows(self, n_rows: int) -> np.ndarray | None:
        """The weights of all rows, with zero for those left out. For weights on the host."""
        if self.rows is None:
            return self.values
        weights = np.zeros(n_rows)
        weights[self.rows] = self.values
        return weights


def _extent(weights: Array) -> tuple[int, float, float]:
    return len(weights), scalar(weights.min()), scalar(weights.max())


def _whole_total(weights: Array, unit: float) -> float:
    """The sum of the weights in units; infinite unless each weight is a whole number of them."""
    xp, ratios = module_of(weights), weights / unit
    whole = xp.rint(ratios)
    is_whole = scalar((abs(ratios - whole) <= whole * _WHOLE_TOLERANCE).all())
    return scalar(whole.astype(np.int64).sum()) if is_whole else math.inf


def _rounded_total(weights: Array, heaviest: float) -> int:
    rounded = module_of(weights).rint(weights / heaviest * _MEAN_UNITS)
    return scalar(rounded.astype(np.int64).sum())


def weight_of_a_copy(over_parts: OverParts) -> float:
    """1 for whole weights, or else the lightest if it divides all, or else a share of the mean.

    Every sum is exact, so the result does not depend on the device or on the parts.
    """
    sizes, lightest, heaviest = zip(*over_parts(_extent), strict=True)
    n_rows, low, high = sum(sizes), min(lightest), max(heaviest)
    most = min(max(_MOST_COPIES, _MOST_MEAN_COPIES * n_rows), MAX_ROWS)
    for unit in (1.0, low):
        if unit <= low and high / unit <= most and sum(over_parts(_whole_total, unit)) <= most:
            return unit
    mean = high * (sum(over_parts(_rounded_total, high)) / _MEAN_UNITS / n_rows)
    return max(mean / min(_ROUNDED_MEAN_COPIES, most / n_rows), math.ulp(0.0))


def copies_of(weights: Array, unit: float) -> Array:
    """Each row's number of copies, as int64. It is at least 1, so light rows still get bins."""
    xp = module_of(weights)
    return xp.maximum(xp.rint(weights / unit), 1.0).astype(np.int64)


def rows_of_copies(copies: Array, sampled: Array) -> Array:
    """The row that each sampled place would hold, if every row were repeated where it lies."""
    xp = module_of(copies)
    return xp.searchsorted(xp.cumsum(copies), sampled, side="right")
