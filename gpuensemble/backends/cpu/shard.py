"""A shard's rows on the CPU, where threads share each large node."""

import threading
from typing import Any

import numpy as np

from gpuensemble.backends.cpu.boosting import NO_TOTALS, new_workspace
from gpuensemble.backends.cpu.boosting_kernels import RoundKernels
from gpuensemble.backends.cpu.packing import packed_table
from gpuensemble.backends.cpu.thread_pool import ThreadPool
from gpuensemble.backends.protocol import Backend
from gpuensemble.backends.shard import Shard
from gpuensemble.core.batch import RoundBatch
from gpuensemble.core.table import BinnedTable
from gpuensemble_kernels.common.boosting.records import GrowerState

_WORK_PER_MOVE = 4


class CpuShard(Shard):
    """The `Shard` of the CPU."""

    def __init__(
        self,
        backend: Backend,
        threads: ThreadPool,
        table: BinnedTable,
        batch: RoundBatch,
        shared: GrowerState,
    ) -> None:
        super().__init__(backend, table, batch, shared)
        state = self.state
        self._threads, self._kernels, n_trees = threads, RoundKernels(state), len(batch.trees)
        packed = packed_table(threads, table, state.cell_start, n_trees * batch.most_rounds)
        self._rows, spare = np.empty((2, n_trees, table.n_rows + 1), np.uint32)
        pool = np.empty(0, np.int64)
        self._workspaces = [
            new_workspace(state.layout, packed, rows, spare_rows, pool)
            for rows, spare_rows in zip(self._rows, spare, strict=True)
        ]
        self._stagings = np.zeros((threads.n_threads, len(self._workspaces[0].staging)), np.int64)

    def _list_of(self, nodes: np.ndarray) -> np.ndarray:
        return nodes // self.state.layout.max_nodes

    def _list_rows(self) -> np.ndarray:
        def list_rows(_: int, tree: int) -> int:
            return self._kernels.list_rows(self.state, tree, 0, n_rows, self._rows[tree])

        n_trees, n_rows = len(self._rows), self.table.n_rows
        return np.array(self._threads.run(list_rows, range(n_trees), n_trees * n_rows))

    def _pieces(self, nodes: np.ndarray, work_per_row: int) -> tuple[list[Any], int]:
        """Each piece's place among the nodes, its tree and its span; and the work of all."""
        spans, trees = self._spans[nodes].tolist(), self._list_of(nodes).tolist()
        pieces = [
            (place, tree, *piece)
            for place, (tree, (start, end)) in enumerate(zip(trees, spans, strict=True))
            for piece in self._threads.pieces(start, end, work_per_row)
        ]
        return pieces, work_per_row * sum(end - start for start, end in spans)

    def _sum(self, nodes: np.ndarray) -> np.ndarray:
        def sum_piece(thread: int, piece: tuple[int, ...]) -> None:
            (place, tree, start, end), staging = piece, self._stagings[thread]
            rows, packed = self._rows[tree, start:end], self._workspaces[tree].packed
            self._kernels.build_histograms(self.state, packed, tree, rows, staging)
            with adding:
                sums[place] += staging[: sums.shape[1]]
            staging.fill(0)

        sums = np.zeros((len(nodes), self.state.layout.n_cells * self.state.layout.width), np.int64)
        adding = threading.Lock()
        self._threads.run(sum_piece, *self._pieces(nodes, self.table.n_features))
        return sums

    def _partition(self, nodes: np.ndarray) -> np.ndarray:
        def partition_rows(_: int, piece: tuple[int, ...]) -> int:
            place, tree, start, end = piece
            given = self.table.arrays, self.state, int(nodes[place]), start, end
            return self._kernels.partition_rows(*given, self._workspaces[tree])

        pieces, work = self._pieces(nodes, _WORK_PER_MOVE)
        counts = self._threads.run(partition_rows, pieces, work)
        n_left = np.zeros(len(nodes), np.int64)
        np.add.at(n_left, [piece[0] for piece in pieces], counts)
        lefts, moves = self._spans[nodes, 0].tolist(), []
        rights = (n_left + lefts).tolist()
        for (place, tree, start, end), count in zip(pieces, counts, strict=True):
            moves.append((start, count, end, lefts[place], rights[place], self._workspaces[tree]))
            lefts[place], rights[place] = lefts[place] + count, rights[place] + end - start - count
        self._threads.run(lambda _, move: self._kernels.copy_rows_back(*move), moves, work)
        return n_left

    def _find_leaves(self) -> None:
        def find_leaves(first: int, end: int) -> None:
            for tree, rows in enumerate(self._rows):
                root = tree * self.state.layout.max_nodes
                self._kernels.mark_leaves(self.state, root, first, end, rows)
                if self._spans[root, 1] < self.table.n_rows:
                    arrays = self.table.arrays, self.state
                    self._kernels.assign_leaves(arrays, NO_TOTALS, 0, tree, first, end)

        self._threads.run_pieces(
            find_leaves, 0, self.table.n_rows, _WORK_PER_MOVE * len(self._rows)
        )
