"""Choosing the split of a forest's node on the CPU."""

from gpuensemble_kernels.common.compile import Array, Record, i64, u64
from gpuensemble_kernels.common.gain import NO_SPLIT, log_likelihood, split_gain
from gpuensemble_kernels.common.keys import FEATURE_ORDER, derive, drawn_feature
from gpuensemble_kernels.common.records import MISSING, SQUARED, RowTargets, Split, Table
from gpuensemble_kernels.cpu.compile import inlined
from gpuensemble_kernels.cpu.forest.channel_split import best_channel_split
from gpuensemble_kernels.cpu.forest.gpair_split import (
    GpairNode,
    best_gpair_split,
    random_gpair_split,
    unbeatable_score,
)
from gpuensemble_kernels.cpu.forest.histogram import (
    fill_histogram,
    gather_codes,
    keep_only_drawn_split,
    sum_channels,
)
from gpuensemble_kernels.cpu.forest.locality import column_of, compact_if_worthwhile
from gpuensemble_kernels.cpu.forest.records import (
    FIRST_CHANNEL,
    LABEL,
    SECOND_CLASS,
    WEIGHT,
    Workspace,
)
from gpuensemble_kernels.cpu.vectors import sum_pairs_up_to

_COUNT_BITS = 32


@inlined
def count_bits_of(tree: Record) -> int:
    """How many low bits of a gpair's weight count rows: none unless they are needed and fit."""
    fits = tree.total_weight < 1 << (63 - _COUNT_BITS)
    return _COUNT_BITS if tree.min_leaf_rows > 1 and fits else 0


@inlined
def allows_gpairs(tree: Record) -> bool:
    """Whether the tree can use the fast search of `gpair_split`."""
    counts_known = tree.min_leaf_rows == 1 or count_bits_of(tree) > 0
    return tree.criterion == SQUARED and tree.monotonic == 0 and counts_known


@inlined
def find_split(
    table: Table,
    statistics: RowTargets,
    tree: Record,
    counts: Array,
    node: Record,
    rows: Array,
    gpairs: Array,
    work: Workspace,
) -> Split:
    """The node's best split.

    Try features in the node's order, a group at a time, until a group holds a valid split. A node
    that is down to two classes changes to that kind of gpair, which its subtree inherits.
    """
    compact_if_worthwhile(table, tree, work, node, rows)
    count_bits, n_features = count_bits_of(tree), i64(tree.n_features)
    n_channels, first, second = 0, 0, 0
    if node.gpair_kind >= LABEL:
        n_channels = sum_channels(statistics, tree, counts, node, count_bits, rows, gpairs, work)
        if node.gpair_kind == LABEL and n_channels == 2 and allows_gpairs(tree):
            node.gpair_kind, later_class = SECOND_CLASS, work.channels[1] - FIRST_CHANNEL
            node.earlier_class, node.later_class = work.channels[0] - FIRST_CHANNEL, later_class
            for i in range(u64(len(rows))):
                gpairs[i, 1] = (gpairs[i, 0] >> count_bits) * (gpairs[i, 1] == later_class)
    uses_gpairs, channels = node.gpair_kind < LABEL, work.channels[:n_channels]
    if uses_gpairs:
        first, second = sum_pairs_up_to(work.codes, gpairs, MISSING)
    gpair = GpairNode(
        first,
        second,
        node.gpair_kind == SECOND_CLASS,
        count_bits,
        tree.min_leaf_weight,
        i64(tree.min_leaf_rows if count_bits else 0),
    )

    best, unbeatable = Split(NO_SPLIT, 0.0, 0.0, 0), unbeatable_score(gpair)
    order, group_end = derive(node.key, FEATURE_ORDER), 0
    for position in range(n_features):
        if position == group_end:
            if best.score != NO_SPLIT:
                break
            group_end += tree.max_features
        feature = drawn_feature(tree, statistics.subspaces, order, position)
        column = column_of(table, work, node, feature)
        if not uses_gpairs:
            gather_codes(column, rows, work.codes)
            if tree.random_splits:
                keep_only_drawn_split(table, node.key, feature, work.codes, len(rows))
            fill_histogram(statistics, tree, counts, node, count_bits, rows, gpairs, work)
            direction = statistics.directions[tree.lane, feature]
            best = best_channel_split(tree, node, feature, direction, channels, work, best)
            continue
        if tree.random_splits:
            score, test = random_gpair_split(
                table, gpair, node.key, feature, column, rows, gpairs, work.codes
            )
        else:
            score, test = best_gpair_split(gpair, feature, column, rows, gpairs, work)
        if score > best.score:
            best = Split(score, 0.0, 0.0, test)
            if len(rows) == 2 or score == unbeatable:  # no later split can do more than tie
                break

    weight, unsplit = first >> count_bits if uses_gpairs else work.totals[WEIGHT], 0.0
    if tree.criterion != SQUARED:
        for channel in channels:
            unsplit += log_likelihood(work.totals[channel], weight)
    gain = split_gain(tree, statistics.n_outputs, best.score, weight, unsplit)
    return Split(best.score, gain, best.middle, best.test)
