"""What a finished tree reads of a row, and what its leaf adds to a prediction."""

from gpuensemble_kernels.common.compile import Array, i64, portable, u64
from gpuensemble_kernels.common.layouts import code_at
from gpuensemble_kernels.common.nodes import CLASS_LEAF, LINK, TEST
from gpuensemble_kernels.common.records import Table, Trees


@portable
def code_seen_by(table: Table, ranks: Array, feature: int, row: int) -> int:
    """A row's code, as the tests of the tree with these ranks see it."""
    code = code_at(table, feature, row)
    if len(ranks):
        slot = table.category_slot[u64(feature)]
        if slot >= 0:
            code = ranks[u64(slot), code]
    return i64(code)


@portable
def add_leaf(trees: Trees, votes: Array, tree: int, node: int, totals: Array, row: int) -> None:
    """Add a leaf's prediction to totals[row]."""
    test, link = i64(trees.nodes[u64(node), TEST]), i64(trees.nodes[u64(node), LINK])
    add_linked(trees, votes, tree, test, link, totals, row)


@portable
def add_linked(
    trees: Trees, votes: Array, tree: int, test: int, link: int, totals: Array, row: int
) -> None:
    """`add_leaf`, given the leaf's two words.

    A leaf that is a class adds its tree's vote to that class, or 1 if `votes` is empty.
    """
    if test == CLASS_LEAF:
        totals[u64(row), u64(link)] += votes[u64(tree)] if len(votes) else 1.0
    else:
        value_row = u64(trees.value_start[u64(tree)] + link)
        for channel in range(totals.shape[1]):
            totals[u64(row), channel] += trees.values[value_row, channel]
