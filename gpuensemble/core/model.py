"""A fitted model of trees, as prediction, export and storage read it."""

from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from gpuensemble.core.forest import Forest
from gpuensemble.core.table import BinnedTable, Bins
from gpuensemble_kernels.common.compile import Array
from gpuensemble_kernels.common.nodes import FEATURE_SHIFT, TEST


class Link(NamedTuple):
    """How raw predictions become means or probabilities: inverse(scale * raw)."""

    #: By Treelite's names. "sigmoid" gives the probability of the second of two classes,
    #: for each raw prediction.
    inverse: Literal["identity", "exponential", "sigmoid", "softmax"]
    scale: float = 1.0  # only for the links of classifiers
    #: If the results are quantiles, each one's rank. A row's are sorted so, and never cross.
    ranks: tuple[int, ...] = ()


IDENTITY, LOG, LOGIT = Link("identity"), Link("exponential"), Link("sigmoid")
#: The trees of a model before its first round.
NO_TREES = Forest(*np.zeros((2, 1), np.int64), *np.empty((6, 0, 2)))


def logit_link(n_classes: int, scale: float = 1.0) -> Link:
    return Link("sigmoid" if n_classes == 2 else "softmax", scale)


def adaboost_decisions(n_classes: int) -> np.ndarray:
    """[class, decision]: what a unanimous vote for each class gives."""
    if n_classes == 2:
        return np.array([[-2.0], [2.0]])
    return (n_classes * np.eye(n_classes) - 1) / max(n_classes - 1, 1)


@dataclass(frozen=True, eq=False)
class WeightedTrees:
    """Trees with their weights and baseline: the part of a model that boosting adds to.

    In gradient boosting, raw prediction k is baseline[k] plus each round's weight times its k-th
    tree. `forest` holds all rounds of the first raw prediction, then those of the next.
    """

    forest: Forest
    _: KW_ONLY
    #: float64 [round]: learning rates, or AdaBoost's votes. Empty if the trees are averaged.
    tree_weights: np.ndarray = field(default_factory=lambda: np.empty(0))
    #: float64 [raw prediction]. Empty except in gradient boosting.
    baseline: np.ndarray = field(default_factory=lambda: np.empty(0))

    @property
    def n_rounds(self) -> int:
        return len(self.tree_weights)

    def trees_of(self, raw: int) -> Forest:
        """The trees that add to one raw prediction."""
        return self.forest.part(raw * self.n_rounds, (raw + 1) * self.n_rounds)

    def scaled(self) -> list[Forest]:
        """For each raw prediction, its trees with their weights multiplied in."""
        if "scaled" not in self.forest.derived and self.forest:
            weights = self.tree_weights[:, None]
            self.forest.derived["scaled"] = [
                replace(part, values=part.values * weights.repeat(np.diff(part.value_start), 0))
                for part in map(self.trees_of, range(len(self.baseline)))
            ]
        return self.forest.derived.get("scaled", [])

    def initial_predictions(self, backend: Any, table: BinnedTable) -> Array:
        """float64 [raw prediction, row], before any tree."""
        if backend.xp is np:
            return self.baseline[:, None].repeat(table.n_rows, axis=1)
        raw = backend.xp.empty((len(self.baseline), table.n_rows))
        for by_row, start in zip(raw, self.baseline.tolist(), strict=True):
            by_row.fill(start)  # which needs no upload
        return raw

    def raw_predictions(self, backend: Any, table: BinnedTable) -> Array:
        """float64 [raw prediction, row], added up in the order of training."""
        return self.add_to(self.initial_predictions(backend, table), backend, table)

    def add_to(self, raw: Array, backend: Any, table: BinnedTable) -> Array:
        for by_row, trees in zip(raw, self.scaled(), strict=False):
            backend.add_predictions(table, trees, by_row.reshape(-1, 1))
        return raw


@dataclass(frozen=True, eq=False)
class FittedTrees(WeightedTrees):
    """All that is needed to predict with a tree, a forest or a boosted model."""

    bins: Bins  # from a table's values to the codes that the trees test
    max_features: int  # how many features a node drew at a time
    #: For each fit that added bagged trees: the `Sampler` of their rows, and their seeds.
    draws: list[tuple[Any, np.ndarray]] = field(default_factory=list)
    #: uint8 [training row] for each statistic, from the other folds; out-of-bag scores need them.
    training_codes: dict[int, np.ndarray] = field(default_factory=dict)
    #: How trees combine: forests, gradient boosting, and AdaBoost's classifier and regressor.
    combination: Literal["mean", "sum", "vote", "median"] = "mean"
    link: Link = IDENTITY  # applied to the combined trees
    needs_offset: bool = False  # whether each row's offset must be added before the link

    @property
    def n_raw(self) -> int:
        """The number of predictions before the link."""
        if self.combination == "vote":
            return adaboost_decisions(self.forest.n_channels).shape[1]
        return len(self.baseline) or self.forest.n_channels

    @property
    def tested_columns(self) -> np.ndarray:
        """A mask that holds every column that a tree tests."""
        if "tested" not in self.forest.derived:
            features = self.forest.nodes[~self.forest.is_leaf, TEST] >> FEATURE_SHIFT
            n_splits = np.bincount(self.bins.columns[features], minlength=self.bins.n_columns)
            self.forest.derived["tested"] = n_splits > 0
        return self.forest.derived["tested"]
