"""The gain of a split. Callers add channels in ascending order; an empty one adds nothing."""

import math

from gpuensemble_kernels.common.arithmetic import LN2, log, mul
from gpuensemble_kernels.common.compile import Key, Record, f64, i64, portable, u64
from gpuensemble_kernels.common.keys import RANDOM_SPLIT, below, derive, last_at_most
from gpuensemble_kernels.common.records import ENTROPY, POISSON, SQUARED, Table

NO_SPLIT = -math.inf
UNBOUNDED = math.inf


@portable
def log_likelihood(total: int, weight: int) -> float:
    """One channel's part of a node's multinomial or Poisson log-likelihood."""
    return mul(f64(total), log(f64(total) / f64(weight))) if total > 0 else 0.0


@portable
def squared_contrast(left: int, right: int, left_weight: int, right_weight: int) -> float:
    """The squared difference of the sides' means, times the square of both weights.

    Unlike a sum of G²/H it does not cancel when the means are large and close.
    """
    contrast = mul(f64(left), f64(right_weight)) - mul(f64(right), f64(left_weight))
    return mul(contrast, contrast)


@portable
def channel_term(
    criterion: int, left: int, right: int, left_weight: int, right_weight: int
) -> float:
    """One channel's part of a split's score."""
    if criterion == SQUARED:
        return squared_contrast(left, right, left_weight, right_weight)
    if criterion == POISSON and (left <= 0 or right <= 0):
        return NO_SPLIT
    return log_likelihood(left, left_weight) + log_likelihood(right, right_weight)


@portable
def split_score(criterion: int, terms: float, left_weight: int, right_weight: int) -> float:
    """The score that orders one node's splits, from the sum of their `channel_term`s."""
    return terms / mul(f64(left_weight), f64(right_weight)) if criterion == SQUARED else terms


@portable
def in_user_units(tree: Record, n_outputs: int, impurity: float) -> float:
    """A weighted impurity in fixed point, as a share of the tree's, on scikit-learn's scale."""
    share = max(impurity, 0.0) / mul(f64(tree.total_weight), f64(n_outputs))
    if tree.criterion == ENTROPY:
        return share / LN2
    share = mul(share, tree.target_unit)
    return mul(share, tree.target_unit) if tree.criterion == SQUARED else share


@portable
def is_too_light(tree: Record, weight: int) -> bool:
    """Whether a node has too small a share of its tree's weight to be split."""
    return f64(weight) < mul(tree.min_split_share, f64(tree.total_weight))


@portable
def split_gain(tree: Record, n_outputs: int, score: float, weight: int, unsplit: float) -> float:
    """The decrease in impurity for a split's score, or -1 if the node is too light.

    `unsplit` is the node's own log-likelihood, which squared error does not use.
    """
    if is_too_light(tree, weight):
        return -1.0
    decrease = score / f64(weight) if tree.criterion == SQUARED else score - unsplit
    return in_user_units(tree, n_outputs, decrease)


@portable
def sides_allowed(
    tree: Record, left_weight: int, right_weight: int, left_rows: int, right_rows: int
) -> bool:
    """Whether both children have enough weight and rows.

    Row counts are read only if the tree limits them. `min_leaf_weight` is at least 1.
    """
    if min(left_weight, right_weight) < tree.min_leaf_weight:
        return False
    return tree.min_leaf_rows == 1 or min(left_rows, right_rows) >= tree.min_leaf_rows


@portable
def monotonic_middle(
    direction: int, node: Record, left: int, right: int, left_weight: int, right_weight: int
) -> float:
    """The value that will bound both children, or NaN if their means break the constraint."""
    left_mean, right_mean = f64(left) / f64(left_weight), f64(right) / f64(right_weight)
    low, high = (left_mean, right_mean) if direction > 0 else (right_mean, left_mean)
    return mul(low + high, 0.5) if node.lower <= low <= high <= node.upper else math.nan


@portable
def child_bounds(
    direction: int, is_left: bool, lower: float, upper: float, middle: float
) -> tuple[float, float]:
    """The bounds on a child's value, under the feature's monotonic constraint."""
    if direction == 0:
        return lower, upper
    return (lower, middle) if is_left == (direction > 0) else (middle, upper)


@portable
def middle_bin(occupied: int, next_occupied: int) -> int:
    """The last bin to go left: a split in a run of empty bins goes to its middle."""
    return (i64(occupied) + i64(next_occupied)) >> 1


@portable
def random_place(table: Table, node_key: Key, feature: int, lowest: int, highest: int) -> int:
    """A value drawn evenly between two bins, on the scale of `bin_places`."""
    start, places = table.edge_start[u64(feature)], table.bin_places
    low, high = places[u64(start + lowest)], places[u64(start + highest)]
    return low + below(derive(derive(node_key, RANDOM_SPLIT), feature), high - low)


@portable
def random_bin(table: Table, node_key: Key, feature: int, lowest: int, highest: int) -> int:
    """The last bin to go left, in [lowest, highest)."""
    start = table.edge_start[u64(feature)]
    place = random_place(table, node_key, feature, lowest, highest)
    # Searching all the feature's bins takes a number of steps that the CPU can predict.
    return last_at_most(table.bin_places, start, i64(table.n_bins[u64(feature)]), place) - start
