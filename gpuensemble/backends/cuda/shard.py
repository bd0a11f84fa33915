"""A shard's rows on a GPU. The host writes the work lists that a whole table's kernels would."""

from typing import TYPE_CHECKING

import numpy as np

from gpuensemble.backends.cuda.launching import Launcher
from gpuensemble.backends.cuda.rounds import packed_codes, tiling_for
from gpuensemble.backends.cuda.sizing import Tuning
from gpuensemble.backends.protocol import Backend
from gpuensemble.backends.rounds import new_grove
from gpuensemble.backends.shard import Shard
from gpuensemble.core.arrays import to_host
from gpuensemble.core.batch import RoundBatch
from gpuensemble.core.table import BinnedTable
from gpuensemble_kernels.common.boosting.harvest import ALL_ROWS, REACH_LEAVES
from gpuensemble_kernels.common.boosting.records import Grove
from gpuensemble_kernels.cuda.boosting.histogram import sum_families
from gpuensemble_kernels.cuda.boosting.partition import list_round_rows, partition_level
from gpuensemble_kernels.cuda.boosting.records import MOVE_CHUNKS, N_COUNTERS, SUM_CHUNKS, Agenda
from gpuensemble_kernels.cuda.boosting.sum_format import format_of

if TYPE_CHECKING:
    from gpuensemble.backends.cuda.device import Device


class CudaShard(Shard):
    def __init__(
        self,
        backend: Backend,
        device: "Device",
        tuning: Tuning,
        table: BinnedTable,
        batch: RoundBatch,
        decided: Grove,
    ) -> None:
        grove = new_grove(backend, table, batch, decided.layout, 1)
        super().__init__(backend, table, batch, grove, decided)
        xp, n_trees = backend.xp, len(batch.trees)
        self._device, self._threads, self._launcher = (
            device,
            tuning.threads,
            Launcher(device, tuning),
        )
        self._tiling = tiling = tiling_for(table, grove.layout, tuning, device)
        self._codes, self._rows = (
            packed_codes(xp, table),
            xp.empty((2, n_trees, table.n_rows), np.int32),
        )
        no_list, no_pairs = xp.empty(0, np.int32), xp.empty((0, 2), np.int32)
        self._agenda = Agenda(
            rows=self._rows, n_rows=xp.zeros(n_trees, np.int32),
            counters=xp.zeros(N_COUNTERS, np.int32), paused_counters=no_list,
            families=no_pairs, sum_chunks=no_pairs,
            purity_chunks=no_pairs, splits=no_list, move_chunks=no_pairs, cursors=no_list,
            staging=xp.empty(0, np.int64), pool=xp.empty(0, np.int64), scores=xp.empty((0, 0)),
            choices=no_pairs, split_order=no_pairs, n_ordered=no_list,
            merging=xp.empty((0, 0, 0), np.int32), clock=xp.zeros(2, np.int64),
            chunk_rows=tuning.round_chunk_rows, tile_features=tiling.features,
            class_plane=tiling.class_plane, wave=0, odd_histograms=0, subtracts=False,
        )  # fmt: skip
        no_ledger, walked = xp.empty((0, 0, 0), np.int64), (table.arrays, grove)
        self._reach = backend.row_pass(
            REACH_LEAVES, ALL_ROWS, walked, no_ledger, n_trees, table.n_rows
        )

    def _list_of(self, nodes: np.ndarray) -> np.ndarray:
        buds = self._buds[nodes]
        return (buds["depth"].astype(np.int64) & 1) * len(self.batch.trees) + buds["tree"]

    def _list_rows(self) -> np.ndarray:
        self._agenda.n_rows.fill(0)
        grid = self._launcher.lanes(len(self.batch.trees), self.table.n_rows // 2)
        self._launcher.run(list_round_rows, grid, self.grove, self._agenda)
        return to_host(self._agenda.n_rows)

    def _with_chunks(
        self, nodes: np.ndarray, counter: int, name: str, **lists: np.ndarray
    ) -> Agenda:
        chunks = [
            (place, first)
            for place, (start, end) in enumerate(self._spans[nodes].tolist())
            for first in range(start, end, self._agenda.chunk_rows)
        ]
        lists[name] = np.reshape(chunks, (-1, 2))
        lists["counters"] = (np.arange(N_COUNTERS) == counter) * len(chunks)
        uploaded = {key: self.backend.asarray(own.astype(np.int32)) for key, own in lists.items()}
        return self._agenda._replace(**uploaded)

    def _sum(self, nodes: np.ndarray) -> np.ndarray:
        layout, families = self.grove.layout, np.column_stack([nodes, np.full(len(nodes), -1)])
        staging = self.backend.xp.zeros(len(nodes) * layout.n_cells * layout.width, np.int64)
        agenda = self._with_chunks(nodes, SUM_CHUNKS, "sum_chunks", families=families)
        state = self.grove, agenda._replace(staging=staging, wave=len(nodes)), self._codes
        sizes = {"threads": self._threads, "shared_bytes": self._tiling.shared_bytes}
        launch = self._device.bind(sum_families(format_of(layout)), *state, **sizes)
        launch(self._tiling.grid(len(agenda.sum_chunks)), 0)
        return to_host(staging).reshape(len(nodes), -1)

    def _partition(self, nodes: np.ndarray) -> np.ndarray:
        cursors = self._spans[nodes].ravel()
        agenda = self._with_chunks(nodes, MOVE_CHUNKS, "move_chunks", splits=nodes, cursors=cursors)
        grid = self._launcher.resident(len(agenda.move_chunks))
        self._launcher.run(partition_level, grid, self.table.arrays, self.grove, agenda)
        return to_host(agenda.cursors)[::2] - cursors[::2]

    def _find_leaves(self) -> None:
        self._reach(0)
