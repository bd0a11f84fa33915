"""Growing a boosting round on the CPU: a tree to a thread if there are many, else all on one."""

from collections.abc import Callable
from functools import partial

import numpy as np

from gpuensemble.backends.boosting import BaseRoundGrower
from gpuensemble.backends.cpu.boosting_kernels import RoundKernels
from gpuensemble.backends.cpu.packing import aligned_zeros, packed_table
from gpuensemble.backends.cpu.thread_pool import WORTH_A_THREAD, Task, ThreadPool
from gpuensemble.backends.protocol import Backend
from gpuensemble.core.batch import RoundBatch
from gpuensemble.core.table import BinnedTable
from gpuensemble_kernels.common.boosting.records import Layout
from gpuensemble_kernels.common.compile import Array
from gpuensemble_kernels.common.records import N_CODES
from gpuensemble_kernels.cpu.boosting.records import N_FREE, N_WAITING, Packed, Workspace

WINDOW_WORK = 100_000_000
_POOL_BYTES = 2**28
_LARGE_SHARES = 1.5  # of a thread's share of the rows: others would idle while one split more
NO_LIMIT = 2**62
_NO_OFFERS = np.empty(0, np.int32)
NO_TOTALS = np.empty((0, 0, 0), np.int64)


def new_workspace(
    layout: Layout, packed: Packed, rows: Array, spare: Array, pool: Array
) -> Workspace:
    size = layout.n_cells * layout.width
    n_staged = size + layout.width * (len(packed.bundled_start) - 1)
    return Workspace(
        packed=packed,
        rows=rows,
        spare=spare,
        pool=pool,
        staging=aligned_zeros(8 * n_staged).view(np.int64),  # so no cell lies in two cache lines
        free=np.empty(len(pool) // size, np.int32),
        waiting=np.empty(layout.max_nodes, np.int32),
        counts=np.zeros(2, np.int64),
        scores=np.empty(2 * N_CODES),
        level_weights=np.empty(N_CODES, np.int64),
        is_occupied=np.zeros(N_CODES, np.uint8),
        running=np.empty(3 * N_CODES, np.int64),
    )


class CpuRoundGrower(BaseRoundGrower):
    """The `RoundGrower` of the CPU."""

    def __init__(
        self, backend: Backend, threads: ThreadPool, table: BinnedTable, batch: RoundBatch
    ) -> None:
        super().__init__(backend, table, batch, WINDOW_WORK * threads.n_threads)
        n_threads = min(threads.n_threads, self.n_trees * self.tree_work // WORTH_A_THREAD)
        is_small = table.n_rows * table.n_features < 4 * WORTH_A_THREAD
        self._threads, self._kernels = threads, RoundKernels(self.state)
        self._shares_trees = n_threads > 1 and (
            self.n_trees == 1 or (not is_small and self.n_trees < 3 * n_threads)
        )
        self._workspaces = self._new_workspaces(max(1, n_threads))

    def _new_workspaces(self, n_threads: int) -> list[Workspace]:
        """A workspace for each thread, and a last for the nodes that threads split together."""
        layout, n_rows = self.state.layout, self.table.n_rows
        size, max_leaves = layout.n_cells * layout.width, int(self.batch.trees["max_leaves"].max())
        # Taking the smaller child first keeps the stack of histograms within log2(rows).
        wanted = max(min(self.depth, n_rows.bit_length()), max_leaves, 8 * n_threads) + 4
        self._n_histograms = max(2, min(wanted, _POOL_BYTES // (8 * size * (n_threads + 1))))
        pool = np.empty((n_threads + 1) * self._n_histograms * size, np.int64)
        rows = np.empty((1 if self._shares_trees else n_threads, 2, n_rows + 1), np.uint32)
        n_trees = self.n_trees * self.batch.most_rounds
        packed = packed_table(self._threads, self.table, self.state.cell_start, n_trees)
        return [
            new_workspace(layout, packed, rows[n % len(rows), 0], rows[n % len(rows), 1], pool)
            for n in range(n_threads + 1)
        ]

    def _cleared(self, number: int) -> Workspace:
        """A workspace, with all its histograms free and no node waiting."""
        work, n = self._workspaces[number], self._n_histograms
        work.free[:n] = np.arange((number + 1) * n - 1, number * n - 1, -1)
        work.counts[N_FREE], work.counts[N_WAITING] = n, 0
        return work

    def grow(self, round_: int) -> None:
        if self._shares_trees:
            for tree in range(self.n_trees):
                self._grow_together(round_, tree)
        else:
            cost = self.n_trees * self.tree_work
            self._threads.run(partial(self._grow_alone, round_), range(self.n_trees), cost)

    def _most_splits(self, tree: int) -> int:
        return int(self.batch.trees["max_leaves"][tree] or NO_LIMIT) - 1

    def _grow_nodes(
        self,
        work: Workspace,
        most_splits: int,
        large_rows: int,
        offers: Array = _NO_OFFERS,
        thread: int = 0,
    ) -> tuple[int, int]:
        arrays, cancelled = (self.table.arrays, self.state), self._threads.cancelled
        return self._kernels.grow_nodes(
            *arrays, most_splits, large_rows, work, offers, thread, cancelled
        )[:2]

    def _start_tree(self, round_: int, tree: int, n_rows: int, work: Workspace) -> int:
        """Create the root, whose histogram is in staging, and find its split."""
        root = self._kernels.start_tree(self.state, round_, tree, n_rows)
        self._kernels.init_root(self.table.arrays, self.state, root, work)
        self._kernels.find_splits(self.table.arrays, self.state, root, -1, work)
        return root

    def _grow_alone(self, round_: int, thread: int, tree: int) -> None:
        """Grow a whole tree on one thread."""
        work, n_rows = self._cleared(thread), self.table.n_rows
        rows = work.rows[: self._kernels.list_rows(self.state, tree, 0, n_rows, work.rows)]
        self._kernels.build_histograms(self.state, work.packed, tree, rows, work.staging)
        root = self._start_tree(round_, tree, len(rows), work)
        self._grow_nodes(work, self._most_splits(tree), NO_LIMIT)
        self._find_leaves(round_, tree, root, work, 0, n_rows)

    def _find_leaves(
        self, round_: int, tree: int, root: int, work: Workspace, first: int, end: int
    ) -> None:
        self._kernels.mark_leaves(self.state, root, first, end, work.rows)
        if self.state.nodes["end"][root] < self.table.n_rows:
            walk = self._kernels.assign_leaves
            walk((self.table.arrays, self.state), NO_TOTALS, round_, tree, first, end)

    def _grow_together(self, round_: int, tree: int) -> None:
        """Grow one tree on all threads."""
        work = self._cleared(len(self._workspaces) - 1)
        n_present = self._sum_root(tree, work)
        root = self._start_tree(round_, tree, n_present, work)
        if self.batch.trees["max_leaves"][tree]:
            self._grow_best_first(tree, work)
        else:
            self._grow_subtrees(tree, n_present, work)
        find_leaves = partial(self._find_leaves, round_, tree, root, work)
        self._threads.run_pieces(find_leaves, 0, self.table.n_rows, 4)

    def _large_rows(self) -> int:
        return 8 * WORTH_A_THREAD // self.table.n_features

    def _grow_best_first(self, tree: int, work: Workspace) -> None:
        """Grow leaf-wise: small nodes on one thread, and large ones on all."""

        def grow_small_nodes(_: int, most_splits: int) -> tuple[int, int]:
            return self._grow_nodes(work, most_splits, self._large_rows())

        most_splits = self._most_splits(tree)
        while True:
            ((index, most_splits),) = self._threads.run(
                grow_small_nodes, [most_splits], self._lone_work()
            )
            if index < 0:
                return
            most_splits -= 1
            self._split_together(tree, index, most_splits == 0, work)

    def _lone_work(self) -> int:
        """The most that one thread does between two large nodes."""
        layout, n_leaves = self.state.layout, int(self.batch.trees["max_leaves"].max())
        return n_leaves * (4 * WORTH_A_THREAD + 4 * layout.n_cells * layout.width)

    def _grow_subtrees(self, tree: int, n_rows: int, work: Workspace) -> None:
        """Split large nodes together, until the threads can take the rest from one another."""
        nodes, subtrees = self.state.nodes, []
        large_rows = max(self._large_rows(), int(_LARGE_SHARES * n_rows / self._threads.n_threads))
        while work.counts[N_WAITING]:
            work.counts[N_WAITING] -= 1
            index = int(work.waiting[work.counts[N_WAITING]])
            size = int(nodes["end"][index] - nodes["start"][index])
            if size > large_rows:
                self._split_together(tree, index, False, work)
            else:
                subtrees.append((size, index))

        n_threads = len(self._workspaces) - 1
        listed = [index for _, index in sorted(subtrees, reverse=True)]
        offers = np.array([0, *[-1] * n_threads, *listed], np.int32)

        def grow_subtrees(thread: int, _: int) -> None:
            self._grow_nodes(self._workspaces[thread], NO_LIMIT, NO_LIMIT, offers, thread)

        for thread in range(n_threads):
            self._cleared(thread)
        self._threads.run(grow_subtrees, range(n_threads), self.tree_work if listed else 0)

    def _span(self, index: int) -> tuple[int, int]:
        return int(self.state.nodes["start"][index]), int(self.state.nodes["end"][index])

    def _sum_together(
        self,
        tree: int,
        rows_of: Callable[[Task], np.ndarray],
        tasks: list[Task],
        cost: int,
        work: Workspace,
    ) -> list[int]:
        """Build one histogram, in staging, from the rows of all tasks. Returns their counts."""
        stagings = [work.staging, *(other.staging for other in self._workspaces[1:-1])]

        def sum_task(thread: int, task: Task) -> tuple[int, int]:
            rows = rows_of(task)
            self._kernels.build_histograms(self.state, work.packed, tree, rows, stagings[thread])
            return thread, len(rows)

        used, counts = zip(*self._threads.run(sum_task, tasks, cost), strict=True)
        for thread in set(used) - {0}:
            np.add(work.staging, stagings[thread], out=work.staging)
            stagings[thread].fill(0)
        return list(counts)

    def _sum_root(self, tree: int, work: Workspace) -> int:
        """List the tree's rows and sum them. Returns their count."""
        rows, (n_features, n_rows) = work.rows, self.table.arrays.codes.shape

        def listed(piece: tuple[int, int]) -> np.ndarray:
            return rows[piece[0] :][: self._kernels.list_rows(self.state, tree, *piece, rows)]

        pieces, n_present = self._threads.pieces(0, n_rows, n_features), 0
        counts = self._sum_together(tree, listed, pieces, n_rows * n_features, work)
        for (first, _), count in zip(pieces, counts, strict=True):
            if first > n_present:
                rows[n_present : n_present + count] = rows[first : first + count]
            n_present += count
        return n_present

    def _split_together(self, tree: int, index: int, is_last: bool, work: Workspace) -> None:
        """Partition a large node on all threads, and find its children's splits.

        Each hand-over to the threads is costly, so a piece is copied back and summed in one task.
        """
        table, state, (start, end) = self.table.arrays, self.state, self._span(index)
        n_features, kernels = self.table.n_features, self._kernels
        pieces = self._threads.pieces(start, end, 2 + n_features // 2)
        cost = (end - start) * (2 + n_features // 2)
        n_lefts = self._threads.run(
            lambda _, piece: kernels.partition_rows(table, state, index, *piece, work), pieces, cost
        )
        moves, left, right = [], start, start + sum(n_lefts)
        for (first, last), n_left in zip(pieces, n_lefts, strict=True):
            moves.append((first, n_left, last, left, right))
            left, right = left + n_left, right + last - first - n_left
        summed, sibling, also_summed = kernels.apply_split(
            state, index, sum(n_lefts), is_last, work
        )
        builds_left = summed == state.nodes["child"][index]

        def copy_rows_back(move: tuple[int, int, int, int, int]) -> np.ndarray:
            kernels.copy_rows_back(*move, work)
            first, n_left, last, left, right = move
            if builds_left:
                return work.rows[left : left + n_left]
            return work.rows[right : right + last - first - n_left]

        if summed < 0:
            self._threads.run(lambda _, move: copy_rows_back(move), moves, (end - start) // 2)
            return
        self._sum_together(tree, copy_rows_back, moves, cost, work)
        kernels.find_splits(table, state, summed, sibling, work)
        if also_summed >= 0:
            pieces = self._threads.pieces(*self._span(also_summed), n_features)
            self._sum_together(tree, lambda piece: work.rows[slice(*piece)], pieces, cost, work)
            kernels.find_splits(table, state, also_summed, sibling, work)
