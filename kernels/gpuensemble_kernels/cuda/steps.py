"""Kernels made from steps that are written once for both targets."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from gpuensemble_kernels.common.boosting.records import N_TALLIES, RowPass
from gpuensemble_kernels.common.compile import Array, i64
from gpuensemble_kernels.cuda import warp
from gpuensemble_kernels.cuda.boosting.records import PAUSED, ROUND
from gpuensemble_kernels.cuda.toolchain import MAX_THREADS, cuda, device, kernel
from gpuensemble_kernels.cuda.warp import WARP

_MAX_WARPS = MAX_THREADS // WARP


@kernel
def advance_round(progress: Array) -> None:
    """Count a replayed round as done, unless it was paused. It runs on one thread."""
    progress[ROUND] += 1 - progress[PAUSED]


@functools.cache
def for_each(step: Callable[..., None]) -> Any:
    """The kernel that calls `step` for every item."""

    def for_each(arguments: tuple[Any, ...], n_items: int) -> None:
        """A thread owns an item."""
        item = i64(cuda.grid(1))
        if item < n_items:
            step(item, *arguments)

    return kernel(for_each, label=step.__name__)


@device
def _combined(takes_maxima: bool, tally: int, other: int) -> int:
    return max(tally, other) if takes_maxima else tally + other


@functools.cache
def over_rows(row_pass: RowPass, variant: int) -> Any:
    """The kernel that runs a row pass on all rows of all lanes."""

    def over_rows(state: Any, totals: Array, progress: Array, n_rows: int, round_: int) -> None:
        """Grid: (lanes, tiles of rows). A block issues one atomic for each tally."""
        if progress[PAUSED]:
            return
        lane, first = i64(cuda.blockIdx.x), i64(cuda.blockIdx.y) * cuda.blockDim.x
        round_ += progress[ROUND]
        shared, a, b, c, d = prepare(state, totals, round_, lane), 0, 0, 0, 0
        for row in range(first + cuda.threadIdx.x, n_rows, i64(cuda.gridDim.y) * cuda.blockDim.x):
            w, x, y, z = step(variant, state, shared, lane, row)
            a, b = _combined(takes_maxima, a, w), _combined(takes_maxima, b, x)
            c, d = _combined(takes_maxima, c, y), _combined(takes_maxima, d, z)
        if column < 0:
            return
        by_warp = cuda.shared.array((_MAX_WARPS, N_TALLIES), np.int64)
        for which in range(N_TALLIES):
            tally = (a, b, c, d)[which]
            for bit in range(5):
                tally = _combined(takes_maxima, tally, warp.shuffle_xor(tally, bit))
            if warp.thread() == 0:
                by_warp[warp.index(), which] = tally
        cuda.syncthreads()
        which, tally = i64(cuda.threadIdx.x), 0
        for other in range(cuda.blockDim.x >> 5 if which < N_TALLIES else 0):
            tally = _combined(takes_maxima, tally, by_warp[other, which])
        if tally and takes_maxima:
            cuda.atomic.max(totals, (round_, lane, column + which), tally)
        elif tally:
            cuda.atomic.add(totals, (round_, lane, column + which), tally)

    prepare, step, _, column, takes_maxima = row_pass
    return kernel(over_rows, str(variant), label=step.__name__)
