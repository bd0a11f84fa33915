"""Scoring a fitted model on a view, with no need to bin its rows again."""

from functools import wraps
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from gpuensemble import _sklearn
from gpuensemble.backends.cpu.backend import CpuBackend
from gpuensemble.data.dataset import Dataset
from gpuensemble.estimators._base.members import in_all_classes, is_ours
from gpuensemble.estimators._base.scores import told_of


def _passes_X_to_model(scorer: Any) -> bool:
    if isinstance(scorer, _sklearn.MultimetricScorer | dict):
        return all(map(_passes_X_to_model, getattr(scorer, "_scorers", scorer).values()))
    is_built_in = type(scorer).__module__.startswith("sklearn.")
    return is_built_in and isinstance(scorer, _sklearn.BaseScorer | _sklearn.PassthroughScorer)


def scored_input(model: Any, scorer: Any, data: Dataset) -> tuple[Any, Any]:
    """X and y for the scorer. A user's callable gets them as the user gave them."""
    if not is_ours(model):
        return data.view.host_X, data.host_y
    if _passes_X_to_model(scorer):
        return data.host_view, data.host_y
    return data.view.X, data.y


class _InAllClasses:
    """A wrapper that gives a classifier's scores columns for the classes that it never saw."""

    def __init__(self, model: Any, classes: np.ndarray) -> None:
        self._fitted, self.classes_ = model, classes

    def __getattr__(self, name: str) -> Any:
        found, seen = getattr(self._fitted, name), self._fitted.classes_
        if name not in ("predict_proba", "decision_function"):
            return found
        return wraps(found)(lambda X: in_all_classes(found(X), name, seen, self.classes_))


def agreed_on_classes(model: Any, scorer: Any, data: Dataset) -> tuple[Any, Any]:
    """The model and the scorer for a fold whose two sides may have different classes."""
    if not (is_ours(model) and is_classifier(model) and _passes_X_to_model(scorer)):
        return model, scorer
    tested, *other_outputs = data.targets(CpuBackend(), classifies=True).classes or []
    if other_outputs or np.array_equal(tested, model.classes_):
        return model, scorer
    classes = np.union1d(tested, model.classes_)
    return _InAllClasses(model, classes), told_of(classes, scorer)
