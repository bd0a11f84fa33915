"""A loss of the user's own, of which only the derivatives are known."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpuensemble.backends.protocol import Backend
from gpuensemble.core.arrays import as_float64, is_on_gpu, scalar
from gpuensemble.core.model import logit_link
from gpuensemble.data.targets import Targets
from gpuensemble.training.losses.base import Loss
from gpuensemble_kernels.common.boosting import losses
from gpuensemble_kernels.common.compile import Array


class Custom(Loss):
    """The loss whose gradients and Hessians `function(y, raw)` returns. It starts from zero."""

    name, code = "custom", losses.CUSTOM

    def __init__(self, function: Callable[[Array, Array], Any], n_classes: int | None) -> None:
        super().__init__(0.0, n_classes if n_classes and n_classes > 2 else 1)
        self.function = function
        if n_classes == 1:
            raise ValueError("y contains 1 class, while a minimum of 2 classes are required.")
        if n_classes:  # raw predictions are log-odds, whatever the function
            self.link, self.needs_bounded_steps = logit_link(n_classes), True

    def best_constant(self, targets: Targets, weights: Array | None) -> np.ndarray:
        return np.zeros(self.n_raw)

    def baseline(self, start: np.ndarray) -> np.ndarray:
        return start

    def baseline_beside(self, *_: Any) -> np.ndarray:
        return np.zeros(self.n_raw)

    def checked_derivatives(
        self, backend: Backend, y: Array, raw: Array, trains: Array, round_: int
    ) -> list[Array]:
        """The function's gradients and Hessians, in the shape of raw[raw prediction, row].

        Only those of the rows that `trains` marks need be numbers.
        """
        given, xp = raw[0].copy() if len(raw) == 1 else raw.T.copy(), backend.xp
        y = y.astype(np.float64 if y.dtype.kind == "f" else np.int64)
        prefix = f"In round {round_}, the loss function returned"
        try:
            result = self.function(y, given)
        except Exception as error:
            error.add_note(f"This happened in the loss function, in round {round_}.")
            raise
        if not (isinstance(result, tuple | list) and len(result) == 2):
            raise ValueError(f"{prefix} a {type(result).__name__}, not (gradients, hessians).")
        found = []
        for name, values in zip(("gradient", "Hessian"), result, strict=True):
            values = values if is_on_gpu(values) else np.asarray(values)
            if tuple(values.shape) != given.shape:
                raise ValueError(
                    f"{prefix} {name}s of shape {values.shape}, where raw has {given.shape}."
                )
            if not is_on_gpu(values) and values.dtype.kind not in "biuf":
                raise ValueError(f"{prefix} {name}s of type {values.dtype}, not real numbers.")
            values = as_float64(backend.asarray(values)).reshape(len(y), -1).T
            found.append(values := xp.where(trains, values, 0.0))
            if not scalar(xp.isfinite(values).all()):
                raise ValueError(f"{prefix} a {name} that is NaN or infinite.")
        if (lowest := scalar(found[1].min())) < 0:
            raise ValueError(f"{prefix} a negative Hessian, {lowest:g}.")
        return found
