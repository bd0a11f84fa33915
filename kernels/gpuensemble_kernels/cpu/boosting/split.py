"""Choosing the cuts of a root, or of two siblings, once staging holds a histogram."""

from gpuensemble_kernels.common.arithmetic import float_bits, from_bits
from gpuensemble_kernels.common.boosting.best_first import push
from gpuensemble_kernels.common.boosting.branching import (
    cell_with_rank,
    copies_in,
    is_searched,
    open_root,
    record_cut,
    score_level,
    stands_out,
    worthwhile_gain,
)
from gpuensemble_kernels.common.boosting.cuts import (
    Column,
    column_of,
    newton_of,
    newton_score,
    score_choice,
    search_of,
    weight_at,
)
from gpuensemble_kernels.common.boosting.records import GRADIENT, HESSIAN, Grove
from gpuensemble_kernels.common.categories import rank_of
from gpuensemble_kernels.common.compile import Array, i64, u64
from gpuensemble_kernels.common.gain import NO_CUT
from gpuensemble_kernels.common.keys import FEATURE_ORDER, derive, drawn_feature
from gpuensemble_kernels.common.records import N_CODES, Table
from gpuensemble_kernels.cpu.boosting.pool import cumulate, subtract
from gpuensemble_kernels.cpu.boosting.records import N_FREE, N_WAITING, Bench
from gpuensemble_kernels.cpu.compile import inlined, kernel, pasted
from gpuensemble_kernels.cpu.intrinsics import assume_no_overlap, fetch_add


@pasted
def _newton_ceiling(
    grove: Grove, index: int, feature: int, column: Column, width: int, bench: Bench
) -> float:
    """Score every choice, ignoring limits on rows and weight, in a loop that vectorises."""
    node, pool = newton_of(grove, index), bench.pool
    direction = grove.directions[grove.trees[grove.buds[index].tree].lane, feature]
    highest = float_bits(NO_CUT)  # scores that are not negative are ordered like their bits
    for with_missing in range(1 + i64(pool[u64(column.missing)] > 0)):
        more_hessian = with_missing * pool[u64(column.missing + HESSIAN)]
        more_gradient = with_missing * pool[u64(column.missing + GRADIENT)]
        scores, first = bench.scores[with_missing * N_CODES :], u64(column.first)
        for last in range(u64(column.n_bins)):
            at = first + last * u64(width)
            hessian = pool[at] + more_hessian * i64(pool[at] > 0)
            gradient = pool[at + u64(GRADIENT)] + more_gradient
            scores[last] = newton_score(node, direction, hessian, gradient)
            highest = max(highest, float_bits(scores[last]))
    return from_bits(highest)


@inlined
def _best_choice(
    grove: Grove, index: int, feature: int, bench: Bench, to_beat: float
) -> tuple[float, int]:
    """The feature's best score and choice, or `to_beat` and -1 if none is better."""
    column = column_of(grove, grove.buds[index].histogram, feature)
    screened, best, chosen = not grove.layout.classifies, to_beat, -1
    if screened and grove.layout.width == 2:
        ceiling = _newton_ceiling(grove, index, feature, column, 2, bench)
        if ceiling <= best:
            return best, chosen
        # With no further limit the ceiling is reached, so all below it can be skipped.
        if ceiling > 0.0 and grove.trees[grove.buds[index].tree].min_leaf_weight == 1:
            best = from_bits(float_bits(ceiling) - 1)
    elif screened and _newton_ceiling(grove, index, feature, column, 4, bench) <= best:
        return best, chosen
    step = 1 if weight_at(grove.layout, bench.pool, column.missing) > 0 else 2
    node = search_of(grove, grove.layout, index, feature)
    for choice in range(0, 2 * column.n_bins, step):
        if not screened or bench.scores[u64((choice & 1) * N_CODES + (choice >> 1))] > best:
            score = score_choice(grove.layout, node, grove.sums, bench.pool, column, choice)
            if score > best:
                best, chosen = score, choice
    return best, chosen


@inlined
def _has_standout(grove: Grove, index: int, rows: Array, n_copies: int) -> bool:
    bud, position = grove.buds[index], i64(grove.buds[index].start)
    while position < bud.end and not stands_out(grove, index, rows[u64(position)], n_copies):
        position += 1
    return position < bud.end


@inlined
def _is_pure(grove: Grove, index: int, bench: Bench) -> bool:
    """Copies are counted only if a bound on their number leaves the answer open."""
    bud = grove.buds[index]
    if len(bench.rows) == 0:
        return bud.is_pure != 0
    start, end, most_copies = i64(bud.start), i64(bud.end), grove.trees[bud.tree].most_copies
    if _has_standout(grove, index, bench.rows, (end - start) * most_copies):
        return False
    if most_copies == 1:
        return True
    n_copies = copies_in(grove, index, bench.rows, start, end, 1)
    return not _has_standout(grove, index, bench.rows, n_copies)


@inlined
def _find_cut(grove: Grove, index: int, bench: Bench) -> None:
    """Try features in the node's order, a group at a time, until a group holds a valid cut."""
    if not is_searched(grove, index):
        return
    if not grove.layout.classifies and _is_pure(grove, index, bench):
        return
    bud = grove.buds[index]
    tree, order = grove.trees[bud.tree], derive(bud.key, FEATURE_ORDER)
    best, best_feature, best_choice = NO_CUT, 0, 0
    for position in range(i64(tree.n_features)):
        if best != NO_CUT and position % tree.max_features == 0:
            break
        feature = drawn_feature(tree, grove.subspaces, order, position)
        best, choice = _best_choice(grove, index, feature, bench, best)
        if choice >= 0:
            best_feature, best_choice = feature, choice
    gain = -1.0 if best == NO_CUT else worthwhile_gain(grove, index, best)
    if gain >= 0.0:
        plot = index // grove.layout.room
        child = plot * grove.layout.room + fetch_add(grove.n_buds, plot, 2)
        record_cut(grove, index, child, bench.pool, best_feature, best_choice, gain)


@inlined
def release(grove: Grove, index: int, bench: Bench) -> None:
    bud = grove.buds[index]
    if bud.histogram >= 0:
        bench.free[bench.counts[N_FREE]], bud.histogram = bud.histogram, -1
        bench.counts[N_FREE] += 1


@kernel
def settle(table: Table, grove: Grove, built: int, sibling: int, bench: Bench) -> None:
    """Find the cut of the node whose rows are in staging, and queue the node if it has one.

    A sibling, unless -1, is done too, by subtraction from the histogram that it inherited. A node
    keeps its histogram while it waits, unless the pool would run out.
    """
    assume_no_overlap()
    counts, tree = bench.counts, grove.buds[built].tree
    counts[N_FREE] -= 1
    grove.buds[built].histogram = histogram = i64(bench.free[counts[N_FREE]])
    cumulate(table, grove, tree, histogram, bench)
    if sibling >= 0:
        subtract(grove, i64(grove.buds[sibling].histogram), histogram, bench)
    for index in (sibling, built):  # the smaller is taken first, so the stack stays short
        if index < 0:
            continue
        _find_cut(grove, index, bench)
        if grove.buds[index].child < 0 or (index == built and counts[N_FREE] == 0):
            release(grove, index, bench)
        if grove.buds[index].child >= 0:
            if grove.trees[tree].max_leaves:
                push(grove.buds, bench.waiting, counts[N_WAITING], index)
            else:
                bench.waiting[counts[N_WAITING]] = index
            counts[N_WAITING] += 1


@kernel
def measure_root(table: Table, grove: Grove, root: int, bench: Bench) -> None:
    """From its histogram in staging: the root's sums, and the tree's order of category levels."""
    layout, staging, width = grove.layout, bench.staging, grove.layout.width
    for word in range(width):
        grove.sums[root * width + word] = 0
        for cell in range(grove.cell_start[1]):
            grove.sums[root * width + word] += staging[cell * width + word]
    open_root(grove, root)
    for feature in range(len(table.n_bins)):
        slot, n_levels = table.category_slot[feature], i64(table.n_bins[feature])
        if slot < 0:
            continue
        for level in range(n_levels):
            at = (grove.cell_start[feature] + 1 + level) * width
            bench.level_weights[level] = weight_at(layout, staging, at)
            bench.scores[level] = score_level(grove, root, feature, level, staging, at)
        ranks = grove.ranks[root // layout.room, slot]
        for level in range(N_CODES):
            ranks[level] = rank_of(level, n_levels, bench.level_weights, bench.scores)
        for rank in range(n_levels):
            cell = cell_with_rank(ranks, n_levels, rank)
            grove.ranked_cells[grove.buds[root].tree, slot, rank] = cell
