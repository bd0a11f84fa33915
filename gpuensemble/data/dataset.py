"""What the user gave: a view of a table, with its labels and weights."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import joblib
import numpy as np

from gpuensemble.backends.cpu.backend import CpuBackend
from gpuensemble.backends.protocol import Backend
from gpuensemble.core.arrays import to_device_of, to_host
from gpuensemble.data.quantile_sample import BinWeights
from gpuensemble.data.targets import (
    Targets,
    as_columns,
    places_among,
    read_labels,
    read_values,
    read_weights,
)
from gpuensemble.data.views import Source, View, rows_of
from gpuensemble_kernels.common.compile import Array


class Labels:
    """The y of a whole source, which is read and uploaded once."""

    def __init__(self, y: Any, source: Source) -> None:
        self.y, self._source = y, source
        self._targets: dict[Hashable, Targets] = {}
        self._encoded: dict[Hashable, Labels] = {}

    @cached_property
    def host_y(self) -> Any:
        return to_host(self.y)

    @cached_property
    def columns(self) -> Array:
        return as_columns(self.y, self._source.n_rows)

    def targets(self, backend: Backend, classifies: bool) -> Targets:
        key = backend.name, classifies
        if key not in self._targets:
            self._targets[key] = (read_labels if classifies else read_values)(backend, self.columns)
        return self._targets[key]

    def encoded(self, backend: Backend, classes: np.ndarray) -> "Labels":
        """Labels of one output as their places in `classes`."""
        key = tuple(classes.tolist())
        if key not in self._encoded:
            whole = self.targets(backend, classifies=True)
            assert whole.classes is not None
            places = to_device_of(whole.values, places_among(whole.classes[0], classes))
            self._encoded[key] = Labels(places[whole.values[0]], self._source)
        return self._encoded[key]

    @cached_property
    def flat(self) -> "Labels":
        """The same labels, with a single column as a vector."""
        is_column = self.columns.shape[1:] == (1,)
        return Labels(self.columns[:, 0] if is_column else self.columns, self._source)


@dataclass(eq=False)
class Dataset:
    """What the user gave to `fit`: X, y and weights, or some rows and columns of them."""

    view: View  # the rows and columns of X
    labels: Labels  # for all rows of the view's source
    weights: Any  # for the view's rows; may be None
    #: The weights by which all fits that share the source bin it. None if there is just one fit.
    bin_weights: BinWeights | None = None
    groups: np.ndarray | None = None  # of the view's rows, for members that make their own folds
    _targets: dict[Hashable, Targets] = field(default_factory=dict)  # a cache

    @classmethod
    def given(cls, X: Any, y: Any, sample_weight: Any = None) -> "Dataset":
        """The arguments of one `fit`, not yet checked."""
        source = X if isinstance(X, Source) else Source(X)
        return cls(View(source), Labels(y, source), sample_weight)

    def shared(self) -> "Dataset":
        """The same data for several fits. Its weights are checked, and on the host."""
        if self.bin_weights is not None:
            return self
        weights = read_weights(CpuBackend(), self.weights, self.view.n_rows)
        return Dataset(self.view, self.labels, weights, BinWeights.of(weights), self.groups)

    def take(self, rows: np.ndarray | None = None, columns: np.ndarray | None = None) -> "Dataset":
        """Some rows and columns, which share the source's bins. None is all."""
        weights = self.weights if rows is None or self.weights is None else self.weights[rows]
        view, targets = self.view.take(rows, columns), self._targets if rows is None else {}
        groups = self.groups if rows is None or self.groups is None else self.groups[rows]
        by = self.bin_weights or BinWeights()
        return Dataset(view, self.labels, weights, by, groups, targets)

    def with_weights(self, weights: np.ndarray | None) -> "Dataset":
        return replace(self.take(), weights=weights)

    def with_groups(self, groups: Any) -> "Dataset":
        """A splitter may take groups of another shape, which members then do not get."""
        listed = np.asarray(to_host(groups))
        return replace(self, groups=listed) if listed.shape == (self.view.n_rows,) else self

    def with_labels(self, labels: Labels) -> "Dataset":
        return Dataset(
            self.view, labels, self.weights, self.bin_weights or BinWeights(), self.groups
        )

    @cached_property
    def key(self) -> Hashable:
        """Equal for shared datasets that hold the same."""
        return self.labels, self.view.rows_key, joblib.hash((self.view.columns, self.weights))

    @cached_property
    def y(self) -> Any:
        rows = self.view.rows
        return self.labels.y if rows is None else rows_of(self.labels.y, rows)

    @cached_property
    def host_y(self) -> Any:
        rows = self.view.rows
        return self.labels.host_y if rows is None else rows_of(self.labels.host_y, rows)

    @cached_property
    def host_view(self) -> View:
        """The view, for results that should come to the host."""
        view = self.view.take()
        view.like = None
        return view

    def targets(self, backend: Backend, classifies: bool) -> Targets:
        """The targets of the view's rows, with only the classes that occur in those."""
        key, whole = (backend.name, classifies), self.labels.targets(backend, classifies)
        if self.view.rows is None:
            return whole
        if key not in self._targets:
            self._targets[key] = _targets_of(backend, whole, self.view.rows)
        return self._targets[key]


def _targets_of(backend: Backend, whole: Targets, rows: np.ndarray) -> Targets:
    values = backend.xp.take(whole.values, backend.asarray(rows.astype(np.int32)), axis=1)
    if whole.classes is None:
        return Targets(values, None)
    found = read_labels(backend, values.T)
    pairs = zip(whole.classes, found.classes or (), strict=True)
    return Targets(found.values, [classes[present] for classes, present in pairs])
