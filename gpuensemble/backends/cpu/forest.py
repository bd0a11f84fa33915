"""One thread grows a batch, a tree at a time."""

import math
import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError
from typing import Any

import numpy as np

from gpuensemble.backends.cpu.team import Team
from gpuensemble.core.batch import TreeBatch, TreeSize
from gpuensemble.core.forest import Forest, joined
from gpuensemble.core.recorder import timed
from gpuensemble.core.table import BinnedTable
from gpuensemble_kernels.common.records import SQUARED
from gpuensemble_kernels.cpu import subtree
from gpuensemble_kernels.cpu.categories import rank_levels
from gpuensemble_kernels.cpu.extra_trees import subtree as extra_trees
from gpuensemble_kernels.cpu.extra_trees.records import MOST_FEATURES, Nursery, new_nursery
from gpuensemble_kernels.cpu.lanes import SQUARE
from gpuensemble_kernels.cpu.leaves import finish_leaves
from gpuensemble_kernels.cpu.locality import lay_by_rows
from gpuensemble_kernels.cpu.records import Sapling, Workspace, new_sapling, new_workspace

_ROW_BYTES = 20  # a row's number and its load


def _planting_work(_: None, *arguments: Any) -> dict[str, int]:
    counts = arguments[2]
    return {"rows": len(counts), "bytes": counts.nbytes + len(counts) * _ROW_BYTES}


def _growth_work(grown: tuple[int, int, int], *arguments: Any) -> dict[str, int]:
    """Only nodes that were split count, each with its first group of features."""
    (n_leaves, _, n_rows), tree = grown, arguments[2][0]
    updates = n_rows * int(tree["max_features"])
    n_bytes = updates + 2 * n_rows * _ROW_BYTES
    return {"updates": updates, "rows": n_rows, "nodes": n_leaves - 1, "bytes": n_bytes}


def _are_usual_extra_trees(batch: TreeBatch) -> bool:
    trees = batch.trees
    is_usual = (trees["random_cuts"] != 0) & (trees["criterion"] == SQUARED)
    is_usual &= (trees["weight_row"] < 0) & (trees["subspace"] < 0)
    is_usual &= trees["monotonic"] + trees["max_leaves"] == 0
    return bool(is_usual.all() and batch.statistics.n_outputs == 1 and batch.counts.max() == 1)


def _codes_by_rows(team: Team, table: BinnedTable, free_bytes: int) -> np.ndarray:
    """The codes a second time, row by row and padded; with no rows if that would not repay."""
    stride = SQUARE * math.ceil(table.n_features / SQUARE)
    is_wanted = table.n_rows >= SQUARE and stride <= MOST_FEATURES and not table.was_sparse
    n_rows = table.n_rows if is_wanted and table.n_rows * stride <= free_bytes // 4 else 0
    by_rows, lay = np.empty((n_rows, stride), np.uint8), timed("lay_by_rows", lay_by_rows)

    def lay_squares(first: int, end: int) -> None:
        lay(table.arrays.codes, first * SQUARE, end * SQUARE, by_rows)

    team.run_pieces(lay_squares, 0, math.ceil(n_rows / SQUARE), 2 * stride)
    return by_rows


class Growth:
    """For batches of one size. A thread keeps its memory, since new pages are slow to touch."""

    def __init__(self, team: Team, table: BinnedTable, size: TreeSize, free_bytes: int) -> None:
        self._table, self._size, self._cancelled = table, size, team.cancelled
        self._by_rows, self._own = _codes_by_rows(team, table, free_bytes), threading.local()

    def grow(self, batch: TreeBatch) -> Forest:
        return joined(self._grow_each(batch), len(batch.trees))

    def _memory(self) -> tuple[Workspace, Sapling]:
        if not hasattr(self._own, "memory"):
            table, n_categories = self._table, len(self._table.bins.category_features)
            work = new_workspace(table.n_rows, self._by_rows, n_categories, self._size.n_channels)
            self._own.memory = work, new_sapling(self._size.n_leaves)
        return self._own.memory

    def _nursery(self) -> Nursery:
        if not hasattr(self._own, "nursery"):
            n_rows, stride = self._by_rows.shape
            self._own.nursery = new_nursery(n_rows, stride, self._table.bins.bin_places)
        return self._own.nursery

    def _grow_each(self, batch: TreeBatch) -> Iterator[Forest]:
        table, statistics, (work, sapling) = self._table.arrays, batch.statistics, self._memory()
        grower: Any = subtree
        memory: tuple[Any, ...] = (work,)
        if len(self._by_rows) and _are_usual_extra_trees(batch):
            grower, memory = extra_trees, (work, self._nursery())
        rank, finish = timed("rank_levels", rank_levels), timed("finish_leaves", finish_leaves)
        plant = timed("plant", grower.plant, _planting_work)
        grow = timed("grow_tree", grower.grow_tree, _growth_work)
        for index, counts in enumerate(batch.counts):
            tree = batch.trees[index : index + 1]
            if len(work.ranks):
                rank(table, statistics, tree, counts, work)
            plant(statistics, tree, counts, *memory)
            n_leaves, n_values, _ = grow(
                table, statistics, tree, counts, *memory, sapling, self._cancelled
            )
            if self._cancelled[0]:
                raise CancelledError
            leaf_weight, leaf_rows = np.empty(n_leaves), np.empty(n_leaves, np.int32)
            values, n_nodes = np.empty((n_values, statistics.n_channels)), 2 * n_leaves - 1
            finish(statistics, tree, counts, work, sapling, leaf_weight, leaf_rows, values)
            yield Forest(
                node_start=np.array([0, n_nodes], np.int64),
                value_start=np.array([0, n_values], np.int64),
                nodes=sapling.nodes[:n_nodes].copy(),
                gain=sapling.gain[:n_nodes].copy(),
                leaf_weight=leaf_weight,
                leaf_rows=leaf_rows,
                values=values,
                ranks=work.ranks[None].copy(),
            )
