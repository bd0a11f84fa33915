"""A forest node's histograms on a GPU, from a sparse table. One block takes a node of any size.

A warp reads a feature's column, or looks the node's rows up if they are far fewer. The zero bin is
what is left of the node's totals, which lie after the numbers of classes in the block's memory.
"""

from typing import NamedTuple

from gpuensemble_kernels.common.compile import Array, Record, i64, u64
from gpuensemble_kernels.common.forest.rows import row_channel, row_weight
from gpuensemble_kernels.common.layouts import stored_difference
from gpuensemble_kernels.common.records import RowTargets, SparseColumns, Table
from gpuensemble_kernels.cuda import warp
from gpuensemble_kernels.cuda.atomics import add_to
from gpuensemble_kernels.cuda.forest.histogram import HistogramLayout, place_of
from gpuensemble_kernels.cuda.forest.records import Frontier, count_of, level_offset, row_of
from gpuensemble_kernels.cuda.toolchain import cuda, device
from gpuensemble_kernels.cuda.warp import WARP

_ENTRIES_PER_LOOKUP = 4


class GrowingCodes(NamedTuple):
    """`SparseCodes`, with what a batch of trees needs to read them by feature."""

    row_start: Array  # these four are those of `SparseCodes`
    features: Array
    differences: Array
    zero_codes: Array
    columns: SparseColumns  # the same entries by feature
    positions: Array  # int32 [tree, row]: where it last lay in a node that was searched, or -1


@device
def _totals_at(statistics: RowTargets, frontier: Frontier) -> int:
    return frontier.dims.capacity + statistics.n_channels + 1


@device
def _add_row(
    statistics: RowTargets,
    tree: Record,
    frontier: Frontier,
    layout: HistogramLayout,
    entry: int,
    at: int,
    plane_size: int,
    sums: Array,
) -> None:
    row, count = row_of(entry), count_of(entry)
    weight = row_weight(statistics, tree, row, count)
    if layout.first_channel == 2:
        add_to(sums, at + plane_size, 1)
    if not layout.one_label:
        add_to(sums, at, weight)
    for output in range(statistics.n_outputs):
        channel, amount = row_channel(statistics, tree, output, row, count, weight)
        if layout.renumbered:
            channel = i64(sums[frontier.dims.capacity + channel])
        add_to(sums, at + (layout.first_channel + channel) * plane_size, amount)


@device
def sum_node(
    table: Table,
    statistics: RowTargets,
    tree: Record,
    frontier: Frontier,
    layout: HistogramLayout,
    node: Record,
    sums: Array,
) -> None:
    """Find the node's totals, and note its rows' positions."""
    thread, threads, totals = cuda.threadIdx.x, cuda.blockDim.x, _totals_at(statistics, frontier)
    for plane in range(thread, layout.n_planes, threads):
        sums[totals + plane] = 0
    cuda.syncthreads()
    for position in range(node.start + thread, node.end, threads):
        entry = frontier.entries[level_offset(frontier, node.depth) + position]
        table.codes.positions[node.tree, row_of(entry)] = position
        _add_row(statistics, tree, frontier, layout, entry, totals, 1, sums)


@device
def fill_sparse_histograms(
    table: Table,
    statistics: RowTargets,
    tree: Record,
    frontier: Frontier,
    layout: HistogramLayout,
    node: Record,
    start: int,
    end: int,
    tile: Array,
    n_features: int,
    sums: Array,
) -> None:
    """`fill_histograms` for a whole node, after `sum_node`."""
    codes, columns, dims = table.codes, table.codes.columns, frontier.dims
    entries, size = frontier.entries[level_offset(frontier, node.depth) :], dims.plane_size
    for element in range(cuda.threadIdx.x, n_features * layout.feature_size, cuda.blockDim.x):
        sums[element] = 0
    cuda.syncthreads()
    for j in range(warp.index(), n_features, cuda.blockDim.x >> 5):
        feature = i64(tile[j, 0])
        first, last = columns.start[feature], columns.start[feature + 1]
        by_rows = last - first > _ENTRIES_PER_LOOKUP * (end - start)
        if by_rows:
            first, last = start, end
        for item in range(first + warp.thread(), last, WARP):
            if by_rows:
                position, row = item, i64(row_of(entries[item]))
                difference = stored_difference(codes, feature, row)
            else:
                row, difference = i64(columns.rows[u64(item)]), i64(columns.differences[u64(item)])
                position = i64(codes.positions[node.tree, row])
            # A sibling's row may still have a position from their parent, which lies in this node.
            if difference and start <= position < end and row_of(entries[position]) == row:
                at = j * layout.feature_size + place_of(
                    dims, codes.zero_codes[feature] ^ difference
                )
                _add_row(statistics, tree, frontier, layout, entries[position], at, size, sums)
    cuda.syncthreads()
    for job in range(cuda.threadIdx.x, n_features * layout.n_planes, cuda.blockDim.x):
        feature, rest = tile[job // layout.n_planes, 0], 0
        for code in range(table.n_bins[feature]):
            rest -= sums[job * size + place_of(dims, code)]
        rest += sums[_totals_at(statistics, frontier) + job % layout.n_planes]
        rest -= sums[job * size + size - 1]
        sums[job * size + place_of(dims, codes.zero_codes[feature])] = rest
    cuda.syncthreads()
