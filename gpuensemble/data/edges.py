"""Choosing the bin edges of a slab's columns. Passes over values run on the device."""

from typing import NamedTuple, Protocol

import numpy as np

from gpuensemble.backends.protocol import Backend
from gpuensemble.core.arrays import as_float64, scalar, to_host
from gpuensemble.data.features import Slab
from gpuensemble.data.quantile_sample import copies_of, rows_of_copies, weight_of_a_copy
from gpuensemble_kernels.common.binning import HIGH, LOW, NO_VALUE, SET_SLOTS
from gpuensemble_kernels.common.compile import Array

SAMPLE_ROWS = 100_000
_SAMPLE_KEY = 0x5EED  # a constant, so that bins do not depend on `random_state`
_BINS_PER_RANGE_EDGE = 8


class InfiniteValueError(ValueError):
    pass


def quantile_rows(backend: Backend, n_rows: int, weights: Array | None = None) -> Array | None:
    """The sorted rows that quantiles come from; None is all. Weights above zero repeat them."""
    if weights is not None:
        on_device = backend.asarray(weights)
        unit = weight_of_a_copy(lambda function, *options: [function(on_device, *options)])
        copies = copies_of(on_device, unit)
        if (n_copies := scalar(copies.sum())) > n_rows:
            sampled = quantile_rows(backend, n_copies)
            sampled = backend.xp.arange(n_copies) if sampled is None else sampled
            return rows_of_copies(copies, sampled)
    if n_rows <= SAMPLE_ROWS:
        return None
    rows = backend.xp.empty(SAMPLE_ROWS, np.int64)
    backend.permutation_head(_SAMPLE_KEY, n_rows, rows)
    return backend.xp.sort(rows)


def ordinals(values: np.ndarray) -> np.ndarray:
    """The kernels' `ordinal`, for float64."""
    magnitudes = np.abs(values).view(np.int64)
    return np.where(values < 0, -magnitudes, magnitudes)


def _from_ordinals(ordinals: np.ndarray) -> np.ndarray:
    """The values, with NaN where there is none."""
    return np.copysign(np.abs(ordinals).view(np.float64), ordinals)


def midpoints(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """An edge in [low, high), or NaN if either is."""
    middle = low / 2 + high / 2
    return np.where((middle >= high) | (middle < low), low, middle)


def no_extremes(*shape: int) -> np.ndarray:
    return np.tile(np.array([NO_VALUE, -NO_VALUE], np.int64), (*shape, 1))


class ColumnSummary(NamedTuple):
    """Each column's extremes and distinct values, as ordinals on the host."""

    extremes: np.ndarray  # [column, 2]
    distinct: np.ndarray  # [column, slot]: all its values, unless there are too many
    n_distinct: np.ndarray

    @classmethod
    def of_nothing(cls, n_columns: int) -> "ColumnSummary":
        distinct = np.full((n_columns, SET_SLOTS), NO_VALUE, np.int64)
        return cls(no_extremes(n_columns), distinct, np.zeros(n_columns, np.int32))


class CrowdedScan(Protocol):
    """The passes over columns that have more distinct values than bins, in their order."""

    def cells(self, columns: np.ndarray, scales: np.ndarray, n_cells: int) -> np.ndarray:
        """[column, cell, 2]: the extremes within equal-width cells."""

    def quantile_edges(self, columns: np.ndarray, budgets: np.ndarray, most: int) -> np.ndarray: ...


class ColumnScan(CrowdedScan, Protocol):
    """All passes over some columns' values. This one comes first."""

    def column_summary(self, max_bins: int) -> ColumnSummary: ...


class SlabScan(NamedTuple):
    """The `ColumnScan` of a slab in this process."""

    backend: Backend
    slab: Slab
    sample_rows: Array | None

    def column_summary(self, max_bins: int) -> ColumnSummary:
        xp, n_columns = self.backend.xp, self.slab.values.shape[1]
        extremes, counts = (
            self.backend.asarray(no_extremes(n_columns)),
            xp.zeros(n_columns, np.int32),
        )
        distinct = xp.full((n_columns, SET_SLOTS), NO_VALUE, np.int64)
        for values in self.slab.pieces():
            self.backend.survey_columns(values, max_bins, extremes, distinct, counts)
        column_summary = ColumnSummary(*map(to_host, (extremes, distinct, counts)))
        if np.isinf(_from_ordinals(column_summary.extremes)).any():
            raise InfiniteValueError
        return column_summary

    def cells(self, columns: np.ndarray, scales: np.ndarray, n_cells: int) -> np.ndarray:
        asked = list(
            map(self.backend.asarray, (columns, scales, no_extremes(len(columns), n_cells)))
        )
        for values in self.slab.pieces():
            self.backend.survey_cells(values, *asked)
        return to_host(asked[-1])

    def quantile_edges(self, columns: np.ndarray, budgets: np.ndarray, most: int) -> np.ndarray:
        sample = self.slab.sample(self.sample_rows, self.backend.asarray(columns))
        return quantile_edges(self.backend, sample, budgets, most)


def _range_edges(
    scan: CrowdedScan, columns: np.ndarray, ends: np.ndarray, n_edges: int
) -> np.ndarray:
    """Equal-width edges, each moved to the middle of its gap. They set tails apart."""
    half_low, half_high = ends[:, LOW] / 2, ends[:, HIGH] / 2
    with np.errstate(over="ignore", divide="ignore"):
        cells_per_half = np.minimum((n_edges + 1) / (half_high - half_low), np.finfo(float).max)
    cells = scan.cells(columns, np.column_stack([half_low, cells_per_half]), n_edges + 1)
    next_low = np.minimum.accumulate(cells[:, :0:-1, LOW], axis=1)[:, ::-1]
    return midpoints(_from_ordinals(cells[:, :-1, HIGH]), _from_ordinals(next_low))


def quantile_edges(backend: Backend, sample: Array, budgets: np.ndarray, most: int) -> np.ndarray:
    xp = backend.xp
    sample = xp.ascontiguousarray(as_float64(sample))
    xp.copyto(sample, np.inf, where=xp.isnan(sample))
    gaps, n_gaps = xp.zeros((len(sample), most, 2)), xp.empty(len(sample), np.int64)
    backend.quantile_gaps(sample, backend.asarray(budgets), gaps, n_gaps)
    return edges_in_gaps(to_host(gaps), to_host(n_gaps))


def edges_in_gaps(gaps: np.ndarray, n_gaps: np.ndarray) -> np.ndarray:
    edges = midpoints(gaps[..., LOW], gaps[..., HIGH])
    return np.where(np.arange(gaps.shape[1]) < n_gaps[:, None], edges, np.nan)


def crowded_edges(
    scan: CrowdedScan, columns: np.ndarray, ends: np.ndarray, max_bins: int
) -> np.ndarray:
    """`find_edges` for columns with more distinct values than bins, given their extremes."""
    by_range = _range_edges(scan, columns, ends, (max_bins + 1) // _BINS_PER_RANGE_EDGE)
    budgets = max_bins - 1 - np.count_nonzero(by_range == by_range, axis=1).astype(np.int64)
    both = np.sort(np.hstack([by_range, scan.quantile_edges(columns, budgets, max_bins)]))
    edges = both[:, : max_bins - 1]
    edges[:, 1:][edges[:, 1:] == edges[:, :-1]] = np.nan
    return edges


def find_edges(scan: ColumnScan, max_bins: int, wanted: np.ndarray) -> np.ndarray:
    """[column, edge] in ascending order, with NaN for no edge, for the columns in mask `wanted`."""
    extremes, distinct, counts = scan.column_summary(max_bins)
    crowded = (counts > max_bins) & wanted
    most = max_bins if crowded.any() else int(counts[wanted].max(initial=1))
    values = _from_ordinals(np.sort(distinct, axis=1)[:, :most])
    edges = midpoints(values[:, :-1], values[:, 1:])
    if crowded.any():
        ends = _from_ordinals(extremes)[crowded]
        edges[crowded] = crowded_edges(scan, np.flatnonzero(crowded), ends, max_bins)
    edges[~wanted] = np.nan
    return edges
