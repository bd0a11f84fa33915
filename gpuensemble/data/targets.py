"""Labels, regression targets and sample weights, checked and put on the device."""

import numbers
from collections.abc import Sized
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from gpuensemble.backends.protocol import Backend
from gpuensemble.core.arrays import comparable, is_on_gpu, module_of, scalar, sized_by_data, to_host
from gpuensemble.core.collective import LOCAL, Collective
from gpuensemble.data.columns import is_missing
from gpuensemble.data.reading import as_array
from gpuensemble_kernels.common.compile import Array


@dataclass(frozen=True, eq=False)
class Targets:
    """The labels or values that a model learns, on the device."""

    values: Array  # [output, row]: float64, or int32 indices into each output's classes
    classes: list[np.ndarray] | None  # of each output; None for regression
    collective: Collective = LOCAL  # reduces over all rows, if these are one shard of them

    @property
    def n_outputs(self) -> int:
        return len(self.values)

    @property
    def channels_per_output(self) -> list[int]:
        return [1] * self.n_outputs if self.classes is None else list(map(len, self.classes))

    def of(self, output: int) -> "Targets":
        """One output by itself."""
        if self.n_outputs == 1:
            return self
        part = slice(output, output + 1)
        return replace(self, values=self.values[part], classes=self.classes and self.classes[part])


def as_columns(y: Any, n_rows: int, beside: str = "X") -> Array:
    """y as a NumPy or CuPy array, of one or two dimensions."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if sparse.issparse(y):
        raise ValueError("A sparse y is not supported; pass y.toarray().")
    y = as_array(y)
    if y.ndim not in (1, 2) or 0 in y.shape[1:]:
        raise ValueError(f"y must have one column or several; got an array of shape {y.shape}.")
    if len(y) != n_rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: {beside} has {n_rows} "
            f"and y has {len(y)}."
        )
    if y.dtype.kind == "c":
        raise ValueError("Complex data not supported.")
    return y


def refuse_missing(y: Any) -> None:
    """Raise if y has a missing value. Splitters and scorers would fail, or count it as an error."""
    if y is None or sparse.issparse(y):
        return
    try:
        values = as_array(to_host(y))
    except ValueError:  # rows of different lengths, for another library's estimator
        return
    if values.dtype.kind in "OT":
        cells = values.ravel().tolist()
        with suppress(TypeError):
            cells = set(cells)
        has_gap = any(not isinstance(cell, Sized) and is_missing(cell) for cell in cells)
    else:
        has_gap = values.dtype.kind in "fmM" and np.isnan(values).any()
    if has_gap:
        raise ValueError("Input y contains NaN or a missing label.")


def finite_floats(backend: Backend, values: Array, name: str) -> Array:
    if values.dtype.kind in "mM":
        raise ValueError(f"{name} must hold numbers, not {values.dtype}.")
    if not is_on_gpu(values):
        if values.dtype == object and any(map(is_missing, values.flat)):
            raise ValueError(f"Input {name} contains NaN or a missing value.")
        try:
            values = values.astype(np.float64, copy=False)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{name} must hold numbers: {error}") from None
    xp = backend.xp
    values = xp.array(comparable(backend.asarray(values)), np.float64, order="C")
    if not scalar(xp.isfinite(values).all()):
        flaw = "NaN" if xp.isnan(values).any() else "infinity"
        raise ValueError(f"Input {name} contains {flaw}.")
    return values


def read_values(backend: Backend, y: Array) -> Targets:
    return Targets(finite_floats(backend, y.reshape(len(y), -1).T, "y"), None)


def _check_classes(classes: list[Any]) -> None:
    if any(map(is_missing, classes)):
        raise ValueError("Input y contains NaN or a missing label.")
    for label in classes:
        if isinstance(label, float | np.floating) and not float(label).is_integer():
            if np.isinf(label):
                raise ValueError("Input y contains infinity.")
            raise ValueError(
                f"Unknown label type: continuous. A classifier needs classes, but y holds {label}."
            )


def _encode_labels(backend: Backend, labels: Array) -> tuple[np.ndarray, Array]:
    if labels.dtype.kind in "biuf" and labels.dtype.isnative and labels.itemsize <= 8:
        labels = backend.asarray(labels)
    if labels.dtype != object:
        xp, dtype, labels = module_of(labels), labels.dtype, comparable(labels)
        classes = sized_by_data("unique", labels)
        on_host = to_host(classes).astype(dtype, copy=False)
        _check_classes(on_host.tolist())
        return on_host, backend.asarray(xp.searchsorted(classes, labels).astype(np.int32))
    items = labels.tolist()  # hashing these is far quicker than sorting them
    try:
        distinct = list(set(items))
        _check_classes(distinct)
        index_of = {label: index for index, label in enumerate(sorted(distinct))}
    except TypeError as error:
        raise ValueError(
            f"The labels in y must be of one type that can be sorted: {error}"
        ) from None
    indices = np.fromiter(map(index_of.__getitem__, items), np.int32, len(items))
    classes = np.fromiter(index_of, object)
    is_numeric = all(isinstance(label, numbers.Real | np.bool_) for label in classes)
    return np.array(list(classes)) if is_numeric else classes, backend.asarray(indices)


def read_labels(backend: Backend, y: Array) -> Targets:
    columns = y.reshape(len(y), -1)
    encoded = [_encode_labels(backend, columns[:, output]) for output in range(columns.shape[1])]
    return Targets(backend.xp.stack([pair[1] for pair in encoded]), [pair[0] for pair in encoded])


def places_among(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Each label's index in `classes`, or -1."""
    index_of = {label: index for index, label in enumerate(classes.tolist())}
    return np.array([index_of.get(label, -1) for label in labels.tolist()], np.int64)


def read_known_labels(backend: Backend, y: Array, known: list[np.ndarray]) -> Targets:
    """Labels as indices into each output's known classes; -1 for any other."""
    found, indices = read_labels(backend, y), []
    for values, classes, wanted in zip(found.values, found.classes or (), known, strict=True):
        indices.append(backend.asarray(places_among(classes, wanted).astype(np.int32))[values])
    return Targets(backend.xp.stack(indices), known)


def read_targets(backend: Backend, y: Array, classes: list[np.ndarray] | None) -> Targets:
    """Values, or with `classes` labels as their indices."""
    return read_values(backend, y) if classes is None else read_known_labels(backend, y, classes)


def read_weights(backend: Backend, sample_weight: Any, n_rows: int) -> Array | None:
    if sample_weight is None:
        return None
    if isinstance(sample_weight, numbers.Real):
        sample_weight = np.full(n_rows, sample_weight)
    weights = as_array(sample_weight)
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n_rows} rows.")
    weights = finite_floats(backend, weights, "sample_weight")
    if (lightest := scalar(weights.min())) < 0:
        raise ValueError(f"sample_weight must not be negative, but it holds {lightest}.")
    return weights


def rows_that_count(weights: Array | None) -> Array | None:
    """The rows whose weight is above zero; None is all."""
    if weights is None:
        return None
    rows = sized_by_data("flatnonzero", weights)
    if len(rows) == 0:
        raise ValueError("Sample weights must contain at least one non-zero number.")
    return None if len(rows) == len(weights) else rows
