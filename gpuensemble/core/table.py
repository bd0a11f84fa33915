"""A binned table, and the bins that made it."""

import enum
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from gpuensemble_kernels.common.records import Table

LevelName: TypeAlias = str | int | float
#: A category feature's code for each name. Rare levels may share one.
Levels: TypeAlias = dict[LevelName, int]

_PLACES_PER_FEATURE = 2**36


class Kind(enum.IntEnum):
    """What a column holds. Stored models use these numbers."""

    NUMBER = 0
    DATE = 1  # as seconds since 1970, UTC
    DURATION = 2  # as seconds
    CATEGORY = 3


@dataclass(frozen=True, eq=False)
class Bins:
    """How values become codes: a code is the number of the feature's edges below the value."""

    edge_start: np.ndarray  # int64 [feature + 1]
    edges: np.ndarray  # float64
    kinds: np.ndarray  # uint8 [feature]
    levels: dict[int, Levels]  # by feature
    #: A cache of copies on devices.
    derived: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    def __reduce__(self) -> tuple[Any, ...]:
        """Without the cache."""
        return Bins, (self.edge_start, self.edges, self.kinds, self.levels)

    @cached_property
    def n_bins(self) -> np.ndarray:
        return (np.diff(self.edge_start) + 1).astype(np.int32)

    @cached_property
    def bin_places(self) -> np.ndarray:
        """Rising integers, spaced like the bins' values, so that cuts can be drawn by value."""
        n_edges, edge, halves = self.n_bins - 1, np.arange(len(self.edges)), self.edges / 2
        first = np.repeat(self.edge_start[:-1], n_edges)
        last = np.repeat(self.edge_start[1:] - 1, n_edges)
        before, after = np.maximum(edge - 1, first), np.minimum(edge + 1, last)
        gap = (halves[after] - halves[before]) / np.maximum(after - before, 1)
        share = gap / np.maximum(halves[last] - halves[first], np.finfo(float).smallest_subnormal)
        return np.cumsum(np.r_[0, (share * _PLACES_PER_FEATURE).astype(np.int64) + 1])

    @cached_property
    def category_features(self) -> np.ndarray:
        return np.flatnonzero(self.kinds == Kind.CATEGORY).astype(np.int32)

    @cached_property
    def category_slot(self) -> np.ndarray:
        slots = np.full(len(self.kinds), -1, np.int32)
        slots[self.category_features] = np.arange(len(self.category_features))
        return slots

    def of(self, features: np.ndarray) -> "Bins":
        """The bins of a table that has just these features."""
        starts, n_edges = self.edge_start[features], self.n_bins[features] - 1
        edge_start = np.cumsum(np.r_[0, n_edges], dtype=np.int64)
        edges = self.edges[np.repeat(starts - edge_start[:-1], n_edges) + np.arange(edge_start[-1])]
        listed = enumerate(features.tolist())
        levels = {place: self.levels[own] for place, own in listed if own in self.levels}
        return Bins(edge_start, edges, self.kinds[features], levels)

    def same_as(self, other: "Bins") -> bool:
        return other is self or (
            np.array_equal(self.edge_start, other.edge_start)
            and np.array_equal(self.edges, other.edges)
            and np.array_equal(self.kinds, other.kinds)
            and self.levels == other.levels
        )


@dataclass(frozen=True, eq=False)
class BinnedTable:
    arrays: Table  # on the back end's device
    bins: Bins
    was_sparse: bool = False  # so its codes may be the largest thing in memory
    elsewhere: Any = None  # if other processes have a copy: its `do(jobs)` trains lanes there

    @property
    def n_features(self) -> int:
        return self.arrays.codes.shape[0]

    @property
    def n_rows(self) -> int:
        return self.arrays.codes.shape[1]
