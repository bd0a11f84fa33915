"""What forests and bagging share: members that each drew some rows, and are judged on the rest."""

from collections import deque
from collections.abc import Hashable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import accumulate, starmap
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, is_classifier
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
from gpuensemble.estimators._base import ensembles, scores
from gpuensemble.estimators._base.fitted_attributes import check_n_outputs
from gpuensemble.estimators.storage.state import draws_from_plain
from gpuensemble.training.forest.train import ForestLane
from gpuensemble.training.prediction import out_of_bag_totals
from gpuensemble.training.sampling import Sampler
from gpuensemble.training.scheduler.jobs import LaneJob
from gpuensemble.training.scheduler.plans import Plan, result_of
from gpuensemble.training.training_set import TrainingSet
from gpuensemble_kernels.common.compile import Array


def is_representative(judged: np.ndarray, heavy_rows: np.ndarray) -> bool:
    """Whether a score on the rows in this mask would speak for the heavily weighted rows too."""
    of_heavy = judged[heavy_rows].mean() if len(heavy_rows) else 1.0
    return bool(judged.any() and of_heavy >= judged.mean() / 4)


def adds_members(model: Any, n_earlier: int) -> bool:
    """Whether a fit has members to add. It warns if not."""
    if model.n_estimators == n_earlier:
        warn_caller("Warm-start fitting without increasing n_estimators does not fit new trees.")
    return model.n_estimators > n_earlier


def add_trees(
    model: Any, data: TrainingSet, lane: ForestLane, key: Hashable, earlier: FittedTrees | None
) -> Plan[None]:
    """Grow a lane's trees, and keep them after any earlier ones."""
    job = LaneJob(data, lane, key)
    with ensembles.progress_bar(model, job.length, "tree") as bar:
        forest, sampler = yield from result_of(job, bar.update)
    forest, draws = data.in_model_columns(forest), [(sampler, lane.seeds)]
    codes = data.statistic_codes() if model._leaves_rows_out() else {}
    if earlier:
        n_trees, draws = len(earlier.forest) + len(forest), earlier.draws + draws
        forest = joined([data.carried_over(earlier.forest), forest], n_trees)
        codes = codes | earlier.training_codes if was_fitted_on(model, data.n_rows) else {}
    model._model = FittedTrees(forest, data.model_bins, lane.params.max_features, draws, codes)


def all_draws(model: Any) -> list[tuple[Sampler, np.ndarray]]:
    """For each fit that added members: how they drew their rows, and their seeds."""
    return model._model.draws if ensembles.has_trees(model) else draws_from_plain(model._draws)


def seeds_of(model: Any) -> list[int]:
    """The seed of each tree."""
    return np.concatenate([seeds for _, seeds in model._model.draws]).tolist()


def counts_by_member(model: Any) -> Iterator[np.ndarray]:
    """How often each member drew each row."""
    for sampler, seeds in all_draws(model):
        for seed in seeds[:, None]:
            yield sampler.counts(CpuBackend(), seed)[0]


def _running_totals(model: Any, view: View) -> Iterator[Array]:
    """The sum of [row, channel] over more and more members."""
    if not ensembles.has_trees(model):
        yield from accumulate(starmap(model._channels_of, model._members_and_views(view)))
        return
    with closing(model._prediction_backend()) as backend:
        table, forest = model._binned(backend, view), model._fitted_trees().forest
        totals = backend.xp.zeros((table.n_rows, forest.n_channels))
        for tree in forest:
            backend.add_predictions(table, tree, totals)
            yield totals


def _totals(model: Any, view: View, one_by_one: bool) -> Iterator[tuple[Array, Array]]:
    """After more and more members: the sum of their [row, channel], and each row's number."""
    if not ensembles.has_trees(model):
        yield from model._totals_of_members(view)
        return
    with closing(model._prediction_backend()) as backend:
        table = as_in_training(model, backend, view, model._model.training_codes)
        forest = model._fitted_trees().forest
        yield from out_of_bag_totals(backend, table, forest, all_draws(model), one_by_one)


def as_in_training(
    model: Any, backend: Backend, view: View, stored: dict[int, np.ndarray]
) -> BinnedTable:
    """The training rows, with the `stored` statistics, which do not hold their own targets."""
    table, bins = model._binned(backend, view), model._model.bins
    if not stored:
        return table
    codes = backend.empty_codes(table.n_features, table.n_rows)
    codes[...], reordered = table.arrays.codes, view.source.in_row_order
    set_codes(backend, codes, {n: reordered(bins.columns[n], kept) for n, kept in stored.items()})
    return replace(table, arrays=table.arrays._replace(codes=codes))


def mean_predictions(model: Any, view: View) -> Array:
    """`predictions_of` a model that is the mean of its members."""
    totals, n_votes = deque(_totals(model, view, one_by_one=False), 1).pop()
    return totals / module_of(totals).where(n_votes > 0, n_votes, np.nan)[:, None]


def predictions_of(model: Any, view: View) -> Array:
    """Each training row's [channel] from the members that never drew it, or NaN if all did."""
    return model._out_of_bag_channels(view)


def was_fitted_on(model: Any, n_rows: int) -> bool:
    return all(sampler.n_table_rows == n_rows for sampler, _ in all_draws(model))


def _heavy_rows(model: Any) -> np.ndarray:
    return np.unique(np.concatenate([sampler.heavy_rows() for sampler, _ in all_draws(model)]))


def set_score(model: Any, view: View, targets: Targets) -> None:
    """Set `oob_score_` and the out-of-bag predictions, or remove those of an earlier fit."""
    for name in ("oob_score_", "oob_decision_function_", "oob_prediction_"):
        vars(model).pop(name, None)
    if not model.oob_score:
        return
    if not was_fitted_on(model, view.n_rows):
        raise ValueError("With warm_start=True, oob_score needs the same rows in every fit.")
    with model._prediction_backend().stage("scoring out of bag"):
        predictions = to_host(predictions_of(model, view))
    judged = ~np.isnan(predictions[:, 0])
    has_score = judged.all() or is_representative(judged, _heavy_rows(model))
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
    truth, predicted = to_host(targets.values).T, _keep_predictions(model, predictions)
    if model.n_outputs_ == 1:
        truth, predicted = truth[:, 0], predicted[:, 0]
    default: Any = scores.accuracy if is_classifier(model) else r2_score
    metric = model.oob_score if callable(model.oob_score) else default
    model.oob_score_ = metric(truth[judged], predicted[judged]) if has_score else np.nan


def drawn_rows(model: Any) -> list[np.ndarray]:
    """The rows that each member drew, in ascending order and with repeats."""
    all_counts = counts_by_member(model)
    return [np.repeat(np.arange(len(counts), dtype=np.int32), counts) for counts in all_counts]


def _keep_predictions(model: Any, predictions: np.ndarray) -> np.ndarray:
    """Store [row, channel] predictions, and return what the metric sees, as [row, output]."""
    if not is_classifier(model):
        model.oob_prediction_ = predictions[:, 0] if model.n_outputs_ == 1 else predictions
        return predictions
    padded = np.zeros((len(predictions), np.max(model.n_classes_), model.n_outputs_))
    padded[np.isnan(predictions[:, 0])] = np.nan
    for output, probabilities in enumerate(model._by_output(predictions)):
        padded[:, : probabilities.shape[1], output] = probabilities
    model.oob_decision_function_ = predictions if model.n_outputs_ == 1 else padded
    return padded.argmax(axis=1)


def votes_hard(model: Any) -> bool:
    if model.voting not in ("soft", "hard"):
        raise ValueError(f"voting must be 'soft' or 'hard'; got {model.voting!r}.")
    return model.voting == "hard"


def voting_trees(model: Any) -> FittedTrees:
    """The trees as they predict: with voting="hard", each leaf gives one class its whole vote."""
    trees = model._checked_model()
    if not (isinstance(model, ClassifierMixin) and votes_hard(model)):
        return trees
    return replace(trees, forest=trees.forest.voting(np.atleast_1d(model.n_classes_).tolist()))


def is_bagged(model: Any) -> bool:
    """Whether it is a forest or a bagging estimator of this package."""
    return hasattr(type(model), "_leaves_rows_out")


def has_out_of_bag(model: Any) -> bool:
    """Whether it is a forest or bagging estimator whose members each leave some rows out."""
    return is_bagged(model) and model._leaves_rows_out()


def check_has_out_of_bag(model: Any, data: Dataset) -> None:
    if not is_bagged(model):
        raise TypeError(
            "Out-of-bag rows need a forest or a bagging estimator of gpuensemble; got "
            f"{type(model).__module__}.{type(model).__name__}."
        )
    check_is_fitted(model)
    if not model._leaves_rows_out():
        raise ValueError("No rows are out of bag. Fit the model with bootstrap=True.")
    if not was_fitted_on(model, data.view.n_rows):
        sizes = dict.fromkeys(str(sampler.n_table_rows) for sampler, _ in all_draws(model))
        raise ValueError(
            f"X must be the rows that the model was fitted on, in the same order; it has "
            f"{data.view.n_rows} and the fit had {', then '.join(sizes)}."
        )
    check_n_outputs(model, data)


def running_means(model: Any, view: View) -> Iterator[np.ndarray]:
    """The mean [row, channel] of the first 1, 2, 3 and so on members."""
    return (to_host(totals) / n for n, totals in enumerate(_running_totals(model, view), 1))


def out_of_bag_stages(model: Any, view: View) -> Iterator[tuple[np.ndarray, np.ndarray, bool]]:
    """After each member: the means of the rows left out so far, their mask, and if they suffice."""
    heavy_rows = _heavy_rows(model)
    for totals, n_votes in _totals(model, view, one_by_one=True):
        judged = to_host(n_votes) > 0
        means = to_host(totals)[judged] / to_host(n_votes)[judged, None]
        yield means, judged, is_representative(judged, heavy_rows)


class OutOfBagAnswers(BaseEstimator):
    """Stands for a model before a scorer, and gives out-of-bag predictions for the rows asked."""

    def __init__(self, model: Any, view: View) -> None:
        self.model, self.view, self.channels = model, view, to_host(predictions_of(model, view))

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
        return scores.score_of(self.model, self.predict(rows), y, sample_weight)

    def __sklearn_tags__(self) -> Any:
        return get_tags(self.model)
