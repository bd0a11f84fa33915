"""Whether nodes are pure, for a process that holds only some of their rows."""

from gpuensemble_kernels.common.boosting.branching import copies_in, stands_out
from gpuensemble_kernels.common.boosting.records import Grove
from gpuensemble_kernels.common.compile import Array, i64, portable

LOOKS = 256  # items that share a node's rows


@portable
def count_copies(item: int, grove: Grove, rows: Array, spans: Array, counts: Array) -> None:
    """spans[n] is a bud and its range in `rows`. Set counts[item] to one look's copies."""
    span = spans[item // LOOKS]
    counts[item] = copies_in(grove, span[0], rows, span[1] + item % LOOKS, span[2], LOOKS)


@portable
def find_standouts(item: int, grove: Grove, rows: Array, spans: Array, found: Array) -> None:
    """spans[n, 3] is the bud's copies in all processes. Set found[n] if a row here stands out."""
    number = item // LOOKS
    position = spans[number, 1] + item % LOOKS
    while position < spans[number, 2] and not found[number]:
        if stands_out(grove, spans[number, 0], i64(rows[position]), spans[number, 3]):
            found[number] = 1
        position += LOOKS
