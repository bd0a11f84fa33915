"""A fitted tree's `tree_`."""

from typing import Any

import numpy as np

from gpuensemble.core.forest import Forest
from gpuensemble.core.structure import node_depths, summarise_nodes
from gpuensemble.core.table import FIRST_LEVEL, MISSING_LEVEL, NEW_LEVEL, Bins, Kind, LevelName
from gpuensemble_kernels.common.nodes import FEATURE_SHIFT, LINK, TEST, goes_left
from gpuensemble_kernels.common.records import MISSING

_NO_CHILD, _UNDEFINED = -1, -2


class TreeView:
    """One tree as read-only arrays with an entry per node, named as in scikit-learn.

    A row goes left if its value is at most `threshold`. A split with `is_categorical` has a NaN
    threshold, and sends `left_categories(node)` left, and names not seen in fit if
    `unseen_go_to_left`.

    Attributes
    ----------
    node_count, capacity, n_leaves, max_depth, n_features, n_outputs, max_n_classes : int
        The sizes of the tree and of its data. `capacity` equals `node_count`.
    n_classes : ndarray of shape (n_outputs,)
        The number of classes of each output; 1 for regression.
    children_left, children_right : ndarray of shape (node_count,)
        Each node's children; -1 for a leaf.
    feature, threshold : ndarray of shape (node_count,)
        The column and the value at which each node splits; -2 for a leaf.
    missing_go_to_left, unseen_go_to_left, is_categorical : ndarray of shape (node_count,)
        Whether missing values go left, whether new categories do, and whether it splits on any.
    impurity, n_node_samples, weighted_n_node_samples : ndarray of shape (node_count,)
        The impurity, the number and the total weight of the training rows in each node.
    value : ndarray of shape (node_count, n_outputs, max_n_classes)
        Each node's shares of the classes, or its predicted value.
    """

    def __init__(self, tree: Forest, bins: Bins, n_classes: list[int]) -> None:
        tests, splits = tree.nodes[:, TEST].astype(np.int64), ~tree.is_leaf
        numbers, summary = np.arange(len(tests)), summarise_nodes(tree)
        feature = np.where(splits, tests >> FEATURE_SHIFT, _UNDEFINED)
        is_categorical = splits & (bins.kinds[np.maximum(feature, 0)] >= Kind.CATEGORY)
        first_codes = np.full((FIRST_LEVEL, len(bins.kinds)), MISSING)
        for number, lookup in bins.lookups.items():
            first_codes[:, number] = lookup[:FIRST_LEVEL]
        go_left = splits & goes_left(tests, first_codes[:, np.maximum(feature, 0)])  # type: ignore[arg-type]
        value = np.zeros((len(tests), len(n_classes), max(n_classes)))
        for output, part in enumerate(np.split(summary.values, np.cumsum(n_classes)[:-1], axis=1)):
            value[:, output, : part.shape[1]] = part
        attributes = {
            "node_count": len(tests),
            "capacity": len(tests),
            "n_leaves": len(tree.leaf_rows),
            "max_depth": int(node_depths(tree).max()),
            "n_features": bins.n_columns,
            "n_outputs": len(n_classes),
            "n_classes": np.array(n_classes),
            "max_n_classes": max(n_classes),
            "children_left": np.where(splits, numbers + 1, _NO_CHILD),
            "children_right": np.where(splits, numbers + tree.nodes[:, LINK], _NO_CHILD),
            "feature": np.where(splits, bins.columns[np.maximum(feature, 0)], _UNDEFINED),
            "threshold": np.where(is_categorical, np.nan, _thresholds(bins, feature, tests)),
            "missing_go_to_left": go_left[MISSING_LEVEL].astype(np.uint8),
            "unseen_go_to_left": (go_left[NEW_LEVEL] & is_categorical).astype(np.uint8),
            "is_categorical": is_categorical,
            "impurity": summary.impurity_share * (summary.weight[0] / summary.weight),
            "n_node_samples": summary.n_rows,
            "weighted_n_node_samples": summary.weight,
            "value": value,
        }
        for attribute in attributes.values():
            if isinstance(attribute, np.ndarray):
                attribute.flags.writeable = False
        vars(self).update(attributes, _tree=tree, _bins=bins)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"tree_ has no attribute {name!r}.")

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("tree_ is read-only.")

    def left_categories(self, node: int) -> list[LevelName]:
        """The categories seen in fit that a node sends left.

        Parameters
        ----------
        node : int
            A node with `is_categorical`.

        Returns
        -------
        categories : list
            Their names.

        Examples
        --------
        >>> from gpuensemble import DecisionTreeRegressor
        >>> model = DecisionTreeRegressor(categorical_features=[0])
        >>> model.fit([[1], [2]] * 10, [0.0, 1.0] * 10).tree_.left_categories(0)
        [1]
        """
        if not self.is_categorical[node]:
            raise ValueError(f"Node {node} does not split on a category feature.")
        bins, test = self._bins, int(self._tree.nodes[node, TEST])
        feature = bins.feature(test >> FEATURE_SHIFT)
        levels = bins.levels[feature.column]
        codes = feature.level_codes(levels)[FIRST_LEVEL:]
        if feature.kind == Kind.CATEGORY:
            codes = self._tree.ranks[0, bins.category_slot[test >> FEATURE_SHIFT], codes]
        is_left = goes_left(test, codes).tolist()  # type: ignore[attr-defined]
        names = [name for name, number in levels.items() if is_left[number]]
        if feature.kind == Kind.ORDERED:
            names.sort(key=lambda name: codes[levels[name]])
        return names


def _thresholds(bins: Bins, feature: np.ndarray, tests: np.ndarray) -> np.ndarray:
    """Infinity for a split that sends only missing values right."""
    thresholds, last_left = np.where(feature < 0, _UNDEFINED, np.inf), tests & MISSING
    at_edge = (feature >= 0) & (last_left < bins.n_bins[np.maximum(feature, 0)] - 1)
    thresholds[at_edge] = bins.edges[bins.edge_start[feature[at_edge]] + last_left[at_edge]]
    return thresholds
