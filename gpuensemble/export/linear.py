"""Reducing a whole model to one sum of trees, which is all that Treelite and SHAP can hold."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from gpuensemble.data.targets import places_among
from gpuensemble.estimators.adaboost import AdaBoostRegressor
from gpuensemble.estimators.bagged_copies import Bagging
from gpuensemble.estimators.committee import AdaBoost
from gpuensemble.estimators.stack import Stack
from gpuensemble.estimators.voting import VotingClassifier, VotingRegressor
from gpuensemble.export.inputs import Inputs, copies_in
from gpuensemble.export.trees import TreeSum, classifier_link, sum_of_own_trees
from gpuensemble.io.classes import LINEAR


def placement(ensemble: Any, member: Any) -> np.ndarray:
    """[member's class, ensemble's class]: 1 where they are the same."""
    knows_labels = vars(ensemble).get("_is_prefit") or isinstance(ensemble, AdaBoost)
    places = places_among(member.classes_, ensemble.classes_) if knows_labels else member.classes_
    return np.eye(len(ensemble.classes_))[places]


class Reducer:
    def __init__(self, inputs: Inputs, target: str) -> None:
        self._inputs, self._target = inputs, target

    def _refusal(self, model: Any, what: str) -> ValueError:
        return ValueError(
            f"{self._target} holds only sums of trees, and cannot express {what} "
            f"({type(model).__name__}). to_onnx can."
        )

    def tree_sum(self, model: Any, columns: np.ndarray) -> TreeSum:
        if isinstance(model, AdaBoostRegressor):
            raise self._refusal(model, "a weighted median")
        if "_model" in vars(model):
            return sum_of_own_trees(model, columns, self._inputs)
        if isinstance(model, Stack):
            return self._stack(model, columns)
        if vars(model).get("voting", "soft") != "soft":
            raise self._refusal(model, f"voting={model.voting!r} over whole models")
        if isinstance(model, Bagging):
            members, weights = list(copies_in(model, columns)), [1.0] * len(model)
        elif isinstance(model, VotingClassifier | VotingRegressor):
            members = [(member, columns) for member in model.estimators_]
            weights = model._weights(model.named_estimators_)
        else:
            raise self._refusal(model, "this kind of model or member")
        sums = []
        for (member, own_columns), weight in zip(members, weights, strict=True):
            own = self._unlinked(member, own_columns)
            matrix = placement(model, member) if is_classifier(model) else np.eye(len(own.baseline))
            sums.append(own.times(matrix * weight / sum(weights)))
        return _added(sums)

    def _unlinked(self, member: Any, columns: np.ndarray) -> TreeSum:
        own = self.tree_sum(member, columns)
        if own.link != "identity":
            raise self._refusal(member, f"a member whose trees end in the {own.link} function")
        return own

    def _stack(self, stack: Any, columns: np.ndarray) -> TreeSum:
        final, (layer, *later_layers) = stack.final_estimator_, stack._fitted_layers()
        if later_layers or stack._passes_through or type(final) not in LINEAR:
            raise self._refusal(stack, "layers, passthrough or a final step that is not linear")
        if is_classifier(stack) and len(final.classes_) < len(stack.classes_):
            raise self._refusal(stack, "a final step that never saw some of the classes")
        all_coefficients = np.split(np.atleast_2d(final.coef_).T, np.cumsum(stack._widths[0]))
        sums = []
        for own, coefficients in zip(layer, all_coefficients, strict=False):
            if is_classifier(own.member) and own.method != "predict_proba":
                raise self._refusal(stack, f"stack_method={own.method!r}")
            member = self._unlinked(own.member, columns)
            classes = getattr(own.member, "classes_", None)
            sums.append(
                member.times(own.columns(classes, np.eye(len(member.baseline))) @ coefficients)
            )
        total, link = _added(sums), classifier_link(stack) if is_classifier(stack) else "identity"
        return replace(total, baseline=total.baseline + final.intercept_, link=link)


def _added(sums: list[TreeSum]) -> TreeSum:
    trees = [tree for own in sums for tree in own.trees]
    return TreeSum(trees, np.sum([own.baseline for own in sums], axis=0))
