"""Creating the nodes of boosted trees: roots, children, their values, and when to stop."""

import math

from gpuensemble_kernels.common.arithmetic import mul, nearest
from gpuensemble_kernels.common.boosting.records import HESSIAN, NEG_GRADIENT, GrowerState
from gpuensemble_kernels.common.boosting.split import (
    bins_of,
    clipped,
    gradient_sums_of,
    left_word,
    packed_choice,
    weight_at,
)
from gpuensemble_kernels.common.categories import level_score, ordering_channel
from gpuensemble_kernels.common.compile import Array, Record, f64, i64, portable, u64
from gpuensemble_kernels.common.forest.leaves import leaf_impurity
from gpuensemble_kernels.common.gain import child_bounds, is_too_light, log_likelihood, split_gain
from gpuensemble_kernels.common.keys import derive
from gpuensemble_kernels.common.nodes import may_split
from gpuensemble_kernels.common.records import MISSING, SQUARED

_PRODUCT_ERROR = 2.0**-48
_LARGEST_SUM = 2.0**63


@portable
def tree_slot_of(state: GrowerState, round_: int, tree: int) -> int:
    """Which of the state's tree slots holds this tree of this round."""
    return round_ * len(state.trees) + tree


@portable
def _start_node(node: Record, key: int, tree: int, parent: int, depth: int) -> None:
    node.key, node.tree, node.parent, node.depth = key, tree, parent, depth
    node.child, node.is_split, node.one_class, node.histogram = -1, 0, 0, -1


@portable
def start_root(state: GrowerState, round_: int, number: int, n_rows: int) -> int:
    """Create a tree's root, and return its index.

    The tree gets the key that a forest's member of the same number would have.
    """
    tree, tree_slot = state.trees[number], tree_slot_of(state, round_, number)
    tree.key = derive(derive(tree.seed, tree.member) >> u64(32), 0)
    tree.member += tree.member_step
    state.n_nodes[tree_slot], index = 1, tree_slot * state.layout.max_nodes
    root = state.nodes[index]
    _start_node(root, tree.key, number, -1, 0)
    root.start, root.end = 0, n_rows
    return index


@portable
def _evaluate(state: GrowerState, tree: Record, index: int) -> None:
    """Set a node's weight, leaf value and impurity, from its sums and bounds."""
    layout, node, at = state.layout, state.nodes[index], i64(index) * state.layout.width
    weight = weight_at(layout, state.sums, at)
    node.weight, node.value, node.impurity = mul(f64(weight), tree.weight_unit), 0.0, 0.0
    if not layout.has_classes:
        if weight:
            gradient, l1 = f64(state.sums[at + NEG_GRADIENT]), tree.l1_in_units
            best = (gradient - clipped(gradient, -l1, l1)) / (f64(weight) + tree.l2_in_units)
            node.value = clipped(best, node.lower, node.upper)
        state.outputs[index] = tree.centre + mul(node.value, tree.target_unit)
        return
    winner, largest_share = 0, 0.0
    for channel in range(layout.n_channels):
        share = f64(state.sums[at + channel]) / f64(weight)
        if share > largest_share:
            winner, largest_share = channel, share
    state.outputs[index], node.one_class = winner, state.sums[at + winner] == weight
    if not node.one_class:
        node.impurity = leaf_impurity(layout, tree, state.sums[at:], weight, 0)


@portable
def set_root_limits(state: GrowerState, index: int) -> None:
    """Convert the tree's limits to this round's fixed point, once the root has its sums."""
    layout, root, at = state.layout, state.nodes[index], i64(index) * state.layout.width
    tree = state.trees[root.tree]
    tree.total_weight = weight_at(layout, state.sums, at)
    limited = state.sums[at + layout.weight_word] if layout.weight_word else tree.total_weight
    tree.min_leaf_weight = max(1, i64(math.ceil(mul(tree.leaf_fraction, f64(limited)))))
    tree.l1_in_units = min(tree.l1 / tree.weight_unit / tree.target_unit, _LARGEST_SUM)
    tree.l2_in_units = tree.l2 / tree.weight_unit
    tree.min_hessian_in_units = max(1.0, tree.min_hessian / tree.weight_unit)
    tree.gain_share = 1.0 / (tree.bag_weight if tree.bag_weight else f64(tree.total_weight))
    root.upper = tree.max_step / tree.target_unit
    root.lower = -root.upper
    _evaluate(state, tree, index)


@portable
def score_level(
    state: GrowerState, root: int, feature: int, level: int, sums: Array, at: int
) -> float:
    """The score by which a category's levels are ordered, given the level's sum at sums[at]."""
    layout, node = state.layout, state.nodes[root]
    tree = state.trees[node.tree]
    word = ordering_channel(layout, tree, feature) if layout.has_classes else NEG_GRADIENT
    total, weight = state.sums[root * layout.width + word], weight_at(layout, sums, at)
    n_rows = nearest(mul(f64(node.end - node.start), tree.mean_copies))
    return level_score(tree, feature, level, sums[at + word], weight, total, n_rows)


@portable
def cell_with_rank(ranks: Array, n_levels: int, rank: int) -> int:
    """Which of a category feature's cells has this rank; the empty one if none does."""
    cell = 0
    for level in range(n_levels):
        if ranks[level] == rank and rank != MISSING:
            cell = level + 1
    return cell


@portable
def is_searched(state: GrowerState, index: int) -> bool:
    """Whether the limits on depth and rows, and its classes, allow the node to be split."""
    node = state.nodes[index]
    return (
        may_split(state.trees[node.tree], node.end - node.start, node.depth) and not node.one_class
    )


@portable
def copies_in(state: GrowerState, index: int, rows: Array, first: int, end: int, step: int) -> int:
    """How many copies a range of a node's rows stand for. Its tree must have `most_copies` > 1."""
    weight_row, n_copies = state.trees[state.nodes[index].tree].weight_row, 0
    for position in range(first, end, step):
        n_copies += state.weights[weight_row, rows[u64(position)]]
    return n_copies


@portable
def row_differs(state: GrowerState, index: int, row: int, n_copies: int) -> bool:
    """Whether a row shows that its node is not pure.

    It does if its gradient over its Hessian differs from the node's by more than rounding. The
    node's sums hold `n_copies` roundings; a row that differs also does so with fewer.
    """
    node, at = state.nodes[index], i64(index) * state.layout.width
    total = f64(state.sums[at + HESSIAN])
    mean = f64(state.sums[at + NEG_GRADIENT]) / total
    tree = state.trees[node.tree]
    first, second = (
        state.gpairs[node.tree, row, HESSIAN],
        state.gpairs[node.tree, row, NEG_GRADIENT],
    )
    if tree.most_copies > 1:
        copies = state.weights[tree.weight_row, row]
        first, second = first // copies, second // copies
    hessian, gradient = f64(first), f64(second)
    roundings = 1.0 + mul(f64(n_copies), hessian / total)
    # AdaBoost's gradients are made from its integer weights, so those have no error of their own.
    by_hessian = abs(mean) if tree.bag_weight else 0.0
    slack = mul(1.0 + by_hessian, roundings) + mul(abs(gradient), _PRODUCT_ERROR)
    return abs(gradient - mul(mean, hessian)) > slack


@portable
def worthwhile_gain(state: GrowerState, index: int, score: float) -> float:
    """The gain of a node's best split, or -1 if the node should stay a leaf.

    A split that gains nothing may open the way to one that does, unless a bound or the L1
    penalty is the reason.
    """
    layout, tree = state.layout, state.trees[state.nodes[index].tree]
    at = i64(index) * layout.width
    if layout.has_classes:
        weight, unsplit = weight_at(layout, state.sums, at), 0.0
        for channel in range(layout.n_channels if tree.criterion != SQUARED else 0):
            unsplit += log_likelihood(state.sums[at + channel], weight)
        gain = split_gain(tree, 1, score, weight, unsplit)
    else:
        node = gradient_sums_of(state, index)
        if is_too_light(tree, node.hessian):
            return -1.0
        if score == 0.0 and node.value != f64(node.gradient) / (f64(node.hessian) + node.l2):
            return -1.0
        gain = mul(mul(mul(score, tree.gain_share), tree.target_unit), tree.target_unit)
    return -1.0 if gain < tree.min_gain else gain


@portable
def record_split(
    state: GrowerState, index: int, child: int, pool: Array, feature: int, choice: int, gain: float
) -> None:
    """Store a node's best split, and create its two children, which have no rows yet."""
    layout, node, width = state.layout, state.nodes[index], state.layout.width
    tree, column = state.trees[node.tree], bins_of(state, node.histogram, feature)
    total = weight_at(layout, state.sums, i64(index) * width)
    node.test = packed_choice(layout, feature, pool, column, choice, total)
    node.child, node.gain = child, gain
    for word in range(width):
        left = left_word(layout, pool, column, choice, word)
        state.sums[child * width + word] = left
        state.sums[(child + 1) * width + word] = state.sums[i64(index) * width + word] - left
    for side in range(2):
        child_node = state.nodes[child + side]
        _start_node(child_node, derive(node.key, side), node.tree, index, node.depth + 1)
        child_node.lower, child_node.upper = node.lower, node.upper
        _evaluate(state, tree, child + side)
    direction = state.directions[tree.lane, feature]
    middle = mul(state.nodes[child].value + state.nodes[child + 1].value, 0.5)
    bound_children(state.nodes, node, direction, middle)


@portable
def bound_children(nodes: Array, node: Record, direction: int, middle: float) -> None:
    """Pass a node's bounds to its children, which meet at `middle` under a monotonic constraint."""
    for side in range(2):
        child = nodes[node.child + side]
        child.lower, child.upper = child_bounds(direction, not side, node.lower, node.upper, middle)


@portable
def divide_rows(state: GrowerState, index: int, n_left: int) -> tuple[int, int]:
    """Give a partitioned node's rows to its children. Returns the smaller, then the larger."""
    node = state.nodes[index]
    child = i64(node.child)
    left, right = state.nodes[child], state.nodes[child + 1]
    left.start, left.end, right.end = node.start, node.start + n_left, node.end
    right.start, node.is_split = left.end, 1
    left_is_larger = i64(2 * n_left > node.end - node.start)
    return child + left_is_larger, child + 1 - left_is_larger
