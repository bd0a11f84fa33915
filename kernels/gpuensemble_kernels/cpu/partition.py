"""Partitioning a list of rows by a node's test, for boosting and prediction."""

from gpuensemble_kernels.common.compile import Array, i64, u64
from gpuensemble_kernels.common.nodes import feature_of, goes_left
from gpuensemble_kernels.common.records import Table
from gpuensemble_kernels.cpu.compile import inlined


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
    """Copy `rows` to `moved`, left ones from the front and others from the back.

    Returns how many go left. `ranks` is the tree's order of category levels.
    """
    column, slot = table.codes[u64(feature_of(test))], table.category_slot[u64(feature_of(test))]
    if slot < 0:
        return _part_rows(test, column, False, ranks, slot, rows, moved)
    return _part_rows(test, column, True, ranks, slot, rows, moved)
