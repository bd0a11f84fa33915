"""Walking rows down finished trees."""

from gpuensemble_kernels.common.compile import Array, i64
from gpuensemble_kernels.common.records import Table, Trees
from gpuensemble_kernels.common.walk import add_leaf, child_for, is_leaf
from gpuensemble_kernels.cuda.toolchain import cuda, device, kernel


@device
def _leaf_for(table: Table, trees: Trees, tree: int, row: int) -> int:
    node = trees.node_start[tree]
    while not is_leaf(trees, node):
        node = child_for(table, trees, tree, node, row)
    return node


@kernel
def add_predictions(table: Table, trees: Trees, drawn: Array, totals: Array) -> None:
    """Add the trees' leaves to totals[row], in tree order. A thread owns a row.

    If `drawn` is not empty, a tree skips the rows with drawn[tree, row] > 0.
    """
    row = i64(cuda.grid(1))
    if row < len(totals):
        for tree in range(len(trees.node_start) - 1):
            if len(drawn) == 0 or drawn[tree, row] == 0:
                add_leaf(trees, tree, _leaf_for(table, trees, tree, row), totals, row)


@kernel
def find_leaves(table: Table, trees: Trees, leaves: Array) -> None:
    """Fill leaves[row, tree] with node numbers within each tree. A thread owns a row."""
    row = i64(cuda.grid(1))
    if row < len(leaves):
        for tree in range(leaves.shape[1]):
            leaves[row, tree] = _leaf_for(table, trees, tree, row) - trees.node_start[tree]
