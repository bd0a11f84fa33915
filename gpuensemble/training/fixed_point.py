"""Weights and targets as integers, whose sums are exact in any order."""

import math
import warnings
from typing import NamedTuple

import numpy as np

from gpuensemble.core import peers
from gpuensemble.core.arrays import beside, module_of, scalar, to_host
from gpuensemble_kernels.common.arithmetic import SUM_BITS
from gpuensemble_kernels.common.compile import Array

_WHOLE_WEIGHT_LIMIT = 2**31  # whole weights are kept as they are up to this total
_LOWEST_EXPONENT = -1074
_COARSE_UNITS = 64


class FixedWeights(NamedTuple):
    values: Array | None  # int64 [row]; None if every row that counts weighs 1
    unit: float
    total: int
    whole: bool  # each weighs exactly as much as so many copies of the row


def unit_of(largest: float, n_terms: int, bits: int) -> float:
    """A power of two, in units of which `n_terms` values up to `largest` sum to under 2**bits."""
    exponent = math.frexp(largest)[1] + n_terms.bit_length() - bits
    return math.ldexp(1.0, max(exponent, _LOWEST_EXPONENT))


def _in_units(weights: Array, unit: Array | float) -> Array:
    """Rounded, but never to zero: a row that counts at all counts as one unit."""
    xp = module_of(weights)
    return xp.maximum(xp.rint(weights / unit), weights > 0).astype(np.int64)


def fixed_weights(weights: Array | None, n_rows: int, bits: int = SUM_BITS) -> FixedWeights:
    """`n_rows` is the number of weights that are not zero."""
    if weights is None:
        return FixedWeights(None, 1.0, n_rows, True)
    xp, heaviest = module_of(weights), peers.largest(scalar(weights.max()))
    if peers.total(scalar(xp.count_nonzero(weights == heaviest))) == n_rows and heaviest % 1:
        return FixedWeights(None, heaviest, n_rows, True)
    whole = heaviest * n_rows < _WHOLE_WEIGHT_LIMIT and peers.smallest(
        scalar((weights == xp.rint(weights)).all())
    )
    unit = 1.0 if whole else unit_of(heaviest, n_rows, bits)
    values = _in_units(weights, unit)
    total = peers.total(scalar(values.sum()))
    return FixedWeights(None if total == n_rows else values, unit, total, whole)


def fixed_weights_by_tree(weights: Array, n_draws: int) -> tuple[Array, np.ndarray]:
    """Integers for weights[tree, row], of which each tree adds up `n_draws`, and their units."""
    units = np.array([unit_of(top, n_draws, SUM_BITS) for top in to_host(weights.max(axis=1))])
    return _in_units(weights, beside(weights, units)[:, None]), units


class FixedTargets(NamedTuple):
    sums: Array  # int64 [output, row]: a row's weight times its centred target
    centres: np.ndarray
    unit: float


def fixed_targets(
    targets: Array, rows: Array | None, weights: FixedWeights, centred: bool
) -> FixedTargets:
    """Only `rows` count, where None is all. An output's centre is its range's point nearest 0.

    That removes a large offset, and keeps small targets exact beside a huge one.
    """
    xp, own = module_of(targets), targets if rows is None else targets[:, rows]
    low, high = peers.smallest(to_host(own.min(axis=1))), peers.largest(to_host(own.max(axis=1)))
    centres = np.clip(0.0, low, high) + 0.0 if centred else np.zeros(len(low))
    unit = unit_of(float(np.maximum(high - centres, centres - low).max()), weights.total, SUM_BITS)
    scaled = (own - beside(own, centres)[:, None]) / unit
    own_weights = weights.values if rows is None or weights.values is None else weights.values[rows]
    if weights.whole:
        sums = xp.rint(scaled).astype(np.int64) * (1 if own_weights is None else own_weights)
    else:
        sums = xp.rint(scaled * own_weights).astype(np.int64)
    _warn_if_coarse(scaled, sums)
    if rows is not None:
        sums, own_sums = xp.zeros(targets.shape, np.int64), sums
        sums[:, rows] = own_sums
    return FixedTargets(sums, centres, unit)


def range_of(values: Array, weights: Array) -> tuple[float, float]:
    """The least and the greatest value whose weight is above zero."""
    xp, counts = module_of(values), weights > 0
    low, high = xp.where(counts, values, np.inf).min(), xp.where(counts, values, -np.inf).max()
    return scalar(low), scalar(high)


def resolution_of(low: float, high: float, n_rows: int) -> float:
    """How far rounding may move the mean of equal targets, among targets in this range."""
    return (high / 2 - low / 2) * 2.0**-57 * n_rows + max(-low, high) * 2.0**-50


def _warn_if_coarse(scaled: Array, sums: Array) -> None:
    off_centre = scaled != 0
    coarse = off_centre & (abs(sums) < _COARSE_UNITS)
    if scalar((2 * coarse.sum(axis=1) > off_centre.sum(axis=1)).any()):
        warnings.warn(
            "Most values of y are too small, beside its largest, for the 62-bit sums that trees "
            "are grown from, and will be fitted coarsely. Remove extreme outliers, transform y, "
            "or bring its outputs to similar scales.",
            stacklevel=2,
        )
