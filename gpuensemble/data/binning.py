"""From `Features` to a `BinnedTable`."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from gpuensemble.backends.protocol import Backend
from gpuensemble.core.arrays import module_of, scalar
from gpuensemble.core.table import BinnedTable, Bins, Kind, Levels
from gpuensemble.data.edges import (
    InfiniteValueError,
    SlabSurvey,
    find_edges,
    quantile_rows,
)
from gpuensemble.data.features import Features, Slab
from gpuensemble.data.levels import find_levels
from gpuensemble_kernels.common.binning import SET_SLOTS
from gpuensemble_kernels.common.compile import Array
from gpuensemble_kernels.common.records import Table

CONTENTS = {
    Kind.NUMBER: "numbers",
    Kind.DATE: "dates",
    Kind.DURATION: "durations",
    Kind.CATEGORY: "categories",
}
_UNCHECKED_BYTES = 2**20  # asking for the free memory would cost more than binning so little


def bin_for_training(
    backend: Backend,
    features: Features,
    categories: Collection[int],
    max_bins: int,
    rows: Array | None = None,
    weights: Array | None = None,
) -> BinnedTable:
    """Find bins from `rows`, where None is all, with their `weights`, and put every row in them."""
    with backend.stage("binning"):
        codes = _empty_codes(backend, features)
        if rows is None:
            bins = _find_bins(backend, features, categories, max_bins, codes, weights)
            return _table(backend, features.is_sparse, codes, bins)
        bins = _find_bins(backend, features.take(rows), categories, max_bins, None, weights)
        on_device = tuple(map(backend.asarray, _for_encoding(bins)))
        return _encode_all(backend, features, bins, codes, on_device)


def check_kinds(features: Features, in_fit: np.ndarray) -> None:
    kinds = features.kinds()
    for feature in np.flatnonzero((kinds != in_fit) & (in_fit != Kind.CATEGORY)).tolist():
        if not features.column(feature).is_blank():
            raise ValueError(
                f"The {features.label(feature)} held {CONTENTS[in_fit[feature]]} in fit, "
                f"but now holds {CONTENTS[kinds[feature]]}."
            )


def bin_with(backend: Backend, features: Features, bins: Bins) -> BinnedTable:
    check_kinds(features, bins.kinds)
    with backend.stage("binning"):
        on_device = backend.resident(bins.derived, "bins", partial(_for_encoding, bins))
        return _encode_all(backend, features, bins, _empty_codes(backend, features), on_device)


def table_from(backend: Backend, host_codes: np.ndarray, bins: Bins) -> BinnedTable:
    if backend.xp is np:
        return _table(backend, False, np.require(host_codes, requirements=["C", "W"]), bins)
    codes = backend.empty_codes(*host_codes.shape)
    codes[...] = backend.asarray(host_codes)
    return _table(backend, False, codes, bins)


def rows_of_table(backend: Backend, table: BinnedTable, rows: np.ndarray) -> BinnedTable:
    codes = backend.empty_codes(table.n_features, len(rows))
    codes[...] = backend.xp.take(table.arrays.codes, backend.asarray(rows.astype(np.int32)), axis=1)
    return replace(table, arrays=table.arrays._replace(codes=codes), elsewhere=None)


def columns_of_table(backend: Backend, table: BinnedTable, columns: np.ndarray) -> BinnedTable:
    codes = backend.empty_codes(len(columns), table.n_rows)
    codes[...] = table.arrays.codes[backend.asarray(columns)]
    return _table(backend, table.was_sparse, codes, table.bins.of(columns))


def _empty_codes(backend: Backend, features: Features) -> Array:
    n_rows, n_features = features.shape
    # The host grants memory that it lacks. A GPU refuses, and may have more than it reports.
    is_checked = backend.name == "cpu" and n_rows * n_features > _UNCHECKED_BYTES
    if not is_checked or n_rows * n_features <= backend.free_bytes():
        with suppress(MemoryError):
            return backend.empty_codes(n_features, n_rows)
    raise MemoryError(
        f"Binning {n_rows:,} rows by {n_features:,} features takes a byte a cell, sparse or "
        f"not: {n_rows * n_features:,} bytes are needed, and {backend.free_bytes():,} bytes "
        f"are free on device '{backend.name}'. Use fewer features or rows."
    )


def _table(backend: Backend, was_sparse: bool, codes: Array, bins: Bins) -> BinnedTable:
    return BinnedTable(Table(codes, *map(backend.asarray, _described(bins))), bins, was_sparse)


def _described(bins: Bins) -> tuple[np.ndarray, ...]:
    """What a `Table` holds beside its codes."""
    return bins.n_bins, bins.category_slot, bins.edge_start, bins.bin_places


def _for_encoding(bins: Bins) -> tuple[np.ndarray, ...]:
    return bins.edges, *_described(bins)


def infinity_error(features: Features, slab: Slab) -> ValueError:
    column = scalar(module_of(slab.values).isinf(slab.values).any(axis=0).argmax())
    return ValueError(
        f"Input X contains infinity, in {features.label(slab.first + column)}. "
        "Missing values must be NaN or null."
    )


def _encode(
    backend: Backend, features: Features, slab: Slab, edge_start: Array, edges: Array, codes: Array
) -> None:
    def encode(values: Array, out: Array) -> None:
        backend.encode(values, edge_start, edges, out, infinite)

    infinite = backend.xp.zeros(1, np.int32)
    slab.store_codes(encode, codes[slab.first : slab.end])
    if scalar(infinite):
        raise infinity_error(features, slab)


def _encode_all(
    backend: Backend, features: Features, bins: Bins, codes: Array, on_device: tuple[Array, ...]
) -> BinnedTable:
    """`on_device` holds the arrays of `_for_encoding`."""
    edges, table = on_device[0], Table(codes, *on_device[1:])
    for slab in features.slabs(backend, bins.levels, features.shape[1], reread=False):
        _encode(backend, features, slab, table.edge_start[slab.first :], edges, codes)
    return BinnedTable(table, bins, features.is_sparse)


def _laid_end_to_end(edges: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    return np.cumsum([0, *map(len, edges)], dtype=np.int64), np.concatenate(edges)


def _edges_by_feature(found: np.ndarray, first: int, levels: dict[int, Levels]) -> list[np.ndarray]:
    return [
        np.arange(max(levels[feature].values(), default=0)) + 0.5
        if feature in levels
        else edges[edges == edges]
        for feature, edges in enumerate(found, first)
    ]


def bins_from(found: np.ndarray, kinds: np.ndarray, levels: dict[int, Levels]) -> Bins:
    """`found` comes from `find_edges`."""
    return Bins(*_laid_end_to_end(_edges_by_feature(found, 0, levels)), kinds, levels)


def _find_bins(
    backend: Backend,
    features: Features,
    categories: Collection[int],
    max_bins: int,
    codes: Array | None,
    weights: Array | None,
) -> Bins:
    """Also fills `codes`, if given, while each slab is on the device."""
    kinds, n_rows = features.kinds(), features.shape[0]
    kinds[list(categories)] = Kind.CATEGORY
    levels = {
        feature: find_levels(features.column(feature), features.label(feature))
        for feature in np.flatnonzero(kinds == Kind.CATEGORY).tolist()
    }
    sample_rows = quantile_rows(backend, n_rows, weights)
    bytes_per_column = 8 * ((n_rows if sample_rows is None else len(sample_rows)) + 4 * SET_SLOTS)
    all_edges: list[np.ndarray] = []
    widest = max(1, backend.scratch_bytes() // bytes_per_column)
    for slab in features.slabs(backend, levels, widest, reread=True):
        numeric = kinds[slab.first : slab.end] != Kind.CATEGORY
        try:
            found = find_edges(SlabSurvey(backend, slab, sample_rows), max_bins, numeric)
        except InfiniteValueError:
            raise infinity_error(features, slab) from None
        own = _edges_by_feature(found, slab.first, levels)
        all_edges += own
        if codes is not None:
            edge_start, edges = map(backend.asarray, _laid_end_to_end(own))
            _encode(backend, features, slab, edge_start, edges, codes)
    return Bins(*_laid_end_to_end(all_edges), kinds, levels)
