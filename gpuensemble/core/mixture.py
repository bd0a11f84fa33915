"""AutoEnsemble's fitted model: a weighted mean of members that all read one binned table."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpuensemble.core.model import FittedTrees
from gpuensemble.core.table import Bins, Feature, Kind
from gpuensemble_kernels.common.records import MISSING

PARTS_PER_DATE = 3
KEY_BASE = 2**31  # a pair's key is its first level's number times this, plus that of the second


class LevelStatistics(NamedTuple):
    """The target statistics, from all folds, of one category column or of a pair of them."""

    columns: tuple[int, ...]
    keys: np.ndarray  # int64, rising: the levels, or pairs of levels, of the training rows
    lookups: np.ndarray  # uint8 [statistic, place]: for a new key, and then for each of `keys`


def plain_columns(bins: Bins) -> np.ndarray:
    """The columns that trees test as they are, and not by way of statistics."""
    return np.flatnonzero(bins.kinds[: bins.n_columns] != Kind.DIGIT)


def date_columns(bins: Bins) -> list[int]:
    return np.flatnonzero(bins.kinds == Kind.DATE).tolist()


def tree_bins(bins: Bins, n_derived: int, kind: Kind = Kind.NUMBER) -> Bins:
    """The bins of the plain columns, and of derived features whose values are their codes."""
    plain = bins.of(plain_columns(bins))
    if not n_derived:
        return plain
    edges, first = np.arange(MISSING - 1) + 0.5, len(plain.kinds)
    derived = (Feature(number, kind, edges) for number in range(first, first + n_derived))
    return Bins.of_features([*plain.features(), *derived], plain.levels)


def member_bins(bins: Bins, statistics: list[LevelStatistics]) -> Bins:
    """The bins that the members of a `Mixture` share."""
    n_dates = PARTS_PER_DATE * len(date_columns(bins))
    n_derived = n_dates + sum(len(each.lookups) for each in statistics)
    return tree_bins(bins, max(n_derived, int(not len(plain_columns(bins)))))


@dataclass(frozen=True, eq=False)
class Mixture:
    """Members, their weights, and what turns a table into the features that their trees test.

    Those features are the plain columns, then the parts of each date, then the statistics.
    """

    bins: Bins  # of the user's columns, with digits for those that need statistics
    statistics: list[LevelStatistics]
    members: list[FittedTrees]  # each holds the trees of all its folds, and all share their bins
    weights: np.ndarray  # float64 [member]; they add up to 1

    @cached_property
    def feature_columns(self) -> list[tuple[int, ...]]:
        """For each feature of the trees, the one or two columns that it is made from."""
        dates = [(j,) for j in date_columns(self.bins) for _ in range(PARTS_PER_DATE)]
        found = [each.columns for each in self.statistics for _ in each.lookups]
        listed = [(j,) for j in plain_columns(self.bins).tolist()] + dates + found
        return listed or [(0,)]  # a table with nothing to learn from has one constant feature

    def by_column(self, by_feature: np.ndarray) -> np.ndarray:
        """Amounts for the features as amounts for the columns. A pair's are shared equally."""
        totals = np.zeros(self.bins.n_columns)
        for columns, amount in zip(self.feature_columns, by_feature.tolist(), strict=True):
            totals[list(columns)] += amount / len(columns)
        return totals
