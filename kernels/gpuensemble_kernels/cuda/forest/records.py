"""The device memory in which a batch of trees grows, level by level."""

from typing import NamedTuple

import numpy as np

from gpuensemble_kernels.common.compile import Array, i64, portable

#: A node, in the order of creation; the roots come first. It owns positions [start, end) of the
#: entries in buffer depth & 1, and a split gives [start, right_start) to its left child.
NODE = np.dtype(
    [
        ("key", np.uint64),  # of its random draws
        ("gain", np.float64),  # of its split
        ("lower", np.float64),  # bound on its value, under monotonic constraints
        ("upper", np.float64),  # likewise
        ("tree", np.int32),  # in the batch
        ("start", np.int32),  # its first position
        ("right_start", np.int32),  # its right child's first
        ("end", np.int32),  # one past its last
        ("depth", np.int32),  # 0 at the root
        ("left_turns", np.int32),  # on the way from the root
        ("bucket", np.int32),  # `gain_bucket` of its parent's split
        ("test", np.uint32),  # its split, or VALUE_LEAF
    ],
    align=True,
)

# The record that the host reads once a level. The first three counters exist once per parity.
MEDIUM, LARGE, CHUNKS, PER_PARITY = range(4)
NODES = 2 * PER_PARITY
SMALL = NODES + 1
N_COUNTERS = SMALL + 1

MAX_TILE = 32  # the most features whose histograms a block holds at once


class Dims(NamedTuple):
    """Sizes that hold for a whole batch."""

    positions: int  # rows of all trees together
    small_rows: int  # a node with no more rows than this is small
    large_rows: int  # and one with more than this is large
    chunk_rows: int  # of a large node, that one block takes
    plane_size: int  # elements in one channel of one feature's histogram; the last is for missing
    capacity: int  # elements of histogram that a block has
    block_elements: int  # those, a number for each class, one more, and a sparse node's totals


class Frontier(NamedTuple):
    """The rows, nodes and work lists of a batch of forest trees.

    A level reads the lists of its own parity, depth & 1, and fills those of the other.
    """

    dims: Dims  # sizes
    entries: Array  # int64 [parity * positions + position]: a row, and above it its count
    nodes: Array  # NODE, of all trees
    counters: Array  # int32: the lengths of the lists, and the number of nodes
    small: Array  # int32: nodes of any level whose subtree a warp will finish
    medium: Array  # int32 [parity, slot]: nodes that one block splits
    large: Array  # int32 [parity, slot]: nodes that many blocks split
    chunks: Array  # int32 [parity, chunk, 2]: a large node's slot, and the chunk's first position
    cursors: Array  # int32 [2 * large slot + child]: where a partition writes next
    middles: Array  # float64 [large slot]: `Split.middle`
    histograms: Array  # [large slot, element], of the first group of features; zero between uses
    splits_by_bucket: Array  # int32 [tree, bucket]: splits so far, for `out_of_leaves`
    ranks: Array  # uint8 [tree, category slot, code]: each tree's order of levels


class Leaves(NamedTuple):
    """The leaves of a batch, in the order of their positions."""

    up_to: Array  # int32 [position]: how many leaves start at or before it
    node: Array  # int32 [leaf]: its place in `Frontier.nodes`
    weight: Array  # int64 [leaf]: of its rows
    moment: Array  # int64 [leaf]: the sum of their `row_moment`s
    mixed: Array  # int32 [leaf]: 1 if its rows' targets differ
    values_up_to: Array  # int32 [leaf]: 1 if it needs a row of values; later their running sum


@portable
def row_of(entry: int) -> int:
    return entry & 0xFFFFFFFF


@portable
def count_of(entry: int) -> int:
    return entry >> 32


@portable
def level_offset(frontier: Frontier, depth: int) -> int:
    """Where the entries of nodes of this depth start."""
    return (i64(depth) & 1) * frontier.dims.positions


@portable
def padded(code: int) -> int:
    """A bin's place in a plane. The gaps keep threads that own runs of bins on different banks."""
    return i64(code) + (i64(code) >> 5)
