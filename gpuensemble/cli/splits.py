"""Dividing a problem's rows: at random, by `--group`, by `--time`, or by both."""

import math
from typing import Any

import numpy as np
from sklearn.model_selection import (
    GroupKFold,
    GroupShuffleSplit,
    StratifiedGroupKFold,
    TimeSeriesSplit,
)

from gpuensemble.cli.families import shuffled_folds
from gpuensemble.cli.problem import Problem
from gpuensemble.cli.terminal import notify
from gpuensemble.model_selection import holdout_split
from gpuensemble.training.auto.portfolio import EFFORTS

#: The rows to train on, and those to score on.
Split = tuple[np.ndarray, np.ndarray]

N_FOLDS = 5
_MOST_STRATIFIED_GROUPS = 10_000  # scikit-learn places them one by one


def is_random(problem: Problem) -> bool:
    return problem.by_role.keys().isdisjoint({"group", "time"})


def check_roles(problem: Problem) -> None:
    weights = problem.by_role.get("weight", np.ones(1))
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError("The --weight column has negative or infinite values.")
    if problem.by_role.keys() >= {"group", "time"}:
        notify("Later rows are scored only if their group has no row in training.")


def part_of(problem: Problem, rows: np.ndarray) -> Problem:
    by_role = {role: values[rows] for role, values in problem.by_role.items()}
    return problem._replace(X=problem.X.take(rows), y=problem.y[rows], by_role=by_role)


def _distinct(problem: Problem, role: str, least: int) -> np.ndarray:
    if len(distinct := np.unique(problem.by_role[role])) < least:
        raise ValueError(
            f"The split needs {least} different values of --{role}, but its rows have only "
            f"{len(distinct)}."
        )
    return distinct


def _by_time(problem: Problem, spans: list[tuple[float, float]]) -> list[Split]:
    """A split for each span of time, which tests on its rows of groups that are new by then."""
    times, groups, splits = problem.by_role["time"], problem.by_role.get("group"), []
    for first, last in spans:
        train, is_test = np.flatnonzero(times < first), (first <= times) & (times <= last)
        if groups is not None:
            is_test &= ~np.isin(groups, groups[train])
        if is_test.any():
            splits.append((train, np.flatnonzero(is_test)))
    if not splits:
        raise ValueError(
            "Every --group of the later rows also has earlier ones, so no row is left to score on. "
            "Pass only one of --group and --time."
        )
    return splits


def held_out(problem: Problem, share: float, seed: int) -> Split:
    """One split, with about this share of the rows to score on."""
    if "time" in problem.by_role:
        distinct, times = _distinct(problem, "time", 2), np.sort(problem.by_role["time"])
        n_later = len(times) - np.searchsorted(times, distinct[1:])
        first = distinct[1 + np.abs(n_later - share * len(times)).argmin()]
        return _by_time(problem, [(first, np.inf)])[0]
    if "group" in problem.by_role:
        n_groups, groups = len(_distinct(problem, "group", 2)), problem.by_role["group"]
        n_test = min(math.ceil(round(share * n_groups, 6)), n_groups - 1)
        splitter = GroupShuffleSplit(1, test_size=n_test, random_state=seed)
        return next(splitter.split(groups, groups=groups))
    return holdout_split(np.arange(len(problem.y)), problem.y, share, random_state=seed)[:2]


def folds_of(problem: Problem, n_folds: int, seed: int) -> list[Split]:
    """The splits for cross-validation."""
    if "time" in problem.by_role:
        times = _distinct(problem, "time", n_folds + 1)
        tests = (times[test] for _, test in TimeSeriesSplit(n_folds).split(times))
        return _by_time(problem, [(test[0], test[-1]) for test in tests])
    splitter = shuffled_folds(n_folds, problem.classifies, seed)
    if "group" in problem.by_role:
        has_few = len(_distinct(problem, "group", n_folds)) <= _MOST_STRATIFIED_GROUPS
        kind = StratifiedGroupKFold if problem.classifies and has_few else GroupKFold
        splitter = kind(n_folds, shuffle=True, random_state=seed)
    try:
        folds = list(splitter.split(problem.y, problem.y, problem.by_role.get("group")))
    except ValueError as error:
        raise ValueError(f"There are too few rows for --folds: {error}") from None
    return [(train, test) for train, test in folds if len(test)]


def up_to_folds(problem: Problem, n_folds: int, seed: int) -> list[Split]:
    """`folds_of`, with fewer folds if the problem has too few times, groups or rows."""
    if is_random(problem):
        most = np.unique_counts(problem.y).counts.max() if problem.classifies else len(problem.y)
    else:
        role = "time" if "time" in problem.by_role else "group"
        most = len(np.unique(problem.by_role[role])) - (role == "time")
    return folds_of(problem, max(2, min(n_folds, int(most))), seed)


def inner_folds(model: Any, problem: Problem, seed: int) -> dict[str, Any]:
    """The parameters with which a model's inner folds respect groups and times too."""
    if is_random(problem) or "cv" not in vars(model):
        return {}
    usual = EFFORTS[model.effort].n_folds if "effort" in vars(model) else N_FOLDS
    if not isinstance(n_folds := getattr(model.cv, "n_splits", model.cv or usual), int):
        raise ValueError("With --group or --time, cv must be a number of folds.")
    return {"cv": up_to_folds(problem, n_folds, seed)}
