import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import tree
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from gpuensemble import BaggingClassifier, BaggingRegressor
from gpuensemble.training.boosting import train as boosting
from gpuensemble.training.forest import train as forests
from support.equality import assert_same_bits, assert_same_forest
from support.members import coarse_problem, counting, lanes_in_one_batch, ours

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
REGRESSORS = {
    "trees": None,
    "lanes": ours("GradientBoosting", "Regressor"),
    "joblib": Ridge(),
    "no weights": KNeighborsRegressor(),
}
DRAWS = {
    "bagging": {},
    "pasting": {"bootstrap": False, "max_samples": 0.5},
    "subspaces": {"max_features": 2},
    "patches": {"max_features": 0.8, "bootstrap_features": True, "max_samples": 100},
}
every_member = pytest.mark.parametrize("member", REGRESSORS.values(), ids=REGRESSORS)
every_draw = pytest.mark.parametrize("draws", DRAWS.values(), ids=DRAWS)


def members_of(bag):
    return zip(bag.estimators_, bag.estimators_samples_, bag.estimators_features_, strict=True)


@every_member
@every_draw
def test_predictions_are_means_over_members_and_their_columns(member, draws):
    X, y = coarse_problem("Regressor")
    bag = BaggingRegressor(member, 5, oob_score=True, random_state=0, **draws).fit(X, y)
    outputs = np.ma.array([own.predict(X[:, columns]) for own, _, columns in members_of(bag)])
    assert_allclose(bag.predict(X), outputs.mean(axis=0), atol=1e-12)
    for number, rows in enumerate(bag.estimators_samples_):
        outputs[number, rows] = np.ma.masked
    assert_allclose(bag.oob_prediction_, outputs.mean(axis=0).filled(np.nan), atol=1e-12)


@every_member
@every_draw
def test_a_member_equals_a_plain_fit_to_its_draw(member, draws):
    X, y = coarse_problem("Regressor")
    member = ours("DecisionTree", "Regressor", max_depth=2) if member is None else member
    for own, rows, columns in members_of(BaggingRegressor(member, 3, **draws).fit(X, y)):
        plain = clone(own).fit(X[rows][:, columns], y[rows])
        assert_allclose(own.predict(X[rows][:, columns]), plain.predict(X[rows][:, columns]))


@every_member
def test_draws_have_their_sizes_and_differ(member):
    X, y = coarse_problem("Regressor")
    bag = BaggingRegressor(member, 6, bootstrap=False, max_samples=0.25, max_features=3).fit(X, y)
    assert {(len(rows), len(set(rows))) for rows in bag.estimators_samples_} == {(60, 60)}
    assert {len(set(columns)) for columns in bag.estimators_features_} == {3}
    assert len({tuple(rows) for rows in bag.estimators_samples_}) == 6
    bag = BaggingRegressor(member, 6, bootstrap_features=True, random_state=0).fit(X, y)
    assert all(len(set(rows)) < len(rows) == 240 for rows in bag.estimators_samples_)
    assert min(len(set(columns)) for columns in bag.estimators_features_) < 5


@every_member
@every_draw
def test_a_warm_start_equals_one_fit(member, draws):
    X, y = coarse_problem("Regressor")
    whole = BaggingRegressor(member, 5, oob_score=True, random_state=0, **draws).fit(X, y)
    grown = clone(whole).set_params(n_estimators=2, warm_start=True).fit(X, y)
    grown.set_params(n_estimators=5).fit(X, y)
    assert_same_bits(grown.predict(X), whole.predict(X))
    assert_same_bits(grown.oob_prediction_, whole.oob_prediction_)
    assert_array_equal(grown.estimators_features_, whole.estimators_features_)


@every_member
@pytest.mark.parametrize("bootstrap", [True, False])
def test_rows_of_weight_zero_are_never_drawn(member, bootstrap):
    (X, y), weights = coarse_problem("Regressor"), np.arange(240) % 2
    bag = BaggingRegressor(member, 3, bootstrap=bootstrap, max_samples=0.8).fit(X, y, weights)
    assert all(weights[rows].all() for rows in bag.estimators_samples_)


@pytest.mark.parametrize("kind", [tree.DecisionTreeClassifier, tree.ExtraTreeClassifier])
def test_scikit_learns_trees_are_one_batch_on_the_engine(kind):
    with counting(forests, "train_bagged_trees") as training:
        bag = BaggingClassifier(kind(max_depth=2), 7).fit(*coarse_problem("Classifier"))
    assert (training.call_count, {own.get_depth() for own in bag}) == (1, {2})


def test_a_tree_that_the_engine_cannot_grow_is_fitted_as_it_is():
    member = tree.DecisionTreeRegressor(criterion="absolute_error")
    assert type(BaggingRegressor(member, 2).fit(*coarse_problem("Regressor"))[0]) is type(member)


def test_bagged_boosting_is_one_batch_with_the_same_bits():
    X, y = coarse_problem("Classifier")
    bag = BaggingClassifier(ours("GradientBoosting", "Classifier"), 4, max_features=3)
    alone = clone(bag.set_params(random_state=0)).fit(X, y)
    with lanes_in_one_batch(), counting(boosting, "train_gradient_boosting") as training:
        bag.fit(X, y)
    assert training.call_count == 1
    for pair in zip(bag, alone, strict=True):
        assert_same_forest(*(own._model.forest for own in pair))


@pytest.mark.parametrize(
    "member", [ours("DecisionTree", "Classifier", max_depth=2), LogisticRegression(), LinearSVC()]
)
@pytest.mark.parametrize("voting", ["soft", "hard"])
def test_soft_and_hard_votes(member, voting):
    X, y = coarse_problem("Classifier")
    bag = BaggingClassifier(member, 5, voting=voting).fit(X, y)
    is_soft = voting == "soft" and hasattr(member, "predict_proba")
    votes = [own.predict_proba(X) if is_soft else np.eye(3)[own.predict(X)] for own in bag]
    assert_allclose(bag.predict_proba(X), np.mean(votes, axis=0))
    assert_array_equal(bag.predict(X), bag.classes_[bag.predict_proba(X).argmax(axis=1)])


@pytest.mark.parametrize("member", [LogisticRegression(), ours("GradientBoosting", "Classifier")])
def test_a_draw_may_lack_a_class(member):
    y = np.r_[0, np.ones(30, int)]
    bag = BaggingClassifier(member, 12, random_state=0).fit(y[:, None], y)
    share_that_drew_it = np.mean([0 in rows for rows in bag.estimators_samples_])
    assert 0 < bag.predict_proba([[0]])[0, 0] <= share_that_drew_it < 1


@pytest.mark.parametrize("member", [None, ours("GradientBoosting", "Regressor")])
def test_members_on_subspaces_know_their_columns_by_name(member):
    X, y = coarse_problem("Regressor")
    frame = pd.DataFrame(X, columns=[*"abcde"]).astype({"a": str, "e": "category"})
    bag = BaggingRegressor(member, 6, max_features=3, random_state=0).fit(frame, y)
    outputs = [own.predict(frame.iloc[:, columns]) for own, _, columns in members_of(bag)]
    assert_allclose(bag.predict(frame), np.mean(outputs, axis=0), atol=1e-12)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bootstrap": False, "oob_score": True}, "leaves some rows out"),
        ({"bootstrap": False, "max_samples": 241}, "without replacement"),
        ({"max_features": 6}, "6 of 5"),
        ({"estimator": LogisticRegression()}, "cannot be the estimator"),
        ({"estimator": Ridge(), "max_bins": 9}, "max_bins cannot apply"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        BaggingRegressor(**options).fit(*coarse_problem("Regressor"))


def test_members_that_work_in_place_do_not_disturb_one_another():
    X, y = coarse_problem("Regressor")
    bags = (
        BaggingRegressor(make_pipeline(StandardScaler(copy=copy), Ridge()), 3, random_state=0)
        for copy in (True, False)
    )
    expected, bag = next(bags).fit(X, y).predict(X), next(bags)
    assert_allclose(bag.fit(X, y).predict(X), expected)
    assert_array_equal(X, coarse_problem("Regressor")[0])
