"""What the AdaBoost classifier and regressor share."""

from abc import abstractmethod
from collections.abc import Iterator
from functools import partial
from typing import Any

import narwhals as nw
import numpy as np
from sklearn.base import clone, is_classifier

from gpuensemble.backends.protocol import Backend
from gpuensemble.core.model import FittedTrees
from gpuensemble.core.structure import impurity_importances
from gpuensemble.data.dataset import Dataset
from gpuensemble.data.targets import rows_that_count
from gpuensemble.data.views import View
from gpuensemble.estimators import parameters
from gpuensemble.estimators.fitted_attributes import checked_votes
from gpuensemble.estimators.members import takes_weights
from gpuensemble.estimators.other_learners import OtherLearners, predictions_of
from gpuensemble.estimators.uniform import UniformEnsemble
from gpuensemble.training.adaboost.train import AdaBoostLane, AdaBoostState, train_adaboost
from gpuensemble.training.adaboost.tree_learners import TreeLearner
from gpuensemble.training.sampling import member_seeds
from gpuensemble.training.scheduler.jobs import LaneJob
from gpuensemble.training.scheduler.plans import Plan, result_of
from gpuensemble_kernels.common.compile import Array


class AdaBoost(UniformEnsemble):
    _seed: int

    @abstractmethod
    def _loss_code(self) -> int: ...

    @abstractmethod
    def _answer_chance_start(self, X: Any) -> None:
        """Called once fitted, if the first learner was no better than chance."""

    def _joins_batches(self) -> bool:
        return self._has_tree_members()

    def _fit(self, given: Dataset) -> Plan[None]:
        for name in ("_model", "_members"):
            self.__dict__.pop(name, None)
        self._seed = parameters.seed_of(self.random_state)
        if self._has_tree_members():
            state = yield from self._fit_trees(given)
        else:
            state = self._fit_others(given)
        n_unused = self.n_estimators - len(state.votes)
        self.estimator_weights_ = np.r_[state.votes, np.zeros(n_unused)]
        self.estimator_errors_ = np.r_[state.errors, np.ones(n_unused)]
        if state.starts_at_chance:
            self._answer_chance_start(given.view)

    def _lane(self, learner: Any, weights: Array | None) -> AdaBoostLane:
        n_rounds, rate = int(self.n_estimators), float(self.learning_rate)
        loss, resamples = self._loss_code(), self.sampling == "resample"
        return AdaBoostLane(learner, n_rounds, rate, self._seed, weights, loss, resamples)

    def _fit_trees(self, given: Dataset) -> Plan[AdaBoostState]:
        tree = self._as_own_tree()
        data = self._training_set(given).with_statistics()
        params = parameters.tree_params(tree, tree.criterion, tree.splitter, data)
        lane = self._lane(TreeLearner(params, tree.__dict__.get("class_weight")), data.weights)
        prefix_key = self._prefix_key(given, self._seed)
        job = LaneJob(data, lane, prefix_key)
        with self._progress_bar(self.n_estimators, "round") as bar:
            forest, state = yield from result_of(job, bar.update)
        self.estimator_ = tree
        self._model = FittedTrees(
            data.in_model_columns(forest), data.model_bins, params.max_features
        )
        return state

    def _fit_others(self, given: Dataset) -> AdaBoostState:
        if self.sampling == "reweight" and not takes_weights(self.estimator):
            name = type(self.estimator).__name__
            raise ValueError(f"{name} doesn't support sample_weight. Pass sampling='resample'.")
        learner = self._as_other_member()
        backend, X = self._training_backend(), self._as_given(given.view, reset=True)
        targets, weights = self._targets_and_weights(backend, given)
        rows_that_count(weights)  # raises if there are none
        lanes, learners = (
            [self._lane(learner, weights)],
            partial(OtherLearners, backend, X, targets),
        )
        with self._progress_bar(self.n_estimators, "round") as bar:
            (state,) = train_adaboost(backend, targets, lanes, learners, bar.update)
        self.estimator_ = learner
        self._members = [member for piece in state.pieces for member in piece]
        return state

    def _as_given(self, X: Any, reset: bool = False) -> Any:
        """X with its shape checked, for members that read it themselves."""
        X = X.X if isinstance(X, View) else X
        return nw.to_native(self._check_columns(X, reset), pass_through=True)

    def _votes(self, n_first: int | None = None) -> np.ndarray:
        """The first `n_first` members alone must be able to decide; None is all."""
        n_members = len(self)  # raises if not fitted
        return checked_votes(self.estimator_weights_, n_members, n_first or n_members)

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
            return impurity_importances(self._model.forest, self._model.bins, self._votes())
        return np.average([own.feature_importances_ for own in self._members], 0, self._votes())

    @property
    def feature_mean_depth_(self) -> np.ndarray:
        """The depth of each feature's shallowest split, averaged over members."""
        if self._has_trees():
            return super().feature_mean_depth_
        return np.mean([own.feature_mean_depth_ for own in self._members], axis=0)
