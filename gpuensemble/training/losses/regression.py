"""The losses of boosted regressors."""

from dataclasses import replace

import numpy as np

from gpuensemble.backends.protocol import Backend
from gpuensemble.core.arrays import module_of, scalar, to_host
from gpuensemble.core.model import IDENTITY, LOG
from gpuensemble.data.targets import Targets
from gpuensemble.training.fixed_point import fixed_weights, weighted_mean
from gpuensemble.training.losses.base import Loss
from gpuensemble.training.quantiles import weighted_quantile
from gpuensemble_kernels.common.arithmetic import log
from gpuensemble_kernels.common.boosting import losses
from gpuensemble_kernels.common.compile import Array


class RegressionLoss(Loss):
    """A loss that starts from the targets' mean, or from the quantile that sets its leaves."""

    def best_constant(self, targets: Targets, weights: Array | None) -> np.ndarray:
        values, xp = targets.values[0], module_of(targets.values)
        if self.leaf_quantile is not None:
            counts = xp.ones(len(values), np.int64) if weights is None else weights > 0
            collective = targets.collective
            fixed = fixed_weights(weights, collective.sum(scalar(counts.sum())), collective).values
            amounts = counts.astype(np.int64) if fixed is None else fixed
            return to_host(weighted_quantile(values, amounts, self.leaf_quantile, collective))
        mean = weighted_mean(values, weights, targets.collective)
        if self.link == LOG and mean <= 0:
            raise ValueError(f"loss={self.name!r} needs some value in y to be positive.")
        return np.array([mean])

    def baseline(self, start: np.ndarray) -> np.ndarray:
        return np.array([log(start[0])]) if self.link == LOG else start

    def baseline_beside(
        self, backend: Backend, targets: Targets, weights: Array | None, offset: Array
    ) -> np.ndarray:
        if self.link != IDENTITY:
            return super().baseline_beside(backend, targets, weights, offset)
        return self.best_constant(replace(targets, values=targets.values - offset), weights)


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

    def __init__(self, parameter: float) -> None:
        super().__init__(parameter)
        self.leaf_quantile = parameter


class Poisson(RegressionLoss):
    """Poisson deviance, for counts."""

    name, code, link, needs_bounded_steps = "poisson", losses.POISSON, LOG, True

    def check_domain(self, targets: Targets, weights: Array | None, name: str = "y") -> None:
        values = targets.values[0]
        counted = values if weights is None else module_of(values).where(weights > 0, values, 1.0)
        lowest = targets.collective.min(scalar(counted.min()))
        if lowest < 0 or (lowest == 0 and self.code == losses.GAMMA):
            refused = "zero or negative" if self.code == losses.GAMMA else "negative"
            raise ValueError(
                f"loss={self.name!r} does not allow {refused} values, but {name} holds {lowest:g}."
            )


class Gamma(Poisson):
    """Gamma deviance, for positive amounts whose spread grows with their mean."""

    name, code = "gamma", losses.GAMMA


class Tweedie(Poisson):
    """Compound Poisson-gamma deviance, for amounts that are often exactly zero."""

    name, code, takes_power = "tweedie", losses.TWEEDIE, True

    def __init__(self, parameter: float) -> None:
        super().__init__(parameter)
        self.code = {1.0: losses.POISSON, 2.0: losses.GAMMA}.get(parameter, losses.TWEEDIE)
