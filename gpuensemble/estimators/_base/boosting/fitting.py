"""The plan of a boosted fit: from the user's input to lanes, and from their results to a model."""

import math
from collections.abc import Callable, Hashable
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

import joblib
import numpy as np

from gpuensemble.backends.cpu.backend import CpuBackend
from gpuensemble.core.arrays import to_host
from gpuensemble.core.model import NO_TREES, FittedTrees, WeightedTrees
from gpuensemble.data.dataset import Dataset
from gpuensemble.estimators._base import ensembles, parameters
from gpuensemble.estimators._base.boosting import held_out, outputs
from gpuensemble.estimators._base.boosting.column_limits import column_limits
from gpuensemble.estimators._base.boosting.model_so_far import ModelSoFar, RunningPredictions
from gpuensemble.estimators._base.boosting.offsets import read_offset
from gpuensemble.estimators._base.boosting.progress import Progress
from gpuensemble.estimators._base.boosting.round_records import RoundRecords
from gpuensemble.training.boosting.rounds import BoostingParams
from gpuensemble.training.boosting.statistics import (
    with_residual_statistics,
    with_target_statistics,
)
from gpuensemble.training.boosting.train import Boosted, BoostingHistory, BoostingLane
from gpuensemble.training.losses import Custom, Loss
from gpuensemble.training.prediction import inverse_link
from gpuensemble.training.scheduler.jobs import LaneJob
from gpuensemble.training.scheduler.plans import Plan, result_of, together
from gpuensemble.training.training_set import TrainingSet
from gpuensemble_kernels.common.compile import Array

#: Makes the model of a lane's rounds so far, given any table whose raw predictions are known.
_SoFar = Callable[[BoostingHistory, tuple[Any, np.ndarray] | None], Any]


class BoostedFit:
    """One fit of a `Booster`, with a lane for each output or quantile. It changes `model`."""

    def __init__(
        self, model: Any, given: Dataset, offset: Any, validation: held_out.Validation
    ) -> None:
        validation.check(has_offset=offset is not None)
        self._model, self._given, self._validation = model, given, validation
        self._earlier = earlier = ensembles.earlier_model(model)
        model._choose_loss(has_offset=offset is not None, is_warm=earlier is not None)
        data = ensembles.continued_set(model, given, earlier)
        self._losses: list[Loss] = model._losses()
        loss, n_outputs = self._losses[0], data.targets.n_outputs
        for output in range(n_outputs):
            loss.check_domain(data.targets.of(output), data.weights)
        if not earlier:
            model._seed = parameters.seed_of(model.random_state)
            model._set_scores({})
            vars(model).pop("_model", None)
        self._options = options = model._options(data, validation.X_val is not None)
        if isinstance(loss, Custom) and options.n_iter_no_change and model.scoring == "loss":
            raise ValueError(
                "Early stopping needs a scoring when loss is a function, which gives no value to "
                "watch. Set scoring, as to 'neg_mean_absolute_error' or 'neg_log_loss'."
            )
        self._data = data = held_out.with_validation_rows(model, data, loss, validation)
        self._offsets = self._read_offsets(offset)
        sets = [held_out.set_of_output(model, options, data, j) for j in range(n_outputs)]
        sets *= len(self._losses) // n_outputs
        self._sets = with_target_statistics(sets, loss.link, self._offsets)
        self._starts = self._earlier_rounds(earlier) if earlier else self._first_guesses()

    def _read_offsets(self, offset: Any) -> list[Array | None]:
        """For each lane, float64 [raw prediction, row], with the held-out rows last."""
        data, loss, n_lanes = self._data, self._losses[0], len(self._losses)
        if offset is None:
            return [None] * n_lanes
        read = partial(read_offset, data.backend, n_raw=n_lanes * loss.n_raw, link=loss.link)
        values = read(offset, n_rows := self._given.view.n_rows)
        if data.n_rows > n_rows:
            more = read(self._validation.offset_val, data.n_rows - n_rows, name="offset_val")
            values = data.backend.xp.concatenate([values, more], axis=1)
        return [values[lane * loss.n_raw : (lane + 1) * loss.n_raw] for lane in range(n_lanes)]

    def _best_constant(self, lane: int) -> tuple[np.ndarray, np.ndarray]:
        """The best constant prediction, and the raw predictions that give it."""
        loss, data, offset = self._losses[lane], self._sets[lane], self._offsets[lane]
        if offset is None:
            constant = loss.best_constant(data.targets, data.weights)
            return constant, loss.baseline(constant)
        baseline = loss.baseline_beside(data.backend, data.targets, data.weights, offset)
        return inverse_link(loss.link, CpuBackend(1), baseline[None].copy())[0], baseline

    def _first_guesses(self) -> list[WeightedTrees]:
        losses = self._losses
        constants, baselines = zip(*map(self._best_constant, range(len(losses))), strict=True)
        if self._options.init == "zero" or isinstance(losses[0], Custom):
            self._model._start, baselines = None, tuple(map(np.zeros_like, baselines))
        else:
            self._model._start = np.concatenate(constants)
        return [WeightedTrees(NO_TREES, baseline=baseline) for baseline in baselines]

    def _earlier_rounds(self, earlier: FittedTrees) -> list[WeightedTrees]:
        forest, n_lanes = self._data.carried_over(self._model._fitted_forest()), len(self._sets)
        whole = WeightedTrees(forest, tree_weights=earlier.tree_weights, baseline=earlier.baseline)
        starts = [outputs.trees_of_lane(whole, lane, n_lanes) for lane in range(n_lanes)]
        link = self._losses[0].link
        self._sets = with_residual_statistics(self._sets, earlier.bins, starts, link, self._offsets)
        return starts

    def _params(self, lane: int) -> BoostingParams:
        options, loss, data = self._options, self._losses[lane], self._sets[lane]
        trees = parameters.tree_params(options, "squared_error", "best", data)
        if (limits := column_limits(options, data)) and limits.n_drawn_columns < limits.n_columns:
            n_tried = parameters.count_drawn(options.max_features, limits.n_drawn_columns)
            if n_tried < limits.n_drawn_columns:
                trees = replace(trees, max_features=n_tried)
        return BoostingParams(
            trees=trees,
            loss=loss,
            seed=self._model._seed,
            rate=float(options.learning_rate),
            subsample=options.subsample,
            l1=options.l1_regularization,
            l2=options.l2_regularization,
            min_hessian=options.min_child_weight,
            max_step=(options.max_delta_step or math.inf) if loss.needs_bounded_steps else math.inf,
            limits=limits,
            output=lane % self._data.targets.n_outputs,
            n_given_rows=self._given.view.n_rows,
        )

    def _lane(self, number: int, part: Any, monitor: Any) -> BoostingLane:
        """The lane of one output or quantile, whose estimator so far is `part`."""
        data, options, offset = self._sets[number], self._options, self._offsets[number]
        lane = BoostingLane(
            self._params(number), self._starts[number], int(options.n_estimators), data.weights,
            data.held_out, offset=() if offset is None else tuple(offset),
        )  # fmt: skip
        so_far = _models_so_far(part, data, lane)

        def monitored(history: BoostingHistory) -> bool:
            return monitor(history.state.next_round - 1, so_far(history, None), {})

        lane = held_out.with_early_stopping(
            part, options, lane, lambda: self._best_constant(number)[1]
        )
        lane = held_out.with_scorers(
            part, lane, self._given.view, self._validation.X_val, data, so_far
        )
        return replace(lane, monitor=monitored if monitor else None)

    def _prefix_key(self) -> Hashable:
        key = self._model._prefix_key(self._given, self._model._seed, *self._validation)
        return key and (key, joblib.hash(list(map(to_host, self._offsets))))

    def plan(self, monitor: Any, show: Callable[[str], object] | None) -> Plan[None]:
        """Train the lanes. `show` is given the text for a progress bar in another process."""
        model, n_lanes = self._model, len(self._sets)
        parts = [outputs.one_of(model, lane, n_lanes) for lane in range(n_lanes)]
        lanes = [self._lane(number, part, monitor) for number, part in enumerate(parts)]
        key, jobs = None if monitor else self._prefix_key(), []
        with ensembles.progress_bar(model, n_lanes * lanes[0].length, "round") as bar:
            show = show or partial(bar.set_postfix_str, refresh=False)
            progress = Progress(show, model.scoring, lanes[0].start.n_rounds)
            for number, (data, lane) in enumerate(zip(self._sets, lanes, strict=True)):
                if lane.held_out is not None and not data.remote_trainer:
                    lane = replace(lane, on_scores=partial(progress.update, number))
                data = replace(data, targets=self._data.targets)  # which the lanes share
                jobs.append(LaneJob(data, lane, key and (key, number)))
            results = yield from together(result_of(job, bar.update) for job in jobs)
        if results[0].losses:
            self._keep(lanes, results)

    def _keep(self, lanes: list[BoostingLane], results: list[Boosted]) -> None:
        """Give the estimator the lanes' trees, and add their scores to any that it has."""
        model, all_scores, earlier = self._model, [], self._model._scores()
        for lane, boosted in zip(lanes, results, strict=True):
            records = RoundRecords(earlier, lane)
            records.catch_up(boosted.losses, boosted.scores, boosted.first_losses)
            all_scores.append(deepcopy(records.scores(boosted.model.n_rounds)))
        trees, scores = results[0].model, all_scores[0]
        if len(results) > 1:
            trees = outputs.joined_trees([boosted.model for boosted in results])
            scores = outputs.mean_scores(all_scores, [each.model.n_rounds for each in results])
        forest = self._sets[0].in_model_columns(trees.forest)
        trees = replace(trees, forest=forest, tree_weights=trees.tree_weights.copy())
        model._keep(trees, self._sets[0].model_bins, lanes[0].params.trees.max_features, scores)


def _models_so_far(before: Any, data: TrainingSet, lane: BoostingLane) -> _SoFar:
    """A maker of estimators for callbacks, which copies neither the trees nor the scores."""
    records, running = RoundRecords(before._scores(), lane), None

    def so_far(history: BoostingHistory, known: tuple[Any, np.ndarray] | None) -> Any:
        nonlocal running
        grown, n_rounds = history.trees, history.state.next_round
        running = running or RunningPredictions(
            lambda first, end: data.in_model_columns(grown.rounds(first, end))
        )
        records.catch_up(history.losses, history.scores, history.first_losses)
        rates, model = records.rates.view()[:n_rounds], before._shallow_copy()
        trees = WeightedTrees(NO_TREES, tree_weights=rates, baseline=lane.start.baseline)
        model._keep(
            trees, data.model_bins, lane.params.trees.max_features, records.scores(n_rounds)
        )
        model._model = ModelSoFar(model._model, running, known)
        return model

    return so_far
