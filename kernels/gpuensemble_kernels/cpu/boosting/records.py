"""One thread's memory for growing a round's trees."""

from typing import NamedTuple

from gpuensemble_kernels.common.compile import Array

N_FREE, N_WAITING = range(2)


class Bench(NamedTuple):
    """Threads that work on one tree share its `rows`, `spare` and `pool`."""

    rows: Array  # uint32 [position]: ascending within each node
    spare: Array  # uint32 [position]: where a partition puts them first
    pool: Array  # int64 [histogram * cells * width + word]: cumulated histograms
    staging: Array  # int64 [cell * width + word]: the one being summed; zero between uses
    free: Array  # int32: this thread's unused histograms in the pool
    waiting: Array  # int32: nodes with a cut, as a stack, or as a heap if leaves are limited
    counts: Array  # int64: how many are free, and how many wait
    scores: Array  # float64 [choice], or [level]
    level_weights: Array  # int64 [level]
