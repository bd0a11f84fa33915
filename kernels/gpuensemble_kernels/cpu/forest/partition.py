"""Moving a node's rows to its children."""

from gpuensemble_kernels.common.compile import Array, i64, u64
from gpuensemble_kernels.common.nodes import feature_of, goes_left
from gpuensemble_kernels.common.records import Table
from gpuensemble_kernels.cpu.compile import inlined
from gpuensemble_kernels.cpu.vectors import copy_pair


@inlined
def _part_rows(
    test: int, column: Array, ranked: bool, ranks: Array, slot: int, rows: Array, moved: Array
) -> int:
    front, back = 0, len(rows) - 1
    for i in range(u64(len(rows))):
        row = rows[i]
        left = i64(goes_left(test, ranks[u64(slot), column[row]] if ranked else column[row]))
        moved[u64(front)], moved[u64(back)] = row, row
        front += left
        back += left - 1
    return front


@inlined
def part_rows(table: Table, ranks: Array, test: int, rows: Array, moved: Array) -> int:
    """As `partition`, for rows alone, of a tree with these ranks."""
    column, slot = table.codes[u64(feature_of(test))], table.category_slot[u64(feature_of(test))]
    if slot < 0:
        return _part_rows(test, column, False, ranks, slot, rows, moved)
    return _part_rows(test, column, True, ranks, slot, rows, moved)


@inlined
def partition(
    test: int, column: Array, rows: Array, pairs: Array, new_rows: Array, new_pairs: Array
) -> int:
    """Fill the new arrays with left rows from the front and right rows from the back.

    Each row is written at both ends, which is cheaper than a branch. Returns the left count.
    """
    front, back = 0, len(rows) - 1
    for i in range(u64(len(rows))):
        row = rows[i]
        left = i64(goes_left(test, column[row]))
        new_rows[u64(front)] = row
        new_rows[u64(back)] = row
        copy_pair(new_pairs, front, pairs, i)
        copy_pair(new_pairs, back, pairs, i)
        front += left
        back += left - 1
    return front
