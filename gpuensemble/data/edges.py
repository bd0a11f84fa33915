"""Choosing the bin edges of a slab's columns. Passes over values run on the device."""

import numpy as np

from gpuensemble.backends.protocol import Backend
from gpuensemble.core.arrays import to_host
from gpuensemble.data.features import Slab
from gpuensemble_kernels.common.binning import HIGH, LOW, NO_VALUE, SET_SLOTS
from gpuensemble_kernels.common.compile import Array

SAMPLE_ROWS = 100_000
_SAMPLE_KEY = 0x5EED  # a constant, so that bins do not depend on `random_state`
_BINS_PER_RANGE_EDGE = 8


class InfiniteValueError(ValueError):
    pass


def quantile_rows(backend: Backend, n_rows: int) -> Array | None:
    """The sorted rows that quantiles come from; None is all."""
    if n_rows <= SAMPLE_ROWS:
        return None
    rows = backend.xp.empty(SAMPLE_ROWS, np.int64)
    backend.permutation_head(_SAMPLE_KEY, n_rows, rows)
    return backend.xp.sort(rows)


def _from_ordinals(ordinals: np.ndarray) -> np.ndarray:
    """The values, with NaN where there is none."""
    return np.copysign(np.abs(ordinals).view(np.float64), ordinals)


def _midpoints(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """An edge in [low, high), or NaN if either is."""
    middle = low / 2 + high / 2
    return np.where((middle >= high) | (middle < low), low, middle)


def _no_extremes(backend: Backend, *shape: int) -> Array:
    return backend.asarray(np.tile(np.array([NO_VALUE, -NO_VALUE], np.int64), (*shape, 1)))


def _range_edges(
    backend: Backend, slab: Slab, columns: Array, ends: np.ndarray, n_edges: int
) -> np.ndarray:
    """Equal-width edges, each moved to the middle of its gap. They set tails apart."""
    half_low, half_high = ends[:, LOW] / 2, ends[:, HIGH] / 2
    with np.errstate(over="ignore", divide="ignore"):
        cells_per_half = np.minimum((n_edges + 1) / (half_high - half_low), np.finfo(float).max)
    scales = backend.asarray(np.column_stack([half_low, cells_per_half]))
    extremes = _no_extremes(backend, len(ends), n_edges + 1)
    for values in slab.pieces():
        backend.survey_cells(values, columns, scales, extremes)
    cells = to_host(extremes)
    next_low = np.minimum.accumulate(cells[:, :0:-1, LOW], axis=1)[:, ::-1]
    return _midpoints(_from_ordinals(cells[:, :-1, HIGH]), _from_ordinals(next_low))


def _quantile_edges(backend: Backend, sample: Array, budgets: np.ndarray, most: int) -> np.ndarray:
    xp = backend.xp
    sample = xp.ascontiguousarray(sample, np.float64)
    xp.copyto(sample, np.inf, where=xp.isnan(sample))
    gaps, n_gaps = xp.zeros((len(sample), most, 2)), xp.empty(len(sample), np.int64)
    backend.quantile_gaps(sample, backend.asarray(budgets), gaps, n_gaps)
    found = to_host(gaps)
    edges = _midpoints(found[..., LOW], found[..., HIGH])
    return np.where(np.arange(most) < to_host(n_gaps)[:, None], edges, np.nan)


def find_edges(
    backend: Backend, slab: Slab, sample_rows: Array | None, max_bins: int, wanted: np.ndarray
) -> np.ndarray:
    """[column, edge] in ascending order, with NaN for no edge, for the columns in mask `wanted`."""
    xp, n_columns = backend.xp, slab.values.shape[1]
    extremes, n_distinct = _no_extremes(backend, n_columns), xp.zeros(n_columns, np.int32)
    distinct = xp.full((n_columns, SET_SLOTS), NO_VALUE, np.int64)
    for values in slab.pieces():
        backend.survey_columns(values, max_bins, extremes, distinct, n_distinct)
    ends, counts = _from_ordinals(to_host(extremes)), to_host(n_distinct)
    if np.isinf(ends).any():
        raise InfiniteValueError

    crowded = (counts > max_bins) & wanted
    most = max_bins if crowded.any() else int(counts[wanted].max(initial=1))
    values = _from_ordinals(np.sort(to_host(distinct), axis=1)[:, :most])
    edges = _midpoints(values[:, :-1], values[:, 1:])
    if crowded.any():
        columns = backend.asarray(np.flatnonzero(crowded))
        n_range_edges = (max_bins + 1) // _BINS_PER_RANGE_EDGE
        by_range = _range_edges(backend, slab, columns, ends[crowded], n_range_edges)
        budgets = max_bins - 1 - np.count_nonzero(by_range == by_range, axis=1).astype(np.int64)
        sample = slab.sample(sample_rows, columns)
        both = np.sort(np.hstack([by_range, _quantile_edges(backend, sample, budgets, max_bins)]))
        edges[crowded] = both[:, : max_bins - 1]
        edges[:, 1:][edges[:, 1:] == edges[:, :-1]] = np.nan
    edges[~wanted] = np.nan
    return edges
