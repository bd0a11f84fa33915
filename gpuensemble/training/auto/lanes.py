"""From a member of the portfolio and a fold to the lane that trains it."""

import math
import zlib
from dataclasses import replace
from typing import Any

import numpy as np

from gpuensemble.core.model import NO_TREES, WeightedTrees
from gpuensemble.data.targets import Targets
from gpuensemble.training.auto.features import FoldSet
from gpuensemble.training.auto.folds import Fold
from gpuensemble.training.auto.portfolio import Boosting, Member
from gpuensemble.training.boosting.rounds import BoostingParams
from gpuensemble.training.boosting.train import BoostingLane
from gpuensemble.training.forest.train import ForestLane
from gpuensemble.training.losses import Loss, loss_named
from gpuensemble.training.sampling import member_seeds
from gpuensemble.training.tree_params import TreeParams
from gpuensemble_kernels.common.records import SQUARED

_MOST_DRAWN = 5  # features for a node, in square roots of their number
_TOLERANCE = 1e-5  # of the loss of the best constant


def loss_of(member: Boosting, targets: Targets) -> Loss:
    if targets.classes is None:
        return loss_named("poisson" if member.has_log_link else "squared_error", 0.0, 1)
    loss: Any = loss_named("log_loss", 0.0, len(targets.classes[0]))
    loss.least_classes = 1  # a fold may hold out the only row of the other
    return loss


def _tree_params(member: Member, fold_set: FoldSet, n_shared: int) -> TreeParams:
    n_features, n_used = len(fold_set.data.bins.kinds), n_shared + len(fold_set.statistics)
    is_padded = 0 < n_used < n_features
    n_drawn = min(member.max_features * n_used, _MOST_DRAWN * math.sqrt(n_used))
    return TreeParams(
        criterion=SQUARED,
        random_splits=member.random_splits,
        max_features=max(1, math.ceil(n_drawn)),
        max_depth=member.max_depth,
        max_leaf_nodes=None,
        min_samples_split=2,
        min_samples_leaf=member.min_samples_leaf,
        min_weight_fraction_leaf=0.0,
        min_impurity_decrease=0.0,
        ccp_alpha=0.0,
        directions=np.zeros(n_features, np.int8),
        subspaces=np.arange(n_used, dtype=np.int32)[None] if is_padded else None,
    )


def lane_of(
    member: Member, fold: Fold, fold_set: FoldSet, n_shared: int, seed: int
) -> BoostingLane | ForestLane:
    """The lane of one member on one fold, whose first `n_shared` features all folds have."""
    data, trees = fold_set.data, _tree_params(member, fold_set, n_shared)
    seed, weights = zlib.crc32(f"{member.name} {fold.number}".encode(), seed), fold.weights
    on_device = data.backend.asarray(weights)
    if not isinstance(member, Boosting):
        return ForestLane(trees, member_seeds(seed, 0, member.n_estimators), on_device)
    loss = loss_of(member, data.targets)
    constant = loss.best_constant(data.targets, on_device)
    params = BoostingParams(
        trees, loss, seed, member.learning_rate, member.subsample, l2=member.l2_regularization
    )
    if data.targets.classes is not None:  # a class that the fold lacks counts as half a row
        constant = np.maximum(constant, 0.5 / math.fsum([1.0, *weights.tolist()]))
        params = replace(params, max_step=4.0)
    elif member.has_log_link:  # whose Hessians are as large as the targets
        params = replace(params, l2=params.l2 * float(constant[0]), max_step=1.0)
    start = WeightedTrees(NO_TREES, baseline=loss.baseline(constant))
    lane = BoostingLane(params, start, member.n_estimators, on_device)
    if fold.held_out is None:
        return lane
    held_out = data.backend.asarray(fold.held_out)
    return replace(lane, held_out=held_out, patience=member.patience, tolerance=_TOLERANCE)
