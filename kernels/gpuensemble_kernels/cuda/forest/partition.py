"""Partitioning a forest node's rows on a GPU, between the buffers of even and odd depths."""

from gpuensemble_kernels.common.compile import Array, Record, i32, i64
from gpuensemble_kernels.common.nodes import VALUE_LEAF, feature_of, goes_left
from gpuensemble_kernels.common.records import Table
from gpuensemble_kernels.common.walk import code_seen_by
from gpuensemble_kernels.cuda import warp
from gpuensemble_kernels.cuda.forest.records import Frontier, level_offset, row_of
from gpuensemble_kernels.cuda.toolchain import cuda, device, kernel
from gpuensemble_kernels.cuda.warp import WARP

_RUNS = 4  # of 32 entries, for which a warp reserves room at once


@device
def partition(
    table: Table, frontier: Frontier, node: Record, test: int, start: int, end: int, cursors: Array
) -> None:
    """Move positions [start, end): left rows up from cursors[0], others down from cursors[1]."""
    entries, thread, feature = frontier.entries, warp.thread(), feature_of(test)
    source, target = level_offset(frontier, node.depth), level_offset(frontier, node.depth + 1)
    ranks = frontier.ranks[node.tree]
    for first in range(start + warp.index() * WARP * _RUNS, end, cuda.blockDim.x * _RUNS):
        n_entries, went_left, n_left = min(WARP * _RUNS, end - first), 0, 0
        for run in range(_RUNS):
            if run * WARP + thread < n_entries:
                row = row_of(entries[source + first + run * WARP + thread])
                went_left |= i64(goes_left(test, code_seen_by(table, ranks, feature, row))) << run
        for run in range(_RUNS):
            n_left += warp.count_bits(warp.ballot((went_left >> run) & 1 == 1))
        cursor = i32(0)
        if thread < 2:
            cursor = cuda.atomic.add(cursors, thread, i32(n_left - thread * n_entries))
        front, back = i64(warp.shuffle(cursor, 0)), warp.shuffle(cursor, 1) - (n_entries - n_left)
        for run in range(_RUNS):
            left = (went_left >> run) & 1 == 1
            lefts = warp.ballot(left)
            if run * WARP + thread < n_entries:
                earlier = warp.count_earlier(lefts)
                position = front + earlier if left else back + thread - earlier
                entries[target + position] = entries[source + first + run * WARP + thread]
            front += warp.count_bits(lefts)
            back += WARP - warp.count_bits(lefts)


@kernel
def partition_large(table: Table, frontier: Frontier, parity: int) -> None:
    """Move the rows of large nodes that were split to their children. A block owns a chunk."""
    slot = i64(frontier.chunks[parity, cuda.blockIdx.x, 0])
    node = frontier.nodes[frontier.large[parity, slot]]
    if node.test != VALUE_LEAF:
        start = i64(frontier.chunks[parity, cuda.blockIdx.x, 1])
        end, cursors = min(start + frontier.dims.chunk_rows, node.end), frontier.cursors[2 * slot :]
        partition(table, frontier, node, i64(node.test), start, end, cursors)
