"""Numbering a grown batch's nodes depth first, and filling in its leaves."""

from gpuensemble_kernels.common.arithmetic import mul
from gpuensemble_kernels.common.compile import Array, Record, f64, i64
from gpuensemble_kernels.common.forest.leaves import (
    is_class_leaf,
    leaf_impurity,
    row_moment,
    write_values,
)
from gpuensemble_kernels.common.forest.rows import row_channel, row_weight, same_target
from gpuensemble_kernels.common.nodes import CLASS_LEAF, LINK, TEST, VALUE_LEAF
from gpuensemble_kernels.common.records import RowTargets, Trees
from gpuensemble_kernels.cuda.forest.records import Frontier, Leaves, count_of, level_offset, row_of
from gpuensemble_kernels.cuda.toolchain import cuda, device, kernel


@device
def _number_of(leaves: Leaves, node: Record) -> int:
    """A node's number in depth-first order, over the whole batch.

    Before it come the leaves to its left, a split for each, and one per left turn. Each earlier
    tree has one split fewer than it has leaves.
    """
    return 2 * (i64(leaves.up_to[node.start]) - 1) + node.left_turns - node.tree


@device
def _values_before(leaves: Leaves, leaf: int) -> int:
    return i64(leaves.values_up_to[leaf - 1]) if leaf > 0 else 0


@device
def _tree_positions(frontier: Frontier) -> tuple[int, int, int]:
    """This thread's share of a tree's positions, on a grid of (trees, tiles).

    Blocks that run together then add to different trees, however large the leaves are.
    """
    root, threads = frontier.nodes[cuda.blockIdx.x], i64(cuda.blockDim.x)
    first = root.start + cuda.blockIdx.y * threads + cuda.threadIdx.x
    return first, i64(root.end), cuda.gridDim.y * threads


@kernel
def mark_leaves(frontier: Frontier, n_nodes: int, starts: Array) -> None:
    """Set starts[position] where a leaf's rows begin. A thread owns a node."""
    index = cuda.grid(1)
    if index < n_nodes and frontier.nodes[index].test == VALUE_LEAF:
        starts[frontier.nodes[index].start] = 1


@kernel
def place_splits(
    frontier: Frontier, n_nodes: int, leaves: Leaves, nodes: Array, gain: Array
) -> None:
    """Write each split at its number, and find each leaf's node. A thread owns a node."""
    index = cuda.grid(1)
    if index >= n_nodes:
        return
    node = frontier.nodes[index]
    if node.test == VALUE_LEAF:
        leaves.node[leaves.up_to[node.start] - 1] = index
    else:
        number = _number_of(leaves, node)
        nodes[number, TEST], gain[number] = node.test, node.gain
        nodes[number, LINK] = 2 * (leaves.up_to[node.right_start] - leaves.up_to[node.start])


@kernel
def survey_leaves(statistics: RowTargets, trees: Array, frontier: Frontier, leaves: Leaves) -> None:
    """Sum each leaf's weight, and find whether it is mixed and needs values. A thread owns rows."""
    tree = trees[cuda.blockIdx.x]
    first, end, step = _tree_positions(frontier)
    for position in range(first, end, step):
        leaf = leaves.up_to[position] - 1
        node = frontier.nodes[leaves.node[leaf]]
        offset = level_offset(frontier, node.depth)
        entry = frontier.entries[offset + position]
        weight = row_weight(statistics, tree, row_of(entry), count_of(entry))
        cuda.atomic.add(leaves.weight, leaf, weight)
        same = same_target(statistics, row_of(entry), row_of(frontier.entries[offset + node.start]))
        if not same:
            leaves.mixed[leaf] = 1
        if not is_class_leaf(statistics, tree, same):
            leaves.values_up_to[leaf] = 1


@kernel
def sum_leaves(
    statistics: RowTargets, trees: Array, frontier: Frontier, leaves: Leaves, sums: Array
) -> None:
    """Add each row to sums[its leaf's row of values, channel]. A thread owns rows."""
    tree = trees[cuda.blockIdx.x]
    first, end, step = _tree_positions(frontier)
    for position in range(first, end, step):
        leaf = leaves.up_to[position] - 1
        if is_class_leaf(statistics, tree, leaves.mixed[leaf] == 0):
            continue
        depth = frontier.nodes[leaves.node[leaf]].depth
        entry = frontier.entries[level_offset(frontier, depth) + position]
        row, count, value_row = row_of(entry), count_of(entry), leaves.values_up_to[leaf] - 1
        weight = row_weight(statistics, tree, row, count)
        for output in range(statistics.n_outputs):
            channel, amount = row_channel(statistics, tree, output, row, count, weight)
            cuda.atomic.add(sums, (value_row, channel), amount)
        if leaves.mixed[leaf] and not statistics.has_classes:
            cuda.atomic.add(leaves.moment, leaf, row_moment(statistics, tree, row, weight))


@kernel
def finish_leaves(
    statistics: RowTargets,
    trees: Array,
    frontier: Frontier,
    leaves: Leaves,
    sums: Array,
    grown: Trees,
    gain: Array,
    leaf_weight: Array,
    leaf_rows: Array,
) -> None:
    """Write each leaf, and where each tree's nodes and values end. A thread owns a leaf."""
    leaf = cuda.grid(1)
    if leaf >= len(leaf_weight):
        return
    node = frontier.nodes[leaves.node[leaf]]
    tree, root, number = trees[node.tree], frontier.nodes[node.tree], _number_of(leaves, node)
    row = row_of(frontier.entries[level_offset(frontier, node.depth) + node.start])
    weight, pure = leaves.weight[leaf], leaves.mixed[leaf] == 0
    leaf_weight[leaf], leaf_rows[leaf] = mul(f64(weight), tree.weight_unit), node.end - node.start
    gain[number] = 0.0
    if node.end == root.end:
        grown.node_start[node.tree + 1] = number + 1
        grown.value_start[node.tree + 1] = leaves.values_up_to[leaf]
    if is_class_leaf(statistics, tree, pure):
        grown.nodes[number, TEST], grown.nodes[number, LINK] = CLASS_LEAF, statistics.labels[0, row]
        return
    value_row = _values_before(leaves, leaf)
    grown.nodes[number, TEST] = VALUE_LEAF
    grown.nodes[number, LINK] = value_row - _values_before(leaves, leaves.up_to[root.start] - 1)
    if not pure:
        gain[number] = leaf_impurity(statistics, tree, sums[value_row], weight, leaves.moment[leaf])
    pure_row = row if pure else -1
    write_values(statistics, tree, node, pure_row, sums[value_row], weight, grown.values[value_row])
