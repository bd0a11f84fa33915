"""The float64 matrix that an exported model takes in place of a user's table."""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from gpuensemble.backends.calls import on_one_gpu
from gpuensemble.core.arrays import to_host
from gpuensemble.core.table import Bins, Kind, LevelName, Levels
from gpuensemble.data.binning import check_kinds
from gpuensemble.data.features import column_label
from gpuensemble.data.levels import in_order, level_codes
from gpuensemble.data.reading import read_features
from gpuensemble.estimators.base import TreeEstimator
from gpuensemble.estimators.composition import Composition
from gpuensemble.estimators.members import is_ours
from gpuensemble.estimators.stack import Stack
from gpuensemble.io.classes import LINEAR

_MOST_OWN_CODE = 2**16  # Treelite's runtimes keep a bit for each code up to the largest
DERIVED = -1  # a column that is a member's output, and no input


def copies_in(model: Any, columns: np.ndarray) -> Iterator[tuple[Any, np.ndarray]]:
    """The members of bagging or AdaBoost, each with its columns."""
    features = vars(model).get("estimators_features_", [slice(None)] * len(model))
    return ((own, columns[f]) for own, f in zip(model._members, features, strict=True))


def _readers(model: Any, columns: np.ndarray, name: str) -> Iterator[tuple[Bins | None, Any]]:
    """The bins of each part that reads columns, or None if it takes them as numbers."""
    if type(model) in LINEAR:
        yield None, columns
    elif isinstance(model, TreeEstimator | Composition) and "_model" in vars(model):
        yield model._model.bins, columns
    elif isinstance(model, Stack):
        given, passed = columns, columns if model._passes_through else columns[:0]
        for layer, widths in zip(model._fitted_layers(), model._widths, strict=True):
            for own in layer:
                yield from _readers(own.member, given, f"the member {own.name!r}")
            given = np.r_[np.full(sum(widths), DERIVED), passed]
        yield from _readers(model.final_estimator_, given, "the final estimator")
    elif isinstance(model, Composition):
        for own_name, member in model._fitted_members():
            yield from _readers(member, columns, f"the member {own_name!r}")
    elif is_ours(model):
        for member, own_columns in copies_in(model, columns):
            yield from _readers(member, own_columns, f"the estimator of {type(model).__name__}")
    elif type(model) is not DummyClassifier or model.strategy != "prior":
        remedy = " Use prefit in its place." if isinstance(model, FrozenEstimator) else ""
        raise ValueError(
            f"{type(model).__name__} ({name}) is no part of gpuensemble, so it cannot be "
            f"exported.{remedy}"
        )


class InputColumns:
    """What each of a fitted model's columns holds, over all its members."""

    def __init__(self, model: Any) -> None:
        if not is_ours(model):
            raise ValueError(f"{type(model).__name__} is no estimator of gpuensemble.")
        check_is_fitted(model)
        self.columns = np.arange(model.n_features_in_)
        self.names = [*vars(model).get("feature_names_in_", ())] or None
        self.kinds = np.full(len(self.columns), Kind.CATEGORY, np.uint8)
        #: For each column that some member takes as categories.
        self.levels: dict[int, set[LevelName]] = defaultdict(set)
        for bins, columns in _readers(model, self.columns, "the model"):
            kinds = np.full(len(columns), Kind.NUMBER) if bins is None else bins.kinds
            is_numeric = (kinds != Kind.CATEGORY) & (columns != DERIVED)
            self.kinds[columns[is_numeric]] = kinds[is_numeric]
            for feature, levels in ({} if bins is None else bins.levels).items():
                self.levels[int(columns[feature])].update(levels)


class Inputs(InputColumns):
    """With a number for each category."""

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        if DERIVED in self.levels:
            raise ValueError("A layer that takes a member's output as a category has no export.")
        self.codes = {
            column: self._codes(column, self.levels[column]) for column in sorted(self.levels)
        }

    def label(self, column: int) -> str:
        return column_label(self.names, column)

    def _codes(self, column: int, names: set[LevelName]) -> Levels:
        if all(isinstance(name, int) and 0 <= name < _MOST_OWN_CODE for name in names):
            return {name: int(name) for name in in_order(names)}
        if self.kinds[column] != Kind.CATEGORY:
            raise ValueError(
                f"Some members take the {self.label(column)} as numbers and others as categories, "
                "which one exported column cannot be."
            )
        return {name: code for code, name in enumerate(in_order(names))}

    def description(self) -> dict[str, str]:
        """As JSON, for a server that has no gpuensemble."""
        categories = {column: list(codes.items()) for column, codes in self.codes.items()}
        return {"feature_names": json.dumps(self.names), "categories": json.dumps(categories)}


@on_one_gpu
def to_matrix(model: Any, X: Any) -> np.ndarray:
    """X as the float64 matrix that the model's ONNX, Treelite and SHAP forms take.

    Numbers stay as they are, dates become seconds, and categories become codes: whole numbers from
    0 to 65,535 are their own, and other names are numbered in sorted order. A missing value or a
    new category is NaN.
    """
    inputs, table = Inputs(model), model._check_columns(X, reset=False)
    named = {c: own for c, own in inputs.codes.items() if inputs.kinds[c] == Kind.CATEGORY}
    features, matrix = read_features(table, named), np.full(table.shape, np.nan)
    check_kinds(features, inputs.kinds)
    for position in range(table.shape[1]):
        column = features.column(position)
        if position in named:
            matrix[:, position] = to_host(
                level_codes(named[position], column, inputs.label(position))
            )
        elif column.names is None:
            matrix[:, position] = to_host(column.values)
    return matrix
