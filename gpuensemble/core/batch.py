"""Trees to be grown together."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpuensemble_kernels.common.compile import Array
from gpuensemble_kernels.common.records import RowTargets


class TreeSize(NamedTuple):
    """Bounds on every tree of a job, from which a back end sizes its batches and memory."""

    n_rows: int  # distinct rows
    n_channels: int
    max_features: int
    max_depth: int
    min_leaf_rows: int
    counts_rows: bool  # some tree limits the rows of a leaf
    narrow: bool  # every histogram sum fits in int32
    per_tree_weights: bool  # each tree brings a row of weights

    @property
    def n_leaves(self) -> int:
        return max(1, min(self.n_rows // self.min_leaf_rows, 2 ** min(self.max_depth, 31)))


@dataclass(frozen=True, eq=False)
class TreeBatch:
    """Independent trees to grow from one table, with the rows that each has drawn."""

    trees: np.ndarray  # TREE records, on the host
    counts: Array  # int32 [tree, row]: how often each tree has each row
    statistics: RowTargets  # the rows' labels, targets and weights, in fixed point
    size: TreeSize


@dataclass(frozen=True, eq=False)
class RoundBatch:
    """Trees that are grown again and again, each time from new pairs of integers for the rows."""

    trees: np.ndarray  # ROUND_TREE records, on the host
    n_classes: int  # 0 if the pairs are Hessians and gradients
    directions: np.ndarray  # int8 [lane, feature]
    subspaces: np.ndarray  # int32: lists of features, end to end
    weights: Array  # int64 [weight row, row], if a limit needs them and Hessians are not weights
    limits_weights: bool
    most_rounds: int  # between two looks at the results
