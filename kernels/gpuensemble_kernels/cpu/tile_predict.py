"""Prediction by small trees: every split is tried on a whole tile of rows, in vector instructions.

A row holds the number of the first leaf below the node that it has reached. Splits come depth
first, so each need only move the rows that hold its own number and go right.
"""

import numpy as np

from gpuensemble_kernels.common.compile import Array, i64, u8, u64
from gpuensemble_kernels.common.nodes import CLASS_LEAF, LINK, MISSING_LEFT_SHIFT, TEST, feature_of
from gpuensemble_kernels.common.records import MISSING, Table, Trees
from gpuensemble_kernels.common.walk import add_leaf
from gpuensemble_kernels.cpu.compile import inlined, kernel
from gpuensemble_kernels.cpu.intrinsics import assume_no_overlap, black_box, stack_array

MOST_LEAVES = 256  # so that a leaf's number is a byte
LEAST_ROWS = 256
TILE = 4096


@inlined
def _move_right(test: int, left: int, right: int, codes: Array, at: Array) -> None:
    """Move the rows at `left` that fail the test to `right`. This is `goes_left`, in bytes."""
    shift = (test >> MISSING_LEFT_SHIFT) & 1
    last = u8(min((test & MISSING) + shift, MISSING))
    for i in range(u64(len(codes))):
        moves = (u8(codes[i] + u8(shift)) > last) & (at[i] == u8(left))
        at[i] = u8(right) if moves else at[i]


@inlined
def _find_leaves(
    table: Table, trees: Trees, tree: int, first: int, at: Array, leaves: Array, ranked: Array
) -> int:
    """Fill `at` with the leaves of the rows from `first`, and `leaves` with each leaf's node."""
    n_leaves, ranks, end = 0, trees.ranks[tree], first + len(at)
    for slot in range(len(ranks)):
        ranked[slot, TILE] = False
    for i in range(u64(len(at))):
        at[i] = 0
    for node in range(trees.node_start[tree], trees.node_start[tree + 1]):
        test, link = i64(trees.nodes[node, TEST]), i64(trees.nodes[node, LINK])
        if test >= CLASS_LEAF:
            leaves[n_leaves] = node
            n_leaves += 1
            continue
        codes = table.codes[feature_of(test)][first:end]
        slot = table.category_slot[feature_of(test)]
        if slot >= 0 and not ranked[slot, TILE]:
            ranked[slot, TILE] = True
            for i in range(u64(len(at))):
                ranked[slot, i] = black_box(ranks[slot, codes[i]])
        codes = codes if slot < 0 else ranked[slot][: len(at)]
        _move_right(test, n_leaves, n_leaves + link // 2, codes, at)
    return n_leaves


@kernel
def add_predictions(
    table: Table, trees: Trees, votes: Array, first: int, end: int, ranked: Array, totals: Array
) -> None:
    """Add the trees' leaves to totals[first:end], in tree order.

    `ranked` is scratch, uint8 [category slot, TILE + 1]; the last byte says that a row is filled.
    """
    assume_no_overlap()
    tile = stack_array(TILE, np.uint8)
    leaves = stack_array(MOST_LEAVES, np.int64)
    values = stack_array(MOST_LEAVES, np.float64)
    for start in range(first, end, TILE):
        at = tile[: min(TILE, end - start)]
        for tree in range(len(trees.node_start) - 1):
            n_leaves = _find_leaves(table, trees, tree, start, at, leaves, ranked)
            n_values = trees.value_start[tree + 1] - trees.value_start[tree]
            if totals.shape[1] > 1 or n_values != n_leaves:
                for i in range(len(at)):
                    add_leaf(trees, votes, tree, leaves[at[u64(i)]], totals, start + i)
                continue
            for leaf in range(n_leaves):
                row = trees.value_start[tree] + trees.nodes[leaves[leaf], LINK]
                values[leaf] = trees.values[row, 0]
            for i in range(u64(len(at))):
                totals[u64(start) + i, 0] += values[u64(black_box(at[i]))]
