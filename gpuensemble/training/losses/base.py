"""The losses of gradient boosting: which targets each allows, and the best constant for them."""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from gpuensemble.core import peers
from gpuensemble.core.arrays import module_of, scalar, to_host
from gpuensemble.data.targets import Targets, rows_that_count
from gpuensemble.training.class_weights import class_shares
from gpuensemble.training.fixed_point import fixed_targets, fixed_weights
from gpuensemble.training.quantiles import weighted_quantile
from gpuensemble_kernels.common.arithmetic import log
from gpuensemble_kernels.common.boosting import losses
from gpuensemble_kernels.common.compile import Array

_CODES = {
    "squared_error": losses.SQUARED_ERROR,
    "absolute_error": losses.ABSOLUTE_ERROR,
    "huber": losses.HUBER,
    "quantile": losses.QUANTILE,
    "poisson": losses.POISSON,
    "log_loss": losses.BINARY,
    "exponential": losses.EXPONENTIAL,
}
_RAREST_SHARE = float(np.finfo(float).eps)


class Loss(NamedTuple):
    code: int
    alpha: float  # the quantile to predict, or that of the residuals at which Huber's turns linear
    n_raw: int  # predictions for each row, and so trees in each round

    @property
    def leaf_quantile(self) -> float | None:
        """None if a leaf is a Newton step."""
        if self.code in (losses.ABSOLUTE_ERROR, losses.HUBER):
            return 0.5
        return self.alpha if self.code == losses.QUANTILE else None

    @property
    def needs_bounded_steps(self) -> bool:
        return self.code != losses.SQUARED_ERROR and self.leaf_quantile is None


def loss_named(name: str, alpha: float, n_classes: int) -> Loss:
    if n_classes <= 2:
        return Loss(_CODES[name], alpha, 1)
    if name == "exponential":
        raise ValueError(
            f"loss='exponential' is only suitable for a binary classification problem, you have "
            f"n_classes={n_classes}. Use loss='log_loss'."
        )
    return Loss(losses.MULTINOMIAL, alpha, n_classes)


def check_domain(loss: Loss, targets: Targets, weights: Array | None, name: str = "y") -> None:
    if loss.code != losses.POISSON:
        return
    counted = targets.values[0] if weights is None else targets.values[0] * (weights > 0)
    if (lowest := scalar(counted.min())) < 0:
        raise ValueError(
            f"loss='poisson' does not allow negative values, but {name} holds {lowest:g}."
        )


def starting_point(loss: Loss, targets: Targets, weights: Array | None) -> np.ndarray:
    """The classes' shares, or the targets' mean or quantile."""
    if targets.classes is not None:
        shares = class_shares(targets, weights)
        if (n_present := np.count_nonzero(shares)) < 2:
            raise ValueError(
                f"y contains {n_present} class among the rows to train on, while a minimum of 2 "
                "classes are required."
            )
        return shares
    rows = rows_that_count(weights)
    fixed = fixed_weights(
        weights, peers.total(targets.values.shape[1] if rows is None else len(rows))
    )
    if loss.leaf_quantile is not None:
        xp = module_of(targets.values)
        amounts = xp.ones(targets.values.shape[1], np.int64) if weights is None else weights > 0
        amounts = amounts.astype(np.int64) if fixed.values is None else fixed.values
        return to_host(weighted_quantile(targets.values[0], amounts, loss.leaf_quantile))
    sums, (centre,), unit = fixed_targets(targets.values, rows, fixed, centred=True)
    mean = centre + float(Fraction(peers.total(scalar(sums.sum())), fixed.total)) * unit
    if loss.code == losses.POISSON and mean <= 0:
        raise ValueError("loss='poisson' needs some value in y to be positive.")
    return np.array([mean])


def baseline_of(loss: Loss, start: np.ndarray) -> np.ndarray:
    """The raw predictions that stand for a `starting_point`."""
    if loss.code == losses.POISSON:
        return np.array([log(start[0])])
    if len(start) == 1:
        return start
    logs = np.array([log(max(share, _RAREST_SHARE)) for share in start])
    if loss.code == losses.MULTINOMIAL:
        return logs - math.fsum(logs) / len(logs)
    return (logs[1:] - logs[0]) * (0.5 if loss.code == losses.EXPONENTIAL else 1.0)
