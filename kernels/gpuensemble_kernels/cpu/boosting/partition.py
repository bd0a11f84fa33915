"""Partitioning a boosted tree's rows on the CPU, in two steps so that threads can share a node."""

from gpuensemble_kernels.common.boosting.records import HESSIAN, GrowerState
from gpuensemble_kernels.common.compile import Array, i64, u64
from gpuensemble_kernels.common.keys import last_at_most
from gpuensemble_kernels.common.records import Table
from gpuensemble_kernels.cpu.boosting.records import Workspace
from gpuensemble_kernels.cpu.compile import kernel
from gpuensemble_kernels.cpu.intrinsics import assume_no_overlap
from gpuensemble_kernels.cpu.partition import part_rows


@kernel
def list_rows(state: GrowerState, tree: int, first: int, end: int, spare: Array) -> int:
    """Put those of rows [first, end) that the tree has at spare[first:], and count them."""
    assume_no_overlap()
    front = first
    for row in range(u64(first), u64(end)):
        spare[u64(front)] = row
        front += i64(state.gpairs[tree, row, HESSIAN] != 0)
    return front - first


@kernel
def partition_rows(
    table: Table, state: GrowerState, index: int, start: int, end: int, work: Workspace
) -> int:
    """Partition rows[start:end] by the node's test, into `spare`. Returns how many go left.

    Left rows fill it from the front, and right rows from the back.
    """
    assume_no_overlap()
    test, ranks = i64(state.nodes[index].test), state.ranks[index // state.layout.max_nodes]
    return part_rows(table, ranks, test, work.rows[start:end], work.spare[start:end])


@kernel
def copy_rows_back(
    start: int, n_left: int, end: int, to_left: int, to_right: int, work: Workspace
) -> None:
    """Copy a partitioned piece from `spare` to `rows`, its two sides at the given positions."""
    assume_no_overlap()
    for offset in range(u64(n_left)):
        work.rows[u64(to_left) + offset] = work.spare[u64(start) + offset]
    for offset in range(u64(end - start - n_left)):
        work.rows[u64(to_right) + offset] = work.spare[u64(end - 1) - offset]


@kernel
def mark_leaves(state: GrowerState, root: int, first: int, end: int, rows: Array) -> None:
    """Fill leaf_index[tree, first:end] for the rows that a grown tree had."""
    assume_no_overlap()
    nodes, leaf_index = state.nodes, state.leaf_index[state.nodes[root].tree]
    for index in range(root, root + state.n_nodes[root // state.layout.max_nodes]):
        node = nodes[index]
        if not node.is_split and (index == root or nodes[node.parent].is_split):
            position = last_at_most(rows, node.start - 1, node.end - node.start + 1, first - 1) + 1
            while position < node.end and rows[u64(position)] < end:
                leaf_index[rows[u64(position)]] = index
                position += 1
