"""Growing forests on the CPU: a thread grows a batch, a tree at a time."""

import math
import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError
from typing import Any

import numpy as np

from gpuensemble.backends.cpu.thread_pool import ThreadPool
from gpuensemble.core.batch import TreeBatch, TreeSize
from gpuensemble.core.forest import Forest, joined
from gpuensemble.core.recorder import timed
from gpuensemble.core.sparse_codes import by_feature
from gpuensemble.core.table import BinnedTable
from gpuensemble_kernels.common.records import SQUARED, Table
from gpuensemble_kernels.cpu.forest import grow as general
from gpuensemble_kernels.cpu.forest import sparse
from gpuensemble_kernels.cpu.forest.categories import rank_levels
from gpuensemble_kernels.cpu.forest.extra_trees import grow as extra_trees
from gpuensemble_kernels.cpu.forest.extra_trees.records import (
    MOST_FEATURES,
    ExtraWorkspace,
    new_extra_workspace,
)
from gpuensemble_kernels.cpu.forest.leaves import finish_leaves
from gpuensemble_kernels.cpu.forest.locality import transpose_codes
from gpuensemble_kernels.cpu.forest.records import (
    TreeBuffer,
    Workspace,
    new_tree_buffer,
    new_workspace,
)
from gpuensemble_kernels.cpu.masks import SQUARE

_ROW_BYTES = 20  # a row's number and its pair


def _start_work(_: None, *arguments: Any) -> dict[str, int]:
    counts = arguments[2]
    return {"rows": len(counts), "bytes": counts.nbytes + len(counts) * _ROW_BYTES}


def _growth_work(grown: tuple[int, int, int], *arguments: Any) -> dict[str, int]:
    """Only nodes that were split count, each with its first group of features."""
    (n_leaves, _, n_rows), tree = grown, arguments[2][0]
    updates = n_rows * int(tree["max_features"])
    n_bytes = updates + 2 * n_rows * _ROW_BYTES
    return {"updates": updates, "rows": n_rows, "nodes": n_leaves - 1, "bytes": n_bytes}


def _are_usual_extra_trees(batch: TreeBatch) -> bool:
    """Whether the faster Extra-Trees grower can take this batch."""
    trees = batch.trees
    is_usual = (trees["random_splits"] != 0) & (trees["criterion"] == SQUARED)
    is_usual &= (trees["weight_row"] < 0) & (trees["subspace"] < 0)
    is_usual &= trees["monotonic"] + trees["max_leaves"] == 0
    return bool(is_usual.all() and batch.statistics.n_outputs == 1 and batch.counts.max() == 1)


def _codes_by_rows(threads: ThreadPool, table: BinnedTable, free_bytes: int) -> np.ndarray:
    """The codes a second time, row by row and padded; with no rows if that would not repay."""
    stride = SQUARE * math.ceil(table.n_features / SQUARE)
    is_wanted = table.n_rows >= SQUARE and stride <= MOST_FEATURES and not table.is_sparse
    n_rows = table.n_rows if is_wanted and table.n_rows * stride <= free_bytes // 4 else 0
    by_rows, lay = np.empty((n_rows, stride), np.uint8), timed("transpose_codes", transpose_codes)

    def lay_squares(first: int, end: int) -> None:
        lay(table.arrays.codes, first * SQUARE, end * SQUARE, by_rows)

    if n_rows:
        threads.run_pieces(lay_squares, 0, math.ceil(n_rows / SQUARE), 2 * stride)
    return by_rows


class ForestGrower:
    """Grows batches of trees of one size.

    Each thread keeps its scratch memory, since new pages are slow to touch.
    """

    def __init__(
        self, threads: ThreadPool, table: BinnedTable, size: TreeSize, free_bytes: int
    ) -> None:
        self._table, self._size, self._cancelled = table, size, threads.cancelled
        self._by_rows, self._local = _codes_by_rows(threads, table, free_bytes), threading.local()
        if table.is_sparse:
            self._columns = by_feature(np.asarray, table)

    def grow(self, batch: TreeBatch) -> Forest:
        return joined(self._grow_each(batch), len(batch.trees))

    def _memory(self) -> tuple[Workspace, TreeBuffer]:
        if not hasattr(self._local, "memory"):
            table, n_categories = self._table, len(self._table.bins.category_features)
            work = new_workspace(table.n_rows, self._by_rows, n_categories, self._size.n_channels)
            self._local.memory = work, new_tree_buffer(self._size.n_leaves)
        return self._local.memory

    def _extra_workspace(self) -> ExtraWorkspace:
        if not hasattr(self._local, "extra"):
            n_rows, stride = self._by_rows.shape
            self._local.extra = new_extra_workspace(n_rows, stride, self._table.bins.bin_places)
        return self._local.extra

    def _searched_table(self) -> Table | sparse.SparseWorkspace:
        if not self._table.is_sparse:
            return self._table.arrays
        if not hasattr(self._local, "sparse"):
            self._local.sparse = sparse.new_sparse_workspace(self._table.arrays, self._columns)
        return self._local.sparse

    def _grow_each(self, batch: TreeBatch) -> Iterator[Forest]:
        table, statistics, (work, buffer) = self._searched_table(), batch.statistics, self._memory()
        grower: Any = general
        memory: tuple[Any, ...] = (work,)
        if len(self._by_rows) and _are_usual_extra_trees(batch):
            grower, memory = extra_trees, (work, self._extra_workspace())
        rank, finish = timed("rank_levels", rank_levels), timed("finish_leaves", finish_leaves)
        start_tree = timed("start_tree", grower.start_tree, _start_work)
        grow = timed("grow_tree", grower.grow_tree, _growth_work)
        if self._table.is_sparse:
            grow = timed("grow_tree", sparse.grow_tree)
        for index, counts in enumerate(batch.counts):
            tree = batch.trees[index : index + 1]
            if len(work.ranks):
                rank(self._table.arrays, statistics, tree, counts, work)
            start_tree(statistics, tree, counts, *memory)
            n_leaves, n_values, _ = grow(
                table, statistics, tree, counts, *memory, buffer, self._cancelled
            )
            if self._cancelled[0]:
                raise CancelledError
            leaf_weight, leaf_rows = np.empty(n_leaves), np.empty(n_leaves, np.int32)
            values, n_nodes = np.empty((n_values, statistics.n_channels)), 2 * n_leaves - 1
            finish(statistics, tree, counts, work, buffer, leaf_weight, leaf_rows, values)
            yield Forest(
                node_start=np.array([0, n_nodes], np.int64),
                value_start=np.array([0, n_values], np.int64),
                nodes=buffer.nodes[:n_nodes].copy(),
                gain=buffer.gain[:n_nodes].copy(),
                leaf_weight=leaf_weight,
                leaf_rows=leaf_rows,
                values=values,
                ranks=work.ranks[None].copy(),
            )
