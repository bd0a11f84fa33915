"""A member's `class_weight` names the user's labels, however deep the member lies."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import tree
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gpuensemble as ge

X = np.zeros((400, 1))  # nothing to split on, so a member predicts the weighted shares
LABELS = {
    "numbers": ([1, 2], {1: 9}),
    "text": (["fraud", "honest"], {"fraud": 9, "honest": 1}),
    "negative": ([-1, 0], {-1: 9}),
    "digits": (["1", "2"], {"1": 9}),
}
MEMBERS = {
    "tree": lambda weights: ge.DecisionTreeClassifier(class_weight=weights),
    "listed": lambda weights: ge.DecisionTreeClassifier(class_weight=[weights]),
    "their tree": lambda weights: tree.DecisionTreeClassifier(class_weight=weights),
    "pipeline": lambda weights: make_pipeline(
        StandardScaler(), LogisticRegression(class_weight=weights)
    ),
    "search": lambda weights: GridSearchCV(LogisticRegression(), {"class_weight": [weights]}, cv=2),
}


def vote(member):
    return ge.VotingClassifier([("member", member)], voting="soft")


def bag(member):
    return ge.BaggingClassifier(member, 4, random_state=0)


def stack(member, **options):
    return ge.StackingClassifier([("member", member)], **{"cv": 2} | options)


def final(member, **options):
    return stack(ge.DecisionTreeClassifier(), final_estimator=member, **options)


def second_share(model):
    is_member = isinstance(model, ge.StackingClassifier) and model.final_estimator is None
    return (model.transform if is_member else model.predict_proba)(X[:1])[0, -1]


@pytest.mark.parametrize("wrap", [vote, bag, stack, final])
@pytest.mark.parametrize(
    ("member", "labels"),
    sorted({("tree", labels) for labels in LABELS} | {(member, "text") for member in MEMBERS}),
)
def test_weights_go_to_the_labels_that_they_name(wrap, member, labels):
    labels, weights = LABELS[labels]
    model = wrap(MEMBERS[member](weights))
    before = repr(model)
    assert second_share(model.fit(X, np.tile(labels, 200))) == pytest.approx(0.1, abs=0.02)
    assert repr(model) == before


@pytest.mark.parametrize("labels", ["numbers", "text"])
def test_nested_ensembles(labels):
    labels, weights = LABELS[labels]
    model = final(vote(bag(make_pipeline(vote(MEMBERS["tree"](weights))))))
    assert second_share(model.fit(X, np.tile(labels, 200))) == pytest.approx(0.1, abs=0.02)


@pytest.mark.parametrize("sampling", ["reweight", "resample"])
@pytest.mark.parametrize("wrap", [clone, vote])
@pytest.mark.parametrize("kind", [ge.DecisionTreeClassifier, LogisticRegression])
def test_adaboost(kind, wrap, sampling):
    """Either answer is better than chance, and only the weights choose the rarer label."""
    y = np.tile([1, 1, 2, 2, 2, 3, 3, 3, 3, 3, 4, 4, 4, 4, 4, 4, 5, 6, 7, 8], 20)
    boosted = ge.AdaBoostClassifier(
        kind(class_weight={2: 9}), n_estimators=1, sampling=sampling, random_state=0
    )
    assert wrap(boosted).fit(X, y).predict(X[:1]) == [2]


def test_draws_and_folds_may_lack_the_weighted_class():
    y = np.array(["rare"] + ["a", "b"] * 30)
    X, member = (y == "a")[:, None] * 1.0, LogisticRegression(class_weight={"rare": 2})
    bagged = ge.BaggingClassifier(member, 8, random_state=0).fit(X, y)
    assert {len(own.classes_) for own in bagged} == {2, 3}
    boosted = ge.AdaBoostClassifier(member, n_estimators=1, sampling="resample")
    sizes = {len(boosted.set_params(random_state=n).fit(X, y)[0].classes_) for n in range(8)}
    assert sizes == {2, 3}
    for own in (member, MEMBERS["tree"]({"rare": 2})):
        assert stack(own, cv=KFold(3)).fit(X, y).score(X, y) > 0.95


@pytest.mark.parametrize("wrap", [clone, vote, bag, stack, final])
def test_an_index_in_place_of_a_label_is_refused(wrap):
    with pytest.raises(ValueError, match=r"class_weight names \[0\].*\['no', 'yes'\]"):
        wrap(MEMBERS["tree"]({0: 9})).fit(X, np.tile(["no", "yes"], 200))


def test_members_that_do_not_learn_indices_keep_their_weights():
    y = np.tile(["no", "yes"], 200)
    fitted = MEMBERS["tree"]({"no": 9}).fit(X, y)
    one_against_rest = OneVsRestClassifier(LogisticRegression(class_weight={0: 9}))
    for model in (
        vote(FrozenEstimator(fitted)),
        stack(fitted, cv="prefit"),
        vote(one_against_rest),
    ):
        assert second_share(model.fit(X, y)) == pytest.approx(0.1, abs=0.01)
    assert fitted.class_weight == {"no": 9}


def test_a_weighted_member_is_saved(tmp_path):
    model = vote(bag(MEMBERS["tree"]({"no": 9}))).fit(X, np.tile(["no", "yes"], 200))
    ge.save(model, tmp_path / "model.gpe")
    assert_allclose(ge.load(tmp_path / "model.gpe").predict_proba(X), model.predict_proba(X))
