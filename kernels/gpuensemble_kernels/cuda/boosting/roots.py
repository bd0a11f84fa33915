"""What a tree learns from its root's histogram, while that is in staging."""

import numpy as np

from gpuensemble_kernels.common.boosting.nodes import cell_with_rank, score_level, set_root_limits
from gpuensemble_kernels.common.boosting.records import GrowerState
from gpuensemble_kernels.common.boosting.split import weight_at
from gpuensemble_kernels.common.categories import rank_of
from gpuensemble_kernels.common.compile import Array, i64
from gpuensemble_kernels.common.records import N_CODES, Table
from gpuensemble_kernels.cuda.boosting.records import PAUSED, NodeQueue
from gpuensemble_kernels.cuda.toolchain import cuda, kernel
from gpuensemble_kernels.cuda.warp import WARP, shuffle_xor, warp_thread


@kernel
def init_roots(state: GrowerState, queue: NodeQueue, first_pair: int) -> None:
    """A block of one warp adds up a root's first feature, which has all its rows."""
    if queue.progress[PAUSED]:
        return
    width, root = state.layout.width, i64(queue.sibling_pairs[first_pair + cuda.blockIdx.x, 0])
    base = i64(cuda.blockIdx.x) * state.layout.n_cells
    for word in range(width):
        total = 0
        for cell in range(warp_thread(), state.cell_start[1], WARP):
            total += queue.staging[(base + cell) * width + word]
        for bit in range(5):
            total += shuffle_xor(total, bit)
        if warp_thread() == 0:
            state.sums[root * width + word] = total
    if warp_thread() == 0:
        set_root_limits(state, root)


@kernel
def rank_root_levels(
    table: Table, state: GrowerState, queue: NodeQueue, features: Array, first_pair: int
) -> None:
    """Order the levels of one category feature for one tree. Grid: (features, roots)."""
    weights = cuda.shared.array(N_CODES, np.int64)
    scores = cuda.shared.array(N_CODES, np.float64)
    if queue.progress[PAUSED]:
        return
    layout, thread, threads, slot = state.layout, cuda.threadIdx.x, cuda.blockDim.x, cuda.blockIdx.x
    root, feature = i64(queue.sibling_pairs[first_pair + cuda.blockIdx.y, 0]), i64(features[slot])
    first_cell = i64(cuda.blockIdx.y) * layout.n_cells + state.cell_start[feature] + 1
    n_levels, ranks = i64(table.n_bins[feature]), state.ranks[root // layout.max_nodes, slot]
    for level in range(thread, n_levels, threads):
        at = (first_cell + level) * layout.width
        weights[level] = weight_at(layout, queue.staging, at)
        scores[level] = score_level(state, root, feature, level, queue.staging, at)
    cuda.syncthreads()
    for level in range(thread, N_CODES, threads):
        ranks[level] = rank_of(level, n_levels, weights, scores)
    cuda.syncthreads()
    for rank in range(thread, n_levels, threads):
        cell = cell_with_rank(ranks, n_levels, rank)
        state.ranked_cells[state.nodes[root].tree, slot, rank] = cell
