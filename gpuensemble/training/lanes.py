"""A lane is one model in the making: its rows, its rules and its seeds."""

import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from gpuensemble.backends.protocol import Backend
from gpuensemble.core.arrays import scalar
from gpuensemble.core.caller import warn_caller
from gpuensemble.data.targets import Targets, rows_that_count
from gpuensemble.training.fixed_point import (
    FixedTargets,
    FixedWeights,
    fixed_copies,
    fixed_targets,
    fixed_weights,
)
from gpuensemble.training.sampling import MAX_DRAWS, Sampler, heavy_places, tree_keys
from gpuensemble.training.wide_ranges import has_wide_targets, has_wide_weights
from gpuensemble_kernels.common.boosting.records import ROUND_TREE
from gpuensemble_kernels.common.compile import Array
from gpuensemble_kernels.common.keys import index_bits
from gpuensemble_kernels.common.records import POISSON, TREE

_NO_LIMIT = 2**31 - 1


@dataclass(frozen=True, eq=False)
class TreeRules:
    """How a tree grows. A fraction in place of a number of rows is a share of the lane's."""

    criterion: int
    random_splits: bool
    max_features: int
    max_depth: int | None
    max_leaf_nodes: int | None
    min_samples_split: float
    min_samples_leaf: float
    min_weight_fraction_leaf: float
    min_impurity_decrease: float
    ccp_alpha: float
    directions: np.ndarray  # int8 [feature]
    min_weight_fraction_split: float = 0.0
    #: int32 [tree, place]: the features that each tree has, or one list for all. None is all.
    #: A shorter list is filled up with -1.
    subspaces: np.ndarray | None = None
    #: How many columns those features come from, which is what `max_features` counts.
    n_columns: int | None = None

    def counting_copies(self, n_draws: int) -> "TreeRules":
        """The rules for rows whose weights say how often each was drawn, and count as so many."""
        leaf_share, split_share = (
            (_row_limit(limit, n_draws) - 0.5) / n_draws
            for limit in (self.min_samples_leaf, self.min_samples_split)
        )
        return replace(
            self,
            min_samples_leaf=1,
            min_samples_split=2,
            min_weight_fraction_leaf=max(self.min_weight_fraction_leaf, leaf_share),
            min_weight_fraction_split=split_share,
        )


@dataclass(frozen=True, eq=False)
class Lane:
    rules: TreeRules
    seeds: np.ndarray  # one for each tree
    weights: Array | None = None  # float64 [row]; the lane's rows are those above zero
    bootstrap: bool = False
    max_samples: float | None = None
    balance_each_tree: bool = False
    distinct: bool = False  # its bootstrap draws no row twice; only for equal weights
    copies: Array | None = None  # int64 [row]: how many rows each stands for, all of its weight
    keeps_light_rows: bool = True  # so they are fitted however light; AdaBoost has no need


def count_draws(max_samples: float | None, n_rows: int, total_weight: float) -> int:
    if max_samples is None:
        return n_rows
    wanted = max_samples
    if not isinstance(max_samples, numbers.Integral):
        wanted = max(1.0, max_samples * total_weight)
        if wanted < max(10, n_rows ** (1 / 3)):
            warn_caller(
                f"max_samples={max_samples} of a total weight of {total_weight:g} gives "
                f"a low number ({int(wanted)}) of bootstrap samples. An integer sets it directly.",
            )
    if wanted > MAX_DRAWS:
        raise ValueError(f"max_samples asks for {wanted:,.0f} draws; the limit is {MAX_DRAWS:,}.")
    return int(wanted)


def sampler_of(
    backend: Backend,
    n_table_rows: int,
    rows: Array | None,
    weights: FixedWeights,
    n_draws: int,
    distinct: bool,
) -> Sampler:
    """`rows` are those that count."""
    xp, values = backend.xp, weights.values
    n_rows, cumulative = n_table_rows if rows is None else len(rows), xp.empty(0, np.int64)
    is_weighted = n_draws and not distinct
    if is_weighted and values is not None and scalar(values.max()) * n_rows != weights.total:
        cumulative = xp.cumsum(values if rows is None else values[rows])
    listed = xp.empty(0, np.int32) if rows is None else rows.astype(np.int32)
    heavy = heavy_places(cumulative, n_draws)
    return Sampler(n_table_rows, listed, cumulative, n_draws, distinct, heavy)


def _row_limit(limit: float, n_rows: int) -> int:
    rows = int(limit) if isinstance(limit, numbers.Integral) else math.ceil(limit * n_rows)
    return min(rows, n_rows + 1)


def _limits(rules: TreeRules, n_rows: int, most_distinct_rows: int) -> dict[str, Any]:
    """The fields of a tree's record that its rules set."""
    min_leaf_rows = _row_limit(rules.min_samples_leaf, n_rows)
    min_split_rows = max(_row_limit(rules.min_samples_split, n_rows), 2 * min_leaf_rows)
    max_leaves = min(rules.max_leaf_nodes or _NO_LIMIT, _NO_LIMIT)
    n_features = np.array([len(rules.directions)])
    if rules.subspaces is not None:
        n_features = np.count_nonzero(rules.subspaces >= 0, axis=1)
    n_columns = rules.n_columns or n_features
    return {
        "n_features": n_features,
        "feature_bits": list(map(index_bits, n_features.tolist())),
        "min_gain": rules.min_impurity_decrease,
        "min_split_share": rules.min_weight_fraction_split,
        "criterion": rules.criterion,
        "random_splits": rules.random_splits,
        "monotonic": bool(rules.directions.any()),
        "max_features": (rules.max_features * n_features + n_columns // 2) // n_columns,
        "max_depth": min(rules.max_depth or _NO_LIMIT, max_leaves - 1),
        "max_leaves": max_leaves if max_leaves < most_distinct_rows else 0,
        "min_split_rows": min(min_split_rows, _NO_LIMIT),
        "min_leaf_rows": min_leaf_rows,
    }


def with_subspaces(
    all_trees: Sequence[np.ndarray], all_rules: Sequence[TreeRules]
) -> tuple[np.ndarray, np.ndarray]:
    """Join the lanes' records, and the lists of features to which they then point."""
    lists, start = [np.empty(0, np.int32)], 0
    for trees, rules in zip(all_trees, all_rules, strict=True):
        trees["subspace"] = -1
        if rules.subspaces is not None:
            trees["subspace"] = start + rules.subspaces.shape[1] * np.arange(len(rules.subspaces))
            lists.append(rules.subspaces.ravel())
            start += rules.subspaces.size
    return np.concatenate(all_trees), np.concatenate(lists, dtype=np.int32)


def round_trees(
    rules: TreeRules, n_rows: int, seed: int, next_round: int, per_round: int, **fields: float
) -> np.ndarray:
    """The records of the trees that one lane grows in each round of boosting."""
    trees = np.zeros(per_round, ROUND_TREE)
    trees["seed"], trees["member_step"] = seed, per_round
    trees["member"] = next_round * per_round + np.arange(per_round)
    trees["leaf_fraction"], trees["max_step"] = rules.min_weight_fraction_leaf, np.inf
    trees["weight_row"], trees["weight_unit"], trees["target_unit"] = -1, 1.0, 1.0
    trees["most_copies"], trees["mean_copies"] = 1, 1.0
    for name, value in (_limits(rules, n_rows, n_rows) | fields).items():
        trees[name] = value
    return trees


class PreparedLane:
    """A lane's rows, weights and targets in the engine's integer form."""

    def __init__(self, backend: Backend, targets: Targets, lane: Lane) -> None:
        n_table_rows, rows = targets.values.shape[1], rows_that_count(lane.weights)
        self.lane, self.n_rows = lane, n_table_rows if rows is None else len(rows)
        if lane.copies is None:
            self.weights = fixed_weights(lane.weights, self.n_rows)
        else:
            self.weights = fixed_copies(lane.weights, lane.copies)
        n_draws = 0
        if lane.bootstrap:
            total_weight = self.weights.total * self.weights.unit
            n_draws = count_draws(lane.max_samples, self.n_rows, total_weight)
        self.sampler = sampler_of(backend, n_table_rows, rows, self.weights, n_draws, lane.distinct)
        if lane.bootstrap:  # rows are drawn in proportion to their weight, and then just counted
            self.weights = FixedWeights(None, 1.0, n_draws, True)
        may_be_wide = lane.keeps_light_rows and not self.weights.whole
        self.has_wide_weights = may_be_wide and has_wide_weights(lane.weights, self.n_rows)
        self.has_wide_targets = False
        self.targets: FixedTargets | None = None
        if targets.classes is None:
            is_poisson = lane.rules.criterion == POISSON
            if is_poisson:
                _check_poisson(targets.values if rows is None else targets.values[:, rows])
            self.targets = fixed_targets(targets.values, rows, self.weights, not is_poisson)
            n_terms = self.weights.total if self.weights.whole else self.n_rows
            self.has_wide_targets = has_wide_targets(targets.values, rows, not is_poisson, n_terms)

    @property
    def most_distinct_rows(self) -> int:
        return min(self.n_rows, self.sampler.n_draws or self.n_rows)

    def tree_records(self) -> np.ndarray:
        """The lane's trees, but for where their statistics lie."""
        trees = np.zeros(len(self.lane.seeds), TREE)
        fields = _limits(self.lane.rules, self.n_rows, self.most_distinct_rows) | {
            "key": tree_keys(self.lane.seeds),
            "total_weight": self.weights.total,
            "min_leaf_weight": self.min_leaf_weight(self.weights.total),
            "weight_unit": self.weights.unit,
            "target_unit": 1.0 if self.targets is None else self.targets.unit,
        }
        for name, value in fields.items():
            trees[name] = value
        return trees

    def min_leaf_weight(self, total_weight: int) -> int:
        fraction = Fraction(str(self.lane.rules.min_weight_fraction_leaf))  # 0.1 is a tenth
        return max(1, math.ceil(fraction * total_weight))


def _check_poisson(targets: Array) -> None:
    if scalar(targets.min()) < 0:
        raise ValueError("criterion='poisson' does not allow negative values in y.")
    if scalar(targets.max()) == 0:
        raise ValueError("criterion='poisson' needs some value in y to be positive.")
