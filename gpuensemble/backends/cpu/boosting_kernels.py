"""The round grower's kernels, which report their time and work if a profile is open."""

from collections.abc import Callable
from typing import Any

from gpuensemble.core.recorder import timed
from gpuensemble_kernels.common.boosting.records import GrowerState
from gpuensemble_kernels.common.boosting.trees import ABSENT_ROWS, ASSIGN_LEAVES
from gpuensemble_kernels.cpu.boosting import grow, histogram, partition, split
from gpuensemble_kernels.cpu.compile import specialised
from gpuensemble_kernels.cpu.steps import over_rows

_ROW, _PAIR = 4, 16  # bytes


def _rows(n_rows: int, row_bytes: int) -> dict[str, int]:
    return {"rows": n_rows, "bytes": n_rows * row_bytes}


def _over_range(first: int, end: int, row_bytes: int) -> Callable[..., dict[str, int]]:
    """The work of a kernel whose arguments at these two places bound its rows."""
    return lambda _, *arguments: _rows(arguments[end] - arguments[first], row_bytes)


def _timed(kernel: Any, work_of: Any = None, name: str = "") -> Callable[..., Any]:
    return timed(name or kernel.__name__, specialised(kernel), work_of)


class RoundKernels:
    """The CPU's boosting kernels, specialised for one grower's types."""

    def __init__(self, state: GrowerState) -> None:
        n_features = len(state.cell_start) - 1
        node_bytes, summed_bytes = 16 * state.layout.n_cells * state.layout.width, n_features + 20

        def summed(_: None, *arguments: Any) -> dict[str, int]:
            n_rows = len(arguments[3])
            return {"updates": n_rows * n_features, **_rows(n_rows, summed_bytes)}

        def searched(_: None, *arguments: Any) -> dict[str, int]:
            n_nodes = 1 + (arguments[3] >= 0)
            return {"nodes": n_nodes, "bytes": n_nodes * node_bytes}

        def grown(result: tuple[int, ...], *_: Any) -> dict[str, int]:
            n_moved, n_summed, n_searched = result[2:]
            n_bytes = n_summed * summed_bytes + n_searched * node_bytes
            return {
                "updates": n_summed * n_features,
                "rows": n_moved,
                "nodes": n_searched,
                "bytes": n_bytes + n_moved * (4 * _ROW + 1),
            }

        self.list_rows = _timed(partition.list_rows, _over_range(2, 3, _PAIR + _ROW))
        self.partition_rows = _timed(partition.partition_rows, _over_range(3, 4, 2 * _ROW + 1))
        self.copy_rows_back = _timed(partition.copy_rows_back, _over_range(0, 2, 2 * _ROW))
        self.mark_leaves = _timed(partition.mark_leaves, _over_range(2, 3, 2 * _ROW))
        self.assign_leaves = _timed(over_rows(ASSIGN_LEAVES, ABSENT_ROWS), name="assign_leaves")
        self.build_histograms = _timed(histogram.build_histograms, summed)
        self.init_root = _timed(split.init_root)
        self.find_splits = _timed(split.find_splits, searched)
        self.grow_nodes = _timed(grow.grow_nodes, grown)
        self.start_tree = specialised(grow.start_tree)
        self.apply_split = specialised(grow.apply_split)
