"""Summing rows into the staging histogram, and moving that into the pool."""

from gpuensemble_kernels.common.boosting.records import GRADIENT, HESSIAN, Grove
from gpuensemble_kernels.common.compile import Array, i64, u64
from gpuensemble_kernels.common.records import Table
from gpuensemble_kernels.cpu.boosting.records import Bench
from gpuensemble_kernels.cpu.compile import inlined, kernel
from gpuensemble_kernels.cpu.intrinsics import prefetch
from gpuensemble_kernels.cpu.vectors import add_words

_LOOKAHEAD = 16  # rows
_TILE_FEATURES = 64  # whose cells stay in the second-level cache while rows pass


@inlined
def _add_row(
    grove: Grove, at: int, first: int, end: int, words: tuple[int, ...], to: Array
) -> None:
    """Add to the cells of features [first, end) of the row whose codes start at packed[at]."""
    starts, codes, fours_end = grove.cell_start, grove.packed, end - ((end - first) & 3)
    for four in range(first, fours_end, 4):
        for feature in range(four, four + 4):
            add_words(to, starts[u64(feature)] + codes[u64(at + feature)] + 1, words)
    for feature in range(fours_end, end):
        add_words(to, starts[u64(feature)] + codes[u64(at + feature)] + 1, words)


@kernel
def sum_rows(grove: Grove, tree: int, rows: Array, start: int, end: int, staging: Array) -> None:
    """Add rows[start:end] to the staging histogram."""
    layout, pairs, n_features = grove.layout, grove.pairs[tree], len(grove.cell_start) - 1
    weight_row, width = grove.trees[tree].weight_row, layout.width
    for first in range(0, n_features, _TILE_FEATURES):
        last = min(first + _TILE_FEATURES, n_features)
        for position in range(start, end):
            later = i64(rows[u64(min(position + _LOOKAHEAD, end - 1))])
            prefetch(grove.packed, later * grove.stride + first)
            prefetch(grove.packed, later * grove.stride + last - 1)
            prefetch(pairs, 2 * later)
            row = i64(rows[u64(position)])
            at = row * grove.stride
            hessian, gradient = pairs[u64(row), HESSIAN], pairs[u64(row), GRADIENT]
            if layout.classifies:
                for feature in range(u64(first), u64(last)):
                    cell = grove.cell_start[feature] + grove.packed[u64(at) + feature] + 1
                    staging[u64(cell * width + gradient)] += hessian
                    if layout.rows_word:
                        staging[u64(cell * width + layout.rows_word)] += 1
            elif width == 2:
                _add_row(grove, at, first, last, (hessian, gradient), staging)
            else:
                weight = grove.weights[weight_row, u64(row)] if weight_row >= 0 else 1
                _add_row(grove, at, first, last, (hessian, gradient, 1, weight), staging)


@inlined
def cumulate(table: Table, grove: Grove, tree: int, histogram: int, bench: Bench) -> None:
    """Move staging into the pool as running sums, with categories in the order of their ranks."""
    staging, pool, width = bench.staging, bench.pool, grove.layout.width
    base = histogram * grove.layout.n_cells * width
    for feature in range(len(table.n_bins)):
        first, slot = grove.cell_start[feature] * width, table.category_slot[feature]
        n_bins = i64(table.n_bins[feature])
        for word in range(first, first + width):
            running = 0
            pool[u64(base + word)] = 0
            for rank in range(n_bins):
                cell = rank + 1 if slot < 0 else i64(grove.ranked_cells[tree, slot, rank])
                running += staging[u64(word + cell * width)]
                pool[u64(base + word + (rank + 1) * width)] = running
            missing = word + (n_bins + 1) * width
            pool[u64(base + missing)] = staging[u64(missing)]
    for word in range(u64(len(staging))):
        staging[word] = 0


@inlined
def subtract(histogram: int, part: int, bench: Bench) -> None:
    size = len(bench.staging)
    whole, taken = u64(histogram * size), u64(part * size)
    for word in range(u64(size)):
        bench.pool[whole + word] -= bench.pool[taken + word]
