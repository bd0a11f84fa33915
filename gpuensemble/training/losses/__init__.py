"""The losses of gradient boosting. To add one, see `Loss`."""

from typing import Any

from gpuensemble.training.losses.base import Loss
from gpuensemble.training.losses.classification import ClassificationLoss
from gpuensemble.training.losses.custom import Custom
from gpuensemble.training.losses.regression import RegressionLoss

__all__ = ["CLASSIFICATION_LOSSES", "REGRESSION_LOSSES", "Custom", "Loss", "loss_named"]


def _by_name(base: Any) -> dict[str, Any]:
    """All losses that derive from `base`."""
    found = {kind.name: kind for kind in base.__subclasses__()}
    return found | {name: kind for sub in found.values() for name, kind in _by_name(sub).items()}


CLASSIFICATION_LOSSES, REGRESSION_LOSSES = _by_name(ClassificationLoss), _by_name(RegressionLoss)


def loss_named(name: str, parameter: float, n_classes: int) -> Loss:
    """The loss for an estimator's `loss`, and its `alpha` or `power`. A regressor has one class."""
    if name in REGRESSION_LOSSES:
        return REGRESSION_LOSSES[name](parameter)
    if name not in CLASSIFICATION_LOSSES:
        raise ValueError(f"loss={name!r} is no loss of gradient boosting.")
    return CLASSIFICATION_LOSSES[name](parameter, n_classes if n_classes > 2 else 1)
