"""Binning on the CPU. Rows go in tiles, so that either memory order stays in cache."""

import math

import numpy as np

from gpuensemble_kernels.common.binning import (
    HIGH,
    LOW,
    NO_VALUE,
    SET_SLOTS,
    cell_of,
    find_quantile_gaps,
    home_slot,
    ordinal,
)
from gpuensemble_kernels.common.compile import Array, f64, u64
from gpuensemble_kernels.common.records import MISSING
from gpuensemble_kernels.cpu.compile import kernel, table_kernel
from gpuensemble_kernels.cpu.intrinsics import assume_no_overlap, black_box, stack_array
from gpuensemble_kernels.cpu.vectors import EDGE_BLOCK, count_below

TILE = 256


@table_kernel
def survey_columns(
    values: Array, most_distinct: int, extremes: Array, distinct: Array, n_distinct: Array
) -> None:
    """Find each column's extremes, and its distinct values until there are too many."""
    assume_no_overlap()
    n_rows, n_columns = values.shape
    for first in range(0, n_rows, TILE):
        for column in range(n_columns):
            low, high, found = extremes[column, LOW], extremes[column, HIGH], n_distinct[column]
            for row in range(u64(first), u64(min(first + TILE, n_rows))):
                value = f64(values[row, column])
                if value != value:
                    continue
                key = ordinal(value)
                low, high = min(low, key), max(high, key)
                if found <= most_distinct:
                    slot = home_slot(key)
                    while distinct[column, slot] != key:
                        if distinct[column, slot] == NO_VALUE:
                            distinct[column, slot] = key
                            found += 1
                            break
                        slot = (slot + 1) & (SET_SLOTS - 1)
            extremes[column, LOW], extremes[column, HIGH], n_distinct[column] = low, high, found


@table_kernel
def survey_cells(values: Array, columns: Array, scales: Array, extremes: Array) -> None:
    """Find the extremes within each equal-width cell of the given columns."""
    assume_no_overlap()
    n_rows, n_cells = values.shape[0], extremes.shape[1]
    for first in range(0, n_rows, TILE):
        for index in range(len(columns)):
            column, half_low, cells_per_half = columns[index], scales[index, 0], scales[index, 1]
            for row in range(u64(first), u64(min(first + TILE, n_rows))):
                value = f64(values[row, column])
                if value == value:
                    cell = u64(cell_of(value, half_low, cells_per_half, n_cells))
                    key = ordinal(value)
                    if key < extremes[index, cell, LOW]:
                        extremes[index, cell, LOW] = key
                    if key > extremes[index, cell, HIGH]:
                        extremes[index, cell, HIGH] = key


@kernel
def quantile_gaps(samples: Array, budgets: Array, gaps: Array, n_gaps: Array) -> None:
    """Find each column's quantile bin edges, from its sorted sample."""
    for column in range(len(samples)):
        n_gaps[column] = find_quantile_gaps(samples[column], budgets[column], gaps[column])


@table_kernel
def encode(values: Array, edge_start: Array, edges: Array, codes: Array) -> bool:
    """Fill codes[column, row]. Returns whether any value is infinite.

    One vector comparison finds a value's block of edges, and another its place in the block.
    """
    assume_no_overlap()
    (n_rows, n_columns), infinite = values.shape, False
    pivots = stack_array(EDGE_BLOCK, np.float64)
    for first in range(0, n_rows, TILE):
        for column in range(n_columns):
            start, n_edges = edge_start[column], edge_start[column + 1] - edge_start[column]
            step = EDGE_BLOCK if n_edges > EDGE_BLOCK else 1
            for k in range(EDGE_BLOCK):
                edge = (k + 1) * step - 1
                pivots[k] = edges[u64(start + black_box(edge))] if edge < n_edges else math.inf
            for row in range(u64(first), u64(min(first + TILE, n_rows))):
                value = f64(values[row, column])
                code = count_below(pivots, 0, value)
                if step > 1:
                    code = min(code * EDGE_BLOCK, n_edges - EDGE_BLOCK)
                    code += count_below(edges, start + code, value)
                infinite |= abs(value) == math.inf
                codes[column, row] = code if value == value else MISSING
    return infinite
