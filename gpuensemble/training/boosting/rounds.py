"""The device's part of gradient boosting: lanes that take their rounds together."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from gpuensemble.backends.protocol import Backend
from gpuensemble.core.arrays import scalar, to_host
from gpuensemble.core.batch import RoundBatch
from gpuensemble.core.collective import Collective
from gpuensemble.core.forest import Forest
from gpuensemble.core.table import BinnedTable
from gpuensemble.data.targets import Targets
from gpuensemble.training.boosting.constraints import ColumnLimits, with_limits
from gpuensemble.training.boosting.heavy_weights import with_narrower_gaps
from gpuensemble.training.boosting.residual_scales import ResidualScales
from gpuensemble.training.fixed_point import copies_of, copy_fields, stacked_copies
from gpuensemble.training.losses import Loss
from gpuensemble.training.quantiles import leaf_quantiles
from gpuensemble.training.tree_params import TreeParams, round_trees, with_subspaces
from gpuensemble_kernels.common.arithmetic import INFINITY_BITS, float_bits, unit_for
from gpuensemble_kernels.common.boosting import gradients as passes
from gpuensemble_kernels.common.boosting.quantiles import GroupedRows, list_residuals, residual_size
from gpuensemble_kernels.common.boosting.records import N_TOTALS
from gpuensemble_kernels.common.boosting.trees import enforce_monotonic
from gpuensemble_kernels.common.compile import Array
from gpuensemble_kernels.common.keys import SUBSAMPLE, derive


@dataclass(frozen=True, eq=False)
class BoostingParams:
    """The parameters of one gradient-boosted model."""

    trees: TreeParams
    loss: Loss
    seed: int
    rate: float = 0.1  # the learning rate
    subsample: float = 1.0  # the share of the rows in each round's bag
    l1: float = 0.0  # the penalty on the sizes of leaf values
    l2: float = 0.0  # and on their squares
    min_hessian: float = 0.0  # in a leaf; XGBoost's `min_child_weight`
    max_step: float = math.inf  # the largest leaf value; XGBoost's `max_delta_step`
    limits: ColumnLimits | None = None
    output: int = 0  # the row of the targets that it learns
    n_given_rows: int = 0  # the first so many are those of X, which a custom loss is given


class WeightedRows:
    """A lane's training or held-out rows, as a weight for each row of the table.

    Weights are scaled to at most 1, so that no product with them overflows.
    Whole weights become `copies` of rows that weigh 1.
    """

    def __init__(self, backend: Backend, targets: Targets, weights: Array | None) -> None:
        n_table_rows, collective = targets.values.shape[1], targets.collective
        self._xp, self._n_table_rows = backend.xp, n_table_rows
        self.n_rows, self.unit, self.weights = collective.sum(n_table_rows), 1.0, weights
        self.copies: Array | None = None
        self.n_copies = self.n_rows
        if weights is not None:
            heaviest = collective.max(scalar(weights.max()))
            self.n_rows = collective.sum(scalar(backend.xp.count_nonzero(weights)))
            self.copies, self.n_copies = copies_of(weights, heaviest, self.n_rows, collective)
            if self.copies is None:
                weights, heaviest = with_narrower_gaps(weights, heaviest, self.n_rows, collective)
            mantissa, exponent = math.frexp(heaviest if self.copies is None else 1.0)
            self.unit = math.ldexp(1.0, min(exponent - (mantissa == 0.5), 1023))
            scaled = (weights / self.unit).clip(1e-300, 1.0)
            self.weights = backend.xp.where(weights > 0, scaled, 0.0)
        self.bits = self.n_copies.bit_length()
        self.fixed_unit = float(unit_for(float_bits(1.0), self.bits))
        self.fixed_total = round(self.n_rows / self.fixed_unit)
        if weights is not None:
            self.fixed_total = collective.sum(scalar(self.fixed().sum()))

    def floats(self) -> Array:
        return self._xp.ones(self._n_table_rows) if self.weights is None else self.weights

    def fixed(self) -> Array:
        """The weights in fixed point, rounded as `quantise_gradients` rounds them."""
        if self.copies is not None:
            return self.copies * round(1 / self.fixed_unit)
        weights = self.floats()
        return self._xp.maximum((weights / self.fixed_unit + 0.5).astype(np.int64), weights > 0)


@dataclass(eq=False)
class BoostingState:
    """A lane between rounds: all that the device needs to take the next one."""

    params: BoostingParams
    training: WeightedRows
    held_out: WeightedRows | None
    raw: Array  # float64 [raw prediction, row]
    next_round: int  # counting those of a warm start
    scales: ResidualScales | None  # if its leaves are quantiles

    def copies(self) -> Array | None:
        """The copies of its training and held-out rows together; None if no row is repeated."""
        row_sets = [rows for rows in (self.training, self.held_out) if rows is not None]
        repeated = [rows.copies for rows in row_sets if rows.copies is not None]
        return sum(repeated[1:], repeated[0]).clip(1, None) if repeated else None


class RoundLosses(NamedTuple):
    """Mean losses after a round; NaN where there are no rows."""

    in_bag: float
    out_of_bag: float
    held_out: float
    diverged: bool  # some gradient or Hessian is not finite
    train_score: float = math.nan  # on the scale of the held-out score, which the lane sets


class BoostingRounds:
    """Takes rounds for a batch of lanes: gradients, trees, and then new raw predictions."""

    def __init__(
        self,
        backend: Backend,
        table: BinnedTable,
        targets: Targets,
        states: Sequence[BoostingState],
        most_rounds: int,
    ) -> None:
        """Start from states that share one kind of loss. Their `raw` is kept up to date."""
        self._backend, self._states, self._loss = backend, states, states[0].params.loss
        self._collective = targets.collective
        self._grower = backend.round_grower(table, self._batch(most_rounds, targets.collective))
        self.window, xp = self._grower.window, backend.xp
        self._arrays = arrays = self._new_arrays(targets, table.n_rows)
        self._totals = xp.zeros((self.window, len(states), N_TOTALS), np.int64)
        by_quantile = self._loss.leaf_quantile is not None
        self._scales = [state.scales for state in states if state.scales]
        self._next_rounds = [state.next_round for state in states]
        flags = passes.SEVERAL_TREES if arrays.per_lane > 1 else passes.ONE_TREE
        flags |= passes.SUBSAMPLED if len(arrays.places) else 0
        flags |= passes.COPIED if len(arrays.copies) else 0
        bound = partial(backend.row_pass, state=arrays, totals=self._totals, n_rows=table.n_rows)
        self._add_round = bound(passes.ADD_ROUND, 0, n_lanes=len(arrays.raw))
        self._find_gradients = bound(passes.FIND_GRADIENTS, self._loss.code, n_lanes=len(states))
        self._quantise = bound(passes.QUANTISE_GRADIENTS, flags, n_lanes=len(states))
        self._set_units = bound(passes.SET_UNITS, 0, n_lanes=len(states), n_rows=1)
        self._take_rounds = backend.repeater(not (by_quantile or self._grower.reads_device))
        self.first_losses = self._start()

    def _start(self) -> list[RoundLosses]:
        """Find the first round's gradients. Returns each lane's losses before it."""
        for lane, scales in enumerate(self._scales if self._loss.has_delta else ()):
            self._arrays.parameters[lane, passes.HELD_OUT_DELTA, None] = scales.delta_of_median
        self._set_parameters()  # so that the first losses have a δ too
        self._prepare_next_round(0)
        first = self._read_totals(1)[0]
        self._bag_weights = first[:, passes.NEXT_BAG_WEIGHT]
        return self._losses(first)

    def _batch(self, most_rounds: int, collective: Collective) -> RoundBatch:
        xp, states, all_trees = self._backend.xp, self._states, []
        limits_weights = any(state.params.trees.min_weight_fraction_leaf for state in states)
        row_sets = [state.training for state in states]
        has_weights = limits_weights or any(rows.copies is not None for rows in row_sets)
        for lane, state in enumerate(states):
            params, rows = state.params, state.training
            trees = round_trees(
                params.trees, rows.n_rows, params.seed, state.next_round,
                params.loss.n_raw, lane=lane, l1=params.l1, l2=params.l2,
                min_hessian=params.min_hessian, max_step=params.max_step,
                weight_row=lane if has_weights else -1,
                **copy_fields(rows.copies, rows.n_copies, rows.n_rows, collective),
            )  # fmt: skip
            all_trees.append(trees)
        weights = [
            rows.fixed() if rows.copies is None else rows.copies for rows in row_sets if has_weights
        ]
        trees, subspaces = with_subspaces(all_trees, [state.params.trees for state in states])
        return RoundBatch(
            trees=trees,
            subspaces=with_limits(trees, subspaces, [state.params.limits for state in states]),
            n_classes=0,
            directions=np.stack([state.params.trees.directions for state in states]),
            weights=xp.stack(weights) if weights else xp.empty((0, 0), np.int64),
            limits_weights=limits_weights,
            most_rounds=most_rounds,
        )

    def _lane_records(self) -> np.ndarray:
        lanes = np.zeros(len(self._states), passes.GRADIENT_LANE)
        for lane, state in zip(lanes, self._states, strict=True):
            params, training = state.params, state.training
            with np.errstate(over="ignore"):
                lane["bag_key"] = derive(~np.uint64(params.seed), SUBSAMPLE)  # unlike any tree's
            lane["next_round"], lane["rate"] = state.next_round, params.rate
            lane["n_rows"], lane["row_bits"] = training.n_rows, training.bits
            lane["n_in_bag"] = max(1, int(params.subsample * training.n_rows))
            lane["held_out_bits"] = state.held_out.bits if state.held_out else 0
            lane["weight_unit"], lane["output"] = training.unit, params.output
        return lanes

    def _new_arrays(self, targets: Targets, n_rows: int) -> passes.GradientArrays:
        backend, states, per_lane = self._backend, self._states, self._loss.n_raw
        xp = backend.xp
        roles, weights = xp.full((len(states), n_rows), passes.IN_BAG, np.int8), xp.empty((0, 0))
        if any(state.training.weights is not None for state in states):
            weights = xp.stack([state.training.floats() for state in states])
            roles[...] = xp.where(weights > 0, passes.IN_BAG, passes.ABSENT)
        places = xp.empty((0, 0), np.int32)
        if any(state.params.subsample < 1 for state in states):
            places = xp.cumsum(roles == passes.IN_BAG, axis=1, dtype=np.int32)
            places += targets.collective.exclusive_sum(places[:, -1:]) - 1
        raw = states[0].raw if len(states) == 1 else xp.concatenate([state.raw for state in states])
        for lane, state in enumerate(states):
            state.raw = raw[lane * per_lane : (lane + 1) * per_lane]
            if state.held_out:
                held_out = state.held_out.floats()
                roles[lane] = xp.where(held_out > 0, passes.HELD_OUT, roles[lane])
                weights[lane] += held_out
        grown = self._grower.state
        parameters = [[state.params.loss.parameter] * 2 + [0.0, 0.0, math.inf] for state in states]
        return passes.GradientArrays(
            lanes=backend.upload_records(self._lane_records()),
            per_lane=per_lane,
            targets=xp.ascontiguousarray(targets.values, np.float64),
            weights=weights,
            copies=stacked_copies(xp, [state.copies() for state in states], n_rows),
            roles=roles,
            places=places,
            parameters=backend.asarray(np.array(parameters)),
            raw=raw,
            losses=xp.empty((len(states), n_rows)),
            gpairs=grown.gpairs.reshape(len(raw), -1),
            leaf_index=grown.leaf_index,
            outputs=grown.outputs,
            trees=grown.trees,
        )

    def advance(self, n_rounds: int) -> tuple[Forest, list[list[RoundLosses]]]:
        """Take rounds. Returns the trees, by lane and raw prediction, and losses[round][lane]."""
        self._take_rounds(self._take_round, n_rounds)
        trees = self._grower.finished_trees(n_rounds)
        return trees, list(map(self._losses, self._read_totals(n_rounds)))

    def _take_round(self, round_: int) -> None:
        self._grower.grow(round_)
        if self._loss.leaf_quantile is not None:
            if not self._grower.leaves_are_final:
                self._set_leaves_by_quantile(round_)
            self._next_rounds = [number + 1 for number in self._next_rounds]
        self._add_round(round_)
        self._prepare_next_round(round_)

    def _prepare_next_round(self, round_: int) -> None:
        self._set_parameters()
        self._find_gradients(round_)
        self._quantise(round_)
        self._set_units(round_)

    def _targets_and_raw(self, lane: int) -> tuple[Array, Array]:
        return self._arrays.targets[self._states[lane].params.output], self._arrays.raw[lane]

    def _residual_sizes(self, lane: int) -> Array:
        sizes = self._backend.xp.empty(self._arrays.raw.shape[1])
        self._backend.for_each(residual_size, len(sizes), *self._targets_and_raw(lane), sizes)
        return sizes

    def _set_parameters(self) -> None:
        for lane, scales in enumerate(self._scales):
            parameters = self._arrays.parameters[lane, :, None]
            if self._loss.has_delta:
                parameters[passes.LAST] = parameters[passes.NEXT]
                parameters[passes.NEXT] = scales.huber_delta(self._residual_sizes(lane))
            elif scales.has_ties and self._next_rounds[lane] % 2:
                parameters[passes.WIDTH] = scales.smoothing_width(self._residual_sizes(lane))
                parameters[passes.REACH] = scales.reach
            elif scales.has_ties:  # every other round, since only plain signs aim at the quantile
                parameters[passes.WIDTH].fill(0.0)
                parameters[passes.REACH].fill(math.inf)

    def _set_leaves_by_quantile(self, round_: int) -> None:
        grown, max_nodes = self._grower.state, self._grower.state.layout.max_nodes
        backend, n_rows = self._backend, self._arrays.raw.shape[1]
        rows = GroupedRows(*(backend.xp.empty(n_rows, t) for t in (float, np.int64, np.int32)))
        for lane, state in enumerate(self._states):
            root = (round_ * len(self._states) + lane) * max_nodes
            quantile = state.params.loss.leaf_quantile
            assert quantile is not None
            delta = self._arrays.parameters[lane, passes.NEXT, None]
            given = self._scales[lane].amounts, grown.gpairs[lane], grown.leaf_index[lane], root
            backend.for_each(list_residuals, n_rows, *self._targets_and_raw(lane), *given, rows)
            grown.outputs[root : root + max_nodes] = leaf_quantiles(
                backend,
                rows,
                max_nodes,
                quantile,
                delta if self._loss.has_delta else None,
                state.training.copies,
                self._collective,
            )
        if any(state.params.trees.directions.any() for state in self._states):
            self._backend.for_each(enforce_monotonic, len(self._states), grown, round_)

    def _read_totals(self, n_rounds: int) -> np.ndarray:
        entries = to_host(self._totals[:n_rounds]).copy()
        self._totals.fill(0)
        return entries

    def _losses(self, entries: np.ndarray) -> list[RoundLosses]:
        """Each lane's losses, from one round's entries, which must come in order."""
        bag_weights, self._bag_weights = self._bag_weights, entries[:, passes.NEXT_BAG_WEIGHT]
        return list(map(_mean_losses, self._states, entries.tolist(), bag_weights.tolist()))


def _mean_loss(total: int, peak: int, weight: int, rows: WeightedRows) -> float:
    if weight == 0:
        return math.nan
    if peak >= INFINITY_BITS:
        return math.inf
    return total / weight / rows.fixed_unit * float(unit_for(peak, rows.bits))


def _mean_losses(state: BoostingState, entry: list[int], bag_weight: int) -> RoundLosses:
    training, held_out, peak = state.training, state.held_out, entry[passes.LOSS_PEAK]
    held_out_loss, out_of_bag_weight = math.nan, training.fixed_total - bag_weight
    if held_out:
        total, held_out_peak = entry[passes.HELD_OUT_LOSS], entry[passes.HELD_OUT_PEAK]
        held_out_loss = _mean_loss(total, held_out_peak, held_out.fixed_total, held_out)
    return RoundLosses(
        _mean_loss(entry[passes.BAG_LOSS], peak, bag_weight, training),
        _mean_loss(entry[passes.OUT_OF_BAG_LOSS], peak, out_of_bag_weight, training),
        held_out_loss,
        max(entry[passes.GRADIENT_PEAK], entry[passes.HESSIAN_PEAK]) >= INFINITY_BITS,
    )
