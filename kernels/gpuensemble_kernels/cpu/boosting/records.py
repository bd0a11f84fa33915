"""One thread's memory for growing a round's trees."""

from typing import NamedTuple

from gpuensemble_kernels.common.compile import Array

N_FREE, N_WAITING = range(2)


COLUMNS_PER_WORD = 4


class Packed(NamedTuple):
    """The table's codes row by row, as the histogram kernel reads them.

    A column is a feature, with missing as its n_bins, or a bundle of features, as in LightGBM. A
    bundle has a cell for each combination of codes, which lies past the features' cells.
    """

    words: Array  # uint32 [row, word]: four columns' codes in each
    column_start: Array  # int64 [column]: the cell of its code 0
    bundled_start: Array  # int64 [combination + 1]: where its list starts in `bundled_cells`
    bundled_cells: Array  # int64: the features' cells that each combination stands for


class Workspace(NamedTuple):
    """One thread's scratch memory for growing a boosted tree.

    Threads that work on one tree share its `rows`, `spare` and `pool`.
    """

    packed: Packed  # the codes, which all threads share
    rows: Array  # uint32 [position]: ascending within each node
    spare: Array  # uint32 [position]: where a partition puts them first
    pool: Array  # int64 [histogram * cells * width + word]: cumulated histograms
    staging: Array  # int64 [cell * width + word]: the histogram being built; zero between uses
    free: Array  # int32: this thread's unused histograms in the pool
    waiting: Array  # int32: nodes with a split, as a stack, or as a heap if leaves are limited
    counts: Array  # int64: how many are free, and how many wait
    scores: Array  # float64: of one feature's candidate splits, or of its levels
    level_weights: Array  # int64 [level]: of one category feature
    is_occupied: Array  # uint8 [bin]: in a small node; zero between uses
    running: Array  # int64: the running sums and numbers of those bins
