"""Reading a few rows to predict: dicts, and small frames with no visit to each column."""

from collections.abc import Collection
from numbers import Integral
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse

from gpuensemble.core.extras import optional_module
from gpuensemble.core.table import Kind
from gpuensemble.data.columns import Column, factorised, from_array, from_series
from gpuensemble.data.features import ArrayFeatures, ColumnFeatures, Features, column_label

MOST_ROWS = 256
_POLARS_NUMBERS = "Float32", "Float64", "Int8", "Int16", "Int32", "Int64", "UInt8", "UInt32"


def are_records(X: Any) -> bool:
    """Whether X is a dict, or a list of them."""
    first = X[0] if isinstance(X, list) and X else X
    return isinstance(first, dict) and not sparse.issparse(first)  # SciPy's DOK format is a dict


def cells_of(records: Any, names: list[str] | None) -> np.ndarray:
    """object [row, column]. Other keys are left out."""
    if names is None:
        raise ValueError("X holds dicts, but the model was fitted without column names in text.")
    records = [records] if isinstance(records, dict) else records
    cells = np.empty((len(records), len(names)), object)
    for row, record in enumerate(records):
        if not isinstance(record, dict):
            raise ValueError(f"Row {row} of X is a {type(record).__name__}, among dicts.")
        record = record if type(record) is dict else dict(record)  # so no key gets a default
        try:
            cells[row] = np.fromiter(map(record.__getitem__, names), object, len(names))
        except KeyError as error:
            raise ValueError(
                f"Row {row} of X has no {error}. Give every column of fit, with None if it is "
                "missing."
            ) from None
    return cells


def from_cells(cells: np.ndarray, names: list[str], categories: Collection[int]) -> Features:
    if not categories and {*map(type, cells.flat)} <= {int, float}:
        return ArrayFeatures(cells.astype(np.float64), names)
    listed = enumerate(cells.T)
    return ColumnFeatures(
        [from_array(v, column_label(names, j), j in categories) for j, v in listed], names
    )


def from_frame(X: Any, names: list[str], categories: Collection[int]) -> Features | None:
    """A small pandas or Polars frame with just these columns, read whole. None for any other."""
    if nw.dependencies.is_pandas_dataframe(X):
        if 0 < len(X) <= MOST_ROWS and X.columns.tolist() == names:
            return _from_pandas(X, names, categories)
    elif nw.dependencies.is_polars_dataframe(X) and 0 < len(X) <= MOST_ROWS and not categories:
        polars = nw.dependencies.get_polars()
        numbers = {getattr(polars, name) for name in _POLARS_NUMBERS}
        if X.columns == names and {*map(type, X.dtypes)} <= numbers:
            return ArrayFeatures(X.to_numpy(), names)
    return None


def _holds_numbers(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf" and dtype.itemsize <= 8


def _from_pandas(X: Any, names: list[str], categories: Collection[int]) -> Features | None:
    dtypes = X.dtypes.tolist()
    if not categories and all(map(_holds_numbers, set(dtypes))):
        return ArrayFeatures(X.to_numpy(np.float64), names)
    if any(hasattr(dtype, "pyarrow_dtype") for dtype in dtypes):  # some cannot become objects
        return None
    columns = []
    for j, (cells, dtype) in enumerate(zip(X.to_numpy(object).T, dtypes, strict=True)):
        if _holds_numbers(dtype):
            column = Column(Kind.NUMBER, cells.astype(dtype))
        elif j in categories and dtype.type is str:
            column = factorised(cells.tolist())
        elif j in categories and dtype == "category":  # its cells may have passed through floats
            column = factorised(X[names[j]].tolist())
        else:
            series = nw.from_native(X[names[j]], series_only=True)
            column = from_series(series, column_label(names, j), j in categories)
        columns.append(column)
    return ColumnFeatures(columns, names)


def frame_of(records: Any, names: list[str] | None) -> Any:
    """Dicts as a pandas frame, in which a row reads the same whatever the others hold."""
    cells = cells_of(records, names)
    cells[np.frompyfunc(lambda cell: cell is None, 1, 1)(cells).astype(bool)] = np.nan
    given = optional_module("pandas", "frames").DataFrame(cells, columns=names, dtype=object)
    frame = given.infer_objects()
    for name, column in zip(given, cells.T, strict=True):
        if any(isinstance(cell, Integral) and abs(int(cell)) > 2**53 for cell in column):
            frame[name] = given[name]  # floats would merge such codes
    return frame
