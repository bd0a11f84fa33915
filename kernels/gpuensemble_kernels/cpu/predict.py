"""Walking rows down finished trees."""

from gpuensemble_kernels.common.compile import Array, i64, u64
from gpuensemble_kernels.common.records import Table, Trees
from gpuensemble_kernels.common.walk import add_leaf, child_for, is_leaf
from gpuensemble_kernels.cpu.compile import inlined, kernel

TILE = 512  # rows that walk together
_STEPS = 4  # taken before the rows that have arrived are dropped


@inlined
def _walk_tile(
    table: Table, trees: Trees, tree: int, first: int, n_walking: int, walking: Array, at: Array
) -> None:
    """Move the listed rows of a tile from `at` to their leaves.

    All take a step in turn, so that their loads overlap and no branch depends on the data.
    """
    while n_walking:
        for _ in range(_STEPS):
            for i in range(u64(n_walking)):
                offset = u64(walking[i])
                at[offset] = child_for(table, trees, tree, at[offset], first + i64(offset))
        n_left = 0
        for i in range(u64(n_walking)):
            offset = walking[i]
            walking[u64(n_left)] = offset
            n_left += 1 - i64(is_leaf(trees, at[u64(offset)]))
        n_walking = n_left


@kernel
def add_predictions(
    table: Table,
    trees: Trees,
    drawn: Array,
    start: int,
    stop: int,
    scratch: Array,
    totals: Array,
) -> None:
    """Add the trees' leaves to totals[start:stop], in tree order.

    If `drawn` is not empty, a tree skips the rows with drawn[tree, row] > 0.
    """
    walking, at = scratch[0], scratch[1]
    for tree in range(len(trees.node_start) - 1):
        for first in range(start, stop, TILE):
            n_rows, n_walking = min(TILE, stop - first), 0
            for offset in range(n_rows):
                at[offset], walking[u64(n_walking)] = trees.node_start[tree], offset
                n_walking += len(drawn) == 0 or drawn[tree, first + offset] == 0
            _walk_tile(table, trees, tree, first, n_walking, walking, at)
            for offset in range(n_rows):
                if len(drawn) == 0 or drawn[tree, first + offset] == 0:
                    add_leaf(trees, tree, at[offset], totals, first + offset)


@kernel
def find_leaves(
    table: Table, trees: Trees, start: int, stop: int, scratch: Array, leaves: Array
) -> None:
    """Fill leaves[start:stop, tree] with node numbers within each tree."""
    walking, at = scratch[0], scratch[1]
    for tree in range(len(trees.node_start) - 1):
        for first in range(start, stop, TILE):
            n_rows = min(TILE, stop - first)
            for offset in range(n_rows):
                at[offset], walking[offset] = trees.node_start[tree], offset
            _walk_tile(table, trees, tree, first, n_rows, walking, at)
            for offset in range(n_rows):
                leaves[first + offset, tree] = at[offset] - trees.node_start[tree]
