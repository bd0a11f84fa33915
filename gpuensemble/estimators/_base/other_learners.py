"""Any scikit-learn-compatible estimator as AdaBoost's learner, in a plain loop."""

from typing import Any

import numpy as np
from sklearn.base import clone

from gpuensemble.backends.protocol import Backend
from gpuensemble.core.arrays import to_device_of, to_host
from gpuensemble.data.targets import Targets, as_columns, read_targets
from gpuensemble.data.views import rows_of
from gpuensemble.estimators._base.boosting.held_out import as_given
from gpuensemble.estimators._base.members import rekey_class_weights, seeded
from gpuensemble.training.adaboost.train import Sample
from gpuensemble_kernels.common.compile import Array


def predictions_of(
    backend: Backend, member: Any, X: Any, classes: list[np.ndarray] | None
) -> Array:
    """A member's predictions as float64 [row], with a class as its index."""
    predicted = as_columns(member.predict(X), X.shape[0])
    try:
        read = read_targets(backend, predicted, classes)
    except ValueError as error:
        raise ValueError(
            f"{type(member).__name__} made predictions that cannot be used: {error}"
        ) from None
    return read.values[0].astype(np.float64)


class OtherLearners:
    """AdaBoost's learners when they are not trees: each round fits a clone for each lane."""

    window, only_launches = 1, False

    def __init__(self, backend: Backend, X: Any, targets: Targets, sample: Sample) -> None:
        self._backend, self._X, self._classes, self._sample = backend, X, targets.classes, sample
        self._y = as_given(targets, np.arange(X.shape[0]))
        self.resolutions = [0.0] * len(sample.states)
        self._members: list[Any] = []

    def _fitted(self, lane: int) -> Any:
        state = self._sample.states[lane]
        member = seeded(clone(state.lane.learner), int(state.seeds(1)[0]))
        if self._sample.resampled:
            rows = np.repeat(np.arange(len(self._y)), to_host(self._sample.amounts[lane]))
            for classes in self._classes or ():  # the draw may lack one
                rekey_class_weights(member, classes, learned=classes.tolist())
            member.fit(rows_of(self._X, rows), self._y[rows])
        else:
            copies = 1 if state.copies is None else state.copies
            weights = to_device_of(self._X, self._sample.weights[lane] * copies)
            member.fit(self._X, self._y, sample_weight=weights)
        return member

    def fit(self, round_: int) -> None:
        predictions = self._sample.predictions
        self._members = list(map(self._fitted, range(len(predictions))))
        for lane, member in enumerate(self._members):
            predictions[lane] = predictions_of(self._backend, member, self._X, self._classes)

    def finished_learners(self, n_rounds: int, n_kept: list[int]) -> list[list[Any]]:
        return [[member][:n] for member, n in zip(self._members, n_kept, strict=True)]
