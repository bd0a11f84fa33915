"""The records in which a CPU thread grows one forest tree after another."""

from typing import NamedTuple

import numpy as np

from gpuensemble_kernels.common.compile import Array
from gpuensemble_kernels.common.nodes import N_BUCKETS
from gpuensemble_kernels.common.records import N_CODES
from gpuensemble_kernels.cpu.masks import SQUARE
from gpuensemble_kernels.cpu.vectors import PAIR_BLOCK

#: A node waiting on the stack, or a finished leaf. Its rows are [start, end) of buffer depth & 1.
NODE = np.dtype(
    [
        ("key", np.uint64),  # of its random draws
        ("lower", np.float64),  # bound on its value, under monotonic constraints
        ("upper", np.float64),  # likewise
        ("start", np.int32),  # its first position
        ("end", np.int32),  # one past its last
        ("depth", np.int32),  # 0 at the root
        ("bucket", np.int32),  # `gain_bucket` of its parent's split
        ("link_from", np.int32),  # the node whose right child this is, or -1; a leaf's own number
        ("gpair_kind", np.int32),  # what its rows' gpairs hold: TARGET_SUM to NO_GPAIR, below
        ("earlier_class", np.int32),  # the two of the kind SECOND_CLASS
        ("later_class", np.int32),  # the higher of the two
        ("copy_start", np.int32),  # of the copy that its rows index, or WHOLE_TABLE
        ("table_rows", np.int32),  # in that copy or table
    ],
    align=True,
)

WHOLE_TABLE = -1
COPY_SHRINKAGE = 8  # a copy has at least this many times fewer rows than the table before it

# A row travels with a gpair, two integers. The first is its weight, with a row count in the low
# half if the tree limits those. The node's `gpair_kind` says what the second is.
TARGET_SUM = 0  # the weighted target
SECOND_CLASS = 1  # the weight if the row is of the later of the node's two classes, else 0
LABEL = 2  # its class
LOOK_UP_TARGETS = 3  # nothing: the search looks the row up
NO_GPAIR = 4  # nor is there a first: every row weighs 1

# Columns of a histogram row and of a node's totals, after which come the channels.
WEIGHT, ROWS, FIRST_CHANNEL = range(3)


class Workspace(NamedTuple):
    """One thread's scratch memory for growing a forest's tree.

    Histograms and flags are zero between uses: whoever reads a bin clears it.
    """

    rows: Array  # uint32 [parity, position]; a partition moves a node's rows to the other buffer
    gpairs: Array  # int64 [parity, position, 2]: the two integers that travel with each row
    by_rows: Array  # uint8 [row, padded feature]: the table's codes, or no rows; threads share it
    ranks: Array  # uint8 [category slot, code]: the tree's order of levels
    ranked: Array  # uint8 [category slot, row]: each row's rank
    copied_codes: Array  # uint8 [feature, copied row]: the compact copies of `locality`
    copied_rows: Array  # uint32 [copied row]: its row in the whole table
    codes: Array  # uint8: the feature at hand, by position; or a list of its occupied bins
    occupied: Array  # uint8 [code]: 1 if the histogram has rows in that bin
    gpair_histogram: Array  # int64 [code, 2]: for `gpair_split`
    histogram: Array  # int64 [code, column]: for `channel_split`
    totals: Array  # int64 [column]: the node's sums
    left: Array  # int64 [column]: the sums to the left of the split at hand
    channels: Array  # uint32: the columns of the channels that the node at hand has
    stack: Array  # NODE: those still to be grown
    splits_by_bucket: Array  # int32 [bucket]: splits so far, for `out_of_leaves`


class TreeBuffer(NamedTuple):
    """The tree that is being grown, with space for the largest that the rows allow."""

    nodes: Array  # uint32 [node, 2]: test and link
    gain: Array  # float64 [node]: a split's gain, or a leaf's impurity
    leaves: Array  # NODE [leaf], from the left


def new_workspace(n_rows: int, by_rows: Array, n_categories: int, n_channels: int) -> Workspace:
    columns, n_copied = FIRST_CHANNEL + n_channels, len(by_rows) // (COPY_SHRINKAGE - 1) + SQUARE
    return Workspace(
        rows=np.empty((2, n_rows + 1), np.uint32),
        gpairs=np.empty((2, n_rows + PAIR_BLOCK, 2), np.int64),
        by_rows=by_rows,
        ranks=np.empty((n_categories, N_CODES), np.uint8),
        ranked=np.empty((n_categories, n_rows), np.uint8),
        copied_codes=np.empty((by_rows.shape[1], n_copied), np.uint8),
        copied_rows=np.empty(n_copied, np.uint32),
        codes=np.empty(n_rows + N_CODES, np.uint8),
        occupied=np.zeros(N_CODES, np.uint8),
        gpair_histogram=np.zeros((N_CODES, 2), np.int64),
        histogram=np.zeros((N_CODES, columns), np.int64),
        totals=np.zeros(columns, np.int64),
        left=np.zeros(columns, np.int64),
        channels=np.empty(n_channels, np.uint32),
        stack=np.empty(n_rows + 1, NODE),
        splits_by_bucket=np.zeros(N_BUCKETS, np.int32),
    )


def new_tree_buffer(n_leaves: int) -> TreeBuffer:
    """Allocate a buffer. Pages that a tree never reaches cost nothing."""
    return TreeBuffer(
        np.empty((2 * n_leaves, 2), np.uint32), np.empty(2 * n_leaves), np.empty(n_leaves, NODE)
    )
