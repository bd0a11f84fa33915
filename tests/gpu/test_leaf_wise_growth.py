"""Trees with a limit on leaves: the CPU's trees, with subtraction and replays at any depth."""

import numpy as np
import pytest
from sklearn.base import clone

from gpuensemble import (
    AdaBoostClassifier,
    DecisionTreeClassifier,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
)
from gpuensemble.model_selection import cross_val_score
from support.boosting_problems import make_problem
from support.equality import assert_same_bits, assert_same_model

pytestmark = pytest.mark.gpu


def assert_equals_cpu(estimator, *data):
    assert_same_model(estimator.fit(*data), clone(estimator).set_params(device="cpu").fit(*data))


def leaf_wise(n_leaves, n_rounds, **options):
    limits = {"max_depth": None, "max_leaf_nodes": n_leaves}
    return GradientBoostingRegressor(n_estimators=n_rounds, random_state=0, **limits, **options)


@pytest.mark.parametrize("n_leaves", [2, 3, 8, 45, 150, 300])
def test_the_same_splits_win_as_on_the_cpu(n_leaves):
    X = np.random.default_rng(n_leaves).normal(size=(700, 3))
    assert_equals_cpu(leaf_wise(n_leaves, 2, max_bins=32), X, X[:, 0] * X[:, 1] + X[:, 2] ** 3)


@pytest.mark.parametrize("n_leaves", [5, 12, 23, 40])
def test_equal_gains_and_splits_that_only_open_the_way(n_leaves):
    X = (np.arange(128)[:, None] >> np.arange(7)) & 1
    assert_equals_cpu(leaf_wise(n_leaves, 2), X, X[:, :3].sum(axis=1) % 2 + 0.25 * X[:, 3:].sum(1))


@pytest.mark.parametrize("name", ["squared best first", "five classes", "binary stopping early"])
def test_a_round_that_is_deeper_than_its_graph_is_finished(tune, name):
    tune(unwatched_depth=1)
    estimator, data = make_problem(name, 200, 36, max_depth=None, max_leaf_nodes=12, max_bins=16)
    assert_equals_cpu(estimator, *data)


def test_adaboost_and_folds_outgrow_their_graph_too(tune):
    tune(unwatched_depth=1)
    X = np.random.default_rng(0).normal(size=(200, 3))
    y, tree = X[:, 0] * X[:, 1] > X[:, 2], DecisionTreeClassifier(max_leaf_nodes=7)
    assert_equals_cpu(AdaBoostClassifier(tree, n_estimators=8, random_state=0), X, y)
    model = GradientBoostingClassifier(n_estimators=5, max_depth=None, max_bins=8, random_state=0)
    on_gpu, on_cpu = (
        cross_val_score(model.set_params(device=device), X, y, cv=3, scoring="neg_log_loss")
        for device in ("cuda", "cpu")
    )
    assert_same_bits(on_gpu, on_cpu)


def test_a_tree_that_is_one_long_branch_needs_few_waits(counters):
    X = np.arange(40.0)[:, None]
    model = leaf_wise(31, 40, learning_rate=0.001)
    counters.reset()
    model.fit(X, 4 ** X[:, 0] * 1e-6)
    assert counters.snapshot()["host"]["host_syncs"] < 40
    assert max(tree.get_depth() for tree in model.estimators_[:, 0]) > 16
    assert_equals_cpu(model, X, 4 ** X[:, 0] * 1e-6)


def test_thirty_one_leaves_are_replayed_with_few_waits(counters):
    X = np.random.default_rng(0).normal(size=(300, 3))
    counts = []
    for n_rounds in (10, 50):
        counters.reset()
        leaf_wise(31, n_rounds, max_bins=16).fit(X, X[:, 0] * X[:, 1])
        counts.append(counters.snapshot()["host"])
    assert counts[1]["host_syncs"] - counts[0]["host_syncs"] < 0.5 * 40
    assert counts[1]["graph_launches"] - counts[0]["graph_launches"] >= 39


def test_255_leaves_of_a_wide_table_keep_subtraction(monkeypatch):
    from gpuensemble.backends.cuda.backend import CudaBackend

    growers, round_grower = [], CudaBackend.round_grower

    def kept(*arguments):
        growers.append(round_grower(*arguments))
        return growers[-1]

    monkeypatch.setattr(CudaBackend, "round_grower", kept)
    X = np.random.default_rng(0).normal(size=(400, 28))
    assert_equals_cpu(leaf_wise(255, 1), X, X[:, 0] * X[:, 1])
    assert [grower.queue.subtracts for grower in growers] == [True]
