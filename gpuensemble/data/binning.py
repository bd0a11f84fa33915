"""From `Features` to a `BinnedTable`."""

from collections.abc import Collection, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from gpuensemble.backends.cpu.backend import CpuBackend
from gpuensemble.backends.protocol import Backend
from gpuensemble.backends.threads import ranges
from gpuensemble.core.arrays import as_float64, is_on_gpu, module_of, scalar, to_host
from gpuensemble.core.sparse_codes import from_matrix
from gpuensemble.core.table import BinnedTable, Bins, Feature, Kind, Levels
from gpuensemble.data.columns import Column
from gpuensemble.data.edges import (
    InfiniteValueError,
    SlabScan,
    find_edges,
    quantile_rows,
)
from gpuensemble.data.features import ArrayFeatures, Features, Slab
from gpuensemble.data.levels import LevelCounts, count_levels, level_features, level_places
from gpuensemble.data.sparse import SparseFeatures
from gpuensemble.data.sparse_binning import encoded, find_sparse_bins
from gpuensemble.data.tables import dense_codes, described, resident_table, table_of
from gpuensemble_kernels.common.binning import SET_SLOTS
from gpuensemble_kernels.common.compile import Array
from gpuensemble_kernels.common.records import MISSING, SparseCodes, Table

CONTENTS = {
    Kind.NUMBER: "numbers",
    Kind.DATE: "dates",
    Kind.DURATION: "durations",
    Kind.CATEGORY: "categories",
}
_ROWS_BINNED_ON_HOST = 1024  # if some codes are looked up there, so that all go in one upload
_FEW_CELLS = 2**14
_CHECKED_CELLS = 2**24  # at a time, so that their mask stays small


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
        counted = features if rows is None else features.take(rows)
        if isinstance(features, SparseFeatures) and features.stays_sparse(bool(categories)):
            assert isinstance(counted, SparseFeatures)
            check_finite(features)
            sampled = to_host(quantile_rows(backend, counted.shape[0], weights))
            bins = find_sparse_bins(counted.matrix, max_bins, sampled, backend.n_threads)
            return table_of(backend, _sparse_codes(backend, features, bins), bins)
        named = _named_columns(counted, categories)
        codes = dense_codes(backend, features.shape[1] + named.n_further, features.shape[0])
        filled = codes if rows is None else None
        bins = _find_bins(backend, counted, named, max_bins, filled, weights)
        if rows is None:
            _look_up(backend, features, bins, codes)
            return table_of(backend, codes, bins)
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


class _NumPyBinner(CpuBackend):
    """Bins a few rows for a GPU, whose user should not wait for a CPU kernel to compile."""

    def encode(
        self, values: Array, edge_start: Array, edges: Array, codes: Array, infinite: Array
    ) -> None:
        infinite[0] = np.isinf(values).any()
        for feature, column in enumerate(values.T.astype(np.float64)):
            below = np.searchsorted(edges[edge_start[feature] : edge_start[feature + 1]], column)
            codes[feature] = np.where(np.isnan(column), MISSING, below)


def _bin_few_floats(backend: Backend, values: Array, bins: Bins) -> BinnedTable | None:
    """A small host array of floats, in one call. None for any other, or if a value is infinite."""
    if type(values) is not np.ndarray or values.dtype.char not in "fd" or values.size > _FEW_CELLS:
        return None
    codes, infinite = np.empty(values.shape[::-1], np.uint8), np.zeros(1, np.int32)
    backend.encode(values, bins.edge_start, bins.edges, codes, infinite)
    return None if infinite[0] else BinnedTable(Table(codes, *described(bins)), bins)


def bin_with(
    backend: Backend, features: Features, bins: Bins, is_dense: bool = False
) -> BinnedTable:
    """Put a table in given bins. With `is_dense`, a sparse one too gets a byte a cell."""
    if backend.name == "cpu" and type(features) is ArrayFeatures and bins.are_numbers:
        with backend.stage("binning"):
            if table := _bin_few_floats(backend, features.array, bins):
                return table
    check_kinds(features, bins.column_kinds)
    with backend.stage("binning"):
        if isinstance(features, SparseFeatures) and features.stays_sparse(
            is_dense or bool(bins.levels)
        ):
            check_finite(features)
            return resident_table(backend, _sparse_codes(backend, features, bins), bins)
        on_device = backend.resident(bins.derived, "bins", partial(_for_encoding, bins))
        codes = dense_codes(backend, len(bins.kinds), features.shape[0])
        is_small = backend.xp is not np and features.shape[0] <= _ROWS_BINNED_ON_HOST
        if is_small and bins.lookups and not is_on_gpu(features.column(0).values):
            codes[...] = backend.asarray(bin_with(_NumPyBinner(1), features, bins).arrays.codes)
            return BinnedTable(Table(codes, *on_device[1:]), bins)
        return _encode_all(backend, features, bins, codes, on_device)


def check_finite(features: Features) -> None:
    """Binning a dense table checks this as it goes."""
    if isinstance(features, SparseFeatures):
        infinite = features.matrix.indices[np.isinf(features.matrix.data)]
    elif isinstance(features, ArrayFeatures):
        for first, end in ranges(features.shape[0], max(1, _CHECKED_CELLS // features.shape[1])):
            piece = features.array[first:end]
            if scalar(module_of(piece).isinf(piece).any()):
                raise infinity_error(features, Slab(0, piece))
        return
    else:
        columns = map(features.column, range(features.shape[1]))
        infinite = np.flatnonzero([np.isinf(column.values).any() for column in columns])
    if len(infinite):
        raise _infinity_in(features, int(infinite.min()))


def _sparse_codes(backend: Backend, features: SparseFeatures, bins: Bins) -> SparseCodes:
    matrix = encoded(features.matrix, bins, backend.n_threads)
    return from_matrix(backend.asarray, matrix, bins.zero_codes)


def _for_encoding(bins: Bins) -> tuple[np.ndarray, ...]:
    return bins.edges, *described(bins)


def infinity_error(features: Features, slab: Slab) -> ValueError:
    column = scalar(module_of(slab.values).isinf(slab.values).any(axis=0).argmax())
    return _infinity_in(features, slab.first + column)


def _infinity_in(features: Features, column: int) -> ValueError:
    return ValueError(
        f"Input X contains infinity, in {features.label(column)}. "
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
    """Bin every value. `on_device` holds the arrays of `_for_encoding`."""
    edges, table = on_device[0], Table(codes, *on_device[1:])
    levels = {j: {} if j in bins.lookups else names for j, names in bins.levels.items()}
    for slab in features.slabs(backend, levels, features.shape[1], reread=False):
        _encode(backend, features, slab, table.edge_start[slab.first :], edges, codes)
    for feature, source in enumerate(bins.sources.tolist(), bins.n_columns):
        if feature not in bins.lookups:  # the column has more edges than one feature holds
            slab = Slab(feature, _numbers_of(backend, features.column(source)))
            _encode(backend, features, slab, table.edge_start[feature:], edges, codes)
    _look_up(backend, features, bins, codes)
    return BinnedTable(table, bins)


def _numbers_of(backend: Backend, column: Column) -> Array:
    """A column's values as float64 [row, 1]. A column of names is all NaN."""
    values = column.values if column.names is None else np.full(len(column.values), np.nan)
    return as_float64(backend.asarray(values)).reshape(-1, 1)


def _look_up(backend: Backend, features: Features, bins: Bins, codes: Array) -> None:
    """Fill the codes of the features that have a lookup."""
    columns = bins.columns[list(bins.lookups)].tolist()
    places = {
        j: level_places(bins.levels[j], features.column(j), features.label(j)) for j in {*columns}
    }
    looked_up = {n: bins.lookups[n][places[j]] for n, j in zip(bins.lookups, columns, strict=True)}
    set_codes(backend, codes, looked_up)


def set_codes(backend: Backend, codes: Array, by_feature: Mapping[int, np.ndarray]) -> None:
    """Copy some features' codes from the host into `codes`, in one upload."""
    if by_feature:
        uploaded = backend.asarray(np.stack(list(by_feature.values())))
        for feature, row in zip(by_feature, uploaded, strict=True):
            codes[feature] = row


def _laid_end_to_end(edges: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    return np.cumsum([0, *map(len, edges)], dtype=np.int64), np.concatenate(edges)


class NamedColumns(NamedTuple):
    """The columns that have levels, and their features."""

    levels: dict[int, Levels]
    features: dict[int, list[Feature]]

    @classmethod
    def counted(cls, counts: Mapping[int, LevelCounts]) -> "NamedColumns":
        found = {column: level_features(column, entry) for column, entry in counts.items()}
        return cls(*({column: entry[part] for column, entry in found.items()} for part in range(2)))  # type: ignore[arg-type]

    @property
    def n_further(self) -> int:
        return sum(len(features) - 1 for features in self.features.values())

    def edges(self, found: np.ndarray, first: int) -> list[np.ndarray]:
        """The bin edges of the columns from `first` on, given what `find_edges` found for them."""
        return [
            self.features[column][0].edges if column in self.features else edges[edges == edges]
            for column, edges in enumerate(found, first)
        ]

    def bins(self, all_edges: list[np.ndarray], kinds: np.ndarray) -> Bins:
        features = [
            feature
            for column, (kind, edges) in enumerate(zip(kinds.tolist(), all_edges, strict=True))
            for feature in self.features.get(column) or [Feature(column, kind, edges)]
        ]
        return Bins.of_features(features, self.levels)


def _named_columns(features: Features, categories: Collection[int]) -> NamedColumns:
    named = {*categories, *np.flatnonzero(features.kinds() == Kind.CATEGORY).tolist()}
    return NamedColumns.counted(
        {j: count_levels(features.column(j), features.label(j)) for j in sorted(named)}
    )


def _find_bins(
    backend: Backend,
    features: Features,
    named: NamedColumns,
    max_bins: int,
    codes: Array | None,
    weights: Array | None,
) -> Bins:
    """Find the bins, and fill `codes`, if given, for the features that have no lookup."""
    kinds, n_rows = features.kinds(), features.shape[0]
    kinds[list(named.levels)] = Kind.CATEGORY
    levels = {
        j: names if named.features[j][0].lookup is None else {} for j, names in named.levels.items()
    }
    sample_rows = quantile_rows(backend, n_rows, weights)
    bytes_per_column = 8 * ((n_rows if sample_rows is None else len(sample_rows)) + 4 * SET_SLOTS)
    all_edges: list[np.ndarray] = []
    widest = max(1, backend.scratch_bytes() // bytes_per_column)
    for slab in features.slabs(backend, levels, widest, reread=True):
        numeric = kinds[slab.first : slab.end] != Kind.CATEGORY
        try:
            found = find_edges(SlabScan(backend, slab, sample_rows), max_bins, numeric)
        except InfiniteValueError:
            raise infinity_error(features, slab) from None
        slab_edges = named.edges(found, slab.first)
        all_edges += slab_edges
        if codes is not None:
            edge_start, edges = map(backend.asarray, _laid_end_to_end(slab_edges))
            _encode(backend, features, slab, edge_start, edges, codes)
    return named.bins(all_edges, kinds)
