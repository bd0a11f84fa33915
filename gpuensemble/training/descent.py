"""The device's part of gradient boosting: lanes that take their rounds together."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from gpuensemble.backends.protocol import Backend
from gpuensemble.core import peers
from gpuensemble.core.arrays import scalar, to_host
from gpuensemble.core.batch import RoundBatch
from gpuensemble.core.forest import Forest
from gpuensemble.core.table import BinnedTable
from gpuensemble.data.targets import Targets
from gpuensemble.training.fixed_point import copies_of, copy_fields, stacked_copies
from gpuensemble.training.heavy_weights import with_narrower_gaps
from gpuensemble.training.lanes import TreeRules, round_trees, with_subspaces
from gpuensemble.training.losses import Loss
from gpuensemble.training.quantiles import leaf_quantiles
from gpuensemble.training.residual_scales import ResidualScales
from gpuensemble_kernels.common.arithmetic import INFINITY_BITS, float_bits, unit_for
from gpuensemble_kernels.common.boosting import gradients as passes
from gpuensemble_kernels.common.boosting.harvest import restore_monotony
from gpuensemble_kernels.common.boosting.records import HESSIAN, LEDGER_COLUMNS
from gpuensemble_kernels.common.compile import Array
from gpuensemble_kernels.common.keys import SUBSAMPLE, derive


@dataclass(frozen=True, eq=False)
class DescentRules:
    """How a lane takes its rounds."""

    trees: TreeRules
    loss: Loss
    seed: int
    rate: float = 0.1
    subsample: float = 1.0
    l2: float = 0.0
    min_hessian: float = 0.0
    max_step: float = math.inf


class Share:
    """Some of a table's rows, with weights of at most 1 so that no product with them overflows.

    Whole weights become `copies` of rows that weigh 1.
    """

    def __init__(self, backend: Backend, n_table_rows: int, weights: Array | None) -> None:
        self._xp, self._n_table_rows = backend.xp, n_table_rows
        self.n_rows, self.unit, self.weights = peers.total(n_table_rows), 1.0, weights
        self.copies: Array | None = None
        self.n_copies = self.n_rows
        if weights is not None:
            heaviest = peers.largest(scalar(weights.max()))
            self.n_rows = peers.total(scalar(backend.xp.count_nonzero(weights)))
            self.copies, self.n_copies = copies_of(weights, heaviest, self.n_rows)
            if self.copies is None:
                weights, heaviest = with_narrower_gaps(weights, heaviest, self.n_rows)
            mantissa, exponent = math.frexp(heaviest if self.copies is None else 1.0)
            self.unit = math.ldexp(1.0, min(exponent - (mantissa == 0.5), 1023))
            scaled = (weights / self.unit).clip(1e-300, 1.0)
            self.weights = backend.xp.where(weights > 0, scaled, 0.0)
        self.bits = self.n_copies.bit_length()
        self.fixed_unit = float(unit_for(float_bits(1.0), self.bits))
        self.fixed_total = (
            peers.total(scalar(self.fixed().sum()))
            if weights is not None
            else round(self.n_rows / self.fixed_unit)
        )

    def floats(self) -> Array:
        return self._xp.ones(self._n_table_rows) if self.weights is None else self.weights

    def fixed(self) -> Array:
        """Rounded as `quantise_gradients` rounds them."""
        if self.copies is not None:
            return self.copies * round(1 / self.fixed_unit)
        weights = self.floats()
        return self._xp.maximum((weights / self.fixed_unit + 0.5).astype(np.int64), weights > 0)


@dataclass(eq=False)
class Position:
    """A lane between rounds."""

    rules: DescentRules
    training: Share
    held_out: Share | None
    raw: Array  # float64 [raw prediction, row]
    next_round: int
    scales: ResidualScales | None  # if its leaves are quantiles

    def copies(self) -> Array | None:
        """Of its training and held-out rows together; None if no row is repeated."""
        shares = [own for own in (self.training, self.held_out) if own is not None]
        repeated = [own.copies for own in shares if own.copies is not None]
        return sum(repeated[1:], repeated[0]).clip(1, None) if repeated else None


class Losses(NamedTuple):
    """Mean losses after a round; NaN where there are no rows."""

    in_bag: float
    out_of_bag: float
    held_out: float
    diverged: bool


class Descent:
    def __init__(
        self,
        backend: Backend,
        table: BinnedTable,
        targets: Targets,
        positions: Sequence[Position],
        most_rounds: int,
    ) -> None:
        """The positions have one kind of loss. Their `raw` is kept up to date."""
        self._backend, self._positions, self._loss = backend, positions, positions[0].rules.loss
        self._grower = backend.round_grower(table, self._batch(most_rounds))
        self.window, xp = self._grower.window, backend.xp
        self._state = state = self._new_state(targets, table.n_rows)
        self._ledger = xp.zeros((self.window, len(positions), LEDGER_COLUMNS), np.int64)
        by_quantile = self._loss.leaf_quantile is not None
        self._scales = [position.scales for position in positions if position.scales]
        self._next_rounds = [position.next_round for position in positions]
        flags = passes.SEVERAL_TREES if state.per_lane > 1 else passes.ONE_TREE
        flags |= passes.SUBSAMPLED if len(state.places) else 0
        flags |= passes.COPIED if len(state.copies) else 0
        bound = partial(backend.row_pass, state=state, ledger=self._ledger, n_rows=table.n_rows)
        self._add_round = bound(passes.ADD_ROUND, 0, n_lanes=len(state.raw))
        self._find_gradients = bound(passes.FIND_GRADIENTS, self._loss.code, n_lanes=len(positions))
        self._quantise = bound(passes.QUANTISE_GRADIENTS, flags, n_lanes=len(positions))
        self._set_units = bound(passes.SET_UNITS, 0, n_lanes=len(positions), n_rows=1)
        self._take_rounds = backend.repeater(not (by_quantile or self._grower.waits))

        for lane, scales in enumerate(self._scales if self._loss.has_delta else ()):
            state.parameters[lane, passes.HELD_OUT_DELTA, None] = scales.delta_of_median
        self._set_parameters()  # so that the first losses have a δ too
        self._prepare_next_round(0)
        first = self._read_ledger(1)[0]
        self._bag_weights = first[:, passes.NEXT_BAG_WEIGHT]
        self.first_losses = self._losses(first)

    def _batch(self, most_rounds: int) -> RoundBatch:
        xp, positions, all_trees = self._backend.xp, self._positions, []
        limits_weights = any(
            position.rules.trees.min_weight_fraction_leaf for position in positions
        )
        shares = [position.training for position in positions]
        has_weights = limits_weights or any(own.copies is not None for own in shares)
        for lane, position in enumerate(positions):
            rules, share = position.rules, position.training
            trees = round_trees(
                rules.trees, share.n_rows, rules.seed, position.next_round,
                rules.loss.n_raw, lane=lane, l2=rules.l2, min_hessian=rules.min_hessian,
                max_step=rules.max_step, weight_row=lane if has_weights else -1,
                **copy_fields(share.copies, share.n_copies, share.n_rows),
            )  # fmt: skip
            all_trees.append(trees)
        weights = [
            own.fixed() if own.copies is None else own.copies for own in shares if has_weights
        ]
        trees, subspaces = with_subspaces(all_trees, [own.rules.trees for own in positions])
        return RoundBatch(
            trees=trees,
            subspaces=subspaces,
            n_classes=0,
            directions=np.stack([position.rules.trees.directions for position in positions]),
            weights=xp.stack(weights) if weights else xp.empty((0, 0), np.int64),
            limits_weights=limits_weights,
            most_rounds=most_rounds,
        )

    def _lane_records(self) -> np.ndarray:
        lanes = np.zeros(len(self._positions), passes.DESCENT_LANE)
        for lane, position in zip(lanes, self._positions, strict=True):
            rules, training = position.rules, position.training
            with np.errstate(over="ignore"):
                lane["bag_key"] = derive(~np.uint64(rules.seed), SUBSAMPLE)  # apart from the trees'
            lane["next_round"], lane["rate"] = position.next_round, rules.rate
            lane["n_rows"], lane["row_bits"] = training.n_rows, training.bits
            lane["n_in_bag"] = max(1, int(rules.subsample * training.n_rows))
            lane["held_out_bits"] = position.held_out.bits if position.held_out else 0
            lane["weight_unit"] = training.unit
        return lanes

    def _new_state(self, targets: Targets, n_rows: int) -> passes.Descent:
        backend = self._backend
        xp = self._backend.xp
        positions = self._positions
        per_lane = self._loss.n_raw
        roles, weights = xp.full((len(positions), n_rows), passes.IN_BAG, np.int8), xp.empty((0, 0))
        if any(position.training.weights is not None for position in positions):
            weights = xp.stack([position.training.floats() for position in positions])
            roles[...] = xp.where(weights > 0, passes.IN_BAG, passes.ABSENT)
        places = xp.empty((0, 0), np.int32)
        if any(position.rules.subsample < 1 for position in positions):
            places = xp.cumsum(roles == passes.IN_BAG, axis=1, dtype=np.int32)
            places += peers.total_before(places[:, -1:]) - 1
        raw = (
            positions[0].raw
            if len(positions) == 1
            else xp.concatenate([own.raw for own in positions])
        )
        for lane, position in enumerate(positions):
            position.raw = raw[lane * per_lane : (lane + 1) * per_lane]
            if position.held_out:
                held_out = position.held_out.floats()
                roles[lane] = xp.where(held_out > 0, passes.HELD_OUT, roles[lane])
                weights[lane] += held_out
        grove = self._grower.grove
        parameters = [[own.rules.loss.alpha] * 2 + [0.0, 0.0, math.inf] for own in positions]
        return passes.Descent(
            lanes=backend.upload_records(self._lane_records()),
            per_lane=per_lane,
            targets=targets.values[0].astype(np.float64, copy=False),
            weights=weights,
            copies=stacked_copies(xp, [own.copies() for own in positions], n_rows),
            roles=roles,
            places=places,
            parameters=backend.asarray(np.array(parameters)),
            raw=raw,
            losses=xp.empty((len(positions), n_rows)),
            pairs=grove.pairs.reshape(len(raw), -1),
            reached=grove.reached,
            outputs=grove.outputs,
            trees=grove.trees,
        )

    def advance(self, n_rounds: int) -> tuple[Forest, list[list[Losses]]]:
        """Take rounds. Returns the trees, by lane and raw prediction, and losses[round][lane]."""
        self._take_rounds(self._take_round, n_rounds)
        return self._grower.harvest(n_rounds), list(map(self._losses, self._read_ledger(n_rounds)))

    def _take_round(self, round_: int) -> None:
        self._grower.grow(round_)
        if self._loss.leaf_quantile is not None:
            self._set_leaves_by_quantile(round_)
            self._next_rounds = [number + 1 for number in self._next_rounds]
        self._add_round(round_)
        self._prepare_next_round(round_)

    def _prepare_next_round(self, round_: int) -> None:
        self._set_parameters()
        self._find_gradients(round_)
        self._quantise(round_)
        self._set_units(round_)

    def _residuals(self, lane: int) -> Array:
        with np.errstate(over="ignore", invalid="ignore"):
            return self._state.targets - self._state.raw[lane]

    def _set_parameters(self) -> None:
        for lane, scales in enumerate(self._scales):
            own = self._state.parameters[lane, :, None]
            if self._loss.has_delta:
                own[passes.LAST] = own[passes.NEXT]
                own[passes.NEXT] = scales.huber_delta(abs(self._residuals(lane)))
            elif scales.has_ties and self._next_rounds[lane] % 2:
                own[passes.WIDTH] = scales.smoothing_width(abs(self._residuals(lane)))
                own[passes.REACH] = scales.reach
            elif scales.has_ties:  # every other round, since only plain signs aim at the quantile
                own[passes.WIDTH].fill(0.0)
                own[passes.REACH].fill(math.inf)

    def _set_leaves_by_quantile(self, round_: int) -> None:
        grove, room = self._grower.grove, self._grower.grove.layout.room
        for lane, position in enumerate(self._positions):
            root = (round_ * len(self._positions) + lane) * room
            quantile = position.rules.loss.leaf_quantile
            assert quantile is not None
            delta = self._state.parameters[lane, passes.NEXT, None]
            grove.outputs[root : root + room] = leaf_quantiles(
                self._residuals(lane),
                self._scales[lane].amounts * (grove.pairs[lane, :, HESSIAN] > 0),
                grove.reached[lane] - root,
                room,
                quantile,
                delta if self._loss.has_delta else None,
                position.training.copies,
            )
        if any(position.rules.trees.directions.any() for position in self._positions):
            self._backend.for_each(restore_monotony, len(self._positions), grove, round_)

    def _read_ledger(self, n_rounds: int) -> np.ndarray:
        entries = to_host(self._ledger[:n_rounds]).copy()
        self._ledger.fill(0)
        return entries

    def _losses(self, entries: np.ndarray) -> list[Losses]:
        """From one round's entries, which must come in order."""
        bag_weights, self._bag_weights = self._bag_weights, entries[:, passes.NEXT_BAG_WEIGHT]
        return list(map(_mean_losses, self._positions, entries.tolist(), bag_weights.tolist()))


def _mean_loss(total: int, peak: int, weight: int, share: Share) -> float:
    if weight == 0:
        return math.nan
    if peak >= INFINITY_BITS:
        return math.inf
    return total / weight / share.fixed_unit * float(unit_for(peak, share.bits))


def _mean_losses(position: Position, entry: list[int], bag_weight: int) -> Losses:
    training, held_out, peak = position.training, position.held_out, entry[passes.LOSS_PEAK]
    held_out_loss = math.nan
    if held_out:
        total, held_out_peak = entry[passes.HELD_OUT_LOSS], entry[passes.HELD_OUT_PEAK]
        held_out_loss = _mean_loss(total, held_out_peak, held_out.fixed_total, held_out)
    return Losses(
        _mean_loss(entry[passes.BAG_LOSS], peak, bag_weight, training),
        _mean_loss(
            entry[passes.OUT_OF_BAG_LOSS], peak, training.fixed_total - bag_weight, training
        ),
        held_out_loss,
        max(entry[passes.GRADIENT_PEAK], entry[passes.HESSIAN_PEAK]) >= INFINITY_BITS,
    )
