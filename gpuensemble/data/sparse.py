"""SciPy sparse matrices, of which only the stored values are ever held as floats."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from gpuensemble.backends.protocol import Backend
from gpuensemble.core.arrays import as_float64, module_of, sized_by_data, to_host
from gpuensemble.core.table import Kind, Levels
from gpuensemble.data.columns import Column
from gpuensemble.data.features import ArrayFeatures, Features, Slab
from gpuensemble_kernels.common.compile import Array


@dataclass(frozen=True)
class PackedSlab(Slab):
    """Each column's stored values moved to the top, above at least one zero if it has any.

    So `values` has the distinct values of the real columns, which is all that a survey reads.
    """

    n_rows: int
    columns: Array  # for each stored value: its column in the slab,
    rows: Array  # its row in the table,
    depths: Array  # and its row in `values`

    def sample(self, rows: Array | None, columns: Array) -> Array:
        xp = module_of(self.values)
        if rows is not None and not len(rows):
            return xp.zeros((len(columns), 0))
        first_copies = slice(None) if rows is None else xp.searchsorted(rows, rows)
        rows = xp.arange(self.n_rows) if rows is None else rows
        slots = xp.minimum(xp.searchsorted(rows, self.rows), len(rows) - 1)
        lines = xp.minimum(xp.searchsorted(columns, self.columns), len(columns) - 1)
        is_wanted = (rows[slots] == self.rows) & (columns[lines] == self.columns)
        wanted = sized_by_data("flatnonzero", is_wanted)
        sample = xp.zeros((len(columns), len(rows)))
        sample[lines[wanted], slots[wanted]] = as_float64(
            self.values[self.depths[wanted], self.columns[wanted]]
        )
        return sample[:, first_copies]

    def store_codes(self, encode: Callable[[Array, Array], None], codes: Array) -> None:
        packed = module_of(codes).empty(self.values.shape[::-1], np.uint8)
        encode(self.values, packed)
        codes[...] = packed[:, -1:]
        codes[self.columns, self.rows] = packed[self.columns, self.depths]


@dataclass(frozen=True)
class SparseFeatures(Features):
    matrix: Any  # CSR or CSC
    is_sparse = True

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape

    def _by_column(self, columns: slice = slice(None)) -> Any:
        matrix = self.matrix[:, columns].tocsc()  # a copy, which may be changed
        matrix.sum_duplicates()
        return matrix

    def column(self, feature: int) -> Column:
        stored = self._by_column(slice(feature, feature + 1))
        values = np.zeros(self.shape[0], stored.dtype)
        values[stored.indices] = stored.data
        return Column(Kind.NUMBER, values)

    def take(self, rows: slice | Array) -> Self:
        return replace(self, matrix=self.matrix[rows if isinstance(rows, slice) else to_host(rows)])

    def slabs(
        self, backend: Backend, levels: dict[int, Levels], widest: int, reread: bool
    ) -> Iterator[Slab]:
        if self.shape[0] == 1:  # no larger than packed, and a single upload
            yield from ArrayFeatures(self.matrix.toarray()).slabs(backend, levels, widest, reread)
            return
        matrix, (n_rows, n_features), first = self._by_column(), self.shape, 0
        n_stored = np.diff(matrix.indptr)
        heights, most_cells = np.minimum(n_stored + 1, n_rows), backend.scratch_bytes() // 32
        while first < n_features:
            tallest = np.maximum.accumulate(heights[first : first + widest].astype(np.int64))
            width = max(1, int(np.sum(tallest * np.arange(1, len(tallest) + 1) <= most_cells)))
            starts = matrix.indptr[first : first + width + 1]
            stored = slice(starts[0], starts[-1])
            columns = np.repeat(np.arange(width), n_stored[first : first + width])
            depths = np.arange(stored.start, stored.stop) - starts[columns]
            block = np.zeros((tallest[width - 1], width), matrix.dtype, order="F")
            block[depths, columns] = matrix.data[stored]
            places = map(backend.asarray, (columns, matrix.indices[stored], depths))
            yield PackedSlab(first, self._as_floats(backend, block, first, levels), n_rows, *places)
            first += width
