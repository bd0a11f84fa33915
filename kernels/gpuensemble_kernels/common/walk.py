"""One step down a finished tree, and what its leaf adds to a prediction."""

from gpuensemble_kernels.common.arithmetic import choose
from gpuensemble_kernels.common.compile import Array, i64, portable, u64
from gpuensemble_kernels.common.nodes import CLASS_LEAF, LINK, TEST, feature_of, goes_left
from gpuensemble_kernels.common.records import Table, Trees


@portable
def is_leaf(trees: Trees, node: int) -> bool:
    return trees.nodes[u64(node), TEST] >= CLASS_LEAF


@portable
def child_for(table: Table, trees: Trees, tree: int, node: int, row: int) -> int:
    """The child that a row goes to. A row stays at a leaf."""
    test = i64(trees.nodes[u64(node), TEST])
    splits = (test - CLASS_LEAF) >> 63  # all ones, or zero at a leaf
    feature = u64(feature_of(test) & splits)
    code = table.codes[feature, u64(row)]
    if trees.ranks.shape[1]:
        slot = table.category_slot[feature]
        if slot >= 0:
            code = trees.ranks[u64(tree), u64(slot), code]
    return node + (choose(goes_left(test, code), 1, i64(trees.nodes[u64(node), LINK])) & splits)


@portable
def add_leaf(trees: Trees, tree: int, node: int, totals: Array, row: int) -> None:
    link = i64(trees.nodes[u64(node), LINK])
    if trees.nodes[u64(node), TEST] == CLASS_LEAF:
        totals[u64(row), u64(link)] += 1.0
    else:
        value_row = u64(trees.value_start[u64(tree)] + link)
        for channel in range(totals.shape[1]):
            totals[u64(row), channel] += trees.values[value_row, channel]
