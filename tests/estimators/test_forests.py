import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import accuracy_score, balanced_accuracy_score, r2_score

from gpuensemble import (
    DecisionTreeRegressor,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from support.equality import assert_same_forest, assert_same_model, raw_output
from support.problems import awkward_table, classes_of

X, SIGNAL = awkward_table(500)
LABELS = classes_of(SIGNAL, 3)
FORESTS = [RandomForestClassifier, RandomForestRegressor, ExtraTreesClassifier, ExtraTreesRegressor]


def fitted(kind, n_trees=12, y=LABELS, **options):
    return kind(n_trees, **{"random_state": 0, "min_samples_leaf": 3, **options}).fit(X, y)


def left_out(forest):
    return np.array([~np.isin(np.arange(len(X)), drawn) for drawn in forest.estimators_samples_])


@pytest.mark.parametrize("kind", FORESTS)
def test_a_forest_is_the_mean_of_its_trees(kind):
    forest = fitted(kind, categorical_features=[4])
    assert len(forest) == len(list(forest)) == 12
    assert_array_equal(raw_output(forest, X), sum(raw_output(tree, X) for tree in forest) / 12)
    assert_array_equal(forest.apply(X).T, [tree.apply(X) for tree in forest.estimators_])
    paths, starts = forest.decision_path(X)
    assert (paths[:, starts[3] : starts[4]] != forest[3].decision_path(X)).nnz == 0
    mean = np.mean([tree.feature_importances_ for tree in forest], axis=0)
    assert_allclose(forest.feature_importances_, mean)


def test_a_member_is_the_tree_that_its_parameters_and_draws_give():
    coarse = np.round(X, 1)
    forest = ExtraTreesRegressor(3, max_features=2, random_state=0).fit(coarse, SIGNAL)
    assert_same_forest(clone(forest[2]).fit(coarse, SIGNAL)._model.forest, forest[2]._model.forest)


def test_extra_trees_draw_cuts_evenly_by_value_not_by_rank():
    skewed = np.linspace(0, 1, 5000)[:, None] ** 3
    forest = ExtraTreesRegressor(1000, max_depth=1, random_state=0).fit(skewed, skewed[:, 0])
    thresholds = [tree.tree_.threshold[0] for tree in forest]
    assert_allclose(np.quantile(thresholds, [0.1, 0.5, 0.9]), [0.1, 0.5, 0.9], atol=0.05)


def test_members_know_the_labels_and_the_column_names():
    frame, names = pd.DataFrame(X, columns=list("abcdefg")), np.array(["x", "y", "z"])[LABELS]
    member = RandomForestClassifier(2, bootstrap=False).fit(frame, names).estimators_[1]
    assert_array_equal(member.predict(frame), names)
    assert member.feature_names_in_.tolist() == list("abcdefg")


def test_tree_arrays_route_rows_as_apply_does():
    tree = fitted(RandomForestRegressor, y=SIGNAL, categorical_features=[4])[0]
    view = tree.tree_
    for row, leaf in zip(X, tree.apply(X), strict=True):
        node = 0
        while view.children_left[node] >= 0:
            value = row[view.feature[node]]
            if view.is_categorical[node]:
                left = value in view.left_categories(node)
            else:
                left = (
                    view.missing_go_to_left[node]
                    if np.isnan(value)
                    else value <= view.threshold[node]
                )
            node = view.children_left[node] if left else view.children_right[node]
        assert node == leaf


def test_members_follow_the_forest_to_another_device():
    forest = fitted(RandomForestClassifier)
    assert (forest[0].device, forest.set_params(device="cpu")[0].device) == ("auto", "cpu")


def test_tree_is_read_only():
    tree = fitted(RandomForestClassifier)[0]
    with pytest.raises(ValueError, match="read-only"):
        tree.tree_.threshold[0] = 1.0
    with pytest.raises(AttributeError, match="read-only"):
        tree.tree_.threshold = None


def test_hard_voting_counts_trees():
    forest = fitted(RandomForestClassifier, max_depth=3, voting="hard")
    votes = np.mean([np.eye(3)[tree.predict(X)] for tree in forest], axis=0)
    assert_allclose(forest.predict_proba(X), votes)
    assert_array_equal(forest.predict(X), votes.argmax(axis=1))
    assert (forest.set_params(voting="soft").predict(X) != votes.argmax(axis=1)).any()


@pytest.mark.parametrize("kind", FORESTS)
def test_rows_are_judged_only_by_trees_that_never_drew_them(kind):
    with pytest.warns(UserWarning, match="do not have OOB scores"):
        forest = fitted(kind, 4, bootstrap=True, oob_score=True)
    classifies, out = hasattr(forest, "classes_"), left_out(forest)
    got = forest.oob_decision_function_ if classifies else forest.oob_prediction_[:, None]
    outputs = np.array([raw_output(tree, X).reshape(len(X), -1) for tree in forest])
    judged = out.any(axis=0)
    assert 0 < judged.sum() < len(X)
    assert np.isnan(got[~judged]).all()
    expected = (outputs * out[..., None]).sum(axis=0)[judged] / out.sum(axis=0)[judged, None]
    assert_allclose(got[judged], expected)
    if classifies:
        assert forest.oob_score_ == accuracy_score(LABELS[judged], expected.argmax(axis=1))
    else:
        assert forest.oob_score_ == pytest.approx(r2_score(LABELS[judged], expected))


def test_out_of_bag_follows_the_voting_rule_and_a_given_metric():
    forest = fitted(RandomForestClassifier, 40, voting="hard", oob_score=balanced_accuracy_score)
    out, votes = left_out(forest), np.array([np.eye(3)[tree.predict(X)] for tree in forest])
    shares = (votes * out[..., None]).sum(axis=0) / out.sum(axis=0)[:, None]
    assert_allclose(forest.oob_decision_function_, shares)
    assert forest.oob_score_ == balanced_accuracy_score(LABELS, shares.argmax(axis=1))
    assert not hasattr(forest.set_params(oob_score=False).fit(X, LABELS), "oob_score_")


def test_several_outputs():
    y = np.c_[LABELS, SIGNAL > 0]
    forest = fitted(RandomForestClassifier, 40, y, oob_score=True, min_samples_leaf=1)
    assert [p.shape for p in forest.predict_proba(X)] == [(500, 3), (500, 2)]
    assert forest.oob_decision_function_.shape == (500, 3, 2)
    assert (forest.predict(X) == y).mean() > 0.99
    assert fitted(RandomForestRegressor, 40, y, oob_score=True).oob_prediction_.shape == (500, 2)


def test_rows_are_drawn_in_proportion_to_their_weight():
    weights = np.arange(500) % 4 * 0.3
    forest = RandomForestRegressor(200, max_depth=1, max_samples=300, random_state=0)
    drawn = np.concatenate(forest.fit(X, SIGNAL, weights).estimators_samples_)
    assert len(drawn) == 200 * 300
    assert_allclose(np.bincount(drawn % 4) / len(drawn), np.arange(4) / 6, atol=0.006)
    assert forest[0].tree_.weighted_n_node_samples[0] == 300


def test_a_fractional_max_samples_is_a_share_of_the_total_weight():
    forest = RandomForestRegressor(1, max_samples=0.5)
    assert len(forest.fit(X, SIGNAL).estimators_samples_[0]) == 250
    assert len(forest.fit(X, SIGNAL, np.full(500, 3)).estimators_samples_[0]) == 750
    with pytest.warns(UserWarning, match="low number"):
        forest.fit(X, SIGNAL, np.full(500, 1 / 500))


def test_balanced_classes():
    rare = SIGNAL > 3
    each = fitted(RandomForestClassifier, 50, rare, class_weight="balanced_subsample")
    assert_allclose([tree.tree_.value[0, 0] for tree in each], 0.5)
    assert_allclose([tree.tree_.weighted_n_node_samples[0] for tree in each], 500)
    overall = fitted(RandomForestClassifier, 50, rare, class_weight="balanced")
    assert rare[np.concatenate(overall.estimators_samples_)].mean() == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("kind", FORESTS)
@pytest.mark.parametrize("limit", [{}, {"max_leaf_nodes": 20}])
def test_monotonic_constraints_hold_everywhere(kind, limit):
    forest = fitted(kind, y=SIGNAL - X[:, 6] > 1, monotonic_cst=[1, 0, 0, 0, 0, 0, -1], **limit)
    for feature, direction in ((0, 1), (6, -1)):
        sweep = np.repeat(X[:40], 60, axis=0)
        sweep[:, feature] = np.tile(np.linspace(-3, 3, 60), 40)
        response = raw_output(forest, sweep).reshape(40, 60, -1)[..., -1]
        assert (direction * np.diff(response) >= -1e-12).all()
        assert np.ptp(response, axis=1).max() > 0


def test_warm_start_equals_one_fit():
    whole = fitted(RandomForestClassifier, 45, oob_score=True)
    grown = fitted(RandomForestClassifier, 5, warm_start=True)
    assert len(grown.estimators_) == 5
    assert_same_model(grown.set_params(n_estimators=45, oob_score=True).fit(X, LABELS), whole)
    assert len(grown.estimators_) == 45
    with pytest.warns(UserWarning, match="without increasing n_estimators"):
        assert_same_model(grown.fit(X, LABELS), whole)


def test_warm_start_on_other_rows_keeps_the_earlier_trees():
    forest = fitted(RandomForestRegressor, 3, warm_start=True)
    before = forest.apply(X)
    forest.set_params(n_estimators=5).fit(X[:200] * 2, LABELS[:200])
    assert_array_equal(forest.apply(X)[:, :3], before)
    assert list(map(len, forest.estimators_samples_)) == [500, 500, 500, 200, 200]


def test_mean_depth_of_a_known_tree():
    cube = np.array([[a, b, c, 0] for a in (0, 1) for b in (0, 1) for c in (0, 1)])
    tree = DecisionTreeRegressor().fit(cube, cube @ [10, 100, 1, 0])
    assert tree.feature_mean_depth_.tolist() == [1, 0, 2, 3]


def test_both_importances_find_the_features_that_matter():
    forest = fitted(RandomForestRegressor, 30, SIGNAL + X[:, 0], max_features=3)
    assert_allclose(forest.feature_mean_depth_, np.mean([t.feature_mean_depth_ for t in forest], 0))
    assert forest.feature_mean_depth_.argmin() == forest.feature_importances_.argmax() == 0
    assert forest.feature_mean_depth_[3] == np.mean([tree.get_depth() for tree in forest])
    assert forest.feature_importances_[3] == 0
    assert not fitted(RandomForestRegressor, y=np.ones(500)).feature_importances_.any()


@pytest.mark.parametrize(
    ("given", "expected"), [("sqrt", 6), ("log2", 5), (0.1, 4), (None, 40), (99, 40)]
)
def test_max_features(given, expected):
    assert (
        DecisionTreeRegressor(max_features=given).fit(np.eye(40), range(40)).max_features_
        == expected
    )


def test_seeds_decide_the_forest():
    def predictions(random_state):
        return fitted(RandomForestRegressor, random_state=random_state).predict(X).tolist()

    assert predictions(1) == predictions(1) != predictions(2)
    assert predictions(np.random.RandomState(1)) == predictions(np.random.RandomState(1))
    assert predictions(None) != predictions(None)


def test_verbose_shows_a_bar_on_standard_error(capsys):
    fitted(RandomForestClassifier)
    assert capsys.readouterr() == ("", "")
    fitted(RandomForestClassifier, verbose=1)
    assert "12/12" in capsys.readouterr().err
