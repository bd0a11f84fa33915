"""Prediction on the CPU: walking rows down trees, with no branch that depends on the data."""

from typing import NamedTuple

import numpy as np

from gpuensemble_kernels.common.compile import Array, i64, u64
from gpuensemble_kernels.common.nodes import CLASS_LEAF, LINK, TEST, feature_of, goes_left
from gpuensemble_kernels.common.records import Table, Trees
from gpuensemble_kernels.common.walk import add_linked, code_seen_by
from gpuensemble_kernels.cpu.compile import inlined, kernel
from gpuensemble_kernels.cpu.intrinsics import assume_no_overlap, black_box
from gpuensemble_kernels.cpu.partition import part_rows

_FEW_ROWS = 16  # too few to repay the mispredicted end of a loop over them
_MAX_PENDING = 64
_TILE = 512
_WORD = 2**32 - 1


class WalkWorkspace(NamedTuple):
    """One thread's scratch memory for walking rows down a tree."""

    sides: Array  # uint32 [2, position]: rows, which each partition moves to the other side
    pending: Array  # int64 [node, 4]: the node, its positions [start, end), and their side
    stragglers: Array  # int64 [2, n]: rows that walk alone, and the nodes that they have reached
    reached: Array  # int64 [row - the call's first]: its leaf's number, or its test above its link
    keeps_words: bool  # the latter, which spares a second read of the leaf


def new_walk_workspace(n_rows: int, keeps_words: bool) -> WalkWorkspace:
    return WalkWorkspace(
        np.empty((2, n_rows + 1), np.uint32),
        np.empty((_MAX_PENDING, 4), np.int64),
        np.empty((2, _TILE + _FEW_ROWS), np.int64),
        np.empty(n_rows, np.int64),
        keeps_words,
    )


@inlined
def _finish_stragglers(
    table: Table, nodes: Array, ranks: Array, first_row: int, n_walking: int, work: WalkWorkspace
) -> None:
    """Walk single rows to their leaves. Each takes a step in turn, so that their loads overlap."""
    rows, at, reached = work.stragglers[0], work.stragglers[1], work.reached
    while n_walking:
        n_left = 0
        for i in range(u64(n_walking)):
            row, node = rows[i], at[i]
            test, link = i64(nodes[u64(node), TEST]), i64(nodes[u64(node), LINK])
            splits = (test - CLASS_LEAF) >> 63  # all ones, or zero at a leaf
            code = code_seen_by(table, ranks, feature_of(test) & splits, row)
            reached[u64(row - first_row)] = (test << 32) | link if work.keeps_words else node
            rows[u64(n_left)] = row
            at[u64(n_left)] = node + 1 + ((link - 1) & black_box(i64(goes_left(test, code)) - 1))
            n_left -= splits
        n_walking = n_left


@inlined
def _walk(
    table: Table, trees: Trees, tree: int, first_row: int, n_rows: int, work: WalkWorkspace
) -> None:
    """Find the leaves of the rows listed on side 0. While many share a node they move together."""
    nodes, ranks, pending = trees.nodes, trees.ranks[tree], work.pending
    node, start, end, side, n_pending, n_stragglers = trees.node_start[tree], 0, n_rows, 0, 0, 0
    while True:
        test, rows = i64(nodes[u64(node), TEST]), work.sides[side]
        if test >= CLASS_LEAF:
            leaf = (test << 32) | i64(nodes[u64(node), LINK]) if work.keeps_words else node
            for i in range(u64(start), u64(end)):
                work.reached[u64(black_box(rows[i]) - first_row)] = leaf
        elif end - start <= _FEW_ROWS:
            for i in range(u64(start), u64(end)):
                work.stragglers[0, u64(n_stragglers)] = black_box(rows[i])
                work.stragglers[1, u64(n_stragglers)] = node
                n_stragglers += 1
        else:
            front = start + part_rows(
                table, ranks, test, rows[start:end], work.sides[1 - side][start:end]
            )
            smaller = (node + 1, start, front)
            larger = (node + i64(nodes[u64(node), LINK]), front, end)
            if front - start > end - front:  # the larger waits, so few nodes are ever pending
                smaller, larger = larger, smaller
            side, later = 1 - side, pending[n_pending]
            later[0], later[1], later[2], later[3] = larger[0], larger[1], larger[2], side
            node, start, end = smaller
            n_pending += 1
            continue
        if n_stragglers >= _TILE or n_pending == 0:
            _finish_stragglers(table, nodes, ranks, first_row, n_stragglers, work)
            n_stragglers = 0
        if n_pending == 0:
            return
        n_pending -= 1
        later = pending[n_pending]
        node, start, end, side = later[0], later[1], later[2], later[3]


@kernel
def add_predictions(
    table: Table,
    trees: Trees,
    drawn: Array,
    votes: Array,
    first: int,
    end: int,
    work: WalkWorkspace,
    totals: Array,
) -> None:
    """Add the trees' leaves to totals[first:end], in tree order.

    If `drawn` is not empty, a tree skips the rows with drawn[tree, row] > 0.
    """
    assume_no_overlap()
    for tree in range(len(trees.node_start) - 1):
        n_rows = 0 if len(drawn) else end - first
        for i in range(u64(n_rows)):
            work.sides[0, i] = u64(first) + i
        for row in range(u64(first), u64(end if len(drawn) else first)):
            work.sides[0, u64(n_rows)] = row
            n_rows += drawn[tree, row] == 0
        _walk(table, trees, tree, first, n_rows, work)
        for row in range(first, end):
            if len(drawn) == 0 or drawn[tree, row] == 0:
                words = work.reached[u64(row - first)]
                add_linked(trees, votes, tree, (words >> 32) & _WORD, words & _WORD, totals, row)


@kernel
def find_leaves(
    table: Table, trees: Trees, first: int, end: int, work: WalkWorkspace, leaves: Array
) -> None:
    """Fill leaves[first:end, tree] with node numbers within each tree."""
    assume_no_overlap()
    for tree in range(len(trees.node_start) - 1):
        for row in range(first, end):
            work.sides[0, row - first] = row
        _walk(table, trees, tree, first, end - first, work)
        for row in range(first, end):
            leaves[row, tree] = work.reached[row - first] - trees.node_start[tree]
