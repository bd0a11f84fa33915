"""`interaction_cst` and `max_features_per_tree`."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import ensemble

import gpuensemble as ge
from support.equality import assert_same_forest

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.integers(0, 10, (1500, 12)), columns=list("abcdefghijkl"))
X["l"] = RNG.integers(0, 300, 1500)
Y = np.sin(X).prod(axis=1) * 30 + np.sin(X).sum(axis=1) + RNG.normal(size=1500)
X["l"] = X["l"].astype(str)  # which becomes more than one feature


def paths(tree, node=0, above=frozenset()):
    if tree.children_left[node] < 0:
        yield above
        return
    for child in (tree.children_left[node], tree.children_right[node]):
        yield from paths(tree, child, above | {int(tree.feature[node])})


def fit(**options):
    options = {"n_estimators": 30, "max_depth": 6, "random_state": 0} | options
    return ge.GradientBoostingRegressor(**options).fit(X, Y)


def all_paths(model):
    return {path for member in model.estimators_.ravel() for path in paths(member.tree_)}


MANY = [set(group) for group in combinations(range(9), 3)]


@pytest.mark.parametrize("more", [{}, {"max_features": 1}, {"max_leaf_nodes": 20}])
@pytest.mark.parametrize(
    ("given", "groups"),
    [
        ([{0, 1}, (1, 2, 11)], [{0, 1}, {1, 2, 11}, set(range(3, 11))]),
        ([["a", "l"], range(1, 11)], [{0, 11}, set(range(1, 11))]),
        (MANY, [*MANY, {9, 10, 11}]),
        ("pairwise", list(map(set, combinations(range(12), 2)))),
        ("no_interactions", [{column} for column in range(12)]),
    ],
)
def test_no_path_leaves_its_group(given, groups, more):
    found = all_paths(fit(interaction_cst=given, **more))
    assert all(any(path <= group for group in groups) for path in found)
    assert max(map(len, found)) >= min(3, max(map(len, groups)))
    assert len(set().union(*found)) >= 10


def test_named_constraints_equal_their_groups_and_one_group_changes_nothing():
    listed = fit(interaction_cst=list(combinations(range(12), 2)), max_features=2)
    pairwise = fit(interaction_cst="pairwise", max_features=2)
    assert_same_forest(pairwise._model.forest, listed._model.forest)
    assert_same_forest(fit(interaction_cst=[range(12)])._model.forest, fit()._model.forest)


@pytest.mark.parametrize("groups", [[[0, 1], [1, 2, 3]], "pairwise"])
def test_the_model_is_scikit_learns(groups):
    options, numbers = {"interaction_cst": groups, "max_iter": 5}, X.iloc[:, :6]
    ours, theirs = (
        m.HistGradientBoostingRegressor(**options).fit(numbers, Y) for m in (ge, ensemble)
    )
    assert_allclose(ours.predict(numbers), theirs.predict(numbers), atol=1e-6)


@pytest.mark.parametrize("groups", [[0, 1], ["a", "b"], [[12]], [[-1]], [["z"]], [[0.5]], [[True]]])
def test_wrong_groups_are_refused(groups):
    with pytest.raises(ValueError, match="interaction_cst"):
        fit(interaction_cst=groups)


def test_groups_as_sets_can_be_saved(tmp_path):
    ge.save(fit(interaction_cst=[{0, 1}, {2}], n_estimators=1), tmp_path / "model.gpe")
    assert ge.load(tmp_path / "model.gpe").interaction_cst == [{0, 1}, {2}]


@pytest.mark.parametrize(("share", "n"), [(0.25, 3), (2, 2), ("sqrt", 3)])
def test_each_tree_draws_its_own_columns(share, n):
    model = fit(max_features_per_tree=share, n_estimators=200)
    by_tree = [frozenset().union(*paths(member.tree_)) for member in model.estimators_.ravel()]
    assert {len(columns) for columns in by_tree} == {n}
    uses = np.bincount([column for columns in by_tree for column in columns])
    assert 0.5 < uses.min() / uses.mean() < uses.max() / uses.mean() < 1.5


def test_a_node_draws_from_its_trees_columns():
    """Half the trees have the best column, and half of their roots draw it."""
    numbers, options = X.iloc[:, :8], {"max_features_per_tree": 0.5, "max_features": 0.5}
    model = ge.GradientBoostingRegressor(n_estimators=800, max_depth=1, learning_rate=0, **options)
    model.set_params(random_state=0).fit(numbers, numbers["c"])
    assert 0.2 < np.mean([member.tree_.feature[0] == 2 for member in model.estimators_[:, 0]]) < 0.3
