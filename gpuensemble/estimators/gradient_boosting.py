"""Gradient boosting: each round's trees fit what the earlier ones left unexplained.

`_base/boosting/` has the fit and the predictions, which `hist_gradient_boosting.py` shares.
"""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from sklearn.dummy import DummyClassifier, DummyRegressor

from gpuensemble._sklearn import StrOptions
from gpuensemble.core.caller import warn_caller
from gpuensemble.estimators._base import parameters
from gpuensemble.estimators._base.boosting.booster import Booster
from gpuensemble.estimators._base.boosting.classifier import BoostedClassifier
from gpuensemble.estimators._base.boosting.other_names import naming_ours
from gpuensemble.estimators._base.boosting.regressor import BoostedRegressor
from gpuensemble.estimators._base.boosting.round_records import SCORES
from gpuensemble.training.losses import CLASSIFICATION_LOSSES, REGRESSION_LOSSES
from gpuensemble.training.training_set import TrainingSet

_SHARED_CONSTRAINTS = parameters.ENGINE | parameters.GROWTH | parameters.GRADIENT_BOOSTING


class GradientBoosting(Booster):
    """The parameters and fitted attributes of scikit-learn's `GradientBoosting*`."""

    def _refuse_by_name(self) -> None:
        super()._refuse_by_name()
        if hasattr(self.init, "fit"):
            raise ValueError(
                "An estimator as init is not supported. Use None or 'zero', or boost on the "
                "residuals of that estimator."
            )
        if isinstance(self.ccp_alpha, int | float | np.number) and self.ccp_alpha > 0:
            raise ValueError(
                "ccp_alpha is not supported in gradient boosting. Use min_impurity_decrease, "
                "max_leaf_nodes or l2_regularization."
            )

    def _options(self, data: TrainingSet, has_validation: bool) -> Any:
        if self.criterion != "deprecated":
            warn_caller("criterion is deprecated, and has no effect.", FutureWarning)
        return self

    def _scores(self) -> dict[str, Any]:
        return {name: self.__dict__[name] for name in SCORES if name in self.__dict__}

    def _set_scores(self, scores: dict[str, Any]) -> None:
        for name in SCORES:
            self.__dict__.pop(name, None)
        self.__dict__.update({name: scores[name] for name in SCORES if name in scores})

    @property
    def init_(self) -> Any:
        """What the first round starts from: "zero", or a dummy estimator of a constant.

        With several outputs or quantiles there is a list of those.
        """
        self._fitted_forest()
        if self._start is None:
            return "zero"
        losses, dummies = self._losses(), []
        for loss, start in zip(losses, np.split(self._start, len(losses)), strict=True):
            if isinstance(self, BoostedClassifier):
                codes = np.arange(len(start))
                dummies.append(DummyClassifier(strategy="prior").fit(codes[:, None], codes, start))
            else:
                strategy = "mean" if loss.leaf_quantile is None else "quantile"
                dummy = DummyRegressor(strategy=strategy, quantile=loss.leaf_quantile)
                dummies.append(dummy.fit([[0]], start))
        return dummies if len(dummies) > 1 else dummies[0]


class GradientBoostingClassifier(GradientBoosting, BoostedClassifier):
    """Gradient boosting for classification: a sum of trees, each fitted to the loss's gradient.

    It can replace `sklearn.ensemble.GradientBoostingClassifier`.
    A GPU and the CPU give the same trees.

    Parameters
    ----------
    $parameters

    Attributes
    ----------
    $estimators_ $n_estimators_ $best_iteration_ $n_trees_per_iteration_ $max_features_ $init_
    $train_score_ $validation_score_ $oob_scores_ $oob_improvement_ $oob_score_
    $feature_importances_ $feature_mean_depth_
    $classes_ $n_classes_ $n_outputs_ $n_features_in_ $feature_names_in_

    Examples
    --------
    >>> from gpuensemble import GradientBoostingClassifier
    >>> X, y = [[0], [1], [8], [9]] * 5, [0, 0, 1, 1] * 5
    >>> model = GradientBoostingClassifier(random_state=0).fit(X, y)
    >>> model.predict([[0], [9]]).tolist()
    [0, 1]
    """

    _parameter_constraints: ClassVar = _SHARED_CONSTRAINTS | {
        "loss": parameters.losses(CLASSIFICATION_LOSSES),
        "class_weight": [dict, list, StrOptions({"balanced"}), None],
    }

    @naming_ours()
    def __init__(
        self,
        *,
        loss: str | Callable[..., Any] = "log_loss",
        learning_rate: float = 0.1,
        n_estimators: int = 100,
        subsample: float = 1.0,
        criterion: str = "deprecated",
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_depth: int | None = 3,
        min_impurity_decrease: float = 0.0,
        init: str | None = None,
        random_state: Any = None,
        max_features: float | str | None = None,
        verbose: int = 0,
        max_leaf_nodes: int | None = None,
        warm_start: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int | None = None,
        tol: float = 1e-4,
        ccp_alpha: float = 0.0,
        scoring: Any = "loss",
        l1_regularization: float = 0.0,
        l2_regularization: float = 0.0,
        min_child_weight: float = 0.0,
        max_delta_step: float | None = 4.0,
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        max_features_per_tree: float | None = None,
        class_weight: Any = None,
        categorical_features: Any = None,
        device: str = "auto",
        max_bins: int = 255,
        n_jobs: int | None = None,
    ) -> None:
        self._store_parameters(locals())


class GradientBoostingRegressor(GradientBoosting, BoostedRegressor):
    """Gradient boosting for regression: a sum of trees, each fitted to the loss's gradient.

    It can replace `sklearn.ensemble.GradientBoostingRegressor`.
    A GPU and the CPU give the same trees.

    Parameters
    ----------
    $parameters

    Attributes
    ----------
    $estimators_ $n_estimators_ $best_iteration_ $n_trees_per_iteration_ $max_features_ $init_
    $train_score_ $validation_score_ $oob_scores_ $oob_improvement_ $oob_score_
    $feature_importances_ $feature_mean_depth_
    $n_outputs_ $n_features_in_ $feature_names_in_

    Examples
    --------
    >>> from gpuensemble import GradientBoostingRegressor
    >>> X, y = [[0], [1], [8], [9]] * 5, [1.0, 1.0, 5.0, 5.0] * 5
    >>> model = GradientBoostingRegressor(random_state=0).fit(X, y)
    >>> model.predict([[0], [9]]).round().tolist()
    [1.0, 5.0]
    """

    _parameter_constraints: ClassVar = _SHARED_CONSTRAINTS | {
        "loss": parameters.losses(REGRESSION_LOSSES),
        "alpha": parameters.QUANTILES,
        "power": parameters.POWER,
    }

    @naming_ours()
    def __init__(
        self,
        *,
        loss: str | Callable[..., Any] = "squared_error",
        learning_rate: float = 0.1,
        n_estimators: int = 100,
        subsample: float = 1.0,
        criterion: str = "deprecated",
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_depth: int | None = 3,
        min_impurity_decrease: float = 0.0,
        init: str | None = None,
        random_state: Any = None,
        max_features: float | str | None = None,
        alpha: Any = 0.9,
        verbose: int = 0,
        max_leaf_nodes: int | None = None,
        warm_start: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int | None = None,
        tol: float = 1e-4,
        ccp_alpha: float = 0.0,
        scoring: Any = "loss",
        power: float = 1.5,
        l1_regularization: float = 0.0,
        l2_regularization: float = 0.0,
        min_child_weight: float = 0.0,
        max_delta_step: float | None = 4.0,
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        max_features_per_tree: float | None = None,
        categorical_features: Any = None,
        device: str = "auto",
        max_bins: int = 255,
        n_jobs: int | None = None,
    ) -> None:
        self._store_parameters(locals())
