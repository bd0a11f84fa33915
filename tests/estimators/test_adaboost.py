import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble, linear_model, neighbors, tree

import gpuensemble
from gpuensemble import AdaBoostClassifier, AdaBoostRegressor, weighted_errors
from support.equality import assert_same_bits, assert_same_model
from support.problems import awkward_table, classes_of, tie_free_table

X, SIGNAL, WEIGHTS = tie_free_table()
CLOSE = {"rtol": 0, "atol": 1e-9}


@pytest.mark.parametrize(
    ("n_classes", "rate", "learner"),
    [
        (2, 1.0, None),
        (2, 0.3, tree.DecisionTreeClassifier(max_depth=3, criterion="entropy")),
        (4, 0.7, tree.DecisionTreeClassifier(max_depth=2)),
        (3, 1.0, tree.DecisionTreeClassifier(max_leaf_nodes=5)),
        (3, 1.0, tree.DecisionTreeClassifier(min_samples_split=900)),
        (3, 0.5, tree.DecisionTreeClassifier(max_depth=2, class_weight={0: 1.5})),
        (3, 1.0, linear_model.RidgeClassifier(alpha=1e-3)),
    ],
    ids=repr,
)
def test_samme_equals_scikit_learns_round_by_round(n_classes, rate, learner):
    y, options = classes_of(SIGNAL, n_classes), {"n_estimators": 25, "learning_rate": rate}
    ours, theirs = (
        module.AdaBoostClassifier(learner, **options).fit(X, y, WEIGHTS)
        for module in (gpuensemble, ensemble)
    )
    assert len(ours) == len(theirs) > 3
    assert_allclose(ours.estimator_errors_, theirs.estimator_errors_, **CLOSE)
    assert_allclose(ours.estimator_weights_, theirs.estimator_weights_, **CLOSE)
    for method in ("predict", "predict_proba", "decision_function"):
        assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), **CLOSE)
        stages = [list(getattr(model, f"staged_{method}")(X)) for model in (ours, theirs)]
        assert_allclose(*stages, **CLOSE)
    assert_allclose(list(ours.staged_score(X, y)), list(theirs.staged_score(X, y)), **CLOSE)
    if hasattr(theirs[0], "tree_"):
        assert_allclose(ours.feature_importances_, theirs.feature_importances_, **CLOSE)


LOSSES = {
    "linear": lambda miss: miss,
    "square": np.square,
    "exponential": lambda miss: -np.expm1(-miss),
}


@pytest.mark.parametrize("loss", LOSSES)
def test_r2_equals_the_algorithm_followed_by_hand(loss):
    options = {"loss": loss, "learning_rate": 0.6, "sampling": "reweight"}
    model = AdaBoostRegressor(n_estimators=8, **options).fit(X, SIGNAL, WEIGHTS)
    weights, errors, votes, predictions = WEIGHTS / WEIGHTS.sum(), [], [], []
    for _ in range(8):
        predictions.append(
            tree.DecisionTreeRegressor(max_depth=3).fit(X, SIGNAL, weights).predict(X)
        )
        misses = abs(predictions[-1] - SIGNAL)
        losses = LOSSES[loss](misses / misses.max())
        errors.append(weights @ losses)
        votes.append(0.6 * np.log((1 - errors[-1]) / errors[-1]))
        weights = weights * np.exp(-votes[-1] * (1 - losses))
        weights /= weights.sum()
    assert_allclose(model.estimator_errors_, errors, **CLOSE)
    assert_allclose(model.estimator_weights_, votes, **CLOSE)
    for n, stage in enumerate(model.staged_predict(X), 1):
        median = np.quantile(predictions[:n], 0.5, 0, weights=votes[:n], method="inverted_cdf")
        assert_allclose(stage, median, **CLOSE)
    assert_same_bits(model.predict(X), stage)


@pytest.mark.parametrize("task", ["Classifier", "Regressor"])
def test_resampling_scores_as_scikit_learns(task):
    y = SIGNAL > 3 if task == "Classifier" else SIGNAL
    ours = getattr(gpuensemble, "AdaBoost" + task)(sampling="resample", random_state=0)
    theirs = getattr(ensemble, "AdaBoost" + task)(random_state=0)
    scores = [model.fit(X[:2000], y[:2000]).score(X[2000:], y[2000:]) for model in (ours, theirs)]
    assert scores[0] > scores[1] - 0.02


@pytest.mark.parametrize("n_rows", [9, 21, 200])
@pytest.mark.parametrize("offset", [0.0, 1e6])
def test_a_resampled_tree_splits_until_its_leaves_are_pure(n_rows, offset):
    x = np.arange(n_rows)[:, None] % 3
    y = offset + np.array([0.0, 0.1, 7.0])[x[:, 0]]
    for seed in range(5):
        model = AdaBoostRegressor(n_estimators=1, random_state=seed)
        with warnings.catch_warnings(action="ignore"):  # a value may not be drawn at all
            first = model.fit(x, y)[0].tree_
        leaves = first.value[first.children_left < 0].ravel()
        assert_allclose(abs(leaves[:, None] - y).min(axis=1), 0, atol=1e-9)


@pytest.mark.parametrize("task", ["Classifier", "Regressor"])
@pytest.mark.parametrize("depth", [8, None])
@pytest.mark.parametrize("limit", [{"min_samples_leaf": 12}, {"min_samples_split": 0.1}], ids=str)
def test_limits_on_rows_count_every_draw(task, depth, limit):
    learner = getattr(tree, "DecisionTree" + task)(max_depth=depth, **limit)
    model = getattr(gpuensemble, "AdaBoost" + task)(learner, sampling="resample", random_state=0)
    y = SIGNAL[:300] if task == "Regressor" else np.arange(300) % 2
    trees = [member.tree_ for member in model.fit(X[:300], y)]
    is_leaf = np.concatenate([own.children_left < 0 for own in trees])
    draws = np.concatenate([own.weighted_n_node_samples for own in trees])
    limited, least = (is_leaf, 12) if "min_samples_leaf" in limit else (~is_leaf, 30)
    assert draws[limited].min() == least


def test_engine_options_reach_a_learner_of_ours_and_are_refused_for_others():
    model = AdaBoostClassifier(gpuensemble.ExtraTreesClassifier(2, max_depth=2, n_jobs=2))
    member = model.set_params(n_estimators=np.int16(2), n_jobs=1, max_bins=4).fit(X, SIGNAL > 3)[0]
    assert (member.max_bins, member.n_jobs) == (4, 2)
    with pytest.raises(ValueError, match="max_bins cannot apply to RidgeClassifier"):
        model.set_params(estimator=linear_model.RidgeClassifier()).fit(X, SIGNAL > 3)


def test_resampling_draws_rows_by_weight():
    x, y = np.zeros((20_000, 1)), np.arange(20_000) % 2
    model = AdaBoostClassifier(n_estimators=1, sampling="resample", random_state=0)
    root = model.fit(x, y, 1 + 3 * y)[0].tree_
    assert root.weighted_n_node_samples[0] == 20_000
    assert_allclose(root.value[0, 0], [0.2, 0.8], atol=0.01)


def test_a_learner_that_takes_no_weights_needs_resampling():
    model = AdaBoostClassifier(neighbors.KNeighborsClassifier(15), n_estimators=3, random_state=0)
    with pytest.raises(ValueError, match=r"KNeighborsClassifier.*sampling='resample'"):
        model.fit(X, SIGNAL > 3)
    assert model.set_params(sampling="resample").fit(X, SIGNAL > 3).score(X, SIGNAL > 3) > 0.8
    assert [type(member) for member in model] == 3 * [neighbors.KNeighborsClassifier]


@pytest.mark.parametrize("depth", [2, 14])
def test_our_tree_and_scikit_learns_give_one_model(depth):
    table, signal = awkward_table(400)
    ours, theirs = (
        AdaBoostClassifier(
            module.DecisionTreeClassifier(max_depth=depth, min_samples_leaf=9),
            n_estimators=5,
            random_state=0,
        ).fit(table, classes_of(signal, 3))
        for module in (gpuensemble, tree)
    )
    assert_same_model(ours, theirs)


def test_members_predict_the_labels_and_add_up_to_the_model():
    frame = pd.DataFrame(
        {"size": X[:, 0], "kind": np.array(list("abcdefghijkl"))[X[:, 1].astype(int)]}
    )
    y = np.where(SIGNAL > 3, "high", "low")
    model = AdaBoostClassifier(n_estimators=9).fit(frame, y)
    signs = [np.where(member.predict(frame) == "low", 1, -1) for member in model.estimators_]
    assert_array_equal(model.predict(frame) == "low", model.estimator_weights_ @ signs > 0)
    depths = np.mean([member.feature_mean_depth_ for member in model], axis=0)
    assert_allclose(model.feature_mean_depth_, depths)


@pytest.mark.parametrize("kind", [AdaBoostClassifier, AdaBoostRegressor])
@pytest.mark.parametrize("sampling", ["reweight", "resample"])
def test_a_perfect_learner_ends_the_fit(kind, sampling):
    y = np.arange(64) % 2
    model = kind(sampling=sampling, random_state=0).fit(y[:, None], y)
    assert (len(model), model.estimator_errors_[0], model.estimator_weights_[0]) == (1, 0, 1)
    assert_array_equal(model.predict(y[:, None]), y)


@pytest.mark.parametrize("kind", [AdaBoostClassifier, AdaBoostRegressor])
def test_a_first_learner_at_chance_is_an_error_that_loses_nothing(kind):
    model = kind(n_estimators=3, sampling="reweight").fit(X, (SIGNAL > 3) * 1)
    before = model.predict(X)
    with pytest.raises(ValueError, match="no better than chance"):
        model.fit(np.ones((64, 1)), np.arange(64) % 2)
    assert_same_bits(model.predict(X), before)


@pytest.mark.parametrize("rate", [1.0, 2.5])
def test_weights_stay_finite_over_thousands_of_rounds(rate):
    table, signal = awkward_table(150)
    learner, y = tree.DecisionTreeClassifier(max_depth=3), classes_of(signal, 3)
    model = AdaBoostClassifier(learner, n_estimators=3000, learning_rate=rate).fit(table, y)
    assert np.isfinite([model.estimator_weights_, model.estimator_errors_]).all()
    assert_allclose(model.predict_proba(table).sum(axis=1), 1)
    if rate == 1:  # a higher one diverges by design
        assert (len(model), model.score(table, y)) == (3000, 1)


def test_a_learner_of_the_other_task_is_refused():
    with pytest.raises(ValueError, match="Ridge cannot be the estimator of AdaBoostClassifier"):
        AdaBoostClassifier(linear_model.Ridge()).fit(X, SIGNAL > 3)


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize(
    "model",
    [
        gpuensemble.RandomForestClassifier(7, max_depth=4),
        AdaBoostClassifier(n_estimators=7),
        AdaBoostClassifier(linear_model.RidgeClassifier(), n_estimators=2),
    ],
    ids=repr,
)
def test_weighted_errors_are_the_shares_misclassified(model, weights):
    y = np.array(["low", "mid", "top"])[classes_of(SIGNAL, 3)]
    model.fit(X[:1000], y[:1000])
    y[::50] = "new"
    expected = [np.average(member.predict(X) != y, weights=weights) for member in model]
    assert_allclose(weighted_errors(model, X, y, weights), expected, rtol=1e-12)


def test_weighted_errors_of_regressors():
    forest = gpuensemble.ExtraTreesRegressor(5, max_depth=3).fit(X, SIGNAL)
    expected = [np.average((own.predict(X) - SIGNAL) ** 2, weights=WEIGHTS) for own in forest]
    assert_allclose(weighted_errors(forest, X, SIGNAL, WEIGHTS), expected, rtol=1e-12)
    boosted = AdaBoostRegressor(n_estimators=3, loss="square").fit(X, SIGNAL, WEIGHTS)
    first = weighted_errors(boosted, X, SIGNAL, WEIGHTS)[0]
    assert_allclose(first, boosted.estimator_errors_[0], rtol=1e-12)


def test_weighted_errors_names_what_it_cannot_use():
    forest = gpuensemble.RandomForestClassifier(2).fit(X, SIGNAL > 3)
    with pytest.raises(TypeError, match="GradientBoostingRegressor"):
        weighted_errors(gpuensemble.GradientBoostingRegressor(), X, SIGNAL)
    with pytest.raises(ValueError, match="No label in y"):
        weighted_errors(forest, X, np.full(len(X), "other"))
    with pytest.raises(ValueError, match=r"(?i)negative"):
        weighted_errors(forest, X, SIGNAL > 3, -WEIGHTS)
