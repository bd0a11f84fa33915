"""One table for lanes that learn from different rows of the same one."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gpuensemble.backends.protocol import Backend
from gpuensemble.core.table import BinnedTable
from gpuensemble.data.binning import rows_of_table
from gpuensemble.data.lookups import with_codes
from gpuensemble.data.targets import Targets
from gpuensemble.training.recoding import Recoding
from gpuensemble_kernels.common.compile import Array

_MOST_RECODINGS = 10  # in one batch, whose every lane has a weight for the rows of all


@dataclass(frozen=True, eq=False)
class Portion:
    """The rows of a table from which one lane learns."""

    table: BinnedTable
    targets: Targets  # of those rows
    rows: np.ndarray | None = None  # None is all; they may repeat
    rows_key: Hashable = None  # equal where the rows are
    origin: Hashable = None  # equal where a row has the same target
    recoding: Recoding | None = None  # if the table has digits

    @cached_property
    def merge_key(self) -> Hashable:
        """A lane's draws follow the order of its rows, which only ascending lists all keep."""
        ascends = self.rows is None or bool((np.diff(self.rows) >= 0).all())
        classes = tuple(tuple(own) for own in self.targets.classes or ())
        if self.recoding:
            return self.table, self.origin, classes, len(self.recoding.bins.kinds)
        return self.table, self.origin, classes, None if ascends else self.rows_key

    @property
    def n_merged_rows(self) -> int:
        """About the most rows of a table that it shares with others like it."""
        if self.recoding:
            return _MOST_RECODINGS * self.targets.values.shape[1]
        repeats = self.rows is not None and bool((np.diff(self.rows) == 0).any())
        return max(self.table.n_rows * (5 if repeats else 1), self.targets.values.shape[1])


class Merged(NamedTuple):
    table: BinnedTable
    targets: Targets
    places: list[Array | None]  # for each portion, where its rows lie; None if they are all

    def spread(self, lane: int, weights: Array | None, backend: Backend) -> Array | None:
        """A portion's weights, with zero for the rows of others."""
        if self.places[lane] is None:
            return weights
        spread = backend.xp.zeros(self.table.n_rows)
        spread[self.places[lane]] = 1.0 if weights is None else weights
        return spread


def can_join(portions: Sequence[Portion]) -> list[bool]:
    """Which of these, that have one `merge_key`, to take in one batch."""
    keys = [own.recoding and own.recoding.key for own in portions]
    taken = list(dict.fromkeys(keys))[:_MOST_RECODINGS]
    return [key in taken for key in keys]


def _end_to_end(backend: Backend, portions: Sequence[Portion]) -> Merged:
    """A row's statistics differ from fold to fold, so each fold brings its own copy of it."""
    keys = [own.recoding and own.recoding.key for own in portions]
    distinct = dict(zip(keys, portions, strict=True))
    table, targets = portions[0].table, portions[0].targets
    lists = [np.arange(table.n_rows) if own.rows is None else own.rows for own in distinct.values()]
    if len(lists) > 1 or portions[0].rows is not None:
        table = rows_of_table(backend, table, np.concatenate(lists))
    recodings = [own.recoding for own in distinct.values() if own.recoding]
    codes = {n: np.concatenate([own.codes[n] for own in recodings]) for n in recodings[0].codes}
    table = with_codes(backend, table, recodings[0].bins, codes)
    if len(distinct) == 1:
        return Merged(table, targets, [None] * len(portions))
    values = backend.xp.concatenate([own.targets.values for own in distinct.values()], axis=1)
    spans = pairwise(np.cumsum([0, *map(len, lists)]).tolist())
    runs = (backend.xp.arange(*span, dtype=np.int32) for span in spans)
    places = dict(zip(distinct, runs, strict=True))
    return Merged(table, replace(targets, values=values), [places[key] for key in keys])


def merged(backend: Backend, portions: Sequence[Portion]) -> Merged:
    """The portions have one `merge_key`. A row is there as often as any of them has it."""
    if portions[0].recoding:
        return _end_to_end(backend, portions)
    distinct = {own.rows_key: own for own in portions}
    table, targets = portions[0].table, portions[0].targets
    if len(distinct) == 1:
        rows = portions[0].rows
        table = table if rows is None else rows_of_table(backend, table, rows)
        return Merged(table, targets, [None] * len(portions))
    every_row = np.arange(table.n_rows)
    lists = {key: every_row if own.rows is None else own.rows for key, own in distinct.items()}
    copies = np.zeros(table.n_rows, np.int64)
    for rows in lists.values():
        np.maximum(copies, np.bincount(rows, minlength=table.n_rows), out=copies)
    if (copies != 1).any():
        table = rows_of_table(backend, table, np.repeat(every_row, copies))
    values = backend.xp.empty((targets.n_outputs, table.n_rows), targets.values.dtype)
    first_copy, places = np.cumsum(copies) - copies, {}
    for key, rows in lists.items():
        copy = np.arange(len(rows)) - np.searchsorted(rows, rows)
        places[key] = backend.asarray((first_copy[rows] + copy).astype(np.int32))
        values[:, places[key]] = distinct[key].targets.values
    return Merged(table, replace(targets, values=values), [places[p.rows_key] for p in portions])
