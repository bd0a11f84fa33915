"""One table for lanes that learn from different rows of the same one."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gpuensemble.backends.protocol import Backend
from gpuensemble.core.table import BinnedTable
from gpuensemble.data.lookups import with_codes
from gpuensemble.data.tables import rows_of_table
from gpuensemble.data.targets import Targets
from gpuensemble.training.training_set import TrainingSet
from gpuensemble_kernels.common.compile import Array

_MOST_RECODINGS = 10  # in one batch, whose every lane has a weight for the rows of all


def merge_key(data: TrainingSet) -> Hashable:
    """Equal for training sets that can share one table.

    A lane's draws follow the order of its rows, which only ascending lists all keep.
    """
    classes = tuple(tuple(labels) for labels in data.targets.classes or ())
    shared = data.table, data.labels or data.targets, classes
    if data.recoding:
        return *shared, len(data.recoding.bins.kinds)
    ascends = data.rows is None or bool((np.diff(data.rows) >= 0).all())
    return *shared, None if ascends else data.rows_key


def count_merged_rows(data: TrainingSet) -> int:
    """About the most rows of a table that a training set shares with others like it."""
    if data.recoding:
        return _MOST_RECODINGS * data.n_rows
    repeats = data.rows is not None and bool((np.diff(data.rows) == 0).any())
    return max(data.table.n_rows * (5 if repeats else 1), data.n_rows)


class Merged(NamedTuple):
    """The table and the targets of a batch, which hold the rows of all its lanes."""

    table: BinnedTable
    targets: Targets
    places: list[Array | None]  # for each lane, where its rows lie; None if they are all

    def weights_in_table(self, backend: Backend, lane: int, weights: Array | None) -> Array | None:
        """A lane's weights, with zero for the rows of others."""
        if self.places[lane] is None:
            return weights
        in_table = backend.xp.zeros(self.table.n_rows)
        in_table[self.places[lane]] = 1.0 if weights is None else weights
        return in_table


def can_join(sets: Sequence[TrainingSet]) -> list[bool]:
    """Which of these, that have one `merge_key`, to take in one batch."""
    keys = [data.recoding and data.recoding.key for data in sets]
    taken = list(dict.fromkeys(keys))[:_MOST_RECODINGS]
    return [key in taken for key in keys]


def _end_to_end(backend: Backend, sets: Sequence[TrainingSet]) -> Merged:
    """Merge training sets by joining their rows, since a row's statistics differ between folds."""
    keys = [data.recoding and data.recoding.key for data in sets]
    distinct = dict(zip(keys, sets, strict=True))
    table, targets = sets[0].table, sets[0].targets
    lists = [data.table_rows() for data in distinct.values()]
    if len(lists) > 1 or sets[0].rows is not None:
        table = rows_of_table(backend, table, np.concatenate(lists))
    recodings = [data.recoding for data in distinct.values() if data.recoding]
    codes = {n: np.concatenate([data.codes[n] for data in recodings]) for n in recodings[0].codes}
    table = with_codes(backend, table, recodings[0].bins, codes)
    if len(distinct) == 1:
        return Merged(table, targets, [None] * len(sets))
    values = backend.xp.concatenate([data.targets.values for data in distinct.values()], axis=1)
    spans = pairwise(np.cumsum([0, *map(len, lists)]).tolist())
    runs = (backend.xp.arange(*span, dtype=np.int32) for span in spans)
    places = dict(zip(distinct, runs, strict=True))
    return Merged(table, replace(targets, values=values), [places[key] for key in keys])


def merged(backend: Backend, sets: Sequence[TrainingSet]) -> Merged:
    """One table for training sets of one `merge_key`. It has a row as often as any of them."""
    if sets[0].recoding:
        return _end_to_end(backend, sets)
    distinct = {data.rows_key: data for data in sets}
    table, targets = sets[0].table, sets[0].targets
    if len(distinct) == 1:
        rows = sets[0].rows
        table = table if rows is None else rows_of_table(backend, table, rows)
        return Merged(table, targets, [None] * len(sets))
    lists = {key: data.table_rows() for key, data in distinct.items()}
    copies = np.zeros(table.n_rows, np.int64)
    for rows in lists.values():
        np.maximum(copies, np.bincount(rows, minlength=table.n_rows), out=copies)
    if (copies != 1).any():
        table = rows_of_table(backend, table, np.repeat(np.arange(table.n_rows), copies))
    values = backend.xp.empty((targets.n_outputs, table.n_rows), targets.values.dtype)
    first_copy, places = np.cumsum(copies) - copies, {}
    for key, rows in lists.items():
        copy = np.arange(len(rows)) - np.searchsorted(rows, rows)
        places[key] = backend.asarray((first_copy[rows] + copy).astype(np.int32))
        values[:, places[key]] = distinct[key].targets.values
    return Merged(table, replace(targets, values=values), [places[p.rows_key] for p in sets])
