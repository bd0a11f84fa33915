"""A sparse table's codes as a SciPy matrix on the host, where they are made and rearranged."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from gpuensemble.core.arrays import to_host
from gpuensemble.core.table import BinnedTable
from gpuensemble_kernels.common.compile import Array
from gpuensemble_kernels.common.records import SparseCodes, SparseColumns

Placer = Callable[[Array], Array]  # puts an array on the back end's device


def as_matrix(table: BinnedTable) -> Any:
    """CSR [row, feature] of each code's bitwise difference from zero's, for either layout."""
    codes = table.arrays.codes
    if not table.is_sparse:
        return sparse.csr_array(to_host(codes).T ^ table.bins.zero_codes)
    row_start = to_host(codes.row_start)
    narrow = row_start.astype(np.int32) if row_start[-1] < 2**31 else row_start  # or all widen
    parts = to_host(codes.differences), to_host(codes.features), narrow
    return sparse.csr_array(parts, codes.shape[::-1])


def _parts(place: Placer, matrix: Any) -> list[Array]:
    typed = zip((matrix.indptr, matrix.indices, matrix.data), ("i8", "i4", "u1"), strict=True)
    return [place(np.require(part, dtype, ["C", "W"])) for part, dtype in typed]


def from_matrix(place: Placer, matrix: Any, zero_codes: np.ndarray) -> SparseCodes:
    matrix = matrix.tocsr()
    matrix.sort_indices()
    return SparseCodes._make([*_parts(place, matrix), place(zero_codes)])


def by_feature(place: Placer, table: BinnedTable) -> SparseColumns:
    """The table's entries by feature, which it keeps for later batches."""
    if "columns" not in table.derived:
        table.derived["columns"] = SparseColumns(*_parts(place, as_matrix(table).tocsc()))
    return table.derived["columns"]


def host_codes(table: BinnedTable) -> np.ndarray:
    """uint8 [feature, row], for either layout."""
    if not table.is_sparse:
        return to_host(table.arrays.codes)
    codes = as_matrix(table).toarray(order="F").T
    codes ^= table.bins.zero_codes[:, None]
    return codes
