"""Finding the nodes of a level in which some row's target differs from the rest."""

from gpuensemble_kernels.common.boosting.nodes import copies_in, row_differs
from gpuensemble_kernels.common.boosting.records import GrowerState
from gpuensemble_kernels.common.compile import Array, i64, u64
from gpuensemble_kernels.cuda import warp
from gpuensemble_kernels.cuda.boosting.records import PURITY_CHUNKS, NodeQueue
from gpuensemble_kernels.cuda.toolchain import cuda, device, kernel
from gpuensemble_kernels.cuda.warp import WARP

_RUNS = 8  # of 32 rows, between later looks at whether any differed


@device
def _any_row_differs(
    state: GrowerState, index: int, rows: Array, first: int, end: int, n_copies: int
) -> bool:
    span = WARP
    while first < end:
        found = False
        for position in range(first + warp.thread(), min(first + span, end), WARP):
            found |= row_differs(state, index, i64(rows[u64(position)]), n_copies)
        if warp.ballot(found):
            return True
        first, span = first + span, WARP * _RUNS
    return False


@kernel
def find_impure_nodes(state: GrowerState, queue: NodeQueue, first_pair: int) -> None:
    """Clear `is_pure` in the nodes that have a row that differs from the rest.

    A warp reads a chunk of a node's rows until it finds one, which is mostly the first.
    """
    for chunk in range(cuda.grid(1) >> 5, queue.counters[PURITY_CHUNKS], cuda.gridsize(1) >> 5):
        place, first = queue.purity_chunks[chunk, 0], i64(queue.purity_chunks[chunk, 1])
        if not 0 <= (place >> 1) - first_pair < queue.pairs_per_pass:
            continue
        index = i64(queue.sibling_pairs[place >> 1, place & 1])
        node = state.nodes[index]
        rows, end = queue.rows[node.depth & 1, node.tree], min(first + queue.chunk_rows, node.end)
        n_rows, most_copies = i64(node.end - node.start), state.trees[node.tree].most_copies
        found = _any_row_differs(state, index, rows, first, end, n_rows * most_copies)
        # Copies are counted only if the bounds on their number leave the answer open.
        if (
            most_copies > 1
            and not found
            and _any_row_differs(state, index, rows, first, end, n_rows)
        ):
            n_copies = copies_in(
                state, index, rows, node.start + warp.thread(), i64(node.end), WARP
            )
            for bit in range(5):
                n_copies += warp.shuffle_xor(n_copies, bit)
            found = _any_row_differs(state, index, rows, first, end, n_copies)
        if found:
            node.is_pure = 0
