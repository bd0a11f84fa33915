"""The losses of gradient boosting. To add one, see `Loss`."""

from gpuensemble.training.losses.base import Loss
from gpuensemble.training.losses.classification import ClassificationLoss
from gpuensemble.training.losses.regression import RegressionLoss

CLASSIFICATION_LOSSES = {kind.name: kind for kind in ClassificationLoss.__subclasses__()}
REGRESSION_LOSSES = {kind.name: kind for kind in RegressionLoss.__subclasses__()}


def loss_named(name: str, alpha: float, n_classes: int) -> Loss:
    """The loss for an estimator's `loss` and `alpha`. A regressor has one class."""
    if name in REGRESSION_LOSSES:
        return REGRESSION_LOSSES[name](alpha)
    if name not in CLASSIFICATION_LOSSES:
        raise ValueError(f"loss={name!r} is no loss of gradient boosting.")
    return CLASSIFICATION_LOSSES[name](alpha, n_classes if n_classes > 2 else 1)
