"""Each tree's order of category levels."""

import numpy as np

from gpuensemble_kernels.common.categories import level_score, ordering_channel, rank_of
from gpuensemble_kernels.common.compile import Array, i64
from gpuensemble_kernels.common.forest.rows import amount_in_channel, row_weight
from gpuensemble_kernels.common.records import N_CODES, RowTargets, Table
from gpuensemble_kernels.cuda.atomics import add_to
from gpuensemble_kernels.cuda.forest.records import Frontier, count_of, row_of
from gpuensemble_kernels.cuda.toolchain import cuda, kernel


@kernel
def rank_levels(
    table: Table, statistics: RowTargets, trees: Array, frontier: Frontier, features: Array
) -> None:
    """Order each tree's category levels, into frontier.ranks, from the rows of its root.

    Grid: (category features, trees).
    """
    weights = cuda.shared.array(N_CODES, np.int64)
    totals = cuda.shared.array(N_CODES, np.int64)
    scores = cuda.shared.array(N_CODES, np.float64)
    thread, threads, slot = cuda.threadIdx.x, cuda.blockDim.x, cuda.blockIdx.x
    tree, root, feature = trees[cuda.blockIdx.y], frontier.nodes[cuda.blockIdx.y], features[slot]
    channel = ordering_channel(statistics, tree, feature)
    for level in range(thread, N_CODES, threads):
        weights[level], totals[level] = 0, 0
    cuda.syncthreads()
    for position in range(root.start + thread, root.end, threads):
        row, count = row_of(frontier.entries[position]), count_of(frontier.entries[position])
        weight, code = row_weight(statistics, tree, row, count), i64(table.codes[feature, row])
        add_to(weights, code, weight)
        add_to(totals, code, amount_in_channel(statistics, tree, channel, row, count, weight))
    cuda.syncthreads()
    tree_total, n_rows = 0, root.end - root.start
    for level in range(N_CODES):
        tree_total += totals[level]
    for level in range(thread, N_CODES, threads):
        total, weight = totals[level], weights[level]
        scores[level] = level_score(tree, feature, level, total, weight, tree_total, n_rows)
    cuda.syncthreads()
    for level in range(thread, N_CODES, threads):
        rank = rank_of(level, table.n_bins[feature], weights, scores)
        frontier.ranks[cuda.blockIdx.y, slot, level] = rank
