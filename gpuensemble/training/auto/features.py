"""Each fold's derived features: parts of dates, and statistics of columns and of their pairs."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpuensemble.core.arrays import to_host
from gpuensemble.core.mixture import LevelStatistics, plain_columns, tree_bins
from gpuensemble.core.table import BinnedTable, Kind
from gpuensemble.data.derived import key_places, keys_of, level_numbers, with_derived
from gpuensemble.data.tables import rows_of_table
from gpuensemble.data.targets import Targets
from gpuensemble.training.auto.folds import Fold
from gpuensemble.training.level_statistics import Statistic, level_effects
from gpuensemble.training.recoding import Recoding, statistics_of_distinct_rows
from gpuensemble.training.training_set import TrainingSet

Columns = tuple[int, ...]  # one category column, or a pair

_MOST_PAIRED_COLUMNS = 9
_LEAST_PAIR_EFFECT = 4.0  # in standard errors; many pairs are tried
_MOST_PAIR_CELLS = 2**22  # rows times pairs times classes, which bounds time and the model's size
_MOST_PAIR_MEANS = 36


class StatisticName(NamedTuple):
    """Which statistic a feature is, among those of all folds."""

    columns: Columns
    fold: Fold
    number: int


class FoldSet(NamedTuple):
    """What one fold trains on."""

    data: TrainingSet
    statistics: list[StatisticName]  # its features after the plain columns and the parts of dates
    derived: np.ndarray  # uint8 [feature, row]: those parts, those statistics, and any padding


class FoldFeatures:
    """Finds each statistic once, from one fold's training rows, for all members that use it."""

    def __init__(self, data: TrainingSet, weights: np.ndarray, dates: np.ndarray) -> None:
        self._data, self._weights, self._dates, bins = data, weights, dates, data.table.bins
        self.targets = replace(data.targets, values=to_host(data.targets.values))
        kinds = bins.kinds[: bins.n_columns]
        self.named = [j for j in bins.levels if bins.n_bins[j] > 1]
        self.needed: list[Columns] = [(j,) for j in self.named if kinds[j] == Kind.DIGIT]
        self.n_shared = len(plain_columns(bins)) + len(dates)  # features that all folds have
        self._numbers = {
            j: numbers if data.rows is None else numbers[data.rows]
            for j, numbers in level_numbers(data.table, self.named).items()
        }
        self._keys: dict[Columns, np.ndarray] = {}
        self._found: dict[tuple[Columns, Fold], list[Statistic]] = {}

    def _places(self, columns: Columns) -> tuple[np.ndarray, np.ndarray]:
        """The keys of the rows that count, and each row's place in lookups."""
        keys = keys_of(self._numbers, columns)
        known = np.unique(keys[self._weights > 0])
        return known, key_places(known, keys).astype(np.int32)

    def useful_pairs(self, importances: np.ndarray, residuals: np.ndarray) -> list[Columns]:
        """The pairs of levels that differ in residuals[channel, row], which are NaN if unknown."""
        ranked = sorted(self.named, key=lambda j: -importances[j])[:_MOST_PAIRED_COLUMNS]
        weights = np.where(np.isnan(residuals[0]), 0.0, self._weights)
        pairs = list(itertools.combinations(sorted(ranked), 2))
        found = ((places, len(keys) + 1) for keys, places in map(self._places, pairs))
        effects = level_effects(found, Targets(np.nan_to_num(residuals), None), weights)
        most = min(_MOST_PAIR_MEANS, _MOST_PAIR_CELLS // len(weights)) // len(residuals)
        strongest = np.argsort(np.negative(effects), kind="stable")[: max(most, 2)]
        return sorted(pairs[n] for n in strongest if effects[n] >= _LEAST_PAIR_EFFECT)

    def _find(self, sources: Sequence[Columns], folds: Sequence[Fold]) -> None:
        wanted = [columns for columns in sources if (columns, folds[0]) not in self._found]
        places = {}
        for number, columns in enumerate(wanted):
            self._keys[columns], by_row = self._places(columns)
            places[number] = by_row, len(self._keys[columns]) + 1
        for fold in folds if wanted else ():
            found = statistics_of_distinct_rows(places, self.targets, fold.weights, self._data.rows)
            for columns, statistics in zip(wanted, found.values(), strict=True):
                self._found[columns, fold] = [each for each in statistics if each.lookup.any()]

    def fold_sets(self, sources: Sequence[Columns], folds: Sequence[Fold]) -> list[FoldSet]:
        """Each fold's set. They are padded to equally many features, and so can share a batch."""
        data, n_dates = self._data, len(self._dates)
        with data.backend.stage("finding statistics"):
            self._find(sources, folds)
        all_names = [
            [
                StatisticName(columns, fold, number)
                for columns in sources
                for number in range(len(self._found[columns, fold]))
            ]
            for fold in folds
        ]
        n_derived = n_dates + max(int(not self.n_shared), *map(len, all_names))
        bins, sets = tree_bins(data.table.bins, n_derived, Kind.STATISTIC), []
        for names in all_names:
            derived = np.zeros((n_derived, data.n_rows), np.uint8)
            derived[:n_dates] = self._dates
            for codes, name in zip(derived[n_dates:], names, strict=False):
                codes[:] = self._statistic(name).codes
            codes_of = dict(enumerate(derived, self.n_shared - n_dates))
            recoding = Recoding(bins, codes_of, np.arange(len(bins.kinds)))
            is_plain = not (n_derived or self.needed)
            sets.append(
                FoldSet(data if is_plain else replace(data, recoding=recoding), names, derived)
            )
        return sets

    def _statistic(self, name: StatisticName) -> Statistic:
        return self._found[name.columns, name.fold][name.number]

    def table_of(self, fold_set: FoldSet, rows: np.ndarray) -> BinnedTable:
        """Some of a fold's rows, as its trees see them."""
        data = fold_set.data
        table = rows_of_table(data.backend, data.table, data.table_rows()[rows])
        return with_derived(data.backend, table, data.bins, fold_set.derived[:, rows])

    def kept(
        self, names: Iterable[StatisticName]
    ) -> tuple[list[LevelStatistics], dict[StatisticName, int]]:
        """These statistics as a model stores them, and each one's number among its features."""
        listed = sorted(set(names), key=lambda name: (name.columns, name.fold.number, name.number))
        tables = [
            LevelStatistics(
                columns, self._keys[columns], np.stack([self._statistic(n).lookup for n in group])
            )
            for columns, group in itertools.groupby(listed, lambda name: name.columns)
        ]
        return tables, {name: number for number, name in enumerate(listed, self.n_shared)}
