"""Compact copies of the table, which keep a subtree's reads in cache however long the table is.

A node that has a small share of the rows of the table that it reads copies its own codes together,
and renumbers its rows. Its descendants may do so again, so the copies form a stack.
"""

from gpuensemble_kernels.common.compile import Array, Record, i64, u64
from gpuensemble_kernels.common.records import Table
from gpuensemble_kernels.cpu.compile import inlined, view_maker
from gpuensemble_kernels.cpu.intrinsics import highest_bit, opaque
from gpuensemble_kernels.cpu.records import COPY_SHRINKAGE, WHOLE_TABLE, Workspace

_CACHED_BYTES = 128 * 1024  # a table this small gains nothing from a copy


@view_maker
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


@inlined
def compact_if_worthwhile(
    table: Table, tree: Record, work: Workspace, node: Record, rows: Array
) -> None:
    n_features, n_rows = len(table.n_bins), len(rows)
    if n_rows * COPY_SHRINKAGE > node.table_rows or node.table_rows * n_features <= _CACHED_BYTES:
        return
    levels_to_come = min(highest_bit(n_rows), tree.max_depth - node.depth)
    if levels_to_come < 4 or levels_to_come * tree.max_features < n_features:
        return
    start = 0 if node.copy_start == WHOLE_TABLE else i64(node.copy_start + node.table_rows)
    for feature in range(n_features):
        column, copy = column_of(table, work, node, feature), work.copied_codes[feature][start:]
        for i in range(u64(n_rows)):
            copy[i] = opaque(column[rows[i]])
    for i in range(n_rows):
        work.copied_rows[u64(start + i)] = table_row(work, node, rows[u64(i)])
        rows[u64(i)] = i
    node.copy_start, node.table_rows = start, n_rows
