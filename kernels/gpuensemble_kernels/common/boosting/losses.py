"""Each loss of one row: its value, its negative gradient and its Hessian, by the raw prediction."""

from gpuensemble_kernels.common.arithmetic import exp, log, mul
from gpuensemble_kernels.common.compile import portable

SQUARED_ERROR, ABSOLUTE_ERROR, HUBER, QUANTILE, POISSON, BINARY, EXPONENTIAL, MULTINOMIAL = range(8)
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
def loss_of(loss: int, target: float, raw: float, parameter: float) -> float:
    """On scikit-learn's scale for `train_score_`. The parameter is the quantile, or Huber's δ."""
    residual = target - raw
    size = abs(residual)
    if loss == SQUARED_ERROR:
        return mul(residual, residual)
    if loss == ABSOLUTE_ERROR:
        return size
    if loss == HUBER:
        bounded = parameter if size > parameter else size
        return mul(bounded, size - mul(0.5, bounded))
    if loss == QUANTILE:
        return mul(size, parameter if residual > 0.0 else 1.0 - parameter)
    if loss == POISSON:
        log_target = log(target if target > _SMALLEST_NORMAL else _SMALLEST_NORMAL)
        return abs(mul(2.0, mul(target, log_target - raw) + (exp(raw) - target)))
    against = -raw if target > 0.0 else raw
    if loss == EXPONENTIAL:
        return exp(against)
    return mul(2.0, (against if against > 0.0 else 0.0) + log_of_one_plus(exp(-abs(raw))))


@portable
def smoothed(gradient: float, residual: float, width: float, reach: float) -> float:
    """A gradient that is only a sign, shrunk for a residual below `width`, and 0 past `reach`."""
    size = abs(residual)
    if size < width:
        return mul(gradient, size / width)
    return 0.0 if size > reach else gradient


@portable
def slopes_of(loss: int, target: float, raw: float, parameter: float) -> tuple[float, float]:
    """Negative gradient and Hessian; of half of `loss_of` for squared, Poisson and binary loss.

    A loss whose leaves are set by a quantile gives a Hessian of 1.
    """
    residual = target - raw
    if loss == SQUARED_ERROR:
        return residual, 1.0
    if loss == ABSOLUTE_ERROR:
        return _sign(residual), 1.0
    if loss == HUBER:
        return mul(_sign(residual), parameter if abs(residual) > parameter else abs(residual)), 1.0
    if loss == QUANTILE:
        return mul(_sign(residual), parameter if residual > 0.0 else 1.0 - parameter), 1.0
    if loss == POISSON:
        mean = exp(raw)
        return target - mean, mean
    side, against = (1.0, -raw) if target > 0.0 else (-1.0, raw)
    if loss == EXPONENTIAL:
        cost = exp(against)
        return mul(side, cost), cost
    odds = exp(-abs(raw))  # of the less likely class, so that neither probability is rounded to 1
    likely = 1.0 / (1.0 + odds)
    unlikely = mul(odds, likely)
    return mul(side, likely if against > 0.0 else unlikely), mul(likely, unlikely)
