"""Each loss of one row: its value, its negative gradient and its Hessian, by the raw prediction."""

import math

from gpuensemble_kernels.common.arithmetic import exp, log, mul
from gpuensemble_kernels.common.compile import Array, portable

SQUARED_ERROR, ABSOLUTE_ERROR, HUBER, QUANTILE, POISSON, BINARY, EXPONENTIAL, MULTINOMIAL = range(8)
GAMMA, TWEEDIE, CUSTOM = range(8, 11)
_SMALLEST_NORMAL = 2.0**-1022


@portable
def _sign(x: float) -> float:
    return (1.0 if x > 0.0 else 0.0) - (1.0 if x < 0.0 else 0.0)


@portable
def log_of_one_plus(x: float) -> float:
    """For x that is not negative. The second term restores what adding 1 rounded away."""
    total = 1.0 + x
    return log(total) + (x - (total - 1.0)) / total


@portable
def smoothed(gradient: float, residual: float, width: float, reach: float) -> float:
    """A gradient that is only a sign, shrunk for a residual below `width`, and 0 past `reach`."""
    size = abs(residual)
    if size < width:
        return mul(gradient, size / width)
    return 0.0 if size > reach else gradient


@portable
def _log_of(x: float) -> float:
    return log(x if x > _SMALLEST_NORMAL else _SMALLEST_NORMAL)


@portable
def _tweedie(target: float, raw: float, power: float) -> tuple[float, float, float]:
    """For a power strictly between 1 and 2."""
    above, below = power - 1.0, 2.0 - power
    observed, expected = mul(target, exp(mul(-above, raw))), exp(mul(below, raw))
    perfect = exp(mul(below, _log_of(target))) if target > 0.0 else 0.0
    half = (mul(below, observed) + mul(above, expected)) - perfect
    hessian = mul(above, observed) + mul(below, expected)
    return abs(mul(2.0 / mul(above, below), half)), observed - expected, hessian


@portable
def evaluate_loss(
    loss: int, target: float, raw: float, for_metric: float, for_gradient: float
) -> tuple[float, float, float]:
    """One row's loss, negative gradient and Hessian. An unknown loss gives NaN, which ends a fit.

    The loss is on scikit-learn's scale for `train_score_`, so for squared error and the deviances
    the derivatives are of half of it. Leaves that are set by a quantile have a Hessian of 1.
    The last two are the quantile, Tweedie's power or Huber's δ, which changes each round.
    """
    residual = target - raw
    size, sign = abs(residual), _sign(residual)
    if loss == SQUARED_ERROR:
        return mul(residual, residual), residual, 1.0
    if loss == ABSOLUTE_ERROR:
        return size, sign, 1.0
    if loss == HUBER:
        bounded = for_metric if size > for_metric else size
        value = mul(bounded, size - mul(0.5, bounded))
        return value, mul(sign, for_gradient if size > for_gradient else size), 1.0
    if loss == QUANTILE:
        value = mul(size, for_metric if residual > 0.0 else 1.0 - for_metric)
        return value, mul(sign, for_gradient if residual > 0.0 else 1.0 - for_gradient), 1.0
    if loss == POISSON:
        mean, log_target = exp(raw), _log_of(target)
        return abs(mul(2.0, mul(target, log_target - raw) + (mean - target))), target - mean, mean
    if loss == GAMMA:
        ratio = mul(target, exp(-raw))
        return abs(mul(2.0, (ratio - 1.0) - _log_of(ratio))), ratio - 1.0, ratio
    if loss == TWEEDIE:
        return _tweedie(target, raw, for_gradient)
    side, against = (1.0, -raw) if target > 0.0 else (-1.0, raw)
    if loss == EXPONENTIAL:
        value = exp(against)
        return value, mul(side, value), value
    if loss == BINARY:
        odds = exp(-abs(raw))  # of the less likely class, so that no probability is rounded to 1
        value = mul(2.0, (against if against > 0.0 else 0.0) + log_of_one_plus(odds))
        likely = 1.0 / (1.0 + odds)
        unlikely = mul(odds, likely)
        return value, mul(side, likely if against > 0.0 else unlikely), mul(likely, unlikely)
    return math.nan, math.nan, math.nan


@portable
def find_derivatives(
    row: int, loss: int, parameter: float, targets: Array, raw: Array, derivatives: Array
) -> None:
    """Set derivatives[:, row] to the row's negative gradient and Hessian, without its weight."""
    _, gradient, hessian = evaluate_loss(loss, targets[row], raw[row], parameter, parameter)
    derivatives[0, row], derivatives[1, row] = gradient, hessian
