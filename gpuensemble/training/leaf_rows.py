"""A quantile forest's record of the training rows in its leaves, and the quantiles from it."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from gpuensemble.backends.cpu.backend import CpuBackend
from gpuensemble.backends.protocol import Backend
from gpuensemble.backends.threads import ranges
from gpuensemble.core.arrays import to_host
from gpuensemble.core.collective import LOCAL
from gpuensemble.core.forest import Forest
from gpuensemble.core.table import BinnedTable
from gpuensemble.data.targets import rows_that_count
from gpuensemble.training.fixed_point import fixed_weights
from gpuensemble.training.prediction import leaf_numbers
from gpuensemble_kernels.common.compile import Array
from gpuensemble_kernels.common.leaf_rows import LeafLists, find_quantiles, list_places

_TREES_AT_ONCE = 16  # so that their leaves are transposed in the cache
_NO_PLACES = np.empty(0, np.int32)


class SortedRows(NamedTuple):
    """The training rows whose weight is above zero, by target. An index here is a row's place."""

    rows: np.ndarray  # int32
    targets: np.ndarray  # float64
    weights: np.ndarray  # int64, in any unit; empty if they are equal

    @classmethod
    def of(cls, targets: np.ndarray, weights: np.ndarray | None) -> "SortedRows":
        counted = rows_that_count(weights)
        rows = np.arange(len(targets)) if counted is None else counted
        rows = rows[np.argsort(targets[rows], kind="stable")].astype(np.int32)
        fixed = fixed_weights(weights, len(rows), LOCAL).values
        return cls(rows, targets[rows], np.empty(0, np.int64) if fixed is None else fixed[rows])


def leaves_by_tree(backend: Backend, table: BinnedTable, forest: Forest) -> Iterator[np.ndarray]:
    """int32 [tree, row] on the host, for one group of trees after another."""
    most = max(1, backend.scratch_bytes() // (12 * table.n_rows))
    for span in ranges(len(forest), min(most, max(_TREES_AT_ONCE, backend.n_threads))):
        leaves = leaf_numbers(forest.part(*span), backend, table)
        yield to_host(backend.xp.ascontiguousarray(leaves.T, np.int32))


def list_leaves(
    host: CpuBackend, forest: Forest, leaves: Iterable[np.ndarray], rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`LeafRows.places` and `LeafRows.ends`, from the groups of `leaves_by_tree`."""
    places, first = np.empty((len(forest), len(rows)), np.int32), 0
    ends = np.zeros(len(forest.nodes), np.int32)
    for group in leaves:
        given = group, rows, forest.node_start[first:], ends, places[first:]
        host.for_each(list_places, len(group), *given, item_work=10 * len(rows))
        first += len(group)
    return places, ends


class LeafRows(NamedTuple):
    """Where every training row ends in every tree."""

    forest: Forest
    sorted: SortedRows
    places: np.ndarray  # int32 [tree, entry]: leaf after leaf, ascending within each
    ends: np.ndarray  # int32 [node]: of its entries, within its tree's

    def _lists(self) -> LeafLists:
        forest, weights, places = self.forest, self.sorted.weights, self.places.reshape(-1)
        if "leaf lists" not in forest.derived:
            offsets = np.arange(len(forest)) * self.places.shape[1]
            start = np.r_[0, self.ends + offsets.repeat(np.diff(forest.node_start))]
            before = np.r_[0, weights[places].cumsum()] if len(weights) else weights
            parts = self.sorted.targets, places, start, before, forest.node_start[:-1]
            forest.derived["leaf lists"] = LeafLists(*parts)
        return forest.derived["leaf lists"]

    def _found(self, backend: Backend, leaves: Array, own: Array, quantiles: np.ndarray) -> Array:
        """float64 [row, quantile], from int64 leaves[row, tree], for ascending quantiles."""
        lists = LeafLists(*backend.resident(self.forest.derived, "leaf rows", self._lists))
        found, work = backend.xp.empty((len(leaves), len(quantiles))), 40 * leaves.shape[1]
        given = lists, leaves, backend.asarray(own), backend.asarray(quantiles), found
        backend.for_each(find_quantiles, len(leaves), *given, item_work=work * len(quantiles))
        return found

    def quantiles(self, quantiles: np.ndarray, backend: Backend, table: BinnedTable) -> Array:
        """float64 [row, quantile], for ascending quantiles."""
        leaves = leaf_numbers(self.forest, backend, table)
        return self._found(backend, leaves, _NO_PLACES, quantiles)

    def training_leaves(self, n_rows: int) -> Iterator[np.ndarray]:
        """For each tree, the leaf of each row of the training table; -1 at weight zero."""
        starts = self.forest.node_start
        for places, root, end in zip(self.places, starts, starts[1:], strict=False):
            leaves, sizes = np.full(n_rows, -1, np.int32), np.diff(self.ends[root:end], prepend=0)
            leaves[self.sorted.rows[places]] = np.arange(end - root).repeat(sizes)
            yield leaves

    def out_of_bag(
        self,
        backend: Backend,
        leaves: Iterable[np.ndarray],
        counts: Iterable[np.ndarray],
        quantiles: np.ndarray,
    ) -> np.ndarray:
        """[training row, quantile], from the trees that did not draw it and the other rows there.

        `leaves` and `counts` have each tree's, by row. A row that all trees drew gets NaN.
        """
        pairs = zip(leaves, counts, strict=True)
        left_out = np.stack([np.where(drawn, -1, found) for found, drawn in pairs])
        n_trees, n_rows = left_out.shape
        own = np.full(n_rows, -1, np.int32)
        own[self.sorted.rows] = np.arange(len(self.sorted.rows))
        found = []
        for first, end in ranges(n_rows, max(1, backend.scratch_bytes() // (8 * n_trees))):
            piece = backend.asarray(np.ascontiguousarray(left_out[:, first:end].T, np.int64))
            found.append(to_host(self._found(backend, piece, own[first:end], quantiles)))
        return np.concatenate(found)
