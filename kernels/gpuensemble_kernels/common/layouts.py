"""Reading a table's codes in either layout, dense or sparse. Each compiles to its own code."""

from collections.abc import Callable
from typing import Any

from numba.extending import overload

from gpuensemble_kernels.common.compile import Array, i64, portable, u64
from gpuensemble_kernels.common.records import SparseCodes, Table

_OPTIONS = {"forceinline": True, "error_model": "numpy", "_nrt": False}


def by_layout(dense: Any, sparse: Any) -> Callable[..., Any]:
    """One of two functions whose first argument is a `Table`, chosen by the type of its codes."""

    def chosen(table: Table, *arguments: Any) -> Any:
        return (sparse if isinstance(table.codes, tuple) else dense)(table, *arguments)

    @overload(chosen, jit_options=_OPTIONS, strict=False)
    def _for_types(table: Any, *arguments: Any) -> Any:
        function = sparse if hasattr(table.types[0], "fields") else dense
        return getattr(function, "py_func", function)

    return chosen


@portable
def stored_difference(codes: SparseCodes, feature: int, row: int) -> int:
    """A row's entry for a feature, or 0 if it has none."""
    low, end = codes.row_start[u64(row)], codes.row_start[u64(row) + u64(1)]
    high = end
    while low < high:
        middle = (low + high) >> 1
        if codes.features[u64(middle)] < feature:
            low = middle + 1
        else:
            high = middle
    is_stored = low < end and codes.features[u64(low)] == feature
    return i64(codes.differences[u64(low)]) if is_stored else i64(0)


def _dense_code(table: Table, feature: int, row: int) -> Array:
    return table.codes[u64(feature), u64(row)]


def _sparse_code(table: Table, feature: int, row: int) -> int:
    codes = table.codes
    return i64(codes.zero_codes[u64(feature)]) ^ stored_difference(codes, i64(feature), row)


#: A row's code for a feature.
code_at = by_layout(_dense_code, _sparse_code)
