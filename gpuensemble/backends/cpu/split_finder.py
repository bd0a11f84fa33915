"""Choosing a round's splits from histograms that were summed over the shards of a cluster."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from gpuensemble.backends.boosting import collect_trees, layout_of, new_state
from gpuensemble.backends.cpu.boosting import new_workspace
from gpuensemble.backends.cpu.boosting_kernels import RoundKernels
from gpuensemble.backends.protocol import Backend
from gpuensemble.core.arrays import to_host
from gpuensemble.core.batch import RoundBatch
from gpuensemble.core.forest import Forest
from gpuensemble.core.table import BinnedTable
from gpuensemble_kernels.common.boosting.best_first import pop
from gpuensemble_kernels.common.boosting.records import GrowerState
from gpuensemble_kernels.common.records import Table
from gpuensemble_kernels.cpu.boosting.records import N_FREE, N_WAITING, Packed

_POOL_BYTES = 2**27
_PASS_BYTES = 2**24  # of the histograms that are summed at once

#: A node whose histogram is summed, and its sibling, whose histogram is the rest; or -1.
SiblingPair = tuple[int, int]


class SplitFinder:
    """Grows a round's trees from histograms alone, while shards hold the rows.

    It reads nothing of its machine, so that one in each process takes the same steps.
    """

    def __init__(self, host: Backend, table: BinnedTable, batch: RoundBatch, n_rows: int) -> None:
        no_codes = np.empty((table.n_features, 0), np.uint8)
        self._host, self._table = host, Table(no_codes, *map(to_host, table.arrays[1:]))
        layout, n_trees = layout_of(table.bins, batch, n_rows), len(batch.trees)
        rowless = replace(batch, weights=np.empty((0, 0), np.int64))
        self.state: GrowerState = new_state(
            host, BinnedTable(self._table, table.bins), rowless, layout, 1
        )
        self.roots, self._kernels = layout.max_nodes * np.arange(n_trees), RoundKernels(self.state)
        size = layout.n_cells * layout.width
        self._splits_per_pass = max(1, _PASS_BYTES // (8 * size * n_trees))
        n_histograms = max(2, min(layout.max_nodes // 2 + 1, _POOL_BYTES // (8 * size * n_trees)))
        none, no_rows = np.zeros(1, np.int64), np.empty(0, np.uint32)
        packed = Packed(np.empty((0, 0), np.uint32), none, none, none)
        self._workspaces = [
            new_workspace(layout, packed, no_rows, no_rows, np.empty(n_histograms * size, np.int64))
            for _ in range(n_trees)
        ]
        self._splits_left = np.zeros(n_trees, np.int64)

    def skip_round(self) -> None:
        """Advance the trees' seeds past a round that was grown earlier."""
        self.state.trees["member"] += self.state.trees["member_step"]

    def start_trees(self) -> None:
        self._splits_left[:] = self.state.trees["max_leaves"] - 1  # with no limit, never zero
        for tree, work in enumerate(self._workspaces):
            work.free[:] = np.arange(len(work.free))[::-1]
            work.counts[N_FREE], work.counts[N_WAITING] = len(work.free), 0
            self._kernels.start_tree(self.state, 0, tree, 0)

    def init_roots(self, n_rows: np.ndarray, histograms: np.ndarray) -> None:
        self.state.nodes["end"][self.roots] = n_rows
        for root, work, histogram in zip(self.roots, self._workspaces, histograms, strict=True):
            work.staging[:] = histogram
            self._kernels.init_root(self._table, self.state, int(root), work)

    def find_splits(self, sibling_pairs: Iterable[SiblingPair], histograms: np.ndarray) -> None:
        """Find the splits of sibling pairs. Their nodes must already say whether they are pure."""
        for (summed, sibling), histogram in zip(sibling_pairs, histograms, strict=True):
            work = self._workspaces[summed // self.state.layout.max_nodes]
            work.staging[:] = histogram
            self._kernels.find_splits(self._table, self.state, summed, sibling, work)

    def next_splits(self) -> np.ndarray:
        """Take the nodes to split next: many of each tree's, or its best if leaves are limited."""
        nodes = []
        for tree, work in enumerate(self._workspaces):
            n_waiting = int(work.counts[N_WAITING]) if self._splits_left[tree] else 0
            if n_waiting and self._splits_left[tree] > 0:
                taken = [int(pop(self.state.nodes.view(np.recarray), work.waiting, n_waiting))]
            else:
                taken = work.waiting[max(0, n_waiting - self._splits_per_pass) : n_waiting].tolist()
            work.counts[N_WAITING] -= len(taken)
            self._splits_left[tree] -= len(taken)
            nodes += taken
        return np.array(nodes, np.int64)

    def apply_splits(self, nodes: np.ndarray, n_left: np.ndarray) -> list[SiblingPair]:
        """Make the splits final. Returns the children that need a histogram."""
        sibling_pairs = []
        for node, count in zip(nodes.tolist(), n_left.tolist(), strict=True):
            tree = node // self.state.layout.max_nodes
            is_last, work = bool(self._splits_left[tree] == 0), self._workspaces[tree]
            summed, sibling, also_summed = self._kernels.apply_split(
                self.state, node, count, is_last, work
            )
            sibling_pairs += [
                pair for pair in ((summed, sibling), (also_summed, -1)) if pair[0] >= 0
            ]
        return sibling_pairs

    def finished_trees(self) -> Forest:
        return collect_trees(self._host, self.state, 1)
