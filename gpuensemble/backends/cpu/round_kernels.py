"""The round grower's kernels, which report their time and work if a profile is open."""

from typing import Any

from gpuensemble.core.recorder import timed
from gpuensemble_kernels.common.boosting.harvest import ABSENT_ROWS, REACH_LEAVES
from gpuensemble_kernels.common.boosting.records import Grove
from gpuensemble_kernels.cpu import steps
from gpuensemble_kernels.cpu.boosting import histogram, partition, split, subtree

_ROW, _PAIR = 4, 16  # bytes


def _rows(n_rows: int, row_bytes: int) -> dict[str, int]:
    return {"rows": n_rows, "bytes": n_rows * row_bytes}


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

        def grown(result: subtree.Grown, *_: Any) -> dict[str, int]:
            n_bytes = result.n_summed * summed_bytes + result.n_settled * node_bytes
            return {
                "updates": result.n_summed * n_features,
                "rows": result.n_moved,
                "nodes": result.n_settled,
                "bytes": n_bytes + result.n_moved * (4 * _ROW + 1),
            }

        self.list_rows = timed(
            "list_rows", partition.list_rows, lambda _, *a: _rows(a[3] - a[2], _PAIR + _ROW)
        )
        self.sift = timed("sift", partition.sift, lambda _, *a: _rows(a[4] - a[3], 2 * _ROW + 1))
        self.put_back = timed(
            "put_back", partition.put_back, lambda _, *a: _rows(a[2] - a[0], 2 * _ROW)
        )
        self.mark_leaves = timed(
            "mark_leaves", partition.mark_leaves, lambda _, *a: _rows(a[3] - a[2], 2 * _ROW)
        )
        self.reach_leaves = timed("reach_leaves", steps.over_rows(REACH_LEAVES, ABSENT_ROWS))
        self.sum_rows = timed("sum_rows", histogram.sum_rows, summed)
        self.measure_root = timed("measure_root", split.measure_root)
        self.settle = timed("settle", split.settle, settled)
        self.grow_waiting = timed("grow_waiting", subtree.grow_waiting, grown)
