"""Gradient boosting's row passes: update predictions, find gradients, and quantise them."""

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
    ABSOLUTE_ERROR,
    CUSTOM,
    HUBER,
    MULTINOMIAL,
    QUANTILE,
    evaluate_loss,
    log_of_one_plus,
    smoothed,
)
from gpuensemble_kernels.common.boosting.records import HESSIAN, NEG_GRADIENT, RowPass, gpair_word
from gpuensemble_kernels.common.compile import Array, Key, f64, i64, portable, u64
from gpuensemble_kernels.common.keys import derive, index_bits, permuted

ABSENT, IN_BAG, OUT_OF_BAG, HELD_OUT = range(4)

# Columns of the totals. Peaks are the bits of floats; losses are in the units that those imply.
GRADIENT_PEAK, HESSIAN_PEAK, LOSS_PEAK, HELD_OUT_PEAK = range(4)
BAG_LOSS, OUT_OF_BAG_LOSS, HELD_OUT_LOSS, NEXT_BAG_WEIGHT = range(4, 8)

# A lane's parameters: the quantile or Huber's δ in the last round and in the next, Huber's δ for
# held-out rows, and the width and reach with which the next gradients are `smoothed`.
LAST, NEXT, HELD_OUT_DELTA, WIDTH, REACH = range(5)

GRADIENT_LANE = np.dtype(
    [
        ("bag_key", np.uint64),  # of its subsamples
        ("output", np.int64),  # its row of `targets`
        ("next_round", np.int64),  # counted from the start of the model
        ("n_rows", np.int64),  # that it trains on
        ("n_in_bag", np.int64),  # rows in each subsample
        ("row_bits", np.int64),  # its rows, with all their copies, are fewer than 2**row_bits
        ("held_out_bits", np.int64),  # likewise for its validation rows
        ("rate", np.float64),  # the learning rate
        ("weight_unit", np.float64),  # the user's weight that 1 in `weights` stands for
        ("has_bag", np.int64),  # 0 until its first subsample is drawn
    ],
    align=True,
)


class GradientArrays(NamedTuple):
    """The arrays that gradient boosting's row passes read and write.

    A lane's trees are consecutive, one for each of its raw predictions.
    """

    lanes: Array  # GRADIENT_LANE [lane]
    per_lane: int  # trees in a lane's round: 1, or the number of classes
    targets: Array  # float64 [output, row]; a class is its index
    weights: Array  # float64 [lane, row], at most 1; no rows if all are 1
    copies: Array  # int64 [lane, row]: how many rows each stands for; no rows if all are 1
    roles: Array  # int8 [lane, row]: ABSENT, IN_BAG, OUT_OF_BAG or HELD_OUT
    places: Array  # int32 [lane, row] among the rows that it trains on; no rows unless subsampled
    parameters: Array  # float64 [lane, 5]: of the loss, from LAST to REACH
    raw: Array  # float64 [tree, row]: predictions so far, before the link
    losses: Array  # float64 [lane, row], weighted
    gpairs: Array  # int64 [tree, `gpair_word`]; the bits of floats until they are quantised
    leaf_index: Array  # the grower's, as are the next two
    outputs: Array  # leaf values
    trees: Array  # ROUND_TREE [tree]


Tallies = tuple[int, int, int, int]
Parameters = tuple[int, float, float, float, float, float]  # the output, and LAST to REACH


@portable
def _rate(state: GradientArrays, totals: Array, round_: int, tree: int) -> float:
    return state.lanes[tree // state.per_lane].rate


@portable
def add_round(_: int, state: GradientArrays, rate: float, tree: int, row: int) -> Tallies:
    """Add the new tree's leaf value, times the learning rate, to a row's raw prediction."""
    state.raw[tree, row] += mul(rate, state.outputs[u64(state.leaf_index[tree, row])])
    return 0, 0, 0, 0


@portable
def _weight(state: GradientArrays, lane: int, row: int) -> float:
    return state.weights[lane, row] if len(state.weights) else 1.0


@portable
def _parameters(state: GradientArrays, totals: Array, round_: int, lane: int) -> Parameters:
    values, output = state.parameters[lane], state.lanes[lane].output
    return output, values[LAST], values[NEXT], values[HELD_OUT_DELTA], values[WIDTH], values[REACH]


@portable
def store_gpair(
    state: GradientArrays, tree: int, row: int, gradient: float, hessian: float
) -> tuple[int, int]:
    """Store a row's gradient and Hessian as floats. Returns the bits of their magnitudes."""
    state.gpairs[tree, gpair_word(row, HESSIAN)] = float_bits(hessian)
    state.gpairs[tree, gpair_word(row, NEG_GRADIENT)] = float_bits(gradient)
    return float_bits(abs(gradient)), float_bits(abs(hessian))


@portable
def trains(state: GradientArrays, lane: int, row: int) -> int:
    """1 if the row is one of the lane's training rows, else 0."""
    return i64(state.roles[lane, row] == IN_BAG) | i64(state.roles[lane, row] == OUT_OF_BAG)


@portable
def store_loss(
    state: GradientArrays, lane: int, row: int, cost: float, gradient_peak: int, hessian_peak: int
) -> Tallies:
    """Store a row's weighted loss. Returns its tallies, for the lane's largest magnitudes."""
    state.losses[lane, row] = cost = abs(mul(_weight(state, lane, row), cost))
    training, held_out = -trains(state, lane, row), -i64(state.roles[lane, row] == HELD_OUT)
    bits = float_bits(cost)
    return training & gradient_peak, training & hessian_peak, training & bits, held_out & bits


@portable
def is_true_class(state: GradientArrays, lane: int, tree: int, row: int) -> bool:
    """Whether this tree is the one for the row's class."""
    return state.targets[0, row] == f64(tree - lane * state.per_lane)


@portable
def scale_and_cost(top_raw: float, true_raw: float, others: float) -> tuple[float, float]:
    """The softmax's normalising factor, and the row's log loss.

    `others` is the odds against the top class, summed apart so that 1 - p does not cancel.
    """
    return 1.0 / (1.0 + others), (top_raw - true_raw) + log_of_one_plus(others)


@portable
def store_class(
    state: GradientArrays, lane: int, tree: int, row: int, is_top: bool, others: float, scale: float
) -> tuple[int, int]:
    """Store one class's gradient and Hessian, over its odds, which were kept as its Hessian."""
    weight = _weight(state, lane, row)
    damping = mul(weight, f64(state.per_lane) / f64(state.per_lane - 1))  # Friedman's step
    chance = mul(from_bits(state.gpairs[tree, gpair_word(row, HESSIAN)]), scale)
    rest = mul(others, scale) if is_top else 1.0 - chance
    gradient = mul(weight, rest if is_true_class(state, lane, tree, row) else -chance)
    return store_gpair(state, tree, row, gradient, mul(damping, mul(chance, rest)))


@portable
def _multinomial(state: GradientArrays, lane: int, row: int) -> Tallies:
    first, end = lane * state.per_lane, (lane + 1) * state.per_lane
    top, true_class = first, first + i64(state.targets[0, row])
    for tree in range(first + 1, end):
        top = tree if state.raw[tree, row] > state.raw[top, row] else top
    others, gradient_peak, hessian_peak = 0.0, 0, 0
    for tree in range(first, end):
        odds = exp(state.raw[tree, row] - state.raw[top, row])
        state.gpairs[tree, gpair_word(row, HESSIAN)] = float_bits(odds)
        others += odds if tree != top else 0.0
    scale, cost = scale_and_cost(state.raw[top, row], state.raw[true_class, row], others)
    for tree in range(first, end):
        peaks = store_class(state, lane, tree, row, tree == top, others, scale)
        gradient_peak, hessian_peak = max(gradient_peak, peaks[0]), max(hessian_peak, peaks[1])
    return store_loss(state, lane, row, cost, gradient_peak, hessian_peak)


@portable
def _weigh_given(state: GradientArrays, lane: int, row: int) -> Tallies:
    """Multiply the derivatives that a user's function gave by the row's weight."""
    weight, gradient_peak, hessian_peak = _weight(state, lane, row), 0, 0
    for tree in range(lane * state.per_lane, (lane + 1) * state.per_lane):
        gradient = from_bits(state.gpairs[tree, gpair_word(row, NEG_GRADIENT)])
        hessian = from_bits(state.gpairs[tree, gpair_word(row, HESSIAN)])
        peaks = store_gpair(state, tree, row, mul(weight, gradient), mul(weight, hessian))
        gradient_peak, hessian_peak = max(gradient_peak, peaks[0]), max(hessian_peak, peaks[1])
    return store_loss(state, lane, row, 0.0, gradient_peak, hessian_peak)


@portable
def find_gradients(
    loss: int, state: GradientArrays, parameters: Parameters, lane: int, row: int
) -> Tallies:
    """Compute and store a row's loss, gradient and Hessian."""
    if loss == MULTINOMIAL:
        return _multinomial(state, lane, row)
    if loss == CUSTOM:
        return _weigh_given(state, lane, row)
    output, for_metric, for_gradient, held_out_delta, width, reach = parameters
    weight, raw = _weight(state, lane, row), state.raw[lane, row]
    target = state.targets[u64(output), row]
    if loss == HUBER:
        for_metric = held_out_delta if state.roles[lane, row] == HELD_OUT else for_metric
    cost, gradient, hessian = evaluate_loss(loss, target, raw, for_metric, for_gradient)
    if (loss == ABSOLUTE_ERROR) | (loss == QUANTILE):
        gradient = smoothed(gradient, target - raw, width, reach)
    peaks = store_gpair(state, lane, row, mul(weight, gradient), mul(weight, hessian))
    return store_loss(state, lane, row, cost, peaks[0], peaks[1])


class Scales(NamedTuple):
    """What a lane's rows share as they are quantised. A scale is one over a unit."""

    gradient: float  # scale of gradients
    hessian: float  # of Hessians
    loss: float  # of training losses
    held_out: float  # of validation losses
    weight: float  # of sample weights
    finite: bool  # no gradient or Hessian has overflowed
    bag_key: Key  # of the next subsample
    n_rows: int  # that the lane trains on
    n_in_bag: int  # of those, in a subsample
    bits: int  # `index_bits` of n_rows
    has_bag: bool  # a subsample has been drawn before


@portable
def scales_of(state: GradientArrays, totals: Array, round_: int, lane: int) -> Scales:
    """A lane's fixed-point scales for this round, from its largest magnitudes."""
    record = state.lanes[lane]
    gradient, hessian = totals[round_, lane, GRADIENT_PEAK], totals[round_, lane, HESSIAN_PEAK]
    return Scales(
        1.0 / unit_for(gradient, record.row_bits),
        1.0 / unit_for(hessian, record.row_bits),
        1.0 / unit_for(totals[round_, lane, LOSS_PEAK], record.row_bits),
        1.0 / unit_for(totals[round_, lane, HELD_OUT_PEAK], record.held_out_bits),
        1.0 / unit_for(float_bits(1.0), record.row_bits),
        max(gradient, hessian) < INFINITY_BITS,
        derive(record.bag_key, record.next_round),
        record.n_rows,
        record.n_in_bag,
        index_bits(record.n_rows),
        record.has_bag != 0,
    )


@portable
def in_units(amount: float, scale: float) -> int:
    """An amount that is not negative, in fixed point. One that has none, such as NaN, gives 0."""
    scaled = mul(amount, scale)
    return nearest(scaled if scaled < 2.0**62 else 0.0)


ONE_TREE, SUBSAMPLED, SEVERAL_TREES, COPIED = 0, 1, 2, 4  # flags


@portable
def _copies(flags: int, state: GradientArrays, lane: int, row: int) -> int:
    """How many rows this one stands for.

    One copy is rounded and then multiplied, so that the sums are those of repeated rows.
    """
    return i64(state.copies[lane, row]) if flags & COPIED else 1


@portable
def quantise_gpair(
    flags: int, state: GradientArrays, scales: Scales, lane: int, tree: int, row: int
) -> None:
    """Turn a row's gradient and Hessian into integers; zeros if it is not in the subsample."""
    copies = _copies(flags, state, lane, row)
    present = (state.roles[lane, row] == IN_BAG) & scales.finite
    first, second = gpair_word(row, HESSIAN), gpair_word(row, NEG_GRADIENT)
    hessian = mul(from_bits(state.gpairs[tree, first]), scales.hessian)
    gradient = mul(from_bits(state.gpairs[tree, second]), scales.gradient)
    state.gpairs[tree, first] = copies * max(nearest(hessian if present else 0.0), i64(present))
    state.gpairs[tree, second] = copies * nearest(gradient if present else 0.0)


@portable
def change_role(flags: int, state: GradientArrays, scales: Scales, lane: int, row: int) -> Tallies:
    """Tally the row's loss by the role that it had, and give it its role in the next round."""
    role = next_role = i64(state.roles[lane, row])
    if flags & SUBSAMPLED and role in (IN_BAG, OUT_OF_BAG):
        turn = permuted(scales.bag_key, state.places[lane, row], scales.n_rows, scales.bits)
        state.roles[lane, row] = next_role = IN_BAG if turn < scales.n_in_bag else OUT_OF_BAG
        role = role if scales.has_bag else next_role
    cost = in_units(state.losses[lane, row], scales.held_out if role == HELD_OUT else scales.loss)
    weight = max(in_units(_weight(state, lane, row), scales.weight), 1)
    copies = _copies(flags, state, lane, row)
    cost, weight = copies * cost, copies * weight
    return (
        cost * i64(role == IN_BAG),
        cost * i64(role == OUT_OF_BAG),
        cost * i64(role == HELD_OUT),
        weight * i64(next_role == IN_BAG),
    )


@portable
def quantise_gradients(
    flags: int, state: GradientArrays, scales: Scales, lane: int, row: int
) -> Tallies:
    """Draw the row into or out of the next subsample, and quantise its gradient pairs."""
    tallies = change_role(flags, state, scales, lane, row)
    if flags & SEVERAL_TREES:
        for tree in range(lane * state.per_lane, (lane + 1) * state.per_lane):
            quantise_gpair(flags, state, scales, lane, tree, row)
    else:
        quantise_gpair(flags, state, scales, lane, lane, row)
    return tallies


@portable
def _unit_scales(
    state: GradientArrays, totals: Array, round_: int, lane: int
) -> tuple[Scales, float]:
    scales = scales_of(state, totals, round_, lane)
    return scales, f64(totals[round_, lane, NEXT_BAG_WEIGHT]) / scales.weight


@portable
def set_units(
    _: int, state: GradientArrays, shared: tuple[Scales, float], lane: int, row: int
) -> Tallies:
    """Tell the lane's next trees what their integers stand for. It runs for one row only."""
    record, (scales, bag_weight) = state.lanes[lane], shared
    for number in range(lane * state.per_lane, (lane + 1) * state.per_lane):
        tree = state.trees[number]
        tree.weight_unit = max(record.weight_unit / scales.hessian, 2.0**-1022)
        tree.target_unit = scales.hessian / scales.gradient
        tree.bag_weight = mul(bag_weight, scales.hessian)
    record.next_round += 1
    record.has_bag = 1
    return 0, 0, 0, 0


ADD_ROUND = RowPass(_rate, add_round, 20)
FIND_GRADIENTS = RowPass(_parameters, find_gradients, 41, GRADIENT_PEAK, takes_maxima=True)
QUANTISE_GRADIENTS = RowPass(scales_of, quantise_gradients, 41, BAG_LOSS)
SET_UNITS = RowPass(_unit_scales, set_units, 0)
