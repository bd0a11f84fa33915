"""What one row adds to a forest tree's sums. `count` is how often the tree drew the row."""

from gpuensemble_kernels.common.arithmetic import choose
from gpuensemble_kernels.common.compile import Record, i64, portable
from gpuensemble_kernels.common.records import RowTargets


@portable
def row_weight(statistics: RowTargets, tree: Record, row: int, count: int) -> int:
    if tree.weight_row < 0:
        return i64(count)
    return i64(count) * statistics.weights[tree.weight_row, row]


@portable
def row_channel(
    statistics: RowTargets, tree: Record, output: int, row: int, count: int, weight: int
) -> tuple[int, int]:
    """The channel that a row adds to for one output, and the amount."""
    if statistics.has_classes:
        return i64(statistics.labels[output, row]), weight
    return i64(output), i64(count) * statistics.sums[tree.lane, output, row]


@portable
def same_target(statistics: RowTargets, row: int, other: int) -> bool:
    for output in range(statistics.n_outputs):
        if statistics.has_classes:
            if statistics.labels[output, row] != statistics.labels[output, other]:
                return False
        elif statistics.targets[output, row] != statistics.targets[output, other]:
            return False
    return True


@portable
def amount_in_channel(
    statistics: RowTargets, tree: Record, channel: int, row: int, count: int, weight: int
) -> int:
    """What a row adds to one channel, over all outputs."""
    total = 0
    for output in range(statistics.n_outputs):
        found, amount = row_channel(statistics, tree, output, row, count, weight)
        total += choose(found == channel, amount, 0)
    return total
