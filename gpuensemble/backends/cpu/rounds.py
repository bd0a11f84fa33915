"""Growing a round's trees on threads: a tree each if there are many, else all on one tree."""

from itertools import accumulate

import numpy as np

from gpuensemble.backends.cpu.packing import packed_table
from gpuensemble.backends.cpu.round_kernels import RoundKernels
from gpuensemble.backends.cpu.team import WORTH_A_THREAD, Team
from gpuensemble.backends.protocol import Backend
from gpuensemble.backends.rounds import BaseRoundGrower
from gpuensemble.core.batch import RoundBatch
from gpuensemble.core.table import BinnedTable
from gpuensemble_kernels.common.records import N_CODES
from gpuensemble_kernels.cpu.boosting.records import N_FREE, N_WAITING, Bench
from gpuensemble_kernels.cpu.boosting.subtree import branch, plant

_WINDOW_WORK = 100_000_000
_POOL_BYTES = 2**28
_SUBTREES_PER_THREAD = 2  # at least, so that threads finish together
_NO_LIMIT = 2**62
_NO_LEDGER = np.empty((0, 0, 0), np.int64)


class CpuRoundGrower(BaseRoundGrower):
    def __init__(self, backend: Backend, team: Team, table: BinnedTable, batch: RoundBatch) -> None:
        super().__init__(backend, table, batch, _WINDOW_WORK * team.n_threads)
        n_threads = min(team.n_threads, self.n_trees * self.tree_work // WORTH_A_THREAD)
        is_small = table.n_rows * table.n_features < 4 * WORTH_A_THREAD
        self._team, self._kernels = team, RoundKernels(self.grove)
        self._shares_trees = n_threads > 1 and (
            self.n_trees == 1 or (not is_small and self.n_trees < 3 * n_threads)
        )
        self._benches = self._new_benches(max(1, n_threads))

    def _new_benches(self, n_threads: int) -> list[Bench]:
        """One for each thread, and a last for the nodes that threads split together."""
        layout, n_rows = self.grove.layout, self.table.n_rows
        size, max_leaves = layout.n_cells * layout.width, int(self.batch.trees["max_leaves"].max())
        # Taking the smaller child first keeps the stack of histograms within log2(rows).
        wanted = max(min(self.depth, n_rows.bit_length()), max_leaves, 8 * n_threads) + 2
        self._n_histograms = max(2, min(wanted, _POOL_BYTES // (8 * size * (n_threads + 1))))
        pool = np.empty((n_threads + 1) * self._n_histograms * size, np.int64)
        rows = np.empty((1 if self._shares_trees else n_threads, 2, n_rows + 1), np.uint32)
        n_trees = self.n_trees * self.batch.most_rounds
        packed = packed_table(self._team, self.table, self.grove.cell_start, n_trees)
        staged = size + layout.width * (len(packed.spread_start) - 1)
        return [
            Bench(
                packed=packed,
                rows=rows[thread % len(rows), 0],
                spare=rows[thread % len(rows), 1],
                pool=pool,
                staging=np.zeros(staged, np.int64),
                free=np.empty(self._n_histograms + 1, np.int32),
                waiting=np.empty(layout.room, np.int32),
                counts=np.zeros(2, np.int64),
                scores=np.empty(2 * N_CODES),
                level_weights=np.empty(N_CODES, np.int64),
            )
            for thread in range(n_threads + 1)
        ]

    def _cleared(self, number: int) -> Bench:
        bench, n = self._benches[number], self._n_histograms
        bench.free[:n] = np.arange((number + 1) * n - 1, number * n - 1, -1)
        bench.counts[N_FREE], bench.counts[N_WAITING] = n, 0
        return bench

    def grow(self, round_: int) -> None:
        if self._shares_trees:
            for tree in range(self.n_trees):
                self._grow_together(round_, tree)
        else:
            work = self.n_trees * self.tree_work
            self._team.run(
                lambda thread, tree: self._grow_alone(round_, tree, thread),
                range(self.n_trees),
                work,
            )

    def _most_splits(self, tree: int) -> int:
        return int(self.batch.trees["max_leaves"][tree] or _NO_LIMIT) - 1

    def _grow_waiting(self, bench: Bench, most_splits: int, large_rows: int) -> tuple[int, int]:
        state = self.table.arrays, self.grove
        return self._kernels.grow_waiting(
            *state, most_splits, large_rows, bench, self._team.cancelled
        )[:2]

    def _grow_alone(self, round_: int, tree: int, thread: int) -> None:
        grove, bench, n_rows = self.grove, self._cleared(thread), self.table.n_rows
        n_present = self._kernels.list_rows(grove, tree, 0, n_rows, bench.rows)
        root = plant(grove, round_, tree, n_present)
        self._kernels.sum_rows(grove, bench.packed, tree, bench.rows[:n_present], bench.staging)
        self._kernels.measure_root(self.table.arrays, grove, root, bench)
        self._kernels.settle(self.table.arrays, grove, root, -1, bench)
        self._grow_waiting(bench, self._most_splits(tree), _NO_LIMIT)
        self._find_leaves(round_, tree, root, bench, 0, n_rows)

    def _find_leaves(
        self, round_: int, tree: int, root: int, bench: Bench, first: int, end: int
    ) -> None:
        self._kernels.mark_leaves(self.grove, root, first, end, bench.rows)
        if self.grove.buds["end"][root] < self.table.n_rows:
            walk = self._kernels.reach_leaves
            walk((self.table.arrays, self.grove), _NO_LEDGER, round_, tree, first, end)

    def _grow_together(self, round_: int, tree: int) -> None:
        team = self._team
        grove = self.grove
        bench = self._cleared(len(self._benches) - 1)
        n_rows = self.table.n_rows
        pieces = team.pieces(0, n_rows, 2)
        n_present = team.run(
            lambda _, piece: self._kernels.list_rows(grove, tree, *piece, bench.spare),
            pieces,
            2 * n_rows,
        )
        root = plant(grove, round_, tree, sum(n_present))
        sifted = [(first, n, first + n) for (first, _), n in zip(pieces, n_present, strict=True)]
        self._put_back(sifted, bench)
        self._sum_together(tree, root, bench)
        self._kernels.measure_root(self.table.arrays, grove, root, bench)
        self._kernels.settle(self.table.arrays, grove, root, -1, bench)
        if self.batch.trees["max_leaves"][tree]:
            self._grow_best_first(tree, bench)
        else:
            self._grow_subtrees(tree, sum(n_present), bench)
        team.run_pieces(
            lambda first, end: self._find_leaves(round_, tree, root, bench, first, end),
            0,
            n_rows,
            4,
        )

    def _large_rows(self) -> int:
        return 8 * WORTH_A_THREAD // self.table.n_features

    def _grow_best_first(self, tree: int, bench: Bench) -> None:
        def grow_small_nodes(_: int, most_splits: int) -> tuple[int, int]:
            return self._grow_waiting(bench, most_splits, self._large_rows())

        most_splits = self._most_splits(tree)
        while True:
            ((index, most_splits),) = self._team.run(
                grow_small_nodes, [most_splits], self._lone_work()
            )
            if index < 0:
                return
            most_splits -= 1
            self._split_together(tree, index, most_splits == 0, bench)

    def _lone_work(self) -> int:
        """The most that one thread does between two large nodes."""
        layout, n_leaves = self.grove.layout, int(self.batch.trees["max_leaves"].max())
        return n_leaves * (4 * WORTH_A_THREAD + 4 * layout.n_cells * layout.width)

    def _grow_subtrees(self, tree: int, n_rows: int, bench: Bench) -> None:
        """Split large nodes together, until the rest can be shared out whole."""
        buds, subtrees = self.grove.buds, []
        large_rows = n_rows // (_SUBTREES_PER_THREAD * self._team.n_threads) * 5 // 4
        while bench.counts[N_WAITING]:
            bench.counts[N_WAITING] -= 1
            index = int(bench.waiting[bench.counts[N_WAITING]])
            size = int(buds["end"][index] - buds["start"][index])
            if size > large_rows:
                self._split_together(tree, index, False, bench)
            else:
                subtrees.append((size, index))

        def grow_subtree(thread: int, subtree: tuple[int, int]) -> None:
            own = self._cleared(thread)
            own.waiting[0], own.counts[N_WAITING] = subtree[1], 1
            self._grow_waiting(own, _NO_LIMIT, _NO_LIMIT)

        self._team.run(grow_subtree, sorted(subtrees, reverse=True), self.tree_work)

    def _put_back(self, sifted: list[tuple[int, int, int]], bench: Bench) -> None:
        """Join the sides of pieces, each given as its start, number of left rows, and end."""
        lefts = list(accumulate((n for _, n, _ in sifted), initial=sifted[0][0]))
        rights = accumulate((end - start - n for start, n, end in sifted), initial=lefts[-1])
        moves = [
            (*piece, left, right) for piece, left, right in zip(sifted, lefts, rights, strict=False)
        ]
        work = (sifted[-1][2] - sifted[0][0]) // 2
        self._team.run(lambda _, move: self._kernels.put_back(*move, bench), moves, work)

    def _span(self, index: int) -> tuple[int, int]:
        return int(self.grove.buds["start"][index]), int(self.grove.buds["end"][index])

    def _sum_together(self, tree: int, index: int, bench: Bench) -> None:
        (start, end), n_features = self._span(index), self.table.n_features

        def sum_piece(thread: int, piece: tuple[int, int]) -> int:
            staging = self._benches[thread].staging if thread else bench.staging
            self._kernels.sum_rows(self.grove, bench.packed, tree, bench.rows[slice(*piece)], staging)
            return thread

        pieces = self._team.pieces(start, end, n_features)
        for thread in set(self._team.run(sum_piece, pieces, (end - start) * n_features)) - {0}:
            np.add(bench.staging, self._benches[thread].staging, out=bench.staging)
            self._benches[thread].staging.fill(0)

    def _split_together(self, tree: int, index: int, is_last: bool, bench: Bench) -> None:
        table, grove, (start, end) = self.table.arrays, self.grove, self._span(index)

        def sift_piece(first: int, last: int) -> tuple[int, int, int]:
            return first, self._kernels.sift(table, grove, index, first, last, bench), last

        sifted = self._team.run_pieces(sift_piece, start, end, 2)
        self._put_back(sifted, bench)
        built, sibling, then = branch(grove, index, sum(n for _, n, _ in sifted), is_last, bench)
        for child in (built, then):
            if child >= 0:
                self._sum_together(tree, child, bench)
                self._kernels.settle(table, grove, child, sibling, bench)
