"""Finding the nodes of a level in which some row's target differs from the rest."""

from gpuensemble_kernels.common.boosting.branching import stands_out
from gpuensemble_kernels.common.boosting.records import Grove
from gpuensemble_kernels.common.compile import i64, u64
from gpuensemble_kernels.cuda.boosting.records import PURITY_CHUNKS, Agenda
from gpuensemble_kernels.cuda.toolchain import cuda, kernel
from gpuensemble_kernels.cuda.warp import WARP, ballot, lane_id

_RUNS = 8  # of 32 rows, between later looks at whether any stood out


@kernel
def find_impure_nodes(grove: Grove, agenda: Agenda, first_family: int) -> None:
    """A warp reads a chunk of a node's rows until one stands out, as the first mostly does."""
    for chunk in range(cuda.grid(1) >> 5, agenda.counters[PURITY_CHUNKS], cuda.gridsize(1) >> 5):
        place, first = agenda.purity_chunks[chunk, 0], i64(agenda.purity_chunks[chunk, 1])
        if not 0 <= (place >> 1) - first_family < agenda.wave:
            continue
        index = i64(agenda.families[place >> 1, place & 1])
        bud, span = grove.buds[index], WARP
        rows, end = agenda.rows[bud.depth & 1, bud.tree], min(first + agenda.chunk_rows, bud.end)
        while first < end:
            found = False
            for position in range(first + lane_id(), min(first + span, end), WARP):
                found |= stands_out(grove, index, i64(rows[u64(position)]))
            if ballot(found):
                bud.is_pure = 0
                break
            first, span = first + span, WARP * _RUNS
