"""One tree's order of category levels."""

import numpy as np

from gpuensemble_kernels.common.categories import level_score, ordering_channel, rank_of
from gpuensemble_kernels.common.compile import Array, i64, u64
from gpuensemble_kernels.common.forest.rows import amount_in_channel, row_weight
from gpuensemble_kernels.common.records import N_CODES, RowTargets, Table
from gpuensemble_kernels.cpu.compile import kernel
from gpuensemble_kernels.cpu.forest.records import Workspace
from gpuensemble_kernels.cpu.intrinsics import assume_no_overlap, black_box, stack_array
from gpuensemble_kernels.cpu.vectors import add_words

_COPIES = 4  # of each level's sums, so that rows of a common level do not wait for one another
_WORDS = 2 * _COPIES * N_CODES


@kernel
def rank_levels(
    table: Table, statistics: RowTargets, trees: Array, counts: Array, work: Workspace
) -> None:
    """Fill `work.ranks` for trees[0], and `work.ranked` with each row's rank."""
    assume_no_overlap()
    tree, sums = trees[0], stack_array(_WORDS, np.int64)
    weights, scores = stack_array(N_CODES, np.int64), stack_array(N_CODES, np.float64)
    for feature in range(len(table.category_slot)):
        slot, n_levels = table.category_slot[feature], table.n_bins[feature]
        if slot < 0:
            continue
        codes, channel = table.codes[feature], ordering_channel(statistics, tree, feature)
        tree_total, n_rows = 0, 0
        for word in range(_WORDS):
            sums[word] = 0
        for row in range(u64(len(counts))):
            weight = row_weight(statistics, tree, row, counts[row])
            amount = amount_in_channel(statistics, tree, channel, row, counts[row], weight)
            add_words(sums, _COPIES * i64(codes[row]) + i64(row) % _COPIES, (weight, amount))
            tree_total += amount
            n_rows += counts[row] > 0
        for level in range(N_CODES):
            weights[level], total = 0, 0
            for copy in range(_COPIES * level, _COPIES * (level + 1)):
                weights[level], total = weights[level] + sums[2 * copy], total + sums[2 * copy + 1]
            scores[level] = level_score(
                tree, feature, level, total, weights[level], tree_total, n_rows
            )
        ranks, ranked = work.ranks[slot], work.ranked[slot]
        for level in range(N_CODES):
            ranks[level] = rank_of(level, n_levels, weights, scores)
        for row in range(u64(len(counts))):
            ranked[row] = black_box(ranks[codes[row]])
