"""The work of the CUDA growth kernels, for profiles. It is counted from the finished trees."""

from collections.abc import Iterator

import numpy as np

from gpuensemble.core.batch import RoundBatch
from gpuensemble.core.forest import Forest
from gpuensemble.core.recorder import Work
from gpuensemble.core.structure import node_depths, node_rows
from gpuensemble.core.table import BinnedTable
from gpuensemble_kernels.common.nodes import LINK
from gpuensemble_kernels.common.records import SQUARED
from gpuensemble_kernels.cuda.forest.records import NODE, Dims

_ENTRY, _ROW, _PAIR, _STATISTIC = 8, 4, 16, 4  # bytes


def _by_node(forest: Forest, by_tree: np.ndarray) -> np.ndarray:
    return np.repeat(by_tree, np.diff(forest.node_start))


def growth_work(forest: Forest, trees: np.ndarray, dims: Dims, n_table_rows: int) -> Iterator[Work]:
    """The work of each forest kernel.

    Only nodes that were split count, each with its first group of features.
    """
    rows, is_split = node_rows(forest), ~forest.is_leaf
    updates = rows * _by_node(forest, trees["max_features"])
    is_plain = (trees["criterion"] == SQUARED) & (trees["monotonic"] + trees["max_leaves"] == 0)
    small = is_split & (rows <= dims.small_rows) & _by_node(forest, is_plain)
    large = is_split & (rows > dims.large_rows) & ~small
    medium = is_split & ~small & ~large
    n_updates, n_rows = int(updates[large].sum()), int(rows[large].sum())
    n_bytes = n_updates + n_rows * (_ENTRY + _STATISTIC)
    yield Work("cuda", "histogram_large", n_updates, n_rows, int(large.sum()), n_bytes)
    yield Work("cuda", "partition_large", 0, n_rows, int(large.sum()), n_rows * (2 * _ENTRY + 1))
    for kernel, tier, more in (("split_nodes", medium, large), ("finish_subtrees", small, small)):
        n_updates, n_rows = int(updates[tier].sum()), int(rows[tier].sum())
        n_nodes = int((tier | more).sum())
        n_bytes = n_updates + n_rows * (2 * _ENTRY + _STATISTIC) + 2 * n_nodes * NODE.itemsize
        yield Work("cuda", kernel, n_updates, n_rows, n_nodes, n_bytes)
    n_rows, n_seen = int(forest.leaf_rows.sum()), n_table_rows * len(forest)
    yield Work("cuda", "list_rows", rows=n_seen, bytes=n_seen * _ROW + n_rows * _ENTRY)
    for kernel in ("survey_leaves", "sum_leaves"):
        yield Work("cuda", kernel, rows=n_rows, bytes=n_rows * (_ENTRY + _ROW + _STATISTIC))
    for kernel in ("mark_leaves", "place_splits", "finish_leaves"):
        yield Work("cuda", kernel, nodes=len(rows), bytes=len(rows) * NODE.itemsize)


def round_work(
    forest: Forest, batch: RoundBatch, table: BinnedTable, histogram_bytes: int, subtracts: bool
) -> Iterator[Work]:
    """The work of each boosting kernel, for a window's trees grown from this table."""
    n_features, n_table_rows, rows = table.n_features, table.n_rows, node_rows(forest)
    summer = "sum_entries" if table.is_sparse else "build_histograms"
    splits = np.flatnonzero(~forest.is_leaf)
    depth_limits = np.repeat(batch.trees["max_depth"], len(forest) // len(batch.trees))
    parents = splits[(node_depths(forest) + 1 < _by_node(forest, depth_limits))[splits]]
    left, right = rows[parents + 1], rows[parents + forest.nodes[parents, LINK]]
    n_root_rows = int(rows[forest.node_start[:-1]].sum())
    n_summed = n_root_rows + int((np.minimum(left, right) if subtracts else left + right).sum())
    n_searched, n_moved = len(forest) + 2 * len(parents), int(rows[splits].sum())
    n_seen, n_bytes = n_table_rows * len(forest), n_summed * (table.row_cells + _PAIR + _ROW)
    yield Work("cuda", "list_round_rows", rows=n_seen, bytes=n_seen * _PAIR + n_root_rows * _ROW)
    yield Work("cuda", summer, n_summed * table.row_cells, n_summed, bytes=n_bytes)
    yield Work("cuda", "evaluate_splits", nodes=n_searched, bytes=2 * n_searched * histogram_bytes)
    yield Work("cuda", "find_splits", nodes=n_searched, bytes=12 * n_searched * n_features)
    yield Work("cuda", "partition_rows", 0, n_moved, len(splits), n_moved * (2 * _ROW + 1))
