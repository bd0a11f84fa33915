"""The loop in which a CPU thread grows a boosted tree: partition, build histograms, find splits."""

from gpuensemble_kernels.common.boosting.best_first import pop
from gpuensemble_kernels.common.boosting.nodes import divide_rows, is_searched, start_root
from gpuensemble_kernels.common.boosting.records import GrowerState
from gpuensemble_kernels.common.compile import Array, i64
from gpuensemble_kernels.common.records import Table
from gpuensemble_kernels.cpu.boosting.histogram import build_histograms
from gpuensemble_kernels.cpu.boosting.partition import copy_rows_back, partition_rows
from gpuensemble_kernels.cpu.boosting.records import N_WAITING, Workspace
from gpuensemble_kernels.cpu.boosting.small_nodes import is_small
from gpuensemble_kernels.cpu.boosting.split import FROM_ROWS, find_splits, release
from gpuensemble_kernels.cpu.compile import inlined, kernel
from gpuensemble_kernels.cpu.intrinsics import exchange, fetch_add, is_raised, peek

N_BUSY = 0
_PATIENCE = 10_000_000  # looks at a slot: a few milliseconds


@kernel
def start_tree(state: GrowerState, round_: int, tree: int, n_rows: int) -> int:
    """Create a tree's root, and return its index."""
    return start_root(state, round_, tree, n_rows)


@kernel
def apply_split(
    state: GrowerState, index: int, n_left: int, is_last: bool, work: Workspace
) -> tuple[int, int, int]:
    """Make a partitioned node's split final. Returns which children need histograms.

    That is: one to be built, its sibling to be found by subtraction, and one to be built after
    those. Each is -1 if there is none.
    """
    smaller, larger = divide_rows(state, index, n_left)
    node = state.nodes[index]
    if is_last or not (is_searched(state, smaller) or is_searched(state, larger)):
        release(state, index, work)
        return i64(-1), i64(-1), i64(-1)
    if node.histogram < 0:
        return larger, i64(-1), smaller
    state.nodes[larger].histogram, node.histogram = node.histogram, -1
    return smaller, larger, i64(-1)


@inlined
def _steal(offers: Array, thread: int, cancelled: Array) -> int:
    """Take an offered node, this thread's own if it can; -1 if none comes soon.

    Giving up is safe, since every thread takes back its own offer before it ends.
    """
    index = exchange(offers, 1 + thread, -1)
    if index >= 0:
        return i64(index)
    fetch_add(offers, N_BUSY, -1)
    for _ in range(_PATIENCE // len(offers) + 1):
        for slot in range(1, len(offers)):
            index = exchange(offers, slot, -1) if peek(offers, slot) >= 0 else -1
            if index >= 0:
                fetch_add(offers, N_BUSY, 1)
                return i64(index)
        if peek(offers, N_BUSY) == 0 or is_raised(cancelled):
            break
    return i64(-1)


@inlined
def _offer_oldest(offers: Array, thread: int, work: Workspace) -> None:
    """Put the oldest waiting node where other threads can steal it, if that slot is free."""
    if work.counts[N_WAITING] and peek(offers, 1 + thread) < 0:
        exchange(offers, 1 + thread, work.waiting[0])
        work.counts[N_WAITING] -= 1
        for place in range(work.counts[N_WAITING]):
            work.waiting[place] = work.waiting[place + 1]


@kernel
def grow_nodes(
    table: Table,
    state: GrowerState,
    most_splits: int,
    large_rows: int,
    work: Workspace,
    offers: Array,
    thread: int,
    cancelled: Array,
) -> tuple[int, int, int, int, int]:
    """Split waiting nodes, until one comes up that has more than `large_rows` rows.

    Returns that node or -1, the splits left, the rows moved and summed, and the nodes searched.

    Threads that share a tree steal work through `offers`, unless that is empty. It holds a count of
    busy threads, a slot for each thread, and more that the caller filled. -1 is a free slot.
    """
    n_moved, n_summed, n_searched = 0, 0, 0
    if len(offers):
        fetch_add(offers, N_BUSY, 1)
    while most_splits and not is_raised(cancelled):
        n_waiting = work.counts[N_WAITING]
        if n_waiting:
            index = i64(work.waiting[n_waiting - 1])
            if state.trees[state.nodes[index].tree].max_leaves:
                index = pop(state.nodes, work.waiting, n_waiting)
            work.counts[N_WAITING] -= 1
        else:
            index = _steal(offers, thread, cancelled) if len(offers) else -1
        if index < 0:
            break
        if len(offers):
            _offer_oldest(offers, thread, work)
        tree = i64(state.nodes[index].tree)
        start, end = i64(state.nodes[index].start), i64(state.nodes[index].end)
        if end - start > large_rows:
            return index, most_splits, n_moved, n_summed, n_searched
        most_splits, n_moved = most_splits - 1, n_moved + end - start
        n_left = partition_rows(table, state, index, start, end, work)
        copy_rows_back(start, n_left, end, start, start + n_left, work)
        from_rows = is_small(state, index)
        if from_rows:
            release(state, index, work)
        summed, sibling, also_summed = apply_split(state, index, n_left, most_splits == 0, work)
        while summed >= 0:
            start, end = i64(state.nodes[summed].start), i64(state.nodes[summed].end)
            if not from_rows:
                build_histograms(state, work.packed, tree, work.rows[start:end], work.staging)
            find_splits(table, state, summed, FROM_ROWS if from_rows else sibling, work)
            n_summed, n_searched = n_summed + end - start, n_searched + 1 + i64(sibling >= 0)
            summed, also_summed = also_summed, i64(-1)
    return i64(-1), most_splits, n_moved, n_summed, n_searched
