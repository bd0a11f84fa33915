import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context, ensemble
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import gpuensemble
from gpuensemble import VotingClassifier, VotingRegressor
from gpuensemble.data import views
from support.equality import assert_same_bits, assert_same_model
from support.members import coarse_problem, counting, foreign_members, ours, own_members


@pytest.mark.parametrize("weights", [None, [1, 2.5, 2]])
@pytest.mark.parametrize("members", [foreign_members, own_members])
@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("Classifier", {"voting": "hard"}),
        ("Classifier", {"voting": "soft"}),
        ("Classifier", {"voting": "soft", "flatten_transform": False}),
        ("Regressor", {}),
    ],
)
def test_outputs_are_scikit_learns(task, options, members, weights):
    X, y = coarse_problem(task)
    mine, theirs = (
        getattr(module, "Voting" + task)(members(task), weights=weights, **options).fit(X, y)
        for module in (gpuensemble, ensemble)
    )
    if task == "Classifier":
        assert_array_equal(mine.predict(X), theirs.predict(X))
    assert hasattr(mine, "predict_proba") == hasattr(theirs, "predict_proba")
    for method in ("transform", "predict" if task == "Regressor" else "predict_proba"):
        if hasattr(theirs, method):
            assert_allclose(getattr(mine, method)(X), getattr(theirs, method)(X), atol=1e-14)
    if options.get("flatten_transform", True):
        assert_array_equal(mine.get_feature_names_out(), theirs.get_feature_names_out())


def test_our_members_share_a_table_and_equal_their_plain_fits():
    X, y = coarse_problem("Regressor")
    members, weights = own_members("Regressor"), np.arange(len(X)) % 3
    with counting(views, "bin_for_training") as binning:
        vote = VotingRegressor(members).fit(X, y, weights)
    assert binning.call_count == 1
    for (_, given), fitted in zip(members, vote.estimators_, strict=True):
        assert_same_model(fitted, clone(given).fit(X, y, weights))


def test_members_are_never_substituted():
    members = foreign_members("Classifier")
    vote = VotingClassifier(members).fit(*coarse_problem("Classifier"))
    assert list(map(type, vote.estimators_)) == [type(member) for _, member in members]


def constant_voters(*labels):
    return [
        (f"voter{n}", DummyClassifier(strategy="constant", constant=label))
        for n, label in enumerate(labels)
    ]


@pytest.mark.parametrize(
    ("votes", "weights", "winner"),
    [
        ((0, 0, 1), None, 0),
        ((0, 1, 2), None, -1),
        ((0, 0, 1, 2), None, -1),
        ((0, 1, 2), [1, 1, 2.5], 2),
        ((0, 0, 1), [0.1, 0.2, 0.3], -1),
    ],
)
def test_a_majority_needs_over_half_the_weight(votes, weights, winner):
    vote = VotingClassifier(
        constant_voters(*votes), voting="majority", weights=weights, reject_label=-1
    )
    assert vote.fit(np.eye(3), [0, 1, 2]).predict(np.eye(3)).tolist() == [winner] * 3


@pytest.mark.parametrize("reject", [None, "undecided", -1])
def test_the_reject_label_comes_back_whole(reject):
    vote = VotingClassifier(constant_voters(0, 1), voting="majority", reject_label=reject)
    assert vote.fit(np.eye(2), ["a", "b"]).predict(np.eye(2)).tolist() == [reject] * 2


def test_prefit_members_may_know_different_classes():
    X, y = coarse_problem("Classifier")
    first = ours("RandomForest", "Classifier").fit(X[y != "ash"], y[y != "ash"])
    second = foreign_members("Classifier")[0][1].fit(X[y != "oak"], y[y != "oak"])
    vote = VotingClassifier([("a", first), ("b", second)], voting="soft", prefit=True).fit(X)
    expected = np.pad(first.predict_proba(X), [(0, 0), (1, 0)])
    expected += np.pad(second.predict_proba(X), [(0, 0), (0, 1)])
    assert vote.estimators_ == [first, second]
    assert_allclose(vote.predict_proba(X), expected / 2)
    assert_array_equal(vote.set_params(voting="hard", weights=[2, 1]).predict(X), first.predict(X))


def test_dropped_members_and_nested_parameters():
    X, y = coarse_problem("Regressor")
    vote = VotingRegressor(own_members("Regressor"), weights=[1, 5, 3])
    vote.set_params(GradientBoosting="drop", RandomForest__max_depth=1).fit(X, y)
    forest, dropped, boosted = vote.named_estimators_.values()
    assert (dropped, forest[0].get_depth()) == ("drop", 1)
    assert_same_bits(vote.predict(X), (forest.predict(X) + 3 * boosted.predict(X)) / 4)


def test_the_device_applies_to_members_left_at_auto(monkeypatch):
    monkeypatch.setenv("GPUENSEMBLE_DEVICE", "cuda")
    members = [("bare", ours("RandomForest", "Regressor"))]
    members += [("piped", make_pipeline(ours("RandomForest", "Regressor")))]
    bare, piped = VotingRegressor(members, device="cpu").fit(np.eye(4), range(4)).estimators_
    assert (bare.device, piped[0].device, members[0][1].device) == ("cpu", "cpu", "auto")


def test_x_need_not_be_a_table():
    texts, labels = ["buy now", "see you", "buy pills", "see me"], ["spam", "ham"] * 2
    vote = VotingClassifier([("words", make_pipeline(CountVectorizer(), MultinomialNB()))])
    assert vote.fit(texts, labels).predict(["buy", "see"]).tolist() == ["spam", "ham"]


def test_a_subclass_of_ours_sees_the_real_table():
    class Doubling(gpuensemble.DecisionTreeRegressor):
        def fit(self, X, y):
            return super().fit(X, 2 * X["a"])

    frame = pd.DataFrame({"a": [1.0, 2.0]})
    assert VotingRegressor([("own", Doubling())]).fit(frame, [0, 0]).predict(frame)[1] == 4


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"voting": "soft"}, ValueError, "'margin' .LinearSVC. has no predict_proba"),
        ({"weights": [1]}, ValueError, "1 weights, 2 estimators"),
        ({"weights": [0, 0]}, ValueError, "sum above zero"),
        ({"prefit": True}, NotFittedError, "'tree' is not fitted"),
        ({"voting": "majority", "reject_label": "oak"}, ValueError, "one of the classes"),
        ({"tree": "drop", "margin": "drop"}, ValueError, "All estimators are dropped"),
        ({"tree__max_depth": -1}, ValueError, "(?s)max_depth.*member 'tree'"),
        ({"tree": ours("DecisionTree", "Regressor")}, ValueError, "should be a classifier"),
    ],
)
def test_mistakes_are_named(options, kind, message):
    vote = VotingClassifier([("tree", ours("DecisionTree", "Classifier")), ("margin", LinearSVC())])
    with pytest.raises(kind, match=message):
        vote.set_params(**options).fit(*coarse_problem("Classifier"))
    assert not hasattr(vote, "estimators_")


def test_members_of_one_kind_get_different_seeds():
    X, y = coarse_problem("Regressor")
    vote = VotingRegressor([(name, gpuensemble.ExtraTreesRegressor(1)) for name in "abcdefgh"])
    for member in gpuensemble.BaggingRegressor(vote, 2).fit(X, y):
        assert len({own.random_state for own in member.estimators_}) == 8
    search = gpuensemble.model_selection.GridSearchCV(
        vote,
        {"a__max_depth": [1, 2]},
        scoring=lambda model, *_: len({own[0].random_state for own in model.estimators_}),
    )
    assert search.fit(X, y).best_score_ == 8


def test_a_frozen_member_with_another_class_is_named():
    X, y = coarse_problem("Classifier")
    frozen = FrozenEstimator(ours("DecisionTree", "Classifier").fit(X, y))
    with pytest.raises(ValueError, match="'old' has the class oak"):
        VotingClassifier([("old", frozen)], voting="soft").fit(X[y != "oak"], y[y != "oak"])


def test_a_member_that_declines_routed_weights_is_named():
    with config_context(enable_metadata_routing=True):
        tree = ours("DecisionTree", "Regressor").set_fit_request(sample_weight=True)
        vote = VotingRegressor([("tree", tree)]).fit([[0], [0]], [0, 4], [1, 3])
        assert vote.predict([[0]]) == 3
        tree.set_fit_request(sample_weight=False)
        with pytest.raises(ValueError, match="'tree' does not request it"):
            vote.fit([[0], [0]], [0, 4], [1, 3])
