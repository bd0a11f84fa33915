"""Prediction on a GPU. A block owns 32 rows, and its warps share out the trees."""

import numpy as np

from gpuensemble_kernels.common.compile import Array, i64, u32, u64
from gpuensemble_kernels.common.layouts import by_layout, code_at
from gpuensemble_kernels.common.nodes import CLASS_LEAF, feature_of, goes_left
from gpuensemble_kernels.common.records import Table, Trees
from gpuensemble_kernels.cuda import warp
from gpuensemble_kernels.cuda.toolchain import cuda, device, eight_codes, kernel
from gpuensemble_kernels.cuda.warp import WARP
from gpuensemble_kernels.cuda.wide_loads import CODES_PER_LOAD, has_whole_words

_TILE_FEATURES = 128
_TILE_WORDS = _TILE_FEATURES // 4
_GROUP = 32  # trees whose leaves wait in shared memory to be added
_SKIPPED = -(2**40)


@device
def _load_dense_tile(table: Table, row: int, tile: Array) -> bool:
    """Copy the rows' codes to shared memory, if they fit. Ends with a barrier.

    Each thread's codes lie in a bank of their own.
    """
    n_features = len(table.n_bins)
    suits = has_whole_words(table.codes) and n_features <= _TILE_FEATURES
    n_words = (n_features + CODES_PER_LOAD - 1) // CODES_PER_LOAD if suits else 0
    for word in range(warp.index(), n_words, cuda.blockDim.x >> 5):
        codes = eight_codes(table.codes, word, row)
        tile[2 * word, warp.thread()] = u32(codes & u64(0xFFFFFFFF))
        tile[2 * word + 1, warp.thread()] = u32(codes >> u64(32))
    cuda.syncthreads()
    return suits


@device
def _load_nothing(table: Table, row: int, tile: Array) -> bool:
    return False


_load_tile = by_layout(_load_dense_tile, _load_nothing)


@device
def _leaf_for(
    table: Table, trees: Trees, nodes: Array, tree: int, row: int, tiled: bool, tile: Array
) -> int:
    """The node at which a row's walk down a tree ends."""
    node, ranks = i64(trees.node_start[tree]), trees.ranks[tree]
    while True:
        both = nodes[u64(node)]
        test = i64(both & u64(0xFFFFFFFF))
        if test >= CLASS_LEAF:
            return node
        feature = feature_of(test)
        if tiled:
            code = (i64(tile[u32(feature >> 2), u32(warp.thread())]) >> (8 * (feature & 3))) & 255
        else:
            code = i64(code_at(table, feature, row))
        if len(ranks) and table.category_slot[u64(feature)] >= 0:
            code = i64(ranks[u64(table.category_slot[u64(feature)]), u64(code)])
        node += 1 if goes_left(test, code) else i64(both >> u64(32))


@device
def _add_group(
    trees: Trees, votes: Array, first: int, n_trees: int, found: Array, totals: Array, row: int
) -> None:
    """Add a group of trees' leaves to totals[row], in order. A warp owns every n-th channel."""
    n_warps, n_channels = i64(cuda.blockDim.x) >> 5, totals.shape[1]
    if len(trees.values) == 0 and n_channels > n_warps:  # a leaf adds to one channel only
        for tree in range(n_trees if warp.index() == 0 else 0):
            leaf = found[tree, warp.thread()]
            if leaf != _SKIPPED:
                totals[row, ~leaf] += votes[first + tree] if len(votes) else 1.0
        return
    for channel in range(warp.index(), n_channels, n_warps):
        total = totals[u64(row), u64(channel)]
        for tree in range(n_trees):
            leaf = found[u32(tree), u32(warp.thread())]
            if leaf >= 0:
                total += trees.values[u64(leaf), u64(channel)]
            elif leaf == ~channel:
                total += votes[u64(first + tree)] if len(votes) else 1.0
        totals[u64(row), u64(channel)] = total


@kernel
def add_predictions(
    table: Table, trees: Trees, nodes: Array, drawn: Array, votes: Array, totals: Array
) -> None:
    """Add the trees' leaves to totals[row], in tree order. `nodes` has each node as one uint64.

    If `drawn` is not empty, a tree skips the rows with drawn[tree, row] > 0.
    """
    tile = cuda.shared.array((_TILE_WORDS, WARP), np.uint32)
    found = cuda.shared.array((_GROUP, WARP), np.int64)  # a row of values, or ~class
    thread_row, n_trees = i64(cuda.blockIdx.x) * WARP + warp.thread(), len(trees.node_start) - 1
    row = min(thread_row, len(totals) - 1)
    tiled = _load_tile(table, row, tile)
    for first in range(0, n_trees, _GROUP):
        end = min(first + _GROUP, n_trees)
        for tree in range(first + warp.index(), end, cuda.blockDim.x >> 5):
            leaf = _SKIPPED
            if len(drawn) == 0 or drawn[tree, row] == 0:
                both = nodes[u64(_leaf_for(table, trees, nodes, tree, row, tiled, tile))]
                link, is_class = i64(both >> u64(32)), i64(both & u64(0xFFFFFFFF)) == CLASS_LEAF
                leaf = ~link if is_class else trees.value_start[tree] + link
            found[tree - first, warp.thread()] = leaf
        cuda.syncthreads()
        if thread_row == row:
            _add_group(trees, votes, first, end - first, found, totals, row)
        cuda.syncthreads()


@kernel
def find_leaves(table: Table, trees: Trees, nodes: Array, leaves: Array) -> None:
    """Fill leaves[row, tree] with node numbers within each tree."""
    tile = cuda.shared.array((_TILE_WORDS, WARP), np.uint32)
    row = i64(cuda.blockIdx.x) * WARP + warp.thread()
    tiled = _load_tile(table, min(row, len(leaves) - 1), tile)
    for tree in range(
        warp.index(), leaves.shape[1] if row < len(leaves) else 0, cuda.blockDim.x >> 5
    ):
        leaf = _leaf_for(table, trees, nodes, tree, row, tiled, tile)
        leaves[row, tree] = leaf - trees.node_start[tree]
