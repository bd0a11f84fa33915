"""A model of several outputs or quantiles, as one model for each, and the reverse.

Each is a lane, which comes out as it would alone. So each has its own early stop.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gpuensemble.core.forest import Forest, joined
from gpuensemble.core.model import WeightedTrees
from gpuensemble_kernels.common.nodes import VALUE_LEAF


def trees_of_lane(model: WeightedTrees, lane: int, n_lanes: int) -> Any:
    if n_lanes == 1:
        return model
    return replace(model, forest=model.trees_of(lane), baseline=model.baseline[lane : lane + 1])


def one_of(model: Any, lane: int, n_lanes: int) -> Any:
    """A copy of an estimator that is being fitted, for just one output or quantile."""
    part = model._shallow_copy()
    if n_lanes == 1:
        return part
    if model._quantiles is not None:
        setattr(part, model._quantile_parameter, model._quantiles[lane])
    if "classes_" in vars(model):
        part.classes_, part.n_classes_ = model.classes_[lane], 2
    if "_model" in vars(model):
        part._model = trees_of_lane(model._model, lane, n_lanes)
    part.n_outputs_, part._quantiles = 1, None
    part._start = None if model._start is None else np.split(model._start, n_lanes)[lane]
    return part


def _zero_trees(n: int, like: Forest) -> Forest:
    """Trees of one leaf that add nothing."""
    return Forest(
        node_start=np.arange(n + 1),
        value_start=np.arange(n + 1),
        nodes=np.tile(np.array([VALUE_LEAF, 0], np.uint32), (n, 1)),
        gain=np.zeros(n),
        leaf_weight=np.ones(n),
        leaf_rows=np.zeros(n, np.int32),
        values=np.zeros((n, 1)),
        ranks=np.zeros((n, *like.ranks.shape[1:]), np.uint8),
    )


def joined_trees(models: Sequence[WeightedTrees]) -> WeightedTrees:
    """The lanes' trees as one model. Those that stopped before the last get trees of zero."""
    rates = max((model.tree_weights for model in models), key=len)
    padded = (
        forest
        for model in models
        for forest in (model.forest, _zero_trees(len(rates) - model.n_rounds, model.forest))
    )
    baseline = np.concatenate([model.baseline for model in models])
    return WeightedTrees(
        joined(padded, len(rates) * len(models)), tree_weights=rates, baseline=baseline
    )


def mean_scores(all_scores: Sequence[dict[str, Any]], n_kept: Sequence[int]) -> dict[str, Any]:
    """The means of the lanes' scores. A lane that stopped early stays at its best round."""
    means, most = {}, max(n_kept)
    for name in all_scores[0]:
        curves = [scores[name] for scores in all_scores]
        if name not in ("first_scores", "oob_score_"):
            curves = [
                each if n == most else each[:n] for each, n in zip(curves, n_kept, strict=True)
            ]
            mode: Any = "constant" if name == "oob_improvement_" else "edge"
            length = max(map(len, curves))
            curves = [np.pad(curve, (0, length - len(curve)), mode) for curve in curves]
        means[name] = sum(curves) / len(curves)
    return means
