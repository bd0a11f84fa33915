"""AdaBoost's row passes: each learner's weighted error and vote, and the rows' new weights.

A row's miss is the absolute error of the learner's prediction, or 1 for a wrong class.
"""

import math
from typing import NamedTuple

from gpuensemble_kernels.common.arithmetic import exp, float_bits, from_bits, log, mul, nearest
from gpuensemble_kernels.common.boosting.records import RowPass, gpair_word
from gpuensemble_kernels.common.compile import Array, f64, i64, portable, u64

MISCLASSIFIED, LINEAR, SQUARE, EXPONENTIAL = range(4)
COPIED = 4  # a flag beside a loss or a kind of pair: some rows stand for several
WHOLE = 2.0**61  # the fixed point of a lane's weights, which add up to 1
LIGHTEST = 2.0**-52  # no row's weight falls below this, so a row can always come back
_CHANCE_ODDS = 1.0 + 2.0**-40  # even, but for the rounding of weights

# Columns of the totals. The peak is the bits of a float.
MISS_PEAK, ERROR, TOTAL, NEW_TOTAL = 0, 4, 5, 8


class AdaBoostArrays(NamedTuple):
    """The arrays that AdaBoost's row passes read and write."""

    n_classes: int  # 2 for regression, whose vote is the same formula
    rates: Array  # float64 [lane]: learning rates
    resolutions: Array  # float64 [lane]: a smaller miss is only rounding
    targets: Array  # float64 [row]; a class is its index
    misses: Array  # float64 [lane, row]: the learner's predictions, and then how far off they are
    weights: Array  # float64 [lane, row], of one copy; 0 for rows that are not the lane's
    fixed: Array  # int64 [lane, row]: the weights times WHOLE
    copies: Array  # int64 [lane, row]: how many rows each stands for; no rows if all are 1


Tallies = tuple[int, int, int, int]


@portable
def _resolution(state: AdaBoostArrays, totals: Array, round_: int, lane: int) -> float:
    return state.resolutions[lane]


@portable
def find_misses(
    loss: int, state: AdaBoostArrays, resolution: float, lane: int, row: int
) -> Tallies:
    """Replace a row's prediction with its miss. The tally finds the lane's largest."""
    miss = abs(state.misses[lane, row] - state.targets[row])
    if loss == MISCLASSIFIED:
        miss = 1.0 if miss > 0.0 else 0.0
    miss = 0.0 if (miss <= resolution) | (state.weights[lane, row] == 0.0) else miss
    state.misses[lane, row] = miss
    return float_bits(abs(miss)), 0, 0, 0


@portable
def _loss_of(loss: int, share: float) -> float:
    """AdaBoost.R2's loss for a miss that is this share of the largest."""
    if loss == SQUARE:
        return mul(share, share)
    return 1.0 - exp(-share) if loss == EXPONENTIAL else share


@portable
def _peak(state: AdaBoostArrays, totals: Array, round_: int, lane: int) -> float:
    peak = from_bits(totals[round_, lane, MISS_PEAK])
    return peak if peak > 0.0 else 1.0


@portable
def _kind_and_copies(variant: int, copies: Array, lane: int, row: int) -> tuple[int, int]:
    """Unpack a variant into its loss or kind, and the row's number of copies.

    One copy is rounded and then multiplied, so that the sums are those of repeated rows.
    """
    return variant & ~COPIED, copies[lane, row] if variant & COPIED else 1


@portable
def weighted_errors(
    variant: int, state: AdaBoostArrays, peak: float, lane: int, row: int
) -> Tallies:
    """The row's part of its lane's error and of its total weight. A lane may be any learner."""
    loss, copies = _kind_and_copies(variant, state.copies, lane, row)
    miss, weight = state.misses[lane, row], state.fixed[lane, row]
    if loss == MISCLASSIFIED:
        return copies * weight * i64(miss > 0.0), copies * weight, 0, 0
    cost = mul(f64(weight), _loss_of(loss, miss / peak))
    return copies * nearest(cost if cost <= WHOLE else 0.0), copies * weight, 0, 0


@portable
def vote_of(error: int, total: int, n_classes: int, rate: float) -> float:
    """SAMME's vote; 0 for a learner that is perfect or no better than chance."""
    odds = mul(f64(total - error) / f64(max(error, 1)), f64(n_classes - 1))
    return mul(rate, log(odds)) if error > 0 and odds > _CHANCE_ODDS else 0.0


@portable
def _peak_and_vote(
    state: AdaBoostArrays, totals: Array, round_: int, lane: int
) -> tuple[float, float]:
    error, total = totals[round_, lane, ERROR], totals[round_, lane, TOTAL]
    vote = vote_of(error, total, state.n_classes, state.rates[lane])
    return _peak(state, totals, round_, lane), vote


@portable
def reweight(
    variant: int, state: AdaBoostArrays, shared: tuple[float, float], lane: int, row: int
) -> Tallies:
    """Update a row's weight by the learner's vote.

    Rows that did better than the worst shrink, and none grows, so that no weight can overflow.
    """
    peak, vote = shared
    loss, copies = _kind_and_copies(variant, state.copies, lane, row)
    miss = state.misses[lane, row]
    if loss == MISCLASSIFIED:
        factor = 1.0 if miss > 0.0 else exp(-vote)
    else:
        factor = exp(mul(vote, _loss_of(loss, miss / peak) - _loss_of(loss, 1.0)))
    weight = mul(state.weights[lane, row], factor if factor > 2.0**-900 else 2.0**-900)
    state.weights[lane, row] = weight
    return copies * i64(math.ceil(mul(weight, WHOLE))), 0, 0, 0


@portable
def _new_total(state: AdaBoostArrays, totals: Array, round_: int, lane: int) -> float:
    return mul(f64(totals[round_, lane, NEW_TOTAL]), 1 / WHOLE)


@portable
def normalise_weights(_: int, state: AdaBoostArrays, total: float, lane: int, row: int) -> Tallies:
    """Scale a row's weight so that its lane's add up to 1."""
    weight = state.weights[lane, row] / total
    weight = LIGHTEST if (weight > 0.0) & (weight < LIGHTEST) else weight
    state.weights[lane, row], state.fixed[lane, row] = weight, nearest(mul(weight, WHOLE))
    return 0, 0, 0, 0


CLASSES, WEIGHTED_VALUES, COUNTED_VALUES = range(3)


@portable
def _nothing(state: tuple[Array, ...], totals: Array, round_: int, lane: int) -> int:
    return 0


@portable
def load_gpairs(variant: int, state: tuple[Array, ...], _: int, lane: int, row: int) -> Tallies:
    """Fill a row's gradient pair for the next tree: its weight, and its class or weighted target.

    The state is each row's weight, class or target in fixed point, copies and pair.
    """
    amounts, targets, all_copies, gpairs = state
    kind, copies = _kind_and_copies(variant, all_copies, lane, row)
    amount, target = amounts[lane, row], targets[lane, row]
    gpairs[lane, gpair_word(row, 0)] = copies * amount
    if kind == WEIGHTED_VALUES:
        second = copies * nearest(mul(f64(amount), target))
    else:
        second = nearest(target) * (amount if kind == COUNTED_VALUES else 1)
    gpairs[lane, gpair_word(row, 1)] = second
    return 0, 0, 0, 0


@portable
def read_leaves(_: int, state: tuple[Array, ...], __: int, lane: int, row: int) -> Tallies:
    """Set a row's prediction to the output of the leaf that it reached."""
    outputs, leaf_index, predictions = state
    predictions[lane, row] = outputs[u64(leaf_index[lane, row])]
    return 0, 0, 0, 0


FIND_MISSES = RowPass(_resolution, find_misses, 32, MISS_PEAK, takes_maxima=True)
WEIGHTED_ERRORS = RowPass(_peak, weighted_errors, 16, ERROR)
REWEIGHT = RowPass(_peak_and_vote, reweight, 24, NEW_TOTAL)
NORMALISE_WEIGHTS = RowPass(_new_total, normalise_weights, 24)
LOAD_GPAIRS = RowPass(_nothing, load_gpairs, 32)
READ_LEAVES = RowPass(_nothing, read_leaves, 12)
