"""Growing forests on a GPU: all the trees of a batch together, level by level."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from gpuensemble.backends.cuda.launching import MAX_GRID_HEIGHT, Launcher
from gpuensemble.backends.cuda.sizing import Tuning, sizes_for
from gpuensemble.backends.cuda.work import growth_work
from gpuensemble.backends.threads import ranges
from gpuensemble.core import recorder
from gpuensemble.core.arrays import scalar, to_host
from gpuensemble.core.batch import TreeBatch
from gpuensemble.core.forest import Forest
from gpuensemble.core.sparse_codes import by_feature
from gpuensemble.core.table import BinnedTable
from gpuensemble_kernels.common.nodes import N_BUCKETS
from gpuensemble_kernels.common.records import N_CODES, Table, Trees
from gpuensemble_kernels.cuda.forest import leaves as leaf_kernels
from gpuensemble_kernels.cuda.forest.categories import rank_levels
from gpuensemble_kernels.cuda.forest.frontier import apply_large_splits, start_roots
from gpuensemble_kernels.cuda.forest.large_histogram import histogram_large
from gpuensemble_kernels.cuda.forest.partition import partition_large
from gpuensemble_kernels.cuda.forest.records import (
    N_COUNTERS,
    NODE,
    NODES,
    PER_PARITY,
    SMALL,
    Dims,
    Frontier,
    Leaves,
)
from gpuensemble_kernels.cuda.forest.sparse import GrowingCodes
from gpuensemble_kernels.cuda.forest.split import split_nodes
from gpuensemble_kernels.cuda.forest.subtree import finish_subtrees
from gpuensemble_kernels.cuda.sampling import list_rows
from gpuensemble_kernels.cuda.warp import WARP
from gpuensemble_kernels.cuda.wide_loads import has_whole_words

if TYPE_CHECKING:
    from gpuensemble.backends.cuda.device import Device

_ROWS_PER_THREAD = 8
_SCRATCH_BLOCKS_PER_MULTIPROCESSOR = 4


class ForestGrower:
    """Grows one batch of trees: its device memory, and the launches that fill it."""

    def __init__(
        self, device: "Device", tuning: Tuning, table: BinnedTable, batch: TreeBatch
    ) -> None:
        self.device, self.tuning, self.table, self.batch = device, tuning, table, batch
        self.launcher, self.n_trees = Launcher(device, tuning), len(batch.trees)
        self.sizes = sizes_for(table, batch.size, tuning, device.shared_limit)
        self.trees = device.upload_records(batch.trees)
        self.dims = Dims(
            positions=self.n_trees * batch.size.n_rows,
            small_rows=tuning.small_rows if batch.statistics.n_outputs == 1 else 0,
            large_rows=self.sizes.large_rows,
            chunk_rows=tuning.chunk_rows,
            plane_size=self.sizes.plane_size,
            capacity=self.sizes.capacity,
            block_elements=self.sizes.block_elements,
        )
        self.frontier = self._new_frontier()

    def run(self) -> Forest:
        self._start()
        counters = self._split_levels()
        if n_small := counters[SMALL]:
            state = self.table.arrays, self.batch.statistics, self.trees, self.frontier
            self.launcher.for_each(finish_subtrees, n_small * WARP, *state, n_small)
            counters = to_host(self.frontier.counters).tolist()
        forest = self._finish(counters[NODES])
        shape = self.batch.trees, self.dims, self.table.n_rows
        recorder.record(partial(growth_work, forest, *shape))
        return forest

    def _new_frontier(self) -> Frontier:
        xp, sizes, n_trees = self.device.xp, self.sizes, self.n_trees
        n_large, n_categories = n_trees * sizes.n_large, len(self.table.bins.category_features)
        return Frontier(
            dims=self.dims,
            entries=xp.empty(2 * self.dims.positions, np.int64),
            nodes=self.device.empty_records(n_trees * sizes.n_nodes, NODE),
            counters=xp.zeros(N_COUNTERS, np.int32),
            small=xp.empty(n_trees * sizes.n_small, np.int32),
            medium=xp.empty((2, n_trees * sizes.n_medium), np.int32),
            large=xp.empty((2, n_large), np.int32),
            chunks=xp.empty((2, n_trees * sizes.n_chunks, 2), np.int32),
            cursors=xp.empty(2 * n_large, np.int32),
            middles=xp.empty(n_large, np.float64),
            histograms=xp.zeros((n_large, sizes.large_elements), sizes.counter),
            splits_by_bucket=xp.zeros((n_trees, N_BUCKETS), np.int32),
            ranks=xp.empty((n_trees, n_categories, N_CODES), np.uint8),
        )

    def _start(self) -> None:
        xp, launcher, frontier, n_trees = self.device.xp, self.launcher, self.frontier, self.n_trees
        max_rows, n_rows = self.batch.size.n_rows, xp.zeros(n_trees, np.int32)
        grid = launcher.blocks(self.table.n_rows // _ROWS_PER_THREAD), n_trees
        launcher.run(list_rows, grid, self.batch.counts, max_rows, frontier.entries, n_rows)
        launcher.for_each(start_roots, n_trees, self.trees, frontier, max_rows, n_rows)
        if len(features := self.table.bins.category_features):
            arguments = self.table.arrays, self.batch.statistics, self.trees, frontier
            launcher.run(
                rank_levels, (len(features), n_trees), *arguments, self.device.upload(features)
            )

    def _searched_table(self) -> Table:
        arrays = self.table.arrays
        if not self.table.is_sparse:
            return arrays
        positions = self.device.xp.full((self.n_trees, self.table.n_rows), -1, np.int32)
        columns = by_feature(self.device.upload, self.table)
        return arrays._replace(codes=GrowingCodes._make([*arrays.codes, columns, positions]))

    def _split_levels(self) -> list[int]:
        """Split all but small nodes, reading the counters once a level. Returns their last."""
        bind, sizes, threads = self.device.bind, self.sizes, self.tuning.threads
        table, statistics, frontier = self._searched_table(), self.batch.statistics, self.frontier
        if sizes.in_shared:
            most_blocks, n_scratch = 2**31 - 1, 0
            shared_bytes = sizes.block_elements * sizes.counter.itemsize
        else:
            most_blocks = self.device.multiprocessors * _SCRATCH_BLOCKS_PER_MULTIPROCESSOR
            n_scratch, shared_bytes = most_blocks * sizes.block_elements, 0
        scratch = self.device.xp.empty(n_scratch, sizes.counter)
        variant = sizes.counter, sizes.in_shared
        common = table, statistics, self.trees, frontier, scratch
        by_words = self.tuning.wide_loads and sizes.n_large > 0 and has_whole_words(table.codes)
        by_words &= statistics.n_outputs == 1 and not self.batch.size.counts_rows
        histogram = bind(
            histogram_large(*variant, by_words), *common, threads=threads, shared_bytes=shared_bytes
        )
        split = bind(
            split_nodes(*variant),
            *common,
            threads=self.tuning.split_threads,
            shared_bytes=shared_bytes,
        )
        partition = bind(partition_large, table, frontier, threads=threads)
        apply_splits = bind(apply_large_splits, statistics, self.trees, frontier, threads=threads)

        parity = 0
        while True:
            counters = to_host(self.frontier.counters).tolist()
            n_medium, n_large, n_chunks = counters[parity * PER_PARITY : (parity + 1) * PER_PARITY]
            if n_large + n_medium == 0:
                return counters
            for first, end in ranges(n_chunks, most_blocks):
                histogram(end - first, parity, first)
            for first, end in ranges(n_large + n_medium, most_blocks):
                split(end - first, parity, n_large, first)
            if n_large:
                partition(n_chunks, parity)
                apply_splits(self.launcher.blocks(n_large), parity, n_large)
            parity = 1 - parity

    def _number_leaves(self, n_nodes: int) -> Leaves:
        xp, n_leaves = self.device.xp, (n_nodes + self.n_trees) // 2
        starts = xp.zeros(self.dims.positions, np.int32)
        self.launcher.for_each(leaf_kernels.mark_leaves, n_nodes, self.frontier, n_nodes, starts)
        return Leaves(
            up_to=xp.cumsum(starts, dtype=np.int32),
            node=xp.empty(n_leaves, np.int32),
            weight=xp.zeros(n_leaves, np.int64),
            moment=xp.zeros(n_leaves, np.int64),
            mixed=xp.zeros(n_leaves, np.int32),
            values_up_to=xp.zeros(n_leaves, np.int32),
        )

    def _finish(self, n_nodes: int) -> Forest:
        xp, launcher, frontier = self.device.xp, self.launcher, self.frontier
        leaves, statistics = self._number_leaves(n_nodes), self.batch.statistics
        nodes = xp.empty((n_nodes, 2), np.uint32)
        gain = xp.empty(n_nodes)
        n_leaves = len(leaves.node)
        launcher.for_each(
            leaf_kernels.place_splits, n_nodes, frontier, n_nodes, leaves, nodes, gain
        )

        tiles = min(launcher.blocks(self.batch.size.n_rows // _ROWS_PER_THREAD), MAX_GRID_HEIGHT)
        state = statistics, self.trees, frontier
        launcher.run(leaf_kernels.survey_leaves, (self.n_trees, tiles), *state, leaves)
        leaves = leaves._replace(values_up_to=xp.cumsum(leaves.values_up_to, dtype=np.int32))
        sums = xp.zeros((scalar(leaves.values_up_to[-1]), statistics.n_channels), np.int64)
        if len(sums):
            launcher.run(leaf_kernels.sum_leaves, (self.n_trees, tiles), *state, leaves, sums)

        node_start, value_start = (xp.zeros(self.n_trees + 1, np.int64) for _ in range(2))
        grown = Trees(node_start, nodes, value_start, xp.empty(sums.shape), frontier.ranks)
        extras = {
            "gain": gain,
            "leaf_weight": xp.empty(n_leaves),
            "leaf_rows": xp.empty(n_leaves, np.int32),
        }
        results = sums, grown, *extras.values()
        launcher.for_each(leaf_kernels.finish_leaves, n_leaves, *state, leaves, *results)
        arrays = grown._asdict() | extras
        return Forest(**{name: self.device.download(array) for name, array in arrays.items()})
