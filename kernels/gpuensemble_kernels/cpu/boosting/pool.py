"""The pool of cumulated histograms."""

from gpuensemble_kernels.common.boosting.records import GrowerState
from gpuensemble_kernels.common.compile import i64, u64
from gpuensemble_kernels.common.records import Table
from gpuensemble_kernels.cpu.boosting.records import Workspace
from gpuensemble_kernels.cpu.compile import inlined


@inlined
def cumulate(table: Table, state: GrowerState, tree: int, histogram: int, work: Workspace) -> None:
    """Move staging into the pool as running sums, with categories in the order of their ranks."""
    staging, width, size = work.staging, state.layout.width, _size(state)
    pool = work.pool[histogram * size :]
    for feature in range(len(table.n_bins)):
        first, slot = state.cell_start[feature] * width, table.category_slot[feature]
        n_bins = i64(table.n_bins[feature])
        for word in range(first, first + width):
            missing = word + (n_bins + 1) * width
            pool[u64(word)], pool[u64(missing)] = 0, staging[u64(missing)]
        if slot < 0 and width == 2:
            hessian, gradient = 0, 0
            for at in range(first + 2, first + 2 * n_bins + 2, 2):
                hessian, gradient = hessian + staging[u64(at)], gradient + staging[u64(at + 1)]
                pool[u64(at)], pool[u64(at + 1)] = hessian, gradient
            continue
        for word in range(first, first + width):
            running = 0
            for rank in range(n_bins):
                cell = rank + 1 if slot < 0 else i64(state.ranked_cells[tree, slot, rank])
                running += staging[u64(word + cell * width)]
                pool[u64(word + (rank + 1) * width)] = running
    for word in range(u64(size)):
        staging[word] = 0


@inlined
def subtract(state: GrowerState, histogram: int, part: int, work: Workspace) -> None:
    size = _size(state)
    whole, taken = u64(histogram * size), u64(part * size)
    for word in range(u64(size)):
        work.pool[whole + word] -= work.pool[taken + word]


@inlined
def _size(state: GrowerState) -> int:
    return state.layout.n_cells * state.layout.width
