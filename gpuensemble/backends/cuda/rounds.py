"""Growing a round's trees level by level, with launches whose work lists the host never reads."""

import math
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from gpuensemble.backends.cuda.launching import Launcher
from gpuensemble.backends.cuda.sizing import Tuning
from gpuensemble.backends.cuda.work import round_work
from gpuensemble.backends.protocol import Backend
from gpuensemble.backends.rounds import BaseRoundGrower
from gpuensemble.core import recorder
from gpuensemble.core.arrays import scalar
from gpuensemble.core.batch import RoundBatch
from gpuensemble.core.forest import Forest
from gpuensemble.core.table import BinnedTable
from gpuensemble_kernels.common.boosting.harvest import ALL_ROWS, REACH_LEAVES
from gpuensemble_kernels.common.boosting.records import Layout
from gpuensemble_kernels.common.compile import Array
from gpuensemble_kernels.cuda.boosting.agenda import branch_level, plant_round, replay_best_first
from gpuensemble_kernels.cuda.boosting.histogram import sum_families
from gpuensemble_kernels.cuda.boosting.partition import list_round_rows, partition_level
from gpuensemble_kernels.cuda.boosting.records import FAMILIES, N_COUNTERS, Agenda
from gpuensemble_kernels.cuda.boosting.roots import measure_roots, rank_root_levels
from gpuensemble_kernels.cuda.boosting.split import choose_cuts, search_features
from gpuensemble_kernels.cuda.warp import WARP
from gpuensemble_kernels.cuda.wide_loads import CODES_PER_LOAD

if TYPE_CHECKING:
    from gpuensemble.backends.cuda.device import Device

_WINDOW_WORK = 20_000_000_000
_MAX_GRID_HEIGHT = 65535


def packed_codes(xp: Any, table: BinnedTable) -> Array:
    codes, n_bins, *_ = table.arrays
    stride = CODES_PER_LOAD * math.ceil(table.n_features / CODES_PER_LOAD)
    packed = xp.zeros((table.n_rows, stride), np.uint8)
    xp.minimum(codes.T, n_bins.astype(np.uint8), out=packed[:, : table.n_features])
    return packed.reshape(-1).view(np.uint64)


def tile_for(table: BinnedTable, layout: Layout, tuning: Tuning) -> tuple[int, int]:
    """The most features whose cells suit shared memory, and the bytes that those need."""
    cells, tile = table.bins.n_bins + 2, CODES_PER_LOAD
    while True:
        widest = int(np.add.reduceat(cells, np.arange(0, len(cells), tile)).max())
        n_bytes = 8 * layout.width * widest
        if tile == 1 or n_bytes <= tuning.round_histogram_bytes:
            return tile, n_bytes
        tile //= 2


class CudaRoundGrower(BaseRoundGrower):
    def __init__(
        self,
        backend: Backend,
        device: "Device",
        tuning: Tuning,
        table: BinnedTable,
        batch: RoundBatch,
        clock: Array,
    ) -> None:
        super().__init__(backend, table, batch, _WINDOW_WORK)
        self._launcher, self._tuning = Launcher(device, tuning), tuning
        limits = batch.trees["max_leaves"]
        self._limits_leaves = bool(limits.any())
        self._most_splits = min(table.n_rows // 2, int(limits.max()) if limits.all() else 2**31)
        tile, shared_bytes = tile_for(table, self.grove.layout, tuning)
        self.agenda = agenda = self._new_agenda(tile, clock)
        self.waits = not agenda.subtracts or self.depth > tuning.unwatched_depth

        def bind(kernel: Any, *arguments: Any, threads: int = tuning.threads, **more: int) -> Any:
            return device.bind(kernel, *arguments, threads=threads, **more)

        state, codes = (self.grove, agenda), packed_codes(backend.xp, table)
        categories = backend.asarray(table.bins.category_features)
        self._list = bind(list_round_rows, *state)
        self._plant = bind(plant_round, *state)
        self._sum = bind(sum_families, *state, codes, shared_bytes=shared_bytes)
        self._measure = bind(measure_roots, *state, threads=WARP)
        self._rank = bind(rank_root_levels, table.arrays, *state, categories)
        self._search = bind(search_features, table.arrays, *state)
        self._choose = bind(choose_cuts, *state)
        self._replay = bind(replay_best_first, *state)
        self._partition = bind(partition_level, table.arrays, *state)
        self._branch = bind(branch_level, *state)
        no_ledger, walked = device.xp.empty((0, 0, 0), np.int64), (table.arrays, self.grove)
        self._reach = backend.row_pass(
            REACH_LEAVES, ALL_ROWS, walked, no_ledger, self.n_trees, table.n_rows
        )

    def _most_nodes(self, level: int) -> int:
        """That all trees together can have on a level."""
        return self.n_trees * max(1, min(2 ** min(max(level, 0), 31), 2 * self._most_splits))

    def _new_agenda(self, tile: int, clock: Array) -> Agenda:
        xp, layout, n_rows = self.backend.xp, self.grove.layout, self.table.n_rows
        size, n_open = layout.n_cells * layout.width, self._most_nodes(self.depth - 1)
        n_kept = self.n_trees * min(layout.room // 2, 2 ** min(self.depth - 1, 31))
        wave = self._most_nodes(self.depth - 2)
        affordable = min(self._tuning.pool_bytes, self.backend.free_bytes() // 4) // (8 * size)
        subtracts = n_kept + wave <= affordable and self.n_trees <= _MAX_GRID_HEIGHT
        if not subtracts:
            wave = n_kept = max(1, min(affordable // 2, n_open, _MAX_GRID_HEIGHT))
        chunk_rows = self._tuning.round_chunk_rows
        self._n_chunks = self.n_trees * math.ceil(n_rows / chunk_rows)
        return Agenda(
            rows=xp.empty((2, self.n_trees, n_rows), np.int32),
            n_rows=xp.zeros(self.n_trees, np.int32),
            counters=xp.zeros(N_COUNTERS, np.int32),
            families=xp.empty((n_open, 2), np.int32),
            sum_chunks=xp.empty((n_open + self._n_chunks, 2), np.int32),
            splits=xp.empty(n_open, np.int32),
            move_chunks=xp.empty((n_open + self._n_chunks, 2), np.int32),
            cursors=xp.empty(2 * n_open, np.int32),
            staging=xp.zeros(wave * size, np.int64),
            pool=xp.empty(n_kept * size, np.int64),
            scores=xp.empty((2 * wave, self.table.n_features)),
            choices=xp.empty((2 * wave, self.table.n_features), np.int32),
            heaps=xp.empty((self.n_trees, int(self.batch.trees["max_leaves"].max()) + 1), np.int32),
            clock=clock,
            chunk_rows=chunk_rows,
            tile_features=tile,
            wave=wave,
            subtracts=subtracts,
        )

    def grow(self, round_: int) -> None:
        launcher, n_families = self._launcher, self.n_trees
        self._list(launcher.lanes(self.n_trees, self.table.n_rows // 2))
        self._plant(launcher.blocks(self.n_trees), round_)
        for level in range(self.depth):
            for first in range(0, n_families, self.agenda.wave):
                self._find_cuts(level, first, min(self.agenda.wave, n_families - first))
            if self._limits_leaves:
                self._replay(launcher.blocks(self.n_trees), round_)
            self._partition(launcher.resident(self._n_chunks + 2 * n_families))
            self._branch(launcher.resident(launcher.blocks(2 * n_families)))
            if self.waits:
                n_families = scalar(self.agenda.counters[FAMILIES])
            else:
                n_families = min(self._most_nodes(level), self.agenda.wave)
            if n_families == 0:
                break
        self._reach(round_)

    def harvest(self, n_rounds: int) -> Forest:
        forest, layout = super().harvest(n_rounds), self.grove.layout
        sizes = self.table.arrays.codes.shape, 8 * layout.n_cells * layout.width
        recorder.record(partial(round_work, forest, self.batch, *sizes, self.agenda.subtracts))
        return forest

    def _find_cuts(self, level: int, first: int, n_families: int) -> None:
        """For a wave, of which `n_families` is a bound; on level 0 it is exact."""
        launcher, n_features = self._launcher, self.table.n_features
        n_tiles = math.ceil(n_features / self.agenda.tile_features)
        self._sum(launcher.resident(n_tiles * (self._n_chunks + n_families)), first)
        if level == 0:
            self._measure(n_families, first)
            if n_categories := len(self.table.bins.category_features):
                self._rank((n_categories, n_families), first)
        self._search(launcher.resident(launcher.blocks(n_families * n_features * WARP)), first)
        self._choose(launcher.resident(launcher.blocks(2 * n_families * WARP)), first)
