"""The losses of boosted classifiers. Two classes share one raw prediction."""

import math

import numpy as np

from gpuensemble.backends.protocol import Backend
from gpuensemble.core.model import LOGIT, Link
from gpuensemble.data.targets import Targets
from gpuensemble.training.class_weights import class_shares
from gpuensemble.training.losses.base import Loss
from gpuensemble.training.prediction import inverse_link
from gpuensemble_kernels.common.arithmetic import log
from gpuensemble_kernels.common.boosting import losses
from gpuensemble_kernels.common.compile import Array

_RAREST_SHARE = float(np.finfo(float).eps)


class ClassificationLoss(Loss):
    """A loss that starts from the classes' shares of the weight."""

    needs_bounded_steps = True
    least_classes = 2  # among the training rows; one of several labels may never occur

    def best_constant(self, targets: Targets, weights: Array | None) -> np.ndarray:
        shares = class_shares(targets, weights)
        if (n_present := np.count_nonzero(shares)) < self.least_classes:
            raise ValueError(
                f"y contains {n_present} class among the rows to train on, while a minimum of 2 "
                "classes are required."
            )
        return shares

    def baseline(self, start: np.ndarray) -> np.ndarray:
        logs = np.array([log(max(share, _RAREST_SHARE)) for share in start])
        centred = logs - math.fsum(logs) / len(logs) if self.n_raw > 1 else logs[1:] - logs[0]
        return centred / self.link.scale


class LogLoss(ClassificationLoss):
    """Cross-entropy, binary or multinomial."""

    name, code, link = "log_loss", losses.BINARY, LOGIT

    def __init__(self, parameter: float, n_raw: int) -> None:
        super().__init__(parameter, n_raw)
        self.metric_scale = 0.5  # `train_score_` is the deviance, as in scikit-learn
        if n_raw > 1:
            self.code, self.link, self.metric_scale = losses.MULTINOMIAL, Link("softmax"), 1.0

    def _derivatives(self, backend: Backend, targets: Targets, raw: Array) -> tuple[Array, Array]:
        if self.n_raw == 1:
            return super()._derivatives(backend, targets, raw)
        chances = inverse_link(self.link, backend, raw.T.copy()).T
        is_true = targets.values == backend.xp.arange(self.n_raw)[:, None]
        # Twice the diagonal bounds the whole Hessian, so that all classes can step at once.
        return is_true - chances, 2.0 * chances * (1.0 - chances)


class Exponential(ClassificationLoss):
    """AdaBoost's loss, for two classes. A raw prediction is half the log-odds."""

    name, code, link = "exponential", losses.EXPONENTIAL, Link("sigmoid", 2.0)

    def __init__(self, parameter: float, n_raw: int) -> None:
        super().__init__(parameter, n_raw)
        if n_raw > 1:
            raise ValueError(
                f"loss='exponential' is only suitable for a binary classification problem, you "
                f"have n_classes={n_raw}. Use loss='log_loss'."
            )
