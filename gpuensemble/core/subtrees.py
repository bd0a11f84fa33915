"""Walking a finished tree level by level, and replacing its subtrees, on the host."""

from dataclasses import replace

import numpy as np

from gpuensemble.core.forest import Forest, joined
from gpuensemble_kernels.common.keys import LEFT_CHILD, RIGHT_CHILD, derive
from gpuensemble_kernels.common.nodes import FEATURE_SHIFT, LINK, TEST, VALUE_LEAF


class TreeLevels:
    """The splits of a forest of one tree, by depth. Arrays have an entry for each node."""

    def __init__(self, tree: Forest) -> None:
        is_leaf, links = tree.is_leaf, tree.nodes[:, LINK].astype(np.int64)
        #: For each level, its splits and their left and right children.
        self.levels: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
        self.depths, nodes = np.zeros(len(links), np.int64), np.zeros(1, np.int64)
        while len(splits := nodes[~is_leaf[nodes]]):
            self.levels.append((splits, splits + 1, splits + links[splits]))
            nodes = np.concatenate(self.levels[-1][1:])
            self.depths[nodes] = len(self.levels)
        #: One past the last node of its subtree.
        self.ends = self.greatest_below(np.arange(1, len(links) + 1))

    def greatest_below(self, values: np.ndarray) -> np.ndarray:
        """Give each split the greatest of its leaves' values[node, ...], in place."""
        for splits, left, right in reversed(self.levels):
            values[splits] = np.maximum(values[left], values[right])
        return values

    def keys(self, root_key: np.uint64) -> np.ndarray:
        """Each node's random key, from which it makes its draws."""
        keys = np.full(len(self.ends), root_key, np.uint64)
        with np.errstate(over="ignore"):
            for splits, left, right in self.levels:
                keys[left] = derive(keys[splits], LEFT_CHILD)
                keys[right] = derive(keys[splits], RIGHT_CHILD)
        return keys

    def topmost(self, chosen: np.ndarray) -> np.ndarray:
        """The numbers of the chosen nodes that lie below no other."""
        nodes = np.flatnonzero(chosen)
        covered = np.maximum.accumulate(np.r_[0, self.ends[nodes]])[:-1]
        return nodes[nodes >= covered]


def ranges_joined(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The numbers in each range, end to end."""
    return np.repeat(starts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())


def with_subtrees(tree: Forest, roots: np.ndarray, ends: np.ndarray, new: Forest) -> Forest:
    """Put each new tree in place of the subtree [root, end). No tree has category ranks."""
    both, n_nodes = joined([tree, new], 1 + len(new)), len(tree.nodes)
    starts, sizes = np.arange(n_nodes), np.ones(n_nodes, np.int64)
    sizes[ranges_joined(roots, ends - roots)] = 0
    kept = np.flatnonzero((sizes > 0) & ~tree.is_leaf)
    starts[roots], sizes[roots] = both.node_start[1:-1], np.diff(new.node_start)
    sources, numbers = ranges_joined(starts, sizes), np.cumsum(sizes) - sizes
    nodes, leaves = both.nodes[sources], sources[both.is_leaf[sources]]
    nodes[numbers[kept], LINK] = numbers[kept + tree.nodes[kept, LINK]] - numbers[kept]
    valued = np.flatnonzero(nodes[:, TEST] == VALUE_LEAF)
    nodes[valued, LINK] = np.arange(len(valued))
    leaf_places = np.cumsum(both.is_leaf)[leaves] - 1
    return Forest(
        node_start=np.array([0, len(nodes)], np.int64),
        value_start=np.array([0, len(valued)], np.int64),
        nodes=nodes,
        gain=both.gain[sources],
        leaf_weight=both.leaf_weight[leaf_places],
        leaf_rows=both.leaf_rows[leaf_places],
        values=both.values[np.cumsum(both.nodes[:, TEST] == VALUE_LEAF)[sources[valued]] - 1],
        ranks=tree.ranks,
    )


def made_monotonic(tree: Forest, directions: np.ndarray) -> Forest:
    """Clip the leaves as growth does, at the middle of each split on a constrained feature.

    The tree has one regression output or two classes, and a row of values for every leaf.
    """
    levels, is_leaf, n_nodes = TreeLevels(tree).levels, tree.is_leaf, len(tree.nodes)
    means, weights = np.zeros((2, n_nodes))
    means[is_leaf], weights[is_leaf] = tree.values[:, -1], tree.leaf_weight
    for splits, left, right in reversed(levels):
        weights[splits] = weights[left] + weights[right]
        means[splits] = sum(
            weights[child] / weights[splits] * means[child] for child in (left, right)
        )
    lower, upper = np.full(n_nodes, -np.inf), np.full(n_nodes, np.inf)
    for splits, left, right in levels:
        direction = directions[tree.nodes[splits, TEST] >> FEATURE_SHIFT]
        middle = np.clip(means[left] / 2 + means[right] / 2, lower[splits], upper[splits])
        for child, side in ((left, -1), (right, 1)):
            lower[child] = np.where(side * direction > 0, middle, lower[splits])
            upper[child] = np.where(side * direction < 0, middle, upper[splits])
    values = np.clip(means, lower, upper)[is_leaf, None]
    return replace(tree, values=values if tree.n_channels == 1 else np.hstack([1 - values, values]))
