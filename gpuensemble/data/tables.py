"""Making a `BinnedTable` from codes, or from the rows and columns of others, in either layout."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from gpuensemble.backends.protocol import Backend
from gpuensemble.core.sparse_codes import as_matrix, from_matrix, host_codes
from gpuensemble.core.table import BinnedTable, Bins
from gpuensemble_kernels.common.compile import Array
from gpuensemble_kernels.common.records import Table

_UNCHECKED_BYTES = 2**20  # asking for the free memory would cost more than binning so little


def described(bins: Bins) -> tuple[np.ndarray, ...]:
    """What a `Table` holds beside its codes."""
    return bins.n_bins, bins.category_slot, bins.edge_start, bins.bin_places


def table_of(backend: Backend, codes: Array, bins: Bins) -> BinnedTable:
    return BinnedTable(Table(codes, *map(backend.asarray, described(bins))), bins)


def resident_table(backend: Backend, codes: Array, bins: Bins) -> BinnedTable:
    """`table_of` for a model's bins, which stay on the device between predictions."""
    on_device = backend.resident(bins.derived, "described", partial(described, bins))
    return BinnedTable(Table(codes, *on_device), bins)


def table_from(backend: Backend, on_host: np.ndarray, bins: Bins) -> BinnedTable:
    if backend.xp is np:
        return table_of(backend, np.require(on_host, requirements=["C", "W"]), bins)
    codes = backend.empty_codes(*on_host.shape)
    codes[...] = backend.asarray(on_host)
    return table_of(backend, codes, bins)


def dense_codes(backend: Backend, n_features: int, n_rows: int) -> Array:
    """`Backend.empty_codes` for a whole table, which is refused if it cannot fit."""
    # The host grants memory that it lacks. A GPU refuses, and may have more than it reports.
    is_checked = backend.name == "cpu" and n_rows * n_features > _UNCHECKED_BYTES
    if not is_checked or n_rows * n_features <= backend.free_bytes():
        with suppress(MemoryError):
            return backend.empty_codes(n_features, n_rows)
    raise MemoryError(
        f"Binning {n_rows:,} rows by {n_features:,} features takes a byte a cell: "
        f"{n_rows * n_features:,} bytes are needed, and {backend.free_bytes():,} bytes are free "
        f"on device '{backend.name}'. Use fewer features or rows. A sparse matrix stays sparse, "
        "unless it has categorical_features or is on a cluster."
    )


def _with_codes(table: BinnedTable, codes: Array) -> BinnedTable:
    return replace(table, arrays=table.arrays._replace(codes=codes))


def _with_matrix(backend: Backend, table: BinnedTable, matrix: Any) -> BinnedTable:
    return _with_codes(table, from_matrix(backend.asarray, matrix, table.bins.zero_codes))


def rows_of_table(backend: Backend, table: BinnedTable, rows: np.ndarray) -> BinnedTable:
    if table.is_sparse:
        return _with_matrix(backend, table, as_matrix(table)[rows])
    codes = backend.empty_codes(table.n_features, len(rows))
    codes[...] = backend.xp.take(table.arrays.codes, backend.asarray(rows.astype(np.int32)), axis=1)
    return _with_codes(table, codes)


def columns_of_table(backend: Backend, table: BinnedTable, columns: np.ndarray) -> BinnedTable:
    features, bins = table.bins.features_of(columns), table.bins.of(columns)
    if table.is_sparse:
        codes = from_matrix(backend.asarray, as_matrix(table)[:, features], bins.zero_codes)
    else:
        codes = backend.empty_codes(len(features), table.n_rows)
        codes[...] = table.arrays.codes[backend.asarray(features)]
    return table_of(backend, codes, bins)


def with_rows_of(backend: Backend, table: BinnedTable, more: BinnedTable) -> BinnedTable:
    """A table, and then the rows of another that has the same bins. It keeps its layout."""
    if table.is_sparse:
        return _with_matrix(backend, table, sparse.vstack([as_matrix(table), as_matrix(more)]))
    codes = dense_codes(backend, table.n_features, table.n_rows + more.n_rows)
    added = backend.asarray(host_codes(more)) if more.is_sparse else more.arrays.codes
    codes[:, : table.n_rows], codes[:, table.n_rows :] = table.arrays.codes, added
    return _with_codes(table, codes)


def with_features_reordered(
    backend: Backend, table: BinnedTable, features: np.ndarray, order: np.ndarray
) -> BinnedTable:
    """The table in which, for these features, row i has the codes of row order[i]."""
    if table.is_sparse:
        entries = as_matrix(table).tocoo()
        moves = np.isin(entries.col, features)
        entries.row[moves] = np.argsort(order)[entries.row[moves]]
        return _with_matrix(backend, table, entries)
    codes = backend.empty_codes(table.n_features, table.n_rows)
    codes[...], on_device = table.arrays.codes, backend.asarray(order)
    for feature in features.tolist():
        codes[feature] = table.arrays.codes[feature][on_device]
    return _with_codes(table, codes)
