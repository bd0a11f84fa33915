"""What a loss of gradient boosting consists of."""

from abc import ABC, abstractmethod

import numpy as np

from gpuensemble.core.model import IDENTITY, Link
from gpuensemble.data.targets import Targets
from gpuensemble_kernels.common.compile import Array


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

    def __init__(self, alpha: float, n_raw: int = 1) -> None:
        self.alpha = alpha  # the quantile to predict, or that of the residuals which gives δ
        self.n_raw = n_raw  # raw predictions for each row, and so trees in each round

    def check_domain(self, targets: Targets, weights: Array | None, name: str = "y") -> None:  # noqa: B027
        """Raise if a row that counts has a target for which the loss is not defined."""

    @abstractmethod
    def best_constant(self, targets: Targets, weights: Array | None) -> np.ndarray:
        """The best constant prediction: the classes' shares, or the targets' mean or quantile."""

    @abstractmethod
    def baseline(self, start: np.ndarray) -> np.ndarray:
        """The raw predictions that stand for a `start`."""
