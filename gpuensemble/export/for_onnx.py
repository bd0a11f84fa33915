"""Export to ONNX: each family's prediction, in its operators."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier
from sklearn.dummy import DummyClassifier

from gpuensemble.data.targets import places_among
from gpuensemble.estimators.adaboost import AdaBoostClassifier, AdaBoostRegressor
from gpuensemble.estimators.bagged_copies import Bagging
from gpuensemble.estimators.layers import Stacked
from gpuensemble.estimators.stack import Stack
from gpuensemble.estimators.voting import MAJORITY
from gpuensemble.export.inputs import Inputs, copies_in
from gpuensemble.export.linear import placement
from gpuensemble.export.onnx_graph import INPUT, Graph
from gpuensemble.export.trees import (
    adaboost_decisions,
    classifier_link,
    plain_trees,
    sum_of_own_trees,
)
from gpuensemble.io.classes import LINEAR
from gpuensemble.training.adaboost.voting import median_amounts


class _Table(NamedTuple):
    """Some columns of a tensor whose first ones are the model's input."""

    tensor: str
    columns: np.ndarray


class _Answer(NamedTuple):
    scores: str  # [row, channel]: values, probabilities, or shares of the votes
    decisions: str | None = None


def to_onnx(model: Any) -> Any:
    """A fitted model as an `onnx.ModelProto`, whose input "X" takes rows from `to_matrix`.

    A regressor's output is "prediction". A classifier's are "label" and, if it has
    `predict_proba`, "probabilities"; with several outputs, each name ends in "_0", "_1" and so on.
    """
    graph, inputs = Graph(), Inputs(model)
    answer = _Translator(graph, inputs).answer(model, _Table(INPUT, inputs.columns))
    n_outputs = vars(model).get("n_outputs_", 1)
    if not is_classifier(model):
        widths = [n_outputs] if n_outputs > 1 else []
        graph.output("prediction", graph("Reshape", answer.scores, [-1, *widths]), float, *widths)
    elif n_outputs == 1:
        _add_labels(graph, model, model.classes_, answer.scores, "")
    else:
        parts = graph.several(n_outputs, "Split", answer.scores, model.n_classes_, axis=1)
        for output, pair in enumerate(zip(model.classes_, parts, strict=True)):
            _add_labels(graph, model, *pair, f"_{output}")
    return graph.finished(type(model).__name__, len(inputs.columns), inputs.description())


def _add_labels(graph: Graph, model: Any, classes: np.ndarray, scores: str, suffix: str) -> None:
    labels, winners = classes, graph("ArgMax", scores, axis=1, keepdims=0)
    if vars(model).get("voting") == "majority":
        labels, most = model._with_reject_label(), graph("ReduceMax", scores, [1], keepdims=0)
        winners = graph("Where", graph("Greater", most, MAJORITY), winners, len(classes))
    if labels.dtype.kind not in "biuf":
        if strays := [own for own in labels.tolist() if not isinstance(own, str)]:
            raise ValueError(
                f"ONNX's labels are all numbers or all text, so it cannot express {strays[0]!r} "
                "among these. Use other labels, or another reject_label."
            )
        labels = labels.astype(object)
    graph.output("label" + suffix, graph("Gather", labels, winners), labels.dtype)
    if hasattr(model, "predict_proba"):
        graph.output("probabilities" + suffix, scores, float, len(classes))


class _Translator:
    def __init__(self, graph: Graph, inputs: Inputs) -> None:
        self._graph, self._inputs = graph, inputs

    def answer(self, model: Any, table: _Table) -> _Answer:
        graph = self._graph
        if type(model) is DummyClassifier:
            rows = graph("Concat", graph("Shape", table.tensor, end=1), [1], axis=0)
            return _Answer(graph("Expand", model.class_prior_, rows))
        if type(model) in LINEAR:
            given = graph("Gather", table.tensor, table.columns, axis=1)
            raw = graph("MatMul", given, np.atleast_2d(model.coef_).T.astype(float))
            link = classifier_link(model) if is_classifier(model) else "identity"
            return self._linked(graph("Add", raw, np.asarray(model.intercept_, float)), link)
        if isinstance(model, AdaBoostRegressor):
            return _Answer(self._weighted_median(model, table))
        if "_model" in vars(model):
            own = sum_of_own_trees(model, table.columns, self._inputs)
            total = graph.trees(table.tensor, own.trees, len(own.baseline))
            raw = graph("Add", graph("Div", total, float(own.divisor)), own.baseline)
            return self._linked(raw, own.link, own.sharpness)
        if isinstance(model, Stack):
            return self._stack(model, table)
        if isinstance(model, AdaBoostClassifier):
            return self._boosted_vote(model, table)
        if isinstance(model, Bagging):
            members, weights = list(copies_in(model, table.columns)), [1.0] * len(model)
        else:
            members = [(member, table.columns) for member in model.estimators_]
            weights = model._weights(model.named_estimators_)
        is_hard = vars(model).get("voting", "soft") != "soft"
        return _Answer(self._mean(model, table.tensor, members, weights, is_hard))

    def _linked(self, raw: str, link: str, sharpness: float = 1.0) -> _Answer:
        graph = self._graph
        if link in ("identity", "exponential"):
            return _Answer(raw if link == "identity" else graph("Exp", raw))
        factors = [0.0, sharpness] if link == "sigmoid" else float(sharpness)
        return _Answer(graph("Softmax", graph("Mul", raw, factors), axis=1), raw)

    def _member(self, member: Any, table: _Table) -> _Answer:
        if vars(member).get("voting") == "majority":
            raise ValueError("A member with voting='majority' has no export.")
        return self.answer(member, table)

    def _mean(self, model: Any, tensor: str, members: Any, weights: Any, is_hard: bool) -> str:
        graph, total = self._graph, None
        for (member, columns), weight in zip(members, weights, strict=True):
            scores = self._member(member, _Table(tensor, columns)).scores
            if is_classifier(model):
                places = placement(model, member)
                scores = (
                    graph("Gather", places, graph("ArgMax", scores, axis=1, keepdims=0))
                    if is_hard or not hasattr(member, "predict_proba")
                    else graph("MatMul", scores, places)
                )
            scores = graph("Mul", scores, float(weight))
            total = scores if total is None else graph("Add", total, scores)
        return graph("Div", total, float(np.sum(weights)))

    def _boosted_vote(self, model: Any, table: _Table) -> _Answer:
        members, n = copies_in(model, table.columns), model.n_classes_
        shares = self._mean(model, table.tensor, members, model._votes(), is_hard=True)
        raw = self._graph("MatMul", shares, adaboost_decisions(n))
        return self._linked(raw, classifier_link(model), 1 / max(n - 1, 1))

    def _weighted_median(self, model: Any, table: _Table) -> str:
        graph, (amounts, half) = self._graph, median_amounts(model._votes())
        if model._has_trees():
            trees = plain_trees(model, model._model.forest, table.columns, self._inputs)
            apart = [tree._replace(channel=number) for number, tree in enumerate(trees)]
            predictions = graph.trees(table.tensor, apart, len(trees))
        else:
            answers = (self._member(member, table).scores for member in model._members)
            predictions = graph("Concat", *answers, axis=1)
        rising, order = graph.several(2, "TopK", predictions, [len(amounts)], largest=0)
        is_below = graph("Less", graph("CumSum", graph("Gather", amounts, order), 1), half)
        place = graph("ArgMin", graph.cast(is_below, np.int32), axis=1)
        return graph("GatherElements", rising, place, axis=1)

    def _stack(self, stack: Any, table: _Table) -> _Answer:
        graph, given, n_inputs = self._graph, table, int(table.columns.max()) + 1
        first_columns = graph("Slice", table.tensor, [0], [n_inputs], [1])
        passed = table.columns if stack._passes_through else table.columns[:0]
        for layer, widths in zip(stack._fitted_layers(), stack._widths, strict=True):
            outputs = (self._stacked(stack, own, given) for own in layer)
            tensor = graph("Concat", first_columns, *outputs, axis=1)
            given = _Table(tensor, np.r_[n_inputs + np.arange(sum(widths)), passed])
        final = self._member(stack.final_estimator_, given)
        if not is_classifier(stack) or len(stack.final_estimator_.classes_) == len(stack.classes_):
            return final
        places = np.eye(len(stack.classes_))[stack.final_estimator_.classes_]
        return _Answer(graph("MatMul", final.scores, places))

    def _stacked(self, stack: Any, own: Stacked, table: _Table) -> str:
        """As `Stacked.columns`."""
        graph, (scores, decisions) = self._graph, self._member(own.member, table)
        if not is_classifier(own.member):
            return scores
        classes = own.member.classes_
        if own.method == "predict_proba":
            return graph("MatMul", scores, own.columns(classes, np.eye(len(classes))))
        if own.method == "predict":
            is_numeric = classes.dtype.kind in "biuf"
            labels = classes if is_numeric else places_among(classes, stack.classes_)
            return graph("Gather", labels.astype(float), graph("ArgMax", scores, axis=1))
        if decisions is None or len(classes) < own.n_classes:
            raise ValueError(
                f"The decision_function of the member {own.name!r} has no export. Use "
                "stack_method='predict_proba'."
            )
        return decisions
