"""Listing and partitioning boosted trees' rows on a GPU, between two buffers."""

from gpuensemble_kernels.common.boosting.records import HESSIAN, GrowerState
from gpuensemble_kernels.common.compile import Array, i32, i64
from gpuensemble_kernels.common.nodes import feature_of, goes_left
from gpuensemble_kernels.common.records import Table
from gpuensemble_kernels.common.walk import code_seen_by
from gpuensemble_kernels.cuda import warp
from gpuensemble_kernels.cuda.boosting.queue import clear_pairs
from gpuensemble_kernels.cuda.boosting.records import MOVE_CHUNKS, PAUSED, NodeQueue
from gpuensemble_kernels.cuda.toolchain import cuda, device, kernel
from gpuensemble_kernels.cuda.warp import WARP

RUNS = 8  # of 32 rows, for which a warp reserves room at once


@device
def _reserve(cursors: Array, cursor: int, direction: int, picked: int) -> int:
    """Reserve positions for the warp's picked rows, up or down from a cursor.

    Bit k of `picked` says that this thread's row of run k is picked.
    """
    n_picked, position = 0, i32(0)
    for run in range(RUNS):
        n_picked += warp.count_bits(warp.ballot((picked >> run) & 1 == 1))
    if warp.thread() == 0:
        position = cuda.atomic.add(cursors, cursor, i32(direction * n_picked))
    return i64(warp.shuffle(position, 0)) - (n_picked if direction < 0 else 0)


@kernel
def list_round_rows(state: GrowerState, queue: NodeQueue) -> None:
    """List each tree's rows in buffer 0, in any order. Grid: (trees, tiles of rows)."""
    tree, n_rows, span = i64(cuda.blockIdx.x), state.gpairs.shape[1], RUNS * WARP
    if queue.progress[PAUSED]:
        return
    if cuda.grid(1) == 0 and cuda.blockIdx.y == 0:
        clear_pairs(queue)
    start = (i64(cuda.blockIdx.y) * cuda.blockDim.x + warp.index() * WARP) * RUNS
    for first in range(start, n_rows, i64(cuda.gridDim.y) * cuda.blockDim.x * RUNS):
        present = 0
        for row in range(first + warp.thread(), min(first + span, n_rows), WARP):
            present |= i64(state.gpairs[tree, row, HESSIAN] != 0) << ((row - first) >> 5)
        position = _reserve(queue.n_rows, tree, 1, present)
        for run in range(RUNS):
            is_listed = (present >> run) & 1 == 1
            picked = warp.ballot(is_listed)
            if is_listed:
                queue.rows[0, tree, position + warp.count_earlier(picked)] = (
                    first + run * WARP + warp.thread()
                )
            position += warp.count_bits(picked)


@kernel
def partition_rows(table: Table, state: GrowerState, queue: NodeQueue) -> None:
    """Move the rows of a level's split nodes to their children.

    A block moves a chunk: left rows up from its node's start, and others down from its end.
    """
    if cuda.grid(1) == 0:
        clear_pairs(queue)
    for chunk in range(cuda.blockIdx.x, queue.counters[MOVE_CHUNKS], cuda.gridDim.x):
        split, start = i64(queue.move_chunks[chunk, 0]), i64(queue.move_chunks[chunk, 1])
        index = i64(queue.splits[split])
        node, ranks = state.nodes[index], state.ranks[index // state.layout.max_nodes]
        test, end = i64(node.test), min(start + queue.chunk_rows, node.end)
        source = queue.rows[node.depth & 1, node.tree]
        target = queue.rows[1 - (node.depth & 1), node.tree]
        for first in range(start + warp.index() * WARP * RUNS, end, cuda.blockDim.x * RUNS):
            lefts, rights = 0, 0
            for run in range(RUNS):
                if first + run * WARP + warp.thread() < end:
                    row = source[first + run * WARP + warp.thread()]
                    left = goes_left(test, code_seen_by(table, ranks, feature_of(test), row))
                    lefts, rights = lefts | i64(left) << run, rights | i64(not left) << run
            for side in range(2):
                picked = rights if side else lefts
                position = _reserve(queue.cursors, 2 * split + side, 1 - 2 * side, picked)
                for run in range(RUNS):
                    moves = (picked >> run) & 1 == 1
                    mask = warp.ballot(moves)
                    if moves:
                        row = source[first + run * WARP + warp.thread()]
                        target[position + warp.count_earlier(mask)] = row
                    position += warp.count_bits(mask)
