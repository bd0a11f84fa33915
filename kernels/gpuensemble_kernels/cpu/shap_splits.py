"""Listing the splits of finished trees in the form that TreeSHAP reads, on the host."""

from typing import NamedTuple

from gpuensemble_kernels.common.compile import Array, i64
from gpuensemble_kernels.common.nodes import CLASS_LEAF, LINK, TEST, feature_of
from gpuensemble_kernels.common.records import Trees
from gpuensemble_kernels.cpu.compile import inlined, kernel

_LEAST_SHARE = 2.0**-100  # the sign of a shift tells the side, so none may be zero


class Channel(NamedTuple):
    """The one value of each leaf that is explained: (its channel - centre) * its tree's factor."""

    number: int
    centre: float
    factors: Array  # float64 [tree]


class NodeScratch(NamedTuple):
    """Memory for the nodes of one tree."""

    weight: Array  # float64
    mean: Array  # float64
    is_listed: Array  # bool: a split with some value other than zero below it
    owner: Array  # int64: twice its parent's place in the list, plus 1 on the right


@inlined
def _sum_up(
    trees: Trees, leaf_weight: Array, tree: int, channel: Channel, nodes: NodeScratch
) -> None:
    root, leaf = trees.node_start[tree], (trees.node_start[tree + 1] + tree + 1) // 2
    for node in range(trees.node_start[tree + 1] - root - 1, -1, -1):
        test, link = trees.nodes[root + node, TEST], i64(trees.nodes[root + node, LINK])
        if test >= CLASS_LEAF:
            leaf -= 1
            value = 1.0 * (link == channel.number)
            if test != CLASS_LEAF:
                value = trees.values[trees.value_start[tree] + link, channel.number]
            nodes.mean[node] = (value - channel.centre) * channel.factors[tree]
            nodes.weight[node], nodes.is_listed[node] = leaf_weight[leaf], False
            continue
        left, right = node + 1, node + link
        nodes.weight[node] = nodes.weight[left] + nodes.weight[right]
        nodes.mean[node] = _share(nodes, left, node) * nodes.mean[left]
        nodes.mean[node] += _share(nodes, right, node) * nodes.mean[right]
        has_values = nodes.mean[left] != 0.0 or nodes.mean[right] != 0.0
        nodes.is_listed[node] = has_values or nodes.is_listed[left] or nodes.is_listed[right]


@inlined
def _share(nodes: NodeScratch, child: int, parent: int) -> float:
    total = nodes.weight[parent]
    return max(nodes.weight[child] / total, _LEAST_SHARE) if total > 0.0 else 0.5


@inlined
def _trace_ancestors(splits: Array, place: int) -> None:
    """Fill in what follows from a split's path."""
    split = step = splits[place]
    split.depth, split.n_players, split.cover, split.earlier_depth = 0, 1, 1.0, -1
    if split.parent >= 0:
        split.depth = splits[split.parent].depth + 1
        split.n_players += splits[split.parent].n_players
    while step.parent >= 0:
        is_right, step = step.is_right, splits[step.parent]
        if step.player == split.player:
            split.cover = step.cover * (step.right_share if is_right else step.left_share)
            split.earlier_depth, split.is_right_of_earlier = step.depth, is_right
            split.n_players -= 1
            return


@kernel
def list_splits(
    trees: Trees,
    leaf_weight: Array,
    channel: Channel,
    players: Array,
    category_slot: Array,
    nodes: NodeScratch,
    splits: Array,
    split_start: Array,
    means: Array,
) -> None:
    """Fill `splits`, split_start[tree + 1] and means[tree]. A subtree of zeros becomes a leaf.

    `players` and `category_slot` are by feature.
    """
    place = 0
    for tree in range(len(means)):
        _sum_up(trees, leaf_weight, tree, channel, nodes)
        root, nodes.owner[0] = trees.node_start[tree], -2
        for node in range(trees.node_start[tree + 1] - root):
            if not nodes.is_listed[node]:
                continue
            split, test = splits[place], trees.nodes[root + node, TEST]
            left, right = node + 1, node + i64(trees.nodes[root + node, LINK])
            split.test, split.player = test, players[feature_of(test)]
            slot = category_slot[feature_of(test)]
            split.rank_row = tree * trees.ranks.shape[1] + slot if slot >= 0 else -1
            split.parent, split.is_right = nodes.owner[node] >> 1, nodes.owner[node] & 1
            split.left_share, split.left_value = _share(nodes, left, node), nodes.mean[left]
            split.right_share, split.right_value = _share(nodes, right, node), nodes.mean[right]
            split.left_is_leaf = not nodes.is_listed[left]
            split.right_is_leaf = not nodes.is_listed[right]
            nodes.owner[left], nodes.owner[right] = 2 * place, 2 * place + 1
            _trace_ancestors(splits, place)
            place += 1
        split_start[tree + 1], means[tree] = place, nodes.mean[0]
