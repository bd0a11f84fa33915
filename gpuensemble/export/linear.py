"""Reducing a whole model to one sum of trees, which is all that Treelite and SHAP can hold."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from gpuensemble.core.model import IDENTITY, Link, logit_link
from gpuensemble.data.targets import places_among
from gpuensemble.estimators import access
from gpuensemble.estimators.adaboost import AdaBoostRegressor
from gpuensemble.estimators.bagging import Bagging
from gpuensemble.estimators.stacking import LINEAR, Stack
from gpuensemble.estimators.voting import VotingClassifier, VotingRegressor
from gpuensemble.export.inputs import Inputs
from gpuensemble.export.trees import TreeSum, tree_sum


def class_matrix(ensemble: Any, member: Any) -> np.ndarray:
    """[member's class, ensemble's class]: 1 where they are the same."""
    places = member.classes_
    if not access.members_know_indices(ensemble):
        places = places_among(places, ensemble.classes_)
    return np.eye(len(ensemble.classes_))[places]


def linear_link(model: Any) -> Link:
    """The link of a linear model, or of a stack that ends in one."""
    return logit_link(len(model.classes_)) if is_classifier(model) else IDENTITY


class Reducer:
    """Makes one `TreeSum` of a model and its members. `target` names the format in errors."""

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
        if fitted := access.fitted_trees(model):
            return tree_sum(fitted, columns, self._inputs)
        if isinstance(model, Stack):
            return self._stack(model, columns)
        if vars(model).get("voting", "soft") != "soft":
            raise self._refusal(model, f"voting={model.voting!r} over whole models")
        if not isinstance(model, Bagging | VotingClassifier | VotingRegressor):
            raise self._refusal(model, "this kind of model or member")
        members, sums = access.separate_members(model, columns), []
        total_weight = sum(member.weight for member in members)
        for _, member, member_columns, weight in members:
            part = self._unlinked(member, member_columns)
            unchanged = np.eye(len(part.baseline))
            matrix = class_matrix(model, member) if is_classifier(model) else unchanged
            sums.append(part.times(matrix * weight / total_weight))
        return _added(sums)

    def _unlinked(self, member: Any, columns: np.ndarray) -> TreeSum:
        part = self.tree_sum(member, columns)
        if part.needs_offset:
            raise ValueError("A member that was fitted with an offset has no export.")
        if part.link != IDENTITY:
            function = part.link.inverse
            raise self._refusal(member, f"a member whose trees end in the {function} function")
        return part

    def _stack(self, stack: Any, columns: np.ndarray) -> TreeSum:
        final, (layer, *later_layers) = stack.final_estimator_, access.stack_layers(stack)
        if later_layers or layer.passes_through or type(final) not in LINEAR:
            raise self._refusal(stack, "layers, passthrough or a final step that is not linear")
        if is_classifier(stack) and len(final.classes_) < len(stack.classes_):
            raise self._refusal(stack, "a final step that never saw some of the classes")
        all_coefficients = np.split(np.atleast_2d(final.coef_).T, np.cumsum(layer.widths))
        sums = []
        for stacked, coefficients in zip(layer.members, all_coefficients, strict=False):
            if is_classifier(stacked.estimator) and stacked.method != "predict_proba":
                raise self._refusal(stack, f"stack_method={stacked.method!r}")
            member = self._unlinked(stacked.estimator, columns)
            classes = getattr(stacked.estimator, "classes_", None)
            sums.append(
                member.times(stacked.columns(classes, np.eye(len(member.baseline))) @ coefficients)
            )
        total, link = _added(sums), linear_link(stack)
        return replace(total, baseline=total.baseline + final.intercept_, link=link)


def _added(sums: list[TreeSum]) -> TreeSum:
    trees = [tree for part in sums for tree in part.trees]
    return TreeSum(trees, np.sum([part.baseline for part in sums], axis=0))
