"""Which of a level's cuts best-first growth would make, under a limit on leaves.

Each tree keeps its splits in the order in which best-first growth would make them. Deeper nodes
never change that order, and only push some further back. So a level's nodes are merged into it, and
what falls past the limit stays a leaf for good.
"""

import numpy as np

from gpuensemble_kernels.common.boosting.best_first import precedes
from gpuensemble_kernels.common.boosting.branching import plot_of
from gpuensemble_kernels.common.boosting.records import Grove
from gpuensemble_kernels.common.compile import Array, i32, i64, u64
from gpuensemble_kernels.cuda.boosting.agenda import add_split
from gpuensemble_kernels.cuda.boosting.records import FAMILIES, ROUND, Agenda
from gpuensemble_kernels.cuda.toolchain import cuda, device, kernel
from gpuensemble_kernels.cuda.warp import WARP, ballot, first_lane, lane_id, warp_id


@device
def _slot_of(buds: Array, order: Array, n_old: int, index: int) -> int:
    """How many old splits come first: those up to its parent, and then until it beats one."""
    start = i64(buds[buds[index].parent].place) + 1 if n_old else 0
    for first in range(start, n_old, WARP):
        place = first + lane_id()
        beaten = ballot(place < n_old and precedes(buds, index, order[u64(place)]))
        if beaten:
            return first + first_lane(beaten)
    return n_old


@kernel
def order_splits(grove: Grove, agenda: Agenda, round_: int) -> None:
    """A block merges a tree's new cuts into its order, and lists those within the limit."""
    count = cuda.shared.array(1, np.int32)
    tree, thread, threads = i64(cuda.blockIdx.x), i64(cuda.threadIdx.x), i64(cuda.blockDim.x)
    buds, most_splits = grove.buds, i64(grove.trees[tree].max_leaves) - 1
    if most_splits < 0 or agenda.counters[FAMILIES] == 0:
        return
    order, n_old = agenda.split_order[tree], i64(agenda.n_ordered[tree])
    nodes, slots = agenda.merging[tree, 0], agenda.merging[tree, 1]  # old nodes, and then new
    root = plot_of(grove, round_ + agenda.clock[ROUND], tree) * grove.layout.room
    if thread == 0:
        count[0] = n_old
    cuda.syncthreads()
    for item in range(thread, max(2 * n_old, 1), threads):
        index = buds[order[item >> 1]].child + (item & 1) if n_old else root
        if buds[index].child >= 0 and not buds[index].splits:
            nodes[cuda.atomic.add(count, 0, i32(1))] = index
    for item in range(thread, n_old, threads):
        nodes[item], slots[item] = order[item], item
    cuda.syncthreads()
    n_all = i64(count[0])
    for item in range(n_old + warp_id(), n_all, threads >> 5):
        slot = _slot_of(buds, order, n_old, i64(nodes[item]))
        if lane_id() == 0:
            slots[item] = slot
    cuda.syncthreads()
    for item in range(thread, n_all, threads):
        index, slot = i64(nodes[item]), slots[item]
        place = i64(slot)
        for other in range(u64(n_old), u64(n_all)):
            if slots[other] != slot:
                place += i64(slots[other] < slot)
            elif item < n_old or precedes(buds, nodes[other], index):
                place += 1
        if place >= most_splits:
            buds[index].splits, buds[index].child = 0, -1
        else:
            order[place], buds[index].place = index, place
            if item >= n_old:
                add_split(grove, agenda, index)
    if thread == 0:
        agenda.n_ordered[tree] = min(n_all, most_splits)
