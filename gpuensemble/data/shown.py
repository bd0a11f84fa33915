"""A table's values as one array, to be shown beside results."""

from collections.abc import Collection
from typing import Any

import numpy as np

from gpuensemble.core.arrays import to_device_of
from gpuensemble.core.table import Kind
from gpuensemble.data.columns import Column
from gpuensemble.data.features import ArrayFeatures
from gpuensemble.data.reading import read_features
from gpuensemble.data.sparse import SparseFeatures
from gpuensemble_kernels.common.compile import Array

_MISSING = "missing"  # NaN among text would fail the sorting in the `shap` package's plots


def shown_values(table: Any, categories: Collection[int], like: Any) -> Array:
    """Numbers, or objects if there are categories or dates, which are then all text."""
    features = read_features(table, categories)
    if isinstance(features, ArrayFeatures):
        return features.array
    if isinstance(features, SparseFeatures):
        return to_device_of(like, features.matrix.toarray())
    has_text = np.isin(features.kinds(), (Kind.CATEGORY, Kind.DATE)).any()
    values = np.empty(features.shape, object if has_text else np.float64)
    for position in range(features.shape[1]):
        values[:, position] = _shown(features.column(position))
    return values


def _shown(column: Column) -> np.ndarray:
    if column.names is not None:
        return np.array([*map(str, column.names), _MISSING], object)[column.values]
    if column.kind != Kind.DATE:
        return column.values
    is_date = ~np.isnan(column.values)
    shown = np.full(len(is_date), _MISSING, object)
    seconds = np.floor(column.values[is_date]).astype(np.int64).astype("datetime64[s]")
    shown[is_date] = np.datetime_as_string(seconds, unit="auto")
    return shown


def as_text(value: Any, sign: str = "") -> str:
    """One of `shown_values`, or any number, to about four digits. A `sign` of "+" shows it."""
    if isinstance(value, str):
        return value
    if value != value:
        return _MISSING
    return format(float(value), sign + (",.0f" if 1000 <= abs(value) < 1e9 else ".4g"))
