"""From a table that holds the digits of levels to one that holds their statistics."""

from collections.abc import Iterable, Mapping

import numpy as np

from gpuensemble.backends.protocol import Backend
from gpuensemble.core.arrays import to_host
from gpuensemble.core.table import BinnedTable, Bins, Kind
from gpuensemble.data.binning import set_codes
from gpuensemble.data.tables import table_of
from gpuensemble_kernels.common.records import MISSING


def places_in(table: BinnedTable, columns: Iterable[int]) -> dict[int, np.ndarray]:
    """For columns that have digits, each row's place in their lookups; on the host."""
    places, is_digit = {}, table.bins.kinds == Kind.DIGIT
    for column in columns:
        features = np.flatnonzero(is_digit & (table.bins.columns == column)).tolist()
        digits = (to_host(table.arrays.codes[feature]).astype(np.int32) for feature in features)
        places[column] = sum(digit * MISSING**power for power, digit in enumerate(digits))
    return places  # type: ignore[return-value]


def with_codes(
    backend: Backend, table: BinnedTable, bins: Bins, new_codes: Mapping[int, np.ndarray]
) -> BinnedTable:
    """A table in `bins`, with `new_codes` for its statistics and the rest from `table`."""
    sources = np.zeros(len(bins.kinds), np.int64)
    sources[bins.kinds < Kind.STATISTIC] = np.flatnonzero(table.bins.kinds < Kind.STATISTIC)
    codes = backend.empty_codes(len(sources), table.n_rows)
    codes[...] = table.arrays.codes[backend.asarray(sources)]
    set_codes(backend, codes, new_codes)
    return table_of(backend, codes, bins)


def looked_up(table: BinnedTable, bins: Bins, features: list[int]) -> dict[int, np.ndarray]:
    """The codes of these statistics of `bins`, for a table in `bins.with_digits`."""
    columns = bins.columns[features].tolist()
    places = places_in(table, set(columns))
    return {n: bins.lookups[n][places[j]] for n, j in zip(features, columns, strict=True)}


def with_statistics(backend: Backend, table: BinnedTable, bins: Bins) -> BinnedTable:
    """Replace the digits of a table in `bins.with_digits` with the statistics of `bins`."""
    if not (features := bins.statistic_features.tolist()):
        return table
    return with_codes(backend, table, bins, looked_up(table, bins, features))
