"""The losses of gradient boosting. To add one, see `Loss`."""

from typing import Any

from gpuensemble.training.losses.base import Loss
from gpuensemble.training.losses.classification import ClassificationLoss
from gpuensemble.training.losses.regression import RegressionLoss


def _by_name(base: Any) -> dict[str, Any]:
    """All losses that derive from `base`."""
    found = {kind.name: kind for kind in base.__subclasses__()}
    return found | {name: kind for sub in found.values() for name, kind in _by_name(sub).items()}


CLASSIFICATION_LOSSES, REGRESSION_LOSSES = _by_name(ClassificationLoss), _by_name(RegressionLoss)


def loss_named(name: str, alpha: float, n_classes: int) -> Loss:
    """The loss for an estimator's `loss` and `alpha`. A regressor has one class."""
    if name in REGRESSION_LOSSES:
        return REGRESSION_LOSSES[name](alpha)
    if name not in CLASSIFICATION_LOSSES:
        raise ValueError(f"loss={name!r} is no loss of gradient boosting.")
    return CLASSIFICATION_LOSSES[name](alpha, n_classes if n_classes > 2 else 1)
