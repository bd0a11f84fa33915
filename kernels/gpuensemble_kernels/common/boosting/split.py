"""Scoring the candidate splits of a boosted tree's node, from its cumulative histogram.

A candidate is one integer, called a choice: twice the last bin to go left, plus 1 if missing values
go left too.
"""

from typing import NamedTuple

from gpuensemble_kernels.common.arithmetic import mul
from gpuensemble_kernels.common.boosting.records import HESSIAN, NEG_GRADIENT, GrowerState, Layout
from gpuensemble_kernels.common.compile import Array, f64, i64, portable, u64
from gpuensemble_kernels.common.gain import (
    NO_SPLIT,
    channel_term,
    middle_bin,
    sides_allowed,
    split_score,
)
from gpuensemble_kernels.common.keys import RANDOM_SPLIT, below, derive
from gpuensemble_kernels.common.nodes import pack_test
from gpuensemble_kernels.common.records import LAST_BIN


class FeatureBins(NamedTuple):
    """Where one feature's bins lie in the pool of histograms."""

    first: int  # index of the first word of bin 0
    missing: int  # and of the bin of missing values
    n_bins: int  # without that bin


class GradientSums(NamedTuple):
    """What the second-order gain needs to know of a node, in fixed point."""

    hessian: int  # sum over its rows
    gradient: int  # sum of their negative gradients
    l1: float  # the penalty on a value's size
    l2: float  # λ, that on its square
    min_hessian: float  # of each child
    value: float  # what the node would predict as a leaf
    lower: float  # bound on its children's values, from constraints and the largest step
    upper: float  # likewise


class SplitContext(NamedTuple):
    """What all candidate splits of one node on one feature share, read once."""

    at: int  # the node's first word in `sums`
    weight: int  # of the node, or its Hessian
    limited_weight: int  # to which `min_leaf_weight` applies
    n_rows: int  # if they are counted
    min_leaf_weight: int  # of each child
    min_leaf_rows: int  # likewise
    criterion: int  # SQUARED or ENTROPY, for classes
    direction: int  # the feature's monotonic constraint: -1, 0 or 1
    newton: GradientSums  # unless it has classes


@portable
def bins_of(state: GrowerState, histogram: int, feature: int) -> FeatureBins:
    start, end = state.cell_start[u64(feature)], state.cell_start[u64(feature + 1)]
    base, width = i64(histogram) * state.layout.n_cells, state.layout.width
    return FeatureBins((base + start + 1) * width, (base + end - 1) * width, end - start - 2)


@portable
def weight_at(layout: Layout, sums: Array, at: int) -> int:
    """The weight, or Hessian, of the sum that starts at sums[at]."""
    weight = 0
    for channel in range(layout.n_channels):
        weight += sums[u64(at + channel)]
    return weight


@portable
def left_word(layout: Layout, pool: Array, column: FeatureBins, choice: int, word: int) -> int:
    """One word of the sum over the rows that a candidate split sends left."""
    present = pool[u64(column.first + (choice >> 1) * layout.width + word)]
    return present + (choice & 1) * pool[u64(column.missing + word)]


@portable
def left_weight(layout: Layout, pool: Array, column: FeatureBins, choice: int) -> int:
    """The weight, or Hessian, that a candidate split sends left."""
    weight = 0
    for channel in range(layout.n_channels):
        weight += left_word(layout, pool, column, choice, channel)
    return weight


@portable
def _first_bin_reaching(layout: Layout, pool: Array, column: FeatureBins, weight: int) -> int:
    """The first bin up to which the node has this much weight; the last bin if none does."""
    low, high = i64(0), i64(column.n_bins - 1)
    while low < high:
        middle = (low + high) >> 1
        if left_weight(layout, pool, column, 2 * middle) >= weight:
            high = middle
        else:
            low = middle + 1
    return low


@portable
def drawn_bin(key: int, feature: int, lowest: int, highest: int) -> int:
    """For random splits: the last bin to go left, drawn evenly between a node's extremes."""
    return lowest + below(derive(derive(key, RANDOM_SPLIT), feature), max(highest - lowest, 1))


@portable
def drawn_choice(layout: Layout, key: int, feature: int, pool: Array, column: FeatureBins) -> int:
    """The choice that splits as `drawn_bin` does, with missing values going right."""
    total = left_weight(layout, pool, column, 2 * (column.n_bins - 1))
    lowest = _first_bin_reaching(layout, pool, column, 1)
    drawn = drawn_bin(key, feature, lowest, _first_bin_reaching(layout, pool, column, total))
    weight = left_weight(layout, pool, column, 2 * drawn)
    return 2 * _first_bin_reaching(layout, pool, column, weight)  # which is not empty


@portable
def gradient_sums_of(state: GrowerState, index: int) -> GradientSums:
    node, at = state.nodes[index], i64(index) * state.layout.width
    tree = state.trees[node.tree]
    hessian, gradient = state.sums[at + HESSIAN], state.sums[at + NEG_GRADIENT]
    l1, l2, least = tree.l1_in_units, tree.l2_in_units, tree.min_hessian_in_units
    return GradientSums(hessian, gradient, l1, l2, least, node.value, node.lower, node.upper)


@portable
def clipped(value: float, lower: float, upper: float) -> float:
    value = lower if value < lower else value
    return upper if value > upper else value


@portable
def _side(node: GradientSums, has_l1: bool, hessian: int, gradient: int) -> tuple[float, float]:
    """A child's value, and how much better it fits the child's rows than its parent's does."""
    damped = f64(hessian) + node.l2
    absorbed = clipped(f64(gradient), -node.l1, node.l1) if has_l1 else 0.0
    best = (f64(gradient) - absorbed) / damped
    value = clipped(best, node.lower, node.upper)
    moved, wanted = value - node.value, best - node.value
    gain = mul(mul(damped, moved), (wanted + wanted) - moved)
    if has_l1:
        gain += mul(2.0, mul(absorbed, moved) - mul(node.l1, abs(value)))
    return value, gain


@portable
def newton_score(
    node: GradientSums, has_l1: bool, direction: int, hessian: int, gradient: int
) -> float:
    """The second-order gain of a split with these sums on its left, if allowed and not negative.

    It is G²/(H+λ) of the sides less the node's, for values within bounds. Measuring from the node's
    own value keeps it from cancelling. With `has_l1` constant it has no branch, so loops vectorise.
    """
    left, left_gain = _side(node, has_l1, hessian, gradient)
    right, right_gain = _side(node, has_l1, node.hessian - hessian, node.gradient - gradient)
    score = (left_gain + right_gain) - mul(mul(node.l2, node.value), node.value) + 0.0
    if has_l1:
        score += mul(2.0, mul(node.l1, abs(node.value)))
    heavy = f64(min(hessian, node.hessian - hessian)) >= node.min_hessian
    ordered = mul(f64(direction), right - left) >= 0.0
    return score if heavy & ordered & (score >= 0.0) else NO_SPLIT


@portable
def split_context_of(state: GrowerState, layout: Layout, index: int, feature: int) -> SplitContext:
    tree, at = state.trees[state.nodes[index].tree], i64(index) * layout.width
    weight = weight_at(layout, state.sums, at)
    return SplitContext(
        at,
        weight,
        state.sums[u64(at + layout.weight_word)] if layout.weight_word else weight,
        state.sums[u64(at + layout.rows_word)],
        i64(tree.min_leaf_weight),
        i64(tree.min_leaf_rows) if layout.rows_word else 1,
        i64(tree.criterion),
        i64(state.directions[tree.lane, feature]),
        gradient_sums_of(state, index),
    )


@portable
def _within_limits(
    layout: Layout, node: SplitContext, pool: Array, column: FeatureBins, choice: int, weight: int
) -> bool:
    """Whether both sides have enough rows and weight. `weight` is the left side's `left_weight`."""
    if layout.weight_word:
        weight = left_word(layout, pool, column, choice, layout.weight_word)
    rows = left_word(layout, pool, column, choice, layout.rows_word)
    return sides_allowed(node, weight, node.limited_weight - weight, rows, node.n_rows - rows)


@portable
def score_choice(
    layout: Layout, node: SplitContext, sums: Array, pool: Array, column: FeatureBins, choice: int
) -> float:
    """The score of one candidate split, or NO_SPLIT if it is not allowed.

    Classes are scored just as forests score them, so both growers make the same trees.
    """
    here = column.first + (choice >> 1) * layout.width
    if weight_at(layout, pool, here) == weight_at(layout, pool, here - layout.width):
        return NO_SPLIT  # an empty bin
    weight = left_weight(layout, pool, column, choice)
    if not _within_limits(layout, node, pool, column, choice, weight):
        return NO_SPLIT
    if not layout.has_classes:
        gradient = left_word(layout, pool, column, choice, NEG_GRADIENT)
        return newton_score(node.newton, layout.has_l1, node.direction, weight, gradient)
    terms, rest = 0.0, node.weight - weight
    for channel in range(layout.n_channels):
        left = left_word(layout, pool, column, choice, channel)
        right = sums[u64(node.at + channel)] - left
        terms += channel_term(node.criterion, left, right, weight, rest)
    return split_score(node.criterion, terms, weight, rest)


@portable
def packed_choice(
    layout: Layout, feature: int, pool: Array, column: FeatureBins, choice: int, total: int
) -> int:
    """A candidate split as a node's test. `total` is the node's weight."""
    last, weight = choice >> 1, left_weight(layout, pool, column, choice & ~1)
    above = last + 1
    while above < column.n_bins and left_weight(layout, pool, column, 2 * above) == weight:
        above += 1
    last_left = LAST_BIN if above == column.n_bins else middle_bin(last, above)
    has_missing = weight_at(layout, pool, column.missing) > 0
    return pack_test(
        feature, last_left, choice & 1 == 1 if has_missing else weight > total - weight
    )
