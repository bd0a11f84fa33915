"""Walking rows down finished trees."""

from gpuensemble_kernels.common.compile import Array, i64, u64
from gpuensemble_kernels.common.nodes import CLASS_LEAF, LINK, TEST, feature_of, goes_left
from gpuensemble_kernels.common.records import Table, Trees
from gpuensemble_kernels.common.walk import add_leaf, code_seen_by
from gpuensemble_kernels.cuda.toolchain import cuda, device, kernel


@device
def _leaf_for(table: Table, trees: Trees, tree: int, row: int) -> int:
    node, ranks = trees.node_start[tree], trees.ranks[tree]
    while True:
        test, link = i64(trees.nodes[u64(node), TEST]), i64(trees.nodes[u64(node), LINK])
        if test >= CLASS_LEAF:
            return node
        node += 1 if goes_left(test, code_seen_by(table, ranks, feature_of(test), row)) else link


@kernel
def add_predictions(table: Table, trees: Trees, drawn: Array, votes: Array, totals: Array) -> None:
    """Add the trees' leaves to totals[row], in tree order. A thread owns a row.

    If `drawn` is not empty, a tree skips the rows with drawn[tree, row] > 0.
    """
    row = i64(cuda.grid(1))
    if row < len(totals):
        for tree in range(len(trees.node_start) - 1):
            if len(drawn) == 0 or drawn[tree, row] == 0:
                add_leaf(trees, votes, tree, _leaf_for(table, trees, tree, row), totals, row)


@kernel
def find_leaves(table: Table, trees: Trees, leaves: Array) -> None:
    """Fill leaves[row, tree] with node numbers within each tree. A thread owns a row."""
    row = i64(cuda.grid(1))
    if row < len(leaves):
        for tree in range(leaves.shape[1]):
            leaves[row, tree] = _leaf_for(table, trees, tree, row) - trees.node_start[tree]
