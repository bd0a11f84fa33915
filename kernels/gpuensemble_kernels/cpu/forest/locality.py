"""Compact copies of the table, which keep a subtree's reads in cache however long the table is.

A node that has a small share of the rows of the table that it reads copies its own codes together,
and renumbers its rows. Its descendants may do so again, so the copies form a stack.
They are transposed from a second table that lies row by row.
"""

import numpy as np

from gpuensemble_kernels.common.compile import Array, Record, i64, u64
from gpuensemble_kernels.common.records import Table
from gpuensemble_kernels.cpu.compile import inlined, kernel, pasted
from gpuensemble_kernels.cpu.forest.records import COPY_SHRINKAGE, WHOLE_TABLE, Workspace
from gpuensemble_kernels.cpu.intrinsics import black_box, highest_bit, prefetch, stack_array
from gpuensemble_kernels.cpu.masks import SQUARE, transpose_square

_LINE = 64
# A table this small gains nothing from a copy. Where nodes read few of the features, a copy costs
# more beside its use and so comes later, and fewer of a table's bytes stay in cache.
_CACHED_BYTES, _CACHED_WIDE_BYTES = 768 * 1024, 128 * 1024


@pasted
def column_of(table: Table, work: Workspace, node: Record, feature: int) -> Array:
    """A feature's codes, as the node's rows index them."""
    if node.copy_start != WHOLE_TABLE:
        return work.copied_codes[u64(feature)][node.copy_start :]
    slot = table.category_slot[u64(feature)]
    return table.codes[u64(feature)] if slot < 0 else work.ranked[u64(slot)]


@inlined
def table_row(work: Workspace, node: Record, row: int) -> int:
    """The row of the whole table that one of the node's rows stands for."""
    if node.copy_start == WHOLE_TABLE:
        return row
    return work.copied_rows[u64(node.copy_start + row)]


@kernel
def transpose_codes(codes: Array, first: int, end: int, by_rows: Array) -> None:
    """Copy the codes of rows [first, end) into `by_rows`. The table has at least SQUARE rows."""
    starts, (n_features, n_rows) = stack_array(SQUARE, np.int64), codes.shape
    for start in range(first, end, SQUARE):
        row, stride = min(start, n_rows - SQUARE), by_rows.shape[1]
        for feature in range(0, n_features, SQUARE):
            for k in range(SQUARE):
                starts[k] = min(feature + k, n_features - 1) * n_rows
            transpose_square(codes, starts, row, by_rows, row * stride + feature, stride)


@inlined
def copy_rows(table: Table, work: Workspace, rows: Array, copy: Array, start: int) -> None:
    """Fill copy[feature, start:] with these rows of the whole table, and up to SQUARE more."""
    starts, n_rows, stride = stack_array(SQUARE, np.int64), len(rows), work.by_rows.shape[1]
    for first in range(0, n_rows, SQUARE):
        for k in range(SQUARE):
            starts[k] = black_box(i64(rows[u64(min(first + k, n_rows - 1))]) * stride)
        for feature in range(0, stride, SQUARE):
            for k in range(
                first + SQUARE, min(first + 2 * SQUARE, n_rows) if feature % _LINE == 0 else 0
            ):
                prefetch(work.by_rows, i64(rows[u64(k)]) * stride + feature)
            at = feature * copy.shape[1] + start + first
            transpose_square(work.by_rows, starts, feature, copy, at, copy.shape[1])
    for feature in range(len(table.n_bins) if len(work.ranks) else 0):
        slot, codes = table.category_slot[feature], copy[feature][start:]
        for i in range(u64(n_rows if slot >= 0 else 0)):
            codes[i] = black_box(work.ranks[u64(slot), codes[i]])


@inlined
def compact_if_worthwhile(
    table: Table, tree: Record, work: Workspace, node: Record, rows: Array
) -> None:
    """Give a node its own copy of its codes, if its subtree will repay the copying."""
    n_features, n_rows = len(table.n_bins), len(rows)
    is_wide = n_features > 8 * tree.max_features
    if n_rows * COPY_SHRINKAGE << i64(is_wide) > node.table_rows:
        return
    if node.table_rows * n_features <= (_CACHED_WIDE_BYTES if is_wide else _CACHED_BYTES):
        return
    levels_to_come = min(highest_bit(n_rows), tree.max_depth - node.depth)
    if levels_to_come < 3 or SQUARE * levels_to_come * tree.max_features < n_features:
        return
    if len(work.by_rows) == 0:
        return
    start = 0 if node.copy_start == WHOLE_TABLE else i64(node.copy_start + node.table_rows)
    for i in range(n_rows):
        work.copied_rows[u64(start + i)] = table_row(work, node, rows[u64(i)])
        rows[u64(i)] = i
    copy_rows(table, work, work.copied_rows[start : start + n_rows], work.copied_codes, start)
    node.copy_start, node.table_rows = start, n_rows
