"""Weights and targets as integers, whose sums are exact in any order."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from gpuensemble.core.arrays import module_of, scalar, to_device_of, to_host
from gpuensemble.core.collective import Collective
from gpuensemble.data.targets import rows_that_count
from gpuensemble_kernels.common.arithmetic import SUM_BITS
from gpuensemble_kernels.common.compile import Array

_WHOLE_WEIGHT_LIMIT = 2**31  # whole weights are kept as they are up to this total
_LOWEST_EXPONENT, _HIGHEST_EXPONENT = -1074, 1023


class FixedWeights(NamedTuple):
    """Row weights as integers."""

    values: Array | None  # int64 [row]; None if every row that counts weighs 1
    unit: float  # the weight that 1 stands for
    total: int  # of the values, over all shards
    whole: bool  # each weighs exactly as much as so many copies of the row
    copies: Array | None = None  # int64 [row], if each value is the sum of so many equal ones


def unit_of(largest: float, n_terms: int, bits: int) -> float:
    """A power of two, in units of which `n_terms` values up to `largest` sum to under 2**bits."""
    exponent = math.frexp(largest)[1] + n_terms.bit_length() - bits
    return math.ldexp(1.0, min(max(exponent, _LOWEST_EXPONENT), _HIGHEST_EXPONENT))


def units_of(largest: np.ndarray, n_terms: np.ndarray, bits: int) -> np.ndarray:
    """`unit_of` for host arrays."""
    exponents = np.frexp(largest)[1] + np.frexp(n_terms)[1] - bits
    return np.ldexp(1.0, np.maximum(exponents, _LOWEST_EXPONENT))


def in_units(weights: Array, unit: Array | float) -> Array:
    """Weights as int64 multiples of the unit. One above zero never rounds to zero."""
    xp = module_of(weights)
    return xp.maximum(xp.rint(weights / unit), weights > 0).astype(np.int64)


def _are_whole(weights: Array, heaviest: float, n_rows: int, collective: Collective) -> bool:
    fits, xp = heaviest * n_rows < _WHOLE_WEIGHT_LIMIT, module_of(weights)
    return fits and collective.min(scalar((weights == xp.rint(weights)).all()))


def copies_of(
    weights: Array, heaviest: float, n_rows: int, collective: Collective
) -> tuple[Array | None, int]:
    """Whole weights as int64 numbers of copies, or None if there are no repeats; and their sum."""
    if heaviest <= 1 or not _are_whole(weights, heaviest, n_rows, collective):
        return None, n_rows
    copies = weights.astype(np.int64)
    return copies, collective.sum(scalar(copies.sum()))


def copy_fields(
    copies: Array | None, n_copies: int, n_rows: int, collective: Collective
) -> dict[str, float]:
    """What the record of a boosting round's tree says of its rows' copies."""
    if copies is None:
        return {}
    return {"most_copies": collective.max(scalar(copies.max())), "mean_copies": n_copies / n_rows}


def stacked_copies(xp: Any, by_lane: Sequence[Array | None], n_rows: int) -> Array:
    """The lanes' copies as int64 [lane, row]; no rows if no lane has copies."""
    if all(copies is None for copies in by_lane):
        return xp.empty((0, 0), np.int64)
    return xp.stack([xp.ones(n_rows, np.int64) if copies is None else copies for copies in by_lane])


def fixed_copies(weights: Array, copies: Array) -> FixedWeights:
    """Fixed-point weights for rows that stand for so many copies, each of the given weight."""
    copies = copies * (weights > 0)
    heaviest, n_copies = scalar(weights.max()), scalar(copies.sum())
    if scalar(((weights == heaviest) == (copies > 0)).all()):
        return FixedWeights(copies, heaviest, n_copies, True)
    unit = unit_of(heaviest, n_copies, SUM_BITS)
    values = in_units(weights, unit) * copies
    return FixedWeights(values, unit, scalar(values.sum()), False, copies)


def fixed_weights(
    weights: Array | None, n_rows: int, collective: Collective, bits: int = SUM_BITS
) -> FixedWeights:
    """The weights in fixed point. `n_rows` is the number of them that are not zero."""
    if weights is None:
        return FixedWeights(None, 1.0, n_rows, True)
    xp, heaviest = module_of(weights), collective.max(scalar(weights.max()))
    if collective.sum(scalar(xp.count_nonzero(weights == heaviest))) == n_rows and heaviest % 1:
        return FixedWeights(None, heaviest, n_rows, True)
    whole = _are_whole(weights, heaviest, n_rows, collective)
    unit = 1.0 if whole else unit_of(heaviest, n_rows, bits)
    values = in_units(weights, unit)
    total = collective.sum(scalar(values.sum()))
    return FixedWeights(None if total == n_rows else values, unit, total, whole)


def fixed_weights_by_tree(weights: Array, n_draws: int) -> tuple[Array, np.ndarray]:
    """Integers for weights[tree, row], of which each tree adds up `n_draws`, and their units."""
    units = np.array([unit_of(top, n_draws, SUM_BITS) for top in to_host(weights.max(axis=1))])
    return in_units(weights, to_device_of(weights, units)[:, None]), units


class FixedTargets(NamedTuple):
    """Weighted regression targets as integers."""

    sums: Array  # int64 [output, row]: a row's weight times its centred target
    centres: np.ndarray  # [output]: what was subtracted from the targets
    unit: float  # the distance from the centre that 1 stands for


def fixed_targets(
    targets: Array, rows: Array | None, weights: FixedWeights, collective: Collective, centred: bool
) -> FixedTargets:
    """The weighted targets of `rows`, where None is all, in fixed point.

    An output's centre is its range's point nearest 0. That removes a large offset, and keeps small
    targets exact beside a huge one.
    """
    xp, counted = module_of(targets), targets if rows is None else targets[:, rows]
    low = collective.min(to_host(counted.min(axis=1)))
    high = collective.max(to_host(counted.max(axis=1)))
    centres = np.clip(0.0, low, high) + 0.0 if centred else np.zeros(len(low))
    unit = unit_of(float(np.maximum(high - centres, centres - low).max()), weights.total, SUM_BITS)
    scaled = (counted - to_device_of(counted, centres)[:, None]) / unit
    row_weights = weights.values if rows is None or weights.values is None else weights.values[rows]
    if weights.whole:
        sums = xp.rint(scaled).astype(np.int64) * (1 if row_weights is None else row_weights)
    elif weights.copies is not None:
        copies = weights.copies if rows is None else weights.copies[rows]
        sums = xp.rint(scaled * (row_weights // copies)).astype(np.int64) * copies
    else:
        sums = xp.rint(scaled * row_weights).astype(np.int64)
    if rows is not None:
        sums, row_sums = xp.zeros(targets.shape, np.int64), sums
        sums[:, rows] = row_sums
    return FixedTargets(sums, centres, unit)


def weighted_mean(values: Array, weights: Array | None, collective: Collective) -> float:
    """The mean of the rows whose weight is above zero, the same in any order of the rows."""
    rows = rows_that_count(weights)
    fixed = fixed_weights(
        weights, collective.sum(len(values if rows is None else rows)), collective
    )
    sums, (centre,), unit = fixed_targets(values[None], rows, fixed, collective, centred=True)
    return centre + float(Fraction(collective.sum(scalar(sums.sum())), fixed.total)) * unit


def range_of(values: Array, weights: Array) -> tuple[float, float]:
    """The least and the greatest value whose weight is above zero."""
    xp, counts = module_of(values), weights > 0
    low, high = xp.where(counts, values, np.inf).min(), xp.where(counts, values, -np.inf).max()
    return scalar(low), scalar(high)


def resolution_of(low: float, high: float, n_rows: int) -> float:
    """How far rounding may move the mean of equal targets, among targets in this range."""
    return (high / 2 - low / 2) * 2.0**-57 * n_rows + max(-low, high) * 2.0**-50
