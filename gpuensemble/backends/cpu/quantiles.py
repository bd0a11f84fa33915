"""Sharing the kernels of weighted quantiles among threads."""

from typing import Any

import numpy as np

from gpuensemble.backends.cpu.thread_pool import ThreadPool
from gpuensemble.core.recorder import timed
from gpuensemble_kernels.common.boosting.quantiles import GroupedRows
from gpuensemble_kernels.common.compile import Array
from gpuensemble_kernels.cpu.boosting import quantiles

_WORK_PER_ROW = 4


def group_quantiles(
    threads: ThreadPool, rows: GroupedRows, quantile: float, found: Array, weights: Array
) -> None:
    n_rows, work = len(rows.values), len(rows.values) * _WORK_PER_ROW
    pieces = threads.pieces(0, n_rows, _WORK_PER_ROW)
    counts, each_piece = np.zeros((len(pieces), len(found)), np.int64), range(len(pieces))
    count: Any = timed("count_groups", quantiles.count_groups)
    gather: Any = timed("gather_groups", quantiles.gather_groups)
    select: Any = timed("select_quantiles", quantiles.select_quantiles)
    if len(rows.groups):
        threads.run(lambda _, n: count(rows, *pieces[n], counts[n]), each_piece, work)
    else:
        counts[:, 0] = [end - first for first, end in pieces]
    bounds = np.zeros(len(found) + 1, np.int64)
    np.cumsum(counts.sum(axis=0), out=bounds[1:])
    places = bounds[:-1] + counts.cumsum(axis=0) - counts
    gathered = np.empty(n_rows, np.int64), np.empty(n_rows, np.int64)
    threads.run(
        lambda _, n: gather(rows, *pieces[n], places[n].copy(), *gathered), each_piece, work
    )

    def select_piece(_: int, piece: tuple[int, int]) -> None:
        first, end = bounds[:-1].searchsorted(piece)  # the groups that start in it
        select(*gathered, bounds[first : end + 1], quantile, found[first:end], weights[first:end])

    threads.run(select_piece, pieces, work * (len(found) > 1))


def sum_pulls(
    threads: ThreadPool, rows: GroupedRows, copies: Array, centres: Array, factors: Array
) -> Array:
    kernel = timed("sum_pulls", quantiles.sum_pulls)

    def sum_piece(first: int, end: int) -> Array:
        kernel(rows, copies, centres, factors, first, end, sums := np.zeros(len(centres), np.int64))
        return sums

    return sum(threads.run_pieces(sum_piece, 0, len(rows.values), _WORK_PER_ROW))
