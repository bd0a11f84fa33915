"""From staging to the pool, and from there to each node's cut."""

import functools
from typing import Any

from gpuensemble_kernels.common.boosting.branching import is_searched, record_cut, worthwhile_gain
from gpuensemble_kernels.common.boosting.cuts import column_of, score_choice, search_of, weight_at
from gpuensemble_kernels.common.boosting.records import Grove, Layout
from gpuensemble_kernels.common.compile import Array, i32, i64, u64
from gpuensemble_kernels.common.gain import NO_CUT
from gpuensemble_kernels.common.keys import FEATURE_ORDER, derive, drawn_feature
from gpuensemble_kernels.common.records import Table
from gpuensemble_kernels.cuda.boosting.agenda import add_split, families_in_wave
from gpuensemble_kernels.cuda.boosting.records import Agenda, SumFormat
from gpuensemble_kernels.cuda.boosting.sum_format import fixed_layout, is_plain
from gpuensemble_kernels.cuda.toolchain import cuda, device, kernel
from gpuensemble_kernels.cuda.warp import (
    WARP,
    from_lane,
    from_opposite,
    lane_id,
    sum_of_earlier,
    sync_warp,
    warp_max,
)

_NO_PLACE = 2**31 - 1


@device
def _may_have_cut(grove: Grove, index: int) -> bool:
    return is_searched(grove, index) and not grove.buds[index].is_pure


@device
def _first_best(score: float, place: int) -> tuple[float, int]:
    """The warp's highest score, and the lowest place that has it."""
    best = warp_max(score)
    lowest = i32(place if score == best else _NO_PLACE)
    for bit in range(5):
        lowest = min(lowest, from_opposite(lowest, bit))
    return best, i64(lowest)


@device
def _cumulate(
    table: Table,
    grove: Grove,
    agenda: Agenda,
    layout: Layout,
    staged: int,
    family: Array,
    feature: int,
) -> None:
    """Move one feature from staging to the pool. A sibling gets what is left of its parent's."""
    width, staging, pool = layout.width, agenda.staging, agenda.pool
    built, has_sibling = grove.buds[family[0]], family[1] >= 0
    slot, size = table.category_slot[feature], layout.n_cells * width
    ranked_cells, column = grove.ranked_cells[built.tree], column_of(grove, 0, feature)
    source, target = column.first + staged * size, column.first + built.histogram * size
    parent = column.first + grove.buds[built.parent].histogram * size if has_sibling else target
    sibling, n_bins = target + size, column.n_bins
    for word in range(width):
        carried, first = 0, 0
        while first <= n_bins:  # the last is the missing values
            rank, amount = first + lane_id(), 0
            if rank <= n_bins:
                cell = rank
                if slot >= 0 and rank < n_bins:
                    cell = i64(ranked_cells[u64(slot), u64(rank)]) - 1
                if cell >= 0:
                    amount = staging[u64(source + cell * width + word)]
                    staging[u64(source + cell * width + word)] = 0
            running = carried + sum_of_earlier(amount, False) + amount
            carried = from_lane(running, WARP - 1)
            if rank <= n_bins:
                kept, at = running if rank < n_bins else amount, rank * width + word
                pool[u64(target + at)] = kept
                if has_sibling:
                    pool[u64(sibling + at)] = pool[u64(parent + at)] - kept
            first += WARP
        if lane_id() <= i64(has_sibling):
            pool[u64(target + lane_id() * size - width + word)] = 0
    sync_warp()


@functools.cache
def search_features(fixed: SumFormat) -> Any:
    def search_features(table: Table, grove: Grove, agenda: Agenda, first_family: int) -> None:
        """A warp takes one feature of one family, and finds its best choice for both nodes."""
        n_features, layout = len(table.n_bins), fixed_layout(grove.layout, fixed)
        n_jobs = families_in_wave(agenda, first_family) * n_features
        for job in range(cuda.grid(1) >> 5, n_jobs, cuda.gridsize(1) >> 5):
            staged, feature = job // n_features, job % n_features
            family = agenda.families[first_family + staged]
            _cumulate(table, grove, agenda, layout, staged, family, feature)
            for member in range(2):
                index = i64(family[member])
                if index < 0 or not _may_have_cut(grove, index):
                    continue
                node = search_of(grove, layout, index, feature)
                column = column_of(grove, grove.buds[index].histogram, feature)
                step = 1 if weight_at(layout, agenda.pool, column.missing) > 0 else 2
                best, chosen, choice = NO_CUT, 0, lane_id() * step
                while choice < 2 * column.n_bins:
                    score = score_choice(layout, node, grove.sums, agenda.pool, column, choice)
                    if score > best:
                        best, chosen = score, choice
                    choice += WARP * step
                best, chosen = _first_best(best, chosen)
                if lane_id() == 0:
                    agenda.scores[2 * staged + member, feature] = best
                    agenda.choices[2 * staged + member, feature] = chosen

    return kernel(search_features, "".join(map(str, fixed)), min_blocks=2 + is_plain(fixed))


@kernel
def choose_cuts(grove: Grove, agenda: Agenda, first_family: int) -> None:
    """A warp takes one node, and the best cut in its first group of features that has any."""
    layout = grove.layout
    n_jobs = 2 * families_in_wave(agenda, first_family)
    for job in range(cuda.grid(1) >> 5, n_jobs, cuda.gridsize(1) >> 5):
        index = i64(agenda.families[first_family + (job >> 1), job & 1])
        if index < 0 or not _may_have_cut(grove, index):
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
