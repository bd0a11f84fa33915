"""Listing each tree's rows, and moving a node's rows to its children, on the other side."""

from gpuensemble_kernels.common.boosting.records import HESSIAN, Grove
from gpuensemble_kernels.common.compile import Array, i32, i64
from gpuensemble_kernels.common.nodes import feature_of, goes_left
from gpuensemble_kernels.common.records import Table
from gpuensemble_kernels.common.walk import code_seen_by
from gpuensemble_kernels.cuda.boosting.agenda import clear_families
from gpuensemble_kernels.cuda.boosting.records import MOVE_CHUNKS, PAUSED, Agenda
from gpuensemble_kernels.cuda.toolchain import cuda, device, kernel
from gpuensemble_kernels.cuda.warp import (
    WARP,
    ballot,
    count_earlier,
    count_lanes,
    from_lane,
    lane_id,
    warp_id,
)

RUNS = 8  # of 32 rows, for which a warp reserves room at once


@device
def _reserve(cursors: Array, cursor: int, direction: int, picked: int) -> int:
    """Room for the warp's picked rows, up or down from a cursor. Bit k of `picked` is run k."""
    n_picked, position = 0, i32(0)
    for run in range(RUNS):
        n_picked += count_lanes(ballot((picked >> run) & 1 == 1))
    if lane_id() == 0:
        position = cuda.atomic.add(cursors, cursor, i32(direction * n_picked))
    return i64(from_lane(position, 0)) - (n_picked if direction < 0 else 0)


@kernel
def list_round_rows(grove: Grove, agenda: Agenda) -> None:
    """List each tree's rows on side 0, in any order. Grid: (trees, tiles of rows)."""
    tree, n_rows, span = i64(cuda.blockIdx.x), grove.pairs.shape[1], RUNS * WARP
    if agenda.clock[PAUSED]:
        return
    if cuda.grid(1) == 0 and cuda.blockIdx.y == 0:
        clear_families(agenda)
    start = (i64(cuda.blockIdx.y) * cuda.blockDim.x + warp_id() * WARP) * RUNS
    for first in range(start, n_rows, i64(cuda.gridDim.y) * cuda.blockDim.x * RUNS):
        present = 0
        for row in range(first + lane_id(), min(first + span, n_rows), WARP):
            present |= i64(grove.pairs[tree, row, HESSIAN] != 0) << ((row - first) >> 5)
        position = _reserve(agenda.n_rows, tree, 1, present)
        for run in range(RUNS):
            own = (present >> run) & 1 == 1
            picked = ballot(own)
            if own:
                agenda.rows[0, tree, position + count_earlier(picked)] = (
                    first + run * WARP + lane_id()
                )
            position += count_lanes(picked)


@kernel
def partition_level(table: Table, grove: Grove, agenda: Agenda) -> None:
    """A block moves a chunk: left rows up from its node's start, and others down from its end."""
    if cuda.grid(1) == 0:
        clear_families(agenda)
    for chunk in range(cuda.blockIdx.x, agenda.counters[MOVE_CHUNKS], cuda.gridDim.x):
        split, start = i64(agenda.move_chunks[chunk, 0]), i64(agenda.move_chunks[chunk, 1])
        index = i64(agenda.splits[split])
        bud, ranks = grove.buds[index], grove.ranks[index // grove.layout.room]
        test, end = i64(bud.test), min(start + agenda.chunk_rows, bud.end)
        source = agenda.rows[bud.depth & 1, bud.tree]
        target = agenda.rows[1 - (bud.depth & 1), bud.tree]
        for first in range(start + warp_id() * WARP * RUNS, end, cuda.blockDim.x * RUNS):
            lefts, rights = 0, 0
            for run in range(RUNS):
                if first + run * WARP + lane_id() < end:
                    row = source[first + run * WARP + lane_id()]
                    left = goes_left(test, code_seen_by(table, ranks, feature_of(test), row))
                    lefts, rights = lefts | i64(left) << run, rights | i64(not left) << run
            for side in range(2):
                picked = rights if side else lefts
                position = _reserve(agenda.cursors, 2 * split + side, 1 - 2 * side, picked)
                for run in range(RUNS):
                    own = (picked >> run) & 1 == 1
                    lanes = ballot(own)
                    if own:
                        row = source[first + run * WARP + lane_id()]
                        target[position + count_earlier(lanes)] = row
                    position += count_lanes(lanes)
