"""Trees as AdaBoost's learners: shallow ones grown round by round, and the rest as forests are."""

from typing import Any, NamedTuple

import numpy as np

from gpuensemble.backends.protocol import Backend
from gpuensemble.core.batch import RoundBatch
from gpuensemble.core.forest import Forest
from gpuensemble.core.table import BinnedTable
from gpuensemble.data.targets import Targets, rows_that_count
from gpuensemble.training.adaboost import AdaBoostLane, Committee, Learners, Sample
from gpuensemble.training.bagged_trees import train_bagged_trees
from gpuensemble.training.class_weights import with_class_weights
from gpuensemble.training.fixed_point import copy_fields, range_of, resolution_of, unit_of
from gpuensemble.training.lane_errors import errors_belong_to, errors_pass_on
from gpuensemble.training.lanes import Lane, TreeRules, round_trees, with_subspaces
from gpuensemble.training.prediction import tree_predictions
from gpuensemble.training.wide_ranges import has_wide_targets
from gpuensemble_kernels.common.arithmetic import SUM_BITS
from gpuensemble_kernels.common.boosting import adaboost as passes
from gpuensemble_kernels.common.compile import Array
from gpuensemble_kernels.common.records import POISSON

SHALLOW_DEPTH = 10  # deeper, most nodes have too few rows to repay whole histograms
_FEATURE_BYTES = 48 * 1024  # one feature's histogram must fit in any GPU's shared memory


class TreeLearner(NamedTuple):
    rules: TreeRules
    class_weight: Any = None


def tree_learners(
    backend: Backend, table: BinnedTable, targets: Targets, sample: Sample
) -> Learners:
    """The choice must not depend on the device, since the two round weights differently."""
    widest = 8 * (int(table.bins.n_bins.max()) + 2) * (targets.channels_per_output[0] + 1)
    shallow = all(is_shallow(committee.lane, targets) for committee in sample.committees)
    kind = _ShallowTrees if widest <= _FEATURE_BYTES and shallow else _AnyTrees
    return kind(backend, table, targets, sample)


def is_shallow(lane: AdaBoostLane, targets: Targets) -> bool:
    rules, class_weight = lane.learner
    depth = min(rules.max_depth or np.inf, (rules.max_leaf_nodes or np.inf) - 1)
    is_plain = not (rules.random_splits or rules.ccp_alpha or rules.directions.any())
    is_plain &= rules.criterion != POISSON and class_weight is None
    if not is_plain or depth > SHALLOW_DEPTH:
        return False
    # The round grower has one unit for all nodes.
    return bool(targets.classes) or not has_wide_targets(
        targets.values, rows_that_count(lane.weights)
    )


def _rules_of(committee: Committee, resampled: bool) -> TreeRules:
    rules, class_weight = committee.lane.learner
    return rules.counting_copies(committee.n_rows) if resampled and class_weight is None else rules


class _ShallowTrees:
    def __init__(
        self, backend: Backend, table: BinnedTable, targets: Targets, sample: Sample
    ) -> None:
        xp, committees, self._xp = backend.xp, sample.committees, backend.xp
        self.resolutions = [0.0] * len(committees)
        self._targets = xp.empty(sample.weights.shape)
        trees, subspaces = with_subspaces(
            [self._tree(n, own, targets, sample.resampled) for n, own in enumerate(committees)],
            [committee.lane.learner.rules for committee in committees],
        )
        batch = RoundBatch(
            trees=trees,
            subspaces=subspaces,
            n_classes=0 if targets.classes is None else len(targets.classes[0]),
            directions=np.zeros((1, table.n_features), np.int8),
            weights=sample.copies,
            limits_weights=False,
            most_rounds=min(committee.rounds_left for committee in committees),
        )
        self._grower = backend.round_grower(table, batch)
        self.window, self.only_launches = self._grower.window, not self._grower.waits
        values = passes.COUNTED_VALUES if sample.resampled else passes.WEIGHTED_VALUES
        kind = passes.CLASSES if batch.n_classes else values
        state, no_totals = self._grower.state, xp.empty((0, 0, 0), np.int64)
        self._load_gpairs = backend.row_pass(
            passes.LOAD_GPAIRS,
            kind | (passes.COPIED if len(sample.copies) else 0),
            (
                sample.amounts,
                self._targets,
                sample.copies,
                state.gpairs.reshape(len(committees), -1),
            ),
            no_totals,
            *sample.weights.shape,
        )
        read = state.outputs, state.leaf_index, sample.predictions
        self._read_leaves = backend.row_pass(
            passes.READ_LEAVES, 0, read, no_totals, *sample.weights.shape
        )

    def _tree(
        self, lane: int, committee: Committee, targets: Targets, resampled: bool
    ) -> np.ndarray:
        """The lane's record. Also puts its targets in fixed point."""
        values, centre, unit = targets.values[0], 0.0, 1.0
        if targets.classes is None:
            low, high = range_of(values, committee.weights)
            centre = min(max(0.0, low), high)
            spread, total = max(high - centre, centre - low), int(passes.WHOLE)
            unit = unit_of(spread, committee.n_rows if resampled else total, SUM_BITS)
            values = (self._xp.where(committee.weights > 0, values, centre) - centre) / unit
            self.resolutions[lane] = resolution_of(low, high, committee.n_copies)
        self._targets[lane] = values
        rules = _rules_of(committee, resampled)
        seed, next_round = committee.lane.seed, len(committee.votes)
        fields = {"target_unit": unit, "weight_unit": 1.0 if resampled else 1 / passes.WHOLE}
        if committee.copies is not None:
            fields |= copy_fields(committee.copies, committee.n_copies, committee.n_rows)
            fields["weight_row"] = lane
        return round_trees(rules, committee.n_rows, seed, next_round, 1, centre=centre, **fields)

    def fit(self, round_: int) -> None:
        self._load_gpairs(round_)
        self._grower.grow(round_)
        self._read_leaves(round_)

    def harvest(self, n_rounds: int, n_kept: list[int]) -> list[Forest]:
        trees = self._grower.finished_trees(n_rounds)
        return [trees.part(lane * n_rounds, lane * n_rounds + n) for lane, n in enumerate(n_kept)]


class _AnyTrees:
    window, only_launches = 1, False

    def __init__(
        self, backend: Backend, table: BinnedTable, targets: Targets, sample: Sample
    ) -> None:
        self._backend, self._table, self._targets, self._sample = backend, table, targets, sample
        self.resolutions = [0.0] * len(sample.committees)  # a pure leaf holds its target exactly
        self._trees: list[Forest] = []

    def _lane(self, committee: Committee, weights: Array) -> Lane:
        rules = _rules_of(committee, self._sample.resampled)
        class_weight = committee.lane.learner.class_weight
        if class_weight is not None:
            with errors_belong_to(committee.lane):
                weights = with_class_weights(
                    self._targets, weights, class_weight, balance_weights=False
                )
        return Lane(
            rules, committee.seeds(1), weights, copies=committee.copies, keeps_light_rows=False
        )

    def fit(self, round_: int) -> None:
        sample = self._sample
        weights = sample.amounts.astype(np.float64) if sample.resampled else sample.weights
        lanes = list(map(self._lane, sample.committees, weights))
        with errors_pass_on(lanes, [committee.lane for committee in sample.committees]):
            trained = train_bagged_trees(self._backend, self._table, self._targets, lanes)
        self._trees = [lane.forest for lane in trained]
        classes = self._targets.channels_per_output if self._targets.classes else None
        for lane, tree in enumerate(self._trees):
            own = tree_predictions(self._backend, self._table, tree, classes)
            sample.predictions[lane] = own[0, 0]

    def harvest(self, n_rounds: int, n_kept: list[int]) -> list[Forest]:
        return [tree.part(0, n) for tree, n in zip(self._trees, n_kept, strict=True)]
