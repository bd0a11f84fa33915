"""A user's table of any type, seen as slabs of floating-point columns."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np

from gpuensemble.backends.protocol import Backend, Uploader
from gpuensemble.backends.threads import map_ranges, ranges
from gpuensemble.core.arrays import is_on_gpu, to_device_of, to_host
from gpuensemble.core.table import Kind, Levels
from gpuensemble.data.columns import Column
from gpuensemble.data.levels import level_codes
from gpuensemble_kernels.common.compile import Array

_KEPT_SHARE = 0.25  # of the free memory
_ROWS_RECODED_ON_HOST = 1024  # on a GPU, each category column costs an upload and three waits
_BYTES_WORTH_A_THREAD = 2**21


@dataclass(frozen=True)
class Slab:
    """Neighbouring columns, as float32 or float64 [row, column] on the back end's device."""

    first: int
    values: Array

    @property
    def end(self) -> int:
        return self.first + self.values.shape[1]

    def pieces(self) -> Iterator[Array]:
        """The values on the device, some rows at a time."""
        yield self.values

    def sample(self, rows: Array | None, columns: Array) -> Array:
        """[column, row] for the given columns and sorted rows, which may repeat; None is all."""
        return (self.values if rows is None else self.values[rows]).T[columns]

    def store_codes(self, encode: Callable[[Array, Array], None], codes: Array) -> None:
        """Fill codes[column, row], given `encode(values, codes)`."""
        first = 0
        for values in self.pieces():
            encode(values, codes[:, first : first + len(values)])
            first += len(values)


@dataclass(frozen=True)
class StreamedSlab(Slab):
    """Its `values` stay on the host, as the user gave them, and need never fit on the device."""

    backend: Backend
    upload: Uploader
    as_floats: Callable[[Array], Array]
    may_keep: bool  # a copy on the device, to spare later passes the upload
    _kept: list[Array] = field(default_factory=list)

    def pieces(self) -> Iterator[Array]:
        if self._kept:
            yield self._kept[0]
            return
        copy, first, dtype = None, 0, _float_type(self.values.dtype)
        if self.may_keep:
            copy = self.backend.xp.empty(self.values.shape, dtype)
        for piece in map(self.as_floats, self.upload(self.values)):
            if copy is not None:
                copy[first : first + len(piece)] = piece
            first += len(piece)
            yield piece
        if copy is not None:
            self._kept.append(copy)

    def sample(self, rows: Array | None, columns: Array) -> Array:
        if self._kept:
            return Slab(self.first, self._kept[0]).sample(rows, columns)
        sampled = self.values if rows is None else self.values[to_host(rows)]
        return self.as_floats(sampled).T[columns]


class Features(ABC):
    """A user's table after reading and before binning."""

    names: list[str] | None = None

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]: ...

    @abstractmethod
    def column(self, feature: int) -> Column: ...

    @abstractmethod
    def take(self, rows: slice | Array) -> Self: ...

    @abstractmethod
    def slabs(
        self, backend: Backend, levels: dict[int, Levels], widest: int, reread: bool
    ) -> Iterator[Slab]:
        """The table from left to right, with the columns in `levels` turned into their codes."""

    def row_floats(self, needs_dense: bool) -> int:
        """The working memory that binning a row takes, in floats."""
        return self.shape[1]

    def kinds(self) -> np.ndarray:
        return np.full(self.shape[1], Kind.NUMBER, np.uint8)

    def label(self, feature: int) -> str:
        return column_label(self.names, feature)

    def _slab(
        self, backend: Backend, block: Array, first: int, levels: dict[int, Levels], reread: bool
    ) -> Slab:
        as_floats = partial(self._as_floats, backend, first=first, levels=levels)
        if (upload := backend.uploader_for(block)) is None:
            return Slab(first, as_floats(block))
        n_bytes = block.size * np.dtype(_float_type(block.dtype)).itemsize
        may_keep = reread and n_bytes <= _KEPT_SHARE * backend.free_bytes()
        return StreamedSlab(first, block, backend, upload, as_floats, may_keep)

    def _as_floats(
        self, backend: Backend, block: Array, first: int, levels: dict[int, Levels]
    ) -> Array:
        """Numeric columns from `first` on, in the narrower float type that loses nothing."""
        recoded = [j for j in range(block.shape[1]) if first + j in levels] if levels else []
        if not recoded or len(block) > _ROWS_RECODED_ON_HOST or is_on_gpu(block):
            block = backend.asarray(block)
        values = block.astype(_float_type(block.dtype), copy=bool(recoded))
        for j in recoded:
            column = Column(Kind.NUMBER, block[:, j])
            values[:, j] = level_codes(levels[first + j], column, self.label(first + j))
        return backend.asarray(values)


def column_label(names: list[str] | None, feature: int) -> str:
    return f"column {feature if names is None else names[feature]!r}"


def _float_type(dtype: np.dtype) -> type:
    return np.float32 if np.can_cast(dtype, np.float32) else np.float64


def copy_width(backend: Backend, n_rows: int, widest: int) -> int:
    return max(1, min(widest, backend.scratch_bytes() // (8 * n_rows)))


@dataclass(frozen=True)
class ArrayFeatures(Features):
    """A numeric NumPy or CuPy array."""

    array: Array
    names: list[str] | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return self.array.shape

    def column(self, feature: int) -> Column:
        return Column(Kind.NUMBER, self.array[:, feature])

    def take(self, rows: slice | Array) -> Self:
        rows = rows if isinstance(rows, slice) else to_device_of(self.array, rows)
        return replace(self, array=self.array[rows])

    def slabs(
        self, backend: Backend, levels: dict[int, Levels], widest: int, reread: bool
    ) -> Iterator[Slab]:
        in_place = is_on_gpu(self.array) == (backend.xp is not np) and not levels
        in_place = in_place and self.array.dtype == _float_type(self.array.dtype)
        if not (in_place or backend.uploader_for(self.array)):
            widest = copy_width(backend, self.shape[0], widest)
        for first in range(0, self.shape[1], widest):
            block = self.array[:, first : first + widest]
            yield self._slab(backend, block, first, levels, reread)


@dataclass(frozen=True)
class ColumnFeatures(Features):
    """A data frame, or an array whose columns differ in kind."""

    columns: list[Column]
    names: list[str] | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.columns[0].values), len(self.columns)

    def column(self, feature: int) -> Column:
        return self.columns[feature]

    def kinds(self) -> np.ndarray:
        return np.array([column.kind for column in self.columns], np.uint8)

    def take(self, rows: slice | Array) -> Self:
        rows = rows if isinstance(rows, slice) else to_device_of(None, rows)
        return replace(self, columns=[c._replace(values=c.values[rows]) for c in self.columns])

    def _numbers(self, feature: int, levels: dict[int, Levels]) -> np.ndarray:
        column = self.columns[feature]
        if feature in levels:
            return level_codes(levels[feature], column, self.label(feature))
        if column.names is not None:  # a blank column, whose type was only a guess
            return np.full(len(column.values), np.nan, np.float32)
        return column.values

    def slabs(
        self, backend: Backend, levels: dict[int, Levels], widest: int, reread: bool
    ) -> Iterator[Slab]:
        n_rows, n_features = self.shape
        width = copy_width(backend, n_rows, widest)
        for first in range(0, n_features, width):
            block = self._block(range(first, min(first + width, n_features)), levels, backend)
            yield self._slab(backend, block.T, first, {}, reread)

    def _block(self, features: range, levels: dict[int, Levels], backend: Backend) -> np.ndarray:
        """The columns as one float array [column, row], copied on several threads if large."""
        plain = [self.columns[j] for j in features if j not in levels]
        types = {_float_type(column.values.dtype) for column in plain if column.names is None}
        block = np.empty((len(features), self.shape[0]), np.result_type(np.float32, *types))

        def copy(first: int, end: int) -> None:
            for place in range(first, end):
                block[place] = self._numbers(features[place], levels)

        spans = ranges(len(features), max(1, _BYTES_WORTH_A_THREAD // block[0].nbytes))
        if len(spans) > 1 and backend.n_threads > 1:
            list(map_ranges(copy, spans, backend.n_threads))
        else:
            copy(0, len(features))
        return block
