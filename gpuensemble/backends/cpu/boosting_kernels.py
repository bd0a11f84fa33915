"""The round grower's kernels, which report their time and work if a profile is open."""

from collections.abc import Callable
from typing import Any

from gpuensemble.core.recorder import timed
from gpuensemble_kernels.common.boosting.harvest import ABSENT_ROWS, REACH_LEAVES
from gpuensemble_kernels.common.boosting.records import Grove
from gpuensemble_kernels.cpu import steps
from gpuensemble_kernels.cpu.boosting import histogram, partition, split, subtree
from gpuensemble_kernels.cpu.compile import pinned

_ROW, _PAIR = 4, 16  # bytes


def _rows(n_rows: int, row_bytes: int) -> dict[str, int]:
    return {"rows": n_rows, "bytes": n_rows * row_bytes}


def _bound(name: str, kernel: Any, work_of: Any = None) -> Callable[..., Any]:
    return timed(name, pinned(kernel), work_of)


class RoundKernels:
    def __init__(self, grove: Grove) -> None:
        n_features = len(grove.cell_start) - 1
        node_bytes, summed_bytes = 16 * grove.layout.n_cells * grove.layout.width, n_features + 20

        def summed(_: None, *arguments: Any) -> dict[str, int]:
            n_rows = len(arguments[3])
            return {"updates": n_rows * n_features, **_rows(n_rows, summed_bytes)}

        def settled(_: None, *arguments: Any) -> dict[str, int]:
            n_nodes = 1 + (arguments[3] >= 0)
            return {"nodes": n_nodes, "bytes": n_nodes * node_bytes}

        def grown(result: tuple[int, ...], *_: Any) -> dict[str, int]:
            n_moved, n_summed, n_settled = result[2:]
            n_bytes = n_summed * summed_bytes + n_settled * node_bytes
            return {
                "updates": n_summed * n_features,
                "rows": n_moved,
                "nodes": n_settled,
                "bytes": n_bytes + n_moved * (4 * _ROW + 1),
            }

        self.list_rows = _bound(
            "list_rows", partition.list_rows, lambda _, *a: _rows(a[3] - a[2], _PAIR + _ROW)
        )
        self.sift = _bound("sift", partition.sift, lambda _, *a: _rows(a[4] - a[3], 2 * _ROW + 1))
        self.put_back = _bound(
            "put_back", partition.put_back, lambda _, *a: _rows(a[2] - a[0], 2 * _ROW)
        )
        self.mark_leaves = _bound(
            "mark_leaves", partition.mark_leaves, lambda _, *a: _rows(a[3] - a[2], 2 * _ROW)
        )
        self.reach_leaves = _bound("reach_leaves", steps.over_rows(REACH_LEAVES, ABSENT_ROWS))
        self.sum_rows = _bound("sum_rows", histogram.sum_rows, summed)
        self.measure_root = _bound("measure_root", split.measure_root)
        self.settle = _bound("settle", split.settle, settled)
        self.grow_waiting = _bound("grow_waiting", subtree.grow_waiting, grown)
        self.plant, self.branch = pinned(subtree.plant), pinned(subtree.branch)
