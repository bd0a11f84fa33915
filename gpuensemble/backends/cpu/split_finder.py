"""Choosing a round's cuts from histograms of rows that lie elsewhere."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from gpuensemble.backends.cpu.round_kernels import RoundKernels
from gpuensemble.backends.cpu.rounds import new_bench
from gpuensemble.backends.protocol import Backend
from gpuensemble.backends.rounds import harvested, layout_of, new_grove
from gpuensemble.core.arrays import to_host
from gpuensemble.core.batch import RoundBatch
from gpuensemble.core.forest import Forest
from gpuensemble.core.table import BinnedTable
from gpuensemble_kernels.common.boosting.best_first import pop
from gpuensemble_kernels.common.boosting.records import Grove
from gpuensemble_kernels.common.records import Table
from gpuensemble_kernels.cpu.boosting.records import N_FREE, N_WAITING, Packed

_POOL_BYTES = 2**27
_WAVE_BYTES = 2**24  # of the histograms that are summed at once

#: A node whose histogram is summed, and its sibling, whose histogram is the rest; or -1.
Family = tuple[int, int]


class Decider:
    """It reads nothing of its machine, so that one in each process takes the same steps."""

    def __init__(self, host: Backend, table: BinnedTable, batch: RoundBatch, n_rows: int) -> None:
        no_codes = np.empty((table.n_features, 0), np.uint8)
        self._host, self._table = host, Table(no_codes, *map(to_host, table.arrays[1:]))
        layout, n_trees = layout_of(table.bins, batch, n_rows), len(batch.trees)
        rowless = replace(batch, weights=np.empty((0, 0), np.int64))
        self.grove: Grove = new_grove(
            host, BinnedTable(self._table, table.bins), rowless, layout, 1
        )
        self.roots, self._kernels = layout.room * np.arange(n_trees), RoundKernels(self.grove)
        size = layout.n_cells * layout.width
        self._wave = max(1, _WAVE_BYTES // (8 * size * n_trees))
        n_histograms = max(2, min(layout.room // 2 + 1, _POOL_BYTES // (8 * size * n_trees)))
        none, no_rows = np.zeros(1, np.int64), np.empty(0, np.uint32)
        packed = Packed(np.empty((0, 0), np.uint32), none, none, none)
        self._benches = [
            new_bench(layout, packed, no_rows, no_rows, np.empty(n_histograms * size, np.int64))
            for _ in range(n_trees)
        ]
        self._splits_left = np.zeros(n_trees, np.int64)

    def skip_round(self) -> None:
        self.grove.trees["member"] += self.grove.trees["member_step"]

    def plant(self) -> None:
        self._splits_left[:] = self.grove.trees["max_leaves"] - 1  # with no limit, never zero
        for tree, bench in enumerate(self._benches):
            bench.free[:] = np.arange(len(bench.free))[::-1]
            bench.counts[N_FREE], bench.counts[N_WAITING] = len(bench.free), 0
            self._kernels.plant(self.grove, 0, tree, 0)

    def measure_roots(self, n_rows: np.ndarray, histograms: np.ndarray) -> None:
        self.grove.buds["end"][self.roots] = n_rows
        for root, bench, histogram in zip(self.roots, self._benches, histograms, strict=True):
            bench.staging[:] = histogram
            self._kernels.measure_root(self._table, self.grove, int(root), bench)

    def settle(self, families: Iterable[Family], histograms: np.ndarray) -> None:
        """Find the families' cuts. The buds must say whether they are pure."""
        for (built, sibling), histogram in zip(families, histograms, strict=True):
            bench = self._benches[built // self.grove.layout.room]
            bench.staging[:] = histogram
            self._kernels.settle(self._table, self.grove, built, sibling, bench)

    def next_splits(self) -> np.ndarray:
        """Many of each tree's waiting nodes; or its best, if its leaves are limited."""
        nodes = []
        for tree, bench in enumerate(self._benches):
            n_waiting = int(bench.counts[N_WAITING]) if self._splits_left[tree] else 0
            if n_waiting and self._splits_left[tree] > 0:
                taken = [int(pop(self.grove.buds.view(np.recarray), bench.waiting, n_waiting))]
            else:
                taken = bench.waiting[max(0, n_waiting - self._wave) : n_waiting].tolist()
            bench.counts[N_WAITING] -= len(taken)
            self._splits_left[tree] -= len(taken)
            nodes += taken
        return np.array(nodes, np.int64)

    def branch(self, nodes: np.ndarray, n_left: np.ndarray) -> list[Family]:
        """Make the splits final. Returns the children that need a histogram."""
        families = []
        for node, count in zip(nodes.tolist(), n_left.tolist(), strict=True):
            tree = node // self.grove.layout.room
            is_last, bench = bool(self._splits_left[tree] == 0), self._benches[tree]
            built, sibling, then = self._kernels.branch(self.grove, node, count, is_last, bench)
            families += [own for own in ((built, sibling), (then, -1)) if own[0] >= 0]
        return families

    def harvest(self) -> Forest:
        return harvested(self._host, self.grove, 1)
