"""What can be worked out from finished trees on the host. A `tree` is a forest of one."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from gpuensemble.core.forest import Forest
from gpuensemble.core.table import Bins
from gpuensemble_kernels.common.nodes import CLASS_LEAF, FEATURE_SHIFT, LINK, TEST, VALUE_LEAF
from gpuensemble_kernels.cpu import structure


class NodeSummary(NamedTuple):
    """For every node, what the forest stores for leaves."""

    weight: np.ndarray
    n_rows: np.ndarray
    impurity_share: np.ndarray  # its impurity, times its share of the tree's weight
    values: np.ndarray


def summarise_nodes(tree: Forest) -> NodeSummary:
    tests, links, is_leaf = tree.nodes[:, TEST], tree.nodes[:, LINK], tree.is_leaf
    values = np.zeros((len(tests), tree.n_channels))
    values[tests == VALUE_LEAF] = tree.values
    values[tests == CLASS_LEAF, links[tests == CLASS_LEAF]] = 1.0
    sums = np.zeros((len(tests), 3 + tree.n_channels))
    sums[is_leaf, 0], sums[is_leaf, 1], sums[:, 2] = tree.leaf_weight, tree.leaf_rows, tree.gain
    sums[:, 3:] = values * sums[:, :1]
    structure.sum_upwards(tree.nodes, sums)
    values[~is_leaf] = sums[~is_leaf, 3:] / sums[~is_leaf, :1]
    return NodeSummary(sums[:, 0].copy(), sums[:, 1].astype(np.int64), sums[:, 2].copy(), values)


def node_depths(forest: Forest) -> np.ndarray:
    depths = np.zeros(len(forest.nodes), np.int64)
    structure.find_depths(forest.nodes, depths)
    return depths


def node_rows(forest: Forest) -> np.ndarray:
    rows = np.zeros((len(forest.nodes), 1))
    rows[forest.is_leaf, 0] = forest.leaf_rows
    structure.sum_upwards(forest.nodes, rows)
    return rows[:, 0].astype(np.int64)


def _split_columns(tree: Forest, bins: Bins) -> np.ndarray:
    return bins.columns[tree.nodes[~tree.is_leaf, TEST] >> FEATURE_SHIFT]


def _normalised(importances: np.ndarray) -> np.ndarray:
    if np.isinf(importances).any():  # the gain of splitting off a target beyond 1e154
        importances = np.isinf(importances).astype(np.float64)
    total = importances.sum()
    return importances / total if total > 0 else np.zeros(len(importances))


def _gains_by_column(forest: Forest, bins: Bins) -> np.ndarray:
    return np.bincount(_split_columns(forest, bins), forest.gain[~forest.is_leaf], bins.n_columns)


def impurity_importances(forest: Forest, bins: Bins, votes: np.ndarray | None = None) -> np.ndarray:
    """Each tree's shares of its gain, averaged by the trees' votes."""
    total = np.zeros(bins.n_columns)
    for number, tree in enumerate(forest):
        shares = _normalised(_gains_by_column(tree, bins))
        total += shares if votes is None else votes[number] * shares
    return _normalised(total)


def gain_importances(forest: Forest, bins: Bins) -> np.ndarray:
    """Shares of the gain of all trees together, so that trees that gain little count little."""
    return _normalised(_gains_by_column(forest, bins))


def mean_minimal_depths(forest: Forest, bins: Bins) -> np.ndarray:
    total = np.zeros(bins.n_columns)
    for tree in forest:
        depths = node_depths(tree)
        shallowest = np.full(bins.n_columns, depths.max())
        np.minimum.at(shallowest, _split_columns(tree, bins), depths[~tree.is_leaf])
        total += shallowest
    return total / len(forest)


def path_indicator(tree: Forest, leaves: np.ndarray) -> sparse.csr_matrix:
    """A row for each of `leaves`, with a 1 at each node from the root to it."""
    leaves = np.ascontiguousarray(leaves)
    path_start = np.concatenate([[0], np.cumsum(node_depths(tree)[leaves] + 1)])
    paths = np.empty(path_start[-1], np.int64)
    structure.trace_paths(tree.nodes, leaves, path_start, paths)
    shape = len(leaves), len(tree.nodes)
    return sparse.csr_matrix((np.ones(len(paths), np.int64), paths, path_start), shape=shape)
