"""Finding the nodes of a level in which some row's target differs from the rest."""

from gpuensemble_kernels.common.boosting.branching import copies_in, stands_out
from gpuensemble_kernels.common.boosting.records import Grove
from gpuensemble_kernels.common.compile import Array, i64, u64
from gpuensemble_kernels.cuda.boosting.records import PURITY_CHUNKS, Agenda
from gpuensemble_kernels.cuda.toolchain import cuda, device, kernel
from gpuensemble_kernels.cuda.warp import WARP, ballot, from_opposite, lane_id

_RUNS = 8  # of 32 rows, between later looks at whether any stood out


@device
def _has_standout(
    grove: Grove, index: int, rows: Array, first: int, end: int, n_copies: int
) -> bool:
    span = WARP
    while first < end:
        found = False
        for position in range(first + lane_id(), min(first + span, end), WARP):
            found |= stands_out(grove, index, i64(rows[u64(position)]), n_copies)
        if ballot(found):
            return True
        first, span = first + span, WARP * _RUNS
    return False


@kernel
def find_impure_nodes(grove: Grove, agenda: Agenda, first_family: int) -> None:
    """A warp reads a chunk of a node's rows until one stands out, as the first mostly does."""
    for chunk in range(cuda.grid(1) >> 5, agenda.counters[PURITY_CHUNKS], cuda.gridsize(1) >> 5):
        place, first = agenda.purity_chunks[chunk, 0], i64(agenda.purity_chunks[chunk, 1])
        if not 0 <= (place >> 1) - first_family < agenda.wave:
            continue
        index = i64(agenda.families[place >> 1, place & 1])
        bud = grove.buds[index]
        rows, end = agenda.rows[bud.depth & 1, bud.tree], min(first + agenda.chunk_rows, bud.end)
        n_rows, most_copies = i64(bud.end - bud.start), grove.trees[bud.tree].most_copies
        found = _has_standout(grove, index, rows, first, end, n_rows * most_copies)
        # Copies are counted only if the bounds on their number leave the answer open.
        if most_copies > 1 and not found and _has_standout(grove, index, rows, first, end, n_rows):
            n_copies = copies_in(grove, index, rows, bud.start + lane_id(), i64(bud.end), WARP)
            for bit in range(5):
                n_copies += from_opposite(n_copies, bit)
            found = _has_standout(grove, index, rows, first, end, n_copies)
        if found:
            bud.is_pure = 0
