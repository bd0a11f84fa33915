"""A model as a sum of trees over the columns of an exported matrix."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gpuensemble.core.forest import Forest
from gpuensemble.core.model import IDENTITY, FittedTrees, Link, adaboost_decisions
from gpuensemble.core.table import Bins, Kind
from gpuensemble.estimators._base.tree_view import TreeView
from gpuensemble.export.inputs import Inputs, Lookup
from gpuensemble_kernels.common.nodes import FEATURE_SHIFT, MISSING_LEFT_SHIFT, TEST
from gpuensemble_kernels.common.records import MISSING


class PlainTree(NamedTuple):
    """One tree as arrays by node. Nodes are depth first, so a split's left child is the next."""

    right: np.ndarray  # the right child; -1 at a leaf
    column: np.ndarray  # of the exported matrix, which the split tests
    threshold: np.ndarray  # a value at or below it goes left
    missing_left: np.ndarray  # whether NaN goes left
    #: For a category split, the codes that do not go where missing and unknown ones do.
    listed: dict[int, list[int]]
    #: For a split on a statistic or an order, what it tests in place of its column's code.
    looked_up: dict[int, Lookup]
    weight: np.ndarray  # of the training rows in the node
    values: np.ndarray  # [node, channel]
    channel: int | None = None  # the one channel of the sum that it adds to; None for all

    def all_values(self, n_channels: int) -> np.ndarray:
        if self.channel is None:
            return self.values
        return self.values * np.eye(n_channels)[self.channel]


@dataclass(frozen=True)
class TreeSum:
    """An exported model, whose raw predictions are baseline + the trees' sum / divisor."""

    trees: list[PlainTree]  # with their weights multiplied in
    baseline: np.ndarray  # [channel]
    divisor: int = 1  # kept apart, so that equal votes add up to exact ties
    link: Link = IDENTITY  # from raw predictions to the output
    needs_offset: bool = False  # which is added before the link

    def times(self, matrix: np.ndarray) -> "TreeSum":
        """The sum whose raw predictions are this one's @ matrix."""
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


def tree_sum(model: FittedTrees, columns: np.ndarray, inputs: Inputs) -> TreeSum:
    """The model's trees as a sum. A boosted classifier's raw predictions are its decisions.

    A median is no sum, so then each tree has a channel to itself.
    """

    def plain(forest: Forest) -> list[PlainTree]:
        return [_plain(tree, model.bins, columns, inputs) for tree in forest]

    forest, weights = model.forest, model.tree_weights
    if model.combination == "sum":
        rounds = zip(*map(plain, model.scaled()), strict=True)
        trees = [tree._replace(channel=raw) for each in rounds for raw, tree in enumerate(each)]
        return TreeSum(trees, model.baseline, link=model.link, needs_offset=model.needs_offset)
    if model.combination == "median":
        trees = [tree._replace(channel=number) for number, tree in enumerate(plain(forest))]
        return TreeSum(trees, np.zeros(len(trees)))
    if model.combination == "vote" and forest.n_channels > 1:
        decisions = adaboost_decisions(forest.n_channels)
        trees = [
            tree._replace(values=tree.values @ decisions * (vote / weights.sum()))
            for tree, vote in zip(plain(forest.labelled()), weights, strict=True)
        ]
        return TreeSum(trees, np.zeros(decisions.shape[1]), link=model.link)
    return TreeSum(plain(forest), np.zeros(forest.n_channels), len(forest))
