"""A model as a weighted sum of estimators that are made of trees, for exports and SHAP values."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier

from gpuensemble.core.model import IDENTITY, Link, logit_link
from gpuensemble.data.targets import places_among
from gpuensemble.estimators import access
from gpuensemble.estimators.adaboost import AdaBoostRegressor
from gpuensemble.estimators.bagging import Bagging
from gpuensemble.estimators.stacking import LINEAR, Stack
from gpuensemble.estimators.voting import VotingClassifier, VotingRegressor


class Term(NamedTuple):
    """An estimator's raw predictions @ matrix."""

    estimator: Any
    columns: np.ndarray  # those that it reads
    matrix: np.ndarray | None = None  # None if it is the whole model


class LinearForm(NamedTuple):
    """The model's output is the link of the intercept plus the terms."""

    terms: list[Term]
    intercept: np.ndarray  # [raw prediction]
    link: Link = IDENTITY
    needs_offset: bool = False

    def times(self, matrix: np.ndarray) -> list[Term]:
        return [
            term._replace(matrix=matrix if term.matrix is None else _product(term.matrix, matrix))
            for term in self.terms
        ]


def _product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """left @ right, whose last bits would depend on the machine's BLAS."""
    return np.add.reduce([left[..., k, None] * row for k, row in enumerate(right)])


def class_matrix(ensemble: Any, member: Any) -> np.ndarray:
    """[member's class, ensemble's class]: 1 where they are the same."""
    places = member.classes_
    if not access.members_know_indices(ensemble):
        places = places_among(places, ensemble.classes_)
    return np.eye(len(ensemble.classes_))[places]


def linear_link(model: Any) -> Link:
    """The link of a linear model, or of a stack that ends in one."""
    return logit_link(len(model.classes_)) if is_classifier(model) else IDENTITY


class Linearizer(NamedTuple):
    """Finds the `LinearForm` of a model and its members."""

    refusal: Callable[[Any, str], ValueError]  # from the estimator, and what is no sum in it
    takes_mixtures: bool = False  # as terms, whose raw predictions are their predictions

    def form(self, model: Any, columns: np.ndarray) -> LinearForm:
        if isinstance(model, AdaBoostRegressor):
            raise self.refusal(model, "a weighted median")
        if output := access.output_beyond_sums(model):
            raise self.refusal(model, output)
        if fitted := access.fitted_trees(model):
            zeros = np.zeros(fitted.n_raw)
            return LinearForm([Term(model, columns)], zeros, fitted.link, fitted.needs_offset)
        if self.takes_mixtures and access.fitted_mixture(model):
            return LinearForm([Term(model, columns)], np.zeros(vars(model).get("n_classes_", 1)))
        if isinstance(model, Stack):
            return self._stack(model, columns)
        if vars(model).get("voting", "soft") != "soft":
            raise self.refusal(model, f"voting={model.voting!r} over whole models")
        if not isinstance(model, Bagging | VotingClassifier | VotingRegressor):
            raise self.refusal(model, "this kind of model or member")
        members, parts = access.separate_members(model, columns), []
        total_weight = sum(member.weight for member in members)
        for _, member, member_columns, weight in members:
            part = self._unlinked(member, member_columns)
            unchanged = np.eye(len(part.intercept))
            matrix = class_matrix(model, member) if is_classifier(model) else unchanged
            parts.append((part, matrix * weight / total_weight))
        return _added(parts)

    def _unlinked(self, member: Any, columns: np.ndarray) -> LinearForm:
        part = self.form(member, columns)
        if part.needs_offset:
            raise ValueError(
                "A member that was fitted with an offset has no export, and no SHAP values."
            )
        if part.link != IDENTITY:
            raise self.refusal(
                member, f"a member whose trees end in the {part.link.inverse} function"
            )
        return part

    def _stack(self, stack: Any, columns: np.ndarray) -> LinearForm:
        final, (layer, *later_layers) = stack.final_estimator_, access.stack_layers(stack)
        if later_layers or layer.passes_through or type(final) not in LINEAR:
            raise self.refusal(stack, "layers, passthrough or a final step that is not linear")
        if is_classifier(stack) and len(final.classes_) < len(stack.classes_):
            raise self.refusal(stack, "a final step that never saw some of the classes")
        all_coefficients = np.split(np.atleast_2d(final.coef_).T, np.cumsum(layer.widths))
        parts = []
        for stacked, coefficients in zip(layer.members, all_coefficients, strict=False):
            if is_classifier(stacked.estimator) and stacked.method != "predict_proba":
                raise self.refusal(stack, f"stack_method={stacked.method!r}")
            member = self._unlinked(stacked.estimator, columns)
            classes = getattr(stacked.estimator, "classes_", None)
            chosen = stacked.columns(classes, np.eye(len(member.intercept)))
            parts.append((member, chosen @ coefficients))
        total = _added(parts)
        return total._replace(intercept=total.intercept + final.intercept_, link=linear_link(stack))


def _added(parts: list[tuple[LinearForm, np.ndarray]]) -> LinearForm:
    terms = [term for part, matrix in parts for term in part.times(matrix)]
    return LinearForm(terms, np.sum([_product(part.intercept, m) for part, m in parts], axis=0))
