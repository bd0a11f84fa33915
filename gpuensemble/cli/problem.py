"""What a data file asks to be learnt: its features, its target and its task."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpuensemble.cli.amounts import plain_numbers
from gpuensemble.cli.cells import Cells, Notation, is_text
from gpuensemble.cli.files import Rows, opened
from gpuensemble.cli.flags import Dialect, Task
from gpuensemble.cli.libraries import arrow, compute, matching
from gpuensemble.cli.names import WHOLE, composed, respelled, respellings
from gpuensemble.cli.tally import Tally
from gpuensemble.cli.terminal import say
from gpuensemble.core.table import Kind
from gpuensemble.core.text import listed
from gpuensemble.data.columns import from_array

_ROWS_FOR_NOTICES = 1000


class Problem(NamedTuple):
    """Of a folder that a cluster reads, X and y are lazy."""

    X: Any  # an Arrow table
    y: Any
    target: str
    task: Task
    categorical: list[str]  # columns of numbers that are categories
    by_role: dict[str, np.ndarray]  # "weight", "group" and "time", always in memory
    notation: Notation

    @property
    def classifies(self) -> bool:
        return self.task == Task.classification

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
    numeric: Sequence[str] = ()

    def opened(self) -> Any:
        wanted = self.target, *self.drop, *self.categorical, *self.numeric, *self.roles.values()
        return opened(self.path, self.dialect, wanted, whole=True)


def _all(text: Any, pattern: str) -> bool:
    return compute.all(matching(text, pattern), min_count=0).as_py()


def _are_codes(text: Any) -> bool:
    """Digits that a number would not keep: 007, 07 beside 7, or more than float64 has."""
    marked = text.filter(matching(text, r"0\d+|\d{16,}")).unique()
    if not len(marked) or compute.any(matching(text, r".*\d[.,]\d.*")).as_py():
        return False
    if not _all(marked, r"0\d|[1-8]\d{15}"):
        return True
    distinct = text.filter(matching(text, r"\d+")).unique()
    return len(plain_numbers(distinct).unique()) < len(distinct)


class Reading:
    """A request, with a file's own names for the columns. It converts one column at a time."""

    def __init__(self, request: Request, rows: Rows) -> None:
        self.target, self._written = rows.column_named(request.target), rows.written
        drop = list(map(rows.column_named, request.drop))
        self._categorical = list(map(rows.column_named, request.categorical))
        self._numeric = list(map(rows.column_named, request.numeric))
        self.roles = {role: rows.column_named(name) for role, name in request.roles.items()}
        drop += [self.target, *(name for role, name in self.roles.items() if role != "time")]
        self.features = [name for name in rows.names if name not in drop]
        if not self.features:
            raise ValueError(f"{rows.path} has no column to learn from, beside {self.target!r}.")
        self.task = Task.classification if self.target in self._categorical else request.task
        self._cells, self._keep_case = Cells(rows, {}), rows.dialect.keep_case

    def with_targets(self, table: Any) -> Any:
        """Only the rows that have one."""
        if is_text(y := table[self.target]):
            is_written = self.target in self._written
            if self.task == Task.regression or (
                is_written and self._cells.kind_of(y) == Kind.NUMBER
            ):
                y = self._cells.trimmed(y)
            else:
                y = self._cells.trimmed(y, is_name=True) if is_written else self._cells.stored(y)
        is_there = compute.invert(y.is_null(nan_is_null=True))
        return table if compute.all(is_there).as_py() else table.filter(is_there)

    def column(self, table: Any, name: str, counts: Any = None) -> Any:
        """As a model takes it. Of a folder, the table has the distinct values, with `counts`."""
        if not is_text(column := table[name]):
            return column.cast("float64") if arrow.types.is_decimal(column.type) else column
        if (kind := self._kind(column, name)) == Kind.CATEGORY:
            return self._names(column, name, counts)
        instead = "--task classification" if name == self.target else "--categorical or --drop"
        return self._cells.converted(table, name, kind, f", or {instead} if it holds no quantities")

    def _kind(self, column: Any, name: str) -> Kind:
        is_target = name == self.target
        if name in (*self._numeric, self.roles.get("weight")) or (
            is_target and self.task == Task.regression
        ):
            return Kind.NUMBER
        is_named = (
            name in (*self._categorical, self.roles.get("group")) or name not in self._written
        )
        if is_named or (is_target and self.task == Task.classification):
            return Kind.CATEGORY
        if (kind := self._cells.kind_of(column)) != Kind.NUMBER:
            return Kind.CATEGORY if is_target else kind
        is_plain = not is_target and plain_numbers(column[:100]) is not None
        text = column if is_plain else self._cells.trimmed(column)
        if is_target and _all(text, r"true|false|\d+") and not _all(text, WHOLE):
            return Kind.CATEGORY  # labels stay as they are written
        return Kind.CATEGORY if _are_codes(text) else Kind.NUMBER

    def _names(self, column: Any, name: str, counts: Any) -> Any:
        """Integers, if that is how a CSV file has them all."""
        cells = self._cells
        if name not in self._written:
            text = cells.stored(column)
            if self._keep_case or arrow.types.is_dictionary(column.type):
                return text
        else:
            are_numbers = (
                name in (*self._categorical, self.target) and cells.kind_of(column) == Kind.NUMBER
            )
            text = composed(cells.trimmed(column, is_name=not are_numbers))
        if counts is None:
            tally = arrow.Table.from_struct_array(text.drop_null().value_counts())
        else:
            tally = arrow.table({"values": text, "counts": counts}).drop_null().group_by("values")
            tally = tally.aggregate([("counts", "sum")]).rename_columns({"counts_sum": "counts"})
        text = respelled(text, respellings(name, tally, self._keep_case))
        return text.cast("int64") if name in self._written and _all(text.unique(), WHOLE) else text

    def by_role(self, table: Any) -> dict[str, np.ndarray]:
        found = {}
        for role, name in self.roles.items():
            column = self.column(table, name)
            if n_missing := compute.sum(column.is_null(nan_is_null=True)).as_py():
                raise ValueError(f"The --{role} column {name!r} has {n_missing:,} missing values.")
            if role == "group":
                found[role] = np.unique(np.asarray(column), return_inverse=True)[1]
            elif is_text(column):
                raise ValueError(
                    f"The --{role} column {name!r} holds text, such as {column[0].as_py()!r}."
                )
            else:
                found[role] = from_array(np.asarray(column), name, False).values.astype(np.float64)
        return found

    def problem(
        self, X: Any, y: Any, tally: Tally, n_left_out: int, by_role: dict[str, np.ndarray]
    ) -> Problem:
        """Also says how the table was taken."""
        sample = X.take(np.arange(min(len(X), _ROWS_FOR_NOTICES)))
        text = [name for name in self.features if is_text(sample[name])]
        for name in {*text}.difference(self._written, self._categorical):
            if (
                sample[name].null_count < len(sample)
                and self._cells.kind_of(sample[name]) == Kind.NUMBER
            ):
                say(
                    f"Warning: the file stores {name!r} as text. --numeric reads it as numbers.",
                    stderr=True,
                )
        if n_left_out:
            say(f"Leaving out {n_left_out:,} rows that have no {self.target!r}.", stderr=True)
        codes = [
            name for name in self.features if name in self._written and sample[name].type == "int64"
        ]
        numbered = {*self._categorical, *codes}.difference(text)
        categorical = [name for name in self.features if name in numbered]
        if names := [name for name in self.features if name in (*numbered, *text)]:
            say(f"Categories: {listed(names, len(names))}.", stderr=True)
        task, notation = tally.task(self.target, self.task), self._cells.notation
        return Problem(X, y, self.target, task, categorical, by_role, notation)


def read_problem(request: Request) -> Problem:
    with request.opened() as rows:
        reading, tables = Reading(request, rows), list(rows.tables)
    if not tables:
        raise ValueError(f"{request.path} has no rows.")
    table = reading.with_targets(whole := arrow.concat_tables(tables))
    if not len(table):
        raise ValueError(f"No row of {request.path} has a {reading.target!r}.")
    X = arrow.table({name: reading.column(table, name) for name in reading.features})
    tally = Tally.of(y := np.asarray(reading.column(table, reading.target)))
    problem = reading.problem(X, y, tally, len(whole) - len(y), reading.by_role(table))
    return problem._replace(y=tally.typed(y, problem.task))
