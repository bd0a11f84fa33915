"""Growing a round's trees on threads: a tree each if there are many, else all on one tree."""

from collections.abc import Callable

import numpy as np

from gpuensemble.backends.cpu.packing import packed_table
from gpuensemble.backends.cpu.round_kernels import RoundKernels
from gpuensemble.backends.cpu.team import WORTH_A_THREAD, Task, Team
from gpuensemble.backends.protocol import Backend
from gpuensemble.backends.rounds import BaseRoundGrower
from gpuensemble.core.batch import RoundBatch
from gpuensemble.core.table import BinnedTable
from gpuensemble_kernels.common.boosting.records import Layout
from gpuensemble_kernels.common.compile import Array
from gpuensemble_kernels.common.records import N_CODES
from gpuensemble_kernels.cpu.boosting.records import N_FREE, N_WAITING, Bench, Packed

_WINDOW_WORK = 100_000_000
_POOL_BYTES = 2**28
_LARGE_SHARES = 1.5  # of a thread's share of the rows: others would idle while one split more
_NO_LIMIT = 2**62
_NO_OFFERS = np.empty(0, np.int32)
_NO_LEDGER = np.empty((0, 0, 0), np.int64)


def new_bench(layout: Layout, packed: Packed, rows: Array, spare: Array, pool: Array) -> Bench:
    size = layout.n_cells * layout.width
    return Bench(
        packed=packed,
        rows=rows,
        spare=spare,
        pool=pool,
        staging=np.zeros(size + layout.width * (len(packed.spread_start) - 1), np.int64),
        free=np.empty(len(pool) // size, np.int32),
        waiting=np.empty(layout.room, np.int32),
        counts=np.zeros(2, np.int64),
        scores=np.empty(2 * N_CODES),
        level_weights=np.empty(N_CODES, np.int64),
    )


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
        wanted = max(min(self.depth, n_rows.bit_length()), max_leaves, 8 * n_threads) + 4
        self._n_histograms = max(2, min(wanted, _POOL_BYTES // (8 * size * (n_threads + 1))))
        pool = np.empty((n_threads + 1) * self._n_histograms * size, np.int64)
        rows = np.empty((1 if self._shares_trees else n_threads, 2, n_rows + 1), np.uint32)
        n_trees = self.n_trees * self.batch.most_rounds
        packed = packed_table(self._team, self.table, self.grove.cell_start, n_trees)
        return [
            new_bench(layout, packed, rows[n % len(rows), 0], rows[n % len(rows), 1], pool)
            for n in range(n_threads + 1)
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

    def _grow_waiting(
        self,
        bench: Bench,
        most_splits: int,
        large_rows: int,
        offers: Array = _NO_OFFERS,
        thread: int = 0,
    ) -> tuple[int, int]:
        state, cancelled = (self.table.arrays, self.grove), self._team.cancelled
        return self._kernels.grow_waiting(
            *state, most_splits, large_rows, bench, offers, thread, cancelled
        )[:2]

    def _grow_alone(self, round_: int, tree: int, thread: int) -> None:
        grove, bench, n_rows = self.grove, self._cleared(thread), self.table.n_rows
        n_present = self._kernels.list_rows(grove, tree, 0, n_rows, bench.rows)
        root = self._kernels.plant(grove, round_, tree, n_present)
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
        n_present = self._sum_root(tree, bench)
        root = self._kernels.plant(grove, round_, tree, n_present)
        self._kernels.measure_root(self.table.arrays, grove, root, bench)
        self._kernels.settle(self.table.arrays, grove, root, -1, bench)
        if self.batch.trees["max_leaves"][tree]:
            self._grow_best_first(tree, bench)
        else:
            self._grow_subtrees(tree, n_present, bench)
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
        """Split large nodes together, until the threads can take the rest from one another."""
        buds, subtrees = self.grove.buds, []
        large_rows = max(self._large_rows(), int(_LARGE_SHARES * n_rows / self._team.n_threads))
        while bench.counts[N_WAITING]:
            bench.counts[N_WAITING] -= 1
            index = int(bench.waiting[bench.counts[N_WAITING]])
            size = int(buds["end"][index] - buds["start"][index])
            if size > large_rows:
                self._split_together(tree, index, False, bench)
            else:
                subtrees.append((size, index))

        n_threads = len(self._benches) - 1
        listed = [index for _, index in sorted(subtrees, reverse=True)]
        offers = np.array([0, *[-1] * n_threads, *listed], np.int32)

        def grow_subtrees(thread: int, _: int) -> None:
            self._grow_waiting(self._benches[thread], _NO_LIMIT, _NO_LIMIT, offers, thread)

        for thread in range(n_threads):
            self._cleared(thread)
        self._team.run(grow_subtrees, range(n_threads), self.tree_work if listed else 0)

    def _span(self, index: int) -> tuple[int, int]:
        return int(self.grove.buds["start"][index]), int(self.grove.buds["end"][index])

    def _sum_together(
        self,
        tree: int,
        rows_of: Callable[[Task], np.ndarray],
        tasks: list[Task],
        work: int,
        bench: Bench,
    ) -> list[int]:
        """Sum each task's rows, which may take work to find, into staging. Returns their counts."""
        stagings = [bench.staging, *(own.staging for own in self._benches[1:-1])]

        def sum_task(thread: int, task: Task) -> tuple[int, int]:
            rows = rows_of(task)
            self._kernels.sum_rows(self.grove, bench.packed, tree, rows, stagings[thread])
            return thread, len(rows)

        threads, counts = zip(*self._team.run(sum_task, tasks, work), strict=True)
        for thread in set(threads) - {0}:
            np.add(bench.staging, stagings[thread], out=bench.staging)
            stagings[thread].fill(0)
        return list(counts)

    def _sum_root(self, tree: int, bench: Bench) -> int:
        """List the tree's rows and sum them. Returns their count."""
        rows, (n_features, n_rows) = bench.rows, self.table.arrays.codes.shape

        def listed(piece: tuple[int, int]) -> np.ndarray:
            return rows[piece[0] :][: self._kernels.list_rows(self.grove, tree, *piece, rows)]

        pieces, n_present = self._team.pieces(0, n_rows, n_features), 0
        counts = self._sum_together(tree, listed, pieces, n_rows * n_features, bench)
        for (first, _), count in zip(pieces, counts, strict=True):
            if first > n_present:
                rows[n_present : n_present + count] = rows[first : first + count]
            n_present += count
        return n_present

    def _split_together(self, tree: int, index: int, is_last: bool, bench: Bench) -> None:
        """Each hand-over to the threads is costly, so a piece is put back and summed in one."""
        table, grove, (start, end) = self.table.arrays, self.grove, self._span(index)
        n_features, kernels = self.table.n_features, self._kernels
        pieces = self._team.pieces(start, end, 2 + n_features // 2)
        work = (end - start) * (2 + n_features // 2)
        n_lefts = self._team.run(
            lambda _, piece: kernels.sift(table, grove, index, *piece, bench), pieces, work
        )
        moves, left, right = [], start, start + sum(n_lefts)
        for (first, last), n_left in zip(pieces, n_lefts, strict=True):
            moves.append((first, n_left, last, left, right))
            left, right = left + n_left, right + last - first - n_left
        built, sibling, then = kernels.branch(grove, index, sum(n_lefts), is_last, bench)
        builds_left = built == grove.buds["child"][index]

        def put_back(move: tuple[int, int, int, int, int]) -> np.ndarray:
            kernels.put_back(*move, bench)
            first, n_left, last, left, right = move
            if builds_left:
                return bench.rows[left : left + n_left]
            return bench.rows[right : right + last - first - n_left]

        if built < 0:
            self._team.run(lambda _, move: put_back(move), moves, (end - start) // 2)
            return
        self._sum_together(tree, put_back, moves, work, bench)
        kernels.settle(table, grove, built, sibling, bench)
        if then >= 0:
            pieces = self._team.pieces(*self._span(then), n_features)
            self._sum_together(tree, lambda piece: bench.rows[slice(*piece)], pieces, work, bench)
            kernels.settle(table, grove, then, sibling, bench)
