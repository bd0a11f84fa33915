"""A model as a sum of trees over the columns of an exported matrix."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier

from gpuensemble.core.forest import Forest
from gpuensemble.core.table import Bins, Kind
from gpuensemble.estimators.adaboost import AdaBoostClassifier
from gpuensemble.estimators.boosted_trees import BoostedTrees
from gpuensemble.estimators.tree_view import TreeView
from gpuensemble.export.inputs import Inputs, Lookup
from gpuensemble_kernels.common.nodes import FEATURE_SHIFT, MISSING_LEFT_SHIFT, TEST
from gpuensemble_kernels.common.records import MISSING


class PlainTree(NamedTuple):
    """Nodes are depth first, so a split's left child is the next."""

    right: np.ndarray  # -1 at a leaf
    column: np.ndarray
    threshold: np.ndarray  # a value at or below it goes left
    missing_left: np.ndarray
    #: For a category split, the codes that do not go where missing and unknown ones do.
    listed: dict[int, list[int]]
    #: For a split on a statistic or an order, what it tests in place of its column's code.
    looked_up: dict[int, Lookup]
    weight: np.ndarray
    values: np.ndarray  # [node, channel]
    channel: int | None = None  # the one channel of the sum that it adds to; None for all

    def all_values(self, n_channels: int) -> np.ndarray:
        if self.channel is None:
            return self.values
        return self.values * np.eye(n_channels)[self.channel]


@dataclass(frozen=True)
class TreeSum:
    """The output is link(sharpness * raw), where raw = baseline + the trees' sum / divisor."""

    trees: list[PlainTree]
    baseline: np.ndarray
    divisor: int = 1  # kept apart, so that equal votes add up to exact ties
    link: str = "identity"  # or "exponential", "softmax", or "sigmoid" of the second class
    sharpness: float = 1.0

    def times(self, matrix: np.ndarray) -> "TreeSum":
        """With raw @ matrix as its raw."""
        trees = [
            tree._replace(values=tree.all_values(len(matrix)) @ matrix / self.divisor, channel=None)
            for tree in self.trees
        ]
        return replace(self, trees=trees, baseline=self.baseline @ matrix, divisor=1)


def _plain(tree: Forest, bins: Bins, columns: np.ndarray, inputs: Inputs) -> PlainTree:
    view, listed, looked_up = TreeView(tree, bins, [tree.n_channels]), {}, {}
    threshold = np.nan_to_num(view.threshold, posinf=np.inf)
    for node in np.flatnonzero(view.is_categorical).tolist():
        test, column = int(tree.nodes[node, TEST]), int(view.feature[node])
        if bins.kinds[test >> FEATURE_SHIFT] != Kind.CATEGORY:
            looked_up[node] = inputs.lookup(bins, test >> FEATURE_SHIFT, int(columns[column]))
            threshold[node] = test & MISSING
            continue
        left = view.left_categories(node)
        names = bins.levels[column].keys() - left if view.missing_go_to_left[node] else left
        listed[node] = sorted(map(inputs.codes[columns[column]].__getitem__, names))
    return PlainTree(
        right=view.children_right,
        column=columns[np.maximum(view.feature, 0)],
        threshold=threshold,
        missing_left=((tree.nodes[:, TEST] >> MISSING_LEFT_SHIFT) & ~tree.is_leaf) > 0,
        listed=listed,
        looked_up=looked_up,
        weight=view.weighted_n_node_samples,
        values=view.value[:, 0],
    )


def plain_trees(model: Any, forest: Forest, columns: np.ndarray, inputs: Inputs) -> list[PlainTree]:
    return [_plain(tree, model._model.bins, columns, inputs) for tree in forest]


def sum_of_own_trees(model: Any, columns: np.ndarray, inputs: Inputs) -> TreeSum:
    """For a model that has trees, other than AdaBoost's regressor.

    `raw` is a boosted classifier's decision function.
    """
    if isinstance(model, BoostedTrees):
        trees = [
            tree._replace(channel=raw)
            for raw, forest in enumerate(model._staged().scaled())
            for tree in plain_trees(model, forest, columns, inputs)
        ]
        by_round = [tree for first in range(len(model)) for tree in trees[first :: len(model)]]
        link = "exponential" if model._loss_name == "poisson" else "identity"
        link = classifier_link(model) if is_classifier(model) else link
        return TreeSum(by_round, model._baseline, 1, link, 1 + (model._loss_name == "exponential"))
    if isinstance(model, AdaBoostClassifier) and (n_classes := model.n_classes_) > 1:
        votes, forest = model._votes(), model._model.forest.labelled()
        decisions = adaboost_decisions(n_classes)
        trees = [
            tree._replace(values=tree.values @ decisions * (vote / votes.sum()))
            for tree, vote in zip(plain_trees(model, forest, columns, inputs), votes, strict=True)
        ]
        baseline = np.zeros(decisions.shape[1])
        return TreeSum(trees, baseline, 1, classifier_link(model), 1 / (n_classes - 1))
    forest = model._predicting_forest()
    trees = plain_trees(model, forest, columns, inputs)
    return TreeSum(trees, np.zeros(forest.n_channels), len(forest))


def adaboost_decisions(n_classes: int) -> np.ndarray:
    """[class, decision]: what a unanimous vote for each class gives."""
    if n_classes == 2:
        return np.array([[-2.0], [2.0]])
    return (n_classes * np.eye(n_classes) - 1) / max(n_classes - 1, 1)


def classifier_link(model: Any) -> str:
    return "sigmoid" if len(model.classes_) == 2 else "softmax"
