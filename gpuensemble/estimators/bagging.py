"""Bagging and pasting: copies of one estimator, each on a draw of the rows and the features."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from sklearn import tree
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if

from gpuensemble.backends.calls import on_one_gpu
from gpuensemble.core.arrays import as_float64, to_device_of, to_host
from gpuensemble.data.views import View
from gpuensemble.estimators import members, parameters
from gpuensemble.estimators.bagged_copies import Bagging
from gpuensemble.estimators.decision_tree import DecisionTreeClassifier, DecisionTreeRegressor
from gpuensemble.estimators.out_of_bag import BaggedClassifier, BaggedRegressor
from gpuensemble_kernels.common.compile import Array

_SHARED_CONSTRAINTS = parameters.ENGINE | parameters.ENSEMBLE | parameters.BAGGING


class BaggingClassifier(Bagging, BaggedClassifier):
    """Bagging, pasting, random subspaces and random patches of any classifier.

    It has the parameters and attributes of `sklearn.ensemble.BaggingClassifier`, those that
    `DecisionTreeClassifier` adds, and these. A decision tree as `estimator`, ours or
    scikit-learn's, is grown on binned features. Our other estimators share the binned table, and
    any other is fitted through joblib.

    Parameters
    ----------
    voting : {"soft", "hard"}, default="soft"
        "soft" averages the members' probabilities. "hard" gives each member one vote, as do
        members that have no probabilities; `predict_proba` is then shares of the votes.
    oob_score : bool or callable, default=False
        Also for pasting, if `max_samples` leaves rows out, and with `warm_start`.
    """

    _tree_class = DecisionTreeClassifier
    _foreign_trees = tree.DecisionTreeClassifier, tree.ExtraTreeClassifier
    _parameter_constraints: ClassVar = _SHARED_CONSTRAINTS | {"voting": parameters.VOTING["voting"]}

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 10,
        *,
        max_samples: float | None = None,
        max_features: float = 1.0,
        bootstrap: bool = True,
        bootstrap_features: bool = False,
        oob_score: bool | Callable[..., float] = False,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        voting: str = "soft",
        categorical_features: Any = None,
        device: str = "auto",
        max_bins: int = 255,
    ) -> None:
        self._store_parameters(locals())

    def _prediction_of(self, member: Any, view: View) -> Array:
        return members.answer(member, "predict", view).reshape(-1, 1)

    def _scores_of(self, member: Any, method: str, view: View) -> Array:
        scores, codes = members.answer(member, method, view), np.arange(self.n_classes_)
        return members.in_all_classes(scores, method, getattr(member, "classes_", codes), codes)

    def _channels_of(self, member: Any, view: View) -> Array:
        if self._votes_hard() or not hasattr(member, "predict_proba"):
            return members.one_hot(self._prediction_of(member, view)[:, 0], self.n_classes_)
        return as_float64(self._scores_of(member, "predict_proba", view))

    @available_if(lambda self: hasattr(self.estimator, "decision_function"))
    @on_one_gpu
    def decision_function(self, X: Any) -> Any:
        """The mean of the members' decision functions."""
        return to_device_of(X, self._mean_of(X, self._decisions_of))

    def _decisions_of(self, member: Any, view: View) -> Array:
        """Others' decisions may be float32, so they are added on the host, with subnormals."""
        scores = self._scores_of(member, "decision_function", view)
        return scores if members.is_ours(self.estimator) else to_host(scores)


class BaggingRegressor(Bagging, BaggedRegressor):
    """Bagging, pasting, random subspaces and random patches of any regressor, by averaging.

    It has the parameters and attributes of `sklearn.ensemble.BaggingRegressor`, and those that
    `BaggingClassifier` adds, except `voting`.
    """

    _tree_class = DecisionTreeRegressor
    _foreign_trees = tree.DecisionTreeRegressor, tree.ExtraTreeRegressor
    _parameter_constraints: ClassVar = _SHARED_CONSTRAINTS

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 10,
        *,
        max_samples: float | None = None,
        max_features: float = 1.0,
        bootstrap: bool = True,
        bootstrap_features: bool = False,
        oob_score: bool | Callable[..., float] = False,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        categorical_features: Any = None,
        device: str = "auto",
        max_bins: int = 255,
    ) -> None:
        self._store_parameters(locals())

    def _prediction_of(self, member: Any, view: View) -> Array:
        return members.answer(member, "predict", view).reshape(view.n_rows, -1)

    def _channels_of(self, member: Any, view: View) -> Array:
        return as_float64(self._prediction_of(member, view))

    def __sklearn_tags__(self) -> Any:
        tags, member = super().__sklearn_tags__(), self.estimator
        is_single = members.has_tags(member) and not get_tags(member).target_tags.multi_output
        tags.target_tags.multi_output = not is_single
        return tags
