"""What the gradient-boosting classifier and regressor share."""

import math
from collections.abc import Callable, Iterator
from contextlib import closing
from copy import deepcopy
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.metrics import check_scoring
from sklearn.utils import metadata_routing
from sklearn.utils.validation import check_is_fitted

from gpuensemble.backends.calls import on_one_gpu
from gpuensemble.backends.cpu.backend import CpuBackend
from gpuensemble.backends.protocol import Backend
from gpuensemble.core.arrays import scalar, to_device_of, to_host
from gpuensemble.core.caller import warn_caller
from gpuensemble.core.forest import Forest
from gpuensemble.core.model import NO_TREES, FittedTrees, WeightedTrees
from gpuensemble.core.structure import gain_importances
from gpuensemble.core.table import BinnedTable
from gpuensemble.data.dataset import Dataset
from gpuensemble.data.targets import as_columns, read_known_labels, read_values, read_weights
from gpuensemble.data.views import View
from gpuensemble.estimators import parameters
from gpuensemble.estimators.decision_tree import DecisionTreeRegressor
from gpuensemble.estimators.ensemble import Ensemble
from gpuensemble.estimators.held_out import as_given, split_off, with_rows_added
from gpuensemble.estimators.model_so_far import ModelSoFar, RunningPredictions
from gpuensemble.estimators.round_records import SCORES, RoundRecords
from gpuensemble.estimators.scorer_weights import weights_for
from gpuensemble.training.boosting.early_stopping import ToleranceScale
from gpuensemble.training.boosting.rounds import BoostingParams
from gpuensemble.training.boosting.train import (
    Boosted,
    BoostingHistory,
    BoostingLane,
)
from gpuensemble.training.class_weights import class_factors
from gpuensemble.training.losses import Loss, loss_named
from gpuensemble.training.prediction import inverse_link
from gpuensemble.training.sampling import member_seeds
from gpuensemble.training.scheduler import run
from gpuensemble.training.scheduler.jobs import LaneJob
from gpuensemble.training.scheduler.plans import Plan, result_of
from gpuensemble.training.training_set import TrainingSet
from gpuensemble_kernels.common.compile import Array

#: Turns raw[row, raw prediction] into what a method returns. It may overwrite them.
Finish = Callable[[Backend, Array], Array]

#: Makes the model of a lane's rounds so far, given any table whose raw predictions are known.
_SoFar = Callable[[BoostingHistory, tuple[Any, np.ndarray] | None], "BoostedTrees"]


def _tolerance_scale(scoring: Any) -> ToleranceScale:
    """scikit-learn's names for losses start with "neg_". Its other scores have no unit."""
    if callable(scoring):
        return ToleranceScale.SCORE
    name = scoring or ""
    is_loss = name == "loss" or (name.startswith("neg_") and not name.endswith("_ratio"))
    return ToleranceScale.START if is_loss else ToleranceScale.ONE


class _Validation(NamedTuple):
    X: Any
    y: Any
    weights: Any


class BoostedTrees(Ensemble):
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
        X : array, sparse matrix or data frame of shape (n_samples, n_features)
            NumPy, CuPy, SciPy, pandas or Polars. Missing values, dates and text need no encoding.
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            Not negative. A row of weight zero has no influence.
        monitor : callable, default=None
            Called after each round with its number, a copy of the model so far and an empty dict.
            If it returns True, training stops.
        X_val, y_val, sample_weight_val : like X, y and sample_weight, default=None
            Rows for `validation_score_` and early stopping, in place of a part of X.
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

    def _fit(
        self,
        given: Dataset,
        monitor: Callable[..., bool] | None = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Plan[None]:
        validation = _Validation(X_val, y_val, sample_weight_val)
        if (X_val is None) != (y_val is None) or (X_val is None and sample_weight_val is not None):
            raise ValueError("X_val and y_val must be given together, also for sample_weight_val.")
        if self.criterion != "deprecated":
            warn_caller("criterion is deprecated, and has no effect.", FutureWarning)
        earlier = self._earlier_model()
        if earlier and self.loss != self._loss_name:
            raise ValueError(f"With warm_start=True, loss must stay {self._loss_name!r}.")
        data = self._continued_set(given, earlier)
        (n_classes,) = data.targets.channels_per_output
        loss = loss_named(self.loss, self.__dict__.get("alpha", 0.0), n_classes)
        loss.check_domain(data.targets, data.weights)
        if not earlier:
            self._loss_name, self._seed = self.loss, parameters.seed_of(self.random_state)
        data = self._with_held_out_rows(data, loss, validation).with_statistics()
        if earlier:
            forest, weights = data.carried_over(self._fitted_forest()), earlier.tree_weights
            start = WeightedTrees(forest, tree_weights=weights, baseline=earlier.baseline)
            data = data.with_residual_statistics(earlier.bins, start, loss.link)
        else:
            start = self._first_guess(data, loss)
        params, before = self._boosting_params(data, loss), self._twin()
        if not earlier:
            for name in SCORES:
                before.__dict__.pop(name, None)
        lane = BoostingLane(
            params=params,
            start=start,
            n_rounds=int(self.n_estimators),
            weights=data.weights,
            held_out=data.held_out,
        )
        so_far = before._models_so_far(data, lane)

        def monitored(history: BoostingHistory) -> bool:
            assert monitor is not None
            return monitor(history.state.next_round - 1, so_far(history, None), {})

        lane = replace(
            before._with_early_stopping(data, lane),
            scorer=self._scorer(given.view, validation, data, so_far),
            monitor=monitored if monitor else None,
        )
        job = LaneJob(
            data, lane, None if monitor else self._prefix_key(given, self._seed, *validation)
        )
        with self._progress_bar(job.length, "round") as bar:
            boosted = yield from result_of(job, bar.update)
        self.__dict__ = before._twin().__dict__
        if boosted.losses:
            self._keep(data, lane, boosted)

    def _with_held_out_rows(
        self, data: TrainingSet, loss: Loss, validation: _Validation
    ) -> TrainingSet:
        if validation.X is None and self.n_iter_no_change is None:
            return data
        if validation.X is None:
            return split_off(data, self.validation_fraction, self._seed)
        try:
            more = self._validation_set(data, validation)
        except ValueError as error:
            raise ValueError(f"In X_val, y_val or sample_weight_val: {error}") from None
        data = with_rows_added(data, more)
        held_out: Array = data.held_out
        if (class_weight := self.__dict__.get("class_weight")) is not None:
            held_out = held_out * class_factors(data.targets, data.weights, class_weight, False)
        if not data.targets.collective.max(scalar(data.backend.xp.any(held_out))):
            raise ValueError("Every row of X_val has weight zero.")
        loss.check_domain(more.targets, more.weights, "y_val")
        return replace(data, held_out=held_out)

    def _validation_set(self, data: TrainingSet, validation: _Validation) -> TrainingSet:
        backend, classes = data.backend, data.targets.classes
        view = View.of(validation.X)
        self._check_columns(view, reset=False)
        y = as_columns(validation.y, view.n_rows)
        self._check_outputs(y)
        targets = (
            read_values(backend, y) if classes is None else read_known_labels(backend, y, classes)
        )
        if classes is not None and scalar(targets.values.min()) < 0:
            label = to_host(y).item(int(targets.values.argmin()))
            raise ValueError(f"the label {label!r} is not among those of y.")
        weights = read_weights(backend, validation.weights, len(y))
        return TrainingSet(
            backend, data.features, view.in_bins(backend, data.table.bins), targets, weights
        )

    def _first_guess(self, data: TrainingSet, loss: Loss) -> WeightedTrees:
        start = loss.start(data.targets, data.weights)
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

    def _scorer(
        self,
        view: View,
        validation: _Validation,
        data: TrainingSet,
        so_far: _SoFar,
    ) -> Callable[[BoostingHistory, Array], float] | None:
        if isinstance(self.scoring, str) and self.scoring == "loss":
            return None
        scorer, held_out = check_scoring(self, self.scoring), data.held_out
        if held_out is None:
            return None
        if validation.X is None:
            rows = np.flatnonzero(to_host(held_out))
            X_val = view.take(rows).X
        else:
            rows, X_val = np.arange(view.n_rows, data.n_rows), validation.X
        y_val, weights = as_given(data.targets, rows), to_host(held_out)[rows]
        options = weights_for(scorer, weights)
        on_device = data.backend.asarray(rows)

        def score(history: BoostingHistory, raw: Array) -> float:
            model = so_far(history, (X_val, to_host(raw[:, on_device]).T))
            return scorer(model, X_val, y_val, **options)

        return score

    def _with_early_stopping(self, data: TrainingSet, lane: BoostingLane) -> BoostingLane:
        if self.n_iter_no_change is None:
            return lane
        loss, constant, tolerance_scale = lane.params.loss, None, _tolerance_scale(self.scoring)
        if tolerance_scale is ToleranceScale.START and (lane.start.forest or self._start is None):
            constant = loss.baseline(loss.start(data.targets, data.weights))
        earlier = self.__dict__.get("validation_score_", np.empty(0))[: lane.start.n_rounds]
        return replace(
            lane,
            patience=int(self.n_iter_no_change),
            tolerance=float(self.tol),
            tolerance_scale=tolerance_scale,
            constant=constant,
            earlier_scores=earlier.tolist(),
        )

    def _models_so_far(self, data: TrainingSet, lane: BoostingLane) -> _SoFar:
        """A maker of copies for callbacks, which copies neither the trees nor the scores."""
        records, running = RoundRecords(self.__dict__, lane), None

        def so_far(
            history: BoostingHistory, known: tuple[Any, np.ndarray] | None
        ) -> "BoostedTrees":
            nonlocal running
            trees, n_rounds = history.trees, history.state.next_round
            running = running or RunningPredictions(
                lambda first, end: data.in_model_columns(trees.rounds(first, end))
            )
            records.catch_up(history.losses, history.scores, history.first_out_of_bag_loss)
            model = self._twin()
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
        """Two classes share one raw prediction."""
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

    def _leaves_by_round(self, X: Any) -> Array:
        leaves = self._leaves(X)
        return leaves.reshape(len(leaves), -1, len(self)).swapaxes(1, 2)

    @property
    def best_iteration_(self) -> int:
        """How many rounds the model keeps: after early stopping, up to and with the best one."""
        return len(self)

    @property
    def estimators_(self) -> np.ndarray:
        """Regression trees of shape (n_estimators_, n_trees_per_iteration_), before the rate."""
        forest, key = self._fitted_forest(), ("members", self.device, self.n_jobs)
        if key not in forest.derived:
            shared = DecisionTreeRegressor._parameter_constraints.keys() - {"splitter", "criterion"}
            values = {name: getattr(self, name) for name in shared}
            members = np.empty((len(self), self.n_trees_per_iteration_), object)
            seeds = member_seeds(self._seed, 0, members.size).reshape(members.shape)
            for (raw, round_), tree in zip(np.ndindex(members.T.shape), forest, strict=True):
                member = self._member(
                    DecisionTreeRegressor(**values), tree, int(seeds[round_, raw])
                )
                for name in ("classes_", "n_classes_"):
                    member.__dict__.pop(name, None)
                members[round_, raw] = member
            members.flags.writeable = False
            forest.derived[key] = members
        return forest.derived[key]

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of the gain of all splits."""
        return gain_importances(self._fitted_forest(), self._model.bins)

    def __len__(self) -> int:
        check_is_fitted(self)
        return self._model.n_rounds
