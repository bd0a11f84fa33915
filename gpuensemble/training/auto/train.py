"""Training members on folds, predicting each fold's held-out rows, and joining the models."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import reduce
from statistics import median_high
from time import monotonic
from typing import NamedTuple

import numpy as np

from gpuensemble.core.arrays import to_host
from gpuensemble.core.forest import joined
from gpuensemble.core.mixture import Mixture, member_bins
from gpuensemble.core.model import FittedTrees
from gpuensemble.core.structure import gain_importances
from gpuensemble.core.table import Bins
from gpuensemble.training.auto.features import Columns, FoldFeatures, FoldSet, StatisticName
from gpuensemble.training.auto.folds import Fold
from gpuensemble.training.auto.lanes import lane_of
from gpuensemble.training.auto.portfolio import Member
from gpuensemble.training.auto.selection import weighted_mean
from gpuensemble.training.boosting.train import BoostingLane
from gpuensemble.training.prediction import member_prediction
from gpuensemble.training.scheduler.jobs import LaneJob
from gpuensemble.training.scheduler.lane_errors import errors_belong_to
from gpuensemble.training.scheduler.plans import Plan, attempt, result_of, together
from gpuensemble.training.training_set import TrainingSet


class OutOfTimeError(ValueError):
    """Ends a lane whose time is up. As a `ValueError` it leaves the rest of its batch running."""


class FoldModel(NamedTuple):
    """One member's model for one fold."""

    trees: FittedTrees  # in the fold's bins
    statistics: list[StatisticName]  # as in `FoldSet`


@dataclass(eq=False)
class Trained:
    """A member that has been trained on all folds."""

    member: Member
    sources: list[Columns]  # of its statistics
    models: list[FoldModel]
    out_of_fold: np.ndarray  # float64 [row, channel]; NaN where no fold predicts
    seconds: float  # summed over the folds


class Trainer:
    """Trains members on one training set, through the scheduler."""

    def __init__(
        self,
        data: TrainingSet,
        weights: np.ndarray,
        dates: np.ndarray,
        seed: int,
        report: Callable[[float], object],
    ) -> None:
        """`report` is told of progress, in fits of one member to one fold."""
        self._data, self._weights, self._seed, self._report = data, weights, seed, report
        self._whole = Fold(-1, weights, None, np.arange(0))
        self.features = FoldFeatures(data, weights, dates)
        self._sets: dict[tuple[tuple[Columns, ...], Fold], list[FoldSet]] = {}

    def _on_fold(
        self, member: Member, fold: Fold, fold_set: FoldSet, deadline: float | None
    ) -> Plan[tuple[FoldModel, np.ndarray]]:
        """The fold's model, and its predictions for the rows that the fold tests."""
        data = fold_set.data
        lane = lane_of(member, fold, fold_set, self.features.n_shared, self._seed)
        job = LaneJob(data, lane)

        def check_time(_: float) -> None:
            if deadline is not None and not data.remote_trainer and monotonic() > deadline:
                with errors_belong_to(job):
                    raise OutOfTimeError

        result = yield from result_of(job, check_time)
        if isinstance(lane, BoostingLane):
            trees = FittedTrees(
                result.model.forest, data.bins, lane.params.trees.max_features,
                tree_weights=result.model.tree_weights, baseline=result.model.baseline,
                combination="sum", link=lane.params.loss.link,
            )  # fmt: skip
        else:
            trees = FittedTrees(result.forest, data.bins, lane.params.max_features)
        predicted = np.empty((0, 1))
        if len(fold.tested):
            with closing(data.backend), data.backend.stage("predicting"):
                table = self.features.table_of(fold_set, fold.tested)
                predicted = to_host(member_prediction(trees, data.backend, table))
            trees.forest.derived.clear()  # copies of the trees, which are not needed again
        return FoldModel(trees, fold_set.statistics), predicted

    def trained(
        self, member: Member, pairs: Sequence[Columns], folds: list[Fold], deadline: float | None
    ) -> Plan[Trained | None]:
        """The member, with statistics of these pairs too; None if the deadline passes first."""
        sources = [*self.features.needed, *pairs]
        if (key := (tuple(sources), folds[0])) not in self._sets:
            self._sets[key] = self.features.fold_sets(sources, folds)
        attempts = yield from together(
            attempt(self._on_fold(member, fold, fold_set, deadline), self._report)
            for fold, fold_set in zip(folds, self._sets[key], strict=True)
        )
        for error in filter(None, (each.error for each in attempts)):
            if not isinstance(error, OutOfTimeError):
                raise error
        if any(each.error for each in attempts):
            return None
        models, predictions = zip(*(each.result for each in attempts), strict=True)
        totals = np.zeros((self._data.n_rows, predictions[0].shape[1]))
        n_times = np.zeros((self._data.n_rows, 1))
        for fold, predicted in zip(folds, predictions, strict=True):
            totals[fold.tested] += predicted
            n_times[fold.tested] += 1
        totals /= np.where(n_times > 0, n_times, np.nan)
        return Trained(member, sources, list(models), totals, sum(a.seconds for a in attempts))

    def all_trained(
        self, members: Sequence[Member], folds: list[Fold], deadline: float | None
    ) -> Plan[list[Trained]]:
        """The members that finish in time. The first always does, and shows which pairs to add."""
        first = yield from self.trained(members[0], [], folds, None)
        assert first is not None
        if deadline is None:
            pairs = self.useful_pairs(first)
            rest = yield from together(self.trained(m, pairs, folds, None) for m in members[1:])
            return [first, *filter(None, rest)]
        found, pairs = [first], self.useful_pairs(first) if monotonic() < deadline else []
        for member in members[1:]:  # one by one, since a batch's members all finish late
            if monotonic() < deadline:
                found += filter(None, [(yield from self.trained(member, pairs, folds, deadline))])
        return found

    def useful_pairs(self, first: Trained) -> list[Columns]:
        """The pairs of category columns that explain some of what a member left unexplained."""
        if len(self.features.named) < 2:
            return []
        targets, predicted = self.features.targets, first.out_of_fold.T
        actual, model = targets.values, self.mixture([first], np.ones(1))
        if targets.classes is not None:
            labels = np.arange(len(predicted) == 2, len(predicted))
            actual, predicted = actual == labels[:, None], predicted[labels]
        with self._data.backend.stage("finding statistics"):
            return self.features.useful_pairs(importances(model), actual / 2 - predicted / 2)

    def refitted(self, found: Trained, folds: list[Fold]) -> Plan[Trained]:
        """The member with one model of all rows.

        It is as long as that of the largest fold, or of the median fold, since one may be unusual.
        """
        largest = found.models[int(np.argmax([np.count_nonzero(fold.weights) for fold in folds]))]
        usual = median_high(model.trees.n_rounds for model in found.models)
        n_estimators = max(largest.trees.n_rounds, usual) or len(folds) * len(largest.trees.forest)
        member = replace(found.member, n_estimators=n_estimators)
        pairs = [columns for columns in found.sources if len(columns) > 1]
        again = yield from self.trained(member, pairs, [self._whole], None)
        assert again is not None
        return replace(found, models=again.models, seconds=found.seconds + again.seconds)

    def mixture(self, members: Sequence[Trained], weights: np.ndarray) -> Mixture:
        """The model of these members, with only the statistics that they have."""
        names = (name for found in members for model in found.models for name in model.statistics)
        statistics, numbers = self.features.kept(names)
        bins, n_shared = self._data.table.bins, self.features.n_shared
        shared = member_bins(bins, statistics)
        joined_members = [_averaged(found.models, shared, n_shared, numbers) for found in members]
        return Mixture(bins, statistics, joined_members, weights)


def _averaged(
    models: Sequence[FoldModel], bins: Bins, n_shared: int, numbers: dict[StatisticName, int]
) -> FittedTrees:
    """The mean of the folds' raw predictions, as one model in `bins`."""
    first, n_trees = models[0].trees, sum(len(model.trees.forest) for model in models)
    runs = (
        (model.trees.trees_of(raw) if first.n_rounds else model.trees.forest).on_features(
            np.array([*range(n_shared), *map(numbers.__getitem__, model.statistics)], np.uint32)
        )
        for raw in range(max(1, len(first.baseline)))
        for model in models
    )
    return replace(
        first,
        forest=joined(runs, n_trees),
        bins=bins,
        tree_weights=np.concatenate([model.trees.tree_weights for model in models]) / len(models),
        baseline=reduce(np.add, (model.trees.baseline / len(models) for model in models)),
    )


def importances(model: Mixture) -> np.ndarray:
    """Each column's share of a member's gain, averaged by the members' weights."""
    shares = [gain_importances(member.forest, member.bins) for member in model.members]
    totals = model.by_column(weighted_mean(shares, model.weights))
    return totals / (totals.sum() or 1.0)
