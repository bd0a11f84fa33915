"""What gradient boosting learns."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn import ensemble, metrics, tree

import gpuensemble
from gpuensemble import GradientBoostingClassifier, GradientBoostingRegressor
from support.equality import assert_same_bits
from support.problems import awkward_table, classes_of, tie_free_table

X, SIGNAL, WEIGHTS = tie_free_table()
COUNTS = np.maximum(np.round(SIGNAL), 0)
CLOSE = {"rtol": 0, "atol": 1e-9}


@pytest.mark.parametrize(
    "limits",
    [
        {"max_depth": 3},
        {"max_depth": None, "max_leaf_nodes": 9},
        {"max_depth": 5, "min_samples_leaf": 60},
        {"max_depth": None, "min_samples_split": 0.2},
        {"max_depth": 6, "min_weight_fraction_leaf": 0.04},
        {"max_depth": 4, "min_impurity_decrease": 0.02},
    ],
    ids=lambda limits: list(limits)[-1],
)
def test_squared_error_equals_trees_fitted_by_hand_to_the_residuals(limits):
    model = GradientBoostingRegressor(n_estimators=15, learning_rate=0.3, **limits)
    model.fit(X, SIGNAL, WEIGHTS)
    expected = np.full(len(X), np.average(SIGNAL, weights=WEIGHTS))
    for stage, score in zip(model.staged_predict(X), model.train_score_, strict=True):
        member = tree.DecisionTreeRegressor(**limits).fit(X, SIGNAL - expected, WEIGHTS)
        expected += 0.3 * member.predict(X)
        assert_allclose(stage, expected, **CLOSE)
        assert_allclose(score, np.average((SIGNAL - expected) ** 2, weights=WEIGHTS), **CLOSE)
    assert_same_bits(model.predict(X), stage)


@pytest.mark.parametrize("init", [None, "zero"])
@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "huber"])
def test_regression_equals_scikit_learns(loss, init):
    ours, theirs = (
        module.GradientBoostingRegressor(n_estimators=8, max_depth=2, loss=loss, init=init)
        for module in (gpuensemble, ensemble)
    )
    assert_allclose(
        ours.fit(X, SIGNAL, WEIGHTS).predict(X), theirs.fit(X, SIGNAL, WEIGHTS).predict(X), **CLOSE
    )
    assert_allclose(ours.train_score_, theirs.train_score_, **CLOSE)
    assert_array_equal(ours.apply(X), theirs.apply(X))


def slopes(loss, y, raw):
    """Negative gradients and Hessians, of the shape of `raw`."""
    y = y[:, None]
    if loss == "poisson":
        return y - np.exp(raw), np.exp(raw)
    if loss == "exponential":
        return (2 * y - 1) * np.exp((1 - 2 * y) * raw), np.exp((1 - 2 * y) * raw)
    if (n_raw := raw.shape[1]) == 1:
        return y - expit(raw), expit(raw) * expit(-raw)
    chances = softmax(raw, axis=1)
    return (y == range(n_raw)) - chances, n_raw / (n_raw - 1) * chances * (1 - chances)


@pytest.mark.parametrize(
    ("loss", "n_classes"), [("poisson", 0), ("exponential", 2), ("log_loss", 2), ("log_loss", 4)]
)
def test_a_round_is_a_tree_fitted_to_newton_steps_and_weighted_by_hessians(loss, n_classes):
    kind = GradientBoostingClassifier if n_classes else GradientBoostingRegressor
    y = classes_of(SIGNAL, n_classes) if n_classes else COUNTS
    model = kind(loss=loss, n_estimators=6, init="zero", max_delta_step=None).fit(X, y, WEIGHTS)
    raw = np.zeros((len(X), model.n_trees_per_iteration_))
    for members in model.estimators_:
        gradients, hessians = slopes(loss, y, raw)
        for k, member in enumerate(members):
            expected = tree.DecisionTreeRegressor(max_depth=3)
            expected.fit(X, gradients[:, k] / hessians[:, k], WEIGHTS * hessians[:, k])
            assert_allclose(member.predict(X), expected.predict(X), **CLOSE)
            raw[:, k] += 0.1 * expected.predict(X)
    found = model.decision_function(X) if n_classes else np.log(model.predict(X))
    assert_allclose(found, raw.squeeze(), **CLOSE)


@pytest.mark.parametrize(
    ("loss", "n_classes"), [("exponential", 2), ("log_loss", 2), ("log_loss", 4)]
)
def test_classifiers_have_scikit_learns_scales_and_shapes(loss, n_classes):
    """In the first round on even classes all Hessians are equal, so both choose the same cuts."""
    y = classes_of(SIGNAL, n_classes)
    ours, theirs = (
        module.GradientBoostingClassifier(loss=loss, n_estimators=1, max_depth=2).fit(X, y)
        for module in (gpuensemble, ensemble)
    )
    for method in ("predict", "predict_proba", "predict_log_proba", "decision_function", "apply"):
        assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), **CLOSE)
    for method in ("staged_predict", "staged_predict_proba", "staged_decision_function"):
        assert_allclose(*(list(getattr(model, method)(X)) for model in (ours, theirs)), **CLOSE)
    assert_allclose(ours.train_score_, theirs.train_score_, **CLOSE)
    assert_allclose(ours.init_.class_prior_, theirs.init_.class_prior_)
    assert ours.estimators_.shape == theirs.estimators_.shape


@pytest.mark.parametrize("alpha", [0.1, 0.8])
def test_quantile_leaves_are_weighted_quantiles_of_the_residuals(alpha):
    model = GradientBoostingRegressor(loss="quantile", alpha=alpha, n_estimators=60)
    stages = list(model.fit(X, SIGNAL, WEIGHTS).staged_predict(X))
    leaves, steps = model.apply(X)[:, 5], model.estimators_[5, 0].predict(X)
    for own in leaves == np.unique(leaves)[:, None]:
        residuals = (SIGNAL - stages[4])[own]
        assert steps[own][0] == np.quantile(
            residuals, alpha, weights=WEIGHTS[own], method="inverted_cdf"
        )
    assert_allclose(np.average(stages[-1] >= SIGNAL, weights=WEIGHTS), alpha, atol=0.015)
    pinball = metrics.mean_pinball_loss(SIGNAL, stages[-1], sample_weight=WEIGHTS, alpha=alpha)
    assert_allclose(model.train_score_[-1], pinball)


def test_l2_and_min_child_weight_are_in_units_of_the_weights():
    x, y, weights = np.array([[0], [0], [1], [2]]), [2.0, 2, -6, 9], [1.5, 1.5, 3, 1]
    model = GradientBoostingRegressor(n_estimators=1, learning_rate=1, init="zero")
    assert_allclose(
        model.set_params(l2_regularization=1).fit(x, y, weights).predict(x), [1.5, 1.5, -4.5, 4.5]
    )
    model.set_params(l2_regularization=0, min_child_weight=3)
    assert_allclose(model.fit(x, y, weights).predict(x), [2, 2, -2.25, -2.25])


def test_only_the_ratios_of_weights_matter():
    model = GradientBoostingClassifier(n_estimators=10, random_state=0)
    expected = model.fit(X, SIGNAL > 3, WEIGHTS).decision_function(X)
    for scale in (1e-200, 3.0, 1e200):
        assert_allclose(
            model.fit(X, SIGNAL > 3, WEIGHTS * scale).decision_function(X), expected, **CLOSE
        )


@pytest.mark.parametrize("bound", [4.0, 0.5])
def test_steps_towards_rare_positives_are_bounded(bound):
    y = np.quantile(SIGNAL, 0.998) < SIGNAL
    model = GradientBoostingClassifier(n_estimators=30, max_depth=6, max_delta_step=bound).fit(X, y)
    largest = max(abs(member.predict(X)).max() for member in model.estimators_[:, 0])
    assert largest == pytest.approx(bound)
    assert (np.diff(model.train_score_) < 0).all()


def test_class_weight_multiplies_the_weights():
    y, options = classes_of(SIGNAL, 3), {"n_estimators": 4, "random_state": 0}
    by_class = GradientBoostingClassifier(class_weight={0: 4}, **options).fit(X, y, WEIGHTS)
    by_row = GradientBoostingClassifier(**options).fit(X, y, WEIGHTS * np.where(y == 0, 4, 1))
    assert_same_bits(by_class.predict_proba(X), by_row.predict_proba(X))


@pytest.mark.parametrize(
    "loss", ["squared_error", "absolute_error", "huber", "poisson", "log_loss"]
)
def test_monotonic_constraints_hold_for_every_loss(loss):
    kind = GradientBoostingClassifier if loss == "log_loss" else GradientBoostingRegressor
    model = kind(loss=loss, n_estimators=20, max_depth=5, monotonic_cst=[1, 0, 0, -1])
    model.fit(X, COUNTS > 3 if loss == "log_loss" else COUNTS)
    grid = np.moveaxis(np.indices((12,) * 4), 0, -1).reshape(-1, 4)
    outputs = getattr(model, "decision_function", model.predict)(grid).reshape((12,) * 4)
    assert np.diff(outputs, axis=0).min() >= 0 < np.diff(outputs, axis=0).max()
    assert np.diff(outputs, axis=3).max() <= 0


def test_subsample_grows_on_its_share_and_is_judged_on_the_rest():
    model = GradientBoostingRegressor(n_estimators=20, subsample=0.25, random_state=0).fit(
        X, SIGNAL
    )
    assert {member.tree_.n_node_samples[0] for member in model.estimators_[:, 0]} == {750}
    overall = [np.mean((stage - SIGNAL) ** 2) for stage in model.staged_predict(X)]
    assert_allclose(0.25 * model.train_score_ + 0.75 * model.oob_scores_, overall)
    assert_allclose(model.oob_improvement_[1:], -np.diff(model.oob_scores_))
    assert model.oob_score_ == model.oob_scores_[-1]
    assert not hasattr(model.set_params(subsample=1.0).fit(X, SIGNAL), "oob_improvement_")


def test_max_features_varies_the_roots():
    model = GradientBoostingRegressor(learning_rate=1e-6, n_estimators=40, random_state=0)
    for max_features, n_roots in ((None, 1), (1, 4)):
        members = model.set_params(max_features=max_features).fit(X, SIGNAL).estimators_[:, 0]
        assert len({member.tree_.feature[0] for member in members}) == n_roots


def test_importances():
    ours, theirs = (
        module.GradientBoostingRegressor(n_estimators=10).fit(X, SIGNAL, WEIGHTS)
        for module in (gpuensemble, ensemble)
    )
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, **CLOSE)
    depths = [member.feature_mean_depth_ for member in ours.estimators_[:, 0]]
    assert_allclose(ours.feature_mean_depth_, np.mean(depths, axis=0))


def test_training_and_prediction_agree_on_categories_and_missing_values():
    table, signal = awkward_table(800)
    model = GradientBoostingRegressor(n_estimators=20, max_depth=5, categorical_features=[4, 5])
    errors = [
        np.mean((stage - signal) ** 2) for stage in model.fit(table, signal).staged_predict(table)
    ]
    assert_allclose(model.train_score_, errors)


@pytest.mark.parametrize(
    ("options", "y", "message"),
    [
        ({"loss": "poisson"}, SIGNAL, "poisson.*negative"),
        ({"loss": "poisson"}, 0 * COUNTS, "poisson"),
        ({"ccp_alpha": 0.1}, SIGNAL, "ccp_alpha is not supported"),
        ({"init": tree.DecisionTreeRegressor()}, SIGNAL, "estimator as init"),
        ({"learning_rate": 1e30}, SIGNAL, "diverged"),
        ({"loss": "quantile", "alpha": [0.1, 0.9]}, np.c_[SIGNAL, SIGNAL], "one column"),
        ({"loss": "exponential"}, classes_of(SIGNAL, 3), "exponential.*3"),
        ({"loss": "log_loss"}, np.zeros(len(X), int), "class"),
    ],
)
def test_what_cannot_be_fitted_is_refused_by_name_and_loses_nothing(options, y, message):
    classifies = options.get("loss") in ("exponential", "log_loss")
    kind = GradientBoostingClassifier if classifies else GradientBoostingRegressor
    model = kind(n_estimators=20).fit(X, SIGNAL > 3)
    before = model.predict(X)
    with pytest.raises(ValueError, match=message):
        model.set_params(**options).fit(X, y)
    assert_same_bits(model.predict(X), before)
