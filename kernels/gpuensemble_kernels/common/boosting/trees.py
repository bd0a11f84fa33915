"""Using grown trees: the leaves that rows reach, and the trees in their stored form."""

from gpuensemble_kernels.common.arithmetic import mul
from gpuensemble_kernels.common.boosting.branching import plot_of
from gpuensemble_kernels.common.boosting.cuts import clipped, weight_at
from gpuensemble_kernels.common.boosting.records import HESSIAN, Grove, Harvest, RowPass
from gpuensemble_kernels.common.compile import Array, f64, i64, portable, u64
from gpuensemble_kernels.common.gain import UNBOUNDED, child_bounds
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
def _plot(state: tuple[Table, Grove], ledger: Array, round_: int, tree: int) -> int:
    return plot_of(state[1], round_, tree)


@portable
def reach_leaves(
    which: int, state: tuple[Table, Grove], plot: int, tree: int, row: int
) -> tuple[int, int, int, int]:
    table, grove = state
    if which == ALL_ROWS or grove.pairs[tree, row, HESSIAN] == 0:
        index = plot * grove.layout.room
        while grove.buds[u64(index)].splits:
            bud = grove.buds[u64(index)]
            code = code_seen_by(table, grove.ranks[plot], feature_of(i64(bud.test)), row)
            index = bud.child + 1 - i64(goes_left(bud.test, code))
        grove.reached[tree, row] = index
    return 0, 0, 0, 0


REACH_LEAVES = RowPass(_plot, reach_leaves, 12)


@portable
def _next_depth_first(buds: Array, index: int) -> int:
    """-1 after the last."""
    if buds[index].splits:
        return i64(buds[index].child)
    while buds[index].parent >= 0 and buds[buds[index].parent].child != index:
        index = i64(buds[index].parent)
    return index + 1 if buds[index].parent >= 0 else -1


@portable
def _plot_by_tree(grove: Grove, n_rounds: int, item: int) -> int:
    """A harvest keeps each tree's rounds together."""
    return plot_of(grove, item % n_rounds, item // n_rounds)


@portable
def count_nodes(item: int, grove: Grove, n_rounds: int, counts: Array) -> None:
    """Set counts[:, item + 1] to a tree's numbers of nodes and of rows of values."""
    index, n_nodes, n_values = _plot_by_tree(grove, n_rounds, item) * grove.layout.room, 0, 0
    while index >= 0:
        n_nodes += 1
        n_values += i64(grove.buds[index].splits == 0 and grove.buds[index].one_class == 0)
        index = _next_depth_first(grove.buds, index)
    counts[0, item + 1], counts[1, item + 1] = n_nodes, n_values


@portable
def store_tree(item: int, grove: Grove, n_rounds: int, harvest: Harvest) -> None:
    layout, buds, nodes = grove.layout, grove.buds, harvest.nodes
    index, place = _plot_by_tree(grove, n_rounds, item) * layout.room, harvest.node_start[item]
    leaf, n_values = (place + item) >> 1, 0
    while index >= 0:
        bud, at = buds[index], index * layout.width
        bud.place = place
        if bud.parent >= 0:  # the right child comes last, so its distance stays
            nodes[buds[bud.parent].place, LINK] = place - buds[bud.parent].place
        if bud.splits:
            nodes[place, TEST], harvest.gain[place] = bud.test, bud.gain
        else:
            harvest.gain[place], harvest.leaf_weight[leaf] = bud.impurity, bud.weight
            harvest.leaf_rows[leaf] = bud.end - bud.start
            leaf += 1
            if bud.one_class:
                nodes[place, TEST], nodes[place, LINK] = CLASS_LEAF, i64(grove.outputs[index])
            else:
                nodes[place, TEST], nodes[place, LINK] = VALUE_LEAF, n_values
                row = harvest.value_start[item] + n_values
                weight = weight_at(layout, grove.sums, at)
                for channel in range(layout.n_channels):
                    share = f64(grove.sums[at + channel]) / f64(weight)
                    harvest.values[row, channel] = (
                        share if layout.classifies else grove.outputs[index]
                    )
                n_values += 1
        place += 1
        index = _next_depth_first(buds, index)


@portable
def restore_monotony(number: int, grove: Grove, round_: int) -> None:
    """Clip leaves that were set after growth, as growth would have: at the middle of each split."""
    buds, outputs, plot = grove.buds, grove.outputs, plot_of(grove, round_, number)
    root, lane = plot * grove.layout.room, grove.trees[number].lane
    for index in range(root + grove.n_buds[plot] - 1, root - 1, -1):  # children come after parents
        if buds[index].splits:
            left = buds[index].child
            share = buds[left].weight / buds[index].weight
            outputs[index] = mul(share, outputs[left]) + mul(1.0 - share, outputs[left + 1])
    buds[root].lower, buds[root].upper = -UNBOUNDED, UNBOUNDED
    index = root
    while index >= 0:
        bud = buds[index]
        if bud.splits:
            left, direction = bud.child, grove.directions[lane, feature_of(i64(bud.test))]
            middle = clipped(mul(outputs[left] + outputs[left + 1], 0.5), bud.lower, bud.upper)
            for side in range(2):
                own = buds[left + side]
                own.lower, own.upper = child_bounds(
                    direction, side == 0, bud.lower, bud.upper, middle
                )
        outputs[index] = clipped(outputs[index], bud.lower, bud.upper)
        index = _next_depth_first(buds, index)
