"""Threads, windows, memory and lanes are ways of working, and change no boosted model."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from sklearn.base import clone

from gpuensemble import AdaBoostClassifier, DecisionTreeClassifier, GradientBoostingClassifier
from gpuensemble.backends import boosting
from gpuensemble.backends.cpu import boosting as cpu_boosting
from gpuensemble.backends.cpu import thread_pool
from gpuensemble.backends.cpu.backend import CpuBackend
from gpuensemble.core.forest import joined
from gpuensemble.core.model import NO_TREES, WeightedTrees
from gpuensemble.data.dataset import Dataset
from gpuensemble.estimators._base import parameters
from gpuensemble.training.adaboost.train import AdaBoostLane, train_adaboost
from gpuensemble.training.adaboost.tree_learners import TreeLearner, tree_learners
from gpuensemble.training.boosting.rounds import BoostingParams
from gpuensemble.training.boosting.train import BoostingLane, train_gradient_boosting
from gpuensemble.training.losses import loss_named
from support.boosting_problems import SETTINGS, make_problem
from support.equality import (
    assert_same_bits,
    assert_same_forest,
    assert_same_model,
    assert_weight_zero_is_absence,
    raw_output,
)
from support.problems import awkward_table, classes_of


@pytest.mark.parametrize("name", SETTINGS)
def test_fifty_rounds_are_the_same_on_any_threads_in_any_memory(name, monkeypatch):
    estimator, data = make_problem(name, n_rows=700, n_rounds=50)
    alone = clone(estimator).set_params(n_jobs=1).fit(*data)
    assert len(alone) > 3
    for module in (thread_pool, cpu_boosting):
        monkeypatch.setattr(module, "WORTH_A_THREAD", 200)
    assert_same_model(estimator.set_params(n_jobs=2).fit(*data), alone)
    monkeypatch.setattr(cpu_boosting, "_POOL_BYTES", 1)
    monkeypatch.setattr(boosting, "_MOST_ROUNDS", 3)
    assert_same_model(estimator.set_params(n_jobs=5).fit(*data), alone)
    assert_same_bits(raw_output(estimator, data[0]), raw_output(alone, data[0]))


@pytest.mark.parametrize("name", SETTINGS)
def test_rows_of_weight_zero_might_as_well_be_absent(name):
    estimator, (X, y, weights) = make_problem(name, n_rows=600, n_rounds=5)
    assert_weight_zero_is_absence(estimator, X, y, weights)


def three_classes(estimator):
    """A table, its targets, and a way to make params for its trees."""
    X, signal = awkward_table(300)
    data = estimator._training_set(Dataset.given(X, classes_of(signal, 3)))

    def params(criterion, **limits):
        tree = DecisionTreeClassifier(**limits)
        return parameters.tree_params(tree, criterion, "best", data)

    return data.table, data.targets, params


FOLD, REAL = (np.arange(300) % 3 > 0) * 1.0, np.random.default_rng(0).random(300)


def test_lanes_of_gradient_boosting_equal_lanes_trained_alone():
    table, targets, params = three_classes(GradientBoostingClassifier())
    plain = BoostingParams(params("squared_error", max_depth=3), loss_named("log_loss", 0.0, 3), 1)
    limited = params("squared_error", max_leaf_nodes=6, min_samples_leaf=4, max_features=2)
    start = WeightedTrees(NO_TREES, baseline=np.zeros(3))
    lanes = [
        BoostingLane(plain, start, 7),
        BoostingLane(replace(plain, trees=limited, seed=2, subsample=0.6, l2=1.0), start, 12, REAL),
        BoostingLane(replace(plain, rate=0.9, max_step=4.0), start, 40, FOLD, 1 - FOLD, patience=2),
    ]
    together = train_gradient_boosting(CpuBackend(2), table, targets, lanes)
    assert len(together[2].losses) < 40
    for lane, history in zip(lanes, together, strict=True):
        (alone,) = train_gradient_boosting(CpuBackend(1), table, targets, [lane])
        assert_same_forest(history.model().forest, alone.model().forest)
        assert_same_bits(history.losses, alone.losses)


@pytest.mark.parametrize("random_splits", [False, True])
def test_small_nodes_get_the_splits_that_histograms_give(random_splits):
    """An L1 penalty too small to count rules out the search from rows."""
    table, targets, params = three_classes(GradientBoostingClassifier(categorical_features=[4, 5]))
    trees = params("squared_error", max_depth=8, max_features=3)
    plain = BoostingParams(
        replace(trees, random_splits=random_splits), loss_named("log_loss", 0.0, 3), 1, l2=1.0
    )
    start = WeightedTrees(NO_TREES, baseline=np.zeros(3))
    from_rows, from_histograms = (
        train_gradient_boosting(CpuBackend(1), table, targets, [BoostingLane(own, start, 9)])[0]
        for own in (plain, replace(plain, l1=1e-300))
    )
    assert_same_forest(from_rows.model().forest, from_histograms.model().forest)


@pytest.mark.parametrize("resamples", [False, True])
def test_lanes_of_adaboost_equal_lanes_trained_alone(resamples):
    table, targets, params = three_classes(AdaBoostClassifier())
    lanes = [
        AdaBoostLane(TreeLearner(params("gini", max_depth=1)), 9, 1.0, 1),
        AdaBoostLane(
            TreeLearner(params("entropy", max_depth=3, min_samples_leaf=3)), 4, 0.5, 2, FOLD
        ),
        AdaBoostLane(TreeLearner(params("gini", max_leaf_nodes=5)), 12, 0.8, 3, REAL),
    ]

    def train(lanes):
        learners = partial(tree_learners, backend := CpuBackend(2), table, targets)
        lanes = [replace(lane, resamples=resamples) for lane in lanes]
        return train_adaboost(backend, targets, lanes, learners)

    for lane, state in zip(lanes, train(lanes), strict=True):
        (alone,) = train([lane])
        assert state.votes == alone.votes
        assert_same_forest(*(joined(own.pieces, lane.n_rounds) for own in (state, alone)))
