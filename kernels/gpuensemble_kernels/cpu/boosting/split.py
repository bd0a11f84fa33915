"""Choosing the splits of a boosted tree on the CPU, from histograms."""

from typing import Any

from gpuensemble_kernels.common.arithmetic import float_bits, from_bits
from gpuensemble_kernels.common.boosting.best_first import push
from gpuensemble_kernels.common.boosting.constraints import may_test
from gpuensemble_kernels.common.boosting.nodes import (
    cell_with_rank,
    copies_in,
    is_searched,
    record_split,
    row_differs,
    score_level,
    set_root_limits,
    worthwhile_gain,
)
from gpuensemble_kernels.common.boosting.records import HESSIAN, NEG_GRADIENT, GrowerState
from gpuensemble_kernels.common.boosting.split import (
    FeatureBins,
    bins_of,
    drawn_choice,
    gradient_sums_of,
    newton_score,
    score_choice,
    split_context_of,
    weight_at,
)
from gpuensemble_kernels.common.categories import rank_of
from gpuensemble_kernels.common.compile import Array, i64, u64
from gpuensemble_kernels.common.gain import NO_SPLIT
from gpuensemble_kernels.common.keys import FEATURE_ORDER, derive, drawn_feature
from gpuensemble_kernels.common.records import N_CODES, Table
from gpuensemble_kernels.cpu.boosting.histogram import cumulate, subtract
from gpuensemble_kernels.cpu.boosting.records import N_FREE, N_WAITING, Workspace
from gpuensemble_kernels.cpu.boosting.small_nodes import best_choice_in_rows, fill_feature
from gpuensemble_kernels.cpu.compile import inlined, kernel, pasted
from gpuensemble_kernels.cpu.intrinsics import assume_no_overlap, fetch_add

FROM_ROWS = -2


@pasted
def _newton_ceiling(
    state: GrowerState,
    index: int,
    feature: int,
    column: FeatureBins,
    width: int,
    has_l1: bool,
    work: Workspace,
) -> float:
    """An upper bound on a feature's best score. Each candidate's goes to `work.scores`.

    It ignores the limits on rows and weight, so that the loop vectorises.
    """
    node, pool = gradient_sums_of(state, index), work.pool
    direction = state.directions[state.trees[state.nodes[index].tree].lane, feature]
    highest = float_bits(NO_SPLIT)  # scores that are not negative are ordered like their bits
    for with_missing in range(1 + i64(pool[u64(column.missing)] > 0)):
        more_hessian = with_missing * pool[u64(column.missing + HESSIAN)]
        more_gradient = with_missing * pool[u64(column.missing + NEG_GRADIENT)]
        scores, first = work.scores[with_missing * N_CODES :], u64(column.first)
        for last in range(u64(column.n_bins)):
            at = first + last * u64(width)
            hessian = pool[at] + more_hessian * i64(pool[at] > 0)
            gradient = pool[at + u64(NEG_GRADIENT)] + more_gradient
            scores[last] = newton_score(node, has_l1, direction, hessian, gradient)
            highest = max(highest, float_bits(scores[last]))
    return from_bits(highest)


@inlined
def best_choice(
    state: GrowerState, index: int, feature: int, work: Any, to_beat: float
) -> tuple[float, int]:
    """The feature's best score and choice, or `to_beat` and -1 if none is better."""
    column = bins_of(state, state.nodes[index].histogram, feature)
    screened, best, chosen = not state.layout.has_classes, to_beat, -1
    first, end = i64(0), i64(2 * column.n_bins)
    if state.trees[state.nodes[index].tree].random_splits:
        first = drawn_choice(state.layout, state.nodes[index].key, feature, work.pool, column)
        screened, end = False, first + 2
    if screened:
        width = state.layout.width
        if state.layout.has_l1:
            ceiling = _newton_ceiling(state, index, feature, column, width, True, work)
        elif width == 2:
            ceiling = _newton_ceiling(state, index, feature, column, 2, False, work)
        else:
            ceiling = _newton_ceiling(state, index, feature, column, 4, False, work)
        if ceiling <= best:
            return best, chosen
        # With no further limit the ceiling is reached, so all below it can be skipped.
        is_free = width == 2 and state.trees[state.nodes[index].tree].min_leaf_weight == 1
        if ceiling > 0.0 and is_free:
            best = from_bits(float_bits(ceiling) - 1)
    step = 1 if weight_at(state.layout, work.pool, column.missing) > 0 else 2
    node = split_context_of(state, state.layout, index, feature)
    for choice in range(first, end, step):
        if not screened or work.scores[u64((choice & 1) * N_CODES + (choice >> 1))] > best:
            score = score_choice(state.layout, node, state.sums, work.pool, column, choice)
            if score > best:
                best, chosen = score, choice
    return best, chosen


@inlined
def _any_row_differs(state: GrowerState, index: int, rows: Array, n_copies: int) -> bool:
    node, position = state.nodes[index], i64(state.nodes[index].start)
    while position < node.end and not row_differs(state, index, rows[u64(position)], n_copies):
        position += 1
    return position < node.end


@inlined
def is_pure(state: GrowerState, index: int, work: Any) -> bool:
    """Whether all the node's rows want the same leaf value.

    Copies are counted only if a bound on their number leaves the answer open.
    """
    node = state.nodes[index]
    if len(work.rows) == 0:
        return node.is_pure != 0
    start, end, most_copies = i64(node.start), i64(node.end), state.trees[node.tree].most_copies
    if _any_row_differs(state, index, work.rows, (end - start) * most_copies):
        return False
    if most_copies == 1:
        return True
    n_copies = copies_in(state, index, work.rows, start, end, 1)
    return not _any_row_differs(state, index, work.rows, n_copies)


@inlined
def _find_split(
    table: Table, state: GrowerState, index: int, from_rows: bool, work: Workspace
) -> None:
    """Choose and record a node's best split, if it has one.

    Try features in the node's order, a group at a time, until a group holds a valid split.
    """
    if not is_searched(state, index):
        return
    if not state.layout.has_classes and is_pure(state, index, work):
        return
    node = state.nodes[index]
    tree, order = state.trees[node.tree], derive(node.key, FEATURE_ORDER)
    best, best_feature, chosen, n_tried = NO_SPLIT, 0, 0, 0
    for position in range(i64(tree.n_features)):
        if best != NO_SPLIT and n_tried % tree.max_features == 0:
            break
        feature = drawn_feature(tree, state.subspaces, order, position)
        if tree.constraints >= 0 and not may_test(state, index, feature):
            continue
        n_tried += 1
        if from_rows:
            best, choice = best_choice_in_rows(table, state, index, feature, work, best)
        else:
            best, choice = best_choice(state, index, feature, work, best)
        if choice >= 0:
            best_feature, chosen = feature, choice
    gain = -1.0 if best == NO_SPLIT else worthwhile_gain(state, index, best)
    if gain >= 0.0:
        if from_rows:
            fill_feature(table, state, index, best_feature, work)
        tree_slot = index // state.layout.max_nodes
        child = tree_slot * state.layout.max_nodes + fetch_add(state.n_nodes, tree_slot, 2)
        record_split(state, index, child, work.pool, best_feature, chosen, gain)


@inlined
def release(state: GrowerState, index: int, work: Workspace) -> None:
    """Return a node's histogram to the thread's free list."""
    node = state.nodes[index]
    if node.histogram >= 0:
        work.free[work.counts[N_FREE]], node.histogram = node.histogram, -1
        work.counts[N_FREE] += 1


@kernel
def find_splits(
    table: Table, state: GrowerState, built: int, sibling: int, work: Workspace
) -> None:
    """Find the split of node `built`, whose histogram is in staging, and queue it if it has one.

    A sibling, unless -1, is done too, by subtraction from the histogram that it inherited. A node
    keeps its histogram while it waits, unless the pool would run out. With FROM_ROWS as the
    sibling, the node is a small one that has no histogram.
    """
    assume_no_overlap()
    counts, tree = work.counts, state.nodes[built].tree
    counts[N_FREE] -= 1
    state.nodes[built].histogram = histogram = i64(work.free[counts[N_FREE]])
    from_rows = sibling == FROM_ROWS
    if not from_rows:
        cumulate(table, state, tree, histogram, work)
    if sibling >= 0:
        subtract(state, i64(state.nodes[sibling].histogram), histogram, work)
    for index in (sibling, built):  # the smaller is taken first, so the stack stays short
        if index < 0:
            continue
        _find_split(table, state, index, from_rows, work)
        if from_rows or state.nodes[index].child < 0 or (index == built and counts[N_FREE] == 0):
            release(state, index, work)
        if state.nodes[index].child >= 0:
            if state.trees[tree].max_leaves:
                push(state.nodes, work.waiting, counts[N_WAITING], index)
            else:
                work.waiting[counts[N_WAITING]] = index
            counts[N_WAITING] += 1


@kernel
def init_root(table: Table, state: GrowerState, root: int, work: Workspace) -> None:
    """Set the root's sums and the tree's order of levels, from the histogram in staging."""
    layout, staging, width = state.layout, work.staging, state.layout.width
    for word in range(width):
        state.sums[root * width + word] = 0
        for cell in range(state.cell_start[1]):
            state.sums[root * width + word] += staging[cell * width + word]
    set_root_limits(state, root)
    for feature in range(len(table.n_bins)):
        slot, n_levels = table.category_slot[feature], i64(table.n_bins[feature])
        if slot < 0:
            continue
        for level in range(n_levels):
            at = (state.cell_start[feature] + 1 + level) * width
            work.level_weights[level] = weight_at(layout, staging, at)
            work.scores[level] = score_level(state, root, feature, level, staging, at)
        ranks = state.ranks[root // layout.max_nodes, slot]
        for level in range(N_CODES):
            ranks[level] = rank_of(level, n_levels, work.level_weights, work.scores)
        for rank in range(n_levels):
            cell = cell_with_rank(ranks, n_levels, rank)
            state.ranked_cells[state.nodes[root].tree, slot, rank] = cell
