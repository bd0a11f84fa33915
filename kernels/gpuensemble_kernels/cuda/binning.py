"""Binning on a GPU, in whichever memory order the user's values have."""

import math

from gpuensemble_kernels.common.binning import (
    HIGH,
    LOW,
    NO_VALUE,
    SET_SLOTS,
    cell_of,
    find_quantile_gaps,
    first_above,
    home_slot,
    ordinal,
)
from gpuensemble_kernels.common.compile import Array, f64, i32, i64
from gpuensemble_kernels.common.records import MISSING
from gpuensemble_kernels.cuda.toolchain import cuda, device, kernel


@device
def _share(values: Array, n_columns: int) -> tuple[int, int, int]:
    """This thread's column, first row and row step. Neighbours read neighbouring memory."""
    thread, step = i64(cuda.grid(1)), i64(cuda.gridsize(1)) // n_columns
    if thread >= step * n_columns:
        return 0, i64(values.shape[0]), step
    if abs(values.strides[0]) > abs(values.strides[1]):
        return thread % n_columns, thread // n_columns, step
    return thread // step, thread % step, step


@device
def _insert(key: int, column: int, distinct: Array, n_distinct: Array) -> bool:
    """Add a value to a column's hash set. Returns False if the set is full."""
    slot = home_slot(key)
    for _ in range(SET_SLOTS):
        held = distinct[column, slot]
        if held == NO_VALUE:
            held = cuda.atomic.cas(distinct, (column, slot), i64(NO_VALUE), key)
            if held == NO_VALUE:
                cuda.atomic.add(n_distinct, column, i32(1))
                return True
        if held == key:
            return True
        slot = (slot + 1) & (SET_SLOTS - 1)
    return False


@kernel
def survey_columns(
    values: Array, most_distinct: int, extremes: Array, distinct: Array, n_distinct: Array
) -> None:
    """Find each column's extremes, and its distinct values until there are too many.

    A thread owns evenly spaced rows of one column.
    """
    column, first, step = _share(values, values.shape[1])
    low, high, counting = NO_VALUE, -NO_VALUE, True
    for row in range(first, values.shape[0], step):
        value = f64(values[row, column])
        if value == value:
            key = ordinal(value)
            low, high = min(low, key), max(high, key)
            if counting:
                counting = n_distinct[column] <= most_distinct
                counting = counting and _insert(key, column, distinct, n_distinct)
    if low < extremes[column, LOW]:
        cuda.atomic.min(extremes, (column, LOW), low)
    if high > extremes[column, HIGH]:
        cuda.atomic.max(extremes, (column, HIGH), high)


@kernel
def survey_cells(values: Array, columns: Array, scales: Array, extremes: Array) -> None:
    """Find the extremes within each equal-width cell of the given columns.

    Reading before the atomic spares most of them: a stale read only errs towards issuing one.
    """
    index, first, step = _share(values, len(columns))
    for row in range(first, values.shape[0], step):
        value = f64(values[row, columns[index]])
        if value == value:
            cell = cell_of(value, scales[index, 0], scales[index, 1], extremes.shape[1])
            key = ordinal(value)
            if key < extremes[index, cell, LOW]:
                cuda.atomic.min(extremes, (index, cell, LOW), key)
            if key > extremes[index, cell, HIGH]:
                cuda.atomic.max(extremes, (index, cell, HIGH), key)


@kernel
def quantile_gaps(samples: Array, budgets: Array, gaps: Array, n_gaps: Array) -> None:
    """Find each column's quantile bin edges, from its sorted sample.

    A block of one thread owns a column, since columns take different branches.
    """
    column = cuda.blockIdx.x
    n_gaps[column] = find_quantile_gaps(samples[column], budgets[column], gaps[column])


@kernel
def encode(values: Array, edge_start: Array, edges: Array, codes: Array, infinite: Array) -> None:
    """Fill codes[column, row], and set infinite[0] if any value is infinite."""
    column, first, step = _share(values, values.shape[1])
    start, end = edge_start[column], edge_start[column + 1]
    for row in range(first, values.shape[0], step):
        value = f64(values[row, column])
        if math.isinf(value):
            infinite[0] = 1
        code = first_above(edges, start, end, value, True) - start
        codes[column, row] = code if value == value else MISSING
