"""The records of the Extra-Trees grower. A set of rows is a mask, with a bit for each."""

from typing import NamedTuple

import numpy as np

from gpuensemble_kernels.common.compile import Array
from gpuensemble_kernels.cpu.masks import MASK_BITS
from gpuensemble_kernels.cpu.vectors import EDGE_BLOCK

MOST_FEATURES = 2**14  # a tile of more is slow to fill, and their places must be exact as floats

#: A node on the stack. Its rows are [start, end) of buffer depth & 1, or a mask of the tile.
NODE = np.dtype(
    [
        ("key", np.uint64),  # of its random draws
        ("mask", np.int64),  # its rows in the tile; 0 until it or an ancestor is put there
        ("start", np.int32),  # its first position
        ("end", np.int32),  # one past its last
        ("depth", np.int32),  # 0 at the root
        ("link_from", np.int32),  # the node whose right child this is, or -1
        ("n_runs", np.int32),  # classes that it has, each a run of rows; 0 for regression
        ("copy_start", np.int32),  # of the copy that its rows index, or WHOLE_TABLE
        ("table_rows", np.int32),  # in that copy or table
    ],
    align=True,
)


RUN_END, RUN_CLASS_SHIFT = 2**32 - 1, 32  # the parts of a run; its end counts from the node's start


class ExtraWorkspace(NamedTuple):
    """The scratch memory that the Extra-Trees grower needs beside a `Workspace`.

    Rows stay sorted by class, so that a class's part of a mask is a count of bits.
    """

    stack: Array  # NODE: those still to be grown
    #: int64 [parity, position]: the row's target sum; or from the node's start a run for each class
    amounts: Array
    masks: Array  # int64 [2, word]: the rows that go left, by the best split and the next
    tile: Array  # uint8 [feature, bit]: the codes of a subtree of up to MASK_BITS rows
    tile_rows: Array  # uint32 [bit]: its row in the whole table
    tile_amounts: Array  # int64 [bit]: its target sum, or the mask of its class
    tile_targets: Array  # float64 [bit]: its target, or its class
    places: Array  # float64: the table's `bin_places`, padded
    block_places: Array  # the first of each block of those
    candidates: Array  # int64 [candidate, 4]: a feature, its lowest and highest bin, any missing


def new_extra_workspace(n_rows: int, padded_features: int, bin_places: Array) -> ExtraWorkspace:
    places = np.concatenate([bin_places, np.full(EDGE_BLOCK * (EDGE_BLOCK + 1), np.inf)])
    return ExtraWorkspace(
        stack=np.empty(n_rows + 1, NODE),
        amounts=np.empty((2, n_rows + MASK_BITS), np.int64),
        masks=np.empty((2, n_rows // MASK_BITS + 1), np.int64),
        tile=np.empty((padded_features, MASK_BITS), np.uint8),
        tile_rows=np.empty(MASK_BITS, np.uint32),
        tile_amounts=np.empty(MASK_BITS, np.int64),
        tile_targets=np.empty(MASK_BITS),
        places=places,
        block_places=places[::EDGE_BLOCK].copy(),
        candidates=np.empty((padded_features + 1, 4), np.int64),
    )
