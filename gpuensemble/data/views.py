"""One table for many models: it is read and binned once, and each model gets a view of it."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable
from functools import cached_property
from typing import Any

import joblib
import narwhals as nw
import numpy as np
from sklearn.utils import indexable

from gpuensemble import _sklearn
from gpuensemble.backends.protocol import Backend
from gpuensemble.core.arrays import StandIn, is_on_gpu, to_device_of, to_host
from gpuensemble.core.table import BinnedTable, Bins
from gpuensemble.data.arrow import in_plain_types
from gpuensemble.data.binning import bin_for_training, bin_with
from gpuensemble.data.dates import date_codes
from gpuensemble.data.features import Features
from gpuensemble.data.lookups import with_statistics
from gpuensemble.data.quantile_sample import BinWeights
from gpuensemble.data.reading import as_table, read_features
from gpuensemble.data.schema import Zones, zones_of
from gpuensemble.data.tables import columns_of_table, rows_of_table


def rows_of(X: Any, rows: np.ndarray) -> Any:
    """Some rows of a user's table or column, as the same kind of thing."""
    if is_on_gpu(X):
        return X[to_device_of(X, rows)]
    return _sklearn.safe_indexing(*indexable(in_plain_types(X)), rows)


def columns_of(X: Any, columns: np.ndarray) -> Any:
    """Some columns of a user's table. A frame's repeated columns get new names."""
    table = as_table(X)
    if not isinstance(table, nw.DataFrame):
        return indexable(table)[0][:, to_device_of(table, columns) if is_on_gpu(table) else columns]
    names = names_apart([table.columns[column] for column in columns])
    chosen = (
        table[:, int(column)].alias(name) for column, name in zip(columns, names, strict=True)
    )
    return table.select(*chosen).to_native()


def dates_of(X: Any, column: int) -> np.ndarray:
    """`date_codes` for one column of a user's table."""
    return date_codes(read_features(as_table(columns_of(X, np.array([column]))), ()), [0])


def names_apart(names: list[Any]) -> list[Any]:
    seen: Counter[Any] = Counter()
    distinct = []
    for place, name in enumerate(names):
        renamed = f"{name} ({seen[name]})" if isinstance(name, str) else -place
        distinct.append(renamed if seen[name] else name)
        seen[name] += 1
    return distinct


class Source:
    """The user's X, with a cache of its binned tables. Only models that bin it need a table."""

    backend: Backend | None = None  # to train on; None leaves the choice to the estimator

    def __init__(self, X: Any, keeps_every_table: bool = False) -> None:
        self._X, self._keeps_every_table = in_plain_types(X), keeps_every_table
        self._for_training: dict[Hashable, tuple[Features, BinnedTable]] = {}
        self._tables: list[tuple[str, np.ndarray | None, BinnedTable]] = []
        self._dates: dict[int, np.ndarray] = {}

    @property
    def X(self) -> Any:
        return self._X

    @property
    def like(self) -> Any:
        """A table with X's columns, names and device."""
        return self._X

    @cached_property
    def table(self) -> Any:
        return as_table(self._X)

    @cached_property
    def n_rows(self) -> int:
        return self.table.shape[0] if "table" in self.__dict__ else _sklearn.num_samples(self._X)

    @cached_property
    def zones(self) -> dict[int, Zones]:
        return zones_of(self.table)

    def rows_to_split(self, view: "View") -> Any:
        """The X to give a cross-validation splitter."""
        return view.X

    def for_training(
        self, backend: Backend, categories: Collection[int], max_bins: int, by: BinWeights
    ) -> tuple[Features, BinnedTable]:
        """The table as read, and binned by the rows and weights of `by`."""
        key = backend.name, frozenset(categories), max_bins, by.key
        if key not in self._for_training:
            features = read_features(self.table, categories)
            table = bin_for_training(backend, features, categories, max_bins, by.rows, by.values)
            self._for_training[key] = features, table
            self._tables.append((backend.name, None, table))
        return self._for_training[key]

    def remote_trainer(self, table: BinnedTable) -> Callable[..., None] | None:
        """A function that does jobs on the workers that hold a copy of this table, if any do."""
        return None

    def found_bins(self, *arguments: Any) -> Bins:
        """The bins that `for_training` finds."""
        return self.for_training(*arguments)[1].bins

    def in_row_order(self, column: int, by_row: np.ndarray) -> np.ndarray:
        """What is known of each row's value in a column, where this source has that value."""
        return by_row

    def date_codes(self, column: int) -> np.ndarray:
        """uint8 [part, row] for a column of dates."""
        if column not in self._dates:
            self._dates[column] = self._read_dates(column)
        return self._dates[column]

    def _read_dates(self, column: int) -> np.ndarray:
        return dates_of(self._X, column)

    def in_bins(self, backend: Backend, bins: Bins, columns: np.ndarray | None) -> BinnedTable:
        """Bin all rows of some columns in `bins`, which are theirs and have no statistics."""
        for device, cached_columns, table in self._tables:
            if device != backend.name:
                continue
            if cached_columns is None and columns is not None:
                if table.bins.of(columns).same_as(bins):
                    return columns_of_table(backend, table, columns)
            elif np.array_equal(cached_columns, columns) and table.bins.same_as(bins):  # type: ignore[arg-type]
                return table
        return self._in_new_bins(backend, bins, columns)

    def _in_new_bins(self, backend: Backend, bins: Bins, columns: np.ndarray | None) -> BinnedTable:
        given = self.table if columns is None else as_table(columns_of(self._X, columns))
        table = bin_with(backend, read_features(given, bins.levels), bins)
        if columns is None or self._keeps_every_table:
            self._tables.append((backend.name, columns, table))
        return table


class View(StandIn):
    """Some rows and columns of a source, where None is all. Our estimators take it as X."""

    def __init__(
        self, source: Source, rows: np.ndarray | None = None, columns: np.ndarray | None = None
    ) -> None:
        self.source, self.rows, self.columns = source, rows, columns
        self.like = source.like
        self._latest: tuple[str, BinnedTable] | None = None

    @classmethod
    def of(cls, X: Any) -> "View":
        return X if isinstance(X, View) else cls(Source(X))

    def take(self, rows: np.ndarray | None = None, columns: np.ndarray | None = None) -> "View":
        """A view of some of this one's rows and columns."""
        view = View(self.source, _within(self.rows, rows), _within(self.columns, columns))
        view.like = self.like
        return view

    @property
    def n_rows(self) -> int:
        return self.source.n_rows if self.rows is None else len(self.rows)

    @cached_property
    def rows_key(self) -> Hashable:
        return None if self.rows is None else joblib.hash(self.rows)

    @property
    def X(self) -> Any:
        """The view's values, as the user's kind of table. A part is a new copy each time."""
        X = self.source.X if self.rows is None else rows_of(self.source.X, self.rows)
        return X if self.columns is None else columns_of(X, self.columns)

    @property
    def host_X(self) -> Any:
        return to_host(self.X)

    @cached_property
    def header(self) -> Any:
        """A table with the view's columns, and any rows."""
        if self.columns is None:
            return self.source.table
        return as_table(self.first_row)

    @property
    def zones(self) -> dict[int, Zones]:
        zones = self.source.zones
        if self.columns is None or not zones:
            return zones
        return {place: zones[j] for place, j in enumerate(self.columns.tolist()) if j in zones}

    @property
    def first_row(self) -> Any:
        assert self.columns is not None
        return columns_of(rows_of(self.source.like, np.arange(1)), self.columns)

    def date_codes(self, columns: list[int]) -> np.ndarray:
        """uint8 [part of each of these columns, row]."""
        in_source = columns if self.columns is None else self.columns[columns].tolist()
        rows = slice(None) if self.rows is None else self.rows
        found = (self.source.date_codes(column)[:, rows] for column in in_source)
        return np.concatenate([np.empty((0, self.n_rows), np.uint8), *found])

    def in_bins(self, backend: Backend, bins: Bins) -> BinnedTable:
        if self._latest and self._latest[0] == backend.name and self._latest[1].bins is bins:
            return self._latest[1]
        table = self.source.in_bins(backend, bins.with_digits, self.columns)
        if self.rows is not None:
            table = rows_of_table(backend, table, self.rows)
        table = with_statistics(backend, table, bins)
        self._latest = backend.name, table
        return table


def _within(outer: np.ndarray | None, inner: np.ndarray | None) -> np.ndarray | None:
    if inner is None:
        return outer
    return inner if outer is None else outer[inner]
