"""The parameters of tree growth, and the fields of the kernels' tree records that they set."""

import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpuensemble_kernels.common.boosting.records import ROUND_TREE
from gpuensemble_kernels.common.keys import index_bits

_NO_LIMIT = 2**31 - 1
_BYTES_PER_LEAF = 100  # in a finished tree, and in a round's nodes


@dataclass(frozen=True, eq=False)
class TreeParams:
    """How a tree grows. Fields with scikit-learn's names mean what they do there.

    A fraction in place of a number of rows is a share of the lane's rows.
    """

    criterion: int  # one of the kernels' codes
    random_splits: bool
    max_features: int  # columns that a node draws at a time
    max_depth: int | None
    max_leaf_nodes: int | None
    min_samples_split: float
    min_samples_leaf: float
    min_weight_fraction_leaf: float
    min_impurity_decrease: float
    ccp_alpha: float
    directions: np.ndarray  # int8 [feature]: monotonic constraints, as -1, 0 or 1
    min_weight_fraction_split: float = 0.0  # the least share of the weight in a node that splits
    #: int32 [tree, place]: the features that each tree has, or one list for all. None is all.
    #: A shorter list is filled up with -1.
    subspaces: np.ndarray | None = None
    #: How many columns those features come from, which is what `max_features` counts.
    n_columns: int | None = None

    def tree_bytes(self, n_rows: int) -> int:
        """Roughly the most memory that a tree of so many rows takes."""
        deepest = min(self.max_depth or 31, 31)
        return _BYTES_PER_LEAF * min(n_rows // 2 + 1, 2**deepest, self.max_leaf_nodes or n_rows)

    def counting_copies(self, n_draws: int) -> "TreeParams":
        """The params for rows whose weights say how often each was drawn, and count as so many."""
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


def _row_limit(limit: float, n_rows: int) -> int:
    rows = int(limit) if isinstance(limit, numbers.Integral) else math.ceil(limit * n_rows)
    return min(rows, n_rows + 1)


def limit_fields(params: TreeParams, n_rows: int, most_distinct_rows: int) -> dict[str, Any]:
    """The fields of a tree's record that its params set."""
    min_leaf_rows = _row_limit(params.min_samples_leaf, n_rows)
    min_split_rows = max(_row_limit(params.min_samples_split, n_rows), 2 * min_leaf_rows)
    max_leaves = min(params.max_leaf_nodes or _NO_LIMIT, _NO_LIMIT)
    n_features = np.array([len(params.directions)])
    if params.subspaces is not None:
        n_features = np.count_nonzero(params.subspaces >= 0, axis=1)
    n_columns = params.n_columns or n_features
    return {
        "n_features": n_features,
        "feature_bits": list(map(index_bits, n_features.tolist())),
        "min_gain": params.min_impurity_decrease,
        "min_split_share": params.min_weight_fraction_split,
        "criterion": params.criterion,
        "random_splits": params.random_splits,
        "monotonic": bool(params.directions.any()),
        "max_features": (params.max_features * n_features + n_columns // 2) // n_columns,
        "max_depth": min(params.max_depth or _NO_LIMIT, max_leaves - 1),
        "max_leaves": max_leaves if max_leaves < most_distinct_rows else 0,
        "min_split_rows": min(min_split_rows, _NO_LIMIT),
        "min_leaf_rows": min_leaf_rows,
    }


def with_subspaces(
    all_trees: Sequence[np.ndarray], all_params: Sequence[TreeParams]
) -> tuple[np.ndarray, np.ndarray]:
    """Join the lanes' records, and the lists of features to which they then point."""
    lists, start = [np.empty(0, np.int32)], 0
    for trees, params in zip(all_trees, all_params, strict=True):
        trees["subspace"] = -1
        if params.subspaces is not None:
            trees["subspace"] = start + params.subspaces.shape[1] * np.arange(len(params.subspaces))
            lists.append(params.subspaces.ravel())
            start += params.subspaces.size
    return np.concatenate(all_trees), np.concatenate(lists, dtype=np.int32)


def round_trees(
    params: TreeParams, n_rows: int, seed: int, next_round: int, per_round: int, **fields: float
) -> np.ndarray:
    """The records of the trees that one lane grows in each round of boosting."""
    trees = np.zeros(per_round, ROUND_TREE)
    trees["seed"], trees["member_step"] = seed, per_round
    trees["member"] = next_round * per_round + np.arange(per_round)
    trees["leaf_fraction"], trees["max_step"] = params.min_weight_fraction_leaf, np.inf
    trees["weight_row"], trees["weight_unit"], trees["target_unit"] = -1, 1.0, 1.0
    trees["most_copies"], trees["mean_copies"], trees["constraints"] = 1, 1.0, -1
    for name, value in (limit_fields(params, n_rows, n_rows) | fields).items():
        trees[name] = value
    return trees
