"""The records of boosting on a GPU: a level's work lists, and the format of its sums."""

from typing import NamedTuple

from gpuensemble_kernels.common.boosting.records import Layout
from gpuensemble_kernels.common.compile import Array, i64
from gpuensemble_kernels.cuda.toolchain import device

# Counters. The first three are cleared by a kernel that runs while the others are in use, and back.
PAIRS, SUM_CHUNKS, PURITY_CHUNKS, SPLITS, MOVE_CHUNKS, N_COUNTERS = range(6)

# A replay's progress: rounds replayed, and whether one had to stop short of its last level.
ROUND, PAUSED = range(2)


class SumFormat(NamedTuple):
    """The fields of a `Layout` that are fixed when compiling, so that loops over words unroll."""

    has_classes: bool  # if so, the rest are zero
    width: int  # words in a cell
    rows_word: int  # the word that counts rows, or 0
    weight_word: int  # the word that sums weights, or 0
    has_l1: bool = False  # which only the search for splits needs to know
    has_random_splits: bool = False  # likewise


class NodeQueue(NamedTuple):
    """The work lists and histograms of one level of all the trees of a round.

    A sibling pair is a node whose histogram is built, and maybe its sibling, whose histogram is
    found by subtraction. A pass takes as many pairs as fit in staging. Node 2 * pair + member has
    the histogram of that number in its level's half of the pool, so the level above stays whole and
    the one above that is overwritten.
    """

    rows: Array  # int32 [parity, tree, position]; a node's lie in buffer depth & 1
    n_rows: Array  # int32 [tree]; zero between uses
    counters: Array  # int32: the lengths of the lists, PAIRS to MOVE_CHUNKS
    paused_counters: Array  # int32: what they were when the replay was paused
    sibling_pairs: Array  # int32 [pair, 2]: the two nodes; -1 for no sibling
    sum_chunks: Array  # int32 [chunk, 2]: a pair, and the chunk's first position
    purity_chunks: Array  # int32 [chunk, 2]: 2 * pair + member, and the chunk's first position
    splits: Array  # int32 [split]: nodes whose rows are to be divided
    move_chunks: Array  # int32 [chunk, 2]: a split, and the chunk's first position
    cursors: Array  # int32 [2 * split + child]: where the partition writes next
    staging: Array  # int64 [pair in the pass, cell, word], flat: being built; zero between uses
    pool: Array  # int64 [histogram * cells * width + word]: cumulated histograms
    scores: Array  # float64 [2 * pair in the pass + member, feature]: each feature's best
    choices: Array  # int32, likewise: the candidate split with that score
    split_order: Array  # int32 [tree, place]: its splits so far, in best-first order
    n_ordered: Array  # int32 [tree]: splits in that order
    merging: Array  # int32 [tree, 2, place]: scratch for adding a level to that order
    progress: Array  # int64 [ROUND, PAUSED]: ROUND is added to the round number that a graph froze
    chunk_rows: int  # the most rows in a chunk
    tile_features: int  # whose cells a block sums at once: 1, 2, 4 or 8
    class_plane: int  # cells that each feature gets in shared memory, if there are classes
    pairs_per_pass: int  # that fit in staging
    odd_level_offset: int  # where the half of the pool for odd depths starts
    subtracts: bool  # the pool holds two levels, and one pass takes a level


def format_of(layout: Layout) -> SumFormat:
    """A layout's format. Classes are counted at run time, or each number would be compiled."""
    if layout.has_classes:
        return SumFormat(True, 0, 0, 0)
    return SumFormat(False, layout.width, layout.rows_word, layout.weight_word)


@device
def fixed_layout(layout: Layout, sum_format: SumFormat) -> Layout:
    """The same layout, with constants in it wherever `sum_format` is one."""
    if sum_format.has_classes:
        width, rows_word, n_channels = layout.width, layout.rows_word, layout.n_channels
    else:
        width, rows_word, n_channels = i64(sum_format.width), i64(sum_format.rows_word), i64(1)
    sizes = layout.n_cells, n_channels, i64(1)
    return Layout(
        layout.max_nodes,
        width,
        rows_word,
        i64(sum_format.weight_word),
        *sizes,
        sum_format.has_classes,
        sum_format.has_l1,
    )
