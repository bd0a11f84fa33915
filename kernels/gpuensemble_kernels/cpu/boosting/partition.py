"""Dividing a node's rows in two steps, so that threads can each take a piece."""

from gpuensemble_kernels.common.boosting.records import HESSIAN, Grove
from gpuensemble_kernels.common.compile import Array, i64, u64
from gpuensemble_kernels.common.keys import last_at_most
from gpuensemble_kernels.common.records import Table
from gpuensemble_kernels.cpu.boosting.records import Bench
from gpuensemble_kernels.cpu.compile import kernel
from gpuensemble_kernels.cpu.intrinsics import assume_no_overlap
from gpuensemble_kernels.cpu.partition import part_rows


@kernel
def list_rows(grove: Grove, tree: int, first: int, end: int, spare: Array) -> int:
    """Put those of rows [first, end) that the tree has at spare[first:], and count them."""
    assume_no_overlap()
    front = first
    for row in range(u64(first), u64(end)):
        spare[u64(front)] = row
        front += i64(grove.pairs[tree, row, HESSIAN] != 0)
    return front - first


@kernel
def sift(table: Table, grove: Grove, index: int, start: int, end: int, bench: Bench) -> int:
    """Copy rows[start:end] to `spare`, left ones from the front and others from the back.

    Returns how many go left.
    """
    assume_no_overlap()
    test, ranks = i64(grove.buds[index].test), grove.ranks[index // grove.layout.room]
    return part_rows(table, ranks, test, bench.rows[start:end], bench.spare[start:end])


@kernel
def put_back(start: int, n_left: int, end: int, to_left: int, to_right: int, bench: Bench) -> None:
    """Return a sifted piece to `rows`, its two sides at the given positions."""
    assume_no_overlap()
    for offset in range(u64(n_left)):
        bench.rows[u64(to_left) + offset] = bench.spare[u64(start) + offset]
    for offset in range(u64(end - start - n_left)):
        bench.rows[u64(to_right) + offset] = bench.spare[u64(end - 1) - offset]


@kernel
def mark_leaves(grove: Grove, root: int, first: int, end: int, rows: Array) -> None:
    """Fill reached[tree, first:end] for the rows that a grown tree had."""
    assume_no_overlap()
    buds, reached = grove.buds, grove.reached[grove.buds[root].tree]
    for index in range(root, root + grove.n_buds[root // grove.layout.room]):
        bud = buds[index]
        if not bud.splits and (index == root or buds[bud.parent].splits):
            position = last_at_most(rows, bud.start - 1, bud.end - bud.start + 1, first - 1) + 1
            while position < bud.end and rows[u64(position)] < end:
                reached[rows[u64(position)]] = index
                position += 1
