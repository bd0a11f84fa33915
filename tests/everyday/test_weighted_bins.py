"""Weights count where bin edges are set."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import KFold

import gpuensemble as ge
from gpuensemble.model_selection import GridSearchCV, cross_validate
from support.equality import assert_same_bits, assert_same_model


def problem(n_rows=600):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 4))
    y = 2 * X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(scale=0.3, size=n_rows)
    X[rng.random(n_rows) < 0.2, 1], X[rng.random(n_rows) < 0.1, 3] = 0, np.nan
    return X, y, rng.integers(0, 5, n_rows)


def edges_of(X, weights=None, **options):
    stump = ge.DecisionTreeRegressor(max_depth=1, **options)
    return stump.fit(X, np.zeros(X.shape[0]), weights)._model.bins.edges


@pytest.mark.parametrize(
    "model",
    [
        ge.GradientBoostingRegressor(max_depth=6, random_state=0),
        ge.DecisionTreeRegressor(random_state=0),
        ge.ExtraTreesRegressor(3, random_state=0),
        ge.BaggingRegressor(n_estimators=2, bootstrap=False, max_features=3, random_state=0),
        ge.VotingRegressor([("tree", ge.DecisionTreeRegressor(random_state=0))]),
    ],
    ids=lambda model: type(model).__name__,
)
def test_whole_weights_equal_repeated_rows(model):
    X, y, counts = problem()
    weighted = clone(model).fit(X, y, counts)
    repeated = clone(model).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(weighted.predict(X), repeated.predict(X), atol=1e-6)


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, sparse.csr_array])
@pytest.mark.parametrize(
    ("n_rows", "factor"),
    [(600, 1), (600, 150), (130_000, 1)],
    ids=["small", "copies are sampled", "rows are sampled"],
)
def test_edges_are_those_of_the_repeated_table(form, n_rows, factor):
    X, _, counts = problem(n_rows)
    repeated = X.repeat(factor * counts, axis=0)
    assert_same_bits(edges_of(form(X), factor * counts), edges_of(repeated))


@pytest.mark.parametrize("factor", [0.1, 1e-300, 1e9, 1e300])
def test_the_unit_of_weight_does_not_matter(factor):
    X, _, counts = problem()
    assert_same_bits(edges_of(X, counts * factor), edges_of(X, counts))
    assert_same_bits(edges_of(X, np.full(600, factor)), edges_of(X))
    uneven = np.random.default_rng(1).lognormal(size=600) / 3
    assert_same_bits(edges_of(X, uneven * factor), edges_of(X, uneven))


def test_bins_follow_fractional_weights():
    x = np.linspace(0, 1, 3000)[:, None]
    weights = np.where(x[:, 0] > 0.5, 4.0, 1.0) * np.random.default_rng(0).uniform(0.8, 1.2, 3000)
    assert 0.7 < (edges_of(x, weights) > 0.5).mean() < 0.8  # an eighth go by range, not by weight


def test_one_huge_weight_leaves_the_other_rows_their_bins():
    x, weights = np.linspace(0, 1, 3000)[:, None], np.ones(3000)
    weights[5] = 1e9
    assert len(edges_of(x, weights)) > 230


@pytest.mark.parametrize("class_weight", [None, {1: 4}, {1: 0.7, 2: 0}, "balanced"])
def test_members_and_refits_have_the_bins_of_a_fit_alone(class_weight):
    X, y, counts = problem()
    y, tree = np.digitize(y, [1, 3]), ge.DecisionTreeClassifier(max_depth=4, random_state=0)
    trees = [tree, clone(tree).set_params(class_weight=class_weight)]
    vote = ge.VotingClassifier(list(zip("ab", trees, strict=True))).fit(X, y, counts)
    search = GridSearchCV(trees[1], {"max_depth": [4]}, cv=2).fit(X, y, sample_weight=counts)
    fitted = *vote.estimators_, search.best_estimator_
    for shared, alone in zip(fitted, [*trees, trees[1]], strict=True):
        assert_same_model(shared, clone(alone).fit(X, y, counts))


def test_folds_have_bins_from_the_sample_weights_and_not_from_y():
    X, y, counts = problem()
    tree, weighted = ge.DecisionTreeClassifier(class_weight="balanced"), {"sample_weight": counts}
    found = cross_validate(tree, X, y > 2, cv=KFold(2), params=weighted, return_estimator=True)
    for fold in found["estimator"]:
        assert_same_bits(fold._model.bins.edges, edges_of(X.repeat(counts, axis=0)))


@pytest.mark.gpu
@pytest.mark.parametrize("form", ["host", "device", "sparse"])
@pytest.mark.parametrize("kind", ["whole", "fractional"])
def test_same_edges_on_cuda(monkeypatch, form, kind):
    import cupy

    monkeypatch.setattr("gpuensemble.data.edges.SAMPLE_ROWS", 1500)
    X, y, counts = problem()
    weights = counts if kind == "whole" else counts * np.abs(y)
    table = {"host": np.asarray, "device": cupy.asarray, "sparse": sparse.csr_array}[form](X)
    given = cupy.asarray(weights) if form == "device" else weights
    assert_same_bits(edges_of(table, given, device="cuda"), edges_of(X, weights, device="cpu"))
