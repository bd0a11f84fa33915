"""A shard's rows on the CPU, where threads share each large node."""

import threading
from typing import Any

import numpy as np

from gpuensemble.backends.cpu.packing import packed_table
from gpuensemble.backends.cpu.round_kernels import RoundKernels
from gpuensemble.backends.cpu.rounds import new_bench
from gpuensemble.backends.cpu.team import Team
from gpuensemble.backends.protocol import Backend
from gpuensemble.backends.rounds import new_grove
from gpuensemble.backends.shard import Shard
from gpuensemble.core.batch import RoundBatch
from gpuensemble.core.table import BinnedTable
from gpuensemble_kernels.common.boosting.records import Grove

_NO_LEDGER = np.empty((0, 0, 0), np.int64)
_WORK_PER_MOVE = 4


class CpuShard(Shard):
    def __init__(
        self, backend: Backend, team: Team, table: BinnedTable, batch: RoundBatch, decided: Grove
    ) -> None:
        grove = new_grove(backend, table, batch, decided.layout, 1)
        super().__init__(backend, table, batch, grove, decided)
        self._team, self._kernels, n_trees = team, RoundKernels(grove), len(batch.trees)
        packed = packed_table(team, table, grove.cell_start, n_trees * batch.most_rounds)
        self._rows, spare = np.empty((2, n_trees, table.n_rows + 1), np.uint32)
        pool = np.empty(0, np.int64)
        self._benches = [
            new_bench(grove.layout, packed, rows, own, pool)
            for rows, own in zip(self._rows, spare, strict=True)
        ]
        self._stagings = np.zeros((team.n_threads, len(self._benches[0].staging)), np.int64)

    def _list_of(self, nodes: np.ndarray) -> np.ndarray:
        return nodes // self.grove.layout.room

    def _list_rows(self) -> np.ndarray:
        def list_rows(_: int, tree: int) -> int:
            return self._kernels.list_rows(self.grove, tree, 0, n_rows, self._rows[tree])

        n_trees, n_rows = len(self._rows), self.table.n_rows
        return np.array(self._team.run(list_rows, range(n_trees), n_trees * n_rows))

    def _pieces(self, nodes: np.ndarray, work_per_row: int) -> tuple[list[Any], int]:
        """Each piece's place among the nodes, its tree and its span; and the work of all."""
        spans, trees = self._spans[nodes].tolist(), self._list_of(nodes).tolist()
        pieces = [
            (place, tree, *piece)
            for place, (tree, (start, end)) in enumerate(zip(trees, spans, strict=True))
            for piece in self._team.pieces(start, end, work_per_row)
        ]
        return pieces, work_per_row * sum(end - start for start, end in spans)

    def _sum(self, nodes: np.ndarray) -> np.ndarray:
        def sum_piece(thread: int, piece: tuple[int, ...]) -> None:
            (place, tree, start, end), staging = piece, self._stagings[thread]
            rows, packed = self._rows[tree, start:end], self._benches[tree].packed
            self._kernels.sum_rows(self.grove, packed, tree, rows, staging)
            with adding:
                sums[place] += staging[: sums.shape[1]]
            staging.fill(0)

        sums = np.zeros((len(nodes), self.grove.layout.n_cells * self.grove.layout.width), np.int64)
        adding = threading.Lock()
        self._team.run(sum_piece, *self._pieces(nodes, self.table.n_features))
        return sums

    def _partition(self, nodes: np.ndarray) -> np.ndarray:
        def sift(_: int, piece: tuple[int, ...]) -> int:
            place, tree, start, end = piece
            state = self.table.arrays, self.grove
            return self._kernels.sift(*state, int(nodes[place]), start, end, self._benches[tree])

        pieces, work = self._pieces(nodes, _WORK_PER_MOVE)
        counts, n_left = self._team.run(sift, pieces, work), np.zeros(len(nodes), np.int64)
        np.add.at(n_left, [piece[0] for piece in pieces], counts)
        lefts, moves = self._spans[nodes, 0].tolist(), []
        rights = (n_left + lefts).tolist()
        for (place, tree, start, end), count in zip(pieces, counts, strict=True):
            moves.append((start, count, end, lefts[place], rights[place], self._benches[tree]))
            lefts[place], rights[place] = lefts[place] + count, rights[place] + end - start - count
        self._team.run(lambda _, move: self._kernels.put_back(*move), moves, work)
        return n_left

    def _find_leaves(self) -> None:
        def find_leaves(first: int, end: int) -> None:
            for tree, rows in enumerate(self._rows):
                root = tree * self.grove.layout.room
                self._kernels.mark_leaves(self.grove, root, first, end, rows)
                if self._spans[root, 1] < self.table.n_rows:
                    state = self.table.arrays, self.grove
                    self._kernels.reach_leaves(state, _NO_LEDGER, 0, tree, first, end)

        self._team.run_pieces(find_leaves, 0, self.table.n_rows, _WORK_PER_MOVE * len(self._rows))
