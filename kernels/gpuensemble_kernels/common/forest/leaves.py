"""A forest leaf's values and impurity, from its integer sums."""

from gpuensemble_kernels.common.arithmetic import SUM_BITS, log, mul
from gpuensemble_kernels.common.compile import Array, Record, f64, i64, portable
from gpuensemble_kernels.common.gain import in_user_units, log_likelihood
from gpuensemble_kernels.common.records import ENTROPY, POISSON, SQUARED, Channels, RowTargets


@portable
def is_class_leaf(statistics: RowTargets, tree: Record, pure: bool) -> bool:
    """Whether a leaf is just a class, and needs no row of values."""
    return pure and statistics.has_classes and statistics.n_outputs == 1 and tree.monotonic == 0


@portable
def _moment_scale(statistics: Channels, tree: Record) -> float:
    """A factor that keeps the sum of a tree's moments inside int64."""
    largest_target = 2.0**SUM_BITS / f64(tree.total_weight)
    growth = largest_target if tree.criterion == SQUARED else 64.0  # the latter bounds |log|
    return 1.0 / mul(growth, f64(statistics.n_outputs))


@portable
def row_moment(statistics: RowTargets, tree: Record, row: int, weight: int) -> int:
    """A row's weighted y² or y log y, which regression needs for a leaf's impurity."""
    moment = 0.0
    for output in range(statistics.n_outputs):
        centred = statistics.targets[output, row] - statistics.centres[tree.lane, output]
        target = centred / tree.target_unit
        if tree.criterion == SQUARED:
            moment += mul(target, target)
        elif target > 1e-20:
            moment += mul(target, log(target))
    return i64(mul(mul(moment, _moment_scale(statistics, tree)), f64(weight)))


@portable
def leaf_impurity(
    statistics: Channels, tree: Record, sums: Array, weight: int, moment: int
) -> float:
    """The impurity of a leaf that is not pure, times its share of the tree's weight."""
    fitted = 0.0
    for channel in range(statistics.n_channels):
        if tree.criterion in (ENTROPY, POISSON):
            fitted += log_likelihood(sums[channel], weight)
        else:
            fitted += mul(f64(sums[channel]), f64(sums[channel]) / f64(weight))
    if not statistics.has_classes:
        perfect = f64(moment) / _moment_scale(statistics, tree)
    elif tree.criterion == SQUARED:
        perfect = mul(f64(weight), f64(statistics.n_outputs))
    else:
        perfect = 0.0
    return in_user_units(tree, statistics.n_outputs, perfect - fitted)


@portable
def write_values(
    statistics: RowTargets,
    tree: Record,
    leaf: Record,
    pure_row: int,
    sums: Array,
    weight: int,
    values: Array,
) -> None:
    """Fill a leaf's row of values. `pure_row` is any of its rows if it is pure, else -1."""
    for channel in range(statistics.n_channels):
        mean = f64(sums[channel]) / f64(weight)
        if statistics.has_classes:
            values[channel] = mean
        elif pure_row >= 0 and tree.monotonic == 0:
            values[channel] = statistics.targets[channel, pure_row] + 0.0  # -0.0 equals 0.0
        else:
            mean = min(max(mean, leaf.lower), leaf.upper)
            values[channel] = statistics.centres[tree.lane, channel] + mul(mean, tree.target_unit)
    if statistics.has_classes and tree.monotonic != 0 and statistics.n_channels == 2:
        values[1] = min(max(values[1], leaf.lower), leaf.upper)
        values[0] = 1.0 - values[1]
