"""The work lists of one level."""

from typing import NamedTuple

from gpuensemble_kernels.common.compile import Array

# Counters. Each pair is cleared by a kernel that runs while the other pair is in use.
FAMILIES, SUM_CHUNKS, SPLITS, MOVE_CHUNKS, HISTOGRAMS, N_COUNTERS = range(6)


class Agenda(NamedTuple):
    """A family is a node whose histogram is summed, and maybe a sibling whose is subtracted."""

    rows: Array  # int32 [side, tree, position]; a node's lie on side depth & 1
    n_rows: Array  # int32 [tree]; zero between uses
    counters: Array  # int32
    families: Array  # int32 [family, 2]: the two nodes; -1 for no sibling
    sum_chunks: Array  # int32 [chunk, 2]: a family, and the chunk's first position
    splits: Array  # int32 [split]: nodes whose rows are to be divided
    move_chunks: Array  # int32 [chunk, 2]: a split, and the chunk's first position
    cursors: Array  # int32 [2 * split + side of the cut]
    staging: Array  # int64 [family in the wave * cells * width + word]; zero between uses
    pool: Array  # int64 [histogram * cells * width + word]: cumulated histograms
    scores: Array  # float64 [2 * family in the wave + member, feature]: each feature's best
    choices: Array  # int32, likewise
    heaps: Array  # int32 [tree, node]
    clock: Array  # int64 [1]: added to the number of the round, which a graph freezes
    chunk_rows: int
    tile_features: int  # whose cells a block sums at once: 1, 2, 4 or 8
    wave: int  # families that staging has room for
    subtracts: bool  # the pool has room for a whole level, and one wave takes it
