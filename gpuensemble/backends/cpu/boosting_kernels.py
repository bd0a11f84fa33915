"""The round grower's kernels, which report their time and work if a profile is open."""

from collections.abc import Callable
from typing import Any

from gpuensemble.core.recorder import timed
from gpuensemble_kernels.common.boosting.records import GrowerState
from gpuensemble_kernels.common.boosting.trees import ABSENT_ROWS, ASSIGN_LEAVES
from gpuensemble_kernels.cpu import steps
from gpuensemble_kernels.cpu.boosting import grow, histogram, partition, split
from gpuensemble_kernels.cpu.compile import specialised

_ROW, _PAIR = 4, 16  # bytes


def _rows(n_rows: int, row_bytes: int) -> dict[str, int]:
    return {"rows": n_rows, "bytes": n_rows * row_bytes}


def _bound(name: str, kernel: Any, work_of: Any = None) -> Callable[..., Any]:
    return timed(name, specialised(kernel), work_of)


class RoundKernels:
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

        self.list_rows = _bound(
            "list_rows", partition.list_rows, lambda _, *a: _rows(a[3] - a[2], _PAIR + _ROW)
        )
        self.partition_rows = _bound(
            "partition_rows",
            partition.partition_rows,
            lambda _, *a: _rows(a[4] - a[3], 2 * _ROW + 1),
        )
        self.copy_rows_back = _bound(
            "copy_rows_back", partition.copy_rows_back, lambda _, *a: _rows(a[2] - a[0], 2 * _ROW)
        )
        self.mark_leaves = _bound(
            "mark_leaves", partition.mark_leaves, lambda _, *a: _rows(a[3] - a[2], 2 * _ROW)
        )
        self.assign_leaves = _bound("assign_leaves", steps.over_rows(ASSIGN_LEAVES, ABSENT_ROWS))
        self.build_histograms = _bound("build_histograms", histogram.build_histograms, summed)
        self.init_root = _bound("init_root", split.init_root)
        self.find_splits = _bound("find_splits", split.find_splits, searched)
        self.grow_nodes = _bound("grow_nodes", grow.grow_nodes, grown)
        self.start_tree, self.apply_split = (
            specialised(grow.start_tree),
            specialised(grow.apply_split),
        )
