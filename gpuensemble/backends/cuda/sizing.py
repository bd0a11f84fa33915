"""How much memory a batch needs, and how its work is divided."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpuensemble.core.batch import TreeSize
from gpuensemble.core.table import BinnedTable
from gpuensemble_kernels.common.nodes import N_BUCKETS
from gpuensemble_kernels.common.records import N_CODES
from gpuensemble_kernels.cuda.forest.records import MAX_TILE, NODE, padded


@dataclass(frozen=True)
class Tuning:
    """Sizes that change speed and never results. Tests shrink them to reach every tier."""

    small_rows: int = 32  # a warp finishes a forest's node of so many rows; at most 32
    large_rows: int = 4096  # several blocks share a forest's node of more
    chunk_rows: int = 4096  # of such a node, for one block
    threads: int = 256  # in a block
    split_threads: int = 160  # in a block of `split_nodes`
    histogram_bytes: int = 32 * 1024  # of shared memory a block, unless one feature needs more
    large_histogram_bytes_per_row: int = 64  # nodes are large only if their rows repay this
    batch_bytes: int = 16 * 2**30  # the most for one batch of trees
    row_major_features: int = 128  # with no more than this, a row's codes are kept together
    wide_loads: bool = True  # read codes eight at a time
    upload_bytes: int = 4 * 2**20  # of one pinned piece
    replays: bool = True  # rounds of boosting, as a graph
    round_chunk_rows: int = 4096  # of a boosted tree's node, for one block
    round_histogram_bytes: int = 40 * 1024  # of shared memory a block, in boosting
    round_blocks: int = 4  # that sum histograms on one multiprocessor; each flushes at least once
    pool_bytes: int = 4 * 2**30  # for the histograms that a round keeps
    unwatched_depth: int = 16  # levels that are launched without asking whether any node is left


class Sizes(NamedTuple):
    """The memory that one forest tree needs. `Dims` explains the fields that it shares."""

    counter: np.dtype  # the type of a histogram's elements
    in_shared: bool  # a block's histograms fit in shared memory
    plane_size: int
    capacity: int
    block_elements: int
    large_elements: int  # of one large node's histograms
    large_rows: int
    n_nodes: int  # the most that the tree can have
    n_small: int  # the longest that each work list can be
    n_medium: int
    n_large: int
    n_chunks: int


def sizes_for(table: BinnedTable, size: TreeSize, tuning: Tuning, shared_limit: int) -> Sizes:
    plane_size = int(padded(table.bins.n_bins.max() - 1)) + 2
    feature_size = (1 + size.counts_rows + size.n_channels) * plane_size
    class_words = size.n_channels + 1 + table.is_sparse * (size.n_channels + 2)
    in_shared = (feature_size + class_words) * (4 if size.narrow else 8) <= shared_limit
    counter = np.dtype(np.int32 if size.narrow and in_shared else np.int64)
    width = counter.itemsize
    tile = max(
        1, min(size.max_features, MAX_TILE, tuning.histogram_bytes // (feature_size * width))
    )
    large_elements = size.max_features * feature_size
    large_rows = max(
        tuning.large_rows, large_elements * width // tuning.large_histogram_bytes_per_row
    )
    if table.is_sparse:  # a node reads whole columns, so its rows cannot be shared out
        large_rows, large_elements = size.n_rows, 0
    n_open = max(1, min(size.n_leaves, size.n_rows // 2))
    n_large = min(n_open, size.n_rows // (large_rows + 1))
    return Sizes(
        counter=counter,
        in_shared=in_shared,
        plane_size=plane_size,
        capacity=tile * feature_size,
        block_elements=tile * feature_size + class_words,
        large_elements=large_elements,
        large_rows=large_rows,
        n_nodes=2 * size.n_leaves,
        n_small=n_open if tuning.small_rows else 0,
        n_medium=n_open,
        n_large=n_large,
        n_chunks=math.ceil(size.n_rows / tuning.chunk_rows) + n_large,
    )


def bytes_per_tree(table: BinnedTable, size: TreeSize, sizes: Sizes) -> int:
    """The GPU memory that one forest tree needs.

    An upper bound, except that classification is taken to need few rows of values.
    """
    per_table_row = 4 + 4 * table.is_sparse + 40 * size.per_tree_weights
    per_tree_row = 2 * 8 + 2 * 4  # entries on both sides; leaf starts and their running sum
    per_node = NODE.itemsize + 16
    per_leaf = 48 + 16 * min(size.n_channels, 4)
    return (
        table.n_rows * per_table_row
        + size.n_rows * per_tree_row
        + sizes.n_nodes * per_node
        + size.n_leaves * per_leaf
        + (sizes.n_small + 2 * sizes.n_medium + 4 * sizes.n_chunks) * 4
        + sizes.n_large * (sizes.large_elements * sizes.counter.itemsize + 24)
        + len(table.bins.category_features) * N_CODES
        + N_BUCKETS * 4
    )
