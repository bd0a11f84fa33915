"""One tree, in words."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from gpuensemble.core.docstrings import with_shared_text
from gpuensemble.core.table import Kind
from gpuensemble.core.text import printable
from gpuensemble.estimators._base.tree_view import TreeView
from gpuensemble.estimators.access import fitted_trees, members_know_indices, stack_layers
from gpuensemble.estimators.decision_tree import DecisionTreeClassifier, DecisionTreeRegressor
from gpuensemble.estimators.stacking import Stack

_TREES = DecisionTreeClassifier, DecisionTreeRegressor
_MOST_NAMES = 20  # of one split; `tree_.left_categories` has all


class NodeDescriptions:
    """Descriptions of the nodes of a tree, or of an ensemble's tree number `tree`."""

    def __init__(
        self, model: Any, tree: int, feature_names: Sequence[str] | None, decimals: int | None
    ) -> None:
        check_is_fitted(model)
        members = [model] if isinstance(model, _TREES) else getattr(model, "estimators_", [model])
        members = members.ravel() if isinstance(members, np.ndarray) else members
        if not (isinstance(tree, Integral) and 0 <= tree < len(members)):
            raise ValueError(f"tree must be from 0 to {len(members) - 1}; got {tree!r}.")
        member = members[tree]
        if not isinstance(member, _TREES):
            raise ValueError(
                f"{'The model' if member is model else f'Member {tree}'} is of the class "
                f"{type(member).__name__}, and not a tree of gpuensemble. Pass a tree, a forest or "
                "a boosted model."
            )
        if feature_names is None:
            unnamed = [f"feature_{column}" for column in range(model.n_features_in_)]
            feature_names = getattr(model, "feature_names_in_", unnamed)
        if len(feature_names) != model.n_features_in_:
            raise ValueError(
                f"feature_names has {len(feature_names)} names for {model.n_features_in_} features."
            )
        if isinstance(model, Stack):
            feature_names = _read_by_member(model, tree, [*feature_names])
        names = np.array(list(map(printable, feature_names)), object)
        subspaces = getattr(model, "estimators_features_", None)
        self._names: np.ndarray = names if subspaces is None else names[subspaces[tree]]
        self.view: TreeView = member.tree_
        self._decimals: int | None = decimals
        fitted = fitted_trees(member)
        assert fitted is not None
        self._kinds: np.ndarray = fitted.bins.column_kinds
        self._classes: list[np.ndarray] | None = None
        if is_classifier(member):
            classes = member.classes_
            if member.n_outputs_ == 1 and member is not model and members_know_indices(model):
                classes = model.classes_[classes]
            self._classes = [classes] if member.n_outputs_ == 1 else classes

    def _number(self, value: float, digits: int) -> str:
        return f"{value:.{digits}g}" if self._decimals is None else f"{value:.{self._decimals}f}"

    def tests(self, node: int) -> tuple[str, str]:
        """What sends a row left, and right. Missing values are not mentioned."""
        feature, threshold = self.view.feature[node], self.view.threshold[node]
        name = self._names[feature]
        if self.view.is_categorical[node]:
            left = self.view.left_categories(node)
            names = ", ".join(map(printable, left[:_MOST_NAMES]))
            names += f", and {len(left) - _MOST_NAMES:,} more" * (len(left) > _MOST_NAMES)
            return f"{name} in {{{names}}}", f"{name} not in {{{names}}}"
        if np.isinf(threshold):
            return f"{name} is present", f"{name} is missing"
        shown = self._number(threshold, 12)
        if self._kinds[feature] == Kind.DATE:
            shown = str(np.datetime64(int(np.floor(threshold)), "s")).replace("T", " ")
        elif self._kinds[feature] == Kind.DURATION:
            shown += " s"
        return f"{name} <= {shown}", f"{name} > {shown}"

    def outcome(self, node: int) -> str:
        values = self.view.value[node]
        if self._classes is None:
            return "value: " + ", ".join(self._number(value, 6) for value in values[:, 0])
        return "class: " + ", ".join(
            f"{printable(classes[shares.argmax()])} ({shares.max():.0%})"
            for classes, shares in zip(self._classes, values, strict=True)
        )


def _read_by_member(stack: Any, number: int, features: list[str]) -> list[str]:
    """The names of the columns that a member reads: in a later layer, the last one's outputs."""
    names = features
    for layer in stack_layers(stack):
        if (number := number - len(layer.members)) < 0:
            break
        names = layer.names + features * layer.passes_through
    return names


@with_shared_text
def export_text(
    model: Any,
    *,
    tree: int = 0,
    feature_names: Sequence[str] | None = None,
    max_depth: int | None = 10,
    decimals: int | None = None,
) -> str:
    """Write out the rules of a fitted tree, or of one tree of an ensemble.

    Parameters
    ----------
    model : estimator
        A fitted decision tree of gpuensemble, or an ensemble of them.
    $tree $feature_names
    max_depth : int or None, default=10
        The depth below which a branch is summed up in one line. None shows all.
    $decimals

    Returns
    -------
    rules : str
        A line for each side of a split and for each leaf, indented by depth.

    Examples
    --------
    >>> from gpuensemble import DecisionTreeRegressor, export_text
    >>> tree = DecisionTreeRegressor().fit([[20], [40]], [1.0, 3.0])
    >>> print(export_text(tree, feature_names=["age"]), end="")
    |--- age <= 30
    |   |--- value: 1
    |--- age > 30, or missing
    |   |--- value: 3
    """
    descriptions = NodeDescriptions(model, tree, feature_names, decimals)
    view, lines, waiting = descriptions.view, [], [(0, 0, "")]
    while waiting:
        node, depth, test = waiting.pop()
        lines += ["|   " * (depth - 1) + "|--- " + test] if depth else []
        is_leaf = view.children_left[node] < 0
        if is_leaf or (max_depth is not None and depth >= max_depth):
            more = "" if is_leaf else ", with more splits"
            lines.append("|   " * depth + f"|--- {descriptions.outcome(node)}{more}")
            continue
        tests = list(descriptions.tests(node))
        if not np.isinf(view.threshold[node]):
            tests[not view.missing_go_to_left[node]] += ", or missing"
        unseen_left = view.unseen_go_to_left[node]
        if view.is_categorical[node] and unseen_left != view.missing_go_to_left[node]:
            tests[not unseen_left] += ", or unseen"
        waiting.append((view.children_right[node], depth + 1, tests[1]))
        waiting.append((view.children_left[node], depth + 1, tests[0]))
    return "\n".join(lines) + "\n"
