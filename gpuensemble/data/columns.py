"""One column of a user's table, as numbers or as names."""

import datetime
import numbers
from decimal import Decimal
from typing import Any, NamedTuple
from uuid import UUID

import narwhals as nw
import numpy as np

from gpuensemble.core.arrays import comparable, module_of, scalar, sized_by_data, to_host
from gpuensemble.core.table import Kind, LevelName
from gpuensemble.data.arrow import in_plain_types, is_view_or_uuid
from gpuensemble_kernels.common.compile import Array

_SECOND = np.timedelta64(1, "s")
_TEXT = (str, bytes, UUID)
_DATES = (datetime.date, np.datetime64)
_DURATIONS = (datetime.timedelta, np.timedelta64, datetime.time)  # the last, since midnight


class Column(NamedTuple):
    """Numbers with NaN for missing; or, if there are `names`, indices into them with -1."""

    kind: Kind
    values: Array
    names: list[LevelName] | None = None
    order: list[LevelName] | None = None  # all names of an ordered type

    def is_blank(self) -> bool:
        """Whether all values are missing, so that the column could be of any kind."""
        missing = self.values != self.values if self.names is None else self.values < 0
        return scalar(missing.all())

    def as_names(self, label: str) -> "Column":
        if self.names is not None:
            return self
        xp, values = module_of(self.values), comparable(self.values)
        present = values == values
        names = sized_by_data("unique", values[sized_by_data("flatnonzero", present)])
        on_host = to_host(names).astype(self.values.dtype)
        if np.isinf(on_host).any():
            raise ValueError(f"Input X contains infinity, in {label}.")
        indices = xp.where(present, xp.searchsorted(names, values), -1)
        return Column(Kind.CATEGORY, indices, list(map(_plain, on_host)))


def is_missing(value: Any) -> bool:
    pandas = nw.dependencies.get_pandas()
    return value is None or (pandas is not None and value is pandas.NA) or bool(value != value)


def _is_number(value: Any) -> bool:
    is_real = isinstance(value, numbers.Real | Decimal | np.bool_)
    return is_real and not isinstance(value, np.timedelta64)  # NumPy counts that as an integer


def _plain(name: Any) -> LevelName:
    """A name as a Python value that does not depend on the type it came in.

    3 and 3.0 are one name, since a gap turns integers into floats; so is 0.1 in either precision.
    """
    if isinstance(name, _DATES + _DURATIONS):
        name = _seconds(name)
    if not _is_number(name):
        return name.decode() if isinstance(name, bytes) else str(name)
    return int(name) if name % 1 == 0 else float(str(name))


def factorised(items: list[Any]) -> Column:
    names: dict[LevelName, int] = {}
    index_of = {
        item: -1 if is_missing(item) else names.setdefault(_plain(item), len(names))
        for item in dict.fromkeys(items)
    }
    indices = np.fromiter(map(index_of.__getitem__, items), np.int32, len(items))
    return Column(Kind.CATEGORY, indices, list(names))


def _seconds(value: Any) -> float:
    if isinstance(value, np.generic):
        return float(from_array(np.array([value]), "", False).values[0])
    if isinstance(value, datetime.time):
        return _seconds(datetime.datetime.combine(datetime.date(1970, 1, 1), value))
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if not isinstance(value, datetime.datetime):
        value = datetime.datetime.combine(value, datetime.time())
    return (value if value.tzinfo else value.replace(tzinfo=datetime.UTC)).timestamp()


def _from_objects(items: list[Any], label: str, declared_category: bool) -> Column:
    """Python objects: all numbers, all dates, all durations or all text, but for missing ones."""
    types = set(map(type, items))
    if all(issubclass(kind, int | float) for kind in types) and not declared_category:
        return Column(Kind.NUMBER, np.array(items, np.float64))
    known = (*_TEXT, numbers.Real, Decimal, np.generic, *_DATES, *_DURATIONS)
    for item in {type(item): item for item in items}.values():
        if not isinstance(item, known) and (np.ndim(item) or not is_missing(item)):
            raise TypeError(
                f"The {label} holds a {type(item).__name__}, but each cell of the X argument must "
                "be a string, a date or a real number."
            )
    present = [item for item in items if not is_missing(item)]
    if declared_category or (present and all(isinstance(item, _TEXT) for item in present)):
        return factorised(items)
    for kind, belongs, convert in (
        (Kind.NUMBER, _is_number, float),
        (Kind.DATE, lambda item: isinstance(item, _DATES), _seconds),
        (Kind.DURATION, lambda item: isinstance(item, _DURATIONS), _seconds),
    ):
        if all(map(belongs, present)):
            return Column(kind, np.array([np.nan if is_missing(v) else convert(v) for v in items]))
    examples = " and ".join(map(repr, list({type(v): v for v in present}.values())[:3]))
    raise ValueError(
        f"The {label} mixes kinds of value, such as {examples}. Make them all numbers, with None "
        "or NaN for missing ones, or list the column in categorical_features."
    )


def from_array(values: np.ndarray, label: str, declared_category: bool) -> Column:
    """A column of a NumPy array, or a series turned into one."""
    if values.dtype.kind == "M":
        since_1970 = values.astype("datetime64[us]") - np.datetime64(0, "us")
        return Column(Kind.DATE, since_1970 / _SECOND)
    if values.dtype.kind == "m":
        return Column(Kind.DURATION, values / _SECOND)
    if values.dtype.kind in "biuf":
        return Column(Kind.NUMBER, values)
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, but the {label} is complex.")
    return _from_objects(values.tolist(), label, declared_category)


def holds_periods(series: nw.Series[Any]) -> bool:
    return hasattr(getattr(series.to_native(), "dt", None), "start_time")


def _is_text(series: nw.Series[Any]) -> bool:
    """Whether a series surely holds text. A pandas column of objects may hold anything."""
    holds_objects = series.implementation.is_pandas_like() and series.to_native().dtype == object
    return not holds_objects and series.null_count() < len(series)


def _from_names(series: nw.Series[Any]) -> Column:
    """Read a column of names. Its library finds the distinct ones, so Python sees only those."""
    if series.implementation.is_pandas():
        positions, distinct = series.to_native().factorize()
        names = distinct.tolist()
    elif series.null_count() == len(series) or not (
        series.implementation.is_polars() or series.dtype == nw.String
    ):
        return factorised(series.to_list())  # Arrow's dictionaries hold values of any type
    else:
        text = series.cast(nw.String)
        names = text.drop_nulls().unique(maintain_order=True).to_list()
        numbered = text.replace_strict(names, range(len(names)), return_dtype=nw.Int32)
        positions = numbered.fill_null(-1).to_numpy()
    column = factorised([*names, None])
    return column._replace(values=column.values[positions])


def _order_of(series: nw.Series[Any]) -> list[LevelName] | None:
    """The names of an ordered type, or None. Narwhals calls pandas' and Polars' an `Enum`."""
    if isinstance(dtype := series.dtype, nw.Enum):
        return factorised([*dtype.categories]).names
    native = series.to_native()
    native = getattr(getattr(native, "array", None), "__arrow_array__", lambda: native)()
    if not getattr(getattr(native, "type", None), "ordered", False):  # an Arrow dictionary
        return None
    return factorised(native.combine_chunks().dictionary.to_pylist()).names


def from_series(series: nw.Series[Any], label: str, declared_category: bool) -> Column:
    native = series.to_native()
    if hasattr(getattr(native, "dtype", None), "pyarrow_dtype") and is_view_or_uuid(native.dtype):
        series = nw.from_native(in_plain_types(native.array.__arrow_array__()), series_only=True)
    dtype = series.dtype
    is_wide = dtype in (nw.Int128, nw.UInt128)
    if dtype in (nw.Categorical, nw.Enum):
        return _from_names(series)._replace(order=_order_of(series))
    if dtype == nw.String and _is_text(series):
        return _from_names(series)
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    elif (dtype == nw.Decimal or is_wide) and not declared_category:
        series = series.cast(nw.Float64)
    elif declared_category and dtype.is_integer() and (series.null_count() or is_wide):
        return factorised(series.to_list())  # floats would merge large codes
    elif dtype == nw.Unknown and holds_periods(series):
        series = nw.from_native(series.to_native().dt.start_time, series_only=True)
    return from_array(series.to_numpy(), label, declared_category)
