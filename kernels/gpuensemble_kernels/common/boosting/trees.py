"""Using grown boosted trees: the leaves that rows reach, and the trees in their stored form."""

from gpuensemble_kernels.common.arithmetic import mul
from gpuensemble_kernels.common.boosting.nodes import bound_children, tree_slot_of
from gpuensemble_kernels.common.boosting.records import HESSIAN, FinishedTrees, GrowerState, RowPass
from gpuensemble_kernels.common.boosting.split import clipped, weight_at
from gpuensemble_kernels.common.compile import Array, f64, i64, portable, u64
from gpuensemble_kernels.common.gain import UNBOUNDED
from gpuensemble_kernels.common.nodes import (
    CLASS_LEAF,
    LINK,
    TEST,
    VALUE_LEAF,
    feature_of,
    goes_left,
)
from gpuensemble_kernels.common.records import Table
from gpuensemble_kernels.common.walk import code_seen_by

ALL_ROWS, ABSENT_ROWS = range(2)


@portable
def _tree_slot(arrays: tuple[Table, GrowerState], totals: Array, round_: int, tree: int) -> int:
    return tree_slot_of(arrays[1], round_, tree)


@portable
def assign_leaves(
    which: int, arrays: tuple[Table, GrowerState], tree_slot: int, tree: int, row: int
) -> tuple[int, int, int, int]:
    """Walk a row down the latest tree, and store its leaf in `leaf_index`.

    With ABSENT_ROWS, only rows that the tree did not train on are walked.
    """
    table, state = arrays
    if which == ALL_ROWS or state.gpairs[tree, row, HESSIAN] == 0:
        index = tree_slot * state.layout.max_nodes
        while state.nodes[u64(index)].is_split:
            node = state.nodes[u64(index)]
            code = code_seen_by(table, state.ranks[tree_slot], feature_of(i64(node.test)), row)
            index = node.child + 1 - i64(goes_left(node.test, code))
        state.leaf_index[tree, row] = index
    return 0, 0, 0, 0


ASSIGN_LEAVES = RowPass(_tree_slot, assign_leaves, 12)


@portable
def _next_depth_first(nodes: Array, index: int) -> int:
    """The next node in depth-first order, or -1 after the last."""
    if nodes[index].is_split:
        return i64(nodes[index].child)
    while nodes[index].parent >= 0 and nodes[nodes[index].parent].child != index:
        index = i64(nodes[index].parent)
    return index + 1 if nodes[index].parent >= 0 else -1


@portable
def _slot_by_tree(state: GrowerState, n_rounds: int, item: int) -> int:
    """The tree slot of a finished tree's number. That order keeps each tree's rounds together."""
    return tree_slot_of(state, item % n_rounds, item // n_rounds)


@portable
def count_nodes(item: int, state: GrowerState, n_rounds: int, counts: Array) -> None:
    """Set counts[:, item + 1] to a tree's numbers of nodes and of rows of values."""
    index, n_nodes, n_values = _slot_by_tree(state, n_rounds, item) * state.layout.max_nodes, 0, 0
    while index >= 0:
        n_nodes += 1
        n_values += i64(state.nodes[index].is_split == 0 and state.nodes[index].one_class == 0)
        index = _next_depth_first(state.nodes, index)
    counts[0, item + 1], counts[1, item + 1] = n_nodes, n_values


@portable
def store_tree(item: int, state: GrowerState, n_rounds: int, finished: FinishedTrees) -> None:
    """Copy one grown tree into `finished`, with its nodes numbered depth first."""
    layout, nodes, stored = state.layout, state.nodes, finished.nodes
    index = _slot_by_tree(state, n_rounds, item) * layout.max_nodes
    place = finished.node_start[item]
    leaf, n_values = (place + item) >> 1, 0
    while index >= 0:
        node, at = nodes[index], index * layout.width
        node.place = place
        if node.parent >= 0:  # the right child comes last, so its distance stays
            stored[nodes[node.parent].place, LINK] = place - nodes[node.parent].place
        if node.is_split:
            stored[place, TEST], finished.gain[place] = node.test, node.gain
        else:
            finished.gain[place], finished.leaf_weight[leaf] = node.impurity, node.weight
            finished.leaf_rows[leaf] = node.end - node.start
            leaf += 1
            if node.one_class:
                stored[place, TEST], stored[place, LINK] = CLASS_LEAF, i64(state.outputs[index])
            else:
                stored[place, TEST], stored[place, LINK] = VALUE_LEAF, n_values
                row = finished.value_start[item] + n_values
                weight = weight_at(layout, state.sums, at)
                for channel in range(layout.n_channels):
                    share = f64(state.sums[at + channel]) / f64(weight)
                    finished.values[row, channel] = (
                        share if layout.has_classes else state.outputs[index]
                    )
                n_values += 1
        place += 1
        index = _next_depth_first(nodes, index)


@portable
def enforce_monotonic(number: int, state: GrowerState, round_: int) -> None:
    """Make a tree monotonic again after its leaves were set by quantiles.

    Leaves are clipped as growth would have clipped them: at the middle of each split.
    """
    nodes, outputs, tree_slot = state.nodes, state.outputs, tree_slot_of(state, round_, number)
    root, lane = tree_slot * state.layout.max_nodes, state.trees[number].lane
    for index in range(
        root + state.n_nodes[tree_slot] - 1, root - 1, -1
    ):  # children come after parents
        if nodes[index].is_split:
            left = nodes[index].child
            share = nodes[left].weight / nodes[index].weight
            outputs[index] = mul(share, outputs[left]) + mul(1.0 - share, outputs[left + 1])
    nodes[root].lower, nodes[root].upper = -UNBOUNDED, UNBOUNDED
    index = root
    while index >= 0:
        node = nodes[index]
        if node.is_split:
            left, direction = node.child, state.directions[lane, feature_of(i64(node.test))]
            middle = clipped(mul(outputs[left] + outputs[left + 1], 0.5), node.lower, node.upper)
            bound_children(nodes, node, direction, middle)
        outputs[index] = clipped(outputs[index], node.lower, node.upper)
        index = _next_depth_first(nodes, index)
