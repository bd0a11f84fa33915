"""What the layers above may ask of a device. Arrays are the back end's own unless marked."""

from collections.abc import Callable, Generator
from typing import Any, Protocol, TypeVar

import numpy as np

from gpuensemble.core.batch import TreeBatch, TreeSize
from gpuensemble.core.forest import Forest
from gpuensemble.core.table import BinnedTable
from gpuensemble_kernels.common.compile import Array

Result = TypeVar("Result")


class Backend(Protocol):
    """One instance serves one call of `fit` or `predict`.

    Methods named after a kernel take that kernel's arguments, and fill the last ones.
    """

    name: str
    xp: Any

    def asarray(self, array: Array) -> Array:
        """A host or GPU array, on this device."""

    def free_bytes(self) -> int: ...

    def scratch_bytes(self) -> int:
        """The size of the pieces in which a large job should be done."""

    def empty_codes(self, n_features: int, n_rows: int) -> Array:
        """uint8 [feature, row], in the memory order that suits the kernels."""

    def survey_columns(
        self, values: Array, most_distinct: int, extremes: Array, distinct: Array, n_distinct: Array
    ) -> None: ...

    def survey_cells(
        self, values: Array, columns: Array, scales: Array, extremes: Array
    ) -> None: ...

    def quantile_gaps(self, samples: Array, budgets: Array, gaps: Array, n_gaps: Array) -> None:
        """Sorts each row of `samples` first."""

    def encode(self, values: Array, edge_start: Array, edges: Array, codes: Array) -> bool:
        """Returns whether any value is infinite."""

    def permutation_head(self, key: int, n: int, items: Array) -> None: ...

    def draw_bootstraps(
        self, keys: np.ndarray, n_draws: int, rows: Array, cumulative_weight: Array, counts: Array
    ) -> None: ...

    def in_batches(
        self, work: Callable[[int, int], Result], n_trees: int, table: BinnedTable, size: TreeSize
    ) -> Generator[Result, None, None]:
        """Yield `work(first, end)` for consecutive ranges of trees, as long as suits the device.

        Calls may overlap in time or be repeated, so `work` must change nothing.
        """

    def grow(self, table: BinnedTable, batch: TreeBatch) -> Forest: ...

    def add_predictions(
        self, table: BinnedTable, forest: Forest, totals: Array, drawn: Array | None = None
    ) -> None:
        """Add each tree's leaf to totals[row] in tree order, except where drawn[tree, row] > 0."""

    def find_leaves(self, table: BinnedTable, forest: Forest, leaves: Array) -> None: ...
