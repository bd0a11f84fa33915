"""The float64 matrix that an exported model takes in place of a user's table."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import is_outlier_detector
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from gpuensemble.backends.calls import on_one_gpu
from gpuensemble.core.arrays import to_host
from gpuensemble.core.docstrings import with_shared_text
from gpuensemble.core.table import (
    FIRST_LEVEL,
    MISSING_LEVEL,
    NEW_LEVEL,
    Bins,
    Kind,
    LevelName,
    Levels,
    count_places,
)
from gpuensemble.data.binning import check_kinds
from gpuensemble.data.features import column_label
from gpuensemble.data.levels import in_order, level_codes
from gpuensemble.data.reading import read_features
from gpuensemble.estimators import access
from gpuensemble.estimators._base.composition import Composition
from gpuensemble.estimators._base.members import is_ours
from gpuensemble.estimators.stacking import LINEAR, Stack
from gpuensemble_kernels.common.records import MISSING

_MOST_UNCHANGED_CODE = 2**16  # Treelite's runtimes keep a bit for each code up to the largest
DERIVED = -1  # a column that is a member's output, and no input


@dataclass(frozen=True, eq=False)
class Lookup:
    """A number for each code of an exported column."""

    column: int  # of the exported matrix
    values: np.ndarray  # for NaN, for a code that it does not know, and then for 0, 1 and so on


def _readers(model: Any, columns: np.ndarray, name: str) -> Iterator[tuple[Bins | None, Any]]:
    """The bins of each part that reads columns, or None if it takes them as numbers."""
    if type(model) in LINEAR:
        yield None, columns
    elif fitted := access.fitted_trees(model) or access.fitted_mixture(model):
        yield fitted.bins, columns
    elif isinstance(model, Stack):
        given = columns
        for layer in access.stack_layers(model):
            for stacked in layer.members:
                yield from _readers(stacked.estimator, given, f"the member {stacked.name!r}")
            passed = columns if layer.passes_through else columns[:0]
            given = np.r_[np.full(sum(layer.widths), DERIVED), passed]
        yield from _readers(model.final_estimator_, given, "the final estimator")
    elif isinstance(model, Composition) or is_ours(model):
        unnamed = f"the estimator of {type(model).__name__}"
        for member in access.separate_members(model, columns):
            role = unnamed if member.name is None else f"the member {member.name!r}"
            yield from _readers(member.estimator, member.columns, role)
    elif type(model) is not DummyClassifier or model.strategy != "prior":
        remedy = " Use prefit in its place." if isinstance(model, FrozenEstimator) else ""
        raise ValueError(
            f"{type(model).__name__} ({name}) is no part of gpuensemble, so it cannot be "
            f"exported.{remedy}"
        )


def check_has_runtime_form(model: Any, target: str) -> None:
    """Raise for a model whose trees could be exported, but would give another output than it."""
    output = "anomaly scores" if is_outlier_detector(model) else access.output_beyond_sums(model)
    if output:
        raise ValueError(f"There is no {target} export of {output} ({type(model).__name__}).")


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
        self.with_thresholds: set[int] = set()  # in the others, only being missing can matter
        #: The columns in which some member tells a missing value from a new name.
        self.tells_new: set[int] = set()
        for bins, columns in _readers(model, self.columns, "the model"):
            kinds = np.full(len(columns), Kind.NUMBER) if bins is None else bins.column_kinds
            is_numeric = (kinds != Kind.CATEGORY) & (columns != DERIVED)
            self.kinds[columns[is_numeric]] = kinds[is_numeric]
            varied = columns if bins is None else columns[bins.columns[bins.n_bins > 1]]
            self.with_thresholds.update(varied.tolist())
            for feature, levels in ({} if bins is None else bins.levels).items():
                self.levels[int(columns[feature])].update(levels)
            for feature, lookup in ({} if bins is None else bins.lookups).items():
                if bins and lookup[MISSING_LEVEL] != lookup[NEW_LEVEL]:
                    self.tells_new.add(int(columns[bins.columns[feature]]))


class Inputs(InputColumns):
    """The columns of the exported matrix, with a code for each category."""

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        if DERIVED in self.levels:
            raise ValueError("A layer that takes a member's output as a category has no export.")
        self.codes = {
            column: self._codes(column, self.levels[column]) for column in sorted(self.levels)
        }
        self.new_codes = {j: 1 + max(self.codes[j].values(), default=-1) for j in self.tells_new}
        self._lookups: dict[tuple[Bins, int, int], Lookup] = {}

    def places(self, levels: Levels, column: int) -> np.ndarray:
        """For each value of a `Lookup` of the column, its place in a member's own lookups."""
        codes = self.codes[column]
        places = np.full(count_places(codes) + 1, NEW_LEVEL)  # so that it has a code 0
        places[MISSING_LEVEL] = MISSING_LEVEL
        places[[FIRST_LEVEL + codes[name] for name in levels]] = np.add(
            FIRST_LEVEL, [*levels.values()]
        )
        return places

    def lookup(self, bins: Bins, feature: int, column: int) -> Lookup:
        """From the column's exported codes to those of a member's feature that is made of it."""
        if (key := (bins, feature, column)) not in self._lookups:
            values = bins.lookups[feature][self.places(bins.levels[bins.columns[feature]], column)]
            self._lookups[key] = Lookup(column, np.where(values == MISSING, np.nan, values))
        return self._lookups[key]

    def label(self, column: int) -> str:
        return column_label(self.names, column)

    def _codes(self, column: int, names: set[LevelName]) -> Levels:
        if all(isinstance(name, int) and 0 <= name < _MOST_UNCHANGED_CODE for name in names):
            return {name: int(name) for name in in_order(names)}
        if self.kinds[column] != Kind.CATEGORY:
            raise ValueError(
                f"Some members take the {self.label(column)} as numbers and others as categories, "
                "which one exported column cannot be."
            )
        return {name: code for code, name in enumerate(in_order(names))}

    def description(self) -> dict[str, str]:
        """Feature names and category codes as JSON, for a server that has no gpuensemble."""
        categories = {column: list(codes.items()) for column, codes in self.codes.items()}
        notes: dict[str, Any] = {"feature_names": self.names, "categories": categories}
        notes |= {"new_categories": self.new_codes} if self.new_codes else {}
        return {name: json.dumps(note) for name, note in notes.items()}


@with_shared_text
@on_one_gpu
def to_matrix(model: Any, X: Any) -> np.ndarray:
    """Convert a table to the matrix that a model's ONNX, Treelite and SHAP forms take.

    Numbers stay as they are, dates become seconds, and categories become codes. If a column's
    categories are whole numbers from 0 to 65,535, those are the codes; other names are numbered in
    sorted order. A missing value is NaN. So is a category that `fit` did not see, unless the model
    treats the two differently: then it gets the code after the last.

    Parameters
    ----------
    $model $X

    Returns
    -------
    matrix : ndarray of shape (n_samples, n_features)
        The rows as float64, on the host.

    Examples
    --------
    >>> import pandas as pd
    >>> from gpuensemble import DecisionTreeClassifier, to_matrix
    >>> X = pd.DataFrame({"age": [30, 40], "town": ["York", "Bath"]})
    >>> to_matrix(DecisionTreeClassifier().fit(X, [0, 1]), X).tolist()
    [[30.0, 1.0], [40.0, 0.0]]
    """
    inputs, table = Inputs(model), access.check_columns(model, X)
    named = {c: codes for c, codes in inputs.codes.items() if inputs.kinds[c] == Kind.CATEGORY}
    features, matrix = read_features(table, named), np.full(table.shape, np.nan)
    check_kinds(features, inputs.kinds)
    for position in range(table.shape[1]):
        column = features.column(position)
        if position in named:
            new, label = inputs.new_codes.get(position, np.nan), inputs.label(position)
            matrix[:, position] = to_host(level_codes(named[position], column, label, new))
        elif column.names is None:
            matrix[:, position] = to_host(column.values)
    return matrix
