from itertools import pairwise

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from gpuensemble import DecisionTreeClassifier, DecisionTreeRegressor, RandomForestClassifier
from support.naive_tree import MISSING, NaiveTree


@pytest.fixture(autouse=True)
def _trees_order_all_levels(monkeypatch):
    """In tables this small most would become statistics, which the engine takes as numbers."""
    monkeypatch.setattr("gpuensemble.data.levels._ROWS_FOR_LEVELS", {MISSING: 0})


@st.composite
def problems(draw, criterion):
    """Few distinct values, so that ties, gaps and pure nodes are common."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    n_rows, n_features = draw(st.integers(1, 45)), draw(st.integers(1, 5))
    X = rng.integers(0, rng.choice([1, 2, 5, 30], n_features), (n_rows, n_features)).astype(float)
    X[rng.random(X.shape) < rng.choice([0, 0, 0.2, 0.7], n_features)] = np.nan
    n_outputs, n_values = draw(st.sampled_from([1, 1, 1, 2])), draw(st.sampled_from([2, 2, 3, 7]))
    y = rng.integers(0, n_values, (n_rows, n_outputs))
    if criterion == "squared_error":
        y += draw(st.sampled_from([0, -3, 1000]))
    weights = rng.integers(0, 4, n_rows) if draw(st.booleans()) else np.ones(n_rows, int)
    assume(y[weights > 0].any())
    is_category = rng.random(n_features) < draw(st.sampled_from([0, 0.5]))
    may_constrain = n_outputs == 1 and (n_values == 2 or criterion not in ("gini", "entropy"))
    directions = (rng.integers(-1, 2, n_features) * ~is_category).tolist()
    options = {
        "criterion": criterion,
        "splitter": draw(st.sampled_from(["best", "random"])),
        "max_features": draw(st.integers(1, n_features)),
        "max_depth": draw(st.sampled_from([None, None, 1, 3])),
        "min_samples_split": draw(st.sampled_from([2, 2, 6])),
        "min_samples_leaf": draw(st.sampled_from([1, 1, 2, 4])),
        "min_weight_fraction_leaf": draw(st.sampled_from([0.0, 0.0, 0.1])),
        "min_impurity_decrease": draw(st.sampled_from([0.0, 0.0, 0.0123456])),
        "monotonic_cst": directions if may_constrain and draw(st.booleans()) else None,
        "categorical_features": np.flatnonzero(is_category).tolist(),
    }
    return X, y, weights, options


def codes_of(X, counted):
    """One bin for each distinct value among the counted rows."""
    columns = [np.searchsorted(np.unique(column[counted]), column) for column in X.T]
    return np.where(np.isnan(X), MISSING, np.transpose(columns))


def assert_equals_naive(tree, X, naive):
    view, packed = tree.tree_, tree._model.forest.nodes[:, 0].tolist()
    tests = [
        None if view.feature[node] < 0 else (test >> 9, test & 255, bool(test & 256))
        for node, test in enumerate(packed)
    ]
    bins = tree._model.bins
    naive.places = [bins.bin_places[first : last + 1] for first, last in pairwise(bins.edge_start)]
    nodes = naive.build(tests + [None] * 2 * len(X))
    assert tests == [node.test for node in nodes]
    assert_array_equal(view.n_node_samples, [len(node.rows) for node in nodes])
    assert_array_equal(view.weighted_n_node_samples, [naive.weight(node.rows) for node in nodes])
    assert_allclose(view.impurity, [node.impurity for node in nodes], rtol=1e-9, atol=1e-9)
    reached = tree.apply(X)
    output = tree.predict_proba(X) if naive.classifies else tree.predict(X).reshape(len(X), -1)
    output = np.hstack(output) if isinstance(output, list) else output
    for number, node in enumerate(nodes):
        if node.test is None:
            assert_array_equal(reached[node.rows], number)
            assert_allclose(output[node.rows[0]], node.value, rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error", "poisson"])
@settings(max_examples=400)
@given(data=st.data(), seed=st.integers(0, 2**32 - 1))
def test_a_tree_equals_the_naive_one(criterion, data, seed):
    X, y, weights, options = data.draw(problems(criterion))
    kind = DecisionTreeClassifier if criterion in ("gini", "entropy") else DecisionTreeRegressor
    tree = kind(random_state=seed, **options).fit(X, y, weights)
    naive = NaiveTree(codes_of(X, weights > 0), y, weights, seed=seed, **options)
    assert_equals_naive(tree, X, naive)


@settings(max_examples=60)
@given(problem=problems("gini"))
@pytest.mark.filterwarnings("ignore:A column-vector")
def test_a_forests_trees_equal_naive_ones_on_their_draws(problem):
    X, y, weights, options = problem
    del options["splitter"]
    forest = RandomForestClassifier(3, random_state=0, **options).fit(X, y, weights)
    for tree, drawn in zip(forest.estimators_, forest.estimators_samples_, strict=True):
        counts, codes = np.bincount(drawn, minlength=len(X)), codes_of(X, weights > 0)
        naive = NaiveTree(codes, y, counts, seed=tree.random_state, splitter="best", **options)
        assert_equals_naive(tree, X, naive)
