"""Building boosted trees' histograms on a GPU from a sparse table's stored entries."""

from gpuensemble_kernels.common.boosting.records import HESSIAN, NEG_GRADIENT, WEIGHT, GrowerState
from gpuensemble_kernels.common.compile import Array, i64, u64
from gpuensemble_kernels.common.records import SparseCodes
from gpuensemble_kernels.cuda import warp
from gpuensemble_kernels.cuda.boosting.queue import pairs_in_pass
from gpuensemble_kernels.cuda.boosting.records import MOVE_CHUNKS, SPLITS, SUM_CHUNKS, NodeQueue
from gpuensemble_kernels.cuda.toolchain import cuda, device, kernel
from gpuensemble_kernels.cuda.warp import WARP

WARP_ROWS = 8  # that a warp takes at a time


@device
def _add_row(
    state: GrowerState, staging: Array, staged: int, tree: int, row: int, feature: int, code: int
) -> None:
    layout, weight_row = state.layout, state.trees[tree].weight_row
    cell = min(state.cell_start[u64(feature)] + 1 + code, state.cell_start[u64(feature + 1)] - 1)
    at = (staged * layout.n_cells + cell) * layout.width
    first, second = state.gpairs[tree, row, HESSIAN], state.gpairs[tree, row, NEG_GRADIENT]
    if layout.has_classes:
        cuda.atomic.add(staging, u64(at + second), first)
    else:
        cuda.atomic.add(staging, u64(at + HESSIAN), first)
        cuda.atomic.add(staging, u64(at + NEG_GRADIENT), second)
    if layout.rows_word:
        cuda.atomic.add(staging, u64(at + layout.rows_word), i64(1))
    if layout.weight_word:
        weight = state.weights[weight_row, row] if weight_row >= 0 else i64(1)
        cuda.atomic.add(staging, u64(at + WEIGHT), weight)


@kernel
def sum_entries(state: GrowerState, queue: NodeQueue, codes: SparseCodes, first_pair: int) -> None:
    """Sum the stored entries of each pair's first node into staging. A warp shares out a row's.

    A root also gets the zero bin of feature 0, from which `init_roots` takes its sums.
    """
    if first_pair == 0 and cuda.grid(1) == 0:
        queue.counters[SPLITS], queue.counters[MOVE_CHUNKS] = 0, 0
    per_chunk = (queue.chunk_rows + WARP_ROWS - 1) // WARP_ROWS
    n_jobs = queue.counters[SUM_CHUNKS] * per_chunk
    for job in range(cuda.grid(1) >> 5, n_jobs, cuda.gridsize(1) >> 5):
        chunk = queue.sum_chunks[job // per_chunk]
        staged, node = chunk[0] - first_pair, state.nodes[queue.sibling_pairs[chunk[0], 0]]
        if not 0 <= staged < queue.pairs_per_pass:
            continue
        start, tree = chunk[1] + job % per_chunk * WARP_ROWS, i64(node.tree)
        for position in range(start, min(start + WARP_ROWS, chunk[1] + queue.chunk_rows, node.end)):
            row = i64(queue.rows[node.depth & 1, tree, position])
            first, end = codes.row_start[row], codes.row_start[row + 1]
            for entry in range(first + warp.thread(), end, WARP):
                feature = i64(codes.features[u64(entry)])
                code = i64(codes.zero_codes[u64(feature)] ^ codes.differences[u64(entry)])
                _add_row(state, queue.staging, staged, tree, row, feature, code)
            is_zero = node.depth == 0 and (first == end or codes.features[first] != 0)
            if is_zero and warp.thread() == 0:
                _add_row(state, queue.staging, staged, tree, row, 0, i64(codes.zero_codes[0]))


@kernel
def fill_zero_bins(
    state: GrowerState, queue: NodeQueue, zero_codes: Array, first_pair: int
) -> None:
    """Add to each zero bin what its feature lacks of the node's sums. A thread owns a feature."""
    n_features, width = len(zero_codes), state.layout.width
    n_jobs = pairs_in_pass(queue, first_pair) * n_features
    for job in range(cuda.grid(1), n_jobs, cuda.gridsize(1)):
        staged, feature = job // n_features, job % n_features
        index, base = (
            i64(queue.sibling_pairs[first_pair + staged, 0]),
            staged * state.layout.n_cells,
        )
        first, end = base + state.cell_start[feature] + 1, base + state.cell_start[feature + 1]
        for word in range(width):
            rest = state.sums[index * width + word]
            for cell in range(first, end):
                rest -= queue.staging[u64(cell * width + word)]
            queue.staging[u64((first + zero_codes[feature]) * width + word)] += rest
