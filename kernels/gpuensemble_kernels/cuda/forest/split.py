"""Choosing the split of a forest's node on a GPU, with a block for each node.

For a medium node the block also builds the histograms, partitions, and makes the children.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from gpuensemble_kernels.common.compile import Array, Record, i32, i64
from gpuensemble_kernels.common.forest.rows import same_target
from gpuensemble_kernels.common.gain import NO_SPLIT
from gpuensemble_kernels.common.layouts import by_layout
from gpuensemble_kernels.common.records import N_CODES, RowTargets, Split, Table
from gpuensemble_kernels.cuda import warp
from gpuensemble_kernels.cuda.forest.frontier import add_child
from gpuensemble_kernels.cuda.forest.histogram import (
    HistogramLayout,
    draw_features,
    fill_histograms,
    layout_of,
    renumber_classes,
)
from gpuensemble_kernels.cuda.forest.partition import partition
from gpuensemble_kernels.cuda.forest.records import (
    MAX_TILE,
    PER_PARITY,
    Frontier,
    level_offset,
    row_of,
)
from gpuensemble_kernels.cuda.forest.scan import scan_feature
from gpuensemble_kernels.cuda.forest.sparse import fill_sparse_histograms, sum_node
from gpuensemble_kernels.cuda.toolchain import MAX_THREADS, cuda, device, kernel
from gpuensemble_kernels.cuda.warp import WARP

_MAX_WARPS = MAX_THREADS // WARP
_N_SPLITS = MAX_TILE + 1

_SCORE, _GAIN, _MIDDLE, _TEST = range(4)  # the fields of a `Split`, in shared memory


class _Shared(NamedTuple):
    """A block's scratch arrays."""

    sums: Array  # the histograms of a tile of features
    tile: Array  # [feature of the tile, 2]: its number and its category slot
    bins: Array  # [warp, code]: the occupied bins of the warp's feature
    middles: Array  # [warp, thread]: `Split.middle` of each thread's best
    splits: Array  # [feature of the tile, field of Split], then the best so far


@device
def _is_pure(statistics: RowTargets, frontier: Frontier, node: Record) -> bool:
    offset = level_offset(frontier, node.depth)
    first_row = row_of(frontier.entries[offset + node.start])
    for first in range(node.start, node.end, cuda.blockDim.x):
        row = row_of(frontier.entries[offset + min(first + cuda.threadIdx.x, node.end - 1)])
        if cuda.syncthreads_or(i64(not same_target(statistics, row, first_row))):
            return False
    return True


@device
def _need_no_totals(
    table: Table,
    statistics: RowTargets,
    tree: Record,
    frontier: Frontier,
    layout: HistogramLayout,
    node: Record,
    sums: Array,
) -> None:
    return


_prepare_node = by_layout(_need_no_totals, sum_node)
_fill = by_layout(fill_histograms, fill_sparse_histograms)


@device
def _find_split(
    table: Table,
    statistics: RowTargets,
    tree: Record,
    frontier: Frontier,
    node: Record,
    large_slot: int,
    shared: _Shared,
) -> Split:
    """The node's best split.

    Try features in the node's order, a group at a time, until a group holds a valid split. A large
    node's first group is already summed. It rarely needs another, so the block sums that.
    """
    dims = frontier.dims
    sums, tile, splits = shared.sums, shared.tile, shared.splits
    n_channels = statistics.n_channels
    renumbered = statistics.has_classes and statistics.n_outputs == 1
    renumbered = renumbered and n_channels > 2 and large_slot < 0
    if renumbered:
        n_channels = renumber_classes(statistics, frontier, node, sums)
    layout = layout_of(statistics, tree, dims, n_channels, renumbered)
    _prepare_node(table, statistics, tree, frontier, layout, node, sums)
    best, first, group_end = splits[MAX_TILE], i32(0), tree.max_features
    if cuda.threadIdx.x == 0:
        best[_SCORE], best[_GAIN], best[_MIDDLE], best[_TEST] = NO_SPLIT, 0.0, 0.0, 0.0
    while first < group_end:
        n = i32(min(layout.tile, group_end - first))
        draw_features(table, statistics, tree, node, first, n, tile)
        if large_slot >= 0 and first < tree.max_features:
            for element in range(cuda.threadIdx.x, n * layout.feature_size, cuda.blockDim.x):
                sums[element] = frontier.histograms[
                    large_slot, first * layout.feature_size + element
                ]
            cuda.syncthreads()
        else:
            start, end = i64(node.start), i64(node.end)
            _fill(table, statistics, tree, frontier, layout, node, start, end, tile, n, sums)
        for j in range(i32(warp.index()), i32(n), i32(cuda.blockDim.x >> 5)):
            feature, planes = tile[j, 0], sums[j * layout.feature_size :]
            scratch = shared.bins[warp.index()], shared.middles[warp.index()], splits[j]
            scan_feature(table, statistics, tree, dims, layout, node, feature, planes, *scratch)
        cuda.syncthreads()
        for j in range(n if cuda.threadIdx.x == 0 else 0):
            if splits[j, _SCORE] > best[_SCORE]:
                for field in range(4):
                    best[field] = splits[j, field]
        cuda.syncthreads()
        first = i32(first + n)
        if first == group_end and best[_SCORE] == NO_SPLIT:
            group_end = i32(min(group_end + tree.max_features, tree.n_features))
    return Split(best[_SCORE], best[_GAIN], best[_MIDDLE], i64(best[_TEST]))


@functools.cache
def split_nodes(counter: np.dtype, in_shared: bool) -> Any:
    """The kernel for one type of counter, with histograms in shared memory or in `scratch`."""

    def split_nodes(
        table: Table,
        statistics: RowTargets,
        trees: Array,
        frontier: Frontier,
        scratch: Array,
        parity: int,
        n_large: int,
        first_task: int,
    ) -> None:
        """Split the nodes of one level, a block each. A large one is left ready to partition."""
        block_start = cuda.blockIdx.x * frontier.dims.block_elements
        shared = _Shared(
            cuda.shared.array(0, counter) if in_shared else scratch[block_start:],
            cuda.shared.array((MAX_TILE, 2), np.int32),
            cuda.shared.array((_MAX_WARPS, N_CODES), np.uint8),
            cuda.shared.array((_MAX_WARPS, WARP), np.float64),
            cuda.shared.array((_N_SPLITS, 4), np.float64),
        )
        cursors, thread = cuda.shared.array(2, np.int32), cuda.threadIdx.x
        if cuda.grid(1) < PER_PARITY:  # the host has read these, and the next level counts anew
            frontier.counters[parity * PER_PARITY + thread] = 0
        task = first_task + cuda.blockIdx.x
        slot = i32(task if task < n_large else -1)
        index = (
            frontier.large[parity, task] if slot >= 0 else frontier.medium[parity, task - n_large]
        )
        node = frontier.nodes[index]
        tree, split = trees[node.tree], Split(NO_SPLIT, 0.0, 0.0, 0)
        if not _is_pure(statistics, frontier, node):
            split = _find_split(table, statistics, tree, frontier, node, slot, shared)
        if slot >= 0:
            for element in range(thread, frontier.histograms.shape[1], cuda.blockDim.x):
                frontier.histograms[slot, element] = 0
        if split.score == NO_SPLIT or split.gain < tree.min_gain:
            return
        if thread == 0:
            node.test, node.gain = split.test, split.gain
            cursors[0], cursors[1] = node.start, node.end
            if slot >= 0:
                frontier.cursors[2 * slot] = node.start
                frontier.cursors[2 * slot + 1] = node.end
                frontier.middles[slot] = split.middle
        if slot < 0:
            cuda.syncthreads()
            start, end = i64(node.start), i64(node.end)
            partition(table, frontier, node, split.test, start, end, cursors)
            cuda.syncthreads()
            if thread < 2:
                node.right_start = cursors[0]
                add_child(statistics, tree, frontier, node, split.middle, thread == 0)

    return kernel(split_nodes, f"{counter}{in_shared}", min_blocks=2)
