"""A fit's input, as the engine needs it."""

from collections.abc import Hashable
from dataclasses import replace
from typing import NamedTuple
from weakref import WeakValueDictionary

import joblib
import numpy as np

from gpuensemble.backends.protocol import Backend
from gpuensemble.core.arrays import to_host
from gpuensemble.core.forest import Forest
from gpuensemble.core.table import BinnedTable, Bins, Kind
from gpuensemble.data.binning import rows_of_table
from gpuensemble.data.dataset import Dataset
from gpuensemble.data.extension import Extension
from gpuensemble.data.features import Features
from gpuensemble.data.targets import Targets
from gpuensemble.training.merging import Portion
from gpuensemble.training.recoding import Recoding, find_recoding
from gpuensemble_kernels.common.compile import Array

#: Of the fits that are under way, so that the candidates of a search share each fold's.
_RECODINGS: WeakValueDictionary[Hashable, Recoding] = WeakValueDictionary()


class TrainingSet(NamedTuple):
    """Other fits may share the features and the table. Targets and weights are its own rows'."""

    backend: Backend
    features: Features
    table: BinnedTable
    targets: Targets
    weights: Array | None
    part: Dataset | None = None  # says which rows and columns are its own; None if all are
    extension: Extension | None = None  # in a warm start
    recoding: Recoding | None = None

    @property
    def n_rows(self) -> int:
        return self.targets.values.shape[1]

    @property
    def rows(self) -> np.ndarray | None:
        return None if self.part is None else self.part.view.rows

    @property
    def columns(self) -> np.ndarray | None:
        return None if self.part is None else self.part.view.columns

    @property
    def bins(self) -> Bins:
        """Those that trees are grown in."""
        return self.recoding.bins if self.recoding else self.table.bins

    @property
    def own_bins(self) -> Bins:
        return self.bins if self.columns is None else self.bins.of(self.columns)

    def with_statistics(self) -> "TrainingSet":
        """Ready to train on, once its weights say which rows are held out."""
        if Kind.DIGIT not in self.table.bins.kinds:
            return self
        weights = to_host(self.weights)
        key: Hashable = object()
        if self.part is not None:
            shared = self.table, self.part.labels, self.targets.classes is None
            key = *shared, self.part.view.rows_key, joblib.hash((self.columns, weights))
        if (recoding := _RECODINGS.get(key)) is None:
            targets = replace(self.targets, values=to_host(self.targets.values))
            with self.backend.stage("finding statistics"):
                recoding = _RECODINGS[key] = find_recoding(
                    self.table, self.rows, self.columns, targets, weights, self.extension
                )
        return self._replace(recoding=recoding)

    def subspaces(self, columns: np.ndarray | None) -> np.ndarray | None:
        """As `TreeRules` has them, for [tree, place] among the table's columns; None is all."""
        bins = self.bins
        usable = self.extension.latest if self.extension else np.arange(bins.n_columns)
        usable = self.recoding.usable if self.recoding else usable
        if columns is None:
            return None if np.array_equal(usable, np.arange(len(bins.kinds))) else usable[None]
        if not len(further := usable[bins.n_columns :]):
            return usable[columns]
        added = [further[np.nonzero(own[:, None] == bins.columns[further])[1]] for own in columns]
        width = max(map(len, added))
        padded = [np.pad(own, (0, width - len(own)), constant_values=-1) for own in added]
        return np.hstack([usable[columns], padded])

    def carried_over(self, earlier: Forest) -> Forest:
        """The trees that a warm start adds to, in these bins."""
        assert self.extension is not None
        return self.extension.carried_over(earlier)

    def in_own_columns(self, forest: Forest) -> Forest:
        """Trees grown from the table, for a model that knows only its own columns."""
        return forest if self.columns is None else forest.on_columns(self.columns, self.bins)

    def own_codes(self) -> dict[int, np.ndarray]:
        """What trees saw of the training rows, for each statistic of `own_bins`."""
        if self.recoding is None or self.columns is None:
            return self.recoding.codes if self.recoding else {}
        features, codes = self.bins.features_of(self.columns).tolist(), self.recoding.codes
        return {place: codes[own] for place, own in enumerate(features) if own in codes}

    def with_own_rows(self) -> "TrainingSet":
        """With a table that has no other rows, and is shared with no other fit."""
        assert self.columns is None
        rows = self.rows
        table = self.table if rows is None else rows_of_table(self.backend, self.table, rows)
        return self._replace(table=table, part=None)

    def portion(self) -> Portion:
        assert Kind.DIGIT not in self.bins.kinds
        if self.part is None:
            return Portion(self.table, self.targets, origin=self.targets, recoding=self.recoding)
        key, labels = self.part.view.rows_key, self.part.labels
        return Portion(self.table, self.targets, self.rows, key, labels, self.recoding)
