"""Threads, batches, lanes and cache copies are ways of working, and change no result."""

import numpy as np
import pytest
from sklearn.base import clone

from gpuensemble import ExtraTreesRegressor, RandomForestClassifier
from gpuensemble.backends.cpu import backend as cpu_backend
from gpuensemble.backends.cpu.backend import CpuBackend
from gpuensemble.data.dataset import Dataset
from gpuensemble.estimators._base import parameters
from gpuensemble.training.forest.train import ForestLane, train_bagged_trees
from support.equality import (
    assert_same_bits,
    assert_same_forest,
    assert_same_model,
    assert_weight_zero_is_absence,
    raw_output,
)
from support.problems import SETTINGS, awkward_table, classes_of, make_problem, setting_name

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")


@pytest.mark.parametrize("setting", SETTINGS, ids=setting_name)
def test_threads_batches_and_pieces_change_nothing(setting, monkeypatch):
    estimator, data = make_problem(setting, n_rows=1500, n_trees=17)
    alone = clone(estimator).set_params(n_jobs=1).fit(*data)
    expected = raw_output(alone, data[0])
    monkeypatch.setattr(cpu_backend, "_CELLS_WORTH_A_THREAD", 1)
    monkeypatch.setattr(CpuBackend, "scratch_bytes", lambda self: 20_000)
    for n_jobs in (2, 5):
        assert_same_model(estimator.set_params(n_jobs=n_jobs).fit(*data), alone)
        assert_same_bits(raw_output(estimator, data[0]), expected)


@pytest.mark.parametrize("kind", [RandomForestClassifier, ExtraTreesRegressor])
def test_lanes_trained_together_equal_lanes_trained_alone(kind):
    X, signal = awkward_table(300)
    rng, y = np.random.default_rng(0), classes_of(signal, 3)
    data = kind()._training_set(Dataset.given(X, y))
    table, targets = data.table, data.targets

    def lane(n_trees, weights, bootstrap, **limits):
        model = kind(**limits)
        params = parameters.tree_params(model, model.criterion, "best", data)
        return ForestLane(params, rng.integers(0, 2**32, n_trees, np.uint32), weights, bootstrap)

    lanes = [
        lane(7, None, True, max_depth=3),
        lane(9, rng.random(300), False, max_features=2, min_samples_leaf=4),
        lane(5, (np.arange(300) % 3 > 0) * 1.0, True, max_leaf_nodes=6),
        lane(3, rng.integers(0, 3, 300) * 1.0, False, ccp_alpha=0.01),
    ]
    together = train_bagged_trees(CpuBackend(1), table, targets, lanes)
    for own, trained in zip(lanes, together, strict=True):
        (alone,) = train_bagged_trees(CpuBackend(1), table, targets, [own])
        assert_same_forest(trained.forest, alone.forest)


@pytest.mark.parametrize("setting", SETTINGS, ids=setting_name)
def test_rows_of_weight_zero_might_as_well_be_absent(setting):
    estimator, (X, y, weights) = make_problem(setting, n_rows=600, n_trees=3)
    assert_weight_zero_is_absence(estimator, X, y, weights)


@pytest.mark.parametrize("setting", [SETTINGS[i] for i in (0, 3, 7, 8, 12)], ids=setting_name)
def test_leaves_of_a_long_table_hold_the_rows_that_reach_them(setting):
    """Subtrees of a long table grow on nested copies of it, with their rows renumbered."""
    estimator, (X, y, _) = make_problem(setting, n_rows=400_000, n_trees=1, min_samples_leaf=5)
    forest = estimator.set_params(oob_score=False).fit(X, y)
    tree, drawn = forest.estimators_[0], forest.estimators_samples_[0]
    reached, view = tree.apply(X[drawn]), tree.tree_
    leaves, weight = view.feature < 0, np.bincount(reached, minlength=view.node_count)
    assert_same_bits(weight[leaves] * 1.0, view.weighted_n_node_samples[leaves])
    first_channel = y[drawn].reshape(len(drawn), -1)[:, 0]
    first_channel = first_channel == 0 if hasattr(tree, "classes_") else first_channel
    means = np.bincount(reached, first_channel, view.node_count)[leaves] / weight[leaves]
    np.testing.assert_allclose(view.value[leaves, 0, 0], means, rtol=1e-12)
