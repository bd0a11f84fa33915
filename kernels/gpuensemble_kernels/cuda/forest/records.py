"""The device memory in which a batch of trees grows, level by level."""

from typing import NamedTuple

import numpy as np

from gpuensemble_kernels.common.compile import Array, i64, portable

#: A node, in the order of creation; the roots come first. It owns positions [start, end) of the
#: entries on side depth & 1, and a split gives [start, middle) to its left child.
NODE = np.dtype(
    [
        ("key", np.uint64),
        ("gain", np.float64),
        ("lower", np.float64),
        ("upper", np.float64),
        ("tree", np.int32),
        ("start", np.int32),
        ("middle", np.int32),
        ("end", np.int32),
        ("depth", np.int32),
        ("left_turns", np.int32),  # on the way from the root
        ("bucket", np.int32),
        ("test", np.uint32),
    ],
    align=True,
)

# The record that the host reads once a level. The first three counters exist once per side.
MEDIUM, LARGE, CHUNKS, PER_SIDE = range(4)
NODES = 2 * PER_SIDE
SMALL = NODES + 1
N_COUNTERS = SMALL + 1

MAX_TILE = 32  # the most features whose histograms a block holds at once


class Frontier(NamedTuple):
    """A level reads the lists of its own side, depth & 1, and fills those of the other."""

    entries: Array  # int64 [side * positions + position]: a row, and above it its count
    nodes: Array  # NODE
    counters: Array  # int32
    small: Array  # int32: nodes of any level whose subtree a warp will finish
    medium: Array  # int32 [side, slot]: nodes that one block splits
    large: Array  # int32 [side, slot]: nodes that many blocks split
    chunks: Array  # int32 [side, chunk, 2]: a large node's slot, and the chunk's first position
    cursors: Array  # int32 [2 * large slot + side of the split]: where a partition writes next
    middles: Array  # float64 [large slot]: `Split.middle`
    histograms: Array  # [large slot, element], of the first group of features; zero between uses
    splits_by_bucket: Array  # int32 [tree, bucket]
    ranks: Array  # uint8 [tree, category slot, code]


class Dims(NamedTuple):
    """Sizes that hold for a whole batch."""

    positions: int  # of all trees together
    small_rows: int  # a node with no more rows than this is small
    large_rows: int  # and one with more than this is large
    chunk_rows: int
    plane_size: int  # elements in one channel of one feature's histogram; the last is for missing
    capacity: int  # elements of histogram that a block has
    block_elements: int  # those, and after them one for each class and one more


class Leaves(NamedTuple):
    """The leaves of a batch, in the order of their positions."""

    up_to: Array  # int32 [position]: how many leaves start at or before it
    node: Array  # int32 [leaf]
    weight: Array  # int64 [leaf]
    moment: Array  # int64 [leaf]
    mixed: Array  # int32 [leaf]: 1 if its rows' targets differ
    values_up_to: Array  # int32 [leaf]: 1 if it needs a row of values; later their running sum


@portable
def row_of(entry: int) -> int:
    return entry & 0xFFFFFFFF


@portable
def count_of(entry: int) -> int:
    return entry >> 32


@portable
def side_offset(dims: Dims, depth: int) -> int:
    return (i64(depth) & 1) * dims.positions


@portable
def padded(code: int) -> int:
    """A bin's place in a plane. The gaps keep lanes that own runs of bins on different banks."""
    return i64(code) + (i64(code) >> 5)
