"""What a data file asks to be learnt: its features, its target and its task."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpuensemble.cli.cells import Cells
from gpuensemble.cli.files import Dialect, Rows, opened
from gpuensemble.cli.flags import Task
from gpuensemble.cli.terminal import say
from gpuensemble.core.extras import optional_module
from gpuensemble.core.table import Kind
from gpuensemble.core.text import listed

MOST_NUMBERED_CLASSES = 30


class Problem(NamedTuple):
    X: Any  # an Arrow table
    y: np.ndarray
    target: str
    task: Task
    categorical: list[str]  # columns of numbers that are categories

    @property
    def classifies(self) -> bool:
        return self.task == Task.classification

    @property
    def metric(self) -> str:
        return "accuracy" if self.classifies else "r2"

    def summary(self) -> dict[str, Any]:
        found = {"task": self.task.value, "target": self.target, "rows": len(self.y)}
        return found | {"features": self.X.column_names}


def read_problem(
    path: Path, dialect: Dialect, target: str, task: Task, drop: list[str], categorical: list[str]
) -> Problem:
    with opened(path, dialect) as rows:
        target = rows.column_named(target)
        left_out, categorical = ([*map(rows.column_named, own)] for own in (drop, categorical))
        table = optional_module("pyarrow", "cli").Table.from_batches(rows.batches, rows.schema)
    if len(table) == 0:
        raise ValueError(f"{path} has no rows.")
    task = Task.classification if target in categorical else task
    cells = Cells(dialect, ", or --categorical or --drop if the column holds no quantities")
    columns = {
        name: _feature(cells, rows, table[name], name, name in categorical)
        for name in table.column_names
        if name not in (target, *left_out)
    }
    if not columns:
        raise ValueError(f"{path} has no column to learn from, beside {target!r}.")
    X, y = table.from_pydict(columns), _target(dialect, rows, table[target], target, task)
    if n_missing := int(np.count_nonzero(is_missing := y.is_null(nan_is_null=True))):
        say(f"Leaving out {n_missing:,} rows that have no {target!r}.", stderr=True)
        X, y = (own.filter(~np.asarray(is_missing)) for own in (X, y))
    if names := [name for name in columns if name in categorical or cells.is_text(X[name])]:
        say(f"Categories: {listed(names, len(names))}.", stderr=True)
    numbered = [name for name in categorical if name in columns and not cells.is_text(X[name])]
    values, task = settled(np.asarray(y), target, task)
    return Problem(X, values, target, task, numbered)


def _feature(cells: Cells, rows: Rows, column: Any, name: str, is_category: bool) -> Any:
    if not rows.is_csv:
        if cells.is_text(column) and not is_category and cells.kind_of(column) == Kind.NUMBER:
            say(f"Warning: the file stores {name!r} as text, so it is no number.", stderr=True)
        return cells.as_stored(column)
    return (
        cells.labels(column)
        if is_category
        else cells.converted(column, name, cells.kind_of(column))
    )


def _target(dialect: Dialect, rows: Rows, column: Any, name: str, task: Task) -> Any:
    """Labels stay as they are written."""
    cells = Cells(dialect, ", or --task classification if the column holds labels")
    if not cells.is_text(column):
        return column.cast("float64") if "decimal" in str(column.type) else column
    if task == Task.regression:
        return cells.converted(column, name, Kind.NUMBER)
    if not rows.is_csv:
        return cells.as_stored(column).cast("large_string")
    if not cells.is_text(labels := cells.labels(column)):
        return labels
    distinct = labels.drop_null().unique().to_pylist()
    are_words = all(re.fullmatch(r"true|false|\d+", own, re.IGNORECASE) for own in distinct)
    if task == Task.classification or are_words or cells.kind_of(column) != Kind.NUMBER:
        return labels
    return cells.converted(column, name, Kind.NUMBER)


def settled(y: np.ndarray, name: str, task: Task) -> tuple[np.ndarray, Task]:
    """The target in the type for its task. The task is announced."""
    if len(y) < 2 or (n_distinct := len(set(y.tolist()))) < 2:
        raise ValueError(f"The column {name!r} has fewer than two different values.")
    is_numeric = y.dtype.kind in "iuf"
    is_whole = is_numeric and bool(np.isfinite(y).all() and (y % 1 == 0).all())
    has_few = n_distinct <= min(MOST_NUMBERED_CLASSES, max(2, len(y) // 2))
    found = f"{n_distinct:,} different {'whole ' * is_whole}{'numbers' if is_numeric else 'labels'}"
    if task == Task.auto:
        task = Task.regression if is_numeric and not (is_whole and has_few) else Task.classification
        if task == Task.classification and n_distinct > max(MOST_NUMBERED_CLASSES, len(y) // 2):
            raise ValueError(
                f"The column {name!r} has {found} in {len(y):,} rows, so it looks like a name for "
                "each row. Choose another --target, or insist with --task classification."
            )
        say(f"Task: {task}, since {name!r} holds {found}. --task changes that.", stderr=True)
    needs_integers = is_whole and y.dtype.kind == "f" and task == Task.classification
    return y.astype(np.int64) if needs_integers else y, task
