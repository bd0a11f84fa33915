"""Growing a boosting round on the CPU from a sparse table."""

from functools import partial

import numpy as np

from gpuensemble.backends.boosting import BaseRoundGrower
from gpuensemble.backends.cpu.boosting import NO_LIMIT, NO_TOTALS, WINDOW_WORK
from gpuensemble.backends.cpu.packing import aligned_zeros
from gpuensemble.backends.cpu.thread_pool import WORTH_A_THREAD, ThreadPool
from gpuensemble.backends.protocol import Backend
from gpuensemble.core.batch import RoundBatch
from gpuensemble.core.recorder import timed
from gpuensemble.core.sparse_codes import by_feature
from gpuensemble.core.table import BinnedTable
from gpuensemble_kernels.common.boosting.records import Layout
from gpuensemble_kernels.common.boosting.trees import ABSENT_ROWS, ASSIGN_LEAVES
from gpuensemble_kernels.common.records import MISSING, N_CODES
from gpuensemble_kernels.cpu.boosting import partition
from gpuensemble_kernels.cpu.boosting.sparse import grow
from gpuensemble_kernels.cpu.boosting.sparse.records import (
    ABOVE,
    BELOW,
    FOUND,
    MISSING_RUN,
    RUN_BITS,
    SPAN,
    Cells,
    SparseWorkspace,
    places_for,
)
from gpuensemble_kernels.cpu.compile import specialised
from gpuensemble_kernels.cpu.steps import over_rows

_LEAST_STRIPE_ENTRIES = 4  # in an average row; with fewer, finding them costs more than summing
_CELL_WORK = 8  # of a cell in a whole tree, against that of an entry
_LINE_WORDS = 8  # between the threads' running sums


def cells_of(table: BinnedTable, n_stripes: int) -> Cells:
    """Number the cells that occur, and divide the features into stripes of about equal work."""
    codes, columns = table.arrays.codes, by_feature(np.asarray, table)
    n_bins, zeros = table.bins.n_bins.astype(np.int64), codes.zero_codes.astype(np.int64)
    first_slot = np.cumsum(n_bins) - n_bins  # a feature's missing values take its zero's room
    features, zero = codes.features, codes.zero_codes[codes.features]
    code = codes.differences ^ zero
    last = (n_bins - 1).astype(np.uint8)[features]
    ranks = np.where(code < zero, code, np.where(code == MISSING, last, zero + (last - code)))
    slots, occurs = first_slot[features] + ranks, np.zeros(n_bins.sum(), bool)
    occurs[slots] = True
    of_entry = (np.cumsum(occurs, dtype=np.uint32) - np.uint32(1))[slots]
    cell_features = np.repeat(np.arange(len(n_bins), dtype=np.int32), n_bins)[occurs]
    cell_codes = np.empty(len(cell_features), np.uint8)
    cell_codes[of_entry] = code
    runs = np.where(cell_codes < zeros[cell_features], BELOW, ABOVE)
    runs[cell_codes == MISSING] = MISSING_RUN

    first_cell = np.searchsorted(cell_features, np.arange(len(n_bins) + 1))
    work = columns.start + _CELL_WORK * first_cell
    bounds = np.searchsorted(work, np.arange(n_stripes) * (work[-1] / n_stripes))
    bounds = np.r_[bounds, len(n_bins)]
    entry_start = np.empty(table.n_rows * n_stripes + 1, np.int64)
    entry_start[::n_stripes] = codes.row_start
    for stripe, bound in enumerate(bounds[1:-1].tolist(), 1):
        earlier = np.bincount(columns.rows[: columns.start[bound]], minlength=table.n_rows)
        entry_start[stripe::n_stripes] = codes.row_start[:-1] + earlier
    runs = ((cell_features << RUN_BITS) | runs).astype(np.int32)
    starts = first_cell[bounds], columns.start[bounds]
    return Cells(of_entry, entry_start, runs, cell_codes, *starts, columns)


def _new_workspace(table: BinnedTable, layout: Layout, cells: Cells) -> SparseWorkspace:
    """Most of its pages are never touched, and cost nothing."""
    n_cells, n_stripes = len(cells.runs), len(cells.stripe_start) - 1
    n_places = places_for(len(cells.of_entry))
    return SparseWorkspace(
        rows=np.empty(table.n_rows + 1, np.uint32),
        spare=np.empty(table.n_rows + 1, np.uint32),
        column=np.empty(table.n_rows, np.uint8),
        staging=aligned_zeros(8 * n_cells * layout.width).view(np.int64),
        is_staged=np.zeros(n_cells, bool),
        listed=np.empty(n_places, np.uint32),
        sums=np.empty(n_places * layout.width, np.int64),
        spare_listed=np.empty(n_cells + n_stripes, np.uint32),
        spare_sums=np.empty((n_cells + n_stripes) * layout.width, np.int64),
        spans=np.empty((layout.max_nodes, n_stripes), SPAN),
        found=np.empty((2, n_stripes), FOUND),
        is_open=np.empty(2, np.uint8),
        turns=np.empty((2, table.n_features), np.int32),
        pool=np.empty(layout.n_cells * layout.width, np.int64),
        scores=np.empty((n_stripes, 2 * N_CODES)),
        running=np.empty((n_stripes, layout.width + 2 * _LINE_WORDS), np.int64),
        waiting=np.empty(layout.max_nodes, np.int32),
        n_waiting=np.zeros(1, np.int64),
    )


class SparseRoundGrower(BaseRoundGrower):
    """A `RoundGrower`. Threads take a tree each if there are many, and else a stripe each."""

    def __init__(
        self, backend: Backend, threads: ThreadPool, table: BinnedTable, batch: RoundBatch
    ) -> None:
        super().__init__(backend, table, batch, WINDOW_WORK * threads.n_threads)
        n_stripes = min(threads.n_threads, table.row_cells // _LEAST_STRIPE_ENTRIES)
        n_stripes = min(n_stripes, table.n_rows * table.row_cells // WORTH_A_THREAD)
        self._threads, self._shares_trees = threads, n_stripes > 1 and self.n_trees < 3 * n_stripes
        self._cells = cells_of(table, n_stripes if self._shares_trees else 1)
        self._workspaces: dict[int, SparseWorkspace] = {}
        walk = over_rows(ASSIGN_LEAVES, ABSENT_ROWS)
        self._assign_leaves = timed("assign_leaves", specialised(walk))
        self._list_rows, self._mark_leaves, self._start_tree, self._search, self._grow_nodes = (
            timed(kernel.__name__, specialised(kernel))
            for kernel in (
                partition.list_rows,
                partition.mark_leaves,
                grow.start_tree,
                grow.search_stripe,
                grow.grow_nodes,
            )
        )

    def grow(self, round_: int) -> None:
        if self._shares_trees:
            for tree in range(self.n_trees):
                self._grow_tree(round_, 0, tree)
        else:
            cost = self.n_trees * self.tree_work
            self._threads.run(partial(self._grow_tree, round_), range(self.n_trees), cost)

    def _search_pair(self, built: int, sibling: int, cost: int, work: SparseWorkspace) -> None:
        def search(_: int, stripe: int) -> None:
            self._search(self.table.arrays, self.state, self._cells, built, sibling, stripe, work)

        if self._shares_trees:
            self._threads.run(search, range(work.found.shape[1]), cost)
        else:
            search(0, 0)

    def _grow_tree(self, round_: int, thread: int, tree: int) -> None:
        state, n_rows = self.state, self.table.n_rows
        if thread not in self._workspaces:
            self._workspaces[thread] = _new_workspace(self.table, state.layout, self._cells)
        work, shared = self._workspaces[thread], (self.table.arrays, state, self._cells)
        n_present = self._list_rows(state, tree, 0, n_rows, work.rows)
        built = root = self._start_tree(state, round_, tree, n_present, work)
        sibling, most_splits = -1, int(self.batch.trees["max_leaves"][tree] or NO_LIMIT) - 1
        cost = len(self._cells.of_entry) + _CELL_WORK * len(self._cells.runs)
        shared_work = 2 * WORTH_A_THREAD if self._shares_trees else NO_LIMIT
        while built >= 0:
            self._search_pair(built, sibling, cost, work)
            built, sibling, most_splits, cost = self._grow_nodes(
                *shared, built, sibling, most_splits, shared_work, work, self._threads.cancelled
            )
        self._mark_leaves(state, root, 0, n_rows, work.rows)
        if n_present < n_rows:
            self._assign_leaves((self.table.arrays, state), NO_TOTALS, round_, tree, 0, n_rows)
