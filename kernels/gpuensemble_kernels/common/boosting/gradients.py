"""Gradient boosting between two rounds of trees: predictions, gradients, and their fixed point."""

from typing import NamedTuple

import numpy as np

from gpuensemble_kernels.common.arithmetic import (
    INFINITY_BITS,
    exp,
    float_bits,
    from_bits,
    mul,
    nearest,
    unit_for,
)
from gpuensemble_kernels.common.boosting.losses import (
    MULTINOMIAL,
    log_of_one_plus,
    loss_of,
    slopes_of,
)
from gpuensemble_kernels.common.boosting.records import GRADIENT, HESSIAN, RowPass
from gpuensemble_kernels.common.compile import Array, Key, f64, i64, portable, u64
from gpuensemble_kernels.common.keys import derive, index_bits, permuted

ABSENT, IN_BAG, OUT_OF_BAG, HELD_OUT = range(4)

# Columns of the ledger. Peaks are the bits of floats; losses are in the units that those imply.
GRADIENT_PEAK, HESSIAN_PEAK, LOSS_PEAK, HELD_OUT_PEAK = range(4)
BAG_LOSS, OUT_OF_BAG_LOSS, HELD_OUT_LOSS, NEXT_BAG_WEIGHT = range(4, 8)

DESCENT_LANE = np.dtype(
    [
        ("bag_key", np.uint64),
        ("next_round", np.int64),
        ("n_rows", np.int64),  # that it trains on
        ("n_in_bag", np.int64),
        ("row_bits", np.int64),  # n_rows is below 2**row_bits
        ("held_out_bits", np.int64),
        ("rate", np.float64),
        ("weight_unit", np.float64),  # the user's weight that 1 in `weights` stands for
        ("has_bag", np.int64),  # 0 until its first is drawn
    ],
    align=True,
)


class Descent(NamedTuple):
    """A lane's trees are consecutive, one for each of its raw predictions."""

    lanes: Array  # DESCENT_LANE
    per_lane: int
    targets: Array  # float64 [row]; a class is its index
    weights: Array  # float64 [lane, row], at most 1; no rows if all are 1
    roles: Array  # int8 [lane, row]
    places: Array  # int32 [lane, row] among the rows that it trains on; no rows unless subsampled
    parameters: Array  # float64 [lane, 2]: of the loss, in the last round and in the next
    raw: Array  # float64 [tree, row]
    losses: Array  # float64 [lane, row], weighted
    pairs: Array  # int64 [tree, row, 2]; the bits of floats until they are quantised
    reached: Array
    outputs: Array
    trees: Array


Tallies = tuple[int, int, int, int]


@portable
def _rate(state: Descent, ledger: Array, round_: int, tree: int) -> float:
    return state.lanes[tree // state.per_lane].rate


@portable
def add_round(_: int, state: Descent, rate: float, tree: int, row: int) -> Tallies:
    state.raw[tree, row] += mul(rate, state.outputs[u64(state.reached[tree, row])])
    return 0, 0, 0, 0


@portable
def _weight(state: Descent, lane: int, row: int) -> float:
    return state.weights[lane, row] if len(state.weights) else 1.0


@portable
def _parameters(state: Descent, ledger: Array, round_: int, lane: int) -> tuple[float, float]:
    return state.parameters[lane, 0], state.parameters[lane, 1]


@portable
def _keep(state: Descent, tree: int, row: int, gradient: float, hessian: float) -> tuple[int, int]:
    state.pairs[tree, row, HESSIAN] = float_bits(hessian)
    state.pairs[tree, row, GRADIENT] = float_bits(gradient)
    return float_bits(abs(gradient)), float_bits(abs(hessian))


@portable
def _multinomial(state: Descent, lane: int, row: int, weight: float) -> tuple[float, int, int]:
    """Keep every class's slopes. Returns the loss, and the bits of the largest slopes."""
    first, end = lane * state.per_lane, (lane + 1) * state.per_lane
    top, own = first, first + i64(state.targets[row])
    for tree in range(first + 1, end):
        top = tree if state.raw[tree, row] > state.raw[top, row] else top
    others = 0.0  # summed apart from the top class, so that its 1 - p does not cancel
    for tree in range(first, end):
        odds = exp(state.raw[tree, row] - state.raw[top, row])
        state.pairs[tree, row, HESSIAN] = float_bits(odds)
        others += odds if tree != top else 0.0
    scale, gradient_peak, hessian_peak = 1.0 / (1.0 + others), 0, 0
    damping = mul(weight, f64(state.per_lane) / f64(state.per_lane - 1))  # Friedman's step
    for tree in range(first, end):
        chance = mul(from_bits(state.pairs[tree, row, HESSIAN]), scale)
        rest = mul(others, scale) if tree == top else 1.0 - chance
        gradient = mul(weight, rest if tree == own else -chance)
        peaks = _keep(state, tree, row, gradient, mul(damping, mul(chance, rest)))
        gradient_peak, hessian_peak = max(gradient_peak, peaks[0]), max(hessian_peak, peaks[1])
    cost = (state.raw[top, row] - state.raw[own, row]) + log_of_one_plus(others)
    return cost, gradient_peak, hessian_peak


@portable
def find_gradients(
    loss: int, state: Descent, parameters: tuple[float, float], lane: int, row: int
) -> Tallies:
    weight, role = _weight(state, lane, row), state.roles[lane, row]
    if loss == MULTINOMIAL:
        cost, gradient_peak, hessian_peak = _multinomial(state, lane, row, weight)
    else:
        target, raw = state.targets[row], state.raw[lane, row]
        cost = loss_of(loss, target, raw, parameters[0])
        gradient, hessian = slopes_of(loss, target, raw, parameters[1])
        gradient_peak, hessian_peak = _keep(
            state, lane, row, mul(weight, gradient), mul(weight, hessian)
        )
    cost = abs(mul(weight, cost))
    state.losses[lane, row] = cost
    trains, held_out = i64(role == IN_BAG) | i64(role == OUT_OF_BAG), i64(role == HELD_OUT)
    cost_bits = float_bits(cost)
    return trains * gradient_peak, trains * hessian_peak, trains * cost_bits, held_out * cost_bits


class Scales(NamedTuple):
    """What a lane's rows share as they are quantised. A scale is one over a unit."""

    gradient: float
    hessian: float
    loss: float
    held_out: float
    weight: float
    finite: bool
    bag_key: Key
    n_rows: int
    n_in_bag: int
    bits: int
    has_bag: bool


@portable
def _scales(state: Descent, ledger: Array, round_: int, lane: int) -> Scales:
    own = state.lanes[lane]
    gradient, hessian = ledger[round_, lane, GRADIENT_PEAK], ledger[round_, lane, HESSIAN_PEAK]
    return Scales(
        1.0 / unit_for(gradient, own.row_bits),
        1.0 / unit_for(hessian, own.row_bits),
        1.0 / unit_for(ledger[round_, lane, LOSS_PEAK], own.row_bits),
        1.0 / unit_for(ledger[round_, lane, HELD_OUT_PEAK], own.held_out_bits),
        1.0 / unit_for(float_bits(1.0), own.row_bits),
        max(gradient, hessian) < INFINITY_BITS,
        derive(own.bag_key, own.next_round),
        own.n_rows,
        own.n_in_bag,
        index_bits(own.n_rows),
        own.has_bag != 0,
    )


@portable
def in_units(amount: float, scale: float) -> int:
    """For amounts that are not negative. One that has no fixed point, such as NaN, gives 0."""
    scaled = mul(amount, scale)
    return nearest(scaled if scaled < 2.0**62 else 0.0)


ONE_TREE, SEVERAL_TREES, SUBSAMPLED = 0, 1, 2  # flags


@portable
def quantise_gradients(flags: int, state: Descent, scales: Scales, lane: int, row: int) -> Tallies:
    """Tally the row's loss by the role that it had, and give it its role in the next round."""
    role = next_role = i64(state.roles[lane, row])
    if flags & SUBSAMPLED and role in (IN_BAG, OUT_OF_BAG):
        turn = permuted(scales.bag_key, state.places[lane, row], scales.n_rows, scales.bits)
        state.roles[lane, row] = next_role = IN_BAG if turn < scales.n_in_bag else OUT_OF_BAG
        role = role if scales.has_bag else next_role
    present, per_lane = (next_role == IN_BAG) & scales.finite, 1
    if flags & SEVERAL_TREES:
        per_lane = state.per_lane
    for offset in range(per_lane):
        tree = u64(lane * per_lane + offset)
        hessian = mul(from_bits(state.pairs[tree, row, HESSIAN]), scales.hessian)
        gradient = mul(from_bits(state.pairs[tree, row, GRADIENT]), scales.gradient)
        state.pairs[tree, row, HESSIAN] = max(nearest(hessian if present else 0.0), i64(present))
        state.pairs[tree, row, GRADIENT] = nearest(gradient if present else 0.0)
    cost = in_units(state.losses[lane, row], scales.held_out if role == HELD_OUT else scales.loss)
    weight = max(in_units(_weight(state, lane, row), scales.weight), 1)
    return (
        cost * i64(role == IN_BAG),
        cost * i64(role == OUT_OF_BAG),
        cost * i64(role == HELD_OUT),
        weight * i64(next_role == IN_BAG),
    )


@portable
def _unit_scales(state: Descent, ledger: Array, round_: int, lane: int) -> tuple[Scales, float]:
    scales = _scales(state, ledger, round_, lane)
    return scales, f64(ledger[round_, lane, NEXT_BAG_WEIGHT]) / scales.weight


@portable
def set_units(_: int, state: Descent, shared: tuple[Scales, float], lane: int, row: int) -> Tallies:
    """Tell the lane's next trees what their integers stand for. It runs for one row only."""
    own, (scales, bag_weight) = state.lanes[lane], shared
    for number in range(lane * state.per_lane, (lane + 1) * state.per_lane):
        tree = state.trees[number]
        tree.weight_unit = max(own.weight_unit / scales.hessian, 2.0**-1022)
        tree.target_unit = scales.hessian / scales.gradient
        tree.bag_weight = mul(bag_weight, scales.hessian)
    own.next_round += 1
    own.has_bag = 1
    return 0, 0, 0, 0


ADD_ROUND = RowPass(_rate, add_round, 20)
FIND_GRADIENTS = RowPass(_parameters, find_gradients, 41, GRADIENT_PEAK, takes_maxima=True)
QUANTISE_GRADIENTS = RowPass(_scales, quantise_gradients, 41, BAG_LOSS)
SET_UNITS = RowPass(_unit_scales, set_units, 0)
