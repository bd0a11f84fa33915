"""What a loss of gradient boosting consists of."""

from abc import ABC, abstractmethod

import numpy as np

from gpuensemble.backends.protocol import Backend
from gpuensemble.core.model import IDENTITY, Link
from gpuensemble.data.targets import Targets
from gpuensemble.training.fixed_point import weighted_mean
from gpuensemble_kernels.common.boosting.losses import find_derivatives
from gpuensemble_kernels.common.compile import Array

_MOST_STEPS, _LEAST_STEP = 100, 1e-9


class Loss(ABC):
    """Everything that training, prediction and export know about one loss.

    A new loss is a subclass of `RegressionLoss` or `ClassificationLoss`, which estimators
    then accept by its `name`. Its `code` picks its gradient, Hessian and metric (what
    `train_score_` and early stopping measure) in the kernels' `common/boosting/losses.py`.
    """

    name: str  # as the estimators' `loss` has it
    code: int  # its number in the kernels
    link: Link = IDENTITY
    leaf_quantile: float | None = None  # of the residuals in a leaf; None makes it a Newton step
    needs_bounded_steps = False  # whether Hessians can vanish, so that `max_delta_step` applies
    has_delta = False  # whether gradients are clipped at Huber's δ, which each round finds anew
    metric_scale = 1.0  # from the kernels' value to that of `sklearn.metrics`
    takes_power = False  # as its `parameter`, in place of the estimator's quantile

    def __init__(self, parameter: float, n_raw: int = 1) -> None:
        #: The quantile to predict, that of the residuals which gives δ, or Tweedie's power.
        self.parameter = parameter
        self.n_raw = n_raw  # raw predictions for each row, and so trees in each round

    def check_domain(self, targets: Targets, weights: Array | None, name: str = "y") -> None:  # noqa: B027
        """Raise if a row that counts has a target for which the loss is not defined."""

    @abstractmethod
    def best_constant(self, targets: Targets, weights: Array | None) -> np.ndarray:
        """The best constant prediction: the classes' shares, or the targets' mean or quantile."""

    @abstractmethod
    def baseline(self, start: np.ndarray) -> np.ndarray:
        """The raw predictions that stand for a `best_constant`."""

    def baseline_beside(
        self, backend: Backend, targets: Targets, weights: Array | None, offset: Array
    ) -> np.ndarray:
        """The best constants to add to offset[raw prediction, row], by Newton's method.

        No loss's third derivative exceeds its second, so a step of at most 1 always gains.
        """

        def means(by_row: Array) -> np.ndarray:
            return np.array([weighted_mean(row, weights, targets.collective) for row in by_row])

        constant = self.best_constant(targets, weights)
        baseline = self.baseline(constant) - means(offset)
        if np.count_nonzero(constant) < min(len(constant), 2):
            return baseline  # one class, whose best odds are infinite
        is_present = constant[-self.n_raw :] > 0
        for _ in range(_MOST_STEPS):
            raw = offset + backend.asarray(baseline)[:, None]
            with np.errstate(all="ignore"):
                gradients, hessians = map(means, self._derivatives(backend, targets, raw))
                steps = np.where(is_present & (hessians != 0), gradients / hessians, 0.0)
            if abs(steps).max() < _LEAST_STEP:
                break
            baseline = baseline + steps.clip(-1.0, 1.0)
        if not abs(steps).max() < 0.5:
            raise ValueError(
                f"offset varies too widely for loss={self.name!r}. It is added before the link, so "
                "pass the logarithm of an exposure, or the log-odds of a probability."
            )
        return baseline

    def _derivatives(self, backend: Backend, targets: Targets, raw: Array) -> tuple[Array, Array]:
        """The negative gradients and the Hessians at raw[raw prediction, row], in its shape."""
        found, values = backend.xp.empty((2, raw.shape[1])), targets.values[0].astype(np.float64)
        arguments = self.code, float(self.parameter), values, raw[0], found
        backend.for_each(find_derivatives, len(values), *arguments)
        return found[:1], found[1:]
