"""One thread's growth of a tree, or of a part of one."""

from gpuensemble_kernels.common.boosting.best_first import pop
from gpuensemble_kernels.common.boosting.branching import divide_rows, is_searched, plant_root
from gpuensemble_kernels.common.boosting.records import Grove
from gpuensemble_kernels.common.compile import Array, i64
from gpuensemble_kernels.common.records import Table
from gpuensemble_kernels.cpu.boosting.histogram import sum_rows
from gpuensemble_kernels.cpu.boosting.partition import put_back, sift
from gpuensemble_kernels.cpu.boosting.records import N_WAITING, Bench
from gpuensemble_kernels.cpu.boosting.split import release, settle
from gpuensemble_kernels.cpu.compile import inlined, kernel
from gpuensemble_kernels.cpu.intrinsics import exchange, fetch_add, is_raised, peek

N_BUSY = 0
_PATIENCE = 10_000_000  # looks at a slot: a few milliseconds


@kernel
def plant(grove: Grove, round_: int, tree: int, n_rows: int) -> int:
    return plant_root(grove, round_, tree, n_rows)


@kernel
def branch(
    grove: Grove, index: int, n_left: int, is_last: bool, bench: Bench
) -> tuple[int, int, int]:
    """Split a node. Returns what its children need, each -1 if nothing.

    That is: one to be summed, a sibling to be subtracted, and one to be summed after those.
    """
    smaller, larger = divide_rows(grove, index, n_left)
    bud = grove.buds[index]
    if is_last or not (is_searched(grove, smaller) or is_searched(grove, larger)):
        release(grove, index, bench)
        return i64(-1), i64(-1), i64(-1)
    if bud.histogram < 0:
        return larger, i64(-1), smaller
    grove.buds[larger].histogram, bud.histogram = bud.histogram, -1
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
def _offer_oldest(offers: Array, thread: int, bench: Bench) -> None:
    if bench.counts[N_WAITING] and peek(offers, 1 + thread) < 0:
        exchange(offers, 1 + thread, bench.waiting[0])
        bench.counts[N_WAITING] -= 1
        for place in range(bench.counts[N_WAITING]):
            bench.waiting[place] = bench.waiting[place + 1]


@kernel
def grow_waiting(
    table: Table,
    grove: Grove,
    most_splits: int,
    large_rows: int,
    bench: Bench,
    offers: Array,
    thread: int,
    cancelled: Array,
) -> tuple[int, int, int, int, int]:
    """Split waiting nodes, until one comes up that has more than `large_rows` rows.

    Returns that node or -1, the splits left, the rows moved and summed, and the nodes settled.

    Threads that share a tree take nodes from one another through `offers`, unless that is empty:
    a count of busy threads, a slot for each thread, and more that the caller filled. -1 is free.
    """
    n_moved, n_summed, n_settled = 0, 0, 0
    if len(offers):
        fetch_add(offers, N_BUSY, 1)
    while most_splits and not is_raised(cancelled):
        n_waiting = bench.counts[N_WAITING]
        if n_waiting:
            index = i64(bench.waiting[n_waiting - 1])
            if grove.trees[grove.buds[index].tree].max_leaves:
                index = pop(grove.buds, bench.waiting, n_waiting)
            bench.counts[N_WAITING] -= 1
        else:
            index = _steal(offers, thread, cancelled) if len(offers) else -1
        if index < 0:
            break
        if len(offers):
            _offer_oldest(offers, thread, bench)
        tree = i64(grove.buds[index].tree)
        start, end = i64(grove.buds[index].start), i64(grove.buds[index].end)
        if end - start > large_rows:
            return index, most_splits, n_moved, n_summed, n_settled
        most_splits, n_moved = most_splits - 1, n_moved + end - start
        n_left = sift(table, grove, index, start, end, bench)
        put_back(start, n_left, end, start, start + n_left, bench)
        built, sibling, then = branch(grove, index, n_left, most_splits == 0, bench)
        while built >= 0:
            start, end = i64(grove.buds[built].start), i64(grove.buds[built].end)
            sum_rows(grove, bench.packed, tree, bench.rows[start:end], bench.staging)
            settle(table, grove, built, sibling, bench)
            n_summed, n_settled = n_summed + end - start, n_settled + 1 + i64(sibling >= 0)
            built, then = then, i64(-1)
    return i64(-1), most_splits, n_moved, n_summed, n_settled
