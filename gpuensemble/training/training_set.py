"""What one fit trains on."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from weakref import WeakValueDictionary

import joblib
import numpy as np

from gpuensemble.backends.protocol import Backend
from gpuensemble.core.arrays import to_host
from gpuensemble.core.forest import Forest
from gpuensemble.core.table import BinnedTable, Bins, Kind
from gpuensemble.data.dataset import Dataset, Labels
from gpuensemble.data.extension import Extension
from gpuensemble.data.features import Features
from gpuensemble.data.targets import Targets
from gpuensemble.training.recoding import Recoding, find_recodings, shuffled_levels
from gpuensemble_kernels.common.compile import Array

#: Of the fits that are under way, so that the candidates of a search share each fold's.
_RECODINGS: WeakValueDictionary[Hashable, Recoding] = WeakValueDictionary()


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """What one fit trains on: a binned table, and the targets and weights of its rows there.

    Other fits may share the table, so `rows` and `columns` say which part is this one's.
    """

    backend: Backend
    features: Features  # the table before binning, for its columns' names and kinds
    table: BinnedTable
    targets: Targets  # of the fit's rows
    weights: Array | None  # float64 [the fit's row]; it trains on those above zero
    #: Does jobs on the cluster's workers, if they hold a copy of the table.
    remote_trainer: Callable[..., None] | None = None
    extension: Extension | None = None  # in a warm start, how the earlier bins have grown
    recoding: Recoding | None = None  # the target statistics that replace the table's digits
    held_out: Array | None = None  # like `weights`, for the rows that early stopping scores
    rows: np.ndarray | None = None  # of the table; None is all, and they may repeat
    columns: np.ndarray | None = None  # of the table; None is all
    rows_key: Hashable = None  # equal where `rows` are
    labels: Labels | None = None  # the y of the whole table, if other fits share it

    def within(self, shared: Dataset) -> "TrainingSet":
        """The same, as the part that `shared` selects of a table that other fits use too."""
        view = shared.view
        return replace(
            self, rows=view.rows, columns=view.columns, rows_key=view.rows_key, labels=shared.labels
        )

    @property
    def n_rows(self) -> int:
        return self.targets.values.shape[1]

    @property
    def bins(self) -> Bins:
        """The bins that trees are grown in."""
        return self.recoding.bins if self.recoding else self.table.bins

    @property
    def model_bins(self) -> Bins:
        """The bins of the fit's columns alone, which its model keeps."""
        return self.bins if self.columns is None else self.bins.of(self.columns)

    def table_rows(self) -> np.ndarray:
        """`rows`, listed even if they are all."""
        return np.arange(self.table.n_rows) if self.rows is None else self.rows

    def with_statistics(self) -> "TrainingSet":
        """The same, with target statistics from the rows whose weight is above zero."""
        if Kind.DIGIT not in self.table.bins.kinds:
            return self
        weights = to_host(self.weights)
        key: Hashable = object()
        if self.labels is not None:
            shared = self.table, self.labels, self.targets.classes is None
            key = *shared, self.rows_key, joblib.hash((self.columns, weights))
        if (recoding := _RECODINGS.get(key)) is None:
            targets = replace(self.targets, values=to_host(self.targets.values))
            with self.backend.stage("finding statistics"):
                (recoding,) = find_recodings(
                    self.table, self.rows, self.columns, [(targets, weights)], self.extension
                )
            _RECODINGS[key] = recoding
        return replace(self, recoding=recoding)

    def with_shuffled_levels(self) -> "TrainingSet":
        """The same, with codes that know no target in place of statistics."""
        if Kind.DIGIT not in self.table.bins.kinds:
            return self
        given = self.table, self.rows, self.columns, [(self.targets, None)], self.extension
        return replace(self, recoding=find_recodings(*given, shuffled_levels)[0])

    def subspaces(self, columns: np.ndarray | None) -> np.ndarray | None:
        """Each tree's features, given its columns of the table as [tree, place]; None is all."""
        bins = self.bins
        usable = self.extension.latest if self.extension else np.arange(bins.n_columns)
        usable = self.recoding.usable if self.recoding else usable
        if columns is None:
            return None if np.array_equal(usable, np.arange(len(bins.kinds))) else usable[None]
        if not len(further := usable[bins.n_columns :]):
            return usable[columns]
        sources = bins.columns[further]
        added = [further[np.nonzero(listed[:, None] == sources)[1]] for listed in columns]
        width = max(map(len, added))
        padded = [np.pad(listed, (0, width - len(listed)), constant_values=-1) for listed in added]
        return np.hstack([usable[columns], padded])

    def carried_over(self, earlier: Forest) -> Forest:
        """The trees that a warm start adds to, in these bins."""
        assert self.extension is not None
        return self.extension.carried_over(earlier)

    def in_model_columns(self, forest: Forest) -> Forest:
        """Trees grown from the table, for a model that knows only the fit's columns."""
        return forest if self.columns is None else forest.on_columns(self.columns, self.bins)

    def statistic_codes(self) -> dict[int, np.ndarray]:
        """What trees saw of the training rows, for each statistic of `model_bins`."""
        if self.recoding is None or self.columns is None:
            return self.recoding.codes if self.recoding else {}
        features, codes = self.bins.features_of(self.columns).tolist(), self.recoding.codes
        return {place: codes[feature] for place, feature in enumerate(features) if feature in codes}
