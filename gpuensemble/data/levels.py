"""Giving the names in a category column their codes."""

from collections.abc import Iterable, Mapping

import numpy as np

from gpuensemble.core.arrays import beside, sized_by_data, to_host
from gpuensemble.core.table import LevelName, Levels
from gpuensemble.data.columns import Column
from gpuensemble.data.spelling import as_spelled_in, in_one_spelling
from gpuensemble_kernels.common.compile import Array
from gpuensemble_kernels.common.records import MISSING

_MAX_CODES = MISSING


def in_order(names: Iterable[LevelName]) -> list[LevelName]:
    return sorted(names, key=lambda name: (isinstance(name, str), name))


def find_levels(column: Column, label: str) -> Levels:
    return levels_from(count_levels(column, label))


def count_levels(column: Column, label: str) -> dict[LevelName, int]:
    _, indices, names = column.as_names(label)
    assert names is not None
    counts = to_host(sized_by_data("bincount", indices + 1, None, len(names) + 1)).tolist()[1:]
    return {name: count for name, count in zip(names, counts, strict=True) if count}


def levels_from(count_of: Mapping[LevelName, int]) -> Levels:
    """Codes in the order of the names that occur. If those are too many, the rarest share one."""
    count_of = in_one_spelling(count_of)
    ordered = in_order(count_of)
    if len(ordered) <= _MAX_CODES:
        return {name: code for code, name in enumerate(ordered)}
    common = set(sorted(ordered, key=count_of.__getitem__, reverse=True)[: _MAX_CODES - 1])
    own = {name: code for code, name in enumerate(name for name in ordered if name in common)}
    return {name: own.get(name, _MAX_CODES - 1) for name in ordered}


def level_codes(levels: Levels, column: Column, label: str) -> Array:
    """The column's codes as float32, with NaN for a name that is missing or new."""
    _, indices, names = column.as_names(label)
    assert names is not None
    names = as_spelled_in(levels, names, label)
    codes = np.array([np.nan, *(levels.get(name, np.nan) for name in names)], np.float32)
    return beside(indices, codes)[indices + 1]
