"""A user's table of any type, seen as slabs of floating-point columns."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gpuensemble.backends.protocol import Backend
from gpuensemble.core.arrays import beside, is_on_gpu
from gpuensemble.core.table import Kind, Levels
from gpuensemble.data.columns import Column
from gpuensemble.data.levels import level_codes
from gpuensemble_kernels.common.compile import Array


@dataclass(frozen=True)
class Slab:
    """Neighbouring columns, as float32 or float64 [row, column] on the back end's device."""

    first: int
    values: Array

    @property
    def end(self) -> int:
        return self.first + self.values.shape[1]

    def sample(self, rows: Array | None, columns: Array) -> Array:
        """[column, row] for the given columns of the slab and sorted rows; None is every row."""
        return (self.values if rows is None else self.values[rows]).T[columns]

    def store_codes(self, encode: Callable[[Array], None], codes: Array) -> None:
        """Fill codes[column, row], given a function that writes the codes of `values`."""
        encode(codes)


class Features(ABC):
    names: list[str] | None = None

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]: ...

    @abstractmethod
    def column(self, feature: int) -> Column: ...

    @abstractmethod
    def take(self, rows: slice | Array) -> Self: ...

    @abstractmethod
    def slabs(self, backend: Backend, levels: dict[int, Levels], widest: int) -> Iterator[Slab]:
        """The table from left to right, with the columns in `levels` turned into their codes."""

    def kinds(self) -> np.ndarray:
        return np.full(self.shape[1], Kind.NUMBER, np.uint8)

    def label(self, feature: int) -> str:
        return column_label(self.names, feature)

    def _as_floats(
        self, backend: Backend, block: Array, first: int, levels: dict[int, Levels]
    ) -> Array:
        """Numeric columns from `first` on, in the narrower float type that loses nothing."""
        block = backend.asarray(block)
        recoded = [j for j in range(block.shape[1]) if first + j in levels] if levels else []
        values = block.astype(_float_type(block.dtype), copy=bool(recoded))
        for j in recoded:
            column = Column(Kind.NUMBER, block[:, j])
            values[:, j] = level_codes(levels[first + j], column, self.label(first + j))
        return values


def column_label(names: list[str] | None, feature: int) -> str:
    return f"column {feature if names is None else names[feature]!r}"


def _float_type(dtype: np.dtype) -> type:
    return np.float32 if np.can_cast(dtype, np.float32) else np.float64


def _copy_width(backend: Backend, n_rows: int, widest: int) -> int:
    return max(1, min(widest, backend.scratch_bytes() // (8 * n_rows)))


@dataclass(frozen=True)
class ArrayFeatures(Features):
    """A numeric NumPy or CuPy array."""

    array: Array

    @property
    def shape(self) -> tuple[int, int]:
        return self.array.shape

    def column(self, feature: int) -> Column:
        return Column(Kind.NUMBER, self.array[:, feature])

    def take(self, rows: slice | Array) -> Self:
        rows = rows if isinstance(rows, slice) else beside(self.array, rows)
        return replace(self, array=self.array[rows])

    def slabs(self, backend: Backend, levels: dict[int, Levels], widest: int) -> Iterator[Slab]:
        in_place = is_on_gpu(self.array) == (backend.xp is not np) and not levels
        if not (in_place and self.array.dtype == _float_type(self.array.dtype)):
            widest = _copy_width(backend, self.shape[0], widest)
        for first in range(0, self.shape[1], widest):
            block = self.array[:, first : first + widest]
            yield Slab(first, self._as_floats(backend, block, first, levels))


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
        rows = rows if isinstance(rows, slice) else beside(None, rows)
        return replace(self, columns=[c._replace(values=c.values[rows]) for c in self.columns])

    def _numbers(self, feature: int, levels: dict[int, Levels]) -> np.ndarray:
        column = self.columns[feature]
        if feature in levels:
            return level_codes(levels[feature], column, self.label(feature))
        if column.names is not None:  # a blank column, whose type was only a guess
            return np.full(len(column.values), np.nan, np.float32)
        return column.values

    def slabs(self, backend: Backend, levels: dict[int, Levels], widest: int) -> Iterator[Slab]:
        n_rows, n_features = self.shape
        width = _copy_width(backend, n_rows, widest)
        for first in range(0, n_features, width):
            parts = [self._numbers(j, levels) for j in range(first, min(first + width, n_features))]
            dtype = np.result_type(*{_float_type(part.dtype) for part in parts})
            yield Slab(first, backend.asarray(np.array(parts, dtype)).T)
