"""Making the nodes of a round's trees."""

import math

from gpuensemble_kernels.common.arithmetic import mul, nearest
from gpuensemble_kernels.common.boosting.cuts import (
    clipped,
    column_of,
    left_word,
    newton_of,
    packed_choice,
    weight_at,
)
from gpuensemble_kernels.common.boosting.records import GRADIENT, HESSIAN, Grove
from gpuensemble_kernels.common.categories import level_score, ordering_channel
from gpuensemble_kernels.common.compile import Array, Record, f64, i64, portable, u64
from gpuensemble_kernels.common.gain import child_bounds, cut_gain, is_too_light, log_likelihood
from gpuensemble_kernels.common.keys import derive
from gpuensemble_kernels.common.leaves import leaf_impurity
from gpuensemble_kernels.common.nodes import may_split
from gpuensemble_kernels.common.records import MISSING, SQUARED

_PRODUCT_ERROR = 2.0**-48


@portable
def plot_of(grove: Grove, round_: int, tree: int) -> int:
    return round_ * len(grove.trees) + tree


@portable
def _start_bud(bud: Record, key: int, tree: int, parent: int, depth: int) -> None:
    bud.key, bud.tree, bud.parent, bud.depth = key, tree, parent, depth
    bud.child, bud.splits, bud.one_class, bud.histogram = -1, 0, 0, -1


@portable
def plant_root(grove: Grove, round_: int, number: int, n_rows: int) -> int:
    """Start a tree with the key that a forest's member of the same number would have."""
    tree, plot = grove.trees[number], plot_of(grove, round_, number)
    tree.key = derive(derive(tree.seed, tree.member) >> u64(32), 0)
    tree.member += tree.member_step
    grove.n_buds[plot], index = 1, plot * grove.layout.room
    root = grove.buds[index]
    _start_bud(root, tree.key, number, -1, 0)
    root.start, root.end = 0, n_rows
    return index


@portable
def _evaluate(grove: Grove, tree: Record, index: int) -> None:
    """From a bud's sums and bounds, all that it needs as a leaf."""
    layout, bud, at = grove.layout, grove.buds[index], i64(index) * grove.layout.width
    weight = weight_at(layout, grove.sums, at)
    bud.weight, bud.value, bud.impurity = mul(f64(weight), tree.weight_unit), 0.0, 0.0
    if not layout.classifies:
        if weight:
            best = f64(grove.sums[at + GRADIENT]) / (f64(weight) + tree.l2_in_units)
            bud.value = clipped(best, bud.lower, bud.upper)
        grove.outputs[index] = tree.centre + mul(bud.value, tree.target_unit)
        return
    winner, largest_share = 0, 0.0
    for channel in range(layout.n_channels):
        share = f64(grove.sums[at + channel]) / f64(weight)
        if share > largest_share:
            winner, largest_share = channel, share
    grove.outputs[index], bud.one_class = winner, grove.sums[at + winner] == weight
    if not bud.one_class:
        bud.impurity = leaf_impurity(layout, tree, grove.sums[at:], weight, 0)


@portable
def open_root(grove: Grove, index: int) -> None:
    """Once the root has its sums, put the tree's limits in this round's units."""
    layout, root, at = grove.layout, grove.buds[index], i64(index) * grove.layout.width
    tree = grove.trees[root.tree]
    tree.total_weight = weight_at(layout, grove.sums, at)
    limited = grove.sums[at + layout.weight_word] if layout.weight_word else tree.total_weight
    tree.min_leaf_weight = max(1, i64(math.ceil(mul(tree.leaf_fraction, f64(limited)))))
    tree.l2_in_units = tree.l2 / tree.weight_unit
    tree.min_hessian_in_units = max(1.0, tree.min_hessian / tree.weight_unit)
    tree.gain_share = 1.0 / (tree.bag_weight if tree.bag_weight else f64(tree.total_weight))
    root.upper = tree.max_step / tree.target_unit
    root.lower = -root.upper
    _evaluate(grove, tree, index)


@portable
def score_level(grove: Grove, root: int, feature: int, level: int, sums: Array, at: int) -> float:
    """What a category's levels are ordered by, given the level's sum at sums[at]."""
    layout, bud = grove.layout, grove.buds[root]
    tree = grove.trees[bud.tree]
    word = ordering_channel(layout, tree, feature) if layout.classifies else GRADIENT
    total, weight = grove.sums[root * layout.width + word], weight_at(layout, sums, at)
    n_rows = nearest(mul(f64(bud.end - bud.start), tree.mean_copies))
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
def is_searched(grove: Grove, index: int) -> bool:
    bud = grove.buds[index]
    return may_split(grove.trees[bud.tree], bud.end - bud.start, bud.depth) and not bud.one_class


@portable
def copies_in(grove: Grove, index: int, rows: Array, first: int, end: int, step: int) -> int:
    """How many copies a range of a node's rows stand for. Its tree must have `most_copies` > 1."""
    weight_row, n_copies = grove.trees[grove.buds[index].tree].weight_row, 0
    for position in range(first, end, step):
        n_copies += grove.weights[weight_row, rows[u64(position)]]
    return n_copies


@portable
def stands_out(grove: Grove, index: int, row: int, n_copies: int) -> bool:
    """Whether a row's gradient over its Hessian differs from the node's by more than rounding.

    The node's sums hold `n_copies` roundings. A row that stands out also does so among fewer.
    """
    bud, at = grove.buds[index], i64(index) * grove.layout.width
    total = f64(grove.sums[at + HESSIAN])
    mean = f64(grove.sums[at + GRADIENT]) / total
    tree = grove.trees[bud.tree]
    first, second = grove.pairs[bud.tree, row, HESSIAN], grove.pairs[bud.tree, row, GRADIENT]
    if tree.most_copies > 1:
        copies = grove.weights[tree.weight_row, row]
        first, second = first // copies, second // copies
    hessian, gradient = f64(first), f64(second)
    roundings = 1.0 + mul(f64(n_copies), hessian / total)
    # AdaBoost's gradients are made from its integer weights, so those have no error of their own.
    by_hessian = abs(mean) if tree.bag_weight else 0.0
    slack = mul(1.0 + by_hessian, roundings) + mul(abs(gradient), _PRODUCT_ERROR)
    return abs(gradient - mul(mean, hessian)) > slack


@portable
def worthwhile_gain(grove: Grove, index: int, score: float) -> float:
    """The gain of a node's best cut, or -1 if the node should stay a leaf.

    A cut that gains nothing may open the way to one that does, unless a bound is the reason.
    """
    layout, tree = grove.layout, grove.trees[grove.buds[index].tree]
    at = i64(index) * layout.width
    if layout.classifies:
        weight, unsplit = weight_at(layout, grove.sums, at), 0.0
        for channel in range(layout.n_channels if tree.criterion != SQUARED else 0):
            unsplit += log_likelihood(grove.sums[at + channel], weight)
        gain = cut_gain(tree, 1, score, weight, unsplit)
    else:
        node = newton_of(grove, index)
        if is_too_light(tree, node.hessian):
            return -1.0
        if score == 0.0 and node.value != f64(node.gradient) / (f64(node.hessian) + node.l2):
            return -1.0
        gain = mul(mul(mul(score, tree.gain_share), tree.target_unit), tree.target_unit)
    return -1.0 if gain < tree.min_gain else gain


@portable
def record_cut(
    grove: Grove, index: int, child: int, pool: Array, feature: int, choice: int, gain: float
) -> None:
    """Give a node its cut, and children that have all but their rows."""
    layout, bud, width = grove.layout, grove.buds[index], grove.layout.width
    tree, column = grove.trees[bud.tree], column_of(grove, bud.histogram, feature)
    total = weight_at(layout, grove.sums, i64(index) * width)
    bud.test = packed_choice(layout, feature, pool, column, choice, total)
    bud.child, bud.gain = child, gain
    for word in range(width):
        left = left_word(layout, pool, column, choice, word)
        grove.sums[child * width + word] = left
        grove.sums[(child + 1) * width + word] = grove.sums[i64(index) * width + word] - left
    for side in range(2):
        own = grove.buds[child + side]
        _start_bud(own, derive(bud.key, side), bud.tree, index, bud.depth + 1)
        own.lower, own.upper = bud.lower, bud.upper
        _evaluate(grove, tree, child + side)
    direction = grove.directions[tree.lane, feature]
    middle = mul(grove.buds[child].value + grove.buds[child + 1].value, 0.5)
    for side in range(2):
        own = grove.buds[child + side]
        own.lower, own.upper = child_bounds(direction, side == 0, bud.lower, bud.upper, middle)


@portable
def divide_rows(grove: Grove, index: int, n_left: int) -> tuple[int, int]:
    """Make the split final. Returns the child with fewer rows, and the other."""
    bud = grove.buds[index]
    child = i64(bud.child)
    left, right = grove.buds[child], grove.buds[child + 1]
    left.start, left.end, right.end = bud.start, bud.start + n_left, bud.end
    right.start, bud.splits = left.end, 1
    left_is_larger = i64(2 * n_left > bud.end - bud.start)
    return child + left_is_larger, child + 1 - left_is_larger
