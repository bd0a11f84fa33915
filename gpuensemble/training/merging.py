"""One table for lanes that learn from different rows of the same one."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpuensemble.backends.protocol import Backend
from gpuensemble.core.table import BinnedTable
from gpuensemble.data.binning import rows_of_table
from gpuensemble.data.targets import Targets
from gpuensemble_kernels.common.compile import Array


@dataclass(frozen=True, eq=False)
class Portion:
    """The rows of a table from which one lane learns."""

    table: BinnedTable
    targets: Targets  # of those rows
    rows: np.ndarray | None = None  # None is all; they may repeat
    rows_key: Hashable = None  # equal where the rows are
    origin: Hashable = None  # equal where a row has the same target

    @cached_property
    def merge_key(self) -> Hashable:
        """A lane's draws follow the order of its rows, which only ascending lists all keep."""
        ascends = self.rows is None or bool((np.diff(self.rows) >= 0).all())
        classes = tuple(tuple(own) for own in self.targets.classes or ())
        return self.table, self.origin, classes, None if ascends else self.rows_key

    @property
    def n_merged_rows(self) -> int:
        """About the most rows of a table that it shares with others like it."""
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


def merged(backend: Backend, portions: Sequence[Portion]) -> Merged:
    """The portions have one `merge_key`. A row is there as often as any of them has it."""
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
