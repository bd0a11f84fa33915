"""What a model must remember of a table's columns, beyond their values and names in text."""

import datetime
from collections.abc import Iterable, Sized
from typing import Any

import narwhals as nw
import numpy as np

from gpuensemble.data.columns import holds_periods, is_missing
from gpuensemble.data.features import column_label
from gpuensemble.data.reading import names_of

_ROWS_PEEKED = 32
_MAY_BE_DATES = (nw.Datetime, nw.Date, nw.Object, nw.Categorical)


def _columns_of(X: Any) -> list[Any] | None:
    if isinstance(X, nw.DataFrame) or nw.dependencies.is_pandas_like_dataframe(X):
        return list(X.columns)
    return nw.from_native(X).columns if nw.dependencies.is_into_dataframe(X) else None


def _as_text(name: Any) -> str:
    """2020 is one name as an integer, a float or text, which is what files and Polars make it."""
    if isinstance(name, tuple):
        return f"({', '.join(map(_as_text, name))})"
    return str(int(name) if isinstance(name, float | np.floating) and name % 1 == 0 else name)


def labels_of(X: Any) -> list[str] | None:
    """A data frame's column names as text, if they are not text: `feature_names_in_` has those."""
    names = _columns_of(X)
    if names is None or all(isinstance(name, str) for name in names):
        return None
    return list(map(_as_text, names))


def check_labels(X: Any, labels: list[str] | None, feature_names: Any) -> None:
    """Compare column names that are not text, in the fit or in X. scikit-learn compares others."""
    if (labels is None and feature_names is None) or (names := _columns_of(X)) is None:
        return
    is_text = all(isinstance(name, str) for name in names)
    if is_text and labels is None:
        return
    in_fit, now = labels or list(feature_names), list(map(_as_text, names))
    if in_fit == now:
        return
    # pandas numbers the columns of a table that has no names.
    is_unnamed = list(map(str, range(len(now)))) in (in_fit, now)
    is_unrelated = (is_text or labels is None) and set(in_fit).isdisjoint(now)
    if (is_unnamed and set(in_fit) != set(now)) or is_unrelated or len(in_fit) != len(now):
        return
    place = next(n for n, name in enumerate(now) if name != in_fit[n])
    raise ValueError(
        f"X has the column {now[place]} at position {place}, where fit had the column "
        f"{in_fit[place]}. Pass the columns of fit, in the same order."
    )


def _zones_among(cells: Iterable[Any]) -> set[bool]:
    """Whether each date has a zone. The first value shows whether the column holds dates."""
    found = set()
    for cell in cells:
        if not isinstance(cell, Sized) and is_missing(cell):
            continue
        if not isinstance(cell, datetime.date | datetime.time | np.datetime64):
            break
        found.add(getattr(cell, "tzinfo", None) is not None)
        if getattr(cells, "dtype", object) != np.dtype(object):  # one type for all
            break
    return found


def _has_zone(dtype: Any) -> bool:
    return getattr(dtype, "time_zone", None) is not None


def _zones_in_series(series: nw.Series[Any]) -> set[bool]:
    if series.implementation.is_pandas() and series.to_native().dtype == object:
        return _zones_among(series.to_numpy())
    dtype = series.dtype
    if dtype in (nw.Datetime, nw.Date) or (dtype == nw.Unknown and holds_periods(series)):
        return {_has_zone(dtype)} if series.null_count() < len(series) else set()
    if dtype == nw.Object:
        return _zones_among(series.to_list())
    if dtype in (nw.Categorical, nw.Enum):
        if (first := series.head(_ROWS_PEEKED)).null_count() == len(first):
            first = series.drop_nulls().head(1)
        return _zones_among(first.to_list())
    return set()


def _may_hold_dates(table: Any, kinds: str = "OM") -> Iterable[int]:
    """`kinds` are NumPy's, for pandas."""
    if not isinstance(table, nw.DataFrame):
        return range(table.shape[1])
    if table.implementation.is_pandas():  # which tells far sooner than narwhals
        return (j for j, own in enumerate(table.to_native().dtypes) if own.kind in kinds)
    return (j for j, own in enumerate(table.schema.dtypes()) if own in _MAY_BE_DATES)


def zones_of(table: Any, columns: Iterable[int] | None = None) -> dict[int, set[bool]]:
    """For each column with dates, whether they have a time zone. `table` comes from `as_table`."""
    if not isinstance(table, nw.DataFrame) and table.dtype.kind not in "OM":
        return {}
    read = _zones_in_series if isinstance(table, nw.DataFrame) else _zones_among
    chosen = _may_hold_dates(table) if columns is None else columns
    return {j: zones for j in chosen if (zones := read(table[:, j]))}


def _zones_by_type(table: Any) -> dict[int, bool]:
    """Also of blank columns: of a table on a cluster, a fit sees only the first row."""
    if not isinstance(table, nw.DataFrame):
        return {}
    columns = _may_hold_dates(table, "M")
    dtypes = ((j, table[:, j].dtype) for j in columns)
    return {j: _has_zone(own) for j, own in dtypes if own in (nw.Datetime, nw.Date)}


def one_zone_each(zones: dict[int, set[bool]], table: Any) -> dict[int, bool]:
    """What a fit keeps of `zones_of`."""
    for column in (j for j, own in zones.items() if len(own) > 1):
        raise ValueError(
            f"The {column_label(names_of(table), column)} mixes dates with and without a time "
            "zone. Give a zone to all or to none."
        )
    found = _zones_by_type(table) | {column: True in own for column, own in zones.items()}
    return dict(sorted(found.items()))


def check_zones(zones: dict[int, set[bool]], in_fit: dict[int, bool], table: Any) -> None:
    for column, had_zone in in_fit.items():
        if (not had_zone) in zones.get(column, ()):
            then, now = ("a", "none") if had_zone else ("no", "one")
            raise ValueError(
                f"The {column_label(names_of(table), column)} had {then} time zone in fit, but now "
                f"has {now}, so its times cannot be compared. Give a zone to both or to neither."
            )
