"""The records in which the trees of boosting rounds grow.

A gradient pair (gpair) is a row's Hessian and negative gradient, in fixed point. For AdaBoost it is
the row's weight and its weighted target or class. A histogram's cell is one bin's sum, of several
int64 words.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpuensemble_kernels.common.compile import Array, i64, portable, u64
from gpuensemble_kernels.common.records import TREE

#: A tree that is grown again in every round. `set_root_limits` sets the last four fields.
ROUND_TREE = np.dtype(
    [
        *((name, TREE[name]) for name in TREE.names or ()),
        ("seed", np.uint64),  # of its model
        ("member", np.int64),  # the next tree's number in its model, from which its key comes
        ("member_step", np.int64),  # trees in a round of its model
        ("centre", np.float64),  # added to every leaf
        ("leaf_fraction", np.float64),  # min_weight_fraction_leaf
        ("most_copies", np.int64),  # of a row; if over 1, its row of `weights` has each one's
        ("mean_copies", np.float64),  # of a row
        ("constraints", np.int64),  # where its table of columns starts in `subspaces`, or -1
        ("group_words", np.int32),  # in each feature's entry there; see `constraints.py`
        ("max_path_columns", np.int32),  # that one path may test, 1 or 2; 0 for no limit
        ("n_columns", np.int32),  # that its model has
        ("n_drawn_columns", np.int32),  # of those, that each tree draws
        ("l1", np.float64),  # l1_regularization
        ("l2", np.float64),  # l2_regularization
        ("min_hessian", np.float64),  # of a leaf
        ("max_step", np.float64),  # the largest magnitude of a leaf's value
        ("bag_weight", np.float64),  # in units of the Hessian; 0 if that is itself the weight
        ("l1_in_units", np.float64),  # in this round's fixed point
        ("l2_in_units", np.float64),  # likewise
        ("min_hessian_in_units", np.float64),  # likewise
        ("gain_share", np.float64),  # one over the weight of the tree's rows
    ],
    align=True,
)

#: A node, in the order of creation, which no result depends on. It owns positions [start, end) of
#: its tree's list of rows. Values and bounds are in units of gradient over units of Hessian.
NODE = np.dtype(
    [
        ("key", np.uint64),  # of its random draws
        ("gain", np.float64),  # of its split
        ("impurity", np.float64),  # as a leaf of classes
        ("weight", np.float64),  # the sum of Hessians or weights, in the user's units
        ("value", np.float64),  # as a leaf
        ("lower", np.float64),  # bound on the value
        ("upper", np.float64),  # likewise
        ("tree", np.int32),  # its place in `trees`
        ("start", np.int32),  # its first position
        ("end", np.int32),  # one past its last
        ("depth", np.int32),  # 0 at the root
        ("parent", np.int32),  # -1 at the root
        ("child", np.int32),  # the left one, with the right after it; -1 if it has no split
        ("test", np.uint32),  # its split, from `pack_test`
        ("is_split", np.int32),  # 1 once its rows have gone to its children
        ("one_class", np.int32),  # 1 if all its rows have one class
        ("is_pure", np.int32),  # set only on a GPU, and where its rows lie elsewhere
        ("histogram", np.int32),  # its place in the pool, or -1
        ("place", np.int32),  # in best-first order while it grows, then in the finished forest
    ],
    align=True,
)

# A sum has a word for each class, or else these; rows and weight only if a limit needs them.
HESSIAN, NEG_GRADIENT, ROWS, WEIGHT = range(4)


@portable
def gpair_word(row: int, word: int) -> int:
    """The index of one word of a row's gradient pair. A fixed stride lets loops vectorise."""
    return u64(2 * i64(row) + word)


class Layout(NamedTuple):
    """The sizes of trees and histograms, which hold for all rounds."""

    max_nodes: int  # of one tree
    width: int  # words in a cell
    rows_word: int  # the word that counts rows; 0 if they are not counted
    weight_word: int  # the word that min_weight_fraction_leaf limits; 0 for the Hessian
    n_cells: int  # in a histogram of all features
    n_channels: int  # classes, or 1
    n_outputs: int  # always 1; forests' functions read it
    has_classes: bool  # gpairs are weights and classes, as in AdaBoost
    has_l1: bool  # some tree has an L1 penalty


class GrowerState(NamedTuple):
    """The trees and nodes of a window of rounds, which is as many as run between host reads.

    A tree's slot is round * trees + tree, within the window. A feature's cells in a histogram are:
    an empty one, one for each bin, and one for missing values.
    """

    layout: Layout  # sizes
    trees: Array  # ROUND_TREE [tree]: the parameters of each tree of a round
    cell_start: Array  # int64 [feature + 1]: its first cell in a histogram
    gpairs: Array  # int64 [tree, row, 2]: Hessian and gradient, or weight and class; 0 is absent
    weights: Array  # int64 [weight row, row]: copies, or weights if a limit needs them
    directions: Array  # int8 [lane, feature]: monotonic constraints
    subspaces: Array  # int32: lists of features and tables of columns, end to end
    nodes: Array  # NODE [tree slot * max_nodes + node]
    sums: Array  # int64 [node * width + word]: over the node's rows
    outputs: Array  # float64 [node]: what it would predict as a leaf; a class is its index
    n_nodes: Array  # int32 [tree slot]: created so far
    ranks: Array  # uint8 [tree slot, category slot, code]: each tree's order of levels
    ranked_cells: Array  # int32 [tree, category slot, rank]: the feature's cell with that rank
    leaf_index: Array  # int32 [tree, row]: each row's leaf in the latest round


class FinishedTrees(NamedTuple):
    """Finished trees, as `gpuensemble.core.forest` lays them out."""

    node_start: Array  # int64 [tree + 1]
    value_start: Array  # int64 [tree + 1]
    nodes: Array  # uint32 [node, 2]: test and link
    gain: Array  # float64 [node]: a split's gain, or a leaf's impurity
    leaf_weight: Array  # float64 [leaf]
    leaf_rows: Array  # int32 [leaf]
    values: Array  # float64 [value row, channel]


N_TALLIES = 4
N_TOTALS = 12


class RowPass(NamedTuple):
    """A map and reduce over every row of every lane, which each target wraps in a kernel.

    `prepare(state, totals, round, lane)` gives the scalars that a lane's rows share. `step(variant,
    state, shared, lane, row)` does one row's work, and returns N_TALLIES integers, none negative,
    called its tallies. Their sums or maxima go to totals[round, lane, column:], which has N_TOTALS
    columns. The variant, such as a loss's number, is fixed when compiling.
    """

    prepare: Callable[..., Any]  # once for a lane
    step: Callable[..., tuple[int, int, int, int]]  # once for a row; profiles show its name
    row_bytes: int  # read and written for one prediction, for profiles
    column: int = -1  # the first that it fills in the round's totals; -1 for none
    takes_maxima: bool = False  # of the tallies, and not their sums
