"""Sparse matrices as `Features`, and which of them stay sparse when they are binned."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from gpuensemble.backends.protocol import Backend
from gpuensemble.core.arrays import to_host
from gpuensemble.core.table import Kind, Levels
from gpuensemble.data.columns import Column
from gpuensemble.data.features import Features, Slab, copy_width
from gpuensemble_kernels.common.compile import Array

#: A narrower or fuller table is faster at a byte a cell, and no larger.
LEAST_COLUMNS, MOST_DENSITY = 64, 1 / 16
_FLOATS_PER_ENTRY = 4  # of working memory, while it is binned


@dataclass(frozen=True)
class SparseFeatures(Features):
    matrix: Any  # CSR, with each row's columns distinct and in order

    @classmethod
    def of(cls, table: Any) -> "SparseFeatures":
        """Any of SciPy's formats. The user's matrix is left as it is."""
        if table.format in ("csr", "csc"):
            kind = sparse.csr_array if table.format == "csr" else sparse.csc_array
            table = kind((table.data, table.indices, table.indptr), table.shape)
            table.check_format()  # kernels trust its indices
        matrix = table.tocsr()
        matrix = matrix.astype(np.float64) if matrix.dtype.itemsize > 8 else matrix
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        return cls(matrix)

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape

    def stays_sparse(self, needs_dense: bool) -> bool:
        n_rows, n_columns = self.shape
        is_thin = self.matrix.nnz <= MOST_DENSITY * n_rows * n_columns
        return is_thin and n_columns >= LEAST_COLUMNS and not needs_dense

    def row_floats(self, needs_dense: bool) -> int:
        if not self.stays_sparse(needs_dense):
            return self.shape[1]
        return 1 + _FLOATS_PER_ENTRY * self.matrix.nnz // self.shape[0]

    def only(self, is_wanted: np.ndarray) -> Self:
        """The table with zeros in other columns, which then need no binning. Infinities stay."""
        matrix = self.matrix
        kept = np.flatnonzero(is_wanted.take(matrix.indices) | np.isinf(matrix.data))
        row_start = kept.searchsorted(matrix.indptr).astype(matrix.indptr.dtype)
        parts = matrix.data[kept], matrix.indices[kept], row_start
        return replace(self, matrix=sparse.csr_array(parts, matrix.shape))

    def column(self, feature: int) -> Column:
        return Column(Kind.NUMBER, self.matrix[:, [feature]].toarray()[:, 0])

    def take(self, rows: slice | Array) -> Self:
        return replace(self, matrix=self.matrix[rows if isinstance(rows, slice) else to_host(rows)])

    def slabs(
        self, backend: Backend, levels: dict[int, Levels], widest: int, reread: bool
    ) -> Iterator[Slab]:
        matrix, width = self.matrix.tocsc(), copy_width(backend, self.shape[0], widest)
        for first in range(0, self.shape[1], width):
            block = matrix[:, first : first + width].toarray()
            yield self._slab(backend, block, first, levels, reread)
