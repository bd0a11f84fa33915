"""What a model must remember of a table's columns, beyond their values and names in text."""

import datetime
from collections.abc import Iterable, Iterator, Sized
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from gpuensemble.data.arrow import is_view_or_uuid
from gpuensemble.data.columns import holds_periods, is_missing
from gpuensemble.data.features import column_label
from gpuensemble.data.reading import names_of

_ROWS_PEEKED = 32
_MAY_BE_DATES = (nw.Datetime, nw.Date, nw.Object, nw.Categorical)


class Zones(NamedTuple):
    """Whether a column's dates have a time zone."""

    of_values: set[bool]  # empty for a blank column, whose type may be only a guess
    of_type: bool | None = None


def _columns_of(X: Any) -> list[Any] | None:
    if isinstance(X, nw.DataFrame) or nw.dependencies.is_pandas_like_dataframe(X):
        return list(X.columns)
    return nw.from_native(X).columns if nw.dependencies.is_into_dataframe(X) else None


def _as_text(name: Any) -> str:
    """A column's name as text. 2020, 2020.0 and "2020" agree, since files and Polars give text."""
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


def _zones_in_series(series: nw.Series[Any]) -> Zones:
    if series.implementation.is_pandas() and series.to_native().dtype == object:
        return Zones(_zones_among(series.to_numpy()))
    dtype = series.dtype
    if dtype in (nw.Datetime, nw.Date) or (dtype == nw.Unknown and holds_periods(series)):
        has_zone = getattr(dtype, "time_zone", None) is not None
        return Zones({has_zone} if series.null_count() < len(series) else set(), has_zone)
    if dtype == nw.Object:
        return Zones(_zones_among(series.to_list()))
    if dtype not in (nw.Categorical, nw.Enum):
        return Zones(set())
    if (first := series.head(_ROWS_PEEKED)).null_count() == len(first):
        first = series.drop_nulls().head(1)
    return Zones(_zones_among(first.to_list()))


def _is_plain(dtype: Any) -> bool:
    """Whether a pandas type holds only numbers or text."""
    dtype = dtype.categories.dtype if hasattr(dtype, "categories") else dtype
    return dtype.kind not in "OM" or is_view_or_uuid(dtype) or dtype.type is str


def _series_with_dates(
    frame: nw.DataFrame[Any], columns: Iterable[int] | None
) -> Iterator[tuple[int, nw.Series[Any]]]:
    """Yield the columns that hold dates or might, with their positions."""
    if columns is None and frame.implementation.is_pandas():  # which tells sooner than narwhals
        columns = (j for j, dtype in enumerate(frame.to_native().dtypes) if not _is_plain(dtype))
    elif columns is None:
        columns = (j for j, dtype in enumerate(frame.schema.dtypes()) if dtype in _MAY_BE_DATES)
    names = frame.columns
    return ((j, frame.get_column(names[j])) for j in columns)


def zones_of(table: Any, columns: Iterable[int] | None = None) -> dict[int, Zones]:
    """The `Zones` of each of these columns, or of all, that has dates. For `as_table`'s result."""
    if isinstance(table, nw.DataFrame):
        found = {j: _zones_in_series(found) for j, found in _series_with_dates(table, columns)}
    elif table.dtype.kind in "OM":
        found = {j: Zones(_zones_among(table[:, j])) for j in columns or range(table.shape[1])}
    else:
        return {}
    return {j: zones for j, zones in found.items() if zones.of_values or zones.of_type is not None}


def check_not_mixed(columns: Iterable[int], table: Any) -> None:
    """Raise for any of `columns`, which have dates both with and without a time zone."""
    for column in columns:
        raise ValueError(
            f"The {column_label(names_of(table), column)} mixes dates with and without a time "
            "zone. Give a zone to all or to none."
        )


def one_zone_each(zones: dict[int, Zones], table: Any) -> dict[int, bool]:
    """Whether each column of dates has a time zone, as a fit records it.

    Types count as well as values, since a fit on a cluster sees only the table's first row.
    """
    check_not_mixed((j for j, zone in zones.items() if len(zone.of_values) > 1), table)
    return {j: bool(zone.of_type or True in zone.of_values) for j, zone in zones.items()}


def check_zones(zones: dict[int, Zones], in_fit: dict[int, bool], names: list[str] | None) -> None:
    for column, had_zone in in_fit.items():
        if column in zones and (not had_zone) in zones[column].of_values:
            then, now = ("a", "none") if had_zone else ("no", "one")
            raise ValueError(
                f"The {column_label(names, column)} had {then} time zone in fit, but now "
                f"has {now}, so its times cannot be compared. Give a zone to both or to neither."
            )
