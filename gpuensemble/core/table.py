"""A binned table, and the bins that made it."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gpuensemble_kernels.common.records import MISSING, SparseCodes, Table

LevelName: TypeAlias = str | int | float
#: A category column's number for each name.
Levels: TypeAlias = dict[LevelName, int]

#: A lookup has a code for a missing value, one for a new name, and then one for each level.
MISSING_LEVEL, NEW_LEVEL, FIRST_LEVEL = range(3)

_PLACES_PER_FEATURE = 2**36


class Kind(enum.IntEnum):
    """What a feature holds. Stored models use these numbers. From 3 on, its column has levels."""

    NUMBER = 0
    DATE = 1  # as seconds since 1970, UTC
    DURATION = 2  # as seconds
    CATEGORY = 3  # levels that each tree orders for itself
    ORDERED = 4  # levels in the order of the column's type
    STATISTIC = 5  # a level's mean target, or its count
    DIGIT = 6  # of a level's place in lookups, in base 255; statistics replace it before training


class Feature(NamedTuple):
    """What trees see of one column."""

    column: int
    kind: int
    edges: np.ndarray
    lookup: np.ndarray | None = None

    @classmethod
    def looked_up(cls, column: int, kind: int, lookup: np.ndarray) -> "Feature":
        """A feature whose codes come from a lookup by level.

        Statistics always have all bins, so that the tables of all lanes have one layout.
        """
        n_bins = MISSING if kind >= Kind.STATISTIC else lookup[lookup != MISSING].max(initial=0) + 1
        return cls(column, kind, np.arange(int(n_bins) - 1) + 0.5, lookup.astype(np.uint8))

    def level_codes(self, levels: Levels) -> np.ndarray:
        """The lookup. Without one, a level's code is its number, and a new name is missing."""
        if self.lookup is not None:
            return self.lookup
        numbers = np.arange(count_places(levels) - FIRST_LEVEL)
        return np.r_[[MISSING] * FIRST_LEVEL, numbers].astype(np.uint8)


def in_table_order(features: Sequence[Feature]) -> list[Feature]:
    """Order features as a table does: each column's first one, and then the others."""
    first = {feature.column: feature for feature in reversed(features)}
    further = [feature for feature in features if feature is not first[feature.column]]
    return [first[column] for column in range(len(first))] + further


def count_places(levels: Levels) -> int:
    """The length of the column's lookups."""
    if next(reversed(levels.values()), -1) == len(levels) - 1:  # numbered in order, none shared
        return FIRST_LEVEL + len(levels)
    return FIRST_LEVEL + 1 + max(levels.values())


def digit_features(column: int, levels: Levels) -> list[Feature]:
    """Features that tell all levels apart, so that their numbers can travel in a table of bytes."""
    places, features = np.arange(count_places(levels)), []
    while places.any():
        places, digits = np.divmod(places, MISSING)
        features.append(Feature.looked_up(column, Kind.DIGIT, digits))
    return features


@dataclass(frozen=True, eq=False)
class Bins:
    """How a table's values become codes.

    Column j has feature j, and further features follow those. A code is the
    number of the feature's edges below the value, or else comes from the feature's lookup.
    """

    edge_start: np.ndarray  # int64 [feature + 1]
    edges: np.ndarray  # float64
    kinds: np.ndarray  # uint8 [feature]
    levels: dict[int, Levels]  # by column
    #: int32: the column of each further feature.
    sources: np.ndarray = field(default_factory=lambda: np.empty(0, np.int32))
    lookups: dict[int, np.ndarray] = field(default_factory=dict)  # uint8, by feature
    #: A cache of copies on devices.
    derived: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of_features(cls, features: Sequence[Feature], levels: dict[int, Levels]) -> "Bins":
        features = in_table_order(features)
        further = features[1 + max(feature.column for feature in features) :]
        return cls(
            np.cumsum([0, *(len(feature.edges) for feature in features)], dtype=np.int64),
            np.concatenate([feature.edges for feature in features]),
            np.array([feature.kind for feature in features], np.uint8),
            levels,
            np.array([feature.column for feature in further], np.int32),
            {
                place: feature.lookup
                for place, feature in enumerate(features)
                if feature.lookup is not None
            },
        )

    def feature(self, number: int) -> Feature:
        edges = self.edges[self.edge_start[number] : self.edge_start[number + 1]]
        column, kind = int(self.columns[number]), int(self.kinds[number])
        return Feature(column, kind, edges, self.lookups.get(number))

    def features(self) -> list[Feature]:
        return list(map(self.feature, range(len(self.kinds))))

    def fields(self) -> dict[str, Any]:
        names = "edge_start", "edges", "kinds", "levels", "sources", "lookups"
        return {name: getattr(self, name) for name in names}

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the fields, without the cache."""
        return Bins, tuple(self.fields().values())

    @property
    def n_columns(self) -> int:
        return len(self.kinds) - len(self.sources)

    @cached_property
    def columns(self) -> np.ndarray:
        """Each feature's column."""
        return np.r_[np.arange(self.n_columns), self.sources]

    @cached_property
    def column_kinds(self) -> np.ndarray:
        """Each column's kind, with all that have levels as categories."""
        return np.minimum(self.kinds[: self.n_columns], np.uint8(Kind.CATEGORY))

    @cached_property
    def are_numbers(self) -> bool:
        """Whether each column held numbers, and has one feature."""
        return not (self.kinds.any() or len(self.sources))

    @cached_property
    def statistic_features(self) -> np.ndarray:
        return np.flatnonzero(self.kinds == Kind.STATISTIC)

    @property
    def with_digits(self) -> "Bins":
        """The bins before statistics were found, which models of the same table share."""
        return self._with_digits if len(self.statistic_features) else self

    @cached_property
    def _with_digits(self) -> "Bins":
        features, seen = [], set()
        for feature in self.features():
            if feature.kind < Kind.STATISTIC:
                features.append(feature)
            elif feature.column not in seen:
                features += digit_features(feature.column, self.levels[feature.column])
                seen.add(feature.column)
        return Bins.of_features(features, self.levels)

    @cached_property
    def n_bins(self) -> np.ndarray:
        return (np.diff(self.edge_start) + 1).astype(np.int32)

    @cached_property
    def zero_codes(self) -> np.ndarray:
        """For features of numbers, the bin of zero."""
        return np.diff(np.cumsum(np.r_[0, self.edges < 0])[self.edge_start]).astype(np.uint8)

    @cached_property
    def bin_places(self) -> np.ndarray:
        """Rising integers, spaced like the bins' values, so that splits are drawn by value."""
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

    def features_of(self, columns: np.ndarray) -> np.ndarray:
        """All features of these columns, in the order that `of` gives them."""
        return np.r_[columns, self.n_columns + self._further_of(columns)[1]]

    def _further_of(self, columns: np.ndarray) -> tuple[np.ndarray, ...]:
        """The further features of these columns, as indices into `columns` and into `sources`."""
        return np.nonzero(columns[:, None] == self.sources)

    def of(self, columns: np.ndarray) -> "Bins":
        """The bins of a table that has just these columns."""
        features, sources = self.features_of(columns), self._further_of(columns)[0]
        starts, n_edges = self.edge_start[features], self.n_bins[features] - 1
        edge_start = np.cumsum(np.r_[0, n_edges], dtype=np.int64)
        edges = self.edges[np.repeat(starts - edge_start[:-1], n_edges) + np.arange(edge_start[-1])]
        levels, lookups = _taken(self.levels, columns), _taken(self.lookups, features)
        kinds = self.kinds[features]
        return Bins(edge_start, edges, kinds, levels, sources.astype(np.int32), lookups)

    def same_as(self, other: "Bins") -> bool:
        return other is self or (
            np.array_equal(self.edge_start, other.edge_start)
            and np.array_equal(self.edges, other.edges)
            and np.array_equal(self.kinds, other.kinds)
            and np.array_equal(self.sources, other.sources)
            and self.levels == other.levels
            and self.lookups.keys() == other.lookups.keys()
            and all(np.array_equal(lookup, other.lookups[n]) for n, lookup in self.lookups.items())
        )


def _taken(by_number: dict[int, Any], numbers: np.ndarray) -> dict[int, Any]:
    listed = enumerate(numbers.tolist())
    return {place: by_number[number] for place, number in listed if number in by_number}


@dataclass(frozen=True, eq=False)
class BinnedTable:
    """A table's codes, dense or sparse, with the bins that give them meaning."""

    arrays: Table  # on the back end's device
    bins: Bins
    #: A cache of other forms of the codes.
    derived: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    @property
    def is_sparse(self) -> bool:
        return type(self.arrays.codes) is SparseCodes

    @property
    def row_cells(self) -> int:
        """How many codes an average row stores."""
        if not self.is_sparse:
            return self.n_features
        return 1 + len(self.arrays.codes.features) // max(self.n_rows, 1)

    @property
    def n_features(self) -> int:
        return self.arrays.codes.shape[0]

    @property
    def n_rows(self) -> int:
        return self.arrays.codes.shape[1]
