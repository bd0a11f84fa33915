"""Putting nodes on the work lists."""

from gpuensemble_kernels.common.boosting.branching import divide_rows, is_searched, plant_root
from gpuensemble_kernels.common.boosting.records import Grove
from gpuensemble_kernels.common.compile import Array, Record, i32, i64
from gpuensemble_kernels.cuda.boosting.records import (
    FAMILIES,
    MOVE_CHUNKS,
    PAUSED,
    PURITY_CHUNKS,
    ROUND,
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
    family = i64(cuda.atomic.add(agenda.counters, FAMILIES, i32(1)))
    agenda.families[family, 0], agenda.families[family, 1] = built, sibling
    _add_chunks(agenda, SUM_CHUNKS, agenda.sum_chunks, family, grove.buds[built])
    for member in range(1 + i64(sibling >= 0)):
        index = sibling if member else built
        bud, place = grove.buds[index], 2 * family + member
        if agenda.subtracts:
            bud.histogram = (bud.depth & 1) * agenda.odd_histograms + place
        else:
            bud.histogram = family % agenda.wave
        bud.is_pure = not grove.layout.classifies  # until a row shows otherwise
        if bud.is_pure and is_searched(grove, index):
            _add_chunks(agenda, PURITY_CHUNKS, agenda.purity_chunks, place, bud)


@device
def clear_families(agenda: Agenda) -> None:
    for counter in (FAMILIES, SUM_CHUNKS, PURITY_CHUNKS):
        agenda.counters[counter] = 0


@device
def families_in_wave(agenda: Agenda, first_family: int) -> int:
    return min(agenda.wave, agenda.counters[FAMILIES] - first_family)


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
    if tree < len(grove.trees) and not agenda.clock[PAUSED]:
        root = plant_root(grove, round_ + agenda.clock[ROUND], tree, agenda.n_rows[tree])
        agenda.n_rows[tree], agenda.n_ordered[tree] = 0, 0
        _add_family(grove, agenda, root, -1)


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
            _add_family(grove, agenda, smaller, larger)


@kernel
def pause_if_unfinished(agenda: Agenda) -> None:
    """One thread sets the work lists aside if nodes are left after a round's last launched level.

    Kernels then change nothing until the host has seen it, and goes on with that round.
    """
    if agenda.counters[FAMILIES]:
        agenda.clock[PAUSED] = 1
        for counter in range(len(agenda.counters)):
            agenda.paused_counters[counter], agenda.counters[counter] = agenda.counters[counter], 0
