"""The memory in which boosted trees grow on a sparse table.

Only bins other than zero's have a cell. A feature's cells form three runs: those below zero from
the lowest, those above it from the highest, and the missing values. So a running sum within a run
is one side of a split.

A node's histogram is a list of its occupied cells. It has no more of those than stored entries, so
the lists of a tree's leaves fit in one array, a little longer than the table's entries.

A stripe is a range of features, which one thread sums and searches.
"""

from typing import NamedTuple

import numpy as np

from gpuensemble_kernels.common.compile import Array, portable
from gpuensemble_kernels.common.records import SparseColumns

BELOW, ABOVE, MISSING_RUN = range(3)
RUN_BITS = 2

#: One node's list in one stripe.
SPAN = np.dtype(
    [
        ("start", np.int64),  # its first place in `listed`
        ("n_cells", np.int64),  # that it lists
        ("n_entries", np.int64),  # of the node, which set the places that its subtree may use
    ]
)

#: The best split of one node in one stripe.
FOUND = np.dtype(
    [
        ("score", np.float64),  # NO_SPLIT if there is none
        ("turn", np.int64),  # of its feature, in the node's order
        ("place", np.int64),  # of one of the feature's cells, in `listed`
        ("choice", np.int64),  # its last bin to go left, and the side of missing values
    ]
)


@portable
def places_for(n_entries: int) -> int:
    """The room for a node's list. The extra spares it closing up after every small split."""
    return n_entries + (n_entries >> 2)


class Cells(NamedTuple):
    """A sparse table's entries as the cells that they add to."""

    of_entry: Array  # uint32 [entry], by rows
    entry_start: Array  # int64 [row * stripes + stripe]: its first entry; and then their number
    runs: Array  # int32 [cell]: its feature, above RUN_BITS that name its run
    codes: Array  # uint8 [cell]: its bin
    stripe_start: Array  # int64 [stripe + 1]: its first cell
    column_start: Array  # int64 [stripe + 1]: its first entry in `columns`
    columns: SparseColumns  # the entries by feature, for partitions


class SparseWorkspace(NamedTuple):
    """The scratch memory for growing one tree. Threads that share it use different stripes."""

    rows: Array  # uint32 [position]: ascending within each node
    spare: Array  # uint32 [position]: where a partition puts them first
    column: Array  # uint8 [row]: the codes of the feature that is split on
    staging: Array  # int64 [cell * width + word]: the smaller child's sums; zero between uses
    is_staged: Array  # bool [cell]: marks them, if they are few; false between uses
    listed: Array  # uint32 [place]: cells, in order within a list
    sums: Array  # int64 [place * width + word]
    spare_listed: Array  # uint32 [cell + stripe]: where the smaller child's list is made
    spare_sums: Array  # int64, likewise by words
    spans: Array  # SPAN [node of the tree, stripe]
    found: Array  # FOUND [member of the sibling pair, stripe]
    is_open: Array  # uint8 [member]: whether it is to be searched
    turns: Array  # int32 [member, feature]: its turn or -1, for trees in which it must be counted
    pool: Array  # int64: a dense, cumulated histogram, of which single features are filled
    scores: Array  # float64 [stripe, candidate]: of one feature's splits
    running: Array  # int64 [stripe, word]: a run's sums so far
    waiting: Array  # int32: nodes with a split, as a stack, or as a heap if leaves are limited
    n_waiting: Array  # int64 [1]
