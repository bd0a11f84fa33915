"""The histograms of large nodes, which many blocks sum together."""

import functools
from typing import Any

import numpy as np

from gpuensemble_kernels.common.compile import Array, Record, i64, u32
from gpuensemble_kernels.common.forest.rows import row_channel, row_weight
from gpuensemble_kernels.common.records import RowTargets, Table
from gpuensemble_kernels.cuda.atomics import add_to
from gpuensemble_kernels.cuda.forest.histogram import (
    HistogramLayout,
    draw_features,
    fill_histograms,
    layout_of,
    place_of,
)
from gpuensemble_kernels.cuda.forest.records import (
    MAX_TILE,
    Frontier,
    count_of,
    level_offset,
    row_of,
)
from gpuensemble_kernels.cuda.toolchain import cuda, device, eight_codes, kernel
from gpuensemble_kernels.cuda.wide_loads import code_in

_ROWS = 4  # that a thread has in hand at once, so that their loads overlap


@device
def _sort_tile(layout: HistogramLayout, n: int, tile: Array, ordered: Array) -> None:
    """List each feature, its category slot and its histogram's start, in the table's order."""
    thread = cuda.threadIdx.x
    if thread < n:
        place = 0
        for other in range(n):
            place += i64(tile[other, 0] < tile[thread, 0])
        ordered[place, 0], ordered[place, 1] = tile[thread, 0], tile[thread, 1]
        ordered[place, 2] = thread * layout.feature_size


@device
def _add_rows_by_words(
    table: Table,
    statistics: RowTargets,
    tree: Record,
    frontier: Frontier,
    layout: HistogramLayout,
    node: Record,
    start: int,
    end: int,
    ordered: Array,
    sums: Array,
) -> None:
    """As `fill_histograms` adds them, for one output and no row counts, with wide loads."""
    dims = frontier.dims
    rows, planes = cuda.local.array(_ROWS, np.uint32), cuda.local.array(_ROWS, np.uint32)
    weights, amounts = cuda.local.array(_ROWS, np.int64), cuda.local.array(_ROWS, np.int64)
    words, threads = cuda.local.array(_ROWS, np.uint64), i64(cuda.blockDim.x)
    offset, tree_index = level_offset(frontier, node.depth), i64(node.tree)
    for first in range(start + cuda.threadIdx.x, end, _ROWS * threads):
        for k in range(_ROWS):
            position = first + k * threads  # one past the end counts zero times
            entry = frontier.entries[offset + min(position, end - 1)]
            row, count = row_of(entry), count_of(entry) if position < end else 0
            weight = row_weight(statistics, tree, row, count)
            channel, amount = row_channel(statistics, tree, 0, row, count, weight)
            rows[k], planes[k] = row, (1 + channel) * dims.plane_size
            weights[k], amounts[k], words[k] = weight, amount, 0
        loaded = -1
        for j in range(len(ordered)):
            feature, slot, base = i64(ordered[u32(j), 0]), ordered[u32(j), 1], ordered[u32(j), 2]
            if feature >> 3 != loaded:
                loaded = feature >> 3
                for k in range(_ROWS):
                    words[k] = eight_codes(table.codes, loaded, i64(rows[k]))
            if layout.one_label and slot < 0:
                for k in range(_ROWS):
                    at = base + place_of(dims, code_in(words[k], feature))
                    if weights[k]:
                        add_to(sums, u32(at + planes[k]), amounts[k])
                continue
            for k in range(_ROWS):
                code = code_in(words[k], feature)
                if slot >= 0:
                    code = i64(frontier.ranks[tree_index, u32(slot), u32(code)])
                if weights[k]:
                    add_to(sums, u32(base + place_of(dims, code) + planes[k]), amounts[k])
                    if not layout.one_label:
                        add_to(sums, u32(base + place_of(dims, code)), weights[k])


@functools.cache
def histogram_large(counter: np.dtype, in_shared: bool, by_words: bool) -> Any:
    """The kernel for one type of counter, with histograms in shared memory or in `scratch`."""

    def histogram_large(
        table: Table,
        statistics: RowTargets,
        trees: Array,
        frontier: Frontier,
        scratch: Array,
        parity: int,
        first_chunk: int,
    ) -> None:
        """Build large nodes' histograms of their first group of features. A block owns a chunk."""
        dims = frontier.dims
        block_start = cuda.blockIdx.x * dims.block_elements
        sums = cuda.shared.array(0, counter) if in_shared else scratch[block_start:]
        tile = cuda.shared.array((MAX_TILE, 2), np.int32)
        ordered = cuda.shared.array((MAX_TILE, 3), np.int32)
        chunk, thread, threads = first_chunk + cuda.blockIdx.x, cuda.threadIdx.x, cuda.blockDim.x
        slot, start = frontier.chunks[parity, chunk, 0], i64(frontier.chunks[parity, chunk, 1])
        node = frontier.nodes[frontier.large[parity, slot]]
        tree, end = trees[node.tree], min(start + dims.chunk_rows, node.end)
        layout = layout_of(statistics, tree, dims, statistics.n_channels, False)
        for first in range(0, tree.max_features, layout.tile):
            n = min(layout.tile, tree.max_features - first)
            draw_features(table, statistics, tree, node, first, n, tile)
            if by_words:
                for element in range(thread, n * layout.feature_size, threads):
                    sums[u32(element)] = 0
                cuda.syncthreads()
                _sort_tile(layout, n, tile, ordered)
                cuda.syncthreads()
                used = ordered[:n]
                _add_rows_by_words(
                    table, statistics, tree, frontier, layout, node, start, end, used, sums
                )
                cuda.syncthreads()
            else:
                fill_histograms(
                    table, statistics, tree, frontier, layout, node, start, end, tile, n, sums
                )
            totals = frontier.histograms[slot]
            for element in range(thread, n * layout.feature_size, threads):
                if sums[u32(element)]:
                    at = u32(first * layout.feature_size + element)
                    cuda.atomic.add(totals, at, sums[u32(element)])
            cuda.syncthreads()

    return kernel(histogram_large, f"{counter}{in_shared}{by_words}", min_blocks=2)
