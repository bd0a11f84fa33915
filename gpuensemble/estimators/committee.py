"""What the AdaBoost classifier and regressor share."""

from abc import abstractmethod
from collections.abc import Iterator
from functools import partial
from typing import Any, ClassVar

import narwhals as nw
import numpy as np
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from gpuensemble.backends.protocol import Backend
from gpuensemble.core.forest import joined
from gpuensemble.core.structure import impurity_importances
from gpuensemble.data.targets import Targets
from gpuensemble.estimators import parameters
from gpuensemble.estimators.base import TreeEstimator
from gpuensemble.estimators.ensemble import Ensemble
from gpuensemble.estimators.other_learners import OtherLearners, predictions_of
from gpuensemble.estimators.state import TreeModel
from gpuensemble.training.adaboost import AdaBoostLane, Committee, train_adaboost
from gpuensemble.training.lanes import rows_that_count
from gpuensemble.training.sampling import member_seeds
from gpuensemble.training.tree_learners import TreeLearner, tree_learners
from gpuensemble_kernels.common.compile import Array

_ENGINE_DEFAULTS = {"device": "auto", "max_bins": 255, "n_jobs": None, "categorical_features": None}


def _is_default(estimator: TreeEstimator, name: str) -> bool:
    own, default = getattr(estimator, name), _ENGINE_DEFAULTS[name]
    return own is None if default is None else own == default


class AdaBoost(Ensemble):
    _tree_class: ClassVar[type[TreeEstimator]]
    _foreign_trees: ClassVar[tuple[type, ...]]
    _default_depth: ClassVar[int]

    # A fitted estimator has `_model` if its members are trees on the engine, and else `_members`.
    _members: list[Any]
    _seed: int

    @abstractmethod
    def _loss_code(self) -> int: ...

    @abstractmethod
    def _answer_chance_start(self, X: Any) -> None:
        """Called once fitted, if the first learner was no better than chance."""

    def _engine_option(self, name: str) -> Any:
        """One left at its default is taken from `estimator`, if that is one of ours."""
        defers = _is_default(self, name) and isinstance(self.estimator, TreeEstimator)
        return getattr(self.estimator if defers else self, name)

    def _as_own_tree(self) -> TreeEstimator | None:
        """The learner, if the engine can grow it."""
        if self.estimator is None:
            tree = self._tree_class(max_depth=self._default_depth)
        elif type(self.estimator) is self._tree_class:
            tree = clone(self.estimator)
        elif (
            type(self.estimator) in self._foreign_trees
            and self.estimator.criterion != "absolute_error"
        ):
            tree = self._tree_class(**self.estimator.get_params())
        else:
            return None
        tree._refuse_by_name()
        tree._validate_params()
        return tree.set_params(**{name: self._engine_option(name) for name in _ENGINE_DEFAULTS})

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> None:
        for name in ("_model", "_members"):
            self.__dict__.pop(name, None)
        self._seed, tree = parameters.seed_of(self.random_state), self._as_own_tree()
        if tree is None:
            committee = self._fit_others(X, y, sample_weight)
        else:
            committee = self._fit_trees(tree, X, y, sample_weight)
        n_unused = self.n_estimators - len(committee.votes)
        self.estimator_weights_ = np.r_[committee.votes, np.zeros(n_unused)]
        self.estimator_errors_ = np.r_[committee.errors, np.ones(n_unused)]
        if committee.starts_at_chance:
            self._answer_chance_start(X)

    def _train(
        self,
        backend: Backend,
        targets: Targets,
        weights: Array | None,
        learner: Any,
        learners_for: Any,
    ) -> Committee:
        lane = AdaBoostLane(
            learner, int(self.n_estimators), float(self.learning_rate), self._seed, weights
        )
        method = self._loss_code(), self.sampling == "resample", learners_for
        with self._progress_bar(self.n_estimators, "round") as bar:
            return train_adaboost(backend, targets, [lane], *method, bar.update)[0]

    def _fit_trees(self, tree: TreeEstimator, X: Any, y: Any, sample_weight: Any) -> Committee:
        backend, features, table, targets, weights = self._training_set(X, y, sample_weight, None)
        rules = parameters.tree_rules(
            tree, tree.criterion, tree.splitter, features, table.bins, targets
        )
        learner = TreeLearner(rules, tree.__dict__.get("class_weight"))
        committee = self._train(
            backend, targets, weights, learner, partial(tree_learners, backend, table, targets)
        )
        forest = joined(committee.pieces, len(committee.votes))
        self.estimator_, self._model = tree, TreeModel(table.bins, forest, rules.max_features, [])
        return committee

    def _fit_others(self, X: Any, y: Any, sample_weight: Any) -> Committee:
        name = type(self.estimator).__name__
        if self.sampling == "reweight" and not has_fit_parameter(self.estimator, "sample_weight"):
            raise ValueError(f"{name} doesn't support sample_weight. Pass sampling='resample'.")
        is_unfit = is_regressor if is_classifier(self) else is_classifier
        if hasattr(self.estimator, "__sklearn_tags__") and is_unfit(self.estimator):
            raise ValueError(f"{name} cannot be the estimator of {type(self).__name__}.")
        learner = self._with_engine_options()
        backend, X = self._training_backend(), self._as_given(X, reset=True)
        targets, weights = self._targets_and_weights(backend, y, sample_weight, X.shape[0])
        rows_that_count(weights)  # raises if there are none
        committee = self._train(
            backend, targets, weights, learner, partial(OtherLearners, backend, X, targets)
        )
        self.estimator_ = learner
        self._members = [member for piece in committee.pieces for member in piece]
        return committee

    def _with_engine_options(self) -> Any:
        """A learner of ours takes those that it leaves at their defaults. No other bins X."""
        learner = clone(self.estimator)
        for name in _ENGINE_DEFAULTS:
            if isinstance(learner, TreeEstimator):
                if _is_default(learner, name):
                    learner.set_params(**{name: getattr(self, name)})
            elif name in ("max_bins", "categorical_features") and not _is_default(self, name):
                raise ValueError(f"{name} cannot apply to {learner!r}, which reads X itself.")
        return learner

    def _as_given(self, X: Any, reset: bool = False) -> Any:
        """X with its shape checked, for members that read it themselves."""
        return nw.to_native(self._check_columns(X, reset), pass_through=True)

    def _has_trees(self) -> bool:
        check_is_fitted(self)
        return "_model" in self.__dict__

    def _votes(self) -> np.ndarray:
        n_members = len(self)  # raises if not fitted
        return self.estimator_weights_[:n_members]

    def _member_predictions(self, backend: Backend, X: Any) -> Iterator[Array]:
        if self._has_trees():
            yield from super()._member_predictions(backend, X)
            return
        X, classes = self._as_given(X), [self.classes_] if is_classifier(self) else None
        for member in self._members:
            yield predictions_of(backend, member, X, classes)[None, None]

    @abstractmethod
    def staged_predict(self, X: Any) -> Iterator[Any]: ...

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """`score` after each round."""
        return (self._score_of(predicted, y, sample_weight) for predicted in self.staged_predict(X))

    @property
    def estimators_(self) -> tuple[Any, ...]:
        """The fitted learners. Trees share the ensemble's memory."""
        if not self._has_trees():
            return tuple(self._members)
        forest, key = self._model.forest, ("members", self.device, self.n_jobs)
        if key not in forest.derived:
            options = {name: self._engine_option(name) for name in ("device", "n_jobs")}
            blank = clone(self.estimator_).set_params(**options)
            seeds = member_seeds(self._seed, 0, len(forest))
            forest.derived[key] = tuple(
                self._member(blank._twin(), tree, seed)
                for tree, seed in zip(forest, seeds.tolist(), strict=True)
            )
        return forest.derived[key]

    @property
    def feature_importances_(self) -> np.ndarray:
        """The members' importances, averaged by their votes."""
        if self._has_trees():
            return impurity_importances(self._model.forest, self.n_features_in_, self._votes())
        return np.average([own.feature_importances_ for own in self._members], 0, self._votes())

    @property
    def feature_mean_depth_(self) -> np.ndarray:
        """The depth of each feature's shallowest split, averaged over members."""
        if self._has_trees():
            return super().feature_mean_depth_
        return np.mean([own.feature_mean_depth_ for own in self._members], axis=0)

    def __len__(self) -> int:
        return len(self._model.forest if self._has_trees() else self._members)

    def __sklearn_is_fitted__(self) -> bool:
        return "estimator_weights_" in self.__dict__

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        has_tags = hasattr(self.estimator, "__sklearn_tags__")
        if has_tags and type(self.estimator) not in self._foreign_trees:
            theirs = get_tags(self.estimator).input_tags
            tags.input_tags.allow_nan, tags.input_tags.sparse = theirs.allow_nan, theirs.sparse
        return tags
