"""Growing the trees of forest lanes, in batches."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from gpuensemble.backends.cpu.backend import CpuBackend
from gpuensemble.backends.protocol import Backend
from gpuensemble.core.arrays import to_host
from gpuensemble.core.batch import TreeBatch, TreeSize
from gpuensemble.core.forest import Forest, joined
from gpuensemble.core.table import BinnedTable
from gpuensemble.data.targets import Targets
from gpuensemble.training.class_weights import balancing_weights
from gpuensemble.training.fixed_point import fixed_weights_by_tree
from gpuensemble.training.forest.prepared_lane import PreparedLane
from gpuensemble.training.forest.pruning import least_gains_within_leaf_limit, pruned
from gpuensemble.training.forest.refinement import refined_tree
from gpuensemble.training.sampling import Sampler
from gpuensemble.training.scheduler.jobs import BaseLane, Report, no_report
from gpuensemble.training.scheduler.lane_errors import errors_belong_to
from gpuensemble.training.scheduler.merging import Merged, count_merged_rows
from gpuensemble.training.training_set import TrainingSet
from gpuensemble.training.tree_params import TreeParams, with_subspaces
from gpuensemble.training.wide_ranges import clipped_targets, clipped_weights
from gpuensemble_kernels.common.compile import Array
from gpuensemble_kernels.common.records import N_CODES, RowTargets


class TrainedLane(NamedTuple):
    """A forest lane's result."""

    forest: Forest
    sampler: Sampler  # draws each tree's rows again, for out-of-bag scores


@dataclass(frozen=True, eq=False)
class ForestLane(BaseLane):
    """One forest, or one tree, to train."""

    params: TreeParams
    seeds: np.ndarray  # one for each tree
    weights: Array | None = None  # float64 [row]; the lane's rows are those above zero
    bootstrap: bool = False  # each tree draws its rows
    max_samples: float | None = None  # how many it draws, as in scikit-learn
    balance_each_tree: bool = False  # class_weight="balanced_subsample"
    distinct: bool = False  # its bootstrap draws no row twice; only for equal weights
    copies: Array | None = None  # int64 [row]: how many rows each stands for, all of its weight
    keeps_light_rows: bool = True  # so they are fitted however light; AdaBoost has no need

    @property
    def length(self) -> int:
        return len(self.seeds)

    def part(self, first: int, end: int) -> Self:
        """The lane of trees [first, end)."""
        params = self.params
        if params.subspaces is not None and len(params.subspaces) > 1:
            params = replace(params, subspaces=params.subspaces[first:end])
        return replace(self, params=params, seeds=self.seeds[first:end])

    def bytes_needed(self, data: TrainingSet) -> tuple[int, int]:
        working = count_merged_rows(data) * (40 + 16 * data.targets.n_outputs)
        return working, self.length * self.params.tree_bytes(data.n_rows)

    @classmethod
    def train(
        cls, backend: Backend, batch: Merged, lanes: Sequence[Self], report: Report
    ) -> list[TrainedLane]:
        trained = train_bagged_trees(backend, batch.table, batch.targets, lanes, report)
        return [
            TrainedLane(
                forest if len(lanes) == 1 else forest.copy(),  # or each would keep all alive
                sampler.on(CpuBackend()).among(to_host(places)),
            )
            for (forest, sampler), places in zip(trained, batch.places, strict=True)
        ]

    def prefix_of(self, result: TrainedLane) -> TrainedLane:
        return result._replace(forest=result.forest.part(0, self.length))


def train_bagged_trees(
    backend: Backend,
    table: BinnedTable,
    targets: Targets,
    lanes: Sequence[ForestLane],
    report_trees: Report = no_report,
) -> list[TrainedLane]:
    """Grow the trees of all lanes, in batches that may span several."""
    prepared = []
    for lane in lanes:
        with errors_belong_to(lane):
            prepared.append(PreparedLane(backend, targets, lane))
    usual = [ready for ready in prepared if not (ready.has_wide_targets or ready.has_wide_weights)]
    group_of = partial(_LaneGroup, backend, table, targets)
    forests = _grow_together(group_of(usual), report_trees) if usual else {}
    for ready in prepared:
        if ready not in forests:
            forests[ready] = _grow_refined(group_of([ready]), report_trees)
    return [TrainedLane(forests[ready], ready.sampler) for ready in prepared]


def _grow_together(group: "_LaneGroup", report_trees: Report) -> dict[PreparedLane, Forest]:
    def reported(forest: Forest) -> Forest:
        report_trees(len(forest))
        return forest

    batches = group.backend.in_batches(group.grow, len(group.trees), group.table, group.size)
    with group.backend.stage("growing trees"), closing(batches):
        forest = joined(map(reported, batches), len(group.trees))
    spans = zip(group.lanes, group.lane_start, group.lane_start[1:], strict=False)
    return {lane: forest.part(first, end) for lane, first, end in spans}


def _grow_refined(group: "_LaneGroup", report_trees: Report) -> Forest:
    """The trees of one lane, whose nodes may need finer fixed-point units."""
    (lane,), table, ranks = group.lanes, group.table, _ranks_without_outliers(group)
    alpha, trees = np.array([lane.params.ccp_alpha]), {}

    def grow(backend: Backend, first: int, end: int) -> None:
        for number in range(first, end):
            batch = group.batch(number, number + 1)
            tree = refined_tree(backend, table, lane, batch, ranks[number : number + 1])
            limit = batch.trees["max_leaves"]
            trees[number] = pruned(tree, limit, alpha) if limit.any() or alpha.any() else tree
            report_trees(1)

    with group.backend.stage("growing trees"):
        group.backend.in_lanes(grow, len(group.trees), table.n_rows * table.row_cells)
    return joined(map(trees.pop, range(len(group.trees))), len(group.trees))


def _ranks_without_outliers(group: "_LaneGroup") -> np.ndarray:
    """Each tree's order of category levels. One outlier would swamp every level's smoothed mean."""
    if not len(group.table.bins.category_features):
        return np.empty((len(group.trees), 0, N_CODES), np.uint8)
    (prepared,), targets = group.lanes, group.targets
    lane = replace(prepared.lane, params=replace(prepared.lane.params, max_depth=1))
    if prepared.has_wide_weights:
        lane = replace(lane, weights=clipped_weights(lane.weights))
    if prepared.has_wide_targets:
        targets = replace(targets, values=clipped_targets(targets.values, lane.weights))
    backend = group.backend
    stumps = _LaneGroup(backend, group.table, targets, [PreparedLane(backend, targets, lane)])
    return _grow_together(stumps, no_report)[stumps.lanes[0]].ranks


def _stacked(backend: Backend, arrays: list[Array], *shape: int) -> Array:
    return backend.xp.stack(arrays) if arrays else backend.xp.empty((0, *shape), np.int64)


class _LaneGroup:
    """The trees of some lanes as one list, from which batches are taken."""

    def __init__(
        self, backend: Backend, table: BinnedTable, targets: Targets, prepared: list[PreparedLane]
    ) -> None:
        self.backend, self.table, self.targets = backend, table, targets
        self.lanes, lanes = prepared, [ready.lane for ready in prepared]
        n_trees = [len(lane.seeds) for lane in lanes]
        self.lane_start = np.cumsum([0, *n_trees]).tolist()
        self.trees, self.subspaces = with_subspaces(
            [lane.tree_records() for lane in self.lanes], [lane.params for lane in lanes]
        )
        self.trees["lane"] = np.repeat(np.arange(len(lanes)), n_trees)
        weighted = np.array([lane.weights.values is not None for lane in self.lanes])
        self.trees["weight_row"] = np.repeat(np.where(weighted, weighted.cumsum() - 1, -1), n_trees)
        self.statistics = self._statistics()
        self.size = self._size()

    def _statistics(self) -> RowTargets:
        backend, xp, targets = self.backend, self.backend.xp, self.targets
        classifies, widths = targets.classes is not None, targets.channels_per_output
        first_channels = backend.asarray(np.cumsum([0, *widths[:-1]], dtype=np.int32)[:, None])
        weights = [lane.weights.values for lane in self.lanes if lane.weights.values is not None]
        fixed = [lane.targets for lane in self.lanes if lane.targets is not None]
        return RowTargets(
            labels=targets.values + first_channels if classifies else xp.empty((0, 0), np.int32),
            targets=xp.empty((0, 0)) if classifies else targets.values,
            weights=_stacked(backend, weights, self.table.n_rows),
            sums=xp.ascontiguousarray(_stacked(backend, [part.sums for part in fixed], 0, 0)),
            centres=backend.asarray(np.array([part.centres for part in fixed], ndmin=2)),
            directions=backend.asarray(np.stack([lane.params.directions for lane in self.lanes])),
            subspaces=backend.asarray(self.subspaces),
            n_channels=sum(widths),
            n_outputs=targets.n_outputs,
            has_classes=classifies,
        )

    def _size(self) -> TreeSize:
        trees = self.trees
        per_tree_weights = any(prepared.lane.balance_each_tree for prepared in self.lanes)
        small_sums = self.statistics.has_classes and int(trees["total_weight"].max()) < 2**31
        return TreeSize(
            n_rows=max(lane.most_distinct_rows for lane in self.lanes),
            n_channels=self.statistics.n_channels,
            max_features=int(trees["max_features"].max()),
            max_depth=int(trees["max_depth"].max()),
            min_leaf_rows=int(trees["min_leaf_rows"].min()),
            counts_rows=int(trees["min_leaf_rows"].max()) > 1,
            narrow=small_sums and not per_tree_weights,
            per_tree_weights=per_tree_weights,
        )

    def _lanes_within(self, first: int, end: int) -> Iterator[tuple[PreparedLane, slice, slice]]:
        """Each lane with trees in [first, end), and their places in the lane and in the range."""
        for index in np.unique(self.trees["lane"][first:end]):
            start = self.lane_start[index]
            low, high = max(first, start), min(end, self.lane_start[index + 1])
            in_lane, in_range = slice(low - start, high - start), slice(low - first, high - first)
            yield self.lanes[index], in_lane, in_range

    def batch(self, first: int, end: int) -> TreeBatch:
        xp, trees = self.backend.xp, self.trees[first:end].copy()
        all_counts, weights = [], self.statistics.weights
        for prepared, in_lane, in_batch in self._lanes_within(first, end):
            counts = prepared.sampler.counts(self.backend, prepared.lane.seeds[in_lane])
            all_counts.append(counts)
            if prepared.lane.balance_each_tree:
                balancing = balancing_weights(self.targets, counts)
                fixed, units = fixed_weights_by_tree(balancing, prepared.sampler.n_draws)
                totals, balanced = to_host((fixed * counts).sum(axis=1)), trees[in_batch]
                balanced["weight_row"] = len(weights) + np.arange(len(fixed))
                balanced["weight_unit"], balanced["total_weight"] = units, totals
                balanced["min_leaf_weight"] = list(map(prepared.min_leaf_weight, totals.tolist()))
                weights = xp.concatenate([weights, fixed])
        counts = all_counts[0] if len(all_counts) == 1 else xp.concatenate(all_counts)
        return TreeBatch(trees, counts, self.statistics._replace(weights=weights), self.size)

    def grow(self, first: int, end: int) -> Forest:
        batch = self.batch(first, end)
        forest, max_leaves = self.backend.grow(self.table, batch), batch.trees["max_leaves"]
        if max_leaves.any():
            # How far that growth overshot the limit depends on its order, and so would the last
            # bits of merged leaves. Growing again, down to the least gain kept, does not.
            trees, least = batch.trees.copy(), least_gains_within_leaf_limit(forest, max_leaves)
            trees["min_gain"], trees["max_leaves"] = np.maximum(trees["min_gain"], least), 0
            forest = self.backend.grow(self.table, replace(batch, trees=trees))
        alphas = np.array([lane.params.ccp_alpha for lane in self.lanes])[batch.trees["lane"]]
        return pruned(forest, max_leaves, alphas) if max_leaves.any() or alphas.any() else forest
