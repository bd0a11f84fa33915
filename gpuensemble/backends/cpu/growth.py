"""One thread grows a batch, a tree at a time."""

from collections.abc import Iterator
from concurrent.futures import CancelledError
from typing import Any

import numpy as np

from gpuensemble.core.batch import TreeBatch
from gpuensemble.core.forest import Forest, joined
from gpuensemble.core.recorder import timed
from gpuensemble.core.table import BinnedTable
from gpuensemble_kernels.common.records import N_CODES
from gpuensemble_kernels.cpu.categories import rank_levels
from gpuensemble_kernels.cpu.leaves import finish_leaves
from gpuensemble_kernels.cpu.records import new_sapling, new_workspace
from gpuensemble_kernels.cpu.subtree import grow_tree, plant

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


def grow_batch(table: BinnedTable, batch: TreeBatch, cancelled: np.ndarray) -> Forest:
    return joined(_grow_each(table, batch, cancelled), len(batch.trees))


def _grow_each(table: BinnedTable, batch: TreeBatch, cancelled: np.ndarray) -> Iterator[Forest]:
    statistics, n_categories = batch.statistics, len(table.bins.category_features)
    work = new_workspace(table.n_rows, table.n_features, n_categories, statistics.n_channels)
    sapling = new_sapling(batch.size.n_leaves)
    rank, list_rows = timed("rank_levels", rank_levels), timed("plant", plant, _planting_work)
    grow, finish = (
        timed("grow_tree", grow_tree, _growth_work),
        timed("finish_leaves", finish_leaves),
    )
    for index, counts in enumerate(batch.counts):
        tree = batch.trees[index : index + 1]
        ranks = np.empty((1, n_categories, N_CODES), np.uint8)
        if n_categories:
            rank(table.arrays, statistics, tree, counts, work, ranks[0])
        list_rows(statistics, tree, counts, work)
        n_leaves, n_values, _ = grow(
            table.arrays, statistics, tree, counts, work, sapling, cancelled
        )
        if cancelled[0]:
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
            ranks=ranks,
        )
