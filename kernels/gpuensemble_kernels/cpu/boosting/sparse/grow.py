"""The loop that grows a boosted tree on a sparse table, one sibling pair at a time."""

import numpy as np

from gpuensemble_kernels.common.boosting.best_first import pop, push
from gpuensemble_kernels.common.boosting.nodes import (
    divide_rows,
    is_searched,
    record_split,
    set_root_limits,
    start_root,
    worthwhile_gain,
)
from gpuensemble_kernels.common.boosting.records import GrowerState
from gpuensemble_kernels.common.compile import Array, i64, u64
from gpuensemble_kernels.common.gain import NO_SPLIT
from gpuensemble_kernels.common.nodes import feature_of, goes_left
from gpuensemble_kernels.common.records import Table
from gpuensemble_kernels.cpu.boosting.sparse.histogram import (
    add_row,
    divide_list,
    list_root,
    sum_entries,
)
from gpuensemble_kernels.cpu.boosting.sparse.records import Cells, SparseWorkspace
from gpuensemble_kernels.cpu.boosting.sparse.split import (
    count_turns,
    expand_feature,
    feature_at,
    search_list,
)
from gpuensemble_kernels.cpu.boosting.split import is_pure
from gpuensemble_kernels.cpu.compile import inlined, kernel
from gpuensemble_kernels.cpu.intrinsics import assume_no_overlap, is_raised, stack_array
from gpuensemble_kernels.cpu.sparse import expand_column, is_better

_WORK_PER_CELL = 4  # against summing an entry


@inlined
def _open(state: GrowerState, index: int, member: int, work: SparseWorkspace) -> None:
    """Decide whether a node is to be searched, and prepare for that."""
    is_open = index >= 0 and is_searched(state, index)
    is_open = is_open and (state.layout.has_classes or not is_pure(state, index, work))
    work.is_open[member] = is_open
    if is_open:
        state.nodes[index].histogram = 0
        count_turns(state, index, work.turns[member])


@kernel
def start_tree(
    state: GrowerState, round_: int, tree: int, n_rows: int, work: SparseWorkspace
) -> int:
    """Create the root of a tree whose rows are listed, and return its index."""
    root, cell = start_root(state, round_, tree, n_rows), stack_array(1, np.uint32)
    sums, cell[0], work.n_waiting[0] = state.sums[root * state.layout.width :], 0, 0
    for word in range(state.layout.width):
        sums[word] = 0
    for row in work.rows[:n_rows]:
        add_row(state, tree, row, cell, sums)
    set_root_limits(state, root)
    _open(state, root, 0, work)
    work.is_open[1] = False
    return root


@kernel
def search_stripe(
    table: Table,
    state: GrowerState,
    cells: Cells,
    built: int,
    sibling: int,
    stripe: int,
    work: SparseWorkspace,
) -> None:
    """Make the lists of a sibling pair in one stripe, and search them. A root's sibling is -1."""
    assume_no_overlap()
    n_entries = sum_entries(state, cells, built, stripe, work)
    if sibling < 0:
        list_root(state, cells, stripe, work)
    else:
        divide_list(state, cells, (built, sibling), n_entries, stripe, work)
    for member in range(2):
        if work.is_open[member]:
            search_list(table, state, cells, sibling if member else built, member, stripe, work)


@inlined
def _record(
    table: Table, state: GrowerState, cells: Cells, index: int, member: int, work: SparseWorkspace
) -> None:
    """Record the best of the stripes' splits, if it is worthwhile, and queue the node."""
    tree, found, stripe = state.trees[state.nodes[index].tree], work.found[member], 0
    for other in range(1, len(found)):
        rival, best = found[other], found[stripe]
        if is_better(rival.score, rival.turn, best.score, best.turn, tree.max_features):
            stripe = other
    best = found[stripe]
    gain = -1.0 if best.score == NO_SPLIT else worthwhile_gain(state, index, best.score)
    if gain < 0.0:
        return
    expand_feature(table, state, cells, index, stripe, best.place, work)
    tree_slot, feature = index // state.layout.max_nodes, feature_at(cells, work, best.place)
    child = tree_slot * state.layout.max_nodes + state.n_nodes[tree_slot]
    state.n_nodes[tree_slot] += 2
    record_split(state, index, child, work.pool, feature, best.choice, gain)
    if tree.max_leaves:
        push(state.nodes, work.waiting, work.n_waiting[0], index)
    else:
        work.waiting[work.n_waiting[0]] = index
    work.n_waiting[0] += 1


@inlined
def _partition(table: Table, cells: Cells, test: int, rows: Array, work: SparseWorkspace) -> int:
    """Move the rows that go left to the front, keeping each side's order. Returns their count."""
    expand_column(table.codes, cells.columns, feature_of(test), rows, work.column)
    n_left, n_right = 0, 0
    for position in range(u64(len(rows))):
        row = rows[position]
        left = i64(goes_left(test, work.column[row]))
        rows[u64(n_left)], work.spare[u64(n_right)] = row, row
        n_left, n_right = n_left + left, n_right + 1 - left
    for offset in range(u64(n_right)):
        rows[u64(n_left) + offset] = work.spare[offset]
    return n_left


@kernel
def grow_nodes(
    table: Table,
    state: GrowerState,
    cells: Cells,
    built: int,
    sibling: int,
    most_splits: int,
    shared_work: int,
    work: SparseWorkspace,
    cancelled: Array,
) -> tuple[int, int, int, int]:
    """Go on from a pair whose stripes are searched, until one takes more than `shared_work`.

    Returns that pair, or -1 for it when the tree is done, and then the splits left and its work.
    """
    n_stripes, row_entries = work.found.shape[1], len(cells.of_entry) / len(work.column)
    while not is_raised(cancelled):
        for member in range(1, -1, -1):
            if work.is_open[member]:
                _record(table, state, cells, sibling if member else built, member, work)
        n_waiting = work.n_waiting[0]
        if n_waiting == 0 or most_splits == 0:
            break
        index, work.n_waiting[0] = i64(work.waiting[n_waiting - 1]), n_waiting - 1
        if state.trees[state.nodes[index].tree].max_leaves:
            index = pop(state.nodes, work.waiting, n_waiting)
        node, most_splits = state.nodes[index], most_splits - 1
        n_left = _partition(table, cells, i64(node.test), work.rows[node.start : node.end], work)
        built, sibling = divide_rows(state, index, n_left)
        for member in range(2):
            _open(state, -1 if most_splits == 0 else sibling if member else built, member, work)
        if not (work.is_open[0] or work.is_open[1]):
            continue
        cost = i64((state.nodes[built].end - state.nodes[built].start) * row_entries)
        for stripe in range(n_stripes):
            cost += _WORK_PER_CELL * work.spans[index % state.layout.max_nodes, stripe].n_cells
        if cost > shared_work:
            return built, sibling, most_splits, cost
        for stripe in range(n_stripes):
            search_stripe(table, state, cells, built, sibling, stripe, work)
    return i64(-1), i64(-1), most_splits, i64(0)
