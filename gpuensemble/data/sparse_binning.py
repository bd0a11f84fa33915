"""Binning a sparse matrix on the host, from its stored values. The bins are the dense table's."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gpuensemble.backends.threads import map_ranges, ranges
from gpuensemble.core.recorder import timed
from gpuensemble.core.table import Bins, Kind
from gpuensemble.data.edges import crowded_edges, edges_in_gaps, midpoints, no_extremes, ordinals
from gpuensemble_kernels.common.binning import HIGH, LOW
from gpuensemble_kernels.cpu.sparse import encode_entries, sparse_quantile_gaps

_BLOCK_ENTRIES = 2**17  # that a thread takes at a time


class _SortedColumns(NamedTuple):
    """Each column's values other than zero, in order with NaN last. It scans them for edges."""

    values: np.ndarray  # float64 [entry]
    starts: np.ndarray  # int64 [column + 1]
    copies: np.ndarray  # [entry]: how often its row is in the sample for quantiles
    has_zero: np.ndarray  # bool [column]
    n_sampled: int

    @classmethod
    def of(cls, block: Any, copies: np.ndarray, n_sampled: int) -> "_SortedColumns":
        """From a CSC matrix, and each row's copies in the sample."""
        (n_rows, n_columns), stored = block.shape, np.flatnonzero(block.data)
        order = stored[np.argsort(block.data[stored])]
        columns = np.repeat(np.arange(n_columns, dtype=np.int32), np.diff(block.indptr))[order]
        # With a row for each value in order, transposing sorts by column and keeps that order.
        parts = order, columns, np.arange(len(order) + 1)
        by_column = sparse.csr_array(parts, (len(order), n_columns)).tocsc()
        order, starts = by_column.data, by_column.indptr.astype(np.int64)
        values, has_zero = block.data[order].astype(np.float64), np.diff(starts) < n_rows
        return cls(values, starts, copies[block.indices[order]], has_zero, n_sampled)

    def distinct(self) -> tuple[np.ndarray, np.ndarray]:
        """Each distinct value, zero too but not NaN, and its column; in order."""
        values, numbers = self.values, np.arange(len(self.has_zero))
        columns = np.repeat(numbers, np.diff(self.starts))
        is_new = np.ones(len(values), bool)
        is_new[1:] = (values[1:] != values[:-1]) | (columns[1:] != columns[:-1])
        is_new &= values == values
        values, columns, zeros = values[is_new], columns[is_new], numbers[self.has_zero]
        places = np.searchsorted(2 * columns + (values > 0), 2 * zeros, "right")
        return np.insert(values, places, 0.0), np.insert(columns, places, zeros)

    def _entries_of(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The entries of these columns, and each one's place among the columns."""
        lengths = np.diff(self.starts)[columns]
        shifts = np.repeat(self.starts[columns] - (np.cumsum(lengths) - lengths), lengths)
        return np.arange(len(shifts)) + shifts, np.repeat(np.arange(len(columns)), lengths)

    def cells(self, columns: np.ndarray, scales: np.ndarray, n_cells: int) -> np.ndarray:
        entries, lines = self._entries_of(columns)
        zeros, present = np.flatnonzero(self.has_zero[columns]), ~np.isnan(self.values[entries])
        values = np.r_[self.values[entries[present]], np.zeros(len(zeros))]
        lines, extremes = np.r_[lines[present], zeros], no_extremes(len(columns) * n_cells)
        with np.errstate(over="ignore"):  # this is `cell_of`
            places = np.minimum((values * 0.5 - scales[lines, 0]) * scales[lines, 1], n_cells - 1)
        cells, keys = lines * n_cells + places.astype(np.int64), ordinals(values)
        np.minimum.at(extremes[:, LOW], cells, keys)
        np.maximum.at(extremes[:, HIGH], cells, keys)
        return extremes.reshape(len(columns), n_cells, 2)

    def quantile_edges(self, columns: np.ndarray, budgets: np.ndarray, most: int) -> np.ndarray:
        entries, lines = self._entries_of(columns)
        values, lines = (
            np.repeat(each, self.copies[entries]) for each in (self.values[entries], lines)
        )
        values[np.isnan(values)] = np.inf
        starts, sample = (
            np.searchsorted(lines, np.arange(len(columns) + 1)),
            np.zeros(self.n_sampled),
        )
        gaps, n_gaps = np.zeros((len(columns), most, 2)), np.empty(len(columns), np.int64)
        timed("quantile_gaps", sparse_quantile_gaps)(values, starts, sample, budgets, gaps, n_gaps)
        return edges_in_gaps(gaps, n_gaps)


def _edges_of(scan: _SortedColumns, max_bins: int) -> tuple[np.ndarray, np.ndarray]:
    """All edges in order, and how many each column has."""
    (values, columns), n_columns = scan.distinct(), len(scan.has_zero)
    counts = np.bincount(columns, minlength=n_columns)
    has_edge = (columns[1:] == columns[:-1]) & (counts <= max_bins)[columns[1:]]
    edges, owners = midpoints(values[:-1][has_edge], values[1:][has_edge]), columns[1:][has_edge]
    if len(crowded := np.flatnonzero(counts > max_bins)):
        ends = np.cumsum(counts)[crowded]
        extremes = np.column_stack([values[ends - counts[crowded]], values[ends - 1]])
        found = crowded_edges(scan, crowded, extremes, max_bins)
        more = crowded[np.nonzero(found == found)[0]]
        places = np.searchsorted(owners, more)
        edges, owners = np.insert(edges, places, found[found == found]), np.r_[owners, more]
    return edges, np.bincount(owners, minlength=n_columns)


def find_sparse_bins(
    matrix: Any, max_bins: int, sample_rows: np.ndarray | None, n_threads: int
) -> Bins:
    """The bins of a matrix of finite numbers. `sample_rows` are those of `quantile_rows`."""
    matrix, (n_rows, n_columns) = matrix.tocsc(), matrix.shape
    sample_rows = np.arange(n_rows) if sample_rows is None else sample_rows
    copies = np.bincount(sample_rows, minlength=n_rows)

    def edges_of(first: int, end: int) -> tuple[np.ndarray, np.ndarray]:
        scan = _SortedColumns.of(matrix[:, first:end], copies, len(sample_rows))
        return _edges_of(scan, max_bins)

    inner = np.searchsorted(matrix.indptr, np.arange(_BLOCK_ENTRIES, matrix.nnz, _BLOCK_ENTRIES))
    blocks = list(pairwise(np.unique([0, *inner, n_columns]).tolist()))
    edges, counts = map(np.concatenate, zip(*map_ranges(edges_of, blocks, n_threads), strict=True))
    edge_start = np.cumsum(np.r_[0, counts], dtype=np.int64)
    return Bins(edge_start, edges, np.full(n_columns, Kind.NUMBER, np.uint8), {})


def encoded(matrix: Any, bins: Bins, n_threads: int) -> Any:
    """A CSR matrix's codes, in the form of `as_matrix`. Values in zero's bin are dropped."""
    if len(bins.sources):  # some columns have more edges than one feature holds
        matrix = matrix[:, bins.columns]
    features, codes = matrix.indices.astype(np.int32), np.empty(matrix.nnz, np.uint8)
    encode = timed("encode", encode_entries)

    def encode_block(first: int, end: int) -> None:
        values, part = matrix.data[first:end].astype(np.float64), features[first:end]
        encode(values, part, bins.edge_start, bins.edges, bins.zero_codes, codes[first:end])

    if matrix.nnz <= _BLOCK_ENTRIES:
        encode_block(0, matrix.nnz)
    else:
        list(map_ranges(encode_block, ranges(matrix.nnz, _BLOCK_ENTRIES), n_threads))
    differences = sparse.csr_array((codes, features, matrix.indptr.copy()), matrix.shape)
    differences.eliminate_zeros()
    return differences
