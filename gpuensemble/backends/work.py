"""The work of the kernels that both back ends have, for profiles."""

import functools
from collections.abc import Callable
from typing import Any

from gpuensemble.core import recorder
from gpuensemble.core.forest import Forest
from gpuensemble.core.recorder import Function, Work
from gpuensemble.core.table import BinnedTable
from gpuensemble_kernels.common.boosting.records import RowPass
from gpuensemble_kernels.common.compile import Array


def _walks(table: BinnedTable, forest: Forest, written: int) -> dict[str, int]:
    read = table.n_rows * table.row_cells + forest.nodes.nbytes + forest.values.nbytes
    return {"rows": table.n_rows * len(forest), "bytes": read + written}


def _added(forest: Forest, totals: Array) -> int:
    """A leaf that is one class touches only that class's total."""
    touched = totals.shape[1] if len(forest.values) else min(totals.shape[1], len(forest))
    return 2 * len(totals) * touched * totals.itemsize


def _cells(values: Array, n_columns: int, written: int = 0) -> dict[str, int]:
    return {"rows": len(values), "bytes": len(values) * n_columns * (values.itemsize + written)}


#: By the name of the method, from its arguments.
_WORK: dict[str, Callable[..., dict[str, int]]] = {
    "survey_columns": lambda values, *_: _cells(values, values.shape[1]),
    "survey_cells": lambda values, columns, *_: _cells(values, len(columns)),
    "quantile_gaps": lambda samples, *_: _cells(samples.T, len(samples)),
    "encode": lambda values, *_: _cells(values, values.shape[1], written=1),
    "permutation_head": lambda key, n, items: {"rows": len(items), "bytes": items.nbytes},
    "draw_bootstraps": lambda keys, n, *rest: {"rows": len(keys) * n, "bytes": rest[-1].nbytes},
    "add_predictions": lambda table, forest, sums, *_, **__: _walks(
        table, forest, _added(forest, sums)
    ),
    "find_leaves": lambda table, forest, leaves: _walks(table, forest, leaves.nbytes),
    "add_shap_values": lambda table, trees, depth, totals: {
        "rows": table.n_rows * len(trees.passes),
        "bytes": table.n_rows * table.row_cells + 2 * totals.nbytes,
    },
}


def counted(method: Function) -> Function:
    """Mark a back end's method that runs the kernel of its own name."""
    name, work_of = method.__name__, _WORK[method.__name__]

    @functools.wraps(method)
    def call(backend: Any, *arguments: Any, **options: Any) -> Any:
        if recorder.logs:
            recorder.record(Work(backend.name, name, **work_of(*arguments, **options)))
        return method(backend, *arguments, **options)

    return call  # type: ignore[return-value]


def counted_pass(
    device: str, row_pass: RowPass, n_rows: int, run: Callable[[int], None]
) -> Callable[[int], None]:
    """Wrap a row pass so that it reports its work, if a profile is open."""
    if not recorder.logs:
        return run
    work = Work(device, row_pass.step.__name__, rows=n_rows, bytes=n_rows * row_pass.row_bytes)

    def call(round_: int) -> None:
        recorder.record(work)
        run(round_)

    return call
