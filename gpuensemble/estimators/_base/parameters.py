"""What the tree parameters may be, and what they mean to the engine."""

import math
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from gpuensemble._sklearn import HasMethods, Hidden, Interval, RealNotInt, StrOptions
from gpuensemble.backends.choice import DEVICES, is_device
from gpuensemble.core.table import Bins, Kind
from gpuensemble.data.features import Features
from gpuensemble.data.targets import Targets
from gpuensemble.training.losses import Custom
from gpuensemble.training.training_set import TrainingSet
from gpuensemble.training.tree_params import TreeParams
from gpuensemble_kernels.common.records import ENTROPY, MISSING, POISSON, SQUARED

_CRITERIA = {
    "gini": SQUARED,
    "entropy": ENTROPY,
    "log_loss": ENTROPY,
    "squared_error": SQUARED,
    "friedman_mse": SQUARED,
    "poisson": POISSON,
}


def _at_least(lowest: int, kind: type = Integral) -> Interval:
    return Interval(kind, lowest, None, closed="left")


class _Device(StrOptions):
    def __init__(self) -> None:
        super().__init__({"auto", "cpu", "cuda"})

    def is_satisfied_by(self, val: Any) -> bool:
        return is_device(val)

    def __str__(self) -> str:
        return DEVICES


_SHARE = Interval(RealNotInt, 0.0, 1.0, closed="right")
COUNT_OR_SHARE = [_at_least(1), _SHARE]

ENGINE = {
    "device": [_Device()],
    "max_bins": [Interval(Integral, 2, MISSING, closed="both")],
    "n_jobs": [Integral, None],
    "categorical_features": ["array-like", StrOptions({"from_dtype"}), None],
    "random_state": ["random_state"],
}
GROWTH = {
    "max_depth": [_at_least(1), None],
    "min_samples_split": [_at_least(2), _SHARE],
    "min_samples_leaf": [_at_least(1), Interval(RealNotInt, 0.0, 1.0, closed="neither")],
    "min_weight_fraction_leaf": [Interval(Real, 0.0, 0.5, closed="both")],
    "max_features": [_at_least(1), _SHARE, StrOptions({"sqrt", "log2"}), None],
    "max_leaf_nodes": [_at_least(2), None],
    "min_impurity_decrease": [_at_least(0, Real)],
    "ccp_alpha": [_at_least(0, Real)],
    "monotonic_cst": ["array-like", None],
}
TREE = ENGINE | GROWTH | {"splitter": [StrOptions({"best", "random"})]}
ENSEMBLE = {
    "n_estimators": [_at_least(1)],
    "bootstrap": ["boolean"],
    "oob_score": ["boolean", callable],
    "verbose": ["verbose"],
    "warm_start": ["boolean"],
    "max_samples": [_at_least(1), Interval(RealNotInt, 0.0, None, closed="neither"), None],
}
CLASSIFICATION = {
    "criterion": [StrOptions({"gini", "entropy", "log_loss"})],
    "class_weight": [dict, list, StrOptions({"balanced"}), None],
}
VOTING = {
    "voting": [StrOptions({"soft", "hard"})],
    "class_weight": [dict, list, StrOptions({"balanced", "balanced_subsample"}), None],
}
REGRESSION = {
    "criterion": [StrOptions({"squared_error", "poisson"}), Hidden(StrOptions({"friedman_mse"}))],
}
FOREST_CLASSIFIER = ENGINE | GROWTH | ENSEMBLE | CLASSIFICATION | VOTING
FOREST_REGRESSOR = ENGINE | GROWTH | ENSEMBLE | REGRESSION
GRADIENT_BOOSTING = {
    "n_estimators": [_at_least(1)],
    "learning_rate": [_at_least(0, Real)],
    "subsample": [Interval(Real, 0.0, 1.0, closed="right")],
    "criterion": [
        StrOptions({"squared_error"}),
        Hidden(StrOptions({"deprecated", "friedman_mse"})),
    ],
    "init": [StrOptions({"zero"}), None],
    "verbose": ["verbose"],
    "warm_start": ["boolean"],
    "validation_fraction": [Interval(Real, 0.0, 1.0, closed="neither")],
    "n_iter_no_change": [_at_least(1), None],
    "tol": [_at_least(0, Real)],
    "scoring": [str, callable, None],
    "l1_regularization": [_at_least(0, Real)],
    "l2_regularization": [_at_least(0, Real)],
    "min_child_weight": [_at_least(0, Real)],
    "max_delta_step": [_at_least(0, Real), None],
    "monotonic_cst": ["array-like", dict, None],
    "interaction_cst": [list, tuple, StrOptions({"pairwise", "no_interactions"}), None],
    "max_features_per_tree": GROWTH["max_features"],
}
QUANTILES = [Interval(Real, 0.0, 1.0, closed="neither"), "array-like"]
POWER = [Interval(Real, 1.0, 2.0, closed="both")]
ADABOOST = ENGINE | {
    "estimator": [HasMethods(["fit", "predict"]), None],
    "n_estimators": [_at_least(1)],
    "learning_rate": [Interval(Real, 0, None, closed="neither")],
    "sampling": [StrOptions({"reweight", "resample"})],
    "verbose": ["verbose"],
}
BAGGING = {
    "estimator": [HasMethods(["fit", "predict"]), None],
    "max_samples": [_at_least(1), _SHARE, None],
    "max_features": COUNT_OR_SHARE,
    "bootstrap_features": ["boolean"],
}
COMPOSITION = {name: ENGINE[name] for name in ("device", "max_bins", "n_jobs")} | {
    "estimators": [list],
    "verbose": ["verbose"],
}


def losses(names: Iterable[str]) -> list[Any]:
    """What a booster's `loss` may be. A stored model has a name in place of its function."""
    return [StrOptions(set(names)), callable, Hidden(StrOptions({Custom.name}))]


def seed_of(random_state: Any) -> int:
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**32, dtype=np.uint32))


def count_drawn(max_features: Any, n_features: int) -> int:
    if max_features is None:
        return n_features
    if isinstance(max_features, str):
        return max(1, int({"sqrt": math.sqrt, "log2": math.log2}[max_features](n_features)))
    if isinstance(max_features, Integral):
        return min(int(max_features), n_features)
    return max(1, int(max_features * n_features))


def _directions(monotonic_cst: Any, features: Features, bins: Bins, targets: Targets) -> np.ndarray:
    n_features = features.shape[1]
    if monotonic_cst is None:
        return np.zeros(len(bins.kinds), np.int8)
    if isinstance(monotonic_cst, dict):
        if unknown := [name for name in monotonic_cst if name not in (features.names or ())]:
            raise ValueError(f"monotonic_cst lists {unknown[0]!r}, which is no column name of X.")
        monotonic_cst = [monotonic_cst.get(name, 0) for name in features.names or [""] * n_features]
    directions = np.asarray(monotonic_cst)
    if directions.shape != (n_features,):
        raise ValueError(
            f"monotonic_cst has shape {directions.shape}, but X has {n_features} features."
        )
    if not np.isin(directions, (-1, 0, 1)).all():
        raise ValueError(f"monotonic_cst may hold only -1, 0 and 1; got {np.unique(directions)}.")
    if targets.n_outputs > 1:
        raise ValueError("monotonic_cst is not supported with multiple outputs.")
    if targets.channels_per_output[0] > 2:
        raise ValueError("monotonic_cst is not supported with multiclass classification.")
    for column in bins.columns[np.isin(bins.kinds, (Kind.CATEGORY, Kind.STATISTIC))].tolist():
        if directions[column]:
            raise ValueError(
                f"monotonic_cst constrains {features.label(column)}, whose categories have no "
                "order. An ordered categorical type would give them one."
            )
    return directions[bins.columns].astype(np.int8)


def _check_orders_are_kept(directions: np.ndarray, data: TrainingSet) -> None:
    """Raise if a warm start breaks a constraint: earlier trees take a new level as missing."""
    bins = data.bins
    if data.extension is None:
        return
    for feature in np.flatnonzero((bins.kinds == Kind.ORDERED) & (directions != 0)).tolist():
        column = bins.columns[feature]
        now, before = bins.lookups[int(data.extension.latest[column])], bins.lookups[feature]
        now, before = now[now != MISSING], before[now != MISSING]
        before = before[np.lexsort((before, now))]
        if MISSING in before or (before[1:] < before[:-1]).any():
            raise ValueError(
                f"With warm_start=True, monotonic_cst cannot hold for {data.features.label(column)}"
                ", whose type has new levels or another order. List all levels in the first fit."
            )


def tree_params(
    estimator: Any,
    criterion: str,
    splitter: str,
    data: TrainingSet,
    subspaces: np.ndarray | None = None,
) -> TreeParams:
    """The engine's parameters for the estimator's trees. `subspaces` has each tree's columns."""
    if data.columns is not None:
        subspaces = data.columns[None] if subspaces is None else data.columns[subspaces]
    n_columns = data.bins.n_columns if subspaces is None else subspaces.shape[1]
    directions = _directions(estimator.monotonic_cst, data.features, data.bins, data.targets)
    _check_orders_are_kept(directions, data)
    return TreeParams(
        criterion=_CRITERIA[criterion],
        random_splits=splitter == "random",
        max_features=count_drawn(estimator.max_features, n_columns),
        subspaces=data.subspaces(subspaces),
        n_columns=n_columns,
        max_depth=estimator.max_depth,
        max_leaf_nodes=estimator.max_leaf_nodes,
        min_samples_split=estimator.min_samples_split,
        min_samples_leaf=estimator.min_samples_leaf,
        min_weight_fraction_leaf=estimator.min_weight_fraction_leaf,
        min_impurity_decrease=estimator.min_impurity_decrease,
        ccp_alpha=float(estimator.ccp_alpha),
        directions=directions,
    )
