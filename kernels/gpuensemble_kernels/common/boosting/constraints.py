"""Which features a boosted node may test: its tree's draw of columns, and their interactions.

A constrained tree has a table in `subspaces`. Each feature's entry there is its column, and then
`group_words` words with a bit for each group of `interaction_cst` that holds the column.
"""

from gpuensemble_kernels.common.boosting.records import GrowerState
from gpuensemble_kernels.common.compile import Record, i64, portable, u64
from gpuensemble_kernels.common.keys import SUBSPACE, derive, index_bits, permuted
from gpuensemble_kernels.common.nodes import feature_of

GROUPS_PER_WORD = 31
_COLUMN = 0


@portable
def _entry(state: GrowerState, tree: Record, feature: int, word: int) -> int:
    return i64(state.subspaces[u64(tree.constraints + feature * (1 + tree.group_words) + word)])


@portable
def _split_entry(state: GrowerState, tree: Record, index: int, word: int) -> int:
    """A word of the entry of the feature that a node tests."""
    return _entry(state, tree, feature_of(i64(state.nodes[index].test)), word)


@portable
def _shares_a_group(state: GrowerState, tree: Record, parent: int, feature: int) -> bool:
    """Whether one group holds the feature and all that are tested from `parent` up."""
    for word in range(1, 1 + tree.group_words):
        groups, above = _entry(state, tree, feature, word), parent
        while groups and above >= 0:
            groups &= _split_entry(state, tree, above, word)
            above = i64(state.nodes[above].parent)
        if groups:
            return True
    return False


@portable
def _has_few_columns(state: GrowerState, tree: Record, above: int, column: int) -> bool:
    """Whether the path, with this column, stays within `max_path_columns`."""
    second = i64(-1)
    while above >= 0:
        other = _split_entry(state, tree, above, _COLUMN)
        if other not in (column, second):
            if second >= 0 or tree.max_path_columns == 1:
                return False
            second = other
        above = i64(state.nodes[above].parent)
    return True


@portable
def may_test(state: GrowerState, index: int, feature: int) -> bool:
    """Whether a node of a constrained tree may split on the feature."""
    parent, tree = i64(state.nodes[index].parent), state.trees[state.nodes[index].tree]
    column, n_columns = _entry(state, tree, feature, _COLUMN), i64(tree.n_columns)
    if tree.n_drawn_columns < n_columns:
        turn = permuted(derive(tree.key, SUBSPACE), column, n_columns, index_bits(n_columns))
        if turn >= tree.n_drawn_columns:
            return False
    if tree.max_path_columns:
        return _has_few_columns(state, tree, parent, column)
    return tree.group_words == 0 or _shares_a_group(state, tree, parent, feature)
