"""A fit's input, as the engine needs it."""

from typing import NamedTuple

import numpy as np

from gpuensemble.backends.protocol import Backend
from gpuensemble.core.forest import Forest
from gpuensemble.core.table import BinnedTable, Bins
from gpuensemble.data.binning import rows_of_table
from gpuensemble.data.dataset import Dataset
from gpuensemble.data.features import Features
from gpuensemble.data.targets import Targets
from gpuensemble.training.merging import Portion
from gpuensemble_kernels.common.compile import Array


class TrainingSet(NamedTuple):
    """Other fits may share the features and the table. Targets and weights are its own rows'."""

    backend: Backend
    features: Features
    table: BinnedTable
    targets: Targets
    weights: Array | None
    part: Dataset | None = None  # says which rows and columns are its own; None if all are

    @property
    def n_rows(self) -> int:
        return self.targets.values.shape[1]

    @property
    def columns(self) -> np.ndarray | None:
        return None if self.part is None else self.part.view.columns

    @property
    def own_bins(self) -> Bins:
        return self.table.bins if self.columns is None else self.table.bins.of(self.columns)

    def in_own_columns(self, forest: Forest) -> Forest:
        """Trees grown from the table, for a model that knows only its own columns."""
        if self.columns is None:
            return forest
        return forest.on_columns(self.columns, self.table.bins.category_slot)

    def with_own_rows(self) -> "TrainingSet":
        """With a table that has no other rows, and is shared with no other fit."""
        assert self.columns is None
        rows = None if self.part is None else self.part.view.rows
        table = self.table if rows is None else rows_of_table(self.backend, self.table, rows)
        return self._replace(table=table, part=None)

    def portion(self) -> Portion:
        if self.part is None:
            return Portion(self.table, self.targets, origin=self.targets)
        view = self.part.view
        return Portion(self.table, self.targets, view.rows, view.rows_key, self.part.labels)
