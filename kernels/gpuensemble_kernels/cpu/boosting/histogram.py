"""Building a boosted tree's histograms on the CPU.

Rows are summed into a thread's staging histogram. That moves to the pool as running sums, where a
sibling's histogram is found by subtraction.
"""

import numpy as np

from gpuensemble_kernels.common.boosting.records import GrowerState
from gpuensemble_kernels.common.compile import Array, i64, u8, u64
from gpuensemble_kernels.common.records import Table
from gpuensemble_kernels.cpu.boosting.records import COLUMNS_PER_WORD, Packed, Workspace
from gpuensemble_kernels.cpu.compile import inlined, kernel
from gpuensemble_kernels.cpu.intrinsics import assume_no_overlap, black_box, prefetch, stack_array
from gpuensemble_kernels.cpu.vectors import add_words, copy_pair

_BLOCK_ROWS = 512
_BLOCK_WORDS = 16  # a cache line of codes
_BURST = 16  # rows that are added between prefetches
_PLANE = _BLOCK_ROWS + 16  # padded, so that the planes do not share cache sets
_CODES, _AMOUNTS = _BLOCK_WORDS * _PLANE, 3 * _BLOCK_ROWS
_PACKED_ROWS = 256

# What a row adds.
_PAIR, _FOUR_WORDS, _TWO_CLASSES, _CLASSES = range(4)

Span = tuple[int, int]


@kernel
def pack_rows(table: Table, features: Array, first: int, end: int, codes: Array) -> None:
    """Fill codes[first:end, column] with each of `features`."""
    assume_no_overlap()
    for start in range(first, end, _PACKED_ROWS):
        for column in range(len(features)):
            source, missing = table.codes[features[column]], u8(table.n_bins[features[column]])
            for row in range(u64(start), u64(min(start + _PACKED_ROWS, end))):
                codes[row, column] = black_box(min(source[row], missing))


@inlined
def _gather(
    state: GrowerState,
    words: Array,
    tree: int,
    rows: Array,
    span: Span,
    codes: Array,
    amounts: Array,
) -> None:
    """Copy a block's words of codes into a plane each, and what its rows add into `amounts`."""
    gpairs, weight_row, (first, end) = state.gpairs[tree], state.trees[tree].weight_row, span
    for i in range(u64(len(rows))):
        copy_pair(amounts, i, gpairs, black_box(rows[i]))
    for i in range(0, 2 * len(rows) if _cell_kind(state) == _TWO_CLASSES else 0, 2):
        weight, label = amounts[u64(i)], amounts[u64(i + 1)]
        amounts[u64(i)], amounts[u64(i + 1)] = weight & (label - 1), weight & -label
    for word in range(first, end):
        plane = codes[(word - first) * _PLANE :]
        for i in range(u64(len(rows))):
            plane[i] = black_box(words[rows[i], u64(word)])
    for i in range(len(rows) if _cell_kind(state) == _FOUR_WORDS else 0):
        weight = state.weights[weight_row, rows[u64(i)]] if weight_row >= 0 else 1
        amounts[u64(2 * _BLOCK_ROWS + i)] = weight


@inlined
def _cell_kind(state: GrowerState) -> int:
    """What a row adds to a cell: _PAIR, _FOUR_WORDS, _TWO_CLASSES or _CLASSES."""
    if not state.layout.has_classes:
        return _PAIR if state.layout.width == 2 else _FOUR_WORDS
    return _TWO_CLASSES if state.layout.width == state.layout.n_channels == 2 else _CLASSES


@inlined
def _add_word(
    cell_kind: int,
    state: GrowerState,
    codes: Array,
    amounts: Array,
    span: Span,
    columns: tuple[Array, ...],
) -> None:
    """Add a span of the block to the cells of one word's columns."""
    width, rows_word = state.layout.width, state.layout.rows_word
    for i in range(span[0], span[1]):
        first, second, word = amounts[u64(2 * i)], amounts[u64(2 * i + 1)], i64(codes[u64(i)])
        for k in range(COLUMNS_PER_WORD):
            cells, code = columns[k], (word >> 8 * k) & 255
            if cell_kind == _CLASSES:
                cells[u64(code * width + second)] += first
                if rows_word:
                    cells[u64(code * width + rows_word)] += 1
            elif cell_kind == _FOUR_WORDS:
                add_words(cells, code, (first, second, 1, amounts[u64(2 * _BLOCK_ROWS + i)]))
            else:
                add_words(cells, code, (first, second))


@inlined
def _unbundle(state: GrowerState, packed: Packed, staging: Array) -> None:
    """Add each bundle's sums to the cells of its features, and clear them."""
    width = state.layout.width
    for combination in range(len(packed.bundled_start) - 1):
        at = (state.layout.n_cells + combination) * width
        first, end = packed.bundled_start[combination], packed.bundled_start[combination + 1]
        for word in range(width):
            amount, staging[u64(at + word)] = staging[u64(at + word)], 0
            for entry in range(u64(first), u64(end if amount else first)):
                staging[u64(black_box(packed.bundled_cells[entry]) * width + word)] += amount


@kernel
def build_histograms(
    state: GrowerState, packed: Packed, tree: int, rows: Array, staging: Array
) -> None:
    """Sum these rows' gradient pairs by feature and bin, into `staging`.

    A block of rows is gathered, and passes over it take four columns each, whose cells fit in the
    first-level cache. Meanwhile the next block is prefetched.
    """
    assume_no_overlap()
    codes, amounts = stack_array(_CODES, np.uint32), stack_array(_AMOUNTS, np.int64)
    words, gpairs, cell_kind = packed.words, state.gpairs[tree], _cell_kind(state)
    n_words, stride = len(packed.column_start) // COLUMNS_PER_WORD, packed.words.shape[1]
    for first in range(0, n_words, _BLOCK_WORDS):
        end = min(first + _BLOCK_WORDS, n_words)
        n_prefetched = -(-_BURST // (end - first))
        for start in range(0, len(rows), _BLOCK_ROWS):
            n_rows = min(_BLOCK_ROWS, len(rows) - start)
            _gather(state, words, tree, rows[start : start + n_rows], (first, end), codes, amounts)
            later, last = start + n_rows, min(start + 2 * _BLOCK_ROWS, len(rows))
            for word in range(first, end):
                at, width = packed.column_start[COLUMNS_PER_WORD * word :], state.layout.width
                columns = (
                    staging[at[0] * width :],
                    staging[at[1] * width :],
                    staging[at[2] * width :],
                    staging[at[3] * width :],
                )
                plane = codes[(word - first) * _PLANE :]
                for burst in range(0, n_rows, _BURST):
                    for position in range(later, min(later + n_prefetched, last)):
                        prefetch(words, i64(rows[u64(position)]) * stride + first)
                        prefetch(gpairs, 2 * i64(rows[u64(position)]))
                    later, span = later + n_prefetched, (burst, min(burst + _BURST, n_rows))
                    if cell_kind == _CLASSES:
                        _add_word(_CLASSES, state, plane, amounts, span, columns)
                    elif cell_kind == _FOUR_WORDS:
                        _add_word(_FOUR_WORDS, state, plane, amounts, span, columns)
                    else:
                        _add_word(_PAIR, state, plane, amounts, span, columns)
    _unbundle(state, packed, staging)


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
    """Histogram subtraction: turn a parent's histogram into one child's, given the other's."""
    size = _size(state)
    whole, taken = u64(histogram * size), u64(part * size)
    for word in range(u64(size)):
        work.pool[whole + word] -= work.pool[taken + word]


@inlined
def _size(state: GrowerState) -> int:
    return state.layout.n_cells * state.layout.width
