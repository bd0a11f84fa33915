"""Gradient boosting: each round's trees fit what the earlier ones left unexplained."""

import math
from collections.abc import Callable, Iterator
from contextlib import closing
from copy import deepcopy
from dataclasses import replace
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.utils import metadata_routing
from sklearn.utils.validation import check_is_fitted

from gpuensemble._sklearn import Interval, StrOptions
from gpuensemble.backends.calls import on_one_gpu, stages_on_one_gpu
from gpuensemble.backends.cpu.backend import CpuBackend
from gpuensemble.backends.protocol import Backend
from gpuensemble.core.arrays import to_device_of
from gpuensemble.core.caller import warn_caller
from gpuensemble.core.forest import Forest
from gpuensemble.core.model import NO_TREES, FittedTrees, WeightedTrees
from gpuensemble.core.structure import gain_importances
from gpuensemble.core.table import BinnedTable
from gpuensemble.data.dataset import Dataset
from gpuensemble.estimators._base import ensembles, parameters
from gpuensemble.estimators._base.boosting import held_out
from gpuensemble.estimators._base.boosting.model_so_far import ModelSoFar, RunningPredictions
from gpuensemble.estimators._base.boosting.round_records import SCORES, RoundRecords
from gpuensemble.estimators._base.trees import TreeClassifier, TreeEstimator, TreeRegressor
from gpuensemble.estimators.decision_tree import DecisionTreeRegressor
from gpuensemble.training.boosting.rounds import BoostingParams
from gpuensemble.training.boosting.train import Boosted, BoostingHistory, BoostingLane
from gpuensemble.training.losses import CLASSIFICATION_LOSSES, REGRESSION_LOSSES, Loss, loss_named
from gpuensemble.training.prediction import class_scores, inverse_link
from gpuensemble.training.sampling import member_seeds
from gpuensemble.training.scheduler import run
from gpuensemble.training.scheduler.jobs import LaneJob
from gpuensemble.training.scheduler.plans import Plan, result_of
from gpuensemble.training.training_set import TrainingSet
from gpuensemble_kernels.common.compile import Array

_SHARED_CONSTRAINTS = parameters.ENGINE | parameters.GROWTH | parameters.GRADIENT_BOOSTING


#: Turns raw[row, raw prediction] into what a method returns. It may overwrite them.
Finish = Callable[[Backend, Array], Array]

#: Makes the model of a lane's rounds so far, given any table whose raw predictions are known.
_SoFar = Callable[[BoostingHistory, tuple[Any, np.ndarray] | None], "GradientBoosting"]


class GradientBoosting(TreeEstimator):
    """Training and raw predictions of gradient boosting, for either task."""

    estimators_ = property(ensembles.fitted_members)
    __getitem__ = ensembles.member_at
    __iter__ = ensembles.iter_members
    __metadata_request__fit = {"monitor": metadata_routing.UNUSED}  # noqa: RUF012

    # With `_model`, these are the stored model.
    _loss_name: str
    _start: np.ndarray | None  # the mean, quantile or class shares that the baseline stands for
    _seed: int

    @on_one_gpu
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        monitor: Callable[[int, Any, dict[str, Any]], bool] | None = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Train on X and y. If this fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        $parameters

        Returns
        -------
        self : estimator
            The fitted estimator.

        Examples
        --------
        >>> from gpuensemble import GradientBoostingClassifier
        >>> X, y = [[0], [1], [8], [9]] * 5, [0, 0, 1, 1] * 5
        >>> model = GradientBoostingClassifier(random_state=0)
        >>> model.fit(X, y).n_features_in_
        1
        """
        options = {"X_val": X_val, "y_val": y_val, "sample_weight_val": sample_weight_val}
        return run(self._fitting(Dataset.given(X, y, sample_weight), monitor=monitor, **options))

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

    def _fit(self, given: Dataset, monitor: Any = None, **validation_options: Any) -> Plan[None]:
        X_val, y_val, sample_weight_val = validation = held_out.Validation(**validation_options)
        if (X_val is None) != (y_val is None) or (X_val is None and sample_weight_val is not None):
            raise ValueError("X_val and y_val must be given together, also for sample_weight_val.")
        if self.criterion != "deprecated":
            warn_caller("criterion is deprecated, and has no effect.", FutureWarning)
        earlier = ensembles.earlier_model(self)
        if earlier and self.loss != self._loss_name:
            raise ValueError(f"With warm_start=True, loss must stay {self._loss_name!r}.")
        data = ensembles.continued_set(self, given, earlier)
        (n_classes,) = data.targets.channels_per_output
        loss = loss_named(self.loss, self.__dict__.get("alpha", 0.0), n_classes)
        loss.check_domain(data.targets, data.weights)
        if not earlier:
            self._loss_name, self._seed = self.loss, parameters.seed_of(self.random_state)
        data = held_out.with_rows(self, data, loss, validation).with_statistics()
        if earlier:
            forest, weights = data.carried_over(self._fitted_forest()), earlier.tree_weights
            start = WeightedTrees(forest, tree_weights=weights, baseline=earlier.baseline)
            data = data.with_residual_statistics(earlier.bins, start, loss.link)
        else:
            start = self._first_guess(data, loss)
        params, before = self._boosting_params(data, loss), self._shallow_copy()
        if not earlier:
            for name in SCORES:
                before.__dict__.pop(name, None)
        lane = BoostingLane(params, start, int(self.n_estimators), data.weights, data.held_out)
        so_far = before._models_so_far(data, lane)

        def monitored(history: BoostingHistory) -> bool:
            return monitor(history.state.next_round - 1, so_far(history, None), {})

        lane = replace(
            held_out.with_early_stopping(before, data, lane),
            scorer=held_out.round_scorer(self, given.view, validation, data, so_far),
            monitor=monitored if monitor else None,
        )
        prefix_key = None if monitor else self._prefix_key(given, self._seed, *validation)
        job = LaneJob(data, lane, prefix_key)
        with ensembles.progress_bar(self, job.length, "round") as bar:
            boosted = yield from result_of(job, bar.update)
        self.__dict__ = before._shallow_copy().__dict__
        if boosted.losses:
            self._keep(data, lane, boosted)

    def _first_guess(self, data: TrainingSet, loss: Loss) -> WeightedTrees:
        start = loss.best_constant(data.targets, data.weights)
        self._start = None if self.init == "zero" else start
        baseline = np.zeros(loss.n_raw) if self._start is None else loss.baseline(start)
        return WeightedTrees(NO_TREES, baseline=baseline)

    def _boosting_params(self, data: TrainingSet, loss: Loss) -> BoostingParams:
        return BoostingParams(
            trees=parameters.tree_params(self, "squared_error", "best", data),
            loss=loss,
            seed=self._seed,
            rate=float(self.learning_rate),
            subsample=self.subsample,
            l2=self.l2_regularization,
            min_hessian=self.min_child_weight,
            max_step=(self.max_delta_step or math.inf) if loss.needs_bounded_steps else math.inf,
        )

    def _models_so_far(self, data: TrainingSet, lane: BoostingLane) -> _SoFar:
        """A maker of copies for callbacks, which copies neither the trees nor the scores."""
        records, running = RoundRecords(self.__dict__, lane), None

        def so_far(history: BoostingHistory, known: tuple[Any, np.ndarray] | None) -> Any:
            nonlocal running
            trees, n_rounds = history.trees, history.state.next_round
            running = running or RunningPredictions(
                lambda first, end: data.in_model_columns(trees.rounds(first, end))
            )
            records.catch_up(history.losses, history.scores, history.first_out_of_bag_loss)
            model = self._shallow_copy()
            model._keep_rounds(data, lane, NO_TREES, records.rates.view()[:n_rounds])
            model._model = ModelSoFar(model._model, running, known)
            model.__dict__.update(records.attributes(n_rounds))
            return model

        return so_far

    def _keep(self, data: TrainingSet, lane: BoostingLane, boosted: Boosted) -> None:
        """Take the lane's model, and add its scores to any that this estimator has."""
        rates = boosted.model.tree_weights.copy()
        self._keep_rounds(data, lane, data.in_model_columns(boosted.model.forest), rates)
        records = RoundRecords(self.__dict__, lane)
        records.catch_up(boosted.losses, boosted.scores, boosted.first_out_of_bag_loss)
        self.__dict__.update(deepcopy(records.attributes(len(rates))))

    def _keep_rounds(
        self, data: TrainingSet, lane: BoostingLane, forest: Forest, rates: np.ndarray
    ) -> None:
        self.max_features_ = lane.params.trees.max_features
        self.n_trees_per_iteration_ = lane.params.loss.n_raw
        trees = FittedTrees(forest, data.model_bins, self.max_features_)
        self._model = self._summed(trees, rates, lane.start.baseline)

    def _summed(self, trees: FittedTrees, rates: np.ndarray, baseline: np.ndarray) -> FittedTrees:
        link = loss_named(self._loss_name, 0.5, len(baseline)).link
        return replace(trees, tree_weights=rates, baseline=baseline, combination="sum", link=link)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if model := self.__dict__.get("_model"):
            state["attributes"].update(_rates=model.tree_weights, _baseline=model.baseline)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if model := self.__dict__.get("_model"):
            self._model = self._summed(model, *map(self.__dict__.pop, ("_rates", "_baseline")))

    def _n_channels(self) -> int:
        """The number of classes, or 1. Two classes share one raw prediction."""
        return max(len(self._model.baseline), 2 if "classes_" in self.__dict__ else 1)

    def _linked(self, backend: Backend, raw: Array) -> Array:
        return inverse_link(self._model.link, backend, raw)

    def _predict_channels(self, X: Any) -> Array:
        return self._from_raw(X, self._linked)

    def _from_raw(self, X: Any, finish: Finish) -> Array:
        model = self._fitted_trees()
        if isinstance(model, ModelSoFar) and model.known and X is model.known[0]:
            with closing(CpuBackend(self.n_jobs)) as backend:  # a scorer asks for what training has
                return finish(backend, model.known[1].copy())

        def compute(backend: Backend, table: BinnedTable) -> Array:
            return finish(backend, model.raw_predictions(backend, table).T)

        return self._in_pieces(X, len(model.baseline), compute)

    def _from_each_stage(self, X: Any, finish: Finish) -> Iterator[Array]:
        model = self._fitted_trees()
        with closing(self._prediction_backend()) as backend:
            table = self._binned(backend, X)
            raw = model.initial_predictions(backend, table)
            for round_ in range(model.n_rounds):
                for by_row, trees in zip(raw, model.scaled(), strict=True):
                    tree = trees.part(round_, round_ + 1)
                    backend.add_predictions(table, tree, by_row.reshape(-1, 1))
                yield to_device_of(X, finish(backend, raw.T.copy()))

    @on_one_gpu
    def apply(self, X: Any) -> Any:
        """The node in which each row ends in each tree.

        Parameters
        ----------
        $parameters

        Returns
        -------
        leaves : array of shape (n_samples, n_estimators_, n_trees_per_iteration_)
            Node numbers, as in each member's `tree_`. A regressor's lack the last axis.

        Examples
        --------
        >>> from gpuensemble import GradientBoostingClassifier
        >>> X, y = [[0], [1], [8], [9]] * 5, [0, 0, 1, 1] * 5
        >>> model = GradientBoostingClassifier(random_state=0).fit(X, y)
        >>> model.apply([[0], [9]]).shape
        (2, 100, 1)
        """
        leaves = self._leaves(X)
        leaves = leaves.reshape(len(leaves), -1, len(self)).swapaxes(1, 2)
        return leaves if isinstance(self, TreeClassifier) else leaves[:, :, 0]

    @property
    def init_(self) -> Any:
        """What the first round starts from: "zero", or a dummy estimator of a constant."""
        self._fitted_forest()
        if self._start is None:
            return "zero"
        if isinstance(self, TreeClassifier):
            codes = np.arange(self.n_classes_)
            return DummyClassifier(strategy="prior").fit(codes[:, None], codes, self._start)
        quantile = loss_named(self._loss_name, self.alpha, 1).leaf_quantile
        strategy = "mean" if quantile is None else "quantile"
        return DummyRegressor(strategy=strategy, quantile=quantile).fit([[0]], self._start)

    @property
    def best_iteration_(self) -> int:
        """How many rounds the model keeps: after early stopping, up to and with the best one."""
        return len(self)

    def _tree_members(self, forest: Forest) -> np.ndarray:
        shared = DecisionTreeRegressor._parameter_constraints.keys() - {"splitter", "criterion"}
        blank = DecisionTreeRegressor(**{name: getattr(self, name) for name in shared})
        members = np.empty((len(self), self.n_trees_per_iteration_), object)
        seeds = member_seeds(self._seed, 0, members.size).reshape(members.shape)
        for place, tree in zip(np.ndindex(members.T.shape), forest, strict=True):
            member = ensembles.fitted_tree(self, blank, tree, int(seeds.T[place]))
            for name in ("classes_", "n_classes_"):
                member.__dict__.pop(name, None)
            members.T[place] = member
        members.flags.writeable = False
        return members

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of the gain of all splits."""
        return gain_importances(self._fitted_forest(), self._model.bins)

    def __len__(self) -> int:
        check_is_fitted(self)
        return self._model.n_rounds


class GradientBoostingClassifier(GradientBoosting, TreeClassifier):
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

    def _class_scores(self, backend: Backend, raw: Array) -> Array:
        return class_scores(self._model.link, backend, raw)

    @on_one_gpu
    def decision_function(self, X: Any) -> Any:
        """The raw predictions: of shape (n_samples,) for two classes, else one for each class.

        Parameters
        ----------
        $parameters

        Returns
        -------
        scores : array of shape (n_samples,) or (n_samples, n_classes)
            With two classes, one score for each row, which is positive for the second class.

        Examples
        --------
        >>> from gpuensemble import GradientBoostingClassifier
        >>> X, y = [[0], [1], [8], [9]] * 5, [0, 0, 1, 1] * 5
        >>> model = GradientBoostingClassifier(random_state=0).fit(X, y)
        >>> (model.decision_function([[0], [9]]) > 0).tolist()
        [False, True]
        """
        raw = self._from_raw(X, lambda backend, raw: raw)
        return raw[:, 0] if raw.shape[1] == 1 else raw

    @on_one_gpu
    def predict(self, X: Any) -> Any:
        """The class with the highest raw prediction; a tie goes to the first in `classes_`.

        Parameters
        ----------
        $parameters

        Returns
        -------
        y : array of shape (n_samples,)
            The predictions. Numbers are on the GPU if X is.

        Examples
        --------
        >>> from gpuensemble import GradientBoostingClassifier
        >>> X, y = [[0], [1], [8], [9]] * 5, [0, 0, 1, 1] * 5
        >>> model = GradientBoostingClassifier(random_state=0).fit(X, y)
        >>> model.predict([[0], [9]]).tolist()
        [0, 1]
        """
        return self._winners(self._from_raw(X, self._class_scores))

    @stages_on_one_gpu
    def staged_decision_function(self, X: Any) -> Iterator[Any]:
        """The raw predictions after each round, of shape (n_samples, n_trees_per_iteration_).

        Parameters
        ----------
        $parameters

        Yields
        ------
        scores : array with a row for each row of X
            The scores of the rounds so far.

        Examples
        --------
        >>> from gpuensemble import GradientBoostingClassifier
        >>> X, y = [[0], [1], [8], [9]] * 5, [0, 0, 1, 1] * 5
        >>> model = GradientBoostingClassifier(random_state=0).fit(X, y)
        >>> next(model.staged_decision_function([[0], [9]])).shape
        (2, 1)
        """
        return self._from_each_stage(X, lambda backend, raw: raw)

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
        >>> from gpuensemble import GradientBoostingClassifier
        >>> X, y = [[0], [1], [8], [9]] * 5, [0, 0, 1, 1] * 5
        >>> model = GradientBoostingClassifier(random_state=0).fit(X, y)
        >>> next(model.staged_predict_proba([[0], [9]])).shape
        (2, 2)
        """
        return self._from_each_stage(X, self._linked)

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
        >>> from gpuensemble import GradientBoostingClassifier
        >>> X, y = [[0], [1], [8], [9]] * 5, [0, 0, 1, 1] * 5
        >>> model = GradientBoostingClassifier(random_state=0).fit(X, y)
        >>> next(model.staged_predict([[0], [9]])).shape
        (2,)
        """
        return map(self._winners, self._from_each_stage(X, self._class_scores))


class GradientBoostingRegressor(GradientBoosting, TreeRegressor):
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
        >>> from gpuensemble import GradientBoostingRegressor
        >>> X, y = [[0], [1], [8], [9]] * 5, [1.0, 1.0, 5.0, 5.0] * 5
        >>> model = GradientBoostingRegressor(random_state=0).fit(X, y)
        >>> next(model.staged_predict([[0], [9]])).shape
        (2,)
        """
        return (means[:, 0] for means in self._from_each_stage(X, self._linked))
