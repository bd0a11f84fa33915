"""SHAP values of one channel of a forest. They are summed as integers, so order does not matter."""

import math
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from gpuensemble.backends.protocol import Backend
from gpuensemble.backends.threads import ranges
from gpuensemble.core import recorder
from gpuensemble.core.arrays import to_host
from gpuensemble.core.forest import Forest
from gpuensemble.core.table import BinnedTable
from gpuensemble.inspection.shap.quadrature import gauss_legendre
from gpuensemble_kernels.common.arithmetic import SUM_BITS
from gpuensemble_kernels.common.compile import Array
from gpuensemble_kernels.common.records import N_CODES
from gpuensemble_kernels.common.shap import POINTS_PER_PASS, SPLIT, ShapTrees
from gpuensemble_kernels.cpu.shap_splits import Channel, NodeScratch, list_splits

_GROUP_NODES = 2**19  # of the trees that are listed at a time
_LEAF_BITS = 47  # a split adds at most 8 times the largest leaf, and `nearest_even` takes 51 bits


class ChannelSum:
    """The sum over a forest's trees of one channel times each tree's factor, from 0 to 1."""

    def __init__(self, forest: Forest, channel: int, factors: np.ndarray) -> None:
        values = forest.values[:, channel]
        if len(values) < len(forest.leaf_rows):  # some leaves are classes
            values = np.r_[0.0, 1.0]
        # As in training, this removes a large offset and leaves zeros as they are.
        centre = float(np.clip(0, values.min(), values.max()))
        largest = max(values.max() - centre, centre - values.min()) * factors.max()
        bits = min(_LEAF_BITS, SUM_BITS - 3 - len(forest).bit_length())
        self._unit = 2.0 ** max(math.frexp(largest)[1] - bits, -1000)
        self._offset = centre * math.fsum(factors.tolist())
        self._forest, self._channel = forest, Channel(channel, centre, factors / self._unit)

    @property
    def n_nodes(self) -> int:
        return len(self._forest.nodes)

    def explain(
        self,
        backend: Backend,
        table: BinnedTable,
        players: np.ndarray,
        shape: tuple[int, ...],
        report: Callable[[float], object],
    ) -> tuple[Array, float]:
        """float64 [player, row] or [player, player, row], as `shape` says; and the expected value.

        `players` has each feature's. `report` is told of the rows times the nodes that are done.
        """
        totals = backend.xp.zeros((math.prod(shape), table.n_rows), np.int64)
        starts, means = self._forest.node_start, []
        bounds = np.searchsorted(starts, np.r_[0 : starts[-1] : _GROUP_NODES, starts[-1]])
        for first, end in pairwise(np.unique(bounds).tolist()):
            with backend.stage("listing splits"):
                splits, split_start, found = self._listed(first, end, players, table)
            means += found.tolist()
            if len(splits):
                ranks = np.require(self._forest.ranks[first:end].reshape(-1, N_CODES), None, "W")
                arrays = map(backend.asarray, (*_passes(splits, split_start), ranks))
                trees = ShapTrees._make([backend.upload_records(splits), *arrays, sum(shape[1:])])
                with backend.stage("explaining"):
                    backend.add_shap_values(table, trees, int(splits["depth"].max()) + 1, totals)
                to_host(totals[0, :1])  # so that progress and Ctrl-C keep pace with a GPU
            report(table.n_rows * int(starts[end] - starts[first]))
        totals, unit = totals.reshape(*shape, -1), self._unit
        if len(shape) == 2:
            totals, unit = _twice_interactions(backend, totals), unit / 2
        return totals.astype(np.float64) * unit, self._offset + math.fsum(means) * self._unit

    def _listed(
        self, first: int, end: int, players: np.ndarray, table: BinnedTable
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The splits of trees [first, end), where each tree's start, and the trees' means."""
        part = self._forest.part(first, end)
        channel = self._channel._replace(factors=self._channel.factors[first:end])
        most = np.diff(part.node_start).max()
        scratch = NodeScratch(*(np.empty(most, kind) for kind in (float, float, bool, np.int64)))
        splits = np.zeros(len(part.nodes) // 2, SPLIT)
        split_start, means = np.zeros(len(part) + 1, np.int64), np.empty(len(part))
        given = part.for_prediction, part.leaf_weight, channel, players, table.bins.category_slot
        recorder.timed("list_splits", list_splits)(*given, scratch, splits, split_start, means)
        return splits[: split_start[-1]], split_start, means


def _passes(splits: np.ndarray, split_start: np.ndarray) -> tuple[np.ndarray, ...]:
    """`ShapTrees.passes`, and its points and weights. A path of n players needs n / 2 points."""
    starts = np.unique(split_start)
    n_points = (np.maximum.reduceat(splits["n_players"], starts[:-1]) + 1) // 2
    sizes = np.unique(n_points)
    first_points = (np.cumsum(sizes) - sizes)[sizes.searchsorted(n_points)]
    passes = [
        (*span, offset + first, offset + end)
        for span, offset, n in zip(pairwise(starts), first_points, n_points.tolist(), strict=True)
        for first, end in ranges(n, POINTS_PER_PASS)
    ]
    return np.array(passes, np.int64), *np.hstack(list(map(gauss_legendre, sizes.tolist())))


def _twice_interactions(backend: Backend, totals: Array) -> Array:
    """From SHAP values on the diagonal, and beside it the parts in which the first is deeper."""
    doubled, diagonal = totals + totals.transpose(1, 0, 2), backend.xp.arange(len(totals))
    doubled[diagonal, diagonal] = 2 * doubled[diagonal, diagonal] - doubled.sum(axis=1)
    return doubled
