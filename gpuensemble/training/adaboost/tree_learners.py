"""Trees as AdaBoost's learners: shallow ones grown round by round, and the rest as forests are."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuensemble.backends.protocol import Backend
from gpuensemble.core.batch import RoundBatch
from gpuensemble.core.forest import Forest
from gpuensemble.core.table import BinnedTable
from gpuensemble.data.targets import Targets, rows_that_count
from gpuensemble.training.adaboost.train import AdaBoostState, Learners, Sample
from gpuensemble.training.class_weights import with_class_weights
from gpuensemble.training.fixed_point import copy_fields, range_of, resolution_of, unit_of
from gpuensemble.training.forest.train import ForestLane, train_bagged_trees
from gpuensemble.training.prediction import tree_predictions
from gpuensemble.training.scheduler.lane_errors import errors_belong_to, errors_pass_on
from gpuensemble.training.tree_params import TreeParams, round_trees, with_subspaces
from gpuensemble.training.wide_ranges import has_wide_targets
from gpuensemble_kernels.common.arithmetic import SUM_BITS
from gpuensemble_kernels.common.boosting import adaboost as passes
from gpuensemble_kernels.common.compile import Array
from gpuensemble_kernels.common.records import POISSON

SHALLOW_DEPTH = 10  # deeper, most nodes have too few rows to repay whole histograms
_FEATURE_BYTES = 48 * 1024  # one feature's histogram must fit in any GPU's shared memory


def tree_learners(
    backend: Backend, table: BinnedTable, targets: Targets, sample: Sample
) -> Learners:
    """The grower of a batch's trees: the round grower if all are shallow, or else the forests'.

    The choice must not depend on the device, since the two round weights differently.
    """
    widest = 8 * (int(table.bins.n_bins.max()) + 2) * (targets.channels_per_output[0] + 1)
    lanes = [state.lane for state in sample.states]
    shallow = all(lane.learner.is_shallow(targets, lane.weights) for lane in lanes)
    kind = _ShallowTrees if widest <= _FEATURE_BYTES and shallow else _AnyTrees
    return kind(backend, table, targets, sample)


@dataclass(frozen=True)
class TreeLearner:
    """The tree that an AdaBoost lane fits in each round."""

    params: TreeParams
    class_weight: Any = None  # as in scikit-learn; applied to each round's weights

    for_batch = staticmethod(tree_learners)

    def is_shallow(self, targets: Targets, weights: Array | None) -> bool:
        """Whether the round grower can grow it."""
        params = self.params
        depth = min(params.max_depth or np.inf, (params.max_leaf_nodes or np.inf) - 1)
        is_plain = not (params.random_splits or params.ccp_alpha or params.directions.any())
        is_plain &= params.criterion != POISSON and self.class_weight is None
        if not is_plain or depth > SHALLOW_DEPTH:
            return False
        # The round grower has one unit for all nodes.
        is_wide = not targets.classes and has_wide_targets(targets.values, rows_that_count(weights))
        return not is_wide


def _params_of(state: AdaBoostState, resampled: bool) -> TreeParams:
    params, class_weight = state.lane.learner.params, state.lane.learner.class_weight
    return params.counting_copies(state.n_rows) if resampled and class_weight is None else params


class _ShallowTrees:
    """`Learners` that come from the round grower."""

    def __init__(
        self, backend: Backend, table: BinnedTable, targets: Targets, sample: Sample
    ) -> None:
        xp, states, self._xp = backend.xp, sample.states, backend.xp
        self.resolutions = [0.0] * len(states)
        self._targets = xp.empty(sample.weights.shape)
        trees, subspaces = with_subspaces(
            [self._tree(n, state, targets, sample.resampled) for n, state in enumerate(states)],
            [state.lane.learner.params for state in states],
        )
        batch = RoundBatch(
            trees=trees,
            subspaces=subspaces,
            n_classes=0 if targets.classes is None else len(targets.classes[0]),
            directions=np.zeros((1, table.n_features), np.int8),
            weights=sample.copies,
            limits_weights=False,
            most_rounds=min(state.rounds_left for state in states),
        )
        self._grower = backend.round_grower(table, batch)
        self.window, self.only_launches = self._grower.window, not self._grower.reads_device
        values = passes.COUNTED_VALUES if sample.resampled else passes.WEIGHTED_VALUES
        kind = passes.CLASSES if batch.n_classes else values
        grower_state, no_totals = self._grower.state, xp.empty((0, 0, 0), np.int64)
        kind |= passes.COPIED if len(sample.copies) else 0
        load = (
            sample.amounts,
            self._targets,
            sample.copies,
            grower_state.gpairs.reshape(len(states), -1),
        )
        shape = sample.weights.shape
        self._load_gpairs = backend.row_pass(passes.LOAD_GPAIRS, kind, load, no_totals, *shape)
        read = grower_state.outputs, grower_state.leaf_index, sample.predictions
        self._read_leaves = backend.row_pass(passes.READ_LEAVES, 0, read, no_totals, *shape)

    def _tree(
        self, lane: int, state: AdaBoostState, targets: Targets, resampled: bool
    ) -> np.ndarray:
        """Make the record of a lane's tree, and put its targets in fixed point."""
        values, centre, unit = targets.values[0], 0.0, 1.0
        if targets.classes is None:
            low, high = range_of(values, state.weights)
            centre = min(max(0.0, low), high)
            spread, total = max(high - centre, centre - low), int(passes.WHOLE)
            unit = unit_of(spread, state.n_rows if resampled else total, SUM_BITS)
            values = (self._xp.where(state.weights > 0, values, centre) - centre) / unit
            self.resolutions[lane] = resolution_of(low, high, state.n_copies)
        self._targets[lane] = values
        params = _params_of(state, resampled)
        seed, next_round = state.lane.seed, len(state.votes)
        fields = {"target_unit": unit, "weight_unit": 1.0 if resampled else 1 / passes.WHOLE}
        if state.copies is not None:
            fields |= copy_fields(state.copies, state.n_copies, state.n_rows, targets.collective)
            fields["weight_row"] = lane
        return round_trees(params, state.n_rows, seed, next_round, 1, centre=centre, **fields)

    def fit(self, round_: int) -> None:
        self._load_gpairs(round_)
        self._grower.grow(round_)
        self._read_leaves(round_)

    def finished_learners(self, n_rounds: int, n_kept: list[int]) -> list[Forest]:
        trees = self._grower.finished_trees(n_rounds)
        return [trees.part(lane * n_rounds, lane * n_rounds + n) for lane, n in enumerate(n_kept)]


class _AnyTrees:
    """`Learners` that grow as forests of one tree."""

    window, only_launches = 1, False

    def __init__(
        self, backend: Backend, table: BinnedTable, targets: Targets, sample: Sample
    ) -> None:
        self._backend, self._table, self._targets, self._sample = backend, table, targets, sample
        self.resolutions = [0.0] * len(sample.states)  # a pure leaf holds its target exactly
        self._trees: list[Forest] = []

    def _lane(self, state: AdaBoostState, weights: Array) -> ForestLane:
        params = _params_of(state, self._sample.resampled)
        class_weight = state.lane.learner.class_weight
        if class_weight is not None:
            with errors_belong_to(state.lane):
                weights = with_class_weights(
                    self._targets, weights, class_weight, balance_weights=False
                )
        return ForestLane(
            params, state.seeds(1), weights, copies=state.copies, keeps_light_rows=False
        )

    def fit(self, round_: int) -> None:
        sample = self._sample
        weights = sample.amounts.astype(np.float64) if sample.resampled else sample.weights
        lanes = list(map(self._lane, sample.states, weights))
        with errors_pass_on(lanes, [state.lane for state in sample.states]):
            trained = train_bagged_trees(self._backend, self._table, self._targets, lanes)
        self._trees = [lane.forest for lane in trained]
        classes = self._targets.channels_per_output if self._targets.classes else None
        for lane, tree in enumerate(self._trees):
            predicted = tree_predictions(self._backend, self._table, tree, classes)
            sample.predictions[lane] = predicted[0, 0]

    def finished_learners(self, n_rounds: int, n_kept: list[int]) -> list[Forest]:
        return [tree.part(0, n) for tree, n in zip(self._trees, n_kept, strict=True)]
