"""What one fit learns from: a view of a table, with its targets and weights."""

from collections.abc import Hashable
from functools import cached_property
from typing import Any

import joblib
import numpy as np

from gpuensemble.backends.cpu.backend import CpuBackend
from gpuensemble.backends.protocol import Backend
from gpuensemble.core.arrays import beside, to_host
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
            places = beside(whole.values, places_among(whole.classes[0], classes))
            self._encoded[key] = Labels(places[whole.values[0]], self._source)
        return self._encoded[key]

    @cached_property
    def flat(self) -> "Labels":
        """With a single column as a vector."""
        is_column = self.columns.shape[1:] == (1,)
        return Labels(self.columns[:, 0] if is_column else self.columns, self._source)


class Dataset:
    def __init__(
        self,
        view: View,
        labels: Labels,
        weights: Any,
        is_shared: bool = True,
        bin_weights: BinWeights | None = None,
    ) -> None:
        """`weights` are for the view's rows. A shared source is binned by `bin_weights`."""
        self.view, self.labels, self.weights = view, labels, weights
        self.is_shared, self.bin_weights = is_shared, bin_weights or BinWeights()
        self._targets: dict[Hashable, Targets] = {}

    @classmethod
    def given(cls, X: Any, y: Any, sample_weight: Any = None) -> "Dataset":
        """The arguments of one `fit`, not yet checked."""
        source = X if isinstance(X, Source) else Source(X)
        return cls(View(source), Labels(y, source), sample_weight, is_shared=False)

    def shared(self) -> "Dataset":
        """For several fits. Its weights are checked, and on the host."""
        if self.is_shared:
            return self
        weights = read_weights(CpuBackend(), self.weights, self.view.n_rows)
        return Dataset(self.view, self.labels, weights, bin_weights=BinWeights.of(weights))

    def take(self, rows: np.ndarray | None = None, columns: np.ndarray | None = None) -> "Dataset":
        weights = self.weights if rows is None or self.weights is None else self.weights[rows]
        taken = Dataset(self.view.take(rows, columns), self.labels, weights, True, self.bin_weights)
        if rows is None:
            taken._targets = self._targets
        return taken

    def with_weights(self, weights: np.ndarray | None) -> "Dataset":
        weighted = self.take()
        weighted.weights = weights
        return weighted

    def with_labels(self, labels: Labels) -> "Dataset":
        return Dataset(self.view, labels, self.weights, True, self.bin_weights)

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
        return View(self.view.source, self.view.rows, self.view.columns, answers_on_host=True)

    def targets(self, backend: Backend, classifies: bool) -> Targets:
        """As if only the view's rows had been given, so with only their classes."""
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
    own = read_labels(backend, values.T)
    pairs = zip(whole.classes, own.classes or (), strict=True)
    return Targets(own.values, [classes[present] for classes, present in pairs])
