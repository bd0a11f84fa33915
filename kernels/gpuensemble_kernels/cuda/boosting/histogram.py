"""Summing the rows of each family's first node into staging."""

import numpy as np

from gpuensemble_kernels.common.boosting.records import GRADIENT, HESSIAN, WEIGHT, Grove
from gpuensemble_kernels.common.compile import Array, i64, u32, u64
from gpuensemble_kernels.cuda.boosting.records import MOVE_CHUNKS, SPLITS, SUM_CHUNKS, Agenda
from gpuensemble_kernels.cuda.toolchain import cuda, device, kernel
from gpuensemble_kernels.cuda.wide_loads import CODES_PER_LOAD

_HALF = np.dtype(np.uint32)


@device
def _add(halves: Array, at: int, plane: int, amount: int) -> None:
    """Shared memory has no 64-bit add. The high half of a sum lies a plane after its low half."""
    low, high = amount & 0xFFFFFFFF, amount >> 32
    if low:
        high += (i64(cuda.atomic.add(halves, u32(at), u32(low))) + low) >> 32
    if high:
        cuda.atomic.add(halves, u32(at + plane), u32(high & 0xFFFFFFFF))


@kernel
def sum_families(grove: Grove, agenda: Agenda, codes: Array, first_family: int) -> None:
    """A block takes a chunk of rows and a tile of features at a time, and sums in shared memory.

    Each half of each word has a plane of the tile's cells, so that bins spread over all banks.
    `codes` has each row's codes in whole words, with missing as the feature's n_bins.
    """
    halves = cuda.shared.array(0, _HALF)
    layout, thread, threads = grove.layout, i64(cuda.threadIdx.x), i64(cuda.blockDim.x)
    n_features, tile = len(grove.cell_start) - 1, agenda.tile_features
    n_tiles, row_words = (n_features + tile - 1) // tile, (n_features + 7) >> 3
    if first_family == 0 and cuda.grid(1) == 0:
        agenda.counters[SPLITS], agenda.counters[MOVE_CHUNKS] = 0, 0
    for job in range(cuda.blockIdx.x, n_tiles * agenda.counters[SUM_CHUNKS], cuda.gridDim.x):
        family, start = agenda.sum_chunks[job // n_tiles, 0], agenda.sum_chunks[job // n_tiles, 1]
        if not 0 <= family - first_family < agenda.wave:
            continue
        bud, first = grove.buds[agenda.families[family, 0]], (job % n_tiles) * tile
        n_own, first_cell = min(tile, n_features - first), grove.cell_start[first]
        plane = grove.cell_start[first + n_own] - first_cell
        for at in range(thread, 2 * layout.width * plane, threads):
            halves[at] = 0
        cuda.syncthreads()
        rows, pairs = agenda.rows[bud.depth & 1, bud.tree], grove.pairs[bud.tree]
        weight_row = grove.trees[bud.tree].weight_row
        for position in range(start + thread, min(start + agenda.chunk_rows, bud.end), threads):
            row = i64(rows[u64(position)])
            hessian, gradient = pairs[u64(row), HESSIAN], pairs[u64(row), GRADIENT]
            own = codes[u64(row * row_words + (first >> 3))] >> u64(8 * (first & 7))
            weight = grove.weights[weight_row, u64(row)] if weight_row >= 0 else 1
            for offset in range(CODES_PER_LOAD):
                if offset < n_own:
                    code = i64((own >> u64(8 * offset)) & u64(255))
                    cell = grove.cell_start[u64(first + offset)] - first_cell + 1 + code
                    if layout.classifies:
                        _add(halves, cell + 2 * gradient * plane, plane, hessian)
                    else:
                        _add(halves, cell + 2 * HESSIAN * plane, plane, hessian)
                        _add(halves, cell + 2 * GRADIENT * plane, plane, gradient)
                    if layout.rows_word:
                        cuda.atomic.add(halves, u32(cell + 2 * layout.rows_word * plane), u32(1))
                    if layout.weight_word:
                        _add(halves, cell + 2 * WEIGHT * plane, plane, weight)
        cuda.syncthreads()
        base = ((family - first_family) * layout.n_cells + first_cell) * layout.width
        for word in range(layout.width):
            for cell in range(thread, plane, threads):
                at = cell + 2 * word * plane
                total = (i64(halves[at + plane]) << 32) | i64(halves[at])
                if total:
                    cuda.atomic.add(agenda.staging, base + cell * layout.width + word, total)
        cuda.syncthreads()
