"""From staging to the pool, and from there to each node's cut."""

from gpuensemble_kernels.common.boosting.branching import (
    is_searched,
    record_cut,
    stands_out,
    worthwhile_gain,
)
from gpuensemble_kernels.common.boosting.cuts import column_of, score_choice, weight_at
from gpuensemble_kernels.common.boosting.records import Grove
from gpuensemble_kernels.common.compile import f64, i32, i64
from gpuensemble_kernels.common.gain import NO_CUT
from gpuensemble_kernels.common.keys import FEATURE_ORDER, derive, drawn_feature
from gpuensemble_kernels.common.records import Table
from gpuensemble_kernels.cuda.boosting.agenda import add_split
from gpuensemble_kernels.cuda.boosting.records import FAMILIES, Agenda
from gpuensemble_kernels.cuda.toolchain import cuda, device, kernel
from gpuensemble_kernels.cuda.warp import (
    WARP,
    ballot,
    from_lane,
    lane_id,
    sum_of_earlier,
    sync_warp,
    warp_max,
)

_PURITY_RUNS = 8  # of 32 rows, between looks at whether any stood out


@device
def _families_in_wave(agenda: Agenda, first_family: int) -> int:
    return min(agenda.wave, agenda.counters[FAMILIES] - first_family)


@device
def _first_best(score: float, place: int) -> tuple[float, int]:
    """The warp's highest score, and the lowest place that has it."""
    best = warp_max(score)
    return best, i64(-warp_max(-f64(place) if score == best else NO_CUT))


@device
def _cumulate(
    table: Table, grove: Grove, agenda: Agenda, staged: int, built: int, sibling: int, feature: int
) -> None:
    """Move one feature from staging to the pool, and take it from the sibling's histogram."""
    width, staging, pool = grove.layout.width, agenda.staging, agenda.pool
    tree, slot = grove.buds[built].tree, table.category_slot[feature]
    source = column_of(grove, staged, feature)
    target = column_of(grove, grove.buds[built].histogram, feature)
    whole = column_of(grove, grove.buds[sibling if sibling >= 0 else built].histogram, feature)
    for word in range(width):
        carried = 0
        for first in range(0, source.n_bins + 1, WARP):  # the last is the missing values
            rank, amount = first + lane_id(), 0
            if rank <= source.n_bins:
                cell = rank
                if slot >= 0 and rank < source.n_bins:
                    cell = i64(grove.ranked_cells[tree, slot, rank]) - 1
                if cell >= 0:
                    amount = staging[source.first + cell * width + word]
                    staging[source.first + cell * width + word] = 0
            running = carried + sum_of_earlier(amount, False) + amount
            carried = from_lane(running, WARP - 1)
            if rank <= source.n_bins:
                kept = running if rank < source.n_bins else amount
                pool[target.first + rank * width + word] = kept
                if sibling >= 0:
                    pool[whole.first + rank * width + word] -= kept
        if lane_id() == 0:
            pool[target.first - width + word] = 0
    sync_warp()


@kernel
def search_features(table: Table, grove: Grove, agenda: Agenda, first_family: int) -> None:
    """A warp takes one feature of one family, and finds its best choice for both nodes."""
    n_features = len(table.n_bins)
    n_jobs = _families_in_wave(agenda, first_family) * n_features
    for job in range(cuda.grid(1) >> 5, n_jobs, cuda.gridsize(1) >> 5):
        staged, feature = job // n_features, job % n_features
        family = agenda.families[first_family + staged]
        _cumulate(table, grove, agenda, staged, i64(family[0]), i64(family[1]), feature)
        for member in range(2):
            index = i64(family[member])
            if index < 0 or not is_searched(grove, index):
                continue
            column = column_of(grove, grove.buds[index].histogram, feature)
            step = 1 if weight_at(grove.layout, agenda.pool, column.missing) > 0 else 2
            best, chosen = NO_CUT, 0
            for choice in range(lane_id() * step, 2 * column.n_bins, WARP * step):
                score = score_choice(grove, index, feature, agenda.pool, column, choice)
                if score > best:
                    best, chosen = score, choice
            best, chosen = _first_best(best, chosen)
            if lane_id() == 0:
                agenda.scores[2 * staged + member, feature] = best
                agenda.choices[2 * staged + member, feature] = chosen


@device
def _is_pure(grove: Grove, agenda: Agenda, index: int) -> bool:
    bud = grove.buds[index]
    rows, span = agenda.rows[bud.depth & 1, bud.tree], WARP
    first = i64(bud.start)
    while first < bud.end:
        found = False
        for position in range(first + lane_id(), min(first + span, bud.end), WARP):
            found |= stands_out(grove, index, i64(rows[position]))
        if ballot(found):
            return False
        first, span = first + span, WARP * _PURITY_RUNS
    return True


@kernel
def choose_cuts(grove: Grove, agenda: Agenda, first_family: int) -> None:
    """A warp takes one node, and the best cut in its first group of features that has any."""
    layout = grove.layout
    n_jobs = 2 * _families_in_wave(agenda, first_family)
    for job in range(cuda.grid(1) >> 5, n_jobs, cuda.gridsize(1) >> 5):
        index = i64(agenda.families[first_family + (job >> 1), job & 1])
        if index < 0 or not is_searched(grove, index):
            continue
        if not layout.classifies and _is_pure(grove, agenda, index):
            continue
        bud = grove.buds[index]
        tree, order = grove.trees[bud.tree], derive(bud.key, FEATURE_ORDER)
        best, place, first, n_features = NO_CUT, 0, 0, i64(tree.n_features)
        while best == NO_CUT and first < n_features:
            end = min(first + tree.max_features, n_features)
            for position in range(first + lane_id(), end, WARP):
                score = agenda.scores[job, drawn_feature(tree, grove.subspaces, order, position)]
                if score > best:
                    best, place = score, position
            best, place = _first_best(best, place)
            first = end
        if lane_id() == 0 and best != NO_CUT:
            gain, plot = worthwhile_gain(grove, index, best), index // layout.room
            if gain >= 0.0:
                feature = drawn_feature(tree, grove.subspaces, order, place)
                child = plot * layout.room + cuda.atomic.add(grove.n_buds, plot, i32(2))
                choice = i64(agenda.choices[job, feature])
                record_cut(grove, index, child, agenda.pool, feature, choice, gain)
                if not tree.max_leaves:
                    add_split(grove, agenda, index)
