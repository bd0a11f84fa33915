"""What forests and bagging share: members that each drew some rows, and are judged on the rest."""

from abc import abstractmethod
from collections import deque
from collections.abc import Hashable, Iterator
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.metrics import r2_score
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from gpuensemble.backends.cpu.backend import CpuBackend
from gpuensemble.backends.protocol import Backend
from gpuensemble.core.arrays import module_of, to_host
from gpuensemble.core.caller import warn_caller
from gpuensemble.core.forest import joined
from gpuensemble.core.model import FittedTrees
from gpuensemble.core.table import BinnedTable
from gpuensemble.data.binning import set_codes
from gpuensemble.data.dataset import Dataset
from gpuensemble.data.targets import Targets
from gpuensemble.data.views import View
from gpuensemble.estimators.base import TreeClassifier, TreeRegressor
from gpuensemble.estimators.ensemble import Ensemble
from gpuensemble.estimators.fitted_attributes import check_n_outputs
from gpuensemble.training.forest.train import ForestLane
from gpuensemble.training.prediction import out_of_bag_totals
from gpuensemble.training.sampling import Sampler
from gpuensemble.training.scheduler.jobs import LaneJob
from gpuensemble.training.scheduler.plans import Plan, result_of
from gpuensemble.training.training_set import TrainingSet
from gpuensemble_kernels.common.compile import Array

_OUT_OF_BAG_ATTRIBUTES = ("oob_score_", "oob_decision_function_", "oob_prediction_")


def is_representative(judged: np.ndarray, heavy_rows: np.ndarray) -> bool:
    """Whether a score on the rows in this mask would speak for the heavily weighted rows too."""
    of_heavy = judged[heavy_rows].mean() if len(heavy_rows) else 1.0
    return bool(judged.any() and of_heavy >= judged.mean() / 4)


class Bagged(Ensemble):
    def _adds_members(self, n_earlier: int) -> bool:
        if self.n_estimators == n_earlier:
            warn_caller(
                "Warm-start fitting without increasing n_estimators does not fit new trees."
            )
        return self.n_estimators > n_earlier

    def _add_trees(
        self, data: TrainingSet, lane: ForestLane, prefix_key: Hashable, earlier: FittedTrees | None
    ) -> Plan[None]:
        job = LaneJob(data, lane, prefix_key)
        with self._progress_bar(job.length, "tree") as bar:
            forest, sampler = yield from result_of(job, bar.update)
        forest, draws = data.in_model_columns(forest), [(sampler, lane.seeds)]
        codes = data.statistic_codes() if self._leaves_rows_out() else {}
        if earlier:
            n_trees, draws = len(earlier.forest) + len(forest), earlier.draws + draws
            forest = joined([data.carried_over(earlier.forest), forest], n_trees)
            codes = codes | earlier.training_codes if self._was_fitted_on(data.n_rows) else {}
        self._model = FittedTrees(forest, data.model_bins, lane.params.max_features, draws, codes)

    def _all_draws(self) -> list[tuple[Sampler, np.ndarray]]:
        """For each fit that added members: how they drew their rows, and their seeds."""
        return self._checked_model().draws

    def _counts_by_member(self) -> Iterator[np.ndarray]:
        for sampler, seeds in self._all_draws():
            for seed in seeds[:, None]:
                yield sampler.counts(CpuBackend(), seed)[0]

    def _leaves_rows_out(self) -> bool:
        """By its parameters."""
        return bool(self.bootstrap)

    def _running_totals(self, view: View) -> Iterator[Array]:
        """The sum of [row, channel] over more and more members."""
        with closing(self._prediction_backend()) as backend:
            table, forest = self._binned(backend, view), self._fitted_trees().forest
            totals = backend.xp.zeros((table.n_rows, forest.n_channels))
            for tree in forest:
                backend.add_predictions(table, tree, totals)
                yield totals

    def _out_of_bag_totals(self, view: View, one_by_one: bool) -> Iterator[tuple[Array, Array]]:
        """After more and more members: the sum of their [row, channel], and each row's number."""
        with closing(self._prediction_backend()) as backend:
            table, forest = self._as_in_training(backend, view), self._fitted_trees().forest
            yield from out_of_bag_totals(backend, table, forest, self._all_draws(), one_by_one)

    def _as_in_training(self, backend: Backend, view: View) -> BinnedTable:
        """The training rows, with statistics that do not hold their own targets."""
        table, bins = self._binned(backend, view), self._model.bins
        if not (stored := self._model.training_codes):
            return table
        codes = backend.empty_codes(table.n_features, table.n_rows)
        codes[...], reordered = table.arrays.codes, view.source.in_row_order
        set_codes(backend, codes, {n: reordered(bins.columns[n], own) for n, own in stored.items()})
        return replace(table, arrays=table.arrays._replace(codes=codes))

    def _out_of_bag(self, view: View) -> Array:
        """Each training row's mean over the members that never drew it, or NaN if all did."""
        totals, n_votes = deque(self._out_of_bag_totals(view, one_by_one=False), 1).pop()
        return totals / module_of(totals).where(n_votes > 0, n_votes, np.nan)[:, None]

    def _was_fitted_on(self, n_rows: int) -> bool:
        return all(sampler.n_table_rows == n_rows for sampler, _ in self._all_draws())

    def _heavy_rows(self) -> np.ndarray:
        return np.unique(np.concatenate([own.heavy_rows() for own, _ in self._all_draws()]))

    def _score_out_of_bag(self, view: View, targets: Targets) -> None:
        for name in _OUT_OF_BAG_ATTRIBUTES:
            self.__dict__.pop(name, None)
        if not self.oob_score:
            return
        if not self._was_fitted_on(view.n_rows):
            raise ValueError("With warm_start=True, oob_score needs the same rows in every fit.")
        with self._prediction_backend().stage("scoring out of bag"):
            predictions = to_host(self._out_of_bag(view))
        judged = ~np.isnan(predictions[:, 0])
        has_score = judged.all() or is_representative(judged, self._heavy_rows())
        if judged.any() and not has_score:
            warn_caller(
                "Some inputs do not have OOB scores: every member drew most of the rows to which "
                "class_weight or sample_weight gives much weight. A score without them would "
                "mislead, so oob_score_ is NaN. More members would cover them."
            )
        elif not judged.all():
            warn_caller(
                f"Some inputs do not have OOB scores: every member drew "
                f"{np.count_nonzero(~judged)} of the {len(judged)} rows. Those are NaN, and left "
                "out of oob_score_. More members would cover them."
            )
        truth, predicted = to_host(targets.values).T, self._keep_out_of_bag(predictions)
        if self.n_outputs_ == 1:
            truth, predicted = truth[:, 0], predicted[:, 0]
        metric = self.oob_score if callable(self.oob_score) else self._default_metric
        self.oob_score_ = metric(truth[judged], predicted[judged]) if has_score else np.nan

    @abstractmethod
    def _keep_out_of_bag(self, predictions: np.ndarray) -> np.ndarray:
        """Store [row, channel] predictions, and return what the metric sees, as [row, output]."""

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """The rows that each member drew, in ascending order and with repeats."""
        return [
            np.repeat(np.arange(len(counts), dtype=np.int32), counts)
            for counts in self._counts_by_member()
        ]


class BaggedClassifier(Bagged, TreeClassifier):
    def _votes_hard(self) -> bool:
        if self.voting not in ("soft", "hard"):
            raise ValueError(f"voting must be 'soft' or 'hard'; got {self.voting!r}.")
        return self.voting == "hard"

    def _fitted_trees(self) -> FittedTrees:
        model, widths = self._checked_model(), np.atleast_1d(self.n_classes_).tolist()
        return replace(model, forest=model.forest.voting(widths)) if self._votes_hard() else model

    def _keep_out_of_bag(self, predictions: np.ndarray) -> np.ndarray:
        by_output = self._by_output(predictions)
        padded = np.zeros((len(predictions), np.max(self.n_classes_), self.n_outputs_))
        padded[np.isnan(predictions[:, 0])] = np.nan
        for output, probabilities in enumerate(by_output):
            padded[:, : probabilities.shape[1], output] = probabilities
        self.oob_decision_function_ = predictions if self.n_outputs_ == 1 else padded
        return padded.argmax(axis=1)

    @staticmethod
    def _default_metric(truth: np.ndarray, predicted: np.ndarray) -> float:
        return float((truth == predicted).reshape(len(truth), -1).all(axis=1).mean())


class BaggedRegressor(Bagged, TreeRegressor):
    _default_metric: Any = staticmethod(r2_score)

    def _keep_out_of_bag(self, predictions: np.ndarray) -> np.ndarray:
        self.oob_prediction_ = predictions[:, 0] if self.n_outputs_ == 1 else predictions
        return predictions


def has_out_of_bag(model: Any) -> bool:
    """Whether it is a forest or bagging estimator whose members each leave some rows out."""
    return isinstance(model, Bagged) and model._leaves_rows_out()


def check_has_out_of_bag(model: Any, data: Dataset) -> None:
    if not isinstance(model, Bagged):
        raise TypeError(
            "Out-of-bag rows need a forest or a bagging estimator of gpuensemble; got "
            f"{type(model).__module__}.{type(model).__name__}."
        )
    check_is_fitted(model)
    if not model._leaves_rows_out():
        raise ValueError("No rows are out of bag. Fit the model with bootstrap=True.")
    if not model._was_fitted_on(data.view.n_rows):
        sizes = dict.fromkeys(str(sampler.n_table_rows) for sampler, _ in model._all_draws())
        raise ValueError(
            f"X must be the rows that the model was fitted on, in the same order; it has "
            f"{data.view.n_rows} and the fit had {', then '.join(sizes)}."
        )
    check_n_outputs(model, data)


def running_means(model: Bagged, view: View) -> Iterator[np.ndarray]:
    """The mean [row, channel] of the first 1, 2, 3 and so on members."""
    return (to_host(totals) / n for n, totals in enumerate(model._running_totals(view), 1))


def out_of_bag_stages(model: Bagged, view: View) -> Iterator[tuple[np.ndarray, np.ndarray, bool]]:
    """After each member: the means of the rows left out so far, their mask, and if they suffice."""
    heavy_rows = model._heavy_rows()
    for totals, n_votes in model._out_of_bag_totals(view, one_by_one=True):
        judged = to_host(n_votes) > 0
        means = to_host(totals)[judged] / to_host(n_votes)[judged, None]
        yield means, judged, is_representative(judged, heavy_rows)


class OutOfBagAnswers(BaseEstimator):
    """Stands for a model before a scorer, and gives out-of-bag predictions for the rows asked."""

    def __init__(self, model: Any, view: View) -> None:
        self.model, self.view, self.channels = model, view, to_host(model._out_of_bag(view))

    @property
    def classes_(self) -> Any:
        return self.model.classes_

    def predict(self, rows: np.ndarray) -> np.ndarray:
        if is_classifier(self.model):
            return self.model._winners(self.channels[rows])
        return self.channels[rows, 0] if self.model.n_outputs_ == 1 else self.channels[rows]

    def predict_proba(self, rows: np.ndarray) -> Any:
        by_output = self.model._by_output(self.channels[rows])
        return by_output[0] if self.model.n_outputs_ == 1 else by_output

    def score(self, rows: np.ndarray, y: Any, sample_weight: Any = None) -> float:
        return self.model._score_of(self.predict(rows), y, sample_weight)

    def __sklearn_tags__(self) -> Any:
        return get_tags(self.model)
