"""Finding a node's best split in one stripe of a sparse table.

Each listed cell gets a ceiling: the score of parting its run, up to it, from all other rows. Only a
feature whose ceiling reaches the best so far is expanded, and searched as a dense table's is.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuensemble_kernels.common.arithmetic import float_bits, from_bits
from gpuensemble_kernels.common.boosting.constraints import may_test
from gpuensemble_kernels.common.boosting.records import GrowerState
from gpuensemble_kernels.common.boosting.split import (
    bins_of,
    gradient_sums_of,
    newton_score,
    weight_at,
)
from gpuensemble_kernels.common.compile import Array, Record, i64, u64
from gpuensemble_kernels.common.gain import NO_SPLIT, channel_term, split_score
from gpuensemble_kernels.common.keys import FEATURE_ORDER, derive, drawn_feature, position_of
from gpuensemble_kernels.common.records import Table
from gpuensemble_kernels.cpu.boosting.sparse.records import (
    MISSING_RUN,
    RUN_BITS,
    Cells,
    SparseWorkspace,
)
from gpuensemble_kernels.cpu.boosting.split import best_choice
from gpuensemble_kernels.cpu.compile import inlined
from gpuensemble_kernels.cpu.intrinsics import black_box, stack_array
from gpuensemble_kernels.cpu.sparse import NO_TURN, group_end, is_better

_BLOCK = 256  # cells whose ceilings are found together
_RUN = -1  # the word of `running` that holds the run at hand


class _Dense(NamedTuple):
    """The part of a dense table's `Workspace` that `best_choice` reads."""

    pool: Array
    scores: Array


@inlined
def _counts_turns(tree: Record) -> bool:
    """Whether a feature's turn depends on the features before it."""
    return tree.subspace >= 0 or (tree.constraints >= 0 and tree.max_features < tree.n_features)


@inlined
def count_turns(state: GrowerState, index: int, turns: Array) -> None:
    """Fill `turns` for a node, if its tree needs them."""
    tree, n_tried = state.trees[state.nodes[index].tree], 0
    if not _counts_turns(tree):
        return
    order = derive(state.nodes[index].key, FEATURE_ORDER)
    for feature in range(u64(len(turns))):
        turns[feature] = -1
    for position in range(i64(tree.n_features)):
        feature = drawn_feature(tree, state.subspaces, order, position)
        if tree.constraints < 0 or may_test(state, index, feature):
            turns[feature] = n_tried if turns[feature] < 0 else turns[feature]
            n_tried += 1


@inlined
def _turn_of(state: GrowerState, index: int, feature: int, turns: Array) -> int:
    """A feature's place in the node's order, or -1 if the node may not test it."""
    tree = state.trees[state.nodes[index].tree]
    if _counts_turns(tree):
        return i64(turns[feature])
    if tree.constraints >= 0 and not may_test(state, index, feature):
        return i64(-1)
    order = derive(state.nodes[index].key, FEATURE_ORDER)
    return position_of(order, feature, i64(tree.n_features), i64(tree.feature_bits))


@inlined
def feature_at(cells: Cells, work: SparseWorkspace, place: int) -> int:
    return i64(cells.runs[work.listed[u64(place)]]) >> RUN_BITS


@inlined
def expand_feature(
    table: Table,
    state: GrowerState,
    cells: Cells,
    index: int,
    stripe: int,
    place: int,
    work: SparseWorkspace,
) -> None:
    """Write the feature of the cell at `place` to the pool, with its zero bin by subtraction."""
    span, width = work.spans[index % state.layout.max_nodes, stripe], state.layout.width
    feature, pool = feature_at(cells, work, place), work.pool
    column = bins_of(state, 0, feature)
    zero = column.first + table.codes.zero_codes[feature] * width
    for at in range(column.first - width, column.missing + width):
        pool[u64(at)] = 0
    for word in range(width):
        pool[zero + word] = state.sums[index * width + word]
    while place > span.start and feature_at(cells, work, place - 1) == feature:
        place -= 1
    while place < span.start + span.n_cells and feature_at(cells, work, place) == feature:
        at = column.first + min(i64(cells.codes[work.listed[place]]), column.n_bins) * width
        for word in range(width):
            pool[u64(at + word)] = amount = work.sums[u64(place * width + word)]
            pool[u64(zero + word)] -= amount
        place += 1
    for at in range(column.first + width, column.missing):
        pool[u64(at)] += black_box(pool[u64(at - width)])


@inlined
def _newton_ceilings(
    state: GrowerState,
    cells: Cells,
    index: int,
    span: tuple[int, int],
    running: Array,
    ceilings: Array,
    work: SparseWorkspace,
) -> int:
    """Fill `ceilings` for a span of the list. Returns the bitwise or of its runs."""
    layout, (first, n) = state.layout, span
    hessians, gradients = stack_array(_BLOCK, np.int64), stack_array(_BLOCK, np.int64)
    hessian, gradient, n_rows, previous, seen = running[0], running[1], running[2], running[_RUN], 0
    least = i64(state.trees[state.nodes[index].tree].min_leaf_rows) if layout.rows_word else 0
    most = state.sums[index * layout.width + layout.rows_word] - least
    for i in range(u64(n)):
        run, at = i64(cells.runs[work.listed[u64(first) + i]]), (first + i64(i)) * layout.width
        same, previous, seen = black_box(-i64(run == previous)), run, seen | run
        hessian = (hessian & same) + work.sums[u64(at)]
        gradient = (gradient & same) + work.sums[u64(at + 1)]
        hessians[i], gradients[i] = hessian, gradient
        if least:
            n_rows = (n_rows & same) + work.sums[u64(at + layout.rows_word)]
            hessians[i] &= black_box(-i64((least <= n_rows) & (n_rows <= most)))
    running[0], running[1], running[2], running[_RUN] = hessian, gradient, n_rows, previous
    node = gradient_sums_of(state, index)
    if layout.has_l1:
        for i in range(u64(n)):
            ceilings[i] = newton_score(node, True, 0, hessians[i], gradients[i])
    else:
        for i in range(u64(n)):
            ceilings[i] = newton_score(node, False, 0, hessians[i], gradients[i])
    return seen


@inlined
def _class_ceilings(
    state: GrowerState,
    cells: Cells,
    index: int,
    span: tuple[int, int],
    running: Array,
    ceilings: Array,
    work: SparseWorkspace,
) -> int:
    """`_newton_ceilings` for a tree of classes."""
    layout, criterion, seen = state.layout, state.trees[state.nodes[index].tree].criterion, 0
    totals = state.sums[index * layout.width :]
    total = weight_at(layout, totals, 0)
    for i in range(span[1]):
        run, weight, terms = i64(cells.runs[work.listed[u64(span[0] + i)]]), 0, 0.0
        same, running[_RUN], seen = black_box(-i64(run == running[_RUN])), run, seen | run
        for channel in range(u64(layout.n_channels)):
            amount = work.sums[u64((span[0] + i) * layout.width) + channel]
            running[channel] = (running[channel] & same) + amount
            weight += black_box(running[channel])
        for channel in range(u64(layout.n_channels)):
            part = running[channel]
            terms += channel_term(criterion, part, totals[channel] - part, weight, total - weight)
        score = split_score(criterion, terms, weight, total - weight)
        ceilings[u64(i)] = score if 0 < weight < total else NO_SPLIT
    return seen


@inlined
def search_list(
    table: Table,
    state: GrowerState,
    cells: Cells,
    index: int,
    member: int,
    stripe: int,
    work: SparseWorkspace,
) -> None:
    """Fill found[member, stripe] with the node's best split among the stripe's features."""
    span, found = work.spans[index % state.layout.max_nodes, stripe], work.found[member, stripe]
    max_features = i64(state.trees[state.nodes[index].tree].max_features)
    ceilings, running = stack_array(_BLOCK, np.float64), work.running[stripe]
    dense, end = _Dense(work.pool, work.scores[stripe]), span.start + span.n_cells
    # Until the first group has a split, one with a lower score may come from an earlier group.
    least, searched, running[_RUN] = NO_SPLIT, -1, -1
    found.score, found.turn = NO_SPLIT, NO_TURN
    for first in range(span.start, end, _BLOCK):
        n, highest = min(_BLOCK, end - first), float_bits(NO_SPLIT)
        if state.layout.has_classes:
            seen = _class_ceilings(state, cells, index, (first, n), running, ceilings, work)
        else:
            seen = _newton_ceilings(state, cells, index, (first, n), running, ceilings, work)
            for i in range(u64(n)):  # scores that are not negative are ordered like their bits
                highest = max(highest, float_bits(ceilings[i]))
            if from_bits(highest) < least and not seen & MISSING_RUN:
                continue
        for i in range(n if seen & MISSING_RUN else 0):  # they may join either side of any split
            if cells.runs[work.listed[first + i]] & MISSING_RUN:
                ceilings[i] = math.inf
        for i in range(n):
            ceiling = ceilings[u64(i)]
            if ceiling < least or ceiling == NO_SPLIT:
                continue
            feature = feature_at(cells, work, first + i)
            turn = _turn_of(state, index, feature, work.turns[member])
            if feature == searched or turn < 0:
                continue
            if not is_better(ceiling, turn, found.score, found.turn, max_features):
                continue
            expand_feature(table, state, cells, index, stripe, first + i, work)
            score, choice = best_choice(state, index, feature, dense, NO_SPLIT)
            searched = feature
            if choice >= 0 and is_better(score, turn, found.score, found.turn, max_features):
                found.score, found.turn, found.place, found.choice = score, turn, first + i, choice
                least = score if group_end(turn, max_features) == max_features else NO_SPLIT
