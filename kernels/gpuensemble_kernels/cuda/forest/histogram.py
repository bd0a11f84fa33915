"""Building a forest node's histograms on a GPU: a block sums a tile of its features.

Each feature has planes of `dims.plane_size` integers: the weight, the row count if the tree limits
it, and then one for each channel.
"""

from typing import NamedTuple

from gpuensemble_kernels.common.compile import Array, Record, i32, i64
from gpuensemble_kernels.common.forest.rows import row_channel, row_weight
from gpuensemble_kernels.common.keys import FEATURE_ORDER, derive, drawn_feature
from gpuensemble_kernels.common.records import RowTargets, Table
from gpuensemble_kernels.cuda import warp
from gpuensemble_kernels.cuda.atomics import add_to
from gpuensemble_kernels.cuda.forest.records import (
    MAX_TILE,
    Dims,
    Frontier,
    count_of,
    level_offset,
    padded,
    row_of,
)
from gpuensemble_kernels.cuda.toolchain import cuda, device
from gpuensemble_kernels.cuda.warp import WARP


class HistogramLayout(NamedTuple):
    """How one node's histograms lie in a block's memory."""

    first_channel: int  # the first plane that holds a channel
    n_planes: int  # of one feature
    feature_size: int  # elements in those
    tile: int  # how many features fit
    one_label: bool  # the channels sum to the weight, so rows do not add to its plane
    renumbered: bool  # only the node's own classes have planes


@device
def layout_of(
    statistics: RowTargets, tree: Record, dims: Dims, n_channels: int, renumbered: bool
) -> HistogramLayout:
    first_channel = i32(2 if tree.min_leaf_rows > 1 else 1)
    n_planes = i32(first_channel + n_channels)
    feature_size = i32(n_planes * dims.plane_size)
    tile = i32(min(MAX_TILE, dims.capacity // feature_size))
    one_label = statistics.has_classes and statistics.n_outputs == 1
    return HistogramLayout(first_channel, n_planes, feature_size, tile, one_label, renumbered)


@device
def place_of(dims: Dims, code: int) -> int:
    """A code's index within a plane."""
    return i32(min(padded(code), dims.plane_size - 1))


@device
def renumber_classes(statistics: RowTargets, frontier: Frontier, node: Record, sums: Array) -> int:
    """Number the classes that a node has, in sums[dims.capacity:], and return how many.

    Deep nodes hold few classes, so this keeps their cost from growing with the problem's.
    """
    thread, threads, offset = cuda.threadIdx.x, cuda.blockDim.x, level_offset(frontier, node.depth)
    numbers, n_classes = frontier.dims.capacity, statistics.n_channels
    for label in range(thread, n_classes, threads):
        sums[numbers + label] = 0
    cuda.syncthreads()
    for position in range(offset + node.start + thread, offset + node.end, threads):
        add_to(sums, numbers + statistics.labels[0, row_of(frontier.entries[position])], 1)
    cuda.syncthreads()
    if warp.index() == 0:
        n_present = 0
        for first in range(0, n_classes, WARP):
            label = first + warp.thread()
            present = warp.ballot(label < n_classes and sums[numbers + label] > 0)
            if label < n_classes:
                sums[numbers + label] = n_present + warp.count_earlier(present)
            n_present += warp.count_bits(present)
        if thread == 0:
            sums[numbers + n_classes] = n_present
    cuda.syncthreads()
    return i64(sums[numbers + n_classes])


@device
def draw_features(
    table: Table,
    statistics: RowTargets,
    tree: Record,
    node: Record,
    first: int,
    n: int,
    tile: Array,
) -> None:
    """Put features [first, first + n) of the node's order, and their category slots, in `tile`."""
    thread = cuda.threadIdx.x
    if thread < n:
        order = derive(node.key, FEATURE_ORDER)
        feature = drawn_feature(tree, statistics.subspaces, order, first + thread)
        tile[thread, 0], tile[thread, 1] = feature, table.category_slot[feature]


@device
def fill_histograms(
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
    """Make `sums` the histograms of the node's positions [start, end). Ends with a barrier."""
    dims = frontier.dims
    thread, threads, offset = cuda.threadIdx.x, cuda.blockDim.x, level_offset(frontier, node.depth)
    tree_index, size = i64(node.tree), dims.plane_size
    for element in range(thread, n_features * layout.feature_size, threads):
        sums[element] = 0
    cuda.syncthreads()
    for position in range(offset + start + thread, offset + end, threads):
        row, count = row_of(frontier.entries[position]), count_of(frontier.entries[position])
        weight = row_weight(statistics, tree, row, count)
        channel, amount = row_channel(statistics, tree, 0, row, count, weight)
        if layout.renumbered:
            channel = i64(sums[dims.capacity + channel])
        plane = (layout.first_channel + channel) * size
        for j in range(n_features):
            code = table.codes[tile[j, 0] & 0x7FFFFFFF, row]
            if tile[j, 1] >= 0:
                code = frontier.ranks[tree_index, tile[j, 1], code]
            at = j * layout.feature_size + place_of(dims, code)
            add_to(sums, at + plane, amount)
            if layout.first_channel == 2:
                add_to(sums, at + size, 1)
            if not layout.one_label:
                add_to(sums, at, weight)
                for output in range(1, statistics.n_outputs):
                    other, share = row_channel(statistics, tree, output, row, count, weight)
                    add_to(sums, at + (layout.first_channel + other) * size, share)
    cuda.syncthreads()
