"""A table's codes row by row, in as few bytes as its features allow.

Features that take at most 256 combinations of values between them, as one-hot columns do, share a
byte. A row then costs one addition for them all, and the sums are then added to each feature.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuensemble.backends.cpu.thread_pool import ThreadPool
from gpuensemble.core.recorder import timed
from gpuensemble.core.table import BinnedTable
from gpuensemble_kernels.common.records import N_CODES
from gpuensemble_kernels.cpu.boosting.histogram import pack_rows
from gpuensemble_kernels.cpu.boosting.records import COLUMNS_PER_WORD, Packed

_LINE = 64
_MOST_BUNDLED_BINS = 32
_LEAST_BUNDLED_ROWS = 2000  # fewer do not repay the unbundling
_LEAST_BUNDLED_TREES = 10  # or the search


class _Bundle(NamedTuple):
    """Features that share a byte, as in LightGBM's feature bundling."""

    codes: np.ndarray  # uint8 [row]: its combination
    features: list[int]  # their numbers
    bins: np.ndarray  # [combination, feature's place]: with missing as the feature's n_bins


def _joined(bundle: _Bundle, table: BinnedTable, feature: int) -> _Bundle | None:
    """The bundle with one more feature, or None if their combinations would not fit in a byte."""
    radix = int(table.bins.n_bins[feature]) + 1
    joint = bundle.codes * np.uint16(radix) + np.minimum(table.arrays.codes[feature], radix - 1)
    occurs = np.bincount(joint) > 0
    if len(found := np.flatnonzero(occurs)) > N_CODES:
        return None
    codes = (occurs.cumsum() - 1).astype(np.uint8).take(joint)
    bins = np.column_stack([bundle.bins[found // radix], found % radix])
    return _Bundle(codes, [*bundle.features, feature], bins)


def _bundles(table: BinnedTable) -> list[_Bundle]:
    """Bundle features greedily. Neighbours are tried together, as one-hot columns are."""
    empty = _Bundle(np.zeros(table.n_rows, np.uint8), [], np.empty((1, 0), np.int64))
    bundles = [empty]
    for feature in np.flatnonzero(table.bins.n_bins <= _MOST_BUNDLED_BINS).tolist():
        if wider := _joined(bundles[-1], table, feature):
            bundles[-1] = wider
        else:
            bundles.append(_joined(empty, table, feature) or empty)
    return [bundle for bundle in bundles if len(bundle.features) > 1]


def aligned_zeros(n_bytes: int) -> np.ndarray:
    """Zeroed bytes that start a cache line."""
    memory = np.zeros(n_bytes + _LINE, np.uint8)
    return memory[-memory.ctypes.data % _LINE :][:n_bytes]


def _row_memory(n_rows: int, n_columns: int) -> np.ndarray:
    """Zeroed codes in which no row straddles more cache lines than it must."""
    stride = min(1 << (n_columns - 1).bit_length(), _LINE * math.ceil(n_columns / _LINE))
    return aligned_zeros(n_rows * stride).reshape(n_rows, stride)


def packed_table(
    threads: ThreadPool, table: BinnedTable, cell_start: np.ndarray, n_trees: int
) -> Packed:
    """The codes as the histogram kernel reads them, for a fit that grows `n_trees` in all."""
    repays = table.n_rows >= _LEAST_BUNDLED_ROWS and n_trees >= _LEAST_BUNDLED_TREES
    bundles = _bundles(table) if repays else []
    bundled = [feature for bundle in bundles for feature in bundle.features]
    alone = np.setdiff1d(range(table.n_features), bundled)
    n_used = len(alone) + len(bundles)
    n_columns = COLUMNS_PER_WORD * math.ceil(n_used / COLUMNS_PER_WORD)
    codes, pack = _row_memory(table.n_rows, n_columns), timed("pack_rows", pack_rows)
    threads.run_pieces(
        lambda first, end: pack(table.arrays, alone, first, end, codes), 0, len(codes), n_used
    )
    for column, bundle in enumerate(bundles, len(alone)):
        codes[:, column] = bundle.codes
    # A column of padding is like a bundle of no features.
    all_cells = [cell_start[bundle.features] + 1 + bundle.bins for bundle in bundles]
    all_cells += [np.empty((1, 0), np.int64)] * (n_columns - n_used)
    bundle_start = cell_start[-1] + np.cumsum([0, *map(len, all_cells)])
    bundled_cells = [cells for by_combination in all_cells for cells in by_combination]
    return Packed(
        words=codes.view(np.uint32),
        column_start=np.concatenate([cell_start[alone] + 1, bundle_start[:-1]], dtype=np.int64),
        bundled_start=np.cumsum([0, *map(len, bundled_cells)], dtype=np.int64),
        bundled_cells=np.concatenate([np.empty(0, np.int64), *bundled_cells]),
    )
