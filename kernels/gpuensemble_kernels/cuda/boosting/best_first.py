"""Which of a level's splits best-first growth would make, under a limit on leaves.

Each tree keeps its splits in the order in which best-first growth would make them. Deeper nodes
never change that order, and only push some further back. So a level's nodes are merged into it, and
what falls past the limit stays a leaf for good.
"""

import numpy as np

from gpuensemble_kernels.common.boosting.best_first import precedes
from gpuensemble_kernels.common.boosting.nodes import tree_slot_of
from gpuensemble_kernels.common.boosting.records import GrowerState
from gpuensemble_kernels.common.compile import Array, i32, i64, u64
from gpuensemble_kernels.cuda import warp
from gpuensemble_kernels.cuda.boosting.queue import add_split
from gpuensemble_kernels.cuda.boosting.records import PAIRS, ROUND, NodeQueue
from gpuensemble_kernels.cuda.toolchain import cuda, device, kernel
from gpuensemble_kernels.cuda.warp import WARP


@device
def _slot_of(nodes: Array, order: Array, n_old: int, index: int) -> int:
    """How many old splits come first: those up to its parent, and then until it beats one."""
    start = i64(nodes[nodes[index].parent].place) + 1 if n_old else 0
    for first in range(start, n_old, WARP):
        place = first + warp.thread()
        beaten = warp.ballot(place < n_old and precedes(nodes, index, order[u64(place)]))
        if beaten:
            return first + warp.lowest_bit(beaten)
    return n_old


@kernel
def order_splits(state: GrowerState, queue: NodeQueue, round_: int) -> None:
    """Merge a level's splits into best-first order, and queue those within the limit on leaves.

    A block owns a tree.
    """
    count = cuda.shared.array(1, np.int32)
    tree, thread, threads = i64(cuda.blockIdx.x), i64(cuda.threadIdx.x), i64(cuda.blockDim.x)
    nodes, most_splits = state.nodes, i64(state.trees[tree].max_leaves) - 1
    if most_splits < 0 or queue.counters[PAIRS] == 0:
        return
    order, n_old = queue.split_order[tree], i64(queue.n_ordered[tree])
    merged, slots = queue.merging[tree, 0], queue.merging[tree, 1]  # old nodes, and then new
    root = tree_slot_of(state, round_ + queue.progress[ROUND], tree) * state.layout.max_nodes
    if thread == 0:
        count[0] = n_old
    cuda.syncthreads()
    for item in range(thread, max(2 * n_old, 1), threads):
        index = nodes[order[item >> 1]].child + (item & 1) if n_old else root
        if nodes[index].child >= 0 and not nodes[index].is_split:
            merged[cuda.atomic.add(count, 0, i32(1))] = index
    for item in range(thread, n_old, threads):
        merged[item], slots[item] = order[item], item
    cuda.syncthreads()
    n_all = i64(count[0])
    for item in range(n_old + warp.index(), n_all, threads >> 5):
        slot = _slot_of(nodes, order, n_old, i64(merged[item]))
        if warp.thread() == 0:
            slots[item] = slot
    cuda.syncthreads()
    for item in range(thread, n_all, threads):
        index, slot = i64(merged[item]), slots[item]
        place = i64(slot)
        for other in range(u64(n_old), u64(n_all)):
            if slots[other] != slot:
                place += i64(slots[other] < slot)
            elif item < n_old or precedes(nodes, merged[other], index):
                place += 1
        if place >= most_splits:
            nodes[index].is_split, nodes[index].child = 0, -1
        else:
            order[place], nodes[index].place = index, place
            if item >= n_old:
                add_split(state, queue, index)
    if thread == 0:
        queue.n_ordered[tree] = min(n_all, most_splits)
