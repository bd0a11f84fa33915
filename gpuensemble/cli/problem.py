"""What a data file asks to be learnt: its features, its target and its task."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpuensemble.cli.amounts import plain_numbers
from gpuensemble.cli.files import OpenFile, opened
from gpuensemble.cli.flags import Dialect, Task, TrainingFlags
from gpuensemble.cli.libraries import arrow, compute, matching, summed_counts, value_counts
from gpuensemble.cli.parsing import ColumnParser, Notation, is_text
from gpuensemble.cli.spellings import WHOLE, composed, respelled, respellings
from gpuensemble.cli.targets import TargetSummary
from gpuensemble.cli.terminal import notify
from gpuensemble.core.table import Kind
from gpuensemble.core.text import listed
from gpuensemble.data.columns import from_array

#: Each row's "weight", "group" and "time", where the flags name such columns.
ByRole = dict[str, np.ndarray]

_ROWS_FOR_NOTICES = 1000


class Problem(NamedTuple):
    """A data set that is ready to train on. Of a folder that a cluster reads, X and y are lazy."""

    X: Any  # the features, as an Arrow table
    y: Any  # the targets
    target: str  # the name of their column
    task: Task  # never `auto`
    categorical: list[str]  # columns of numbers that are categories
    by_role: ByRole  # always in memory
    notation: Notation  # how the file wrote numbers and dates, which the saved model keeps

    @property
    def classifies(self) -> bool:
        return self.task == Task.classification

    @property
    def weights(self) -> np.ndarray | None:
        return self.by_role.get("weight")

    def summary(self) -> dict[str, Any]:
        found = {"task": self.task.value, "target": self.target, "rows": len(self.y)}
        return found | {"features": self.X.column_names}


class Request(NamedTuple):
    """A file to train on, and the flags that say how to read it."""

    path: Path  # of the file or folder
    dialect: Dialect  # how it is written
    target: str  # the column to predict, as the user spelled it
    flags: TrainingFlags  # what the other columns are for, and the task

    def opened(self) -> Any:
        flags = self.flags
        lists = flags.drop, flags.categorical, flags.numeric, flags.roles.values()
        wanted = [self.target, *(name for names in lists for name in names or ())]
        return opened(self.path, self.dialect, wanted, whole=True)


def _all(text: Any, pattern: str) -> bool:
    return compute.all(matching(text, pattern), min_count=0).as_py()


def _are_codes(text: Any) -> bool:
    """Whether numbers would lose digits: 007, 07 beside 7, or more than float64 has."""
    marked = text.filter(matching(text, r"0\d+|\d{16,}")).unique()
    if not len(marked) or compute.any(matching(text, r".*\d[.,]\d.*")).as_py():
        return False
    if not _all(marked, r"0\d|[1-8]\d{15}"):
        return True
    distinct = text.filter(matching(text, r"\d+")).unique()
    return len(plain_numbers(distinct).unique()) < len(distinct)


class ProblemReader:
    """Makes a `Problem` from a file's tables, converting one column at a time."""

    def __init__(self, request: Request, source: OpenFile) -> None:
        self.target, self._untyped = source.column_named(request.target), source.untyped
        flags = request.flags
        drop, self._categorical, self._numeric = (
            list(map(source.column_named, names or ()))
            for names in (flags.drop, flags.categorical, flags.numeric)
        )
        self.roles = {role: source.column_named(name) for role, name in flags.roles.items()}
        drop += [self.target, *(name for role, name in self.roles.items() if role != "time")]
        self.features = [name for name in source.names if name not in drop]
        if not self.features:
            raise ValueError(f"{source.path} has no column to learn from, beside {self.target!r}.")
        self.task = Task.classification if self.target in self._categorical else flags.task
        self._parser, self._keep_case = ColumnParser(source, {}), source.dialect.keep_case

    def _holds_numbers(self, text: Any) -> bool:
        return self._parser.kind_of(text) == Kind.NUMBER

    def with_targets(self, table: Any) -> Any:
        """The rows of the table that have a target."""
        if is_text(y := table[self.target]):
            is_untyped = self.target in self._untyped
            if self.task == Task.regression or (is_untyped and self._holds_numbers(y)):
                y = self._parser.trimmed(y)
            else:
                y = self._parser.trimmed(y, is_name=True) if is_untyped else self._parser.stored(y)
        is_there = compute.invert(y.is_null(nan_is_null=True))
        return table if compute.all(is_there).as_py() else table.filter(is_there)

    def column(self, table: Any, name: str, counts: Any = None) -> Any:
        """A column as a model takes it.

        Of a folder, the table has only the distinct values, and `counts` says how common each is.
        """
        if not is_text(column := table[name]):
            return column.cast("float64") if arrow.types.is_decimal(column.type) else column
        if (kind := self._kind(column, name)) == Kind.CATEGORY:
            return self._categories(column, name, counts)
        instead = "--task classification" if name == self.target else "--categorical or --drop"
        remedy = f", or {instead} if it holds no quantities"
        return self._parser.converted(table, name, kind, remedy)

    def _kind(self, column: Any, name: str) -> Kind:
        is_target = name == self.target
        task = self.task if is_target else Task.auto
        if name in (*self._numeric, self.roles.get("weight")) or task == Task.regression:
            return Kind.NUMBER
        is_declared = name in (*self._categorical, self.roles.get("group"))
        if is_declared or name not in self._untyped or task == Task.classification:
            return Kind.CATEGORY
        if (kind := self._parser.kind_of(column)) != Kind.NUMBER:
            return Kind.CATEGORY if is_target else kind
        is_plain = not is_target and plain_numbers(column[:100]) is not None
        text = column if is_plain else self._parser.trimmed(column)
        if is_target and _all(text, r"true|false|\d+") and not _all(text, WHOLE):
            return Kind.CATEGORY  # labels stay as they are written
        return Kind.CATEGORY if _are_codes(text) else Kind.NUMBER

    def _categories(self, column: Any, name: str, counts: Any) -> Any:
        """A column of categories, each in one spelling; integers, if a CSV file has only those."""
        if name not in self._untyped:
            text = self._parser.stored(column)
            if self._keep_case or arrow.types.is_dictionary(column.type):
                return text
        else:
            are_numbers = name in (*self._categorical, self.target) and self._holds_numbers(column)
            text = composed(self._parser.trimmed(column, is_name=not are_numbers))
        if counts is None:
            counts = value_counts(text)
        else:
            counts = summed_counts(arrow.table({"values": text, "counts": counts}))
        text = respelled(text, respellings(name, counts.drop_null(), self._keep_case))
        return text.cast("int64") if name in self._untyped and _all(text.unique(), WHOLE) else text

    def by_role(self, table: Any) -> ByRole:
        found = {}
        for role, name in self.roles.items():
            column = self.column(table, name)
            if n_missing := compute.sum(column.is_null(nan_is_null=True)).as_py():
                raise ValueError(f"The --{role} column {name!r} has {n_missing:,} missing values.")
            if role == "group":
                found[role] = np.unique(np.asarray(column), return_inverse=True)[1]
            elif is_text(column):
                example = column[0].as_py()
                raise ValueError(f"The --{role} column {name!r} holds text, such as {example!r}.")
            else:
                found[role] = from_array(np.asarray(column), name, False).values.astype(np.float64)
        return found

    def problem(self, X: Any, summary: TargetSummary, n_left_out: int, by_role: ByRole) -> Problem:
        """The problem without its targets. It also tells the user how the table was taken."""
        sample = X.take(np.arange(min(len(X), _ROWS_FOR_NOTICES)))
        text = [name for name in self.features if is_text(sample[name])]
        for name in {*text}.difference(self._untyped, self._categorical):
            if sample[name].null_count < len(sample) and self._holds_numbers(sample[name]):
                notify(f"Warning: the file stores {name!r} as text. --numeric reads it as numbers.")
        if n_left_out:
            notify(f"Leaving out {n_left_out:,} rows that have no {self.target!r}.")
        integers = {field.name for field in sample.schema if field.type == "int64"}
        numbered = {*self._categorical, *integers.intersection(self._untyped)}.difference(text)
        categorical = [name for name in self.features if name in numbered]
        if names := [name for name in self.features if name in (*numbered, *text)]:
            notify(f"Categories: {listed(names, len(names))}.")
        task, notation = summary.task(self.target, self.task), self._parser.notation
        return Problem(X, None, self.target, task, categorical, by_role, notation)


def read_problem(request: Request) -> Problem:
    with request.opened() as source:
        reader, tables = ProblemReader(request, source), list(source.tables)
    if not tables:
        raise ValueError(f"{request.path} has no rows.")
    table = reader.with_targets(whole := arrow.concat_tables(tables))
    if not len(table):
        raise ValueError(f"No row of {request.path} has a {reader.target!r}.")
    X = arrow.table({name: reader.column(table, name) for name in reader.features})
    summary = TargetSummary.of(y := np.asarray(reader.column(table, reader.target)))
    problem = reader.problem(X, summary, len(whole) - len(y), reader.by_role(table))
    return problem._replace(y=summary.typed(y, problem.task))
