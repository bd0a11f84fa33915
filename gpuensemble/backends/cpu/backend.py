"""The CPU back end: NumPy arrays, and Numba kernels on threads."""

import math
from collections.abc import Callable, Generator, Hashable, Iterable
from contextlib import AbstractContextManager, closing
from typing import Any

import numpy as np
import psutil

from gpuensemble.backends.cpu import quantiles
from gpuensemble.backends.cpu.boosting import CpuRoundGrower
from gpuensemble.backends.cpu.forest import ForestGrower
from gpuensemble.backends.cpu.hardware import hardware
from gpuensemble.backends.cpu.shard import CpuShard
from gpuensemble.backends.cpu.sparse_boosting import SparseRoundGrower
from gpuensemble.backends.cpu.thread_pool import ThreadPool
from gpuensemble.backends.protocol import Backend, Repeater, Result, RoundGrower, in_turn
from gpuensemble.backends.threads import map_ranges, ranges, thread_count
from gpuensemble.backends.work import counted, counted_pass
from gpuensemble.core import recorder
from gpuensemble.core.arrays import to_host
from gpuensemble.core.batch import RoundBatch, TreeBatch, TreeSize
from gpuensemble.core.forest import Forest
from gpuensemble.core.table import BinnedTable
from gpuensemble_kernels.common.boosting.quantiles import GroupedRows
from gpuensemble_kernels.common.boosting.records import GrowerState, RowPass
from gpuensemble_kernels.common.compile import Array
from gpuensemble_kernels.common.shap import (
    END_POINT,
    END_SPLIT,
    FIRST_POINT,
    FIRST_SPLIT,
    ShapTrees,
    ShapWorkspace,
    workspace_shapes,
)
from gpuensemble_kernels.cpu import (
    binning,
    few_predict,
    predict,
    sampling,
    shap,
    sorting,
    steps,
    tile_predict,
)

_CELLS_WORTH_A_THREAD = 200_000  # values to bin: about half a millisecond
_CELLS_PER_WALK = 10  # a row's walk down a tree costs about as much as binning this many
_CELLS_PER_CALL = 50_000_000  # bounds the time that a cancelled call runs on
_ROWS_PER_BATCH = 100_000  # over all its trees: enough to hide the cost of Python
_CELLS_WORTH_A_LANE = 20_000  # a smaller lane is mostly Python, which threads cannot share
_NO_VOTES, _NONE_DRAWN = np.empty(0), np.empty((0, 0), np.int32)
_DIGITS = 2**sorting.DIGIT_BITS


def _is_small(forest: Forest) -> bool:
    return np.diff(forest.node_start).max(initial=0) < 2 * tile_predict.MOST_LEAVES


class CpuBackend:
    """The `Backend` of the CPU. The protocol describes its methods."""

    name = "cpu"
    xp: Any = np
    _forest_grower: ForestGrower  # while `in_batches` runs

    def __init__(self, n_jobs: int | None = None) -> None:
        self.n_threads = thread_count(n_jobs)
        self.key: Hashable = self.name, self.n_threads
        self._cancelled = np.zeros(1, np.uint8)
        self._threads = ThreadPool(self.n_threads, self._cancelled)

    def asarray(self, array: Array) -> Array:
        return to_host(array)

    def resident(
        self, cache: dict[Any, Any], name: Hashable, make: Callable[[], Iterable[np.ndarray]]
    ) -> tuple[Array, ...]:
        return tuple(make())

    def uploader_for(self, table: Array) -> None:
        return None

    def hardware(self) -> recorder.Hardware:
        return hardware()

    def stage(self, name: str) -> AbstractContextManager[None]:
        return recorder.stage(name)

    def empty_records(self, length: int, dtype: np.dtype) -> Any:
        return np.empty(length, dtype)

    def upload_records(self, records: np.ndarray) -> Any:
        return records.copy()

    def bytes_of(self, records: Any) -> Array:
        return records.view(np.uint8)

    def close(self) -> None:
        self._threads.close()

    def free_bytes(self) -> int:
        return psutil.virtual_memory().available

    def scratch_bytes(self) -> int:
        return 32 * 2**20

    def empty_codes(self, n_features: int, n_rows: int) -> Array:
        return np.empty((n_features, n_rows), np.uint8)

    def _on_threads(self, work: Callable[[int, int], Result], n: int, cost: int) -> list[Result]:
        """Share n items, each costing `cost` cells, among as many threads as they repay.

        Profiles know the kernel by the name of `work`.
        """
        work = recorder.timed(work.__name__, work)
        if n * cost < _CELLS_WORTH_A_THREAD:
            return [work(0, n)]
        n_threads = min(self.n_threads, n, n * cost // _CELLS_WORTH_A_THREAD)
        n_rounds = math.ceil(n * cost / (max(n_threads, 1) * _CELLS_PER_CALL))
        if n_threads <= 1 and n_rounds <= 1:
            return [work(0, n)]
        n_threads = max(n_threads, 1)
        return list(map_ranges(work, ranges(n, math.ceil(n / (n_threads * n_rounds))), n_threads))

    @counted
    def survey_columns(
        self, values: Array, most_distinct: int, extremes: Array, distinct: Array, n_distinct: Array
    ) -> None:
        def survey_columns(first: int, end: int) -> None:
            results = extremes[first:end], distinct[first:end], n_distinct[first:end]
            binning.survey_columns(values[:, first:end], most_distinct, *results)

        self._on_threads(survey_columns, values.shape[1], len(values))

    @counted
    def survey_cells(self, values: Array, columns: Array, scales: Array, extremes: Array) -> None:
        def survey_cells(first: int, end: int) -> None:
            binning.survey_cells(values, columns[first:end], scales[first:end], extremes[first:end])

        self._on_threads(survey_cells, len(columns), len(values))

    @counted
    def quantile_gaps(self, samples: Array, budgets: Array, gaps: Array, n_gaps: Array) -> None:
        def quantile_gaps(first: int, end: int) -> None:
            keys, starts = np.empty((2, samples.shape[1]), np.int64), np.empty(_DIGITS, np.int64)
            for sample in samples[first:end]:
                sorting.sort_values(sample, keys, starts)
            binning.quantile_gaps(*(a[first:end] for a in (samples, budgets, gaps, n_gaps)))

        self._on_threads(quantile_gaps, *samples.shape)

    @counted
    def encode(
        self, values: Array, edge_start: Array, edges: Array, codes: Array, infinite: Array
    ) -> None:
        def encode(first: int, end: int) -> bool:
            return binning.encode(values[first:end], edge_start, edges, codes[:, first:end])

        if any(self._on_threads(encode, *values.shape)):
            infinite[0] = 1

    def group_quantiles(
        self, rows: GroupedRows, quantile: float, found: Array, weights: Array
    ) -> None:
        quantiles.group_quantiles(self._threads, rows, quantile, found, weights)

    def sum_pulls(self, rows: GroupedRows, copies: Array, centres: Array, factors: Array) -> Array:
        return quantiles.sum_pulls(self._threads, rows, copies, centres, factors)

    @counted
    def permutation_head(self, key: int, n: int, items: Array) -> None:
        recorder.timed("permutation_head", sampling.permutation_head)(key, n, items)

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
        draw = recorder.timed("draw_bootstraps", sampling.draw_bootstraps)
        draw(keys, n_draws, rows, cumulative_weight, distinct, counts)

    def in_batches(
        self, work: Callable[[int, int], Result], n_trees: int, table: BinnedTable, size: TreeSize
    ) -> Generator[Result, None, None]:
        with closing(self._threads):
            self._forest_grower = ForestGrower(self._threads, table, size, self.free_bytes())
        step = max(1, min(_ROWS_PER_BATCH // table.n_rows, n_trees // (4 * self.n_threads)))
        try:
            yield from map_ranges(work, ranges(n_trees, step), self.n_threads)
        except BaseException:
            self._cancelled[0] = 1
            raise
        del self._forest_grower

    def in_lanes(
        self, work: Callable[[Backend, int, int], None], n_lanes: int, n_cells: int
    ) -> None:
        """Train lanes on threads.

        A thread takes a lane, and never waits for another. The last few lanes share them all.
        """
        if n_lanes == 1 or self.n_threads == 1 or n_cells < _CELLS_WORTH_A_LANE:
            for lane in range(n_lanes):
                work(CpuBackend(self.n_threads), lane, lane + 1)
            return
        n_last = n_lanes % self.n_threads
        backends = [CpuBackend(1) for _ in range(n_lanes - n_last)]
        backends += [CpuBackend(math.ceil(self.n_threads / n_last)) for _ in range(n_last)]

        def train(lane: int, end: int) -> None:
            work(backends[lane], lane, end)

        try:
            list(map_ranges(train, ranges(n_lanes, 1), self.n_threads, most_ahead=n_lanes))
        except BaseException:
            for backend in backends:
                backend._cancelled[0] = 1
            raise

    def grow(self, table: BinnedTable, batch: TreeBatch) -> Forest:
        return self._forest_grower.grow(batch)

    def round_grower(self, table: BinnedTable, batch: RoundBatch) -> RoundGrower:
        kind = SparseRoundGrower if table.is_sparse else CpuRoundGrower
        return kind(self, self._threads, table, batch)

    def shard(self, table: BinnedTable, batch: RoundBatch, shared: GrowerState) -> CpuShard:
        return CpuShard(self, self._threads, table, batch, shared)

    def for_each(
        self,
        step: Callable[..., None],
        n_items: int,
        *arguments: Any,
        item_work: int = _CELLS_PER_WALK,
    ) -> None:
        kernel = recorder.timed(step.__name__, steps.for_each(step))
        if n_items * item_work <= few_predict.MOST_ROWS * _CELLS_PER_WALK:
            return kernel(0, n_items, arguments)
        self._threads.run_pieces(lambda *span: kernel(*span, arguments), 0, n_items, item_work)

    def row_pass(
        self, row_pass: RowPass, variant: int, state: Any, totals: Array, n_lanes: int, n_rows: int
    ) -> Callable[[int], None]:
        run = self._threads.row_pass(row_pass, variant, state, totals, n_lanes, n_rows)
        return counted_pass(self.name, row_pass, n_lanes * n_rows, run)

    def repeater(self, replayable: bool) -> Repeater:
        return in_turn

    def _walk_sparse(
        self, table: BinnedTable, forest: Forest, drawn: Array, votes: Array, *results: Array
    ) -> None:
        def walk(first: int, end: int) -> None:
            given = table.arrays, forest.for_prediction, drawn, votes, first, end
            few_predict.walk_sparse_rows(*given, table.bins.zero_codes[:, None].copy(), *results)

        walk.__name__ = "find_leaves" if len(results[1]) else "add_predictions"
        self._on_threads(walk, table.n_rows, len(forest) * _CELLS_PER_WALK)

    @counted
    def add_predictions(
        self,
        table: BinnedTable,
        forest: Forest,
        totals: Array,
        drawn: Array | None = None,
        votes: np.ndarray | None = None,
    ) -> None:
        trees, votes = forest.for_prediction, _NO_VOTES if votes is None else np.array(votes, float)
        skipped = _NONE_DRAWN if drawn is None else drawn
        if table.is_sparse:
            return self._walk_sparse(
                table, forest, skipped, votes, totals, np.empty((0, 0), np.int64)
            )
        if drawn is None and len(totals) <= few_predict.MOST_ROWS:
            add = recorder.timed("add_predictions", few_predict.add_predictions)
            return add(table.arrays.codes, table.arrays.category_slot, *trees, votes, totals)

        def add_predictions(first: int, end: int) -> None:
            if by_tiles:
                ranked = np.empty((forest.ranks.shape[1], tile_predict.TILE + 1), np.uint8)
                tile_predict.add_predictions(table.arrays, trees, votes, first, end, ranked, totals)
            else:
                work = predict.new_walk_workspace(end - first, keeps_words=True)
                predict.add_predictions(
                    table.arrays, trees, skipped, votes, first, end, work, totals
                )

        by_tiles = drawn is None and table.n_rows >= tile_predict.LEAST_ROWS and _is_small(forest)
        self._on_threads(
            add_predictions, table.n_rows, len(forest) * (1 if by_tiles else _CELLS_PER_WALK)
        )

    @counted
    def find_leaves(self, table: BinnedTable, forest: Forest, leaves: Array) -> None:
        if table.is_sparse:
            return self._walk_sparse(
                table, forest, _NONE_DRAWN, _NO_VOTES, np.empty((0, 0)), leaves
            )

        def find_leaves(first: int, end: int) -> None:
            work = predict.new_walk_workspace(end - first, keeps_words=False)
            predict.find_leaves(table.arrays, forest.for_prediction, first, end, work, leaves)

        self._on_threads(find_leaves, table.n_rows, len(forest) * _CELLS_PER_WALK)

    @counted
    def add_shap_values(
        self, table: BinnedTable, trees: ShapTrees, depth: int, totals: Array
    ) -> None:
        def add_shap_values(first_tile: int, end_tile: int) -> None:
            work = ShapWorkspace(*map(np.zeros, workspace_shapes(depth, tile)))
            rows = first_tile * tile, min(end_tile * tile, table.n_rows)
            shap.add_shap_values(trees, codes, work, *rows, totals)

        codes, passes = np.ascontiguousarray(table.arrays.codes), trees.passes.T
        tile = min(shap.TILE, math.ceil(table.n_rows / self.n_threads))
        steps = (passes[END_SPLIT] - passes[FIRST_SPLIT]) @ (
            passes[END_POINT] - passes[FIRST_POINT]
        )
        cost = int(steps) * tile * (depth if trees.n_partners else 1)
        self._on_threads(add_shap_values, math.ceil(table.n_rows / tile), cost)
