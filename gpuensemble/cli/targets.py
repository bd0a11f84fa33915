"""Judging the task from a summary of the target, which can be made piece by piece."""

from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from gpuensemble.cli.flags import Task
from gpuensemble.cli.terminal import notify

_MOST_NUMBERED_CLASSES = 30
_MOST_COUNTED = 10_000


def _some_of(distinct: set[Any]) -> set[Any]:
    return set(islice(distinct, _MOST_COUNTED + 1))


class TargetSummary(NamedTuple):
    """What the choice of a task needs to know of the targets."""

    n_rows: int  # that have a target
    distinct: set[Any]  # the values, up to one more than are counted
    is_numeric: bool  # and not labels
    is_whole: bool  # all are whole numbers

    @classmethod
    def of(cls, y: np.ndarray) -> "TargetSummary":
        is_numeric = y.dtype.kind in "iuf"
        is_whole = is_numeric and bool(np.isfinite(y).all() and (y % 1 == 0).all())
        return cls(len(y), _some_of(set(y.tolist())), is_numeric, is_whole)

    @classmethod
    def merged(cls, summaries: list["TargetSummary"]) -> "TargetSummary":
        n_rows, distinct, is_numeric, is_whole = zip(*summaries, strict=True)
        return cls(sum(n_rows), _some_of(set().union(*distinct)), all(is_numeric), all(is_whole))

    def task(self, name: str, asked: Task) -> Task:
        """The task that was asked for, or else the one that the targets suggest, with a notice."""
        if (n_distinct := len(self.distinct)) < 2:
            raise ValueError(f"The column {name!r} has fewer than two different values.")
        if asked != Task.auto:
            return asked
        has_few = n_distinct <= min(_MOST_NUMBERED_CLASSES, max(2, self.n_rows // 2))
        classifies = not self.is_numeric or (self.is_whole and has_few)
        found = f"{'over ' * (n_distinct > _MOST_COUNTED)}{min(n_distinct, _MOST_COUNTED):,}"
        kind = "numbers" if self.is_numeric else "labels"
        found += f" different {'whole ' * self.is_whole}{kind}"
        most_labels = min(max(_MOST_NUMBERED_CLASSES, self.n_rows // 2), _MOST_COUNTED)
        if classifies and n_distinct > most_labels:
            raise ValueError(
                f"The column {name!r} has {found} in {self.n_rows:,} rows, so it looks like a name "
                "for each row. Choose another --target, or insist with --task classification."
            )
        task = Task.classification if classifies else Task.regression
        notify(f"Task: {task}, since {name!r} holds {found}. --task changes that.")
        return task

    def typed(self, y: np.ndarray, task: Task) -> np.ndarray:
        """The targets, as integers if they are whole numbers that name classes."""
        needs_integers = self.is_whole and y.dtype.kind == "f" and task == Task.classification
        return y.astype(np.int64) if needs_integers else y
