"""Whether nodes are pure, for a process that holds only some of their rows."""

from gpuensemble_kernels.common.boosting.nodes import copies_in, row_differs
from gpuensemble_kernels.common.boosting.records import GrowerState
from gpuensemble_kernels.common.compile import Array, i64, portable

N_STRIPES = 256  # items that share a node's rows


@portable
def count_copies(item: int, state: GrowerState, rows: Array, spans: Array, counts: Array) -> None:
    """spans[n] is a node and its range in `rows`. Set counts[item] to one look's copies."""
    span = spans[item // N_STRIPES]
    counts[item] = copies_in(state, span[0], rows, span[1] + item % N_STRIPES, span[2], N_STRIPES)


@portable
def find_differing_rows(
    item: int, state: GrowerState, rows: Array, spans: Array, found: Array
) -> None:
    """spans[n, 3] is the node's copies in all processes. Set found[n] if a row here stands out."""
    number = item // N_STRIPES
    position = spans[number, 1] + item % N_STRIPES
    while position < spans[number, 2] and not found[number]:
        if row_differs(state, spans[number, 0], i64(rows[position]), spans[number, 3]):
            found[number] = 1
        position += N_STRIPES
