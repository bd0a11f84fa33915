"""A shard's rows on a GPU. The host writes the work lists that a whole table's kernels would."""

from typing import TYPE_CHECKING

import numpy as np

from gpuensemble.backends.cuda.boosting import leaf_pass, packed_codes, tiling_for
from gpuensemble.backends.cuda.launching import Launcher
from gpuensemble.backends.cuda.sizing import Tuning
from gpuensemble.backends.protocol import Backend
from gpuensemble.backends.shard import Shard
from gpuensemble.core.arrays import to_host
from gpuensemble.core.batch import RoundBatch
from gpuensemble.core.table import BinnedTable
from gpuensemble_kernels.common.boosting.records import GrowerState
from gpuensemble_kernels.cuda.boosting.histogram import build_histograms
from gpuensemble_kernels.cuda.boosting.partition import list_round_rows, partition_rows
from gpuensemble_kernels.cuda.boosting.records import (
    MOVE_CHUNKS,
    N_COUNTERS,
    SUM_CHUNKS,
    NodeQueue,
    format_of,
)

if TYPE_CHECKING:
    from gpuensemble.backends.cuda.device import Device


class CudaShard(Shard):
    """The `Shard` of a GPU."""

    def __init__(
        self,
        backend: Backend,
        device: "Device",
        tuning: Tuning,
        table: BinnedTable,
        batch: RoundBatch,
        shared: GrowerState,
    ) -> None:
        super().__init__(backend, table, batch, shared)
        xp, state, n_trees = backend.xp, self.state, len(batch.trees)
        self._device = device
        self._threads = tuning.threads
        self._launcher = Launcher(device, tuning)
        self._tiling = tiling = tiling_for(table, state.layout, tuning, device)
        self._codes = packed_codes(xp, table)
        self._rows = xp.empty((2, n_trees, table.n_rows), np.int32)
        no_list, no_pairs = xp.empty(0, np.int32), xp.empty((0, 2), np.int32)
        self._queue = NodeQueue(
            rows=self._rows, n_rows=xp.zeros(n_trees, np.int32),
            counters=xp.zeros(N_COUNTERS, np.int32), paused_counters=no_list,
            sibling_pairs=no_pairs, sum_chunks=no_pairs,
            purity_chunks=no_pairs, splits=no_list, move_chunks=no_pairs, cursors=no_list,
            staging=xp.empty(0, np.int64), pool=xp.empty(0, np.int64), scores=xp.empty((0, 0)),
            choices=no_pairs, split_order=no_pairs, n_ordered=no_list,
            merging=xp.empty((0, 0, 0), np.int32), progress=xp.zeros(2, np.int64),
            chunk_rows=tuning.round_chunk_rows, tile_features=tiling.features,
            class_plane=tiling.class_plane, pairs_per_pass=0, odd_level_offset=0, subtracts=False,
        )  # fmt: skip
        self._assign_leaves = leaf_pass(backend, table, state)

    def _list_of(self, nodes: np.ndarray) -> np.ndarray:
        records = self._nodes[nodes]
        return (records["depth"].astype(np.int64) & 1) * len(self.batch.trees) + records["tree"]

    def _list_rows(self) -> np.ndarray:
        self._queue.n_rows.fill(0)
        grid = self._launcher.lanes(len(self.batch.trees), self.table.n_rows // 2)
        self._launcher.run(list_round_rows, grid, self.state, self._queue)
        return to_host(self._queue.n_rows)

    def _with_chunks(
        self, nodes: np.ndarray, counter: int, name: str, **lists: np.ndarray
    ) -> NodeQueue:
        """The queue with these lists, and with the nodes' chunks as the list called `name`."""
        chunks = [
            (place, first)
            for place, (start, end) in enumerate(self._spans[nodes].tolist())
            for first in range(start, end, self._queue.chunk_rows)
        ]
        lists[name] = np.reshape(chunks, (-1, 2))
        lists["counters"] = (np.arange(N_COUNTERS) == counter) * len(chunks)
        upload = self.backend.asarray
        return self._queue._replace(**{key: upload(lists[key].astype(np.int32)) for key in lists})

    def _sum(self, nodes: np.ndarray) -> np.ndarray:
        layout, sibling_pairs = self.state.layout, np.column_stack([nodes, np.full(len(nodes), -1)])
        staging = self.backend.xp.zeros(len(nodes) * layout.n_cells * layout.width, np.int64)
        queue = self._with_chunks(nodes, SUM_CHUNKS, "sum_chunks", sibling_pairs=sibling_pairs)
        given = self.state, queue._replace(staging=staging, pairs_per_pass=len(nodes)), self._codes
        sizes = {"threads": self._threads, "shared_bytes": self._tiling.shared_bytes}
        launch = self._device.bind(build_histograms(format_of(layout)), *given, **sizes)
        launch(self._tiling.grid(len(queue.sum_chunks)), 0)
        return to_host(staging).reshape(len(nodes), -1)

    def _partition(self, nodes: np.ndarray) -> np.ndarray:
        cursors = self._spans[nodes].ravel()
        queue = self._with_chunks(nodes, MOVE_CHUNKS, "move_chunks", splits=nodes, cursors=cursors)
        grid = self._launcher.resident(len(queue.move_chunks))
        self._launcher.run(partition_rows, grid, self.table.arrays, self.state, queue)
        return to_host(queue.cursors)[::2] - cursors[::2]

    def _find_leaves(self) -> None:
        self._assign_leaves(0)
