"""Which rows a tree trains on."""

from gpuensemble_kernels.common.compile import Array, i32, i64
from gpuensemble_kernels.common.keys import BOOTSTRAP, derive, drawn_position, index_bits, permuted
from gpuensemble_kernels.cuda import warp
from gpuensemble_kernels.cuda.toolchain import cuda, kernel
from gpuensemble_kernels.cuda.warp import WARP


@kernel
def draw_bootstraps(
    keys: Array, n_draws: int, rows: Array, cumulative_weight: Array, distinct: bool, counts: Array
) -> None:
    """Add to counts[tree, row] how often each tree draws each of `rows`; empty means all.

    Grid: (tiles of draws, trees).
    """
    tree = cuda.blockIdx.y
    key = derive(keys[tree], BOOTSTRAP)
    n_rows = len(rows) if len(rows) else counts.shape[1]
    bits = index_bits(n_rows)
    for draw in range(cuda.grid(1), n_draws, cuda.gridsize(1)):
        if distinct:
            position = permuted(key, draw, n_rows, bits)
        else:
            position = drawn_position(key, draw, n_rows, cumulative_weight)
        cuda.atomic.add(counts, (tree, i64(rows[position]) if len(rows) else position), i32(1))


@kernel
def permutation_head(key: int, n: int, items: Array) -> None:
    """Fill `items` with the start of the keyed order of range(n)."""
    bits = index_bits(n)
    for position in range(cuda.grid(1), len(items), cuda.gridsize(1)):
        items[position] = permuted(derive(key, 0), position, n, bits)


@kernel
def list_rows(counts: Array, max_rows: int, entries: Array, n_rows: Array) -> None:
    """List each tree's rows from entries[tree * max_rows] on, and count them in n_rows[tree].

    Grid: (tiles of rows, trees). A warp reserves room for 8 runs of rows with one atomic. No
    result depends on the order of entries; runs stay together because that helps the caches.
    """
    tree, n = cuda.blockIdx.y, counts.shape[1]
    span = 8 * WARP
    for first in range((cuda.grid(1) >> 5) * span, n, (cuda.gridsize(1) >> 5) * span):
        n_drawn, position = 0, 0
        for row in range(first + warp.thread(), first + span, WARP):
            n_drawn += warp.count_bits(warp.ballot(row < n and counts[tree, row] > 0))
        if warp.thread() == 0:
            position = tree * max_rows + cuda.atomic.add(n_rows, tree, i32(n_drawn))
        position = warp.shuffle(position, 0)
        for row in range(first + warp.thread(), first + span, WARP):
            count = i64(counts[tree, row]) if row < n else 0
            drawn = warp.ballot(count > 0)
            if count > 0:
                entries[position + warp.count_earlier(drawn)] = (count << 32) | row
            position += warp.count_bits(drawn)
