"""The memory in which the trees of boosting rounds grow."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpuensemble_kernels.common.compile import Array, i64, portable, u64
from gpuensemble_kernels.common.records import TREE

#: A tree that is grown again in every round. `set_root_limits` sets the last three fields.
ROUND_TREE = np.dtype(
    [
        *((name, TREE[name]) for name in TREE.names or ()),
        ("seed", np.uint64),
        ("member", np.int64),  # the next tree's number in its model, from which its key comes
        ("member_step", np.int64),
        ("centre", np.float64),  # added to every leaf
        ("leaf_fraction", np.float64),  # min_weight_fraction_leaf
        ("most_copies", np.int64),  # of a row; if over 1, its row of `weights` has each one's
        ("mean_copies", np.float64),
        ("l2", np.float64),
        ("min_hessian", np.float64),
        ("max_step", np.float64),
        ("bag_weight", np.float64),  # in units of the Hessian; 0 if that is itself the weight
        ("l2_in_units", np.float64),
        ("min_hessian_in_units", np.float64),
        ("gain_share", np.float64),
    ],
    align=True,
)

#: A node, in the order of creation, which no result depends on. It owns positions [start, end) of
#: its tree's list of rows. Values and bounds are in units of gradient over units of Hessian.
NODE = np.dtype(
    [
        ("key", np.uint64),
        ("gain", np.float64),
        ("impurity", np.float64),
        ("weight", np.float64),
        ("value", np.float64),
        ("lower", np.float64),
        ("upper", np.float64),
        ("tree", np.int32),
        ("start", np.int32),
        ("end", np.int32),
        ("depth", np.int32),
        ("parent", np.int32),  # -1 at the root
        ("child", np.int32),  # the left one, with the right after it; -1 if it has no split
        ("test", np.uint32),
        ("is_split", np.int32),  # 1 once its rows have gone to its children
        ("one_class", np.int32),
        ("is_pure", np.int32),  # set only on a GPU, and where its rows lie elsewhere
        ("histogram", np.int32),  # its place in the pool, or -1
        ("place", np.int32),  # in best-first order while it grows, then in the finished forest
    ],
    align=True,
)

# A sum has a word for each class, or else these; rows and weight only if a limit needs them.
HESSIAN, GRADIENT, ROWS, WEIGHT = range(4)


@portable
def gpair_word(row: int, word: int) -> int:
    """Its place among a tree's pairs laid flat, where a fixed stride lets loops vectorise."""
    return u64(2 * i64(row) + word)


class Layout(NamedTuple):
    """Sizes that hold for all rounds."""

    max_nodes: int  # nodes for each tree
    width: int  # words in a sum
    rows_word: int  # 0 if rows are not counted
    weight_word: int  # what min_weight_fraction_leaf limits
    n_cells: int  # sums in a histogram
    n_channels: int
    n_outputs: int
    classifies: bool


class GrowerState(NamedTuple):
    """The trees of a window of rounds. A tree's slot is round * trees + tree, within the window.

    A feature's cells in a histogram are: an empty one, one for each bin, and one for missing.
    """

    layout: Layout
    trees: Array  # ROUND_TREE
    cell_start: Array  # int64 [feature + 1]
    gpairs: Array  # int64 [tree, row, 2]: Hessian and gradient, or weight and class; 0 is absent
    weights: Array  # int64 [weight row, row]
    directions: Array  # int8 [lane, feature]
    subspaces: Array  # int32: lists of features, end to end
    nodes: Array  # NODE [slot * room + node]
    sums: Array  # int64 [node * width + word]
    outputs: Array  # float64 [node]: what it would predict as a leaf; a class is its index
    n_nodes: Array  # int32 [slot]
    ranks: Array  # uint8 [slot, category slot, code]
    ranked_cells: Array  # int32 [tree, category slot, rank]: the feature's cell with that rank
    leaf_index: Array  # int32 [tree, row]: each row's leaf in the latest round


class FinishedTrees(NamedTuple):
    """Finished trees, as `gpuensemble.core.forest` lays them out."""

    node_start: Array
    value_start: Array
    nodes: Array
    gain: Array
    leaf_weight: Array
    leaf_rows: Array
    values: Array


N_TALLIES = 4
N_TOTALS = 12


class RowPass(NamedTuple):
    """Work for every row of every lane, which each target wraps in a kernel of its own.

    `prepare(state, totals, round, lane)` gives the scalars that a lane's rows share, and
    `step(variant, state, shared, lane, row)` gives N_TALLIES integers, none negative. Their sums,
    or their maxima, go to totals[round, lane, column:]. The variant is fixed when compiling.
    """

    prepare: Callable[..., Any]
    step: Callable[..., tuple[int, int, int, int]]
    row_bytes: int  # read and written for one prediction, for profiles
    column: int = -1  # none
    takes_maxima: bool = False
