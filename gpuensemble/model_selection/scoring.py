"""Scoring a fitted model on a view, with no need to bin its rows again."""

from typing import Any

from sklearn.metrics._scorer import _BaseScorer, _MultimetricScorer, _PassthroughScorer

from gpuensemble.data.dataset import Dataset
from gpuensemble.estimators.members import is_ours


def _only_hands_on_X(scorer: Any) -> bool:
    if isinstance(scorer, _MultimetricScorer | dict):
        return all(map(_only_hands_on_X, getattr(scorer, "_scorers", scorer).values()))
    is_built_in = type(scorer).__module__.startswith("sklearn.")
    return is_built_in and isinstance(scorer, _BaseScorer | _PassthroughScorer)


def scored_input(model: Any, scorer: Any, data: Dataset) -> tuple[Any, Any]:
    """X and y for the scorer. A user's own callable gets them as the user gave them."""
    if not is_ours(model):
        return data.view.host_X, data.host_y
    if _only_hands_on_X(scorer):
        return data.host_view, data.host_y
    return data.view.X, data.y
