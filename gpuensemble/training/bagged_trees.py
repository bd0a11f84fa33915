"""Training trees that do not depend on one another: single trees, forests and Extra-Trees."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpuensemble.backends.protocol import Backend
from gpuensemble.core.arrays import to_host
from gpuensemble.core.batch import TreeBatch, TreeSize
from gpuensemble.core.forest import Forest, joined
from gpuensemble.core.table import BinnedTable
from gpuensemble.data.targets import Targets
from gpuensemble.training.class_weights import balancing_weights
from gpuensemble.training.fixed_point import fixed_weights_by_tree
from gpuensemble.training.lane_errors import errors_belong_to
from gpuensemble.training.lanes import Lane, PreparedLane, with_subspaces
from gpuensemble.training.pruning import least_gains_within_leaf_limit, pruned
from gpuensemble.training.sampling import Sampler
from gpuensemble_kernels.common.compile import Array
from gpuensemble_kernels.common.records import Statistics


class TrainedLane(NamedTuple):
    forest: Forest
    sampler: Sampler


def train_bagged_trees(
    backend: Backend,
    table: BinnedTable,
    targets: Targets,
    lanes: Sequence[Lane],
    report_trees: Callable[[int], object] = lambda n_trees: None,
) -> list[TrainedLane]:
    """Grow the trees of all lanes, in batches that may span several."""
    job = _Job(backend, table, targets, lanes)

    def reported(forest: Forest) -> Forest:
        report_trees(len(forest))
        return forest

    batches = backend.in_batches(job.grow, len(job.trees), table, job.size)
    with backend.stage("growing trees"), closing(batches):
        forest = joined(map(reported, batches), len(job.trees))
    spans = zip(job.lanes, job.lane_start, job.lane_start[1:], strict=False)
    return [TrainedLane(forest.part(first, end), lane.sampler) for lane, first, end in spans]


def _stacked(backend: Backend, arrays: list[Array], *shape: int) -> Array:
    return backend.xp.stack(arrays) if arrays else backend.xp.empty((0, *shape), np.int64)


class _Job:
    def __init__(
        self, backend: Backend, table: BinnedTable, targets: Targets, lanes: Sequence[Lane]
    ) -> None:
        self.backend, self.table, self.targets = backend, table, targets
        self.lanes: list[PreparedLane] = []
        for lane in lanes:
            with errors_belong_to(lane):
                self.lanes.append(PreparedLane(backend, targets, lane))
        n_trees = [len(lane.seeds) for lane in lanes]
        self.lane_start = np.cumsum([0, *n_trees]).tolist()
        self.trees, self.subspaces = with_subspaces(
            [lane.tree_records() for lane in self.lanes], [lane.rules for lane in lanes]
        )
        self.trees["lane"] = np.repeat(np.arange(len(lanes)), n_trees)
        weighted = np.array([lane.weights.values is not None for lane in self.lanes])
        self.trees["weight_row"] = np.repeat(np.where(weighted, weighted.cumsum() - 1, -1), n_trees)
        self.statistics = self._statistics()
        self.size = self._size()

    def _statistics(self) -> Statistics:
        backend, xp, targets = self.backend, self.backend.xp, self.targets
        classifies, widths = targets.classes is not None, targets.channels_per_output
        first_channels = backend.asarray(np.cumsum([0, *widths[:-1]], dtype=np.int32)[:, None])
        weights = [lane.weights.values for lane in self.lanes if lane.weights.values is not None]
        fixed = [lane.targets for lane in self.lanes if lane.targets is not None]
        return Statistics(
            labels=targets.values + first_channels if classifies else xp.empty((0, 0), np.int32),
            targets=xp.empty((0, 0)) if classifies else targets.values,
            weights=_stacked(backend, weights, self.table.n_rows),
            sums=xp.ascontiguousarray(_stacked(backend, [own.sums for own in fixed], 0, 0)),
            centres=backend.asarray(np.array([own.centres for own in fixed], ndmin=2)),
            directions=backend.asarray(np.stack([own.lane.rules.directions for own in self.lanes])),
            subspaces=backend.asarray(self.subspaces),
            n_channels=sum(widths),
            n_outputs=targets.n_outputs,
            classifies=classifies,
        )

    def _size(self) -> TreeSize:
        trees, own_weights = self.trees, any(own.lane.balance_each_tree for own in self.lanes)
        small_sums = self.statistics.classifies and int(trees["total_weight"].max()) < 2**31
        return TreeSize(
            n_rows=max(lane.most_distinct_rows for lane in self.lanes),
            n_channels=self.statistics.n_channels,
            max_features=int(trees["max_features"].max()),
            max_depth=int(trees["max_depth"].max()),
            min_leaf_rows=int(trees["min_leaf_rows"].min()),
            counts_rows=int(trees["min_leaf_rows"].max()) > 1,
            narrow=small_sums and not own_weights,
            own_weights=own_weights,
        )

    def _lanes_within(self, first: int, end: int) -> Iterator[tuple[PreparedLane, slice, slice]]:
        """Each lane with trees in [first, end), and their places in the lane and in the range."""
        for index in np.unique(self.trees["lane"][first:end]):
            start = self.lane_start[index]
            low, high = max(first, start), min(end, self.lane_start[index + 1])
            yield (
                self.lanes[index],
                slice(low - start, high - start),
                slice(low - first, high - first),
            )

    def _batch(self, first: int, end: int) -> TreeBatch:
        xp, trees = self.backend.xp, self.trees[first:end].copy()
        all_counts, weights = [], self.statistics.weights
        for own, in_lane, in_batch in self._lanes_within(first, end):
            counts = own.sampler.counts(self.backend, own.lane.seeds[in_lane])
            all_counts.append(counts)
            if own.lane.balance_each_tree:
                balancing = balancing_weights(self.targets, counts)
                fixed, units = fixed_weights_by_tree(balancing, own.sampler.n_draws)
                totals, balanced = to_host((fixed * counts).sum(axis=1)), trees[in_batch]
                balanced["weight_row"] = len(weights) + np.arange(len(fixed))
                balanced["weight_unit"], balanced["total_weight"] = units, totals
                balanced["min_leaf_weight"] = list(map(own.min_leaf_weight, totals.tolist()))
                weights = xp.concatenate([weights, fixed])
        counts = all_counts[0] if len(all_counts) == 1 else xp.concatenate(all_counts)
        return TreeBatch(trees, counts, self.statistics._replace(weights=weights), self.size)

    def grow(self, first: int, end: int) -> Forest:
        batch = self._batch(first, end)
        forest, max_leaves = self.backend.grow(self.table, batch), batch.trees["max_leaves"]
        if max_leaves.any():
            # How far that growth overshot the limit depends on its order, and so would the last
            # bits of merged leaves. Growing again, down to the least gain kept, does not.
            trees, least = batch.trees.copy(), least_gains_within_leaf_limit(forest, max_leaves)
            trees["min_gain"], trees["max_leaves"] = np.maximum(trees["min_gain"], least), 0
            forest = self.backend.grow(self.table, replace(batch, trees=trees))
        alphas = np.array([own.lane.rules.ccp_alpha for own in self.lanes])[batch.trees["lane"]]
        return pruned(forest, max_leaves, alphas) if max_leaves.any() or alphas.any() else forest
