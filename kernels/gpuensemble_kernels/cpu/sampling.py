"""Which rows a tree trains on."""

from gpuensemble_kernels.common.compile import Array, u64
from gpuensemble_kernels.common.keys import BOOTSTRAP, derive, drawn_position, index_bits, permuted
from gpuensemble_kernels.cpu.compile import kernel


@kernel
def draw_bootstraps(
    keys: Array, n_draws: int, rows: Array, cumulative_weight: Array, distinct: bool, counts: Array
) -> None:
    """Add to counts[tree, row] how often each tree draws each of `rows`; empty means all."""
    n_rows = len(rows) or counts.shape[1]
    bits = index_bits(n_rows)
    for tree in range(len(keys)):
        key = derive(keys[tree], BOOTSTRAP)
        for draw in range(n_draws):
            if distinct:
                position = u64(permuted(key, draw, n_rows, bits))
            else:
                position = u64(drawn_position(key, draw, n_rows, cumulative_weight))
            counts[tree, u64(rows[position]) if len(rows) else position] += 1


@kernel
def permutation_head(key: int, n: int, items: Array) -> None:
    """Fill `items` with the start of the keyed order of range(n)."""
    bits = index_bits(n)
    for position in range(len(items)):
        items[position] = permuted(derive(key, 0), position, n, bits)
