"""What a data file asks to be learnt: its features, its target and its task."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpuensemble.cli.cells import Cells
from gpuensemble.cli.files import Dialect, Rows, is_parquet, opened
from gpuensemble.cli.flags import Task
from gpuensemble.cli.tally import Tally
from gpuensemble.cli.terminal import say
from gpuensemble.core.extras import optional_module
from gpuensemble.core.table import Kind
from gpuensemble.core.text import listed
from gpuensemble.data.columns import from_array


class Problem(NamedTuple):
    """Of a folder that a cluster reads, X and y are lazy."""

    X: Any  # an Arrow table
    y: Any
    target: str
    task: Task
    categorical: list[str]  # columns of numbers that are categories
    by_role: dict[str, np.ndarray]  # "weight", "group" and "time", always in memory

    @property
    def classifies(self) -> bool:
        return self.task == Task.classification

    @property
    def metric(self) -> str:
        return "accuracy" if self.classifies else "r2"

    def summary(self) -> dict[str, Any]:
        found = {"task": self.task.value, "target": self.target, "rows": len(self.y)}
        return found | {"features": self.X.column_names}


class Request(NamedTuple):
    """What the flags ask for."""

    path: Path
    dialect: Dialect
    target: str
    task: Task
    drop: list[str]
    categorical: list[str]
    roles: dict[str, str]  # "weight", "group" or "time", and its column

    def as_named_in(self, rows: Rows) -> "Request":
        target = rows.column_named(self.target)
        drop, categorical = (
            [*map(rows.column_named, own)] for own in (self.drop, self.categorical)
        )
        task = Task.classification if target in categorical else self.task
        roles = {role: rows.column_named(name) for role, name in self.roles.items()}
        drop += [name for role, name in roles.items() if role != "time"]
        return Request(self.path, self.dialect, target, task, drop, categorical, roles)

    def by_role(self, table: Any) -> dict[str, np.ndarray]:
        """For the rows that have a target."""
        found = {}
        for role, name in self.roles.items():
            column = self._feature(table[name], name).filter(self.targets(table)[1])
            if np.asarray(column.is_null(nan_is_null=True)).any():
                raise ValueError(f"The --{role} column {name!r} has missing values.")
            values = np.asarray(column)
            found[role] = (
                np.unique(values, return_inverse=True)[1]
                if role == "group"
                else from_array(values, name, False).values.astype(np.float64)
            )
        return found

    @property
    def cells(self) -> Cells:
        return Cells(self.dialect, ", or --categorical or --drop if the column holds no quantities")

    def features(self, table: Any) -> Any:
        names = [name for name in table.column_names if name not in (self.target, *self.drop)]
        if not names:
            raise ValueError(f"{self.path} has no column to learn from, beside {self.target!r}.")
        return table.from_pydict({name: self._feature(table[name], name) for name in names})

    def _feature(self, column: Any, name: str) -> Any:
        cells = self.cells
        if is_parquet(self.path):
            return cells.as_stored(column)
        if name in self.categorical:
            return cells.labels(column)
        return cells.converted(column, name, cells.kind_of(column))

    def targets(self, table: Any) -> tuple[np.ndarray, np.ndarray]:
        """Those that are there, and which rows have one."""
        y = self._target(table[self.target])
        is_there = ~np.asarray(y.is_null(nan_is_null=True), bool)
        return np.asarray(y.filter(is_there)), is_there

    def _target(self, column: Any) -> Any:
        """Labels stay as they are written."""
        cells = Cells(self.dialect, ", or --task classification if the column holds labels")
        if not cells.is_text(column):
            return column.cast("float64") if "decimal" in str(column.type) else column
        if self.task == Task.regression:
            return cells.converted(column, self.target, Kind.NUMBER)
        if is_parquet(self.path):
            return cells.as_stored(column).cast("large_string")
        if not cells.is_text(labels := cells.labels(column)):
            return labels
        distinct = labels.drop_null().unique().to_pylist()
        are_words = all(re.fullmatch(r"true|false|\d+", own, re.IGNORECASE) for own in distinct)
        if self.task == Task.classification or are_words or cells.kind_of(column) != Kind.NUMBER:
            return labels
        return cells.converted(column, self.target, Kind.NUMBER)

    def announce(self, X: Any, n_left_out: int) -> list[str]:
        """Says how the table was taken, and returns the columns of numbers that are categories."""
        cells = self.cells
        text = [name for name in X.column_names if cells.is_text(X[name])]
        for name in text * is_parquet(self.path):
            if name not in self.categorical and cells.kind_of(X[name]) == Kind.NUMBER:
                say(f"Warning: the file stores {name!r} as text, so it is no number.", stderr=True)
        if n_left_out:
            say(f"Leaving out {n_left_out:,} rows that have no {self.target!r}.", stderr=True)
        if names := [name for name in X.column_names if name in (*self.categorical, *text)]:
            say(f"Categories: {listed(names, len(names))}.", stderr=True)
        return [name for name in self.categorical if name in X.column_names and name not in text]


def read_problem(request: Request) -> Problem:
    with opened(request.path, request.dialect) as rows:
        request = request.as_named_in(rows)
        table = optional_module("pyarrow", "cli").Table.from_batches(rows.batches, rows.schema)
    if len(table) == 0:
        raise ValueError(f"{request.path} has no rows.")
    X, (y, is_there) = request.features(table), request.targets(table)
    X = X if is_there.all() else X.filter(is_there)
    numbered, tally = request.announce(X, len(table) - len(y)), Tally.of(y)
    task = tally.task(request.target, request.task)
    return Problem(X, tally.typed(y, task), request.target, task, numbered, request.by_role(table))
