"""AdaBoost: each learner sees most of the rows that the earlier ones got wrong."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import narwhals as nw
import numpy as np
from sklearn.base import clone, is_classifier

from gpuensemble._sklearn import StrOptions
from gpuensemble.backends.calls import predicting, stages_on_one_gpu
from gpuensemble.backends.protocol import Backend
from gpuensemble.core.arrays import to_device_of
from gpuensemble.core.caller import warn_caller
from gpuensemble.core.forest import Forest
from gpuensemble.core.model import FittedTrees, logit_link
from gpuensemble.core.structure import impurity_importances
from gpuensemble.core.table import BinnedTable
from gpuensemble.data.dataset import Dataset
from gpuensemble.data.targets import rows_that_count
from gpuensemble.data.views import View
from gpuensemble.estimators._base import ensembles, parameters
from gpuensemble.estimators._base.fitted_attributes import checked_votes
from gpuensemble.estimators._base.members import takes_weights
from gpuensemble.estimators._base.other_learners import OtherLearners, predictions_of
from gpuensemble.estimators._base.scores import score_of
from gpuensemble.estimators._base.trees import TreeClassifier, TreeEstimator, TreeRegressor
from gpuensemble.estimators.decision_tree import DecisionTreeClassifier, DecisionTreeRegressor
from gpuensemble.training.adaboost.train import AdaBoostLane, AdaBoostState, train_adaboost
from gpuensemble.training.adaboost.tree_learners import TreeLearner
from gpuensemble.training.adaboost.voting import median_amounts, weighted_median
from gpuensemble.training.prediction import probabilities, tree_predictions
from gpuensemble.training.sampling import member_seeds
from gpuensemble.training.scheduler.jobs import LaneJob
from gpuensemble.training.scheduler.plans import Plan, result_of
from gpuensemble_kernels.common.boosting import adaboost as errors
from gpuensemble_kernels.common.compile import Array

#: Turns tallies[row, class] of votes, and the sum of all votes, into what a method returns.
Finish = Callable[[Backend, Array, float], Array]


_LOSSES = {"linear": errors.LINEAR, "square": errors.SQUARE, "exponential": errors.EXPONENTIAL}


class AdaBoost(TreeEstimator):
    """Training and members of AdaBoost.

    Each task adds `_answer_chance_start`, which is called if the first learner was no better than
    chance.
    """

    _engine_option = ensembles.engine_option
    estimators_ = property(ensembles.fitted_members)
    __len__ = ensembles.count_members
    __getitem__ = ensembles.member_at
    __iter__ = ensembles.iter_members

    def _loss_code(self) -> int:
        return errors.MISCLASSIFIED if isinstance(self, TreeClassifier) else _LOSSES[self.loss]

    def _joins_batches(self) -> bool:
        return ensembles.grows_trees(self)

    def _fit(self, given: Dataset) -> Plan[None]:
        for name in ("_model", "_members"):
            self.__dict__.pop(name, None)
        self._seed = parameters.seed_of(self.random_state)
        if ensembles.grows_trees(self):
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
        tree = ensembles.base_tree(self)
        data = self._training_set(given).with_statistics()
        params = parameters.tree_params(tree, tree.criterion, tree.splitter, data)
        lane = self._lane(TreeLearner(params, tree.__dict__.get("class_weight")), data.weights)
        job = LaneJob(data, lane, self._prefix_key(given, self._seed))
        with ensembles.progress_bar(self, self.n_estimators, "round") as bar:
            forest, state = yield from result_of(job, bar.update)
        self.estimator_ = tree
        forest = data.in_model_columns(forest)
        self._model = FittedTrees(forest, data.model_bins, params.max_features)
        return state

    def _fit_others(self, given: Dataset) -> AdaBoostState:
        if self.sampling == "reweight" and not takes_weights(self.estimator):
            name = type(self.estimator).__name__
            raise ValueError(f"{name} doesn't support sample_weight. Pass sampling='resample'.")
        learner = ensembles.base_estimator(self)
        backend, X = self._training_backend(), self._as_given(given.view, reset=True)
        targets, weights = self._targets_and_weights(backend, given)
        rows_that_count(weights)  # raises if there are none
        lanes = [self._lane(learner, weights)]
        learners = partial(OtherLearners, backend, X, targets)
        with ensembles.progress_bar(self, self.n_estimators, "round") as bar:
            (state,) = train_adaboost(backend, targets, lanes, learners, bar.update)
        self.estimator_ = learner
        self._members = [member for piece in state.pieces for member in piece]
        return state

    def _as_given(self, X: Any, reset: bool = False) -> Any:
        """X with its shape checked, for members that read it themselves."""
        X = X.X if isinstance(X, View) else X
        return nw.to_native(self._check_columns(X, reset), pass_through=True)

    def _votes(self, n_first: int | None = None) -> np.ndarray:
        """Each member's vote. The first `n_first`, by default all, must be able to decide alone."""
        n_members = len(self)  # raises if not fitted
        return checked_votes(self.estimator_weights_, n_members, n_first or n_members)

    def _member_predictions(self, backend: Backend, X: Any) -> Iterator[Array]:
        if ensembles.has_trees(self):
            yield from super()._member_predictions(backend, X)
            return
        X, classes = self._as_given(X), [self.classes_] if is_classifier(self) else None
        for member in self._members:
            yield predictions_of(backend, member, X, classes)[None, None]

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """`score` after each round.

        Parameters
        ----------
        $parameters

        Yields
        ------
        score : float
            The accuracy or R² of the rounds so far.

        Examples
        --------
        >>> from gpuensemble import AdaBoostClassifier
        >>> X, y = [[0], [1], [8], [9]] * 5, [0, 0, 1, 1] * 5
        >>> model = AdaBoostClassifier(n_estimators=10, random_state=0).fit(X, y)
        >>> next(model.staged_score(X, y))
        1.0
        """
        return (score_of(self, stage, y, sample_weight) for stage in self.staged_predict(X))

    def _tree_members(self, forest: Forest) -> tuple[Any, ...]:
        options = {name: self._engine_option(name) for name in ("device", "n_jobs")}
        blank = clone(self.estimator_).set_params(**options)
        pairs = zip(forest, member_seeds(self._seed, 0, len(forest)).tolist(), strict=True)
        return tuple(ensembles.fitted_tree(self, blank, *pair) for pair in pairs)

    @property
    def feature_importances_(self) -> np.ndarray:
        """The members' importances, averaged by their votes."""
        if ensembles.has_trees(self):
            return impurity_importances(self._model.forest, self._model.bins, self._votes())
        importances = [member.feature_importances_ for member in self._members]
        return np.average(importances, 0, self._votes())

    @property
    def feature_mean_depth_(self) -> np.ndarray:
        """The depth of each feature's shallowest split, averaged over members."""
        if ensembles.has_trees(self):
            return super().feature_mean_depth_
        return np.mean([member.feature_mean_depth_ for member in self._members], axis=0)

    def __sklearn_is_fitted__(self) -> bool:
        return "estimator_" in self.__dict__

    def __sklearn_tags__(self) -> Any:
        return ensembles.with_input_tags(self, super().__sklearn_tags__())


class AdaBoostClassifier(AdaBoost, TreeClassifier):
    """AdaBoost for classification: each learner stresses the rows that earlier ones missed.

    This is SAMME, which predicts by a weighted vote.

    It can replace `sklearn.ensemble.AdaBoostClassifier`.
    A GPU and the CPU give the same trees.

    Parameters
    ----------
    $parameters

    Attributes
    ----------
    $estimator_ $estimators_ $estimator_weights_ $estimator_errors_
    $feature_importances_ $feature_mean_depth_
    $classes_ $n_classes_ $n_outputs_ $n_features_in_ $feature_names_in_

    Examples
    --------
    >>> from gpuensemble import AdaBoostClassifier
    >>> X, y = [[0], [1], [8], [9]] * 5, [0, 0, 1, 1] * 5
    >>> model = AdaBoostClassifier(n_estimators=10, random_state=0).fit(X, y)
    >>> model.predict([[0], [9]]).tolist()
    [0, 1]
    """

    _tree_class = DecisionTreeClassifier
    _default_depth = 1
    _parameter_constraints: ClassVar = parameters.ADABOOST

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        random_state: Any = None,
        sampling: str = "reweight",
        verbose: int = 0,
        categorical_features: Any = None,
        device: str = "auto",
        max_bins: int = 255,
        n_jobs: int | None = None,
    ) -> None:
        self._store_parameters(locals())

    def _answer_chance_start(self, X: Any) -> None:
        raise ValueError(
            f"The first learner is no better than chance, or worse than random: its weighted error "
            f"is {self.estimator_errors_[0]:.4g} with {self.n_classes_} classes, so there is "
            "nothing to boost. Use a stronger estimator, such as a deeper tree."
        )

    def _fitted_trees(self) -> FittedTrees:
        votes, link = self._votes(), logit_link(self.n_classes_, 1 / max(self.n_classes_ - 1, 1))
        return replace(self._model, tree_weights=votes, combination="vote", link=link)

    def _from_each_stage(self, X: Any, finish: Finish, first_stage: int = 0) -> Iterator[Array]:
        votes, tallies = self._votes(first_stage + 1), None
        totals = np.cumsum(votes).tolist()
        with closing(self._prediction_backend()) as backend:
            classes = backend.xp.arange(self.n_classes_)
            groups = self._member_predictions(backend, X)
            for stage, labels in enumerate(labels for group in groups for labels in group[0]):
                vote = (labels[:, None] == classes) * float(votes[stage])
                tallies = vote if tallies is None else tallies + vote
                if stage >= first_stage:
                    yield to_device_of(X, finish(backend, tallies, totals[stage]))

    def _from_tallies(self, X: Any, finish: Finish) -> Array:
        if not ensembles.has_trees(self):
            return deque(self._from_each_stage(X, finish, len(self) - 1)).pop()
        model = self._fitted_trees()
        votes, forest = model.tree_weights, model.forest.labelled()

        def compute(backend: Backend, table: BinnedTable) -> Array:
            tallies = backend.xp.zeros((table.n_rows, self.n_classes_))
            backend.add_predictions(table, forest, tallies, votes=votes)
            return finish(backend, tallies, float(np.cumsum(votes)[-1]))

        return self._in_pieces(X, self.n_classes_, compute)

    def _tallies(self, backend: Backend, tallies: Array, total: float) -> Array:
        return tallies.copy()

    def _decisions(self, backend: Backend, tallies: Array, total: float) -> Array:
        """The margins: a vote counts in full for its class, and equally against the others."""
        if self.n_classes_ == 2:
            return (tallies[:, 1:] - tallies[:, :1]) / total * 2
        return (tallies / total * self.n_classes_ - 1) / max(self.n_classes_ - 1, 1)

    def _probabilities(self, backend: Backend, tallies: Array, total: float) -> Array:
        sharpness = self.n_classes_ / max(self.n_classes_ - 1, 1) ** 2
        return probabilities(backend, tallies / total * sharpness)

    def _shaped(self, decisions: Array) -> Array:
        return decisions[:, 0] if self.n_classes_ == 2 else decisions

    def _predict_channels(self, X: Any) -> Array:
        return self._from_tallies(X, self._probabilities)

    @predicting
    def predict(self, X: Any) -> Any:
        """The class with the largest sum of votes; a tie goes to the first in `classes_`.

        Parameters
        ----------
        $parameters

        Returns
        -------
        y : array of shape (n_samples,)
            The predictions. Numbers are on the GPU if X is.

        Examples
        --------
        >>> from gpuensemble import AdaBoostClassifier
        >>> X, y = [[0], [1], [8], [9]] * 5, [0, 0, 1, 1] * 5
        >>> model = AdaBoostClassifier(n_estimators=10, random_state=0).fit(X, y)
        >>> model.predict([[0], [9]]).tolist()
        [0, 1]
        """
        return self._winners(self._from_tallies(X, self._tallies))

    @predicting
    def decision_function(self, X: Any) -> Any:
        """Each class's margin of votes; for two classes, the second's less the first's.

        Parameters
        ----------
        $parameters

        Returns
        -------
        scores : array of shape (n_samples,) or (n_samples, n_classes)
            With two classes, one score for each row, which is positive for the second class.

        Examples
        --------
        >>> from gpuensemble import AdaBoostClassifier
        >>> X, y = [[0], [1], [8], [9]] * 5, [0, 0, 1, 1] * 5
        >>> model = AdaBoostClassifier(n_estimators=10, random_state=0).fit(X, y)
        >>> (model.decision_function([[0], [9]]) > 0).tolist()
        [False, True]
        """
        return self._shaped(self._from_tallies(X, self._decisions))

    @stages_on_one_gpu
    def staged_predict(self, X: Any) -> Iterator[Any]:
        """`predict` after each round.

        Parameters
        ----------
        $parameters

        Yields
        ------
        y : array of shape (n_samples,)
            The predictions of the rounds so far.

        Examples
        --------
        >>> from gpuensemble import AdaBoostClassifier
        >>> X, y = [[0], [1], [8], [9]] * 5, [0, 0, 1, 1] * 5
        >>> model = AdaBoostClassifier(n_estimators=10, random_state=0).fit(X, y)
        >>> next(model.staged_predict([[0], [9]])).shape
        (2,)
        """
        return map(self._winners, self._from_each_stage(X, self._tallies))

    @stages_on_one_gpu
    def staged_predict_proba(self, X: Any) -> Iterator[Any]:
        """`predict_proba` after each round.

        Parameters
        ----------
        $parameters

        Yields
        ------
        probabilities : array of shape (n_samples, n_classes)
            The probabilities of the rounds so far.

        Examples
        --------
        >>> from gpuensemble import AdaBoostClassifier
        >>> X, y = [[0], [1], [8], [9]] * 5, [0, 0, 1, 1] * 5
        >>> model = AdaBoostClassifier(n_estimators=10, random_state=0).fit(X, y)
        >>> next(model.staged_predict_proba([[0], [9]])).shape
        (2, 2)
        """
        return self._from_each_stage(X, self._probabilities)

    @stages_on_one_gpu
    def staged_decision_function(self, X: Any) -> Iterator[Any]:
        """`decision_function` after each round.

        Parameters
        ----------
        $parameters

        Yields
        ------
        scores : array with a row for each row of X
            The scores of the rounds so far.

        Examples
        --------
        >>> from gpuensemble import AdaBoostClassifier
        >>> X, y = [[0], [1], [8], [9]] * 5, [0, 0, 1, 1] * 5
        >>> model = AdaBoostClassifier(n_estimators=10, random_state=0).fit(X, y)
        >>> next(model.staged_decision_function([[0], [9]])).shape
        (2,)
        """
        return map(self._shaped, self._from_each_stage(X, self._decisions))


class AdaBoostRegressor(AdaBoost, TreeRegressor):
    """AdaBoost for regression: each learner stresses the rows that earlier ones missed.

    This is AdaBoost.R2, which predicts the learners' weighted median.

    It can replace `sklearn.ensemble.AdaBoostRegressor`.
    A GPU and the CPU give the same trees.

    Parameters
    ----------
    $parameters

    Attributes
    ----------
    $estimator_ $estimators_ $estimator_weights_ $estimator_errors_
    $feature_importances_ $feature_mean_depth_
    $n_outputs_ $n_features_in_ $feature_names_in_

    Examples
    --------
    >>> from gpuensemble import AdaBoostRegressor
    >>> X, y = [[0], [1], [8], [9]] * 5, [1.0, 1.0, 5.0, 5.0] * 5
    >>> model = AdaBoostRegressor(n_estimators=10, random_state=0).fit(X, y)
    >>> model.predict([[0], [9]]).round().tolist()
    [1.0, 5.0]
    """

    _tree_class = DecisionTreeRegressor
    _default_depth = 3
    _parameter_constraints: ClassVar = parameters.ADABOOST | {"loss": [StrOptions(set(_LOSSES))]}

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        loss: str = "linear",
        random_state: Any = None,
        sampling: str = "resample",
        verbose: int = 0,
        categorical_features: Any = None,
        device: str = "auto",
        max_bins: int = 255,
        n_jobs: int | None = None,
    ) -> None:
        self._store_parameters(locals())

    def _answer_chance_start(self, X: Any) -> None:
        """Raise or warn. A good learner with even misses fails too, as the loss is relative."""
        cause = f"its mean loss, relative to its worst miss, is {self.estimator_errors_[0]:.4g}"
        predictions = self.predict(X)
        if predictions.min() == predictions.max():
            raise ValueError(
                f"The first learner is no better than chance: it predicts a constant, and {cause}. "
                "Use a stronger estimator, such as a deeper tree."
            )
        warn_caller(
            f"The model is its first learner alone: {cause}, and boosting needs less than 0.5.",
        )

    def _fitted_trees(self) -> FittedTrees:
        return replace(self._model, tree_weights=self._votes(), combination="median")

    def _all_predictions(self, backend: Backend, X: Any) -> Array:
        """Every member's prediction, as [row, member]."""
        groups = [group[0] for group in self._member_predictions(backend, X)]
        return backend.xp.concatenate(groups).T

    def _predict_channels(self, X: Any) -> Array:
        votes = self._votes()
        if not ensembles.has_trees(self):
            predictions = self._all_predictions(self._prediction_backend(), X)
            return to_device_of(X, weighted_median(predictions, votes)[:, None])

        def compute(backend: Backend, table: BinnedTable) -> Array:
            forest, name = self._model.forest, ("amounts", votes.tobytes())
            (amounts,) = backend.resident(forest.derived, name, lambda: median_amounts(votes)[:1])
            predictions = tree_predictions(backend, table, forest, None)[0].T
            return weighted_median(predictions, votes, amounts)[:, None]

        return self._in_pieces(X, 5 * len(votes), compute)

    @stages_on_one_gpu
    def staged_predict(self, X: Any) -> Iterator[Any]:
        """`predict` after each round.

        Parameters
        ----------
        $parameters

        Yields
        ------
        y : array of shape (n_samples,)
            The predictions of the rounds so far.

        Examples
        --------
        >>> from gpuensemble import AdaBoostRegressor
        >>> X, y = [[0], [1], [8], [9]] * 5, [1.0, 1.0, 5.0, 5.0] * 5
        >>> model = AdaBoostRegressor(n_estimators=10, random_state=0).fit(X, y)
        >>> next(model.staged_predict([[0], [9]])).shape
        (2,)
        """
        votes = self._votes(n_first=1)
        predictions = self._all_predictions(self._prediction_backend(), X)
        for n_members in range(1, len(votes) + 1):
            yield to_device_of(X, weighted_median(predictions[:, :n_members], votes[:n_members]))
