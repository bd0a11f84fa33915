"""The losses of `GradientBoostingClassifier`. Two classes share one raw prediction."""

import math

import numpy as np

from gpuensemble.core.model import LOGIT, Link
from gpuensemble.data.targets import Targets
from gpuensemble.training.class_weights import class_shares
from gpuensemble.training.losses.base import Loss
from gpuensemble_kernels.common.arithmetic import log
from gpuensemble_kernels.common.boosting import losses
from gpuensemble_kernels.common.compile import Array

_RAREST_SHARE = float(np.finfo(float).eps)


class ClassificationLoss(Loss):
    """A loss that starts from the classes' shares of the weight."""

    needs_bounded_steps = True

    def best_constant(self, targets: Targets, weights: Array | None) -> np.ndarray:
        shares = class_shares(targets, weights)
        if (n_present := np.count_nonzero(shares)) < 2:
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

    def __init__(self, alpha: float, n_raw: int) -> None:
        super().__init__(alpha, n_raw)
        if n_raw > 1:
            self.code, self.link = losses.MULTINOMIAL, Link("softmax")


class Exponential(ClassificationLoss):
    """AdaBoost's loss, for two classes. A raw prediction is half the log-odds."""

    name, code, link = "exponential", losses.EXPONENTIAL, Link("sigmoid", 2.0)

    def __init__(self, alpha: float, n_raw: int) -> None:
        super().__init__(alpha, n_raw)
        if n_raw > 1:
            raise ValueError(
                f"loss='exponential' is only suitable for a binary classification problem, you "
                f"have n_classes={n_raw}. Use loss='log_loss'."
            )
