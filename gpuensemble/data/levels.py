"""Numbering the names in a category column, and choosing how trees see them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from gpuensemble.core.arrays import module_of, sized_by_data, to_device_of, to_host
from gpuensemble.core.table import (
    FIRST_LEVEL,
    MISSING_LEVEL,
    NEW_LEVEL,
    Feature,
    Kind,
    LevelName,
    Levels,
    digit_features,
)
from gpuensemble.data.columns import Column
from gpuensemble.data.spelling import as_spelled_in, in_one_spelling
from gpuensemble_kernels.common.compile import Array
from gpuensemble_kernels.common.records import MISSING

#: Up to so many levels, each tree orders them itself if they have so many rows on average.
#: That order fits noise, which costs about 0.4 * levels / rows of R².
_ROWS_FOR_LEVELS = {8: 0, 16: 4, MISSING: 200}


class LevelCounts(NamedTuple):
    """The names that occur in a column, and all those of an ordered type, in its order."""

    count_of: Mapping[LevelName, int]
    order: Sequence[LevelName] | None


def in_order(names: Iterable[LevelName]) -> list[LevelName]:
    return sorted(names, key=lambda name: (isinstance(name, str), name))


def count_levels(column: Column, label: str) -> LevelCounts:
    column = column.as_names(label)
    indices, names = column.values, column.names
    assert names is not None
    counts = to_host(sized_by_data("bincount", indices + 1, None, len(names) + 1)).tolist()[1:]
    count_of = {name: count for name, count in zip(names, counts, strict=True) if count}
    return LevelCounts(count_of, column.order)


def level_features(column: int, counts: LevelCounts) -> tuple[Levels, list[Feature]]:
    """The names' numbers, and the column's features."""
    count_of, order = in_one_spelling(counts.count_of), counts.order
    levels = {name: number for number, name in enumerate(in_order(order or count_of))}
    if order:
        lookup = np.full(FIRST_LEVEL + len(levels), MISSING)
        lookup[[FIRST_LEVEL + levels[name] for name in order]] = _ranks(counts)
        return levels, [Feature.looked_up(column, Kind.ORDERED, lookup)]
    n_levels, n_rows = len(levels), sum(count_of.values())
    if any(n_levels <= n and n_rows >= rows * n_levels for n, rows in _ROWS_FOR_LEVELS.items()):
        return levels, [Feature(column, Kind.CATEGORY, np.arange(max(n_levels - 1, 0)) + 0.5)]
    return levels, digit_features(column, levels)


def _ranks(counts: LevelCounts) -> np.ndarray:
    """Codes for the levels of an ordered type. Neighbours share one only if there are too many."""
    rows = np.array([counts.count_of.get(name, 0) for name in counts.order or ()])
    if len(rows) <= MISSING:
        return np.arange(len(rows))
    ranks = np.maximum(np.cumsum(rows > 0) - 1, 0)
    if ranks[-1] < MISSING:
        return ranks
    return np.minimum((np.cumsum(rows) - rows) * MISSING // rows.sum(), MISSING - 1)


def _translated(
    levels: Levels, column: Column, label: str, missing: float, new: float, first: int, dtype: type
) -> Array:
    """For each row, `first` plus its level's number, or one of the other two."""
    column = column.as_names(label)
    indices, names = column.values, column.names
    assert names is not None
    names = as_spelled_in(levels, names, label)
    known = (levels.get(name, new - first) + first for name in names)
    return to_device_of(indices, np.array([missing, *known], dtype))[indices + 1]


def level_codes(levels: Levels, column: Column, label: str, new: float = np.nan) -> Array:
    """The levels' numbers as float32, with NaN for a missing name."""
    if not levels and new != new:
        return module_of(column.values).full(len(column.values), np.nan, np.float32)
    return _translated(levels, column, label, np.nan, new, 0, np.float32)


def level_places(levels: Levels, column: Column, label: str) -> np.ndarray:
    """Each row's place in the column's lookups, on the host."""
    places = _translated(levels, column, label, MISSING_LEVEL, NEW_LEVEL, FIRST_LEVEL, np.int32)
    return to_host(places)
