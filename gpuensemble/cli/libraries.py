"""The packages of the extra `cli`, each imported when it is first used."""

from typing import Any

from gpuensemble.core.extras import optional_module


class _Lazy:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        return getattr(optional_module(self._name, "cli"), attribute)


arrow, arrow_csv, compute, datasets, parquet = (
    _Lazy("pyarrow" + part) for part in ("", ".csv", ".compute", ".dataset", ".parquet")
)
calamine, webencodings = _Lazy("python_calamine"), _Lazy("webencodings")


def matching(text: Any, pattern: str) -> Any:
    """Whether each whole text matches, in any case."""
    return compute.match_substring_regex(text, f"^({pattern})$", ignore_case=True)


def each_distinct(column: Any, convert: Any, arrow_type: Any) -> Any:
    distinct = column.drop_null().unique()
    converted = arrow.array(list(map(convert, distinct.to_pylist())), arrow_type)
    return converted.take(compute.index_in(column, distinct))


def value_counts(column: Any) -> Any:
    """A table of a column's distinct `values` and their `counts`."""
    return arrow.Table.from_struct_array(column.value_counts())


def summed_counts(counts: Any) -> Any:
    """Such a table, from one in which values repeat."""
    sums = counts.group_by("values").aggregate([("counts", "sum")])
    return sums.rename_columns({"counts_sum": "counts"})
