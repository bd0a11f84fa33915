"""Gradient boosting under the parameters and defaults of scikit-learn's histogram boosters.

`_base/boosting/` has the fit and the predictions, which `gradient_boosting.py` shares.
"""

from collections.abc import Callable
from numbers import Integral, Real
from types import SimpleNamespace
from typing import Any, ClassVar

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gpuensemble._sklearn import Interval, RealNotInt, StrOptions
from gpuensemble.core.arrays import scalar
from gpuensemble.core.table import Kind
from gpuensemble.estimators._base import parameters
from gpuensemble.estimators._base.boosting.booster import Booster
from gpuensemble.estimators._base.boosting.classifier import BoostedClassifier
from gpuensemble.estimators._base.boosting.other_names import naming_ours
from gpuensemble.estimators._base.boosting.regressor import BoostedRegressor
from gpuensemble.training.losses import REGRESSION_LOSSES
from gpuensemble.training.training_set import TrainingSet

_MOST_ROWS_UNSTOPPED = 10_000  # with early_stopping="auto"
#: The parameters that only `GradientBoosting*` has.
_FIXED = {
    "init": None,
    "subsample": 1.0,
    "min_samples_split": 2,
    "min_weight_fraction_leaf": 0.0,
    "min_impurity_decrease": 0.0,
    "min_child_weight": 0.0,
    "max_delta_step": 4.0,
    "ccp_alpha": 0.0,
}
_COUNT = Interval(Integral, 1, None, closed="left")
_SHARED_CONSTRAINTS = {
    name: allowed
    for name, allowed in (parameters.GROWTH | parameters.GRADIENT_BOOSTING).items()
    if name not in (*_FIXED, "n_estimators", "criterion")
} | parameters.ENGINE | {
    "learning_rate": [Interval(Real, 0, None, closed="neither")],
    "max_iter": [_COUNT],
    "min_samples_leaf": [_COUNT],
    "max_features": [Interval(RealNotInt, 0, 1, closed="right")],
    "early_stopping": [StrOptions({"auto"}), "boolean"],
    "validation_fraction": [Interval(RealNotInt, 0, 1, closed="neither"), _COUNT, None],
    "n_iter_no_change": [_COUNT],
}  # fmt: skip


class HistGradientBoosting(Booster):
    """The parameters and fitted attributes of scikit-learn's `HistGradientBoosting*`."""

    _quantile_parameter, _scores_training_rows = "quantile", True
    _round_scores: dict[str, Any]

    def _options(self, data: TrainingSet, has_validation: bool) -> Any:
        self.do_early_stopping_ = bool(self.early_stopping)
        if self.early_stopping == "auto":
            n_rows = data.n_rows if data.weights is None else scalar((data.weights > 0).sum())
            is_large = data.targets.collective.sum(n_rows) > _MOST_ROWS_UNSTOPPED
            has_score = not callable(self.loss) or self.scoring != "loss"
            self.do_early_stopping_ = has_score and (is_large or has_validation)
        patience = self.n_iter_no_change if self.do_early_stopping_ else None
        renamed = {"n_estimators": self.max_iter, "n_iter_no_change": patience}
        return SimpleNamespace(**_FIXED | self.get_params(deep=False) | renamed)

    def _scores(self) -> dict[str, Any]:
        return self._round_scores

    def _set_scores(self, scores: dict[str, Any]) -> None:
        kept = "train_scores", "validation_score_", "first_scores"
        self._round_scores = {name: scores[name] for name in kept if name in scores}

    def _curve(self, name: str, place: int) -> np.ndarray:
        check_is_fitted(self)
        scores = self._round_scores
        if name not in scores or not (self.do_early_stopping_ or "validation_score_" in scores):
            return np.empty(0)
        return np.r_[scores["first_scores"][place], scores[name]]

    @property
    def train_score_(self) -> np.ndarray:
        """The score on training rows, before the first round and after each."""
        return self._curve("train_scores", 0)

    @property
    def validation_score_(self) -> np.ndarray:
        """The score on held-out rows, before the first round and after each."""
        return self._curve("validation_score_", 1)

    @property
    def n_iter_(self) -> int:
        """The rounds that were trained, of which the model keeps `best_iteration_`."""
        check_is_fitted(self)
        return len(self._round_scores["train_scores"])

    @property
    def is_categorical_(self) -> np.ndarray | None:
        """Which columns are categories; None if none is."""
        mask = self._checked_model().bins.column_kinds == Kind.CATEGORY
        return mask if mask.any() else None


class HistGradientBoostingClassifier(HistGradientBoosting, BoostedClassifier):
    """Gradient boosting for classification, with leaf-wise trees and early stopping.

    It can replace `sklearn.ensemble.HistGradientBoostingClassifier`.
    A GPU and the CPU give the same trees.

    Parameters
    ----------
    $parameters

    Attributes
    ----------
    $n_iter_ $best_iteration_ $do_early_stopping_ $n_trees_per_iteration_ $train_score_
    $validation_score_ $is_categorical_ $feature_importances_ $feature_mean_depth_
    $classes_ $n_classes_ $n_outputs_ $n_features_in_ $feature_names_in_

    Examples
    --------
    >>> from gpuensemble import HistGradientBoostingClassifier
    >>> X, y = [[0], [1], [8], [9]] * 20, [0, 0, 1, 1] * 20
    >>> model = HistGradientBoostingClassifier(random_state=0).fit(X, y)
    >>> model.predict([[0], [9]]).round().tolist()
    [0, 1]
    """

    _flattens_stages = True
    _parameter_constraints: ClassVar = _SHARED_CONSTRAINTS | {
        "loss": parameters.losses({"log_loss"}),
        "class_weight": [dict, list, StrOptions({"balanced"}), None],
    }

    @naming_ours()
    def __init__(
        self,
        loss: str | Callable[..., Any] = "log_loss",
        *,
        learning_rate: float = 0.1,
        max_iter: int = 100,
        max_leaf_nodes: int | None = 31,
        max_depth: int | None = None,
        min_samples_leaf: int = 20,
        l2_regularization: float = 0.0,
        max_features: float = 1.0,
        max_bins: int = 255,
        categorical_features: Any = "from_dtype",
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        warm_start: bool = False,
        early_stopping: str | bool = "auto",
        scoring: Any = "loss",
        validation_fraction: float | None = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-7,
        verbose: int = 0,
        random_state: Any = None,
        class_weight: Any = None,
        l1_regularization: float = 0.0,
        max_features_per_tree: float | None = None,
        device: str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self._store_parameters(locals())


class HistGradientBoostingRegressor(HistGradientBoosting, BoostedRegressor):
    """Gradient boosting for regression, with leaf-wise trees and early stopping.

    It can replace `sklearn.ensemble.HistGradientBoostingRegressor`.
    A GPU and the CPU give the same trees.

    Parameters
    ----------
    $parameters

    Attributes
    ----------
    $n_iter_ $best_iteration_ $do_early_stopping_ $n_trees_per_iteration_ $train_score_
    $validation_score_ $is_categorical_ $feature_importances_ $feature_mean_depth_
    $n_outputs_ $n_features_in_ $feature_names_in_

    Examples
    --------
    >>> from gpuensemble import HistGradientBoostingRegressor
    >>> X, y = [[0], [1], [8], [9]] * 20, [1.0, 1.0, 5.0, 5.0] * 20
    >>> model = HistGradientBoostingRegressor(random_state=0).fit(X, y)
    >>> model.predict([[0], [9]]).round().tolist()
    [1.0, 5.0]
    """

    _parameter_constraints: ClassVar = _SHARED_CONSTRAINTS | {
        "loss": parameters.losses(REGRESSION_LOSSES.keys() - {"huber"}),
        "quantile": [*parameters.QUANTILES, None],
        "power": parameters.POWER,
    }

    @naming_ours()
    def __init__(
        self,
        loss: str | Callable[..., Any] = "squared_error",
        *,
        quantile: Any = None,
        learning_rate: float = 0.1,
        max_iter: int = 100,
        max_leaf_nodes: int | None = 31,
        max_depth: int | None = None,
        min_samples_leaf: int = 20,
        l2_regularization: float = 0.0,
        max_features: float = 1.0,
        max_bins: int = 255,
        categorical_features: Any = "from_dtype",
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        warm_start: bool = False,
        early_stopping: str | bool = "auto",
        scoring: Any = "loss",
        validation_fraction: float | None = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-7,
        verbose: int = 0,
        random_state: Any = None,
        power: float = 1.5,
        l1_regularization: float = 0.0,
        max_features_per_tree: float | None = None,
        device: str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self._store_parameters(locals())
