"""One tree's order of category levels."""

from gpuensemble_kernels.common.categories import (
    amount_in_channel,
    level_score,
    ordering_channel,
    rank_of,
)
from gpuensemble_kernels.common.compile import Array
from gpuensemble_kernels.common.records import N_CODES, Statistics, Table
from gpuensemble_kernels.common.rows import row_weight
from gpuensemble_kernels.cpu.compile import kernel
from gpuensemble_kernels.cpu.records import Workspace


@kernel
def rank_levels(
    table: Table,
    statistics: Statistics,
    trees: Array,
    counts: Array,
    work: Workspace,
    scores: Array,
    ranks: Array,
) -> None:
    """Fill ranks[slot, code] for trees[0], and `work.ranked` with each row's rank."""
    tree = trees[0]
    weights, totals = work.pair_histogram[:, 0], work.pair_histogram[:, 1]
    for feature in range(len(table.category_slot)):
        slot = table.category_slot[feature]
        if slot < 0:
            continue
        codes, channel = table.codes[feature], ordering_channel(statistics, tree, feature)
        tree_total, n_rows = 0, 0
        for row in range(len(counts)):
            weight = row_weight(statistics, tree, row, counts[row])
            amount = amount_in_channel(statistics, tree, channel, row, counts[row], weight)
            weights[codes[row]] += weight
            totals[codes[row]] += amount
            tree_total += amount
            n_rows += counts[row] > 0
        for level in range(N_CODES):
            total, weight = totals[level], weights[level]
            scores[level] = level_score(tree, feature, level, total, weight, tree_total, n_rows)
        for level in range(N_CODES):
            ranks[slot, level] = rank_of(level, table.n_bins[feature], weights, scores)
        for level in range(N_CODES):
            weights[level], totals[level] = 0, 0
        for row in range(len(counts)):
            work.ranked[slot, row] = ranks[slot, codes[row]]
