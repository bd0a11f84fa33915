"""From whatever the user passed as X to `Features`."""

import numbers
from collections.abc import Collection
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse

from gpuensemble.core.arrays import as_cupy, is_on_gpu, to_host
from gpuensemble.data.arrow import in_plain_types
from gpuensemble.data.columns import from_array, from_series
from gpuensemble.data.features import ArrayFeatures, ColumnFeatures, Features, column_label
from gpuensemble.data.sparse import SparseFeatures
from gpuensemble_kernels.common.compile import Array
from gpuensemble_kernels.common.nodes import MAX_FEATURES

MAX_ROWS = 2**30 - 1


def as_array(values: Any) -> Array:
    """A NumPy or CuPy array, in which what was masked is missing and no number has become text."""
    if np.ma.is_masked(values):
        is_numeric = values.dtype.kind in "biuf"
        return np.where(values.mask, np.nan if is_numeric else np.array(None), values.data)
    array = as_cupy(values) if is_on_gpu(values) else np.asarray(in_plain_types(values))
    if array.dtype.kind in "SU" and not isinstance(values, np.ndarray):
        objects = np.asarray(values, dtype=object)
        if array.ndim == 2 or not all(isinstance(item, str | bytes) for item in objects.flat):
            return objects
    return array


def as_table(X: Any) -> Any:
    """X as a data frame, sparse matrix or array, with a shape that a model can take."""
    X = in_plain_types(X)
    if type(X) is not np.ndarray and nw.dependencies.is_into_dataframe(X):  # a slow test
        table = nw.from_native(X, eager_only=True)
    elif sparse.issparse(X):
        table = X
    else:
        table = as_array(X)
    _check_shape(table.shape, X)
    if getattr(getattr(table, "dtype", None), "kind", None) == "c":
        raise ValueError("Complex data not supported.")
    return table


def _check_shape(shape: tuple[int, ...], X: Any) -> None:
    if not shape:
        raise ValueError(f"X must be an array or a data frame in memory; got a {type(X).__name__}.")
    if len(shape) != 2:
        raise ValueError(
            f"Expected 2D array, got {len(shape)}D array instead. Reshape your data, with "
            "reshape(-1, 1) if it is one feature or reshape(1, -1) if it is one sample."
        )
    for length, most, unit in zip(
        shape, (MAX_ROWS, MAX_FEATURES), ("sample", "feature"), strict=True
    ):
        if length == 0:
            raise ValueError(
                f"Found array with 0 {unit}(s) (shape={shape}) while a minimum of 1 is required."
            )
        if length > most:
            raise ValueError(f"X has {length:,} {unit}s, and the limit is {most:,}.")


def names_of(table: Any) -> list[str] | None:
    is_named = isinstance(table, nw.DataFrame) and all(isinstance(n, str) for n in table.columns)
    return table.columns if is_named else None


def read_features(table: Any, categories: Collection[int]) -> Features:
    """Read a table from `as_table`. `categories` are the features known to be categories."""
    names = names_of(table)
    if isinstance(table, nw.DataFrame):
        columns = [
            from_series(series, column_label(names, j), j in categories)
            for j, series in enumerate(table.iter_columns())
        ]
        return ColumnFeatures(columns, names)
    if sparse.issparse(table):
        return SparseFeatures.of(table)
    if table.dtype.kind not in "biuf":
        if table.dtype.kind in "SU":
            raise ValueError(
                "X is a NumPy array of text, so its numbers cannot be told from its categories. "
                "Pass a data frame, or an array with dtype=object."
            )
        return ColumnFeatures(
            [from_array(v, column_label(None, j), j in categories) for j, v in enumerate(table.T)]
        )
    if not is_on_gpu(table) and not (table.dtype.isnative and table.flags.aligned):
        table = table.astype(table.dtype.newbyteorder("="))
    return ArrayFeatures(table.astype(np.float64) if table.itemsize > 8 else table)


def declared_categories(categorical_features: Any, table: Any) -> set[int]:
    """The features that `categorical_features` picks by position, by name or as a mask."""
    if categorical_features is None or isinstance(categorical_features, str):
        return set()
    chosen, n_features, names = list(to_host(categorical_features)), table.shape[1], names_of(table)
    if chosen and all(isinstance(item, bool | np.bool_) for item in chosen):
        if len(chosen) != n_features:
            raise ValueError(
                f"categorical_features is a mask of {len(chosen)}, but X has {n_features} features."
            )
        return set(np.flatnonzero(chosen).tolist())
    positions = {name: position for position, name in enumerate(names or [])}
    features = set()
    for item in chosen:
        feature = positions.get(item) if isinstance(item, str) else item
        if not (isinstance(feature, numbers.Integral) and 0 <= int(feature) < n_features):
            raise ValueError(
                f"categorical_features lists {item!r}, which is neither a column name of X nor a "
                f"position from 0 to {n_features - 1}."
            )
        features.add(int(feature))
    return features
