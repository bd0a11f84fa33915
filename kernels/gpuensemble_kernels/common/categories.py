"""The order in which one tree sees the levels of a category feature."""

from gpuensemble_kernels.common.arithmetic import mul
from gpuensemble_kernels.common.compile import Array, Record, f64, i64, portable, u64
from gpuensemble_kernels.common.keys import CATEGORY_CHANNEL, LEVEL_ORDER, below, derive
from gpuensemble_kernels.common.records import MISSING, Channels

_PRIOR_ROWS = 10.0  # a level's mean is pulled towards the tree's by this many average rows


@portable
def ordering_channel(statistics: Channels, tree: Record, feature: int) -> int:
    """The class or output by whose mean a tree orders a feature's levels."""
    if statistics.has_classes and statistics.n_channels == 2:
        return 1
    return below(derive(derive(tree.key, CATEGORY_CHANNEL), feature), statistics.n_channels)


@portable
def level_score(
    tree: Record, feature: int, level: int, total: int, weight: int, tree_total: int, n_rows: int
) -> float:
    """What levels are sorted by: a smoothed mean, or chance if the tree draws its splits."""
    if tree.random_splits:
        return f64(below(derive(derive(derive(tree.key, LEVEL_ORDER), feature), level), 1 << 52))
    prior_share = _PRIOR_ROWS / f64(n_rows)
    smoothed_weight = f64(weight) + mul(prior_share, f64(tree.total_weight))
    return (f64(total) + mul(prior_share, f64(tree_total))) / smoothed_weight


@portable
def rank_of(level: int, n_levels: int, weights: Array, scores: Array) -> int:
    """A level's place in the order of scores. One that the tree never saw is missing."""
    if level >= n_levels or weights[level] == 0:
        return MISSING
    rank, this_score = 0, scores[level]
    for other in range(n_levels):
        score = scores[u64(other)]
        earlier = (score < this_score) | ((score == this_score) & (other < level))
        rank += i64(earlier & (weights[u64(other)] > 0))
    return rank
