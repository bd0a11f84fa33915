"""Stacking and blending: an estimator learns how to combine the members' predictions."""

from numbers import Real
from typing import Any, ClassVar

import numpy as np
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.utils.metaestimators import available_if

from gpuensemble._sklearn import HasMethods, Interval, StrOptions
from gpuensemble.backends.calls import on_one_gpu
from gpuensemble.estimators import members, parameters
from gpuensemble.estimators.estimator import Classifier, Regressor, labels_at
from gpuensemble.estimators.stack import Stack, final_has
from gpuensemble_kernels.common.compile import Array

_SHARED_CONSTRAINTS = parameters.COMPOSITION | {
    "final_estimator": [HasMethods("fit"), None],
    "cv": ["cv_object", StrOptions({"prefit", "oob"})],
    "passthrough": ["boolean"],
    "holdout": [Interval(Real, 0.0, 1.0, closed="neither"), None],
    "random_state": ["random_state"],
}

#: The default final estimators, which model files and exports can hold.
LINEAR = LogisticRegression, RidgeCV


class StackingClassifier(Classifier, Stack):
    """A stack of any estimators. Ours share one binned table, and all their folds are lanes.

    It has the parameters and attributes of `sklearn.ensemble.StackingClassifier`, and these.

    Parameters
    ----------
    estimators : list of (name, estimator), or a list of such lists
        Several lists are layers, each trained on the outputs of the one before.
    cv : int, splitter, iterable, "prefit" or "oob", default=None
        Any splitter will do. A row that is never held out does not train the next layer, and one
        that is held out several times gets the mean. "oob" takes the out-of-bag predictions of
        forests and bagging, and fits each only once.
    holdout : float, default=None
        Blend, in place of `cv`: this share of the rows is kept from the members, to train what
        follows them. Members are not fitted again on all rows.
    random_state : int, RandomState or None, default=None
        Chooses the rows for `holdout`.
    device, max_bins, n_jobs
        For our members that leave theirs at the default. `n_jobs` is also joblib's, for others.
    """

    _parameter_constraints: ClassVar = _SHARED_CONSTRAINTS | {
        "stack_method": [StrOptions({"auto", "predict_proba", "decision_function", "predict"})]
    }

    def __init__(
        self,
        estimators: Any,
        final_estimator: Any = None,
        *,
        cv: Any = None,
        stack_method: str = "auto",
        n_jobs: int | None = None,
        passthrough: bool = False,
        verbose: int = 0,
        holdout: float | None = None,
        random_state: Any = None,
        device: str = "auto",
        max_bins: int = 255,
    ) -> None:
        self._store_parameters(locals())

    def _default_final(self) -> Any:
        return LogisticRegression()

    def _final_scores(self, method: str, X: Any) -> Array:
        scores, codes = self._final_answer(method, X), np.arange(len(self.classes_))
        own = np.asarray(getattr(self.final_estimator_, "classes_", codes))
        return members.in_all_classes(scores, method, own, codes)

    @available_if(final_has("predict"))
    @on_one_gpu
    def predict(self, X: Any) -> Any:
        """The final estimator's class."""
        places = self._final_answer("predict", X).astype(np.int64, copy=False)
        return labels_at(self.classes_, places)

    @available_if(final_has("predict_proba"))
    @on_one_gpu
    def predict_proba(self, X: Any) -> Any:
        """The final estimator's probabilities, in the order of `classes_`."""
        return self._final_scores("predict_proba", X)

    @available_if(final_has("decision_function"))
    @on_one_gpu
    def decision_function(self, X: Any) -> Any:
        """The final estimator's decision function."""
        return self._final_scores("decision_function", X)


class StackingRegressor(Regressor, Stack):
    """A stack of any regressors.

    It has the parameters and attributes of `sklearn.ensemble.StackingRegressor`, and those that
    `StackingClassifier` adds.
    """

    _parameter_constraints: ClassVar = _SHARED_CONSTRAINTS

    def __init__(
        self,
        estimators: Any,
        final_estimator: Any = None,
        *,
        cv: Any = None,
        n_jobs: int | None = None,
        passthrough: bool = False,
        verbose: int = 0,
        holdout: float | None = None,
        random_state: Any = None,
        device: str = "auto",
        max_bins: int = 255,
    ) -> None:
        self._store_parameters(locals())

    def _default_final(self) -> Any:
        return RidgeCV()

    @available_if(final_has("predict"))
    @on_one_gpu
    def predict(self, X: Any, **predict_params: Any) -> Any:
        """The final estimator's prediction. It is passed `predict_params`, such as `return_std`."""
        if not predict_params:
            return self._final_answer("predict", X)
        table = self._transformed(X).host_X
        return self.final_estimator_.predict(table, **predict_params)
