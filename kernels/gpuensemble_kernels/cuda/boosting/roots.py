"""What a tree learns from its root's histogram, while that is in staging."""

import numpy as np

from gpuensemble_kernels.common.boosting.branching import cell_with_rank, open_root, score_level
from gpuensemble_kernels.common.boosting.cuts import weight_at
from gpuensemble_kernels.common.boosting.records import Grove
from gpuensemble_kernels.common.categories import rank_of
from gpuensemble_kernels.common.compile import Array, i64
from gpuensemble_kernels.common.records import N_CODES, Table
from gpuensemble_kernels.cuda.boosting.records import PAUSED, Agenda
from gpuensemble_kernels.cuda.toolchain import cuda, kernel
from gpuensemble_kernels.cuda.warp import WARP, from_opposite, lane_id


@kernel
def measure_roots(grove: Grove, agenda: Agenda, first_family: int) -> None:
    """A block of one warp adds up a root's first feature, which has all its rows."""
    if agenda.clock[PAUSED]:
        return
    width, root = grove.layout.width, i64(agenda.families[first_family + cuda.blockIdx.x, 0])
    base = i64(cuda.blockIdx.x) * grove.layout.n_cells
    for word in range(width):
        total = 0
        for cell in range(lane_id(), grove.cell_start[1], WARP):
            total += agenda.staging[(base + cell) * width + word]
        for bit in range(5):
            total += from_opposite(total, bit)
        if lane_id() == 0:
            grove.sums[root * width + word] = total
    if lane_id() == 0:
        open_root(grove, root)


@kernel
def rank_root_levels(
    table: Table, grove: Grove, agenda: Agenda, features: Array, first_family: int
) -> None:
    """Order the levels of one category feature for one tree. Grid: (features, roots)."""
    weights = cuda.shared.array(N_CODES, np.int64)
    scores = cuda.shared.array(N_CODES, np.float64)
    if agenda.clock[PAUSED]:
        return
    layout, thread, threads, slot = grove.layout, cuda.threadIdx.x, cuda.blockDim.x, cuda.blockIdx.x
    root, feature = i64(agenda.families[first_family + cuda.blockIdx.y, 0]), i64(features[slot])
    first_cell = i64(cuda.blockIdx.y) * layout.n_cells + grove.cell_start[feature] + 1
    n_levels, ranks = i64(table.n_bins[feature]), grove.ranks[root // layout.room, slot]
    for level in range(thread, n_levels, threads):
        at = (first_cell + level) * layout.width
        weights[level] = weight_at(layout, agenda.staging, at)
        scores[level] = score_level(grove, root, feature, level, agenda.staging, at)
    cuda.syncthreads()
    for level in range(thread, N_CODES, threads):
        ranks[level] = rank_of(level, n_levels, weights, scores)
    cuda.syncthreads()
    for rank in range(thread, n_levels, threads):
        cell = cell_with_rank(ranks, n_levels, rank)
        grove.ranked_cells[grove.buds[root].tree, slot, rank] = cell
