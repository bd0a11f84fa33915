"""Summing rows into the staging histogram, and moving that into the pool."""

from gpuensemble_kernels.common.boosting.records import GRADIENT, HESSIAN, Grove
from gpuensemble_kernels.common.compile import Array, i64, u8, u64
from gpuensemble_kernels.common.records import Table
from gpuensemble_kernels.cpu.boosting.records import COLUMNS_PER_WORD, Bench, Packed
from gpuensemble_kernels.cpu.compile import inlined, kernel
from gpuensemble_kernels.cpu.intrinsics import assume_no_overlap, opaque, prefetch
from gpuensemble_kernels.cpu.vectors import add_words

_LOOKAHEAD = 48  # rows
_TILE_WORDS = 16  # whose cells stay in the second-level cache while rows pass
_TILE_ROWS = 256

# What a row adds.
_PAIR, _FOUR_WORDS, _TWO_CLASSES, _CLASSES = range(4)


@kernel
def pack_rows(table: Table, features: Array, first: int, end: int, codes: Array) -> None:
    """Fill codes[first:end, column] with each of `features`."""
    assume_no_overlap()
    for start in range(first, end, _TILE_ROWS):
        for column in range(len(features)):
            own, missing = table.codes[features[column]], u8(table.n_bins[features[column]])
            for row in range(u64(start), u64(min(start + _TILE_ROWS, end))):
                codes[row, column] = opaque(min(own[row], missing))


@inlined
def _add_rows(
    form: int, grove: Grove, packed: Packed, tree: int, rows: Array, staging: Array
) -> None:
    layout, pairs, weight_row = grove.layout, grove.pairs[tree], grove.trees[tree].weight_row
    words, starts, stride = packed.words, packed.column_start, packed.words.shape[1]
    n_words = len(starts) // COLUMNS_PER_WORD
    for first in range(0, n_words, _TILE_WORDS):
        end = min(first + _TILE_WORDS, n_words)
        for position in range(len(rows)):
            later = i64(rows[u64(min(position + _LOOKAHEAD, len(rows) - 1))])
            prefetch(words, later * stride + first)
            if n_words > _TILE_WORDS:
                prefetch(words, later * stride + end - 1)
            prefetch(pairs, 2 * later)
            row = u64(rows[u64(position)])
            hessian, gradient, weight = pairs[row, HESSIAN], pairs[row, GRADIENT], 1
            if form == _FOUR_WORDS and weight_row >= 0:
                weight = grove.weights[weight_row, row]
            if form == _TWO_CLASSES:
                hessian, gradient = hessian & (gradient - 1), hessian & -gradient
            for word in range(first, end):
                codes = i64(words[row, u64(word)])
                for k in range(COLUMNS_PER_WORD):
                    cell = starts[u64(COLUMNS_PER_WORD * word + k)] + ((codes >> 8 * k) & 255)
                    if form == _CLASSES:
                        staging[u64(cell * layout.width + gradient)] += hessian
                        if layout.rows_word:
                            staging[u64(cell * layout.width + layout.rows_word)] += 1
                    elif form == _FOUR_WORDS:
                        add_words(staging, cell, (hessian, gradient, 1, weight))
                    else:
                        add_words(staging, cell, (hessian, gradient))


@inlined
def _spread_bundles(grove: Grove, packed: Packed, staging: Array) -> None:
    width = grove.layout.width
    for combination in range(len(packed.spread_start) - 1):
        at = (grove.layout.n_cells + combination) * width
        first, end = packed.spread_start[combination], packed.spread_start[combination + 1]
        for word in range(width):
            amount, staging[u64(at + word)] = staging[u64(at + word)], 0
            for entry in range(u64(first), u64(end if amount else first)):
                staging[u64(opaque(packed.spread[entry]) * width + word)] += amount


@kernel
def sum_rows(grove: Grove, packed: Packed, tree: int, rows: Array, staging: Array) -> None:
    """Add the rows to the staging histogram."""
    assume_no_overlap()
    classifies, is_pair = grove.layout.classifies, grove.layout.width == 2
    if not classifies and is_pair:
        _add_rows(_PAIR, grove, packed, tree, rows, staging)
    elif not classifies:
        _add_rows(_FOUR_WORDS, grove, packed, tree, rows, staging)
    elif is_pair and grove.layout.n_channels == 2:
        _add_rows(_TWO_CLASSES, grove, packed, tree, rows, staging)
    else:
        _add_rows(_CLASSES, grove, packed, tree, rows, staging)
    _spread_bundles(grove, packed, staging)


@inlined
def cumulate(table: Table, grove: Grove, tree: int, histogram: int, bench: Bench) -> None:
    """Move staging into the pool as running sums, with categories in the order of their ranks."""
    staging, width, size = bench.staging, grove.layout.width, _size(grove)
    pool = bench.pool[histogram * size :]
    for feature in range(len(table.n_bins)):
        first, slot = grove.cell_start[feature] * width, table.category_slot[feature]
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
                cell = rank + 1 if slot < 0 else i64(grove.ranked_cells[tree, slot, rank])
                running += staging[u64(word + cell * width)]
                pool[u64(word + (rank + 1) * width)] = running
    for word in range(u64(size)):
        staging[word] = 0


@inlined
def subtract(grove: Grove, histogram: int, part: int, bench: Bench) -> None:
    size = _size(grove)
    whole, taken = u64(histogram * size), u64(part * size)
    for word in range(u64(size)):
        bench.pool[whole + word] -= bench.pool[taken + word]


@inlined
def _size(grove: Grove) -> int:
    return grove.layout.n_cells * grove.layout.width
