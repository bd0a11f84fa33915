"""Building boosted trees' histograms on a GPU, for the smaller node of each sibling pair.

Shared memory has no 64-bit add, so there each word of a sum is two 32-bit halves. Each half has a
plane with a cell for every code, which spreads a feature's bins over all banks. A tile's features
follow each other, each with all its planes.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from gpuensemble_kernels.common.boosting.records import (
    HESSIAN,
    NEG_GRADIENT,
    WEIGHT,
    GrowerState,
    Layout,
)
from gpuensemble_kernels.common.compile import Array, i64, portable, u32, u64
from gpuensemble_kernels.common.records import N_CODES
from gpuensemble_kernels.cuda import warp
from gpuensemble_kernels.cuda.boosting.records import (
    MOVE_CHUNKS,
    SPLITS,
    SUM_CHUNKS,
    NodeQueue,
    SumFormat,
    fixed_layout,
)
from gpuensemble_kernels.cuda.toolchain import cuda, device, kernel
from gpuensemble_kernels.cuda.warp import WARP
from gpuensemble_kernels.cuda.wide_loads import CODES_PER_LOAD, code_in

_HALF = np.dtype(np.uint32)


class Tile(NamedTuple):
    """The features that a block is summing, and their sizes in shared memory."""

    first: int  # feature
    n_features: int  # at most CODES_PER_LOAD
    plane: int  # cells in a plane
    feature_size: int  # cells in all of a feature's planes


@portable
def plane_size(layout: Layout, class_plane: int) -> int:
    """Cells in a plane: a constant where it can be, so that offsets are part of instructions."""
    return class_plane if layout.has_classes else N_CODES


@portable
def count_planes(layout: Layout) -> int:
    """Planes for each feature: two a word, but one for a count of rows that comes last."""
    if layout.rows_word and not layout.weight_word:
        return 2 * layout.rows_word + 1
    return 2 * layout.width


@device
def _cell(tile: Tile, codes: int, offset: int, plane: int) -> int:
    return code_in(codes, offset) + offset * tile.feature_size + plane * tile.plane


@device
def _add_half(halves: Array, tile: Tile, codes: int, plane: int, amount: int) -> None:
    for offset in range(CODES_PER_LOAD):
        if offset < tile.n_features:
            cuda.atomic.add(halves, u64(_cell(tile, codes, offset, plane)), u32(amount))


@device
def _add(halves: Array, tile: Tile, codes: int, word: int, amount: int) -> None:
    """Add to one word of the row's cell in each of the tile's features."""
    low, high = u32(amount & 0xFFFFFFFF), u32((amount >> 32) & 0xFFFFFFFF)
    if word == HESSIAN and low == 0:  # equal weights are a power of two
        _add_half(halves, tile, codes, 2 * word + 1, high)
        return
    for offset in range(CODES_PER_LOAD):
        if offset < tile.n_features:
            cell = _cell(tile, codes, offset, 2 * word)
            carries = cuda.atomic.add(halves, u64(cell), low) > u32(~low)
            cuda.atomic.add(halves, u64(cell + tile.plane), u32(high + u32(carries)))


@device
def _sum_chunk(
    state: GrowerState,
    queue: NodeQueue,
    layout: Layout,
    codes: Array,
    halves: Array,
    tile: Tile,
    chunk: int,
) -> None:
    node = state.nodes[queue.sibling_pairs[queue.sum_chunks[chunk, 0], 0]]
    start, weight_row = i64(queue.sum_chunks[chunk, 1]), state.trees[node.tree].weight_row
    rows, gpairs = queue.rows[node.depth & 1, node.tree], state.gpairs[node.tree]
    row_words = (len(state.cell_start) + CODES_PER_LOAD - 2) >> 3
    position, end = start + cuda.threadIdx.x, min(start + queue.chunk_rows, node.end)
    while position < end:
        row = u64(u32(rows[u64(position)]))
        hessian, gradient = gpairs[row, HESSIAN], gpairs[row, NEG_GRADIENT]
        packed = codes[u64(i64(row) * row_words + (tile.first >> 3))] >> u64(8 * (tile.first & 7))
        if layout.has_classes:
            label, weight = gradient, hessian  # what AdaBoost keeps in a gpair
            _add(halves, tile, packed, label, weight)
        else:
            _add(halves, tile, packed, HESSIAN, hessian)
            _add(halves, tile, packed, NEG_GRADIENT, gradient)
        if layout.rows_word:
            _add_half(halves, tile, packed, 2 * layout.rows_word, 1)
        if layout.weight_word:
            _add(
                halves,
                tile,
                packed,
                WEIGHT,
                state.weights[weight_row, row] if weight_row >= 0 else 1,
            )
        position += cuda.blockDim.x


@device
def _flush(
    state: GrowerState, staging: Array, layout: Layout, halves: Array, tile: Tile, staged: int
) -> None:
    """Move the tile's sums to staging, a feature to a warp, and leave zeros."""
    n_planes = count_planes(layout)
    cuda.syncthreads()
    for offset in range(warp.index(), tile.n_features, cuda.blockDim.x >> 5):
        first_cell = state.cell_start[u64(tile.first + offset)] + 1
        n_codes = state.cell_start[u64(tile.first + offset + 1)] - first_cell
        base, code = (staged * layout.n_cells + first_cell) * layout.width, warp.thread()
        while code < n_codes:
            for word in range((n_planes + 1) >> 1):
                at = offset * tile.feature_size + 2 * word * tile.plane + code
                total = i64(halves[u64(at)])
                halves[u64(at)] = 0
                if 2 * word + 1 < n_planes:
                    total |= i64(halves[u64(at + tile.plane)]) << 32
                    halves[u64(at + tile.plane)] = 0
                if total:
                    cuda.atomic.add(staging, u64(base + code * layout.width + word), total)
            code += WARP
    cuda.syncthreads()


@functools.cache
def build_histograms(sum_format: SumFormat) -> Any:
    """The histogram kernel, compiled for one format of sums."""

    def build_histograms(
        state: GrowerState, queue: NodeQueue, codes: Array, first_pair: int
    ) -> None:
        """Sum gradient pairs by feature and bin into staging, for each pair's first node.

        A block takes a run of jobs, each a chunk of rows and a tile of features. It sums in shared
        memory, and flushes only when the node or the tile changes. `codes` has each row's codes in
        whole words, with missing as the feature's n_bins.
        """
        halves, layout = cuda.shared.array(0, _HALF), fixed_layout(state.layout, sum_format)
        if first_pair == 0 and cuda.grid(1) == 0:
            queue.counters[SPLITS], queue.counters[MOVE_CHUNKS] = 0, 0
        n_features, width = len(state.cell_start) - 1, queue.tile_features
        n_chunks = i64(queue.counters[SUM_CHUNKS])
        n_jobs = n_chunks * ((n_features + width - 1) // width)
        run = (n_jobs + cuda.gridDim.x - 1) // cuda.gridDim.x
        job, end = cuda.blockIdx.x * run, min((cuda.blockIdx.x + 1) * run, n_jobs)
        if job >= end:
            return
        plane = plane_size(layout, queue.class_plane)
        feature_size = plane * count_planes(layout)
        for at in range(cuda.threadIdx.x, width * feature_size, cuda.blockDim.x):
            halves[u64(at)] = 0
        cuda.syncthreads()
        first, chunk = (job // n_chunks) * width, job % n_chunks
        while job < end:
            tile = Tile(first, min(width, n_features - first), plane, feature_size)
            pair = i64(queue.sum_chunks[chunk, 0])
            is_in_pass = 0 <= pair - first_pair < queue.pairs_per_pass
            if is_in_pass and tile.n_features == CODES_PER_LOAD:  # a constant leaves no branches
                whole = Tile(first, CODES_PER_LOAD, plane, feature_size)
                _sum_chunk(state, queue, layout, codes, halves, whole, chunk)
            elif is_in_pass:
                _sum_chunk(state, queue, layout, codes, halves, tile, chunk)
            job, chunk = job + 1, chunk + 1
            if is_in_pass and (
                job == end or chunk == n_chunks or queue.sum_chunks[chunk, 0] != pair
            ):
                _flush(state, queue.staging, layout, halves, tile, pair - first_pair)
            if chunk == n_chunks:
                first, chunk = first + width, 0

    return kernel(
        build_histograms, "".join(map(str, sum_format)), min_blocks=3 - sum_format.has_classes
    )
