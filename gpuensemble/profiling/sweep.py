"""Kernel throughput as one size at a time varies, on generated data."""

from collections.abc import Iterator
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpuensemble.backends.choice import training_backend
from gpuensemble.data.dataset import Dataset
from gpuensemble.estimators import access
from gpuensemble.estimators._base import parameters
from gpuensemble.estimators.decision_tree import DecisionTreeClassifier
from gpuensemble.profiling.session import profile
from gpuensemble.training.adaboost.train import AdaBoostLane, train_adaboost
from gpuensemble.training.adaboost.tree_learners import TreeLearner, tree_learners
from gpuensemble.training.forest.train import ForestLane, train_bagged_trees
from gpuensemble.training.prediction import mean_prediction
from gpuensemble.training.sampling import member_seeds

#: Each stage's unit of work, and the kernels that may do it. With too many classes for boosting's
#: grower the forests' takes over, whose one CPU kernel does three stages.
STAGES = {
    "histogram": ("updates", {"build_histograms", "histogram_large", "grow_tree"}),
    "split": ("nodes", {"evaluate_splits", "find_splits", "split_nodes", "grow_tree"}),
    "partition": (
        "rows",
        {"partition_rows", "copy_rows_back", "grow_nodes", "partition_large", "grow_tree"},
    ),
    "weighted error": ("rows", {"weighted_errors"}),
    "predict": ("rows", {"add_predictions"}),
}
_PREDICTING_DEPTH, _PREDICTING_ROWS = 10, 5000  # of the trees that the rows are walked down
_BYTES_PER_CELL, _BYTES_PER_LANE_ROW = 8, 96


class Point(NamedTuple):
    """The size of one measured problem: its numbers of rows, features, classes and trees."""

    rows: int
    features: int
    classes: int
    trees: int


Axes = dict[str, list[int]]
_SHAPES = {"features": [8, 28, 100], "classes": [2, 5, 16]}
DEFAULT_AXES: dict[str, Axes] = {
    "cuda": {"rows": [10_000, 100_000, 1_000_000], **_SHAPES, "trees": [1, 4, 16, 64, 256]},
    "cpu": {"rows": [5_000, 50_000, 500_000], **_SHAPES, "trees": [1, 8, 64]},
    "simulator": {"rows": [200, 1000], "features": [4, 12], "classes": [2, 5], "trees": [1, 4]},
}


def points_along(axes: Axes) -> dict[str, list[Point]]:
    """The points to measure along each axis.

    While one size varies, the others keep their middle value, and classes their first.
    """
    middles = {name: values[(len(values) - 1) // 2] for name, values in axes.items()}
    base = Point(**middles | {"classes": axes["classes"][0]})
    return {name: [base._replace(**{name: n}) for n in values] for name, values in axes.items()}


def check_fits(device: str, point: Point) -> None:
    """Raise if the point's problem cannot be run on the device."""
    needed = point.rows * (_BYTES_PER_CELL * point.features + _BYTES_PER_LANE_ROW * point.trees)
    free = training_backend(device, None).free_bytes()
    if needed > free:
        raise MemoryError(
            f"{point.trees:,} trees on {point.rows:,} rows by {point.features:,} features need "
            f"about {needed:,} bytes, and {free:,} are free. Pass fewer --rows or --trees."
        )
    if point.classes > point.rows:
        raise ValueError(f"{point.classes:,} classes need more than {point.rows:,} rows.")


def _problem(point: Point) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((point.rows, point.features), np.float32)
    signal = X[:, :4].sum(axis=1) + rng.standard_normal(point.rows)
    return X, np.argsort(np.argsort(signal)) * point.classes // point.rows


def _profiles(device: str, point: Point, repeats: int) -> Iterator[dict[str, Any]]:
    """Profile a round of AdaBoost over a batch of stumps, and a forest's prediction."""
    tree = DecisionTreeClassifier(device=device, max_depth=_PREDICTING_DEPTH, max_features="sqrt")
    data = access.binned_for_training(tree, Dataset.given(*_problem(point)))
    backend, table, targets = data.backend, data.table, data.targets
    params_of = partial(parameters.tree_params, tree, "gini", "best", data)
    seeds, n_draws = member_seeds(0, 0, point.trees), min(point.rows, _PREDICTING_ROWS)
    lane = ForestLane(params_of(), seeds, bootstrap=True, max_samples=n_draws)
    forest = train_bagged_trees(backend, table, targets, [lane])[0].forest
    tree.set_params(max_depth=1, max_features=None)
    stumps = [AdaBoostLane(TreeLearner(params_of()), 1, 1.0, seed) for seed in seeds.tolist()]
    for _ in range(1 + repeats):  # the first may compile
        with profile() as report, closing(training_backend(device, None)) as backend:
            learners = partial(tree_learners, backend, table, targets)
            train_adaboost(backend, targets, stumps, learners)
            mean_prediction(forest, backend, table)
        yield report.to_dict()


def _stage(summary: dict[str, Any], unit: str, names: set[str]) -> dict[str, Any] | None:
    kernels = [kernel for kernel in summary["kernels"] if kernel["name"] in names]
    seconds = sum(kernel["seconds"] for kernel in kernels)
    if not (seconds and (work := max(kernel[unit] for kernel in kernels))):
        return None
    bandwidth = summary["devices"][kernels[0]["device"]]["copy_bytes_per_second"]
    return {
        "kernels": sorted(kernel["name"] for kernel in kernels),
        "unit": unit,
        "seconds": seconds,
        "throughput": work / seconds,
        "bandwidth_fraction": sum(kernel["bytes"] for kernel in kernels) / seconds / bandwidth,
    }


def measure(device: str, point: Point, repeats: int) -> Iterator[dict[str, Any]]:
    """Each stage's best of so many runs."""
    _, *summaries = _profiles(device, point, repeats)
    for stage, (unit, names) in STAGES.items():
        if runs := [run for summary in summaries if (run := _stage(summary, unit, names))]:
            yield {"stage": stage, **point._asdict(), **min(runs, key=lambda run: run["seconds"])}
