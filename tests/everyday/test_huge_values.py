"""One huge target or weight spoils the leaf that it is in, and no other."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import KFold

import gpuensemble
from gpuensemble import (
    AdaBoostRegressor,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreesRegressor,
    GradientBoostingRegressor,
    RandomForestRegressor,
    model_selection,
)
from gpuensemble.training.forest import prepared_lane, refinement
from support.equality import assert_same_bits, assert_same_model

pytestmark = pytest.mark.filterwarnings("error")

SENTINELS = [[1e18], [-1e30], [1e300], [3.4e38, -1e18, 1e300, -1e300, 1e12, 1e18]]


def problem(n_rows=3000, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 5))
    return X, 2 * X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(scale=0.3, size=n_rows)


def with_sentinels(y, sentinels):
    return np.concatenate([sentinels, y[len(sentinels) :]])


def median_miss(model, X, y):
    return np.median(np.abs(model.predict(X) - y))


def regressor(family, **params):
    if family in ("RandomForest", "ExtraTrees", "Bagging", "AdaBoost"):
        params.setdefault("n_estimators", 10)
    return getattr(gpuensemble, family + "Regressor")(random_state=0, **params)


@pytest.mark.parametrize("sentinels", SENTINELS, ids=str)
@pytest.mark.parametrize("family", ["DecisionTree", "RandomForest", "ExtraTrees", "Bagging"])
def test_other_rows_are_predicted_as_well_as_without_a_sentinel(family, sentinels):
    (X, y), new = problem(), problem(1000, seed=1)
    clean = median_miss(regressor(family).fit(X, y), *new)
    model = regressor(family).fit(X, with_sentinels(y, sentinels))
    assert median_miss(model, *new) < 1.5 * clean


@pytest.mark.parametrize("depth", [3, 12])
def test_adaboost_does_as_it_does_with_an_outlier_that_the_sums_can_hold(depth):
    (X, y), new = problem(1000), problem(1000, seed=1)
    model = AdaBoostRegressor(
        DecisionTreeRegressor(max_depth=depth), n_estimators=5, random_state=0
    )
    mild = median_miss(model.fit(X, with_sentinels(y, [1e6])), *new)
    assert median_miss(model.fit(X, with_sentinels(y, [1e30])), *new) < 1.1 * mild


TARGETS = {
    "sentinels": lambda y: with_sentinels(y, SENTINELS[-1]),
    "the largest floats": lambda y: with_sentinels(y, [1.79e308, -1.79e308]),
    "mostly sentinels": lambda y: np.where(np.arange(len(y)) % 3, -1e30, y),
    "mostly zeros": lambda y: with_sentinels(np.where(np.arange(len(y)) % 500 == 7, y, 0), [1e30]),
    "an offset": lambda y: with_sentinels(y + 1.7e9, [-1e25]),
    "every size": lambda y: 10.0 ** (20 * y),
    "one of two outputs": lambda y: np.c_[with_sentinels(y, [1e30]), -y],
    "outputs of two scales": lambda y: np.c_[y * 1e40, y[::-1]],
}


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("name", TARGETS)
def test_each_leaf_holds_the_mean_of_its_rows(name, weighted):
    X, y = problem(2500)
    y, weights = TARGETS[name](y), np.linspace(0.1, 0.9, 2500) if weighted else np.ones(2500)
    model = DecisionTreeRegressor(max_depth=6, random_state=0).fit(X, y, weights)
    leaves, predicted = model.apply(X), model.predict(X)
    for leaf in np.unique(leaves):
        own, shares = y[leaves == leaf], weights[leaves == leaf] / weights[leaves == leaf].sum()
        assert (abs(predicted[leaves == leaf][0] - shares @ own) <= 1e-12 * abs(own).max(0)).all()
    assert_array_equal(DecisionTreeRegressor().fit(X, y, weights).predict(X), y)


def test_poisson_splits_a_sentinel_off_and_fits_the_rest():
    X, y = problem(1000)
    y = with_sentinels(np.exp(y / 3), [1e30, 1e300])
    assert_array_equal(DecisionTreeRegressor(criterion="poisson").fit(X, y).predict(X), y)
    model = DecisionTreeRegressor(criterion="poisson", max_depth=10, random_state=0).fit(X, y)
    assert median_miss(model, X, y) < 0.1


def frame(n_rows=600):
    """Whole targets, whose sums are exact in any unit."""
    X, y = problem(n_rows)
    shops = np.arange(n_rows) % 7
    X[::9, 1] = np.nan
    X = pd.DataFrame(X).rename(columns=str).assign(shop=[f"shop {own}" for own in shops])
    return X, np.rint(100 * y + 70 * (shops * 3 % 7))


@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeRegressor(max_features=2, max_depth=7, min_samples_leaf=3),
        DecisionTreeRegressor(min_weight_fraction_leaf=0.02, min_impurity_decrease=20),
        DecisionTreeRegressor(max_leaf_nodes=30, ccp_alpha=100),
        RandomForestRegressor(2, max_features=2, min_samples_split=30),
        ExtraTreesRegressor(2, min_samples_leaf=10),
    ],
    ids=repr,
)
def test_subtrees_that_are_grown_again_keep_their_draws_and_limits(model, monkeypatch):
    X, y = frame()
    y, model = y + 200, clone(model).set_params(random_state=0)
    usual = clone(model).fit(X, y)._model.forest
    monkeypatch.setattr(prepared_lane, "has_wide_targets", lambda *_: True)
    monkeypatch.setattr(refinement, "_COARSE_SHARE", 0.7)
    monkeypatch.setattr(refinement, "_GROUP_CELLS", 500)
    refined = model.fit(X, y)._model.forest
    for name in ("nodes", "ranks", "leaf_weight", "leaf_rows"):
        assert_array_equal(getattr(refined, name), getattr(usual, name))
    assert_allclose(refined.values, usual.values, rtol=1e-12)
    assert_allclose(refined.gain, usual.gain, rtol=1e-6, atol=1e-6)


def test_levels_stay_in_the_order_of_their_other_rows():
    shops = np.r_[0, np.arange(1200) % 12]
    X = pd.DataFrame({"odd": np.arange(1201) == 0, "shop": [f"shop {own}" for own in shops]})
    y = np.r_[1e30, 10.0 * (shops[1:] % 2) + np.linspace(0, 4, 1200)]
    assert median_miss(DecisionTreeRegressor(max_depth=2).fit(X, y), X, y) < 1.1


@pytest.mark.parametrize("direction", [1, -1])
def test_a_monotonic_constraint_holds_across_subtrees(direction):
    x = np.linspace(0, 6, 200)
    y = direction * np.r_[x[:-1] + np.cos(3 * x[:-1]), 1e30]
    model = DecisionTreeRegressor(monotonic_cst=[direction]).fit(x[:, None], y)
    assert (direction * np.diff(model.predict(x[:, None]))).min() >= 0
    assert median_miss(model, x[:, None], y) < 0.7


@pytest.mark.parametrize("family", ["RandomForest", "AdaBoost"])
def test_folds_with_and_without_the_sentinel_equal_separate_fits(family):
    X, y = problem(300)
    y, model = with_sentinels(y, [1e18]), regressor(family, n_estimators=3)
    X = (2 * X).round().clip(-3, 3)  # so that every fold has the whole table's bins
    fused = model_selection.cross_val_predict(model, X, y, cv=KFold(3))
    for train, test in KFold(3).split(X):
        assert_same_bits(fused[test], model.fit(X[train], y[train]).predict(X[test]))


def test_threads_change_no_bit_and_the_model_can_be_stored_and_explained(tmp_path):
    X, y = frame(4000)
    y = with_sentinels(y, SENTINELS[-1])
    one, three = (regressor("RandomForest", n_estimators=4, n_jobs=n).fit(X, y) for n in (1, 3))
    assert_same_model(three, one)
    assert one.feature_importances_.sum() == pytest.approx(1)
    gpuensemble.save(one, tmp_path / "model.gpe")
    assert_same_model(gpuensemble.load(tmp_path / "model.gpe"), one)


@pytest.mark.parametrize("sentinels", SENTINELS[::3], ids=str)
@pytest.mark.parametrize("loss", ["absolute_error", "huber", "quantile"])
def test_robust_losses_ignore_a_sentinel(loss, sentinels):
    (X, y), new = problem(1000), problem(1000, seed=1)
    model = GradientBoostingRegressor(loss=loss, n_estimators=40, random_state=0)
    clean = median_miss(model.fit(X, y), *new)
    assert median_miss(model.fit(X, with_sentinels(y, sentinels)), *new) < 1.2 * clean


@pytest.mark.parametrize("heavy", [[1e18], [1e300, 1e30]], ids=str)
def test_boosting_learns_the_other_rows_beside_a_huge_weight(heavy):
    (X, y), new = problem(1000), problem(1000, seed=1)
    model, weights = GradientBoostingRegressor(random_state=0), np.ones(1000)
    mild = median_miss(model.fit(X, y, with_sentinels(weights, [1e9, 1e5][: len(heavy)])), *new)
    assert median_miss(model.fit(X, y, with_sentinels(weights, heavy)), *new) < 1.1 * mild


@pytest.mark.parametrize("classifies", [False, True])
def test_light_rows_keep_their_weights_beside_a_huge_one(classifies):
    X, y = frame()
    weights = with_sentinels(np.linspace(0.1, 5, 600), [1e300, 1e18])
    y = y > 200 if classifies else y
    model = (DecisionTreeClassifier if classifies else DecisionTreeRegressor)(max_depth=6)
    leaves = model.set_params(random_state=0).fit(X, y, weights).apply(X)
    totals = np.bincount(leaves, weights)[leaves]
    predicted = model.predict_proba(X)[:, 1] if classifies else model.predict(X)
    assert_allclose(predicted, np.bincount(leaves, weights * y)[leaves] / totals, atol=1e-9)
    assert_allclose(model.tree_.weighted_n_node_samples[leaves], totals, rtol=1e-9)


@pytest.mark.gpu
@pytest.mark.parametrize("heavy", [1.0, 1e30])
@pytest.mark.parametrize("family", ["RandomForest", "ExtraTrees", "AdaBoost", "GradientBoosting"])
def test_cuda_gives_the_same_bits(family, heavy):
    X, y = frame(2100 if family == "RandomForest" else 200)
    y, weights = with_sentinels(y, [1e18, -1e60]), np.r_[np.ones(len(y) - 1), heavy]
    models = (regressor(family, n_estimators=2, device=own) for own in ("cuda", "cpu"))
    assert_same_model(*(model.fit(X, y, weights) for model in models))
