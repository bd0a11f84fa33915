"""Choosing the splits of boosted trees on a GPU, from the histograms in staging.

`init_roots` and `rank_root_levels` run first, on roots only. `evaluate_splits` finds each feature's
best split, and `find_splits` the best among features.
"""

import functools
from typing import Any

import numpy as np

from gpuensemble_kernels.common.boosting.constraints import may_test
from gpuensemble_kernels.common.boosting.nodes import (
    cell_with_rank,
    is_searched,
    record_split,
    score_level,
    set_root_limits,
    worthwhile_gain,
)
from gpuensemble_kernels.common.boosting.records import GrowerState, Layout
from gpuensemble_kernels.common.boosting.split import (
    bins_of,
    drawn_choice,
    score_choice,
    split_context_of,
    weight_at,
)
from gpuensemble_kernels.common.categories import rank_of
from gpuensemble_kernels.common.compile import Array, f64, i32, i64, u64
from gpuensemble_kernels.common.gain import NO_SPLIT
from gpuensemble_kernels.common.keys import FEATURE_ORDER, derive, drawn_feature
from gpuensemble_kernels.common.records import N_CODES, Table
from gpuensemble_kernels.cuda import warp
from gpuensemble_kernels.cuda.boosting.queue import add_split, pairs_in_pass
from gpuensemble_kernels.cuda.boosting.records import (
    PAUSED,
    NodeQueue,
    SumFormat,
    fixed_layout,
)
from gpuensemble_kernels.cuda.toolchain import cuda, device, kernel
from gpuensemble_kernels.cuda.warp import WARP

_NO_PLACE = 2**31 - 1


@device
def _may_have_split(state: GrowerState, index: int) -> bool:
    return is_searched(state, index) and not state.nodes[index].is_pure


@device
def _first_best(score: float, place: int) -> tuple[float, int]:
    """The warp's highest score, and the lowest place that has it."""
    best = warp.maximum(score)
    lowest = i32(place if score == best else _NO_PLACE)
    for bit in range(5):
        lowest = min(lowest, warp.shuffle_xor(lowest, bit))
    return best, i64(lowest)


@device
def _cumulate(
    table: Table,
    state: GrowerState,
    queue: NodeQueue,
    layout: Layout,
    staged: int,
    pair: Array,
    feature: int,
) -> None:
    """Move one feature from staging to the pool. A sibling gets what is left of its parent's."""
    width, staging, pool = layout.width, queue.staging, queue.pool
    built, has_sibling = state.nodes[pair[0]], pair[1] >= 0
    slot, size = table.category_slot[feature], layout.n_cells * width
    ranked_cells, column = state.ranked_cells[built.tree], bins_of(state, 0, feature)
    source, target = column.first + staged * size, column.first + built.histogram * size
    parent = column.first + state.nodes[built.parent].histogram * size if has_sibling else target
    sibling, n_bins = target + size, column.n_bins
    for word in range(width):
        carried, first = 0, 0
        while first <= n_bins:  # the last is the missing values
            rank, amount = first + warp.thread(), 0
            if rank <= n_bins:
                cell = rank
                if slot >= 0 and rank < n_bins:
                    cell = i64(ranked_cells[u64(slot), u64(rank)]) - 1
                if cell >= 0:
                    amount = staging[u64(source + cell * width + word)]
                    staging[u64(source + cell * width + word)] = 0
            running = carried + warp.sum_of_earlier(amount, False) + amount
            carried = warp.shuffle(running, WARP - 1)
            if rank <= n_bins:
                kept, at = running if rank < n_bins else amount, rank * width + word
                pool[u64(target + at)] = kept
                if has_sibling:
                    pool[u64(sibling + at)] = pool[u64(parent + at)] - kept
            first += WARP
        if warp.thread() <= i64(has_sibling):
            pool[u64(target + warp.thread() * size - width + word)] = 0
    warp.sync()


@functools.cache
def evaluate_splits(sum_format: SumFormat) -> Any:
    """The kernel that scores splits, compiled for one format of sums."""
    may_draw = sum_format.has_random_splits

    def evaluate_splits(
        table: Table, state: GrowerState, queue: NodeQueue, first_pair: int
    ) -> None:
        """Find each feature's best split. A warp owns one feature of one sibling pair."""
        n_features, layout = len(table.n_bins), fixed_layout(state.layout, sum_format)
        n_jobs = pairs_in_pass(queue, first_pair) * n_features
        for job in range(cuda.grid(1) >> 5, n_jobs, cuda.gridsize(1) >> 5):
            staged, feature = job // n_features, job % n_features
            pair = queue.sibling_pairs[first_pair + staged]
            _cumulate(table, state, queue, layout, staged, pair, feature)
            for member in range(2):
                index = i64(pair[member])
                if index < 0 or not _may_have_split(state, index):
                    continue
                node = split_context_of(state, layout, index, feature)
                column = bins_of(state, state.nodes[index].histogram, feature)
                step = 1 if weight_at(layout, queue.pool, column.missing) > 0 else 2
                best, chosen, choice = NO_SPLIT, 0, warp.thread() * step
                end = 2 * column.n_bins
                if may_draw and state.trees[state.nodes[index].tree].random_splits:
                    key = state.nodes[index].key
                    first = drawn_choice(layout, key, feature, queue.pool, column)
                    choice, end = first + choice, first + 2
                while choice < end:
                    score = score_choice(layout, node, state.sums, queue.pool, column, choice)
                    if score > best:
                        best, chosen = score, choice
                    choice += WARP * step
                best, chosen = _first_best(best, chosen)
                if warp.thread() == 0:
                    queue.scores[2 * staged + member, feature] = best
                    queue.choices[2 * staged + member, feature] = chosen

    return kernel(evaluate_splits, "".join(map(str, sum_format)), min_blocks=2)


@device
def _best_allowed(state: GrowerState, queue: NodeQueue, job: int, index: int) -> tuple[float, int]:
    """The best score in a constrained tree, and its position. Only allowed features fill groups."""
    tree, order = (
        state.trees[state.nodes[index].tree],
        derive(state.nodes[index].key, FEATURE_ORDER),
    )
    best, place, group, n_tried = NO_SPLIT, 0, _NO_PLACE, 0
    for first in range(0, i64(tree.n_features), WARP):
        position, feature, is_allowed = first + warp.thread(), 0, False
        if position < tree.n_features:
            feature = drawn_feature(tree, state.subspaces, order, position)
            is_allowed = may_test(state, index, feature)
        allowed = warp.ballot(is_allowed)
        its_group = (n_tried + warp.count_earlier(allowed)) // tree.max_features
        n_tried += warp.count_bits(allowed)
        if is_allowed and its_group <= group and queue.scores[job, feature] > best:
            best, place, group = queue.scores[job, feature], position, its_group
    is_in_first_group = warp.maximum(-f64(group)) == -f64(group)
    return _first_best(best if is_in_first_group else NO_SPLIT, place)


@kernel
def find_splits(state: GrowerState, queue: NodeQueue, first_pair: int) -> None:
    """Choose and record each node's split. A warp owns a node.

    It takes the best in the node's first group of features that has any.
    """
    layout = state.layout
    n_jobs = 2 * pairs_in_pass(queue, first_pair)
    for job in range(cuda.grid(1) >> 5, n_jobs, cuda.gridsize(1) >> 5):
        index = i64(queue.sibling_pairs[first_pair + (job >> 1), job & 1])
        if index < 0 or not _may_have_split(state, index):
            continue
        node = state.nodes[index]
        tree, order = state.trees[node.tree], derive(node.key, FEATURE_ORDER)
        best, place, first, n_features = NO_SPLIT, 0, 0, i64(tree.n_features)
        if tree.constraints >= 0:
            (best, place), first = _best_allowed(state, queue, job, index), n_features
        while best == NO_SPLIT and first < n_features:
            end = min(first + tree.max_features, n_features)
            for position in range(first + warp.thread(), end, WARP):
                score = queue.scores[job, drawn_feature(tree, state.subspaces, order, position)]
                if score > best:
                    best, place = score, position
            best, place = _first_best(best, place)
            first = end
        if warp.thread() == 0 and best != NO_SPLIT:
            gain, slot = worthwhile_gain(state, index, best), index // layout.max_nodes
            if gain >= 0.0:
                feature = drawn_feature(tree, state.subspaces, order, place)
                child = slot * layout.max_nodes + cuda.atomic.add(state.n_nodes, slot, i32(2))
                choice = i64(queue.choices[job, feature])
                record_split(state, index, child, queue.pool, feature, choice, gain)
                if not tree.max_leaves:
                    add_split(state, queue, index)


@kernel
def init_roots(state: GrowerState, queue: NodeQueue, first_pair: int) -> None:
    """Set each root's sums. A block of one warp adds up its first feature, which has all rows."""
    if queue.progress[PAUSED]:
        return
    width, root = state.layout.width, i64(queue.sibling_pairs[first_pair + cuda.blockIdx.x, 0])
    base = i64(cuda.blockIdx.x) * state.layout.n_cells
    for word in range(width):
        total = 0
        for cell in range(warp.thread(), state.cell_start[1], WARP):
            total += queue.staging[(base + cell) * width + word]
        for bit in range(5):
            total += warp.shuffle_xor(total, bit)
        if warp.thread() == 0:
            state.sums[root * width + word] = total
    if warp.thread() == 0:
        set_root_limits(state, root)


@kernel
def rank_root_levels(
    table: Table, state: GrowerState, queue: NodeQueue, features: Array, first_pair: int
) -> None:
    """Order the levels of one category feature for one tree. Grid: (features, roots)."""
    weights = cuda.shared.array(N_CODES, np.int64)
    scores = cuda.shared.array(N_CODES, np.float64)
    if queue.progress[PAUSED]:
        return
    layout, thread, threads, slot = state.layout, cuda.threadIdx.x, cuda.blockDim.x, cuda.blockIdx.x
    root, feature = i64(queue.sibling_pairs[first_pair + cuda.blockIdx.y, 0]), i64(features[slot])
    first_cell = i64(cuda.blockIdx.y) * layout.n_cells + state.cell_start[feature] + 1
    n_levels, ranks = i64(table.n_bins[feature]), state.ranks[root // layout.max_nodes, slot]
    for level in range(thread, n_levels, threads):
        at = (first_cell + level) * layout.width
        weights[level] = weight_at(layout, queue.staging, at)
        scores[level] = score_level(state, root, feature, level, queue.staging, at)
    cuda.syncthreads()
    for level in range(thread, N_CODES, threads):
        ranks[level] = rank_of(level, n_levels, weights, scores)
    cuda.syncthreads()
    for rank in range(thread, n_levels, threads):
        cell = cell_with_rank(ranks, n_levels, rank)
        state.ranked_cells[state.nodes[root].tree, slot, rank] = cell
