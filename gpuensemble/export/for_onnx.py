"""Export to ONNX: each family's prediction, in its operators."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier
from sklearn.dummy import DummyClassifier

from gpuensemble.core.docstrings import with_shared_text
from gpuensemble.core.model import FittedTrees, Link, adaboost_decisions, logit_link
from gpuensemble.data.targets import places_among
from gpuensemble.estimators import access
from gpuensemble.estimators._base.layers import StackMember
from gpuensemble.estimators.adaboost import AdaBoostClassifier, AdaBoostRegressor
from gpuensemble.estimators.linear_form import class_matrix, linear_link
from gpuensemble.estimators.stacking import LINEAR, Stack
from gpuensemble.estimators.voting import MAJORITY
from gpuensemble.export.inputs import Inputs, check_has_runtime_form
from gpuensemble.export.onnx_features import with_derived
from gpuensemble.export.onnx_graph import INPUT, Graph
from gpuensemble.export.trees import tree_sum
from gpuensemble.training.adaboost.voting import median_amounts


class _Table(NamedTuple):
    """Some columns of a tensor whose first ones are the model's input."""

    tensor: str  # its name in the graph
    columns: np.ndarray  # those that a member reads


class _Answer(NamedTuple):
    """The tensors that hold a model's predictions."""

    scores: str  # [row, channel]: values, probabilities, or shares of the votes
    decisions: str | None = None  # its `decision_function`, if that has an export


@with_shared_text
def to_onnx(model: Any) -> Any:
    """Convert a fitted model to ONNX. It needs the extra `export`.

    Parameters
    ----------
    $model

    Returns
    -------
    graph : onnx.ModelProto
        Its input "X" takes rows from `to_matrix`, and "offset" those of a booster that needs them.
        A regressor's output is "prediction". A classifier's are "label" and, if it has
        `predict_proba`, "probabilities"; with several outputs, their names end in "_0", "_1" and
        so on.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from onnxruntime import InferenceSession
    >>> from gpuensemble import RandomForestClassifier, to_matrix, to_onnx
    >>> X, y = load_iris(return_X_y=True)
    >>> forest = RandomForestClassifier(n_estimators=20, random_state=0).fit(X, y)
    >>> session = InferenceSession(to_onnx(forest).SerializeToString())
    >>> session.run(["label"], {"X": to_matrix(forest, X[[0, 50, 100]])})[0].tolist()
    [0, 1, 2]
    """
    graph, inputs = Graph(), Inputs(model)
    answer = _Translator(graph, inputs, model).answer(model, _Table(INPUT, inputs.columns))
    n_outputs = vars(model).get("n_outputs_", 1)
    if not is_classifier(model):
        fitted = access.fitted_trees(model)
        n_quantiles = len(fitted.link.ranks) if fitted else 0
        widths = [n_quantiles or n_outputs] if n_quantiles or n_outputs > 1 else []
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
        labels = access.classes_and_reject_label(model)
        most = graph("ReduceMax", scores, [1], keepdims=0)
        winners = graph("Where", graph("Greater", most, MAJORITY), winners, len(classes))
    if labels.dtype.kind not in "biuf":
        if strays := [label for label in labels.tolist() if not isinstance(label, str)]:
            raise ValueError(
                f"ONNX's labels are all numbers or all text, so it cannot express {strays[0]!r} "
                "among these. Use other labels, or another reject_label."
            )
        labels = labels.astype(object)
    graph.output("label" + suffix, graph("Gather", labels, winners), labels.dtype)
    if hasattr(model, "predict_proba"):
        graph.output("probabilities" + suffix, scores, float, len(classes))


class _Translator:
    """Adds the operators of a model and its members to a graph."""

    def __init__(self, graph: Graph, inputs: Inputs, outermost: Any) -> None:
        self._graph, self._inputs, self._outermost = graph, inputs, outermost

    def answer(self, model: Any, table: _Table) -> _Answer:
        graph = self._graph
        check_has_runtime_form(model, "ONNX")
        if type(model) is DummyClassifier:
            rows = graph("Concat", graph("Shape", table.tensor, end=1), [1], axis=0)
            return _Answer(graph("Expand", model.class_prior_, rows))
        if type(model) in LINEAR:
            given = graph("Gather", table.tensor, table.columns, axis=1)
            raw = graph("MatMul", given, np.atleast_2d(model.coef_).T.astype(float))
            intercept = np.asarray(model.intercept_, float)
            return self._linked(graph("Add", raw, intercept), linear_link(model))
        if fitted := access.fitted_trees(model):
            return self._trees(model, fitted, table)
        if mixture := access.fitted_mixture(model):
            table = _Table(*with_derived(graph, self._inputs, mixture, *table))
            answers = (self._trees(model, member, table).scores for member in mixture.members)
            terms = (graph("Mul", *pair) for pair in zip(answers, mixture.weights, strict=True))
            return _Answer(graph("Sum", *terms))
        if isinstance(model, Stack):
            return self._stack(model, table)
        members = access.separate_members(model, table.columns)
        if isinstance(model, AdaBoostRegressor):
            answers = (self._member(member.estimator, table).scores for member in members)
            votes = np.array([member.weight for member in members])
            return self._weighted_median(graph("Concat", *answers, axis=1), votes)
        if isinstance(model, AdaBoostClassifier):
            shares, n = self._mean(model, table.tensor, members, is_hard=True), model.n_classes_
            raw = graph("MatMul", shares, adaboost_decisions(n))
            return self._linked(raw, logit_link(n, 1 / max(n - 1, 1)))
        is_hard = vars(model).get("voting", "soft") != "soft"
        return _Answer(self._mean(model, table.tensor, members, is_hard))

    def _trees(self, model: Any, fitted: FittedTrees, table: _Table) -> _Answer:
        graph, summed = self._graph, tree_sum(fitted, table.columns, self._inputs)
        total = graph.trees(table.tensor, summed.trees, len(summed.baseline))
        if fitted.combination == "median":
            return self._weighted_median(total, fitted.tree_weights)
        raw = graph("Add", graph("Div", total, float(summed.divisor)), summed.baseline)
        if fitted.needs_offset:
            raw = graph("Add", raw, self._offset(model, len(summed.baseline)))
        return self._linked(raw, summed.link)

    def _offset(self, model: Any, n_raw: int) -> str:
        if model is not self._outermost:
            raise ValueError("A member that was fitted with an offset has no export.")
        given = self._graph.input("offset", *[n_raw] * (n_raw > 1))
        return self._graph("Reshape", given, [-1, n_raw])

    def _linked(self, raw: str, link: Link) -> _Answer:
        graph = self._graph
        if link.ranks:
            rising, _ = graph.several(2, "TopK", raw, [len(link.ranks)], largest=0)
            return _Answer(graph("Gather", rising, link.ranks, axis=1))
        if link.inverse in ("identity", "exponential"):
            return _Answer(raw if link.inverse == "identity" else graph("Exp", raw))
        if link.inverse == "softmax":
            return _Answer(graph("Softmax", graph("Mul", raw, link.scale), axis=1), raw)
        by_output = graph("Mul", graph("Unsqueeze", raw, [2]), [0.0, link.scale])
        return _Answer(graph("Flatten", graph("Softmax", by_output, axis=2)), raw)

    def _member(self, member: Any, table: _Table) -> _Answer:
        if vars(member).get("voting") == "majority":
            raise ValueError("A member with voting='majority' has no export.")
        return self.answer(member, table)

    def _mean(self, model: Any, tensor: str, members: list[access.Member], is_hard: bool) -> str:
        graph, total = self._graph, None
        for _, member, columns, weight in members:
            scores = self._member(member, _Table(tensor, columns)).scores
            if is_classifier(model):
                places = class_matrix(model, member)
                scores = (
                    graph("Gather", places, graph("ArgMax", scores, axis=1, keepdims=0))
                    if is_hard or not hasattr(member, "predict_proba")
                    else graph("MatMul", scores, places)
                )
            scores = graph("Mul", scores, float(weight))
            total = scores if total is None else graph("Add", total, scores)
        return graph("Div", total, float(np.sum([member.weight for member in members])))

    def _weighted_median(self, predictions: str, votes: np.ndarray) -> _Answer:
        graph, (amounts, half) = self._graph, median_amounts(votes)
        rising, order = graph.several(2, "TopK", predictions, [len(amounts)], largest=0)
        is_below = graph("Less", graph("CumSum", graph("Gather", amounts, order), 1), half)
        place = graph("ArgMin", graph.cast(is_below, np.int32), axis=1)
        return _Answer(graph("GatherElements", rising, place, axis=1))

    def _stack(self, stack: Any, table: _Table) -> _Answer:
        graph, given, n_inputs = self._graph, table, int(table.columns.max()) + 1
        first_columns = graph("Slice", table.tensor, [0], [n_inputs], [1])
        for layer in access.stack_layers(stack):
            passed = table.columns if layer.passes_through else table.columns[:0]
            outputs = (self._stacked(stack, stacked, given) for stacked in layer.members)
            tensor = graph("Concat", first_columns, *outputs, axis=1)
            given = _Table(tensor, np.r_[n_inputs + np.arange(sum(layer.widths)), passed])
        final = self._member(stack.final_estimator_, given)
        if not is_classifier(stack) or len(stack.final_estimator_.classes_) == len(stack.classes_):
            return final
        places = np.eye(len(stack.classes_))[stack.final_estimator_.classes_]
        return _Answer(graph("MatMul", final.scores, places))

    def _stacked(self, stack: Any, stacked: StackMember, table: _Table) -> str:
        """The columns that a member gives the next layer, as `StackMember.columns` does."""
        graph, (scores, decisions) = self._graph, self._member(stacked.estimator, table)
        if not is_classifier(stacked.estimator):
            return scores
        classes = stacked.estimator.classes_
        if stacked.method == "predict_proba":
            return graph("MatMul", scores, stacked.columns(classes, np.eye(len(classes))))
        if stacked.method == "predict":
            is_numeric = classes.dtype.kind in "biuf"
            labels = classes if is_numeric else places_among(classes, stack.classes_)
            return graph("Gather", labels.astype(float), graph("ArgMax", scores, axis=1))
        if decisions is None or len(classes) < stacked.n_classes:
            raise ValueError(
                f"The decision_function of the member {stacked.name!r} has no export. Use "
                "stack_method='predict_proba'."
            )
        return decisions
