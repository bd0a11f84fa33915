"""Partitioning a forest node's rows on the CPU."""

from gpuensemble_kernels.common.compile import Array, i64, u64
from gpuensemble_kernels.common.nodes import goes_left
from gpuensemble_kernels.cpu.compile import inlined
from gpuensemble_kernels.cpu.vectors import copy_pair


@inlined
def partition(
    test: int, column: Array, rows: Array, gpairs: Array, new_rows: Array, new_gpairs: Array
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
        copy_pair(new_gpairs, front, gpairs, i)
        copy_pair(new_gpairs, back, gpairs, i)
        front += left
        back += left - 1
    return front
