"""Putting nodes on the work lists."""

from gpuensemble_kernels.common.boosting.best_first import pop, push
from gpuensemble_kernels.common.boosting.branching import (
    divide_rows,
    is_searched,
    plant_root,
    plot_of,
)
from gpuensemble_kernels.common.boosting.records import Grove
from gpuensemble_kernels.common.compile import Array, Record, i32, i64
from gpuensemble_kernels.cuda.boosting.records import (
    FAMILIES,
    HISTOGRAMS,
    MOVE_CHUNKS,
    SPLITS,
    SUM_CHUNKS,
    Agenda,
)
from gpuensemble_kernels.cuda.toolchain import cuda, device, kernel


@device
def _add_chunks(agenda: Agenda, counter: int, chunks: Array, owner: int, bud: Record) -> None:
    n_chunks = (i64(bud.end) - bud.start + agenda.chunk_rows - 1) // agenda.chunk_rows
    first = i64(cuda.atomic.add(agenda.counters, counter, i32(n_chunks)))
    for chunk in range(n_chunks):
        chunks[first + chunk, 0] = owner
        chunks[first + chunk, 1] = bud.start + chunk * agenda.chunk_rows


@device
def _add_family(grove: Grove, agenda: Agenda, built: int, sibling: int) -> None:
    family, bud = i64(cuda.atomic.add(agenda.counters, FAMILIES, i32(1))), grove.buds[built]
    agenda.families[family, 0], agenda.families[family, 1] = built, sibling
    if agenda.subtracts:
        bud.histogram = cuda.atomic.add(agenda.counters, HISTOGRAMS, i32(1))
    else:
        bud.histogram = family % agenda.wave
    _add_chunks(agenda, SUM_CHUNKS, agenda.sum_chunks, family, bud)


@device
def add_split(grove: Grove, agenda: Agenda, index: int) -> None:
    split, bud = i64(cuda.atomic.add(agenda.counters, SPLITS, i32(1))), grove.buds[index]
    agenda.splits[split] = index
    agenda.cursors[2 * split], agenda.cursors[2 * split + 1] = bud.start, bud.end
    _add_chunks(agenda, MOVE_CHUNKS, agenda.move_chunks, split, bud)


@kernel
def plant_round(grove: Grove, agenda: Agenda, round_: int) -> None:
    """A thread starts a tree, whose rows have been listed."""
    tree = i64(cuda.grid(1))
    if tree < len(grove.trees):
        root = plant_root(grove, round_ + agenda.clock[0], tree, agenda.n_rows[tree])
        agenda.n_rows[tree] = 0
        _add_family(grove, agenda, root, -1)


@kernel
def replay_best_first(grove: Grove, agenda: Agenda, round_: int) -> None:
    """A thread replays best-first growth on a tree so far, and lists the new splits that it makes.

    Deeper nodes can only push others further back, so what it does not reach stays a leaf for good.
    """
    tree, buds = i64(cuda.grid(1)), grove.buds
    if tree >= len(grove.trees):
        return
    heap, size = agenda.heaps[tree], 0
    heap[0] = plot_of(grove, round_ + agenda.clock[0], tree) * grove.layout.room
    if grove.trees[tree].max_leaves and buds[heap[0]].child >= 0:
        size = 1
    n_splits = 0
    while size and n_splits < grove.trees[tree].max_leaves - 1:
        index = pop(buds, heap, size)
        size, n_splits = size - 1, n_splits + 1
        if not buds[index].splits:
            add_split(grove, agenda, index)
            continue
        for child in range(buds[index].child, buds[index].child + 2):
            if buds[child].child >= 0:
                push(buds, heap, size, child)
                size += 1
    for place in range(size):
        buds[heap[place]].splits, buds[heap[place]].child = 0, -1


@kernel
def branch_level(grove: Grove, agenda: Agenda) -> None:
    """A thread makes one split final, and lists the children for the next level."""
    for split in range(cuda.grid(1), agenda.counters[SPLITS], cuda.gridsize(1)):
        index = i64(agenda.splits[split])
        n_left = i64(agenda.cursors[2 * split]) - grove.buds[index].start
        smaller, larger = divide_rows(grove, index, n_left)
        if not agenda.subtracts:
            for child in (smaller, larger):
                if is_searched(grove, child):
                    _add_family(grove, agenda, child, -1)
        elif is_searched(grove, smaller) or is_searched(grove, larger):
            grove.buds[larger].histogram = grove.buds[index].histogram
            _add_family(grove, agenda, smaller, larger)
