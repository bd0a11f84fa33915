"""Gradient boosting: each round's trees fit what the earlier ones left unexplained."""

from collections.abc import Iterator
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from sklearn.dummy import DummyClassifier, DummyRegressor

from gpuensemble._sklearn import Interval, StrOptions
from gpuensemble.backends.calls import on_one_gpu, stages_on_one_gpu
from gpuensemble.backends.protocol import Backend
from gpuensemble.data.targets import Targets
from gpuensemble.estimators import parameters
from gpuensemble.estimators.base import TreeClassifier, TreeRegressor
from gpuensemble.estimators.boosted_trees import BoostedTrees
from gpuensemble.training.class_weights import with_class_weights
from gpuensemble.training.losses import CLASSIFICATION_LOSSES, REGRESSION_LOSSES, loss_named
from gpuensemble.training.prediction import class_scores
from gpuensemble_kernels.common.compile import Array

_SHARED_CONSTRAINTS = parameters.ENGINE | parameters.GROWTH | parameters.GRADIENT_BOOSTING


class GradientBoostingClassifier(BoostedTrees, TreeClassifier):
    """Gradient boosting on binned features, trained on a GPU or the CPU with the same result.

    It has the parameters and attributes of `sklearn.ensemble.GradientBoostingClassifier`, except
    `ccp_alpha` and an estimator as `init`. It has those that `DecisionTreeClassifier` adds, and
    these.

    Parameters
    ----------
    tol : float, default=1e-4
        The least gain that early stopping counts, as a share of the held-out loss of the best
        constant prediction. For a `scoring` with no unit, such as R² or accuracy, it is the gain
        itself, and for a callable it is a share of the score.
    scoring : str, callable or None, default="loss"
        What early stopping watches: the loss, a scikit-learn scorer, or with None, `score`.
    l2_regularization : float, default=0.0
        Added to a leaf's sum of Hessians, in the gain, and in its value unless that is a quantile.
    min_child_weight : float, default=0.0
        The least sum of Hessians in a leaf.
    max_delta_step : float or None, default=4.0
        For log, exponential and Poisson loss, the largest value of a leaf before the learning
        rate. None or 0 sets no bound.
    monotonic_cst : array-like or dict of -1, 0 and 1, default=None
        For each feature, or by column name: whether predictions must fall or rise with it.
    class_weight : dict or "balanced", default=None
        Multiplies `sample_weight`.

    Attributes
    ----------
    best_iteration_ : int
        The number of rounds in the model, like `n_estimators_`. With `n_iter_no_change` the last of
        them is the one that scored best. Without, all rounds are kept.
    validation_score_ : ndarray of shape (rounds trained,)
        The score, or the negative loss, on held-out rows after each round, if there were any. Like
        `train_score_` and `oob_scores_`, it includes the rounds after the best one.
    """

    _parameter_constraints: ClassVar = _SHARED_CONSTRAINTS | {
        "loss": [StrOptions(set(CLASSIFICATION_LOSSES))],
        "class_weight": [dict, StrOptions({"balanced"}), None],
    }

    def __init__(
        self,
        *,
        loss: str = "log_loss",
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
        l2_regularization: float = 0.0,
        min_child_weight: float = 0.0,
        max_delta_step: float | None = 4.0,
        monotonic_cst: Any = None,
        class_weight: Any = None,
        categorical_features: Any = None,
        device: str = "auto",
        max_bins: int = 255,
        n_jobs: int | None = None,
    ) -> None:
        self._store_parameters(locals())

    def _weigh_classes(self, targets: Targets, weights: Array | None) -> Array | None:
        if self.class_weight is None:
            return weights
        return with_class_weights(targets, weights, self.class_weight, balance_weights=False)

    def _class_scores(self, backend: Backend, raw: Array) -> Array:
        return class_scores(self._model.link, backend, raw)

    @on_one_gpu
    def decision_function(self, X: Any) -> Any:
        """The raw predictions: of shape (n_samples,) for two classes, else one for each class."""
        raw = self._from_raw(X, lambda backend, raw: raw)
        return raw[:, 0] if raw.shape[1] == 1 else raw

    @on_one_gpu
    def predict(self, X: Any) -> Any:
        """The class with the highest raw prediction; a tie goes to the first in `classes_`."""
        return self._winners(self._from_raw(X, self._class_scores))

    @stages_on_one_gpu
    def staged_decision_function(self, X: Any) -> Iterator[Any]:
        """The raw predictions after each round, of shape (n_samples, n_trees_per_iteration_)."""
        return self._from_each_stage(X, lambda backend, raw: raw)

    @stages_on_one_gpu
    def staged_predict_proba(self, X: Any) -> Iterator[Any]:
        """`predict_proba` after each round."""
        return self._from_each_stage(X, self._linked)

    @stages_on_one_gpu
    def staged_predict(self, X: Any) -> Iterator[Any]:
        """`predict` after each round."""
        return map(self._winners, self._from_each_stage(X, self._class_scores))

    @on_one_gpu
    def apply(self, X: Any) -> Any:
        """Each row's node in each tree: (n_samples, n_estimators_, n_trees_per_iteration_)."""
        return self._leaves_by_round(X)

    @property
    def init_(self) -> Any:
        """What the first round starts from: "zero", or a classifier of the classes' shares."""
        self._fitted_forest()
        if self._start is None:
            return "zero"
        codes = np.arange(self.n_classes_)
        return DummyClassifier(strategy="prior").fit(codes[:, None], codes, self._start)


class GradientBoostingRegressor(BoostedTrees, TreeRegressor):
    """Gradient boosting for regression, trained on a GPU or the CPU with the same result.

    It has the parameters and attributes of `sklearn.ensemble.GradientBoostingRegressor`, except
    `ccp_alpha` and an estimator as `init`. It also has loss="poisson", and what
    `GradientBoostingClassifier` adds, except `class_weight`.
    """

    _parameter_constraints: ClassVar = _SHARED_CONSTRAINTS | {
        "loss": [StrOptions(set(REGRESSION_LOSSES))],
        "alpha": [Interval(Real, 0.0, 1.0, closed="neither")],
    }

    def __init__(
        self,
        *,
        loss: str = "squared_error",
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
        alpha: float = 0.9,
        verbose: int = 0,
        max_leaf_nodes: int | None = None,
        warm_start: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int | None = None,
        tol: float = 1e-4,
        ccp_alpha: float = 0.0,
        scoring: Any = "loss",
        l2_regularization: float = 0.0,
        min_child_weight: float = 0.0,
        max_delta_step: float | None = 4.0,
        monotonic_cst: Any = None,
        categorical_features: Any = None,
        device: str = "auto",
        max_bins: int = 255,
        n_jobs: int | None = None,
    ) -> None:
        self._store_parameters(locals())

    @stages_on_one_gpu
    def staged_predict(self, X: Any) -> Iterator[Any]:
        """`predict` after each round."""
        return (means[:, 0] for means in self._from_each_stage(X, self._linked))

    @on_one_gpu
    def apply(self, X: Any) -> Any:
        """The node in which each row ends in each tree, of shape (n_samples, n_estimators_)."""
        return self._leaves_by_round(X)[:, :, 0]

    @property
    def init_(self) -> Any:
        """What the first round starts from: "zero", or a regressor of the mean or a quantile."""
        self._fitted_forest()
        if self._start is None:
            return "zero"
        quantile = loss_named(self._loss_name, self.alpha, 1).leaf_quantile
        strategy = "mean" if quantile is None else "quantile"
        return DummyRegressor(strategy=strategy, quantile=quantile).fit([[0]], self._start)
