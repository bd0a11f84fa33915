"""The losses of `GradientBoostingRegressor`."""

from fractions import Fraction

import numpy as np

from gpuensemble.core.arrays import module_of, scalar, to_host
from gpuensemble.core.model import LOG
from gpuensemble.data.targets import Targets, rows_that_count
from gpuensemble.training.fixed_point import fixed_targets, fixed_weights
from gpuensemble.training.losses.base import Loss
from gpuensemble.training.quantiles import weighted_quantile
from gpuensemble_kernels.common.arithmetic import log
from gpuensemble_kernels.common.boosting import losses
from gpuensemble_kernels.common.compile import Array


class RegressionLoss(Loss):
    """A loss that starts from the targets' mean, or from the quantile that sets its leaves."""

    def best_constant(self, targets: Targets, weights: Array | None) -> np.ndarray:
        rows, n_rows = rows_that_count(weights), targets.values.shape[1]
        collective = targets.collective
        n_counted = collective.sum(n_rows if rows is None else len(rows))
        fixed = fixed_weights(weights, n_counted, collective)
        if self.leaf_quantile is not None:
            xp = module_of(targets.values)
            amounts = xp.ones(n_rows, np.int64) if weights is None else weights > 0
            amounts = amounts.astype(np.int64) if fixed.values is None else fixed.values
            return to_host(weighted_quantile(targets.values[0], amounts, self.leaf_quantile))
        sums, (centre,), unit = fixed_targets(targets.values, rows, fixed, collective, centred=True)
        mean = centre + float(Fraction(collective.sum(scalar(sums.sum())), fixed.total)) * unit
        if self.link == LOG and mean <= 0:
            raise ValueError(f"loss={self.name!r} needs some value in y to be positive.")
        return np.array([mean])

    def baseline(self, start: np.ndarray) -> np.ndarray:
        return np.array([log(start[0])]) if self.link == LOG else start


class SquaredError(RegressionLoss):
    """Least squares, for the mean."""

    name, code = "squared_error", losses.SQUARED_ERROR


class AbsoluteError(RegressionLoss):
    """Least absolute deviation, for the median."""

    name, code, leaf_quantile = "absolute_error", losses.ABSOLUTE_ERROR, 0.5


class Huber(RegressionLoss):
    """Squared error up to δ, the `alpha` quantile of the residuals' sizes, and linear beyond."""

    name, code, leaf_quantile, has_delta = "huber", losses.HUBER, 0.5, True


class Quantile(RegressionLoss):
    """The pinball loss, for the `alpha` quantile."""

    name, code = "quantile", losses.QUANTILE

    def __init__(self, alpha: float) -> None:
        super().__init__(alpha)
        self.leaf_quantile = alpha


class Poisson(RegressionLoss):
    """Poisson deviance, for counts."""

    name, code, link, needs_bounded_steps = "poisson", losses.POISSON, LOG, True

    def check_domain(self, targets: Targets, weights: Array | None, name: str = "y") -> None:
        counted = targets.values[0] if weights is None else targets.values[0] * (weights > 0)
        if (lowest := scalar(counted.min())) < 0:
            raise ValueError(
                f"loss={self.name!r} does not allow negative values, but {name} holds {lowest:g}."
            )
