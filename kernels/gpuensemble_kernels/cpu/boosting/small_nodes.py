"""Searching a small node of a boosted tree from its rows, with no histogram of all features.

Only the features that the node draws are summed, and only the bins that hold a row are scored.
"""

from gpuensemble_kernels.common.arithmetic import float_bits, from_bits
from gpuensemble_kernels.common.boosting.records import HESSIAN, NEG_GRADIENT, GrowerState
from gpuensemble_kernels.common.boosting.split import (
    bins_of,
    drawn_bin,
    gradient_sums_of,
    newton_score,
)
from gpuensemble_kernels.common.compile import i64, u64
from gpuensemble_kernels.common.gain import NO_SPLIT
from gpuensemble_kernels.common.records import N_CODES, Table
from gpuensemble_kernels.common.walk import code_seen_by
from gpuensemble_kernels.cpu.boosting.records import Workspace
from gpuensemble_kernels.cpu.compile import inlined
from gpuensemble_kernels.cpu.intrinsics import lowest_bit
from gpuensemble_kernels.cpu.vectors import add_words, take_flags

_CELLS_PER_VISIT = 2  # a row's visit for one feature costs about as much as so many cells
_HESSIANS, _GRADIENTS, _BINS = 0, N_CODES, 2 * N_CODES  # where they start in `work.running`


@inlined
def is_small(state: GrowerState, index: int) -> bool:
    """Whether the children of this node are searched sooner from their rows."""
    node, layout = state.nodes[index], state.layout
    tree = state.trees[node.tree]
    is_plain = layout.width == 2 and not (layout.has_classes or layout.has_l1)
    n_visits = i64(node.end - node.start) * tree.max_features
    return is_plain and tree.min_leaf_weight == 1 and n_visits * _CELLS_PER_VISIT < layout.n_cells


@inlined
def _sum_occupied(
    table: Table, state: GrowerState, index: int, feature: int, work: Workspace
) -> tuple[int, int, int]:
    """List one feature's occupied bins with their running sums, in `work.running`.

    Returns their count, and the Hessian and gradient of the missing values.
    """
    node, n_bins = state.nodes[index], i64(table.n_bins[feature])
    gpairs, ranks = state.gpairs[node.tree], state.ranks[index // state.layout.max_nodes]
    cells, running = work.staging[2 * (state.cell_start[feature] + 1) :], work.running
    for position in range(u64(node.start), u64(node.end)):
        row = u64(work.rows[position])
        code = min(code_seen_by(table, ranks, feature, row), n_bins)
        add_words(cells, code, (gpairs[row, HESSIAN], gpairs[row, NEG_GRADIENT]))
        work.is_occupied[u64(code)] = 1
    missing_hessian, missing_gradient = cells[2 * n_bins], cells[2 * n_bins + 1]
    cells[2 * n_bins], cells[2 * n_bins + 1], work.is_occupied[n_bins] = 0, 0, 0
    n, hessian, gradient = 0, 0, 0
    for word in range((n_bins + 63) >> 6):
        bits = take_flags(work.is_occupied, word)
        while bits:
            code, bits = 64 * word + lowest_bit(bits), bits & (bits - 1)
            hessian, gradient = hessian + cells[u64(2 * code)], gradient + cells[u64(2 * code + 1)]
            cells[u64(2 * code)], cells[u64(2 * code + 1)] = 0, 0
            running[u64(_HESSIANS + n)], running[u64(_GRADIENTS + n)] = hessian, gradient
            running[u64(_BINS + n)] = code
            n += 1
    return n, missing_hessian, missing_gradient


@inlined
def best_choice_in_rows(
    table: Table, state: GrowerState, index: int, feature: int, work: Workspace, to_beat: float
) -> tuple[float, int]:
    """The feature's best score and choice, or `to_beat` and -1 if none is better."""
    end, more_hessian, more_gradient = _sum_occupied(table, state, index, feature, work)
    tree, running, first = state.trees[state.nodes[index].tree], work.running, i64(0)
    if tree.random_splits and end:
        lowest, highest = running[_BINS], running[_BINS + end - 1]
        drawn = drawn_bin(state.nodes[index].key, feature, lowest, highest)
        while first + 1 < end and running[u64(_BINS + first + 1)] <= drawn:
            first += 1
        end = first + 1
    node, direction = gradient_sums_of(state, index), state.directions[tree.lane, feature]
    top, n_sides = float_bits(NO_SPLIT), 1 + i64(more_hessian > 0)
    for side in range(n_sides):  # of the missing values
        scores = work.scores[side * N_CODES :]
        for place in range(u64(first), u64(end)):
            hessian = running[u64(_HESSIANS) + place] + side * more_hessian
            gradient = running[u64(_GRADIENTS) + place] + side * more_gradient
            scores[place] = newton_score(node, False, direction, hessian, gradient)
            top = max(top, float_bits(scores[place]))
    for place in range(first, end if from_bits(top) > to_beat else first):
        for side in range(n_sides):
            if work.scores[u64(side * N_CODES + place)] == from_bits(top):
                return from_bits(top), 2 * running[u64(_BINS + place)] + side
    return to_beat, i64(-1)


@inlined
def fill_feature(
    table: Table, state: GrowerState, index: int, feature: int, work: Workspace
) -> None:
    """Write one feature of the node's histogram to the pool, from which its split is recorded."""
    column, pool = bins_of(state, state.nodes[index].histogram, feature), work.pool
    n, pool[column.missing], pool[column.missing + 1] = _sum_occupied(
        table, state, index, feature, work
    )
    first, hessian, gradient = 0, 0, 0
    for place in range(n + 1):
        end = work.running[u64(_BINS + place)] if place < n else column.n_bins
        for at in range(column.first + 2 * first, column.first + 2 * end, 2):
            pool[u64(at)], pool[u64(at + 1)] = hessian, gradient
        first, hessian = end, work.running[u64(_HESSIANS + place)]
        gradient = work.running[u64(_GRADIENTS + place)]
