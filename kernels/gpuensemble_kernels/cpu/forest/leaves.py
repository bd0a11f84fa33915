"""Filling in a grown tree's leaves."""

from gpuensemble_kernels.common.arithmetic import mul
from gpuensemble_kernels.common.compile import Array, f64, i64, u64
from gpuensemble_kernels.common.forest.leaves import leaf_impurity, row_moment, write_values
from gpuensemble_kernels.common.forest.rows import row_channel, row_weight
from gpuensemble_kernels.common.nodes import LINK, TEST, VALUE_LEAF
from gpuensemble_kernels.common.records import RowTargets
from gpuensemble_kernels.cpu.compile import kernel
from gpuensemble_kernels.cpu.forest.grow import is_pure, rows_of
from gpuensemble_kernels.cpu.forest.records import NO_GPAIR, TreeBuffer, Workspace
from gpuensemble_kernels.cpu.forest.split import count_bits_of
from gpuensemble_kernels.cpu.intrinsics import assume_no_overlap


@kernel
def finish_leaves(
    statistics: RowTargets,
    trees: Array,
    counts: Array,
    work: Workspace,
    buffer: TreeBuffer,
    leaf_weight: Array,
    leaf_rows: Array,
    values: Array,
) -> None:
    """Write each leaf's weight, row count, impurity and values."""
    assume_no_overlap()
    tree, sums = trees[0], work.totals
    count_bits = count_bits_of(tree)
    for number in range(len(leaf_weight)):
        leaf = buffer.leaves[number]
        index, total_weight, moment = leaf.link_from, 0, 0
        rows, gpairs = rows_of(leaf, work, leaf.depth)
        if leaf.gpair_kind == NO_GPAIR:
            total_weight = len(rows)
        else:
            for i in range(u64(len(rows))):
                total_weight += gpairs[i, 0] >> count_bits
        leaf_weight[number], leaf_rows[number] = mul(f64(total_weight), tree.weight_unit), len(rows)
        buffer.gain[index] = 0.0
        if buffer.nodes[index, TEST] != VALUE_LEAF:
            continue
        pure = is_pure(statistics, work, leaf, rows, gpairs)
        for channel in range(statistics.n_channels):
            sums[channel] = 0
        for row in rows:
            weight = row_weight(statistics, tree, row, counts[row])
            for output in range(statistics.n_outputs):
                channel, amount = row_channel(statistics, tree, output, row, counts[row], weight)
                sums[channel] += amount
            if not (pure or statistics.has_classes):
                moment += row_moment(statistics, tree, row, weight)
        if not pure:
            buffer.gain[index] = leaf_impurity(statistics, tree, sums, total_weight, moment)
        pure_row, leaf_values = i64(rows[0]) if pure else -1, values[buffer.nodes[index, LINK]]
        write_values(statistics, tree, leaf, pure_row, sums, total_weight, leaf_values)
