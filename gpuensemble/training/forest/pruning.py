"""Pruning finished trees, on the host: to a number of leaves, and by cost-complexity."""

import numpy as np

from gpuensemble.core.forest import Forest, joined
from gpuensemble.core.structure import summarise_nodes
from gpuensemble_kernels.common.nodes import LINK, TEST, VALUE_LEAF
from gpuensemble_kernels.cpu import pruning


def _splits_within_leaf_limit(tree: Forest, max_leaves: int) -> np.ndarray:
    if max_leaves == 0:
        return ~tree.is_leaf
    keep = np.zeros(len(tree.nodes), bool)
    pruning.keep_best_first(tree.nodes, tree.gain, int(max_leaves), keep)
    return keep


def least_gains_within_leaf_limit(forest: Forest, max_leaves: np.ndarray) -> np.ndarray:
    """For each tree, the least gain among the splits that best-first growth would make."""
    return np.array(
        [
            tree.gain[_splits_within_leaf_limit(tree, limit)].min(initial=np.inf)
            for tree, limit in zip(forest, max_leaves, strict=True)
        ]
    )


def pruned(forest: Forest, max_leaves: np.ndarray, alphas: np.ndarray) -> Forest:
    """Apply each tree's limit on leaves, where 0 is none, and then its `ccp_alpha`."""
    return joined(map(_pruned_tree, forest, max_leaves, alphas), len(forest))


def _pruned_tree(tree: Forest, max_leaves: int, alpha: float) -> Forest:
    keep, reachable = _splits_within_leaf_limit(tree, max_leaves), np.zeros(len(tree.nodes), bool)
    if alpha > 0:
        pruning.keep_worth_their_cost(tree.nodes, tree.gain, alpha, np.empty(len(keep)), keep)
    pruning.mark_reachable(tree.nodes, keep, reachable)
    summary, nodes, new_number = summarise_nodes(tree), tree.nodes.copy(), np.cumsum(reachable)
    splits, leaves = np.flatnonzero(reachable & keep), reachable & ~keep
    nodes[splits, LINK] = new_number[splits + nodes[splits, LINK]] - new_number[splits]
    nodes[leaves & ~tree.is_leaf, TEST] = VALUE_LEAF
    valued = np.flatnonzero(leaves & (nodes[:, TEST] == VALUE_LEAF))
    nodes[valued, LINK] = np.arange(len(valued))
    return Forest(
        node_start=np.array([0, new_number[-1]], np.int64),
        value_start=np.array([0, len(valued)], np.int64),
        nodes=nodes[reachable],
        gain=np.where(keep, tree.gain, summary.impurity_share)[reachable],
        leaf_weight=summary.weight[leaves],
        leaf_rows=summary.n_rows[leaves].astype(np.int32),
        values=summary.values[valued],
        ranks=tree.ranks,
    )


def pruning_path(tree: Forest) -> tuple[np.ndarray, np.ndarray]:
    """The alphas at which the tree loses a subtree, and its leaves' total impurity after each."""
    steps = np.empty((2, len(tree.nodes)))
    alphas, costs = steps[:, : pruning.find_weakest_links(tree.nodes, tree.gain, *steps)]
    impurities = np.cumsum([tree.gain[tree.is_leaf].sum(), *costs])
    return np.maximum.accumulate([0.0, *alphas]), impurities
