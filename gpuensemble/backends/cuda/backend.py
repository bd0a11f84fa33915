"""The CUDA back end: CuPy arrays, and Numba CUDA kernels."""

import math
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator
from contextlib import AbstractContextManager
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from gpuensemble.backends.cuda.boosting import CudaRoundGrower
from gpuensemble.backends.cuda.forest import ForestGrower
from gpuensemble.backends.cuda.launching import MAX_GRID_HEIGHT, Launcher
from gpuensemble.backends.cuda.replay import Replay, ReplayState
from gpuensemble.backends.cuda.shard import CudaShard
from gpuensemble.backends.cuda.sizing import Tuning, bytes_per_tree, sizes_for
from gpuensemble.backends.protocol import Backend, Repeater, Result, Uploader, in_turn
from gpuensemble.backends.threads import thread_count
from gpuensemble.backends.work import counted, counted_pass
from gpuensemble.core import recorder
from gpuensemble.core.arrays import is_on_gpu
from gpuensemble.core.batch import RoundBatch, TreeBatch, TreeSize
from gpuensemble.core.forest import Forest
from gpuensemble.core.table import BinnedTable
from gpuensemble_kernels.common.boosting.quantiles import GroupedRows
from gpuensemble_kernels.common.boosting.records import GrowerState, RowPass
from gpuensemble_kernels.common.compile import Array
from gpuensemble_kernels.common.records import Trees
from gpuensemble_kernels.common.shap import ShapTrees, ShapWorkspace, workspace_shapes
from gpuensemble_kernels.cuda import binning, predict, sampling, shap, steps
from gpuensemble_kernels.cuda.boosting import quantiles
from gpuensemble_kernels.cuda.warp import WARP
from gpuensemble_kernels.cuda.wide_loads import CODES_PER_LOAD

if TYPE_CHECKING:
    from gpuensemble.backends.cuda.device import Device

_MAX_POSITIONS = 2**30 - 1  # nodes are numbered in int32
_MOST_GROUPS_BY_BYTE = 2**14  # more take two bits at a time, to bound the memory of counts
_DRAWS_PER_THREAD = 8


class CudaBackend:
    """The `Backend` of one GPU. The protocol describes its methods."""

    name = "cuda"
    key: Hashable = name
    tuning = Tuning()

    def __init__(self, device: "Device") -> None:
        self.xp, self._device, self._launcher = device.xp, device, Launcher(device, self.tuning)
        self._reads_other_streams = False  # arrays that were allocated on them
        self.n_threads = thread_count(None)

    def asarray(self, array: Array) -> Array:
        return self._device.upload(array)

    def _key_of(self, name: Hashable) -> Hashable:
        return self.name, self._device.id, name

    def resident(
        self, cache: dict[Any, Any], name: Hashable, make: Callable[[], Iterable[np.ndarray]]
    ) -> tuple[Array, ...]:
        key = self._key_of(name)
        if key not in cache:
            copies = tuple(map(self.asarray, make()))
            self._device.synchronize()  # another thread may read them on another stream
            cache[key] = copies, self._device.stream
        copies, upload_stream = cache[key]
        self._reads_other_streams |= upload_stream != self._device.stream
        return copies

    def uploader_for(self, table: Array) -> Uploader | None:
        piece_bytes = min(self.tuning.upload_bytes, self.scratch_bytes() // 8)
        if is_on_gpu(table) or table.nbytes <= piece_bytes:
            return None
        return partial(self._device.upload_rows, piece_bytes=piece_bytes)

    def hardware(self) -> recorder.Hardware:
        return self._device.hardware()

    def stage(self, name: str) -> AbstractContextManager[None]:
        return self._device.stage(name)

    def empty_records(self, length: int, dtype: np.dtype) -> Any:
        return self._device.empty_records(length, dtype)

    def upload_records(self, records: np.ndarray) -> Any:
        return self._device.upload_records(records)

    def bytes_of(self, records: Any) -> Array:
        return records.memory

    def close(self) -> None:
        if self._reads_other_streams:  # which would reuse the memory once a model is freed
            self._device.synchronize()
            self._reads_other_streams = False

    def free_bytes(self) -> int:
        return self._device.free_bytes()

    def scratch_bytes(self) -> int:
        return min(self.free_bytes() // 8, 2**32)

    def empty_codes(self, n_features: int, n_rows: int) -> Array:
        if n_features > self.tuning.row_major_features:
            return self.xp.empty((n_features, n_rows), np.uint8)
        stride = CODES_PER_LOAD * math.ceil(n_features / CODES_PER_LOAD)
        return self.xp.empty((n_rows, stride), np.uint8)[:, :n_features].T

    @counted
    def survey_columns(
        self, values: Array, most_distinct: int, extremes: Array, distinct: Array, n_distinct: Array
    ) -> None:
        arguments = values, most_distinct, extremes, distinct, n_distinct
        self._launcher.over_columns(binning.survey_columns, *values.shape, *arguments)

    @counted
    def survey_cells(self, values: Array, columns: Array, scales: Array, extremes: Array) -> None:
        arguments = values, columns, scales, extremes
        self._launcher.over_columns(binning.survey_cells, len(values), len(columns), *arguments)

    @counted
    def quantile_gaps(self, samples: Array, budgets: Array, gaps: Array, n_gaps: Array) -> None:
        arguments = self.xp.sort(samples, axis=1), budgets, gaps, n_gaps
        self._device.bind(binning.quantile_gaps, *arguments, threads=1)(len(samples))

    @counted
    def encode(
        self, values: Array, edge_start: Array, edges: Array, codes: Array, infinite: Array
    ) -> None:
        arguments = values, edge_start, edges, codes, infinite
        self._launcher.over_columns(binning.encode, *values.shape, *arguments)

    def group_quantiles(
        self, rows: GroupedRows, quantile: float, found: Array, weights: Array
    ) -> None:
        launcher, n_groups = self._launcher, len(found)
        bits = 8 if n_groups <= _MOST_GROUPS_BY_BYTE else 2
        counts, search = (self.xp.zeros((n_groups, width), np.int64) for width in (2**bits, 2))
        grid = launcher.lanes(1, len(rows.values))[1]
        for shift in range(64 - bits, -1, -bits):
            launcher.run(quantiles.count_digits, grid, rows, search, shift, bits, counts)
            arguments = counts, quantile, shift, bits, search, found, weights
            launcher.for_each(quantiles.choose_digits, n_groups, *arguments)

    def sum_pulls(self, rows: GroupedRows, copies: Array, centres: Array, factors: Array) -> Array:
        sums = self.xp.zeros(len(centres), np.int64)
        arguments = rows, copies, centres, factors, sums
        self._launcher.for_each(quantiles.sum_pulls, len(rows.values), *arguments)
        return sums

    @counted
    def permutation_head(self, key: int, n: int, items: Array) -> None:
        self._launcher.for_each(sampling.permutation_head, len(items), key, n, items)

    @counted
    def draw_bootstraps(
        self,
        keys: Array,
        n_draws: int,
        rows: Array,
        cumulative_weight: Array,
        distinct: bool,
        counts: Array,
    ) -> None:
        for first in range(0, len(keys), MAX_GRID_HEIGHT):
            batch_keys = self.asarray(keys[first : first + MAX_GRID_HEIGHT])
            grid = self._launcher.blocks(n_draws // _DRAWS_PER_THREAD), len(batch_keys)
            arguments = batch_keys, n_draws, rows, cumulative_weight, distinct, counts[first:]
            self._launcher.run(sampling.draw_bootstraps, grid, *arguments)

    def in_batches(
        self, work: Callable[[int, int], Result], n_trees: int, table: BinnedTable, size: TreeSize
    ) -> Generator[Result, None, None]:
        sizes = sizes_for(table, size, self.tuning, self._device.shared_limit)
        needed = bytes_per_tree(table, size, sizes)
        budget = min(self.tuning.batch_bytes, self.free_bytes() * 9 // 10)
        most = max(1, min(budget // needed, MAX_GRID_HEIGHT, _MAX_POSITIONS // size.n_rows))
        first, step = 0, math.ceil(n_trees / math.ceil(n_trees / most))
        while first < n_trees:
            end = min(first + step, n_trees)
            try:
                result = work(first, end)
            except MemoryError as error:  # the estimate was low, or another program took some
                step, cause = (end - first) // 2, str(error)
            else:
                yield result
                first = end
            if step == 0:  # raised here, where the failed attempt's memory has been let go
                raise MemoryError(
                    f"One tree needs about {needed:,} bytes of GPU memory, and "
                    f"{self.free_bytes():,} bytes are free. Lower max_samples or max_depth, or "
                    f"pass device='cpu'. ({cause})"
                )

    def in_lanes(
        self, work: Callable[[Backend, int, int], None], n_lanes: int, n_cells: int
    ) -> None:
        work(self, 0, n_lanes)

    def grow(self, table: BinnedTable, batch: TreeBatch) -> Forest:
        return ForestGrower(self._device, self.tuning, table, batch).run()

    def round_grower(self, table: BinnedTable, batch: RoundBatch) -> CudaRoundGrower:
        return CudaRoundGrower(self, self._device, self.tuning, table, batch, self._progress)

    @cached_property
    def _progress(self) -> ReplayState:
        return ReplayState(self.xp.zeros(2, np.int64), self.tuning.unwatched_depth)

    def repeater(self, replayable: bool) -> Repeater:
        replays = replayable and self.tuning.replays and not recorder.logs  # events time launches
        return Replay(self._device, self._progress) if replays else in_turn

    def shard(self, table: BinnedTable, batch: RoundBatch, shared: GrowerState) -> CudaShard:
        return CudaShard(self, self._device, self.tuning, table, batch, shared)

    def for_each(
        self, step: Callable[..., None], n_items: int, *arguments: Any, item_work: int = 0
    ) -> None:
        self._launcher.for_each(steps.for_each(step), n_items, arguments, n_items)

    def row_pass(
        self, row_pass: RowPass, variant: int, state: Any, totals: Array, n_lanes: int, n_rows: int
    ) -> Callable[[int], None]:
        kernel, grid = steps.over_rows(row_pass, variant), self._launcher.lanes(n_lanes, n_rows)
        arguments = state, totals, self._progress.on_device, n_rows
        launch = self._device.bind(kernel, *arguments, threads=self.tuning.threads)
        return counted_pass(self.name, row_pass, n_lanes * n_rows, partial(launch, grid))

    def _resident_parts(self, forest: Forest) -> Iterator[tuple[slice, Trees]]:
        """The forest on the device: whole and kept for the next call, or in parts if too large."""
        if self._key_of("trees") not in forest.derived:
            n_bytes = sum(array.nbytes for array in forest.for_prediction)
            if len(forest) > 1 and n_bytes > self.free_bytes() // 2:
                step = max(1, len(forest) * self.scratch_bytes() // n_bytes)
                for first in range(0, len(forest), step):
                    part = forest.part(first, min(first + step, len(forest)))
                    yield slice(first, first + step), Trees(*map(self.asarray, part.for_prediction))
                return
        trees = self.resident(forest.derived, "trees", lambda: forest.for_prediction)
        yield slice(None), Trees(*trees)
        self.close()

    @counted
    def add_predictions(
        self,
        table: BinnedTable,
        forest: Forest,
        totals: Array,
        drawn: Array | None = None,
        votes: np.ndarray | None = None,
    ) -> None:
        gpu_votes = self.xp.empty(0)
        if votes is not None:
            (gpu_votes,) = self.resident(
                forest.derived, ("votes", votes.tobytes()), lambda: [votes]
            )
        skipped = self.xp.empty((0, 0), np.int32) if drawn is None else drawn
        for span, trees in self._resident_parts(forest):
            self._walk(
                predict.add_predictions, table, trees, skipped[span], gpu_votes[span], totals
            )

    @counted
    def find_leaves(self, table: BinnedTable, forest: Forest, leaves: Array) -> None:
        for span, trees in self._resident_parts(forest):
            self._walk(predict.find_leaves, table, trees, leaves[:, span])

    @counted
    def add_shap_values(
        self, table: BinnedTable, trees: ShapTrees, depth: int, totals: Array
    ) -> None:
        launcher, threads = self._launcher, self.tuning.threads
        n_warps = math.ceil(table.n_rows / WARP) * len(trees.passes)
        block_bytes = 8 * sum(map(math.prod, workspace_shapes(depth, threads)))
        grid = launcher.resident(
            min(launcher.blocks(n_warps * WARP), self.scratch_bytes() // block_bytes)
        )
        work = ShapWorkspace(*map(self.xp.zeros, workspace_shapes(depth, grid * threads)))
        launcher.run(shap.add_shap_values, grid, trees, table.arrays.codes, work, totals)

    def _walk(self, kernel: Any, table: BinnedTable, trees: Trees, *more: Array) -> None:
        nodes, n_warps = trees.nodes.reshape(-1).view(np.uint64), len(trees.node_start) - 1
        threads = min(self.tuning.threads, WARP * n_warps)
        launch = self._device.bind(kernel, table.arrays, trees, nodes, *more, threads=threads)
        launch(math.ceil(table.n_rows / WARP))
