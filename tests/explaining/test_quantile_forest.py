import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LinearRegression

import gpuensemble
from gpuensemble import QuantileForestRegressor, inspection
from support import levels
from support.equality import assert_same_bits
from support.families import mixed_frame

QUANTILES = [0.9, 0.0, 0.13, 0.5, 1.0, 0.5]


def forest(**options):
    return QuantileForestRegressor(**{"n_estimators": 12, "random_state": 0} | options)


def by_definition(in_leaf, y, weights, quantiles=QUANTILES):
    """One row's quantiles, from in_leaf[training row, tree]."""
    shares = in_leaf * weights[:, None]
    shares = shares[:, shares.any(axis=0)]
    votes = (shares / shares.sum(axis=0)).mean(axis=1)
    order = [row for row in np.argsort(y) if votes[row]]
    return y[order][votes[order].cumsum().searchsorted(np.array(quantiles) - 1e-12)]


@pytest.mark.parametrize("has_ties", [False, True])
@pytest.mark.parametrize("weights", [np.ones(200), np.arange(200) % 4 * 0.37])
@pytest.mark.parametrize("options", [{}, {"min_samples_split": 2}, {"max_depth": 2}])
def test_quantiles_are_meinshausens(options, weights, has_ties):
    (X, y), new = mixed_frame(), mixed_frame(30, seed=1)[0]
    y = np.maximum(y.round(), 0) if has_ties else y
    model = forest(**options).fit(X, y, weights)
    expected = [by_definition(model.apply(X) == own, y, weights) for own in model.apply(new)]
    assert_array_equal(model.predict(new, quantiles=QUANTILES), expected)
    assert_array_equal(model.predict(new), np.array(expected)[:, 3])
    assert_array_equal(model.predict(new[:1], 0.13), [expected[0][2]])


@pytest.mark.parametrize("weights", [np.ones(200), 1 + np.arange(200) % 2 / 2])
def test_an_out_of_bag_median_leaves_out_its_own_target(weights):
    X, y = mixed_frame()
    model = forest(n_estimators=30, oob_score=True).fit(X, y, weights)
    leaves, rows = model.apply(X), np.arange(200)
    left_out = np.array([~np.isin(rows, drawn) for drawn in model.estimators_samples_]).T
    expected = [
        by_definition((leaves == leaves[row]) & left_out[row], y, weights * (rows != row), 0.5)
        for row in rows
    ]
    assert_array_equal(model.oob_prediction_, expected)
    stack = gpuensemble.StackingRegressor([("a", model)], LinearRegression(), cv="oob")
    direct = LinearRegression().fit(model.oob_prediction_[:, None], y, weights)
    assert_allclose(stack.fit(X, y, weights).final_estimator_.coef_, direct.coef_)


@pytest.mark.parametrize("bootstrap", [True, False])
def test_a_category_of_many_levels_does_not_leak_the_target(bootstrap):
    rng = np.random.default_rng(0)
    X, y = np.c_[rng.integers(0, 700, 3000), rng.random(3000)], rng.normal(size=3000)
    model = forest(categorical_features=[0], min_samples_leaf=30, bootstrap=bootstrap)
    low, high = model.fit(X[:2000], y[:2000]).predict(X[2000:], [0.1, 0.9]).T
    assert 0.75 < np.mean((low <= y[2000:]) & (y[2000:] <= high)) < 0.85


def test_threads_sparse_input_warm_starts_and_storage_change_no_bit(tmp_path):
    X = sparse.random_array((300, 80), density=0.04, format="csr", rng=0)
    y = X[:, :30].sum(axis=1)
    model = forest(n_estimators=20, n_jobs=2).fit(X.toarray(), y)
    gpuensemble.save(model, tmp_path / "model")
    grown = forest(n_estimators=3, warm_start=True, n_jobs=1).fit(X, y)
    others = grown.set_params(n_estimators=20).fit(X, y), gpuensemble.load(tmp_path / "model")
    for other in (*others, pickle.loads(pickle.dumps(model))):
        assert_same_bits(other.predict(X, QUANTILES), model.predict(X, QUANTILES))
        assert_same_bits(other.predict_interval(X), model.predict_interval(X))
    with pytest.raises(ValueError, match="needs the same rows"):
        grown.set_params(n_estimators=21).fit(X, y[::-1])


def test_folds_and_prefixes_in_a_search_equal_plain_fits():
    X, y = levels.problem("value", 300)
    folds = [(np.arange(200), np.arange(200, 300)), (np.arange(100, 300), np.arange(100))]
    X = X[["order"]].assign(x=np.round(y + np.arange(300) % 3))
    search = gpuensemble.model_selection.GridSearchCV(forest(), {"n_estimators": [3, 5]}, cv=folds)
    found = search.fit(X, y).cv_results_
    for number, size in enumerate((3, 5)):
        alone = gpuensemble.model_selection.cross_val_score(
            forest(n_estimators=size), X, y, cv=folds
        )
        assert found["mean_test_score"][number] == alone.mean()


@pytest.mark.parametrize("quantiles", [[], 1.5, [0.5, -0.1], np.nan, "mean", [[0.5]], True])
def test_bad_quantiles_are_named(quantiles):
    with pytest.raises(ValueError, match="quantiles must be a number from 0 to 1"):
        forest().fit([[0], [1]], [0, 1]).predict([[0]], quantiles)


def test_what_would_give_the_mean_is_refused():
    X, y = mixed_frame()
    model = forest().fit(X, y)
    vote = gpuensemble.VotingRegressor([("a", clone(model))]).fit(X, y)
    for own in (model, vote):
        for export in (gpuensemble.to_onnx, gpuensemble.to_treelite, gpuensemble.to_shap):
            with pytest.raises(ValueError, match=r"a quantile \(QuantileForestRegressor\)"):
                export(own)
        with pytest.raises(ValueError, match=r"a quantile \(QuantileForestRegressor\)"):
            inspection.shap_values(own, X)
    for curve in (inspection.error_curve, inspection.oob_curve):
        with pytest.raises(TypeError, match="gives a quantile"):
            curve(model, X, y)


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("places", lambda places: places + 1),
        ("places", lambda places: places[1:]),
        ("ends", lambda ends: ends[::-1].copy()),
        ("rows", lambda rows: rows - 1),
        ("targets", np.negative),
        ("weights", lambda _: np.ones(3, np.int64)),
    ],
)
def test_damaged_lists_of_rows_are_refused(name, damage, tmp_path):
    model = forest().fit(*mixed_frame())
    model._leaf_rows[name] = damage(model._leaf_rows[name])
    with pytest.raises(ValueError, match=r"leaves'|leaf's|out of order|every row"):
        gpuensemble.save(model, tmp_path / "model"), gpuensemble.load(tmp_path / "model")
