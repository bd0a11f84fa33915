"""Whether nodes are pure, for a process that holds only some of their rows.

Each node's rows are dealt out to N_STRIPES items of work.
"""

from gpuensemble_kernels.common.boosting.nodes import copies_in, row_differs
from gpuensemble_kernels.common.boosting.records import GrowerState
from gpuensemble_kernels.common.compile import Array, i64, portable

N_STRIPES = 256  # items of work that share a node's rows


@portable
def count_copies(item: int, state: GrowerState, rows: Array, spans: Array, counts: Array) -> None:
    """Set counts[item] to the copies in one stripe. spans[n] is a node and its range in `rows`."""
    span = spans[item // N_STRIPES]
    counts[item] = copies_in(state, span[0], rows, span[1] + item % N_STRIPES, span[2], N_STRIPES)


@portable
def find_differing_rows(
    item: int, state: GrowerState, rows: Array, spans: Array, found: Array
) -> None:
    """Set found[n] if a row here shows node n to be impure. spans[n, 3] counts all its copies."""
    number = item // N_STRIPES
    position = spans[number, 1] + item % N_STRIPES
    while position < spans[number, 2] and not found[number]:
        if row_differs(state, spans[number, 0], i64(rows[position]), spans[number, 3]):
            found[number] = 1
        position += N_STRIPES
