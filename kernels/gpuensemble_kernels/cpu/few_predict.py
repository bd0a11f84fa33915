"""Predicting few or sparse rows on the CPU: a row walks many trees in turn, so loads overlap."""

import numpy as np

from gpuensemble_kernels.common.compile import Array, i64, u64
from gpuensemble_kernels.common.nodes import CLASS_LEAF, LINK, TEST, feature_of, goes_left
from gpuensemble_kernels.common.records import SparseCodes, Table, Trees
from gpuensemble_kernels.common.walk import add_leaf
from gpuensemble_kernels.cpu.compile import inlined, kernel
from gpuensemble_kernels.cpu.intrinsics import assume_no_overlap, black_box, stack_array

MOST_ROWS = 16
_TREES = 128  # at a time


@inlined
def _walk_together(
    codes: Array, category_slot: Array, trees: Trees, first: int, row: int, at: Array
) -> None:
    """Fill `at` with a row's leaves in the trees from `first` on."""
    nodes, ranks, n_walking = trees.nodes, trees.ranks, len(at)
    walking = stack_array(_TREES, np.int64)
    for place in range(n_walking):
        at[place], walking[place] = trees.node_start[first + place], place
    while n_walking:
        n_left = 0
        for i in range(u64(n_walking)):
            slot = walking[i]
            node = at[u64(slot)]
            test, link = i64(nodes[u64(node), TEST]), i64(nodes[u64(node), LINK])
            splits = (test - CLASS_LEAF) >> 63  # all ones, or zero at a leaf
            feature = u64(feature_of(test) & splits)
            code = codes[feature, u64(row)]
            if ranks.shape[1] and category_slot[feature] >= 0:
                code = ranks[u64(first + slot), u64(category_slot[feature]), code]
            step = 1 + ((link - 1) & black_box(i64(goes_left(test, code)) - 1))
            at[u64(slot)], walking[u64(n_left)] = node + (step & splits), slot
            n_left -= splits
        n_walking = n_left


@kernel
def add_predictions(
    codes: Array,
    category_slot: Array,
    node_start: Array,
    nodes: Array,
    value_start: Array,
    values: Array,
    ranks: Array,
    votes: Array,
    totals: Array,
) -> None:
    """Add the trees' leaves to totals, in tree order.

    It takes the arrays of `Table` and `Trees` one by one, since Numba is slow to type a record.
    """
    assume_no_overlap()
    trees, n_trees = Trees(node_start, nodes, value_start, values, ranks), len(node_start) - 1
    at = stack_array(_TREES, np.int64)
    for first in range(0, n_trees, _TREES):
        for row in range(len(totals)):
            n_here = min(_TREES, n_trees - first)
            _walk_together(codes, category_slot, trees, first, row, at[:n_here])
            for place in range(n_here):
                add_leaf(trees, votes, first + place, at[place], totals, row)


@inlined
def _toggle_row(codes: SparseCodes, row: int, row_codes: Array) -> None:
    """Turn the codes of zero into a row's, or back."""
    for entry in range(u64(codes.row_start[row]), u64(codes.row_start[row + 1])):
        row_codes[u64(codes.features[entry]), 0] ^= codes.differences[entry]


@kernel
def walk_sparse_rows(
    table: Table,
    trees: Trees,
    drawn: Array,
    votes: Array,
    first_row: int,
    end: int,
    row_codes: Array,
    totals: Array,
    leaves: Array,
) -> None:
    """`add_predictions`, or `find_leaves` if `leaves` has rows, for a range of a sparse table.

    `row_codes` is uint8 [feature, 1], and holds the codes of zero.
    """
    assume_no_overlap()
    at, n_trees = stack_array(_TREES, np.int64), len(trees.node_start) - 1
    for first in range(0, n_trees, _TREES):
        for row in range(first_row, end):
            n_here = min(_TREES, n_trees - first)
            _toggle_row(table.codes, row, row_codes)
            _walk_together(row_codes, table.category_slot, trees, first, 0, at[:n_here])
            _toggle_row(table.codes, row, row_codes)
            for tree in range(first, first + n_here):
                if len(leaves):
                    leaves[row, tree] = at[tree - first] - trees.node_start[tree]
                elif len(drawn) == 0 or drawn[tree, row] == 0:
                    add_leaf(trees, votes, tree, at[tree - first], totals, row)
