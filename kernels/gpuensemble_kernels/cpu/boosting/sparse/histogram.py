"""Building a boosted tree's lists of occupied cells, for one stripe of a sparse table."""

from gpuensemble_kernels.common.boosting.records import HESSIAN, NEG_GRADIENT, GrowerState
from gpuensemble_kernels.common.boosting.split import weight_at
from gpuensemble_kernels.common.compile import Array, i64, u64
from gpuensemble_kernels.cpu.boosting.sparse.records import Cells, SparseWorkspace, places_for
from gpuensemble_kernels.cpu.compile import inlined
from gpuensemble_kernels.cpu.intrinsics import prefetch
from gpuensemble_kernels.cpu.vectors import add_words

_ROWS_AHEAD = 8
_FEW = 8  # a child with so many times fewer entries than its parent has cells leaves most alone


@inlined
def add_row(state: GrowerState, tree: int, row: int, cells: Array, sums: Array) -> None:
    """Add a row to each of these cells."""
    layout, weight_row = state.layout, state.trees[tree].weight_row
    first, second = state.gpairs[tree, row, HESSIAN], state.gpairs[tree, row, NEG_GRADIENT]
    if layout.has_classes:
        for cell in cells:
            sums[u64(cell * layout.width + second)] += first
            if layout.rows_word:
                sums[u64(cell * layout.width + layout.rows_word)] += 1
    elif layout.width == 2:
        for cell in cells:
            add_words(sums, i64(cell), (first, second))
    else:
        weight = state.weights[weight_row, row] if weight_row >= 0 else 1
        for cell in cells:
            add_words(sums, i64(cell), (first, second, 1, weight))


@inlined
def sum_entries(
    state: GrowerState, cells: Cells, index: int, stripe: int, work: SparseWorkspace
) -> int:
    """Sum a node's entries into staging, and count them."""
    node, n_stripes, n_entries = state.nodes[index], len(cells.stripe_start) - 1, 0
    rows, starts, last = work.rows, cells.entry_start[stripe:], i64(node.end) - 1
    for position in range(node.start, node.end):
        later = i64(rows[u64(min(position + _ROWS_AHEAD, last))])
        prefetch(cells.of_entry, starts[u64(later * n_stripes)])
        row = i64(rows[u64(position)])
        first, end = starts[u64(row * n_stripes)], starts[u64(row * n_stripes + 1)]
        add_row(state, node.tree, row, cells.of_entry[first:end], work.staging)
        n_entries += end - first
    return n_entries


@inlined
def list_root(state: GrowerState, cells: Cells, stripe: int, work: SparseWorkspace) -> None:
    """Move the root's sums from staging to its list."""
    span, width = work.spans[0, stripe], state.layout.width
    span.start = place = places_for(cells.column_start[stripe])
    span.n_entries = cells.column_start[stripe + 1] - cells.column_start[stripe]
    for cell in range(cells.stripe_start[stripe], cells.stripe_start[stripe + 1]):
        if weight_at(state.layout, work.staging, cell * width):
            work.listed[u64(place)] = cell
            for word in range(width):
                at = u64(cell * width + word)
                work.sums[u64(place * width + word)], work.staging[at] = work.staging[at], 0
            place += 1
    span.n_cells = place - span.start


@inlined
def _divide(
    width: int, n_channels: int, first: int, end: int, spare_first: int, work: SparseWorkspace
) -> tuple[int, int]:
    """Subtract staging from a list, in place, and list staging in the spare. Returns both ends.

    Every cell is written to both lists, and kept where it has weight: a branch would cost more.
    """
    kept, moved = first, spare_first
    for place in range(first, end):
        cell, staged_weight, rest_weight = i64(work.listed[u64(place)]), 0, 0
        work.listed[u64(kept)], work.spare_listed[u64(moved)] = cell, cell
        for word in range(width):
            staged = work.staging[u64(cell * width + word)]
            rest = work.sums[u64(place * width + word)] - staged
            work.staging[u64(cell * width + word)] = 0
            work.sums[u64(kept * width + word)] = rest
            work.spare_sums[u64(moved * width + word)] = staged
            if word < n_channels:
                staged_weight, rest_weight = staged_weight | staged, rest_weight | rest
        kept, moved = kept + i64(rest_weight != 0), moved + i64(staged_weight != 0)
    return kept, moved


@inlined
def _mark_cells(cells: Cells, rows: Array, stripe: int, is_staged: Array) -> None:
    for row in rows:
        at = i64(row) * (len(cells.stripe_start) - 1) + stripe
        for cell in cells.of_entry[cells.entry_start[at] : cells.entry_start[at + 1]]:
            is_staged[cell] = True


@inlined
def _take_few(width: int, first: int, end: int, moved: int, work: SparseWorkspace) -> int:
    """`_divide` for marked cells alone. Those that become empty stay listed."""
    for place in range(u64(first), u64(end)):
        cell = work.listed[place]
        if work.is_staged[cell]:
            work.is_staged[cell], work.spare_listed[u64(moved)] = False, cell
            for word in range(width):
                staged, work.staging[cell * width + word] = work.staging[cell * width + word], 0
                work.sums[i64(place) * width + word] -= staged
                work.spare_sums[moved * width + word] = staged
            moved += 1
    return moved


@inlined
def divide_list(
    state: GrowerState,
    cells: Cells,
    pair: tuple[int, int],
    n_entries: int,
    stripe: int,
    work: SparseWorkspace,
) -> None:
    """Turn a parent's list into its children's. The first child's `n_entries` are in staging."""
    layout, width = state.layout, state.layout.width
    parent = work.spans[state.nodes[pair[0]].parent % layout.max_nodes, stripe]
    built = work.spans[pair[0] % layout.max_nodes, stripe]
    sibling = work.spans[pair[1] % layout.max_nodes, stripe]
    first, end = parent.start, parent.start + parent.n_cells
    spare = cells.stripe_start[stripe] + stripe
    n_places = places_for(parent.n_entries - n_entries)
    if _FEW * n_entries < parent.n_cells <= n_places:
        node = state.nodes[pair[0]]
        _mark_cells(cells, work.rows[node.start : node.end], stripe, work.is_staged)
        kept, moved = end, _take_few(width, first, end, spare, work)
    elif width == 2 and layout.n_channels == 1:  # constants unroll the loop
        kept, moved = _divide(2, 1, first, end, spare, work)
    elif layout.n_channels == 1 and width == 4:
        kept, moved = _divide(4, 1, first, end, spare, work)
    else:
        kept, moved = _divide(width, layout.n_channels, first, end, spare, work)
    sibling.start, sibling.n_cells = first, kept - first
    sibling.n_entries = parent.n_entries - n_entries
    built.start, built.n_cells = first + n_places, moved - spare
    built.n_entries = n_entries
    for offset in range(u64(built.n_cells)):
        work.listed[u64(built.start) + offset] = work.spare_listed[u64(spare) + offset]
    for offset in range(u64(built.n_cells * width)):
        work.sums[u64(built.start * width) + offset] = work.spare_sums[u64(spare * width) + offset]
