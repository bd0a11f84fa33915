"""Hold-out, k-fold and bootstrap evaluation, searches of batched fits, and ensemble selection."""

from gpuensemble.model_selection.bootstrap import Bootstrap, bootstrap_score
from gpuensemble.model_selection.holdout import holdout_split
from gpuensemble.model_selection.search import GridSearchCV, RandomizedSearchCV
from gpuensemble.model_selection.selection import select_ensemble
from gpuensemble.model_selection.validation import (
    cross_val_predict,
    cross_val_score,
    cross_validate,
)

__all__ = [
    "Bootstrap",
    "GridSearchCV",
    "RandomizedSearchCV",
    "bootstrap_score",
    "cross_val_predict",
    "cross_val_score",
    "cross_validate",
    "holdout_split",
    "select_ensemble",
]
