"""Growing a boosting round on a GPU, level by level, from work lists that stay on the device."""

import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpuensemble.backends.boosting import BaseRoundGrower
from gpuensemble.backends.cuda.launching import MAX_GRID_HEIGHT, Launcher
from gpuensemble.backends.cuda.replay import ReplayState
from gpuensemble.backends.cuda.sizing import Tuning
from gpuensemble.backends.cuda.work import round_work
from gpuensemble.backends.protocol import Backend
from gpuensemble.core import recorder
from gpuensemble.core.arrays import scalar
from gpuensemble.core.batch import RoundBatch
from gpuensemble.core.forest import Forest
from gpuensemble.core.table import BinnedTable
from gpuensemble_kernels.common.boosting.records import GrowerState, Layout
from gpuensemble_kernels.common.boosting.trees import ALL_ROWS, ASSIGN_LEAVES
from gpuensemble_kernels.common.compile import Array
from gpuensemble_kernels.cuda.boosting.best_first import order_splits
from gpuensemble_kernels.cuda.boosting.histogram import build_histograms, count_planes, plane_size
from gpuensemble_kernels.cuda.boosting.partition import list_round_rows, partition_rows
from gpuensemble_kernels.cuda.boosting.purity import find_impure_nodes
from gpuensemble_kernels.cuda.boosting.queue import apply_splits, pause_if_unfinished, start_trees
from gpuensemble_kernels.cuda.boosting.records import N_COUNTERS, PAIRS, NodeQueue, format_of
from gpuensemble_kernels.cuda.boosting.sparse import WARP_ROWS, fill_zero_bins, sum_entries
from gpuensemble_kernels.cuda.boosting.split import (
    evaluate_splits,
    find_splits,
    init_roots,
    rank_root_levels,
)
from gpuensemble_kernels.cuda.warp import WARP
from gpuensemble_kernels.cuda.wide_loads import CODES_PER_LOAD

if TYPE_CHECKING:
    from gpuensemble.backends.cuda.device import Device

_WINDOW_WORK = 20_000_000_000


def packed_codes(xp: Any, table: BinnedTable) -> Array:
    """The codes row by row in uint64 words, with missing as each feature's n_bins."""
    codes, n_bins, *_ = table.arrays
    stride = CODES_PER_LOAD * math.ceil(table.n_features / CODES_PER_LOAD)
    packed = xp.zeros((table.n_rows, stride), np.uint8)
    xp.minimum(codes.T, n_bins.astype(np.uint8), out=packed[:, : table.n_features])
    return packed.reshape(-1).view(np.uint64)


def leaf_pass(backend: Backend, table: BinnedTable, state: GrowerState) -> Callable[[int], None]:
    """The row pass that fills `state.leaf_index` for a round."""
    no_totals, shape = backend.xp.empty((0, 0, 0), np.int64), state.leaf_index.shape
    return backend.row_pass(ASSIGN_LEAVES, ALL_ROWS, (table.arrays, state), no_totals, *shape)


class Tiling(NamedTuple):
    """How the histogram kernel divides the features, and launches."""

    features: int  # the most whose cells suit shared memory
    class_plane: int  # cells for each feature and word, if there are classes
    shared_bytes: int  # for a block
    n_tiles: int  # that cover all features
    most_blocks: int  # in a launch

    def grid(self, n_chunks: int) -> int:
        return max(1, min(self.n_tiles * n_chunks, self.most_blocks))


def tiling_for(table: BinnedTable, layout: Layout, tuning: Tuning, device: "Device") -> Tiling:
    class_plane, tile = int(table.bins.n_bins.max()) + 1, CODES_PER_LOAD
    feature_bytes = 4 * count_planes(layout) * plane_size(layout, class_plane)
    while tile > 1 and tile * feature_bytes > tuning.round_histogram_bytes:
        tile //= 2
    n_tiles, n_blocks = math.ceil(table.n_features / tile), tuning.round_blocks
    return Tiling(
        tile, class_plane, tile * feature_bytes, n_tiles, n_blocks * device.multiprocessors
    )


class CudaRoundGrower(BaseRoundGrower):
    """The `RoundGrower` of a GPU."""

    def __init__(
        self,
        backend: Backend,
        device: "Device",
        tuning: Tuning,
        table: BinnedTable,
        batch: RoundBatch,
        progress: ReplayState,
    ) -> None:
        super().__init__(backend, table, batch, _WINDOW_WORK)
        self._launcher, self._tuning, self._progress = Launcher(device, tuning), tuning, progress
        limits = batch.trees["max_leaves"]
        self._most_leaves = int(limits.max())
        self._most_splits = (self._most_leaves if limits.all() else table.n_rows) // 2  # on a level
        self._tiling = tiling_for(table, self.state.layout, tuning, device)
        self.queue = queue = self._new_queue()
        self.reads_device = not queue.subtracts

        def bind(kernel: Any, *arguments: Any, threads: int = tuning.threads, **more: int) -> Any:
            return device.bind(kernel, *arguments, threads=threads, **more)

        arrays, codes = (self.state, queue), table.arrays.codes
        categories = backend.asarray(table.bins.category_features)
        fixed, shared_bytes = format_of(self.state.layout), self._tiling.shared_bytes
        self._list = bind(list_round_rows, *arrays)
        self._start = bind(start_trees, *arrays)
        if table.is_sparse:
            self._build = bind(sum_entries, *arrays, codes)
            self._fill_zeros = bind(fill_zero_bins, *arrays, codes.zero_codes)
        else:
            codes = packed_codes(backend.xp, table)
            self._build = bind(build_histograms(fixed), *arrays, codes, shared_bytes=shared_bytes)
        self._init_roots = bind(init_roots, *arrays, threads=WARP)
        self._rank = bind(rank_root_levels, table.arrays, *arrays, categories)
        self._find_impure = bind(find_impure_nodes, *arrays)
        searched = fixed._replace(
            has_l1=self.state.layout.has_l1,
            has_random_splits=bool(batch.trees["random_splits"].any()),
        )
        self._evaluate = bind(evaluate_splits(searched), table.arrays, *arrays)
        self._find = bind(find_splits, *arrays)
        self._order = bind(order_splits, *arrays)
        self._partition = bind(partition_rows, table.arrays, *arrays)
        self._apply = bind(apply_splits, *arrays)
        self._pause = bind(pause_if_unfinished, queue, threads=1)
        self._assign_leaves = leaf_pass(backend, table, self.state)

    def _most_pairs(self, level: int) -> int:
        """Pairs of siblings that all trees together can have on a level. A root counts as one."""
        return self.n_trees * max(1, min(2 ** min(max(level - 1, 0), 31), self._most_splits))

    def _new_queue(self) -> NodeQueue:
        xp, layout, n_rows = self.backend.xp, self.state.layout, self.table.n_rows
        size, pairs_per_pass = layout.n_cells * layout.width, self._most_pairs(self.depth - 1)
        n_open = 2 * pairs_per_pass
        n_above = 2 * self._most_pairs(self.depth - 2) * (self.depth > 1)
        n_kept, n_even = n_open + n_above, n_open if self.depth % 2 else n_above
        affordable = min(self._tuning.pool_bytes, self.backend.free_bytes() // 4) // (8 * size)
        subtracts = n_kept + pairs_per_pass <= affordable and self.n_trees <= MAX_GRID_HEIGHT
        if not subtracts:
            pairs_per_pass = n_kept = max(1, min(affordable // 2, n_open, MAX_GRID_HEIGHT))
        chunk_rows, most_leaves = self._tuning.round_chunk_rows, self._most_leaves
        self._n_chunks = self.n_trees * math.ceil(n_rows / chunk_rows)
        return NodeQueue(
            rows=xp.empty((2, self.n_trees, n_rows), np.int32),
            n_rows=xp.zeros(self.n_trees, np.int32),
            counters=xp.zeros(N_COUNTERS, np.int32),
            paused_counters=xp.empty(N_COUNTERS, np.int32),
            sibling_pairs=xp.empty((n_open, 2), np.int32),
            sum_chunks=xp.empty((n_open + self._n_chunks, 2), np.int32),
            purity_chunks=xp.empty((n_open + self._n_chunks, 2), np.int32),
            splits=xp.empty(n_open, np.int32),
            move_chunks=xp.empty((n_open + self._n_chunks, 2), np.int32),
            cursors=xp.empty(2 * n_open, np.int32),
            staging=xp.zeros(pairs_per_pass * size, np.int64),
            pool=xp.empty(n_kept * size, np.int64),
            scores=xp.empty((2 * pairs_per_pass, self.table.n_features)),
            choices=xp.empty((2 * pairs_per_pass, self.table.n_features), np.int32),
            split_order=xp.empty((self.n_trees, most_leaves), np.int32),
            n_ordered=xp.empty(self.n_trees, np.int32),
            merging=xp.empty((self.n_trees, 2, 2 * most_leaves), np.int32),
            progress=self._progress.on_device,
            chunk_rows=chunk_rows,
            tile_features=self._tiling.features,
            class_plane=self._tiling.class_plane,
            pairs_per_pass=pairs_per_pass,
            odd_level_offset=n_even,
            subtracts=subtracts,
        )

    def grow(self, round_: int) -> None:
        progress, queue, n_rows = self._progress, self.queue, self.table.n_rows
        if progress.resuming:
            queue.counters[...] = queue.paused_counters
            self._grow_levels(round_, range(progress.n_levels, self.depth), reads_sizes=True)
        else:
            self._list(self._launcher.lanes(self.n_trees, n_rows // 2))
            self._start(self._launcher.blocks(self.n_trees), round_)
            if progress.replaying:
                self._grow_levels(
                    round_, range(min(self.depth, progress.n_levels)), reads_sizes=False
                )
                progress.may_pause = self.depth > progress.n_levels
                if progress.may_pause:
                    self._pause(1)
            else:
                is_deep = self.depth > self._tuning.unwatched_depth
                self._grow_levels(
                    round_, range(self.depth), reads_sizes=self.reads_device or is_deep
                )
        self._assign_leaves(round_)

    def _grow_levels(self, round_: int, levels: range, reads_sizes: bool) -> None:
        """Launch each level's kernels: histograms, splits, partition.

        If it watches, it reads each level's size from the device, and stops at an empty one.
        """
        launcher, pairs_per_pass = self._launcher, self.queue.pairs_per_pass
        n_pairs = self._most_pairs(levels.start)
        for level in levels:
            for first in range(0, n_pairs, pairs_per_pass):
                self._find_splits(level, first, min(pairs_per_pass, n_pairs - first))
            if self._most_leaves:
                self._order(self.n_trees, round_)
            self._partition(launcher.resident(self._n_chunks + 2 * n_pairs))
            self._apply(launcher.resident(launcher.blocks(2 * n_pairs)))
            n_pairs = (
                scalar(self.queue.counters[PAIRS]) if reads_sizes else self._most_pairs(level + 1)
            )
            if n_pairs == 0:
                break

    def finished_trees(self, n_rounds: int) -> Forest:
        forest, layout = super().finished_trees(n_rounds), self.state.layout
        sizes = self.table, 8 * layout.n_cells * layout.width
        recorder.record(partial(round_work, forest, self.batch, *sizes, self.queue.subtracts))
        return forest

    def _find_splits(self, level: int, first: int, n_pairs: int) -> None:
        """Build histograms and find splits for one pass. `n_pairs` is a bound, exact for roots."""
        launcher, n_features = self._launcher, self.table.n_features
        if self.table.is_sparse:
            n_warps = self.n_trees * self.table.n_rows // WARP_ROWS
            self._build(launcher.resident(launcher.blocks(n_warps * WARP)), first)
        else:
            self._build(self._tiling.grid(self._n_chunks + n_pairs), first)
        if level == 0:
            self._init_roots(n_pairs, first)
            if n_categories := len(self.table.bins.category_features):
                self._rank((n_categories, n_pairs), first)
        if self.table.is_sparse:
            self._fill_zeros(launcher.resident(launcher.blocks(n_pairs * n_features)), first)
        if not self.state.layout.has_classes:
            n_warps = self._n_chunks + 2 * n_pairs
            self._find_impure(launcher.resident(launcher.blocks(n_warps * WARP)), first)
        self._evaluate(launcher.resident(launcher.blocks(n_pairs * n_features * WARP)), first)
        self._find(launcher.resident(launcher.blocks(2 * n_pairs * WARP)), first)
