"""What estimators with many members share."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from gpuensemble.core.forest import Forest
from gpuensemble.core.model import FittedTrees
from gpuensemble.data.dataset import Dataset
from gpuensemble.estimators.base import TreeEstimator
from gpuensemble.training.training_set import TrainingSet

_MEMBER_ATTRIBUTES = (
    *("n_features_in_", "feature_names_in_", "_column_labels", "_has_zone"),
    *("n_outputs_", "classes_", "n_classes_"),
)


class Ensemble(TreeEstimator):
    def _earlier_model(self) -> FittedTrees | None:
        """What `warm_start` adds to."""
        if not (self.warm_start and self.__sklearn_is_fitted__()):
            return None
        if self.n_estimators < len(self):
            raise ValueError(
                f"n_estimators={self.n_estimators} must be larger or equal to "
                f"len(estimators_)={len(self)} when warm_start=True."
            )
        return self.__dict__.get("_model")

    def _continued_set(self, given: Dataset, earlier: FittedTrees | None) -> TrainingSet:
        """The input, in bins that extend the earlier model's if there is one."""
        if earlier is None:
            return self._training_set(given)
        outputs = self._outputs()
        data = self._training_set(given, earlier.bins)
        self._check_outputs_are(outputs)
        return data

    def _check_outputs_are(self, earlier: list[Any]) -> None:
        if self._outputs() != earlier:
            raise ValueError(
                "With warm_start=True, y must keep the first fit's outputs and classes."
            )

    def _outputs(self) -> list[Any]:
        classes = self.__dict__.get("classes_", [])
        return [self.n_outputs_, *(np.asarray(labels).tolist() for labels in classes)]

    def _progress_bar(self, total: int, unit: str) -> tqdm:
        return tqdm(total=total, desc=type(self).__name__, unit=unit, disable=not self.verbose)

    def _member(self, blank: TreeEstimator, tree: Forest, seed: int) -> TreeEstimator:
        """Make an unfitted tree into one that shares this estimator's memory."""
        blank.__dict__.update({n: v for n, v in self.__dict__.items() if n in _MEMBER_ATTRIBUTES})
        blank.random_state = seed
        blank._model = FittedTrees(tree, self._model.bins, self._model.max_features)
        return blank

    def __len__(self) -> int:
        return len(self._fitted_forest())

    def __bool__(self) -> bool:
        return True  # or `__len__` would decide, and raise before a fit

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.estimators_)
