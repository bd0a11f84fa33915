"""Judging the task from a summary of the target, which can be made piece by piece."""

from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from gpuensemble.cli.flags import Task
from gpuensemble.cli.terminal import say

_MOST_NUMBERED_CLASSES = 30
_MOST_COUNTED = 10_000


def _some_of(distinct: set[Any]) -> set[Any]:
    return set(islice(distinct, _MOST_COUNTED + 1))


class Tally(NamedTuple):
    n_rows: int
    distinct: set[Any]
    is_numeric: bool
    is_whole: bool

    @classmethod
    def of(cls, y: np.ndarray) -> "Tally":
        is_numeric = y.dtype.kind in "iuf"
        is_whole = is_numeric and bool(np.isfinite(y).all() and (y % 1 == 0).all())
        return cls(len(y), _some_of(set(y.tolist())), is_numeric, is_whole)

    @classmethod
    def merged(cls, tallies: list["Tally"]) -> "Tally":
        n_rows, distinct, is_numeric, is_whole = zip(*tallies, strict=True)
        return cls(sum(n_rows), _some_of(set().union(*distinct)), all(is_numeric), all(is_whole))

    def task(self, name: str, asked: Task) -> Task:
        """One that was not asked for is announced."""
        if (n_distinct := len(self.distinct)) < 2:
            raise ValueError(f"The column {name!r} has fewer than two different values.")
        if asked != Task.auto:
            return asked
        has_few = n_distinct <= min(_MOST_NUMBERED_CLASSES, max(2, self.n_rows // 2))
        classifies = not self.is_numeric or (self.is_whole and has_few)
        found = f"{'over ' * (n_distinct > _MOST_COUNTED)}{min(n_distinct, _MOST_COUNTED):,}"
        found += (
            f" different {'whole ' * self.is_whole}{'numbers' if self.is_numeric else 'labels'}"
        )
        most_labels = min(max(_MOST_NUMBERED_CLASSES, self.n_rows // 2), _MOST_COUNTED)
        if classifies and n_distinct > most_labels:
            raise ValueError(
                f"The column {name!r} has {found} in {self.n_rows:,} rows, so it looks like a name "
                "for each row. Choose another --target, or insist with --task classification."
            )
        task = Task.classification if classifies else Task.regression
        say(f"Task: {task}, since {name!r} holds {found}. --task changes that.", stderr=True)
        return task

    def typed(self, y: np.ndarray, task: Task) -> np.ndarray:
        needs_integers = self.is_whole and y.dtype.kind == "f" and task == Task.classification
        return y.astype(np.int64) if needs_integers else y
