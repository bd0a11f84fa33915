import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import TimeSeriesSplit

import gpuensemble
from gpuensemble.training.conformal import calibrate
from support.auto import auto
from support.equality import assert_same_bits

MODELS = {
    "forest": gpuensemble.QuantileForestRegressor(random_state=0),
    "auto": auto("value"),
}
for_both = pytest.mark.parametrize("name", MODELS)


def noisy(n_rows, seed):
    """The noise is five times as large where the second column is high."""
    rng = np.random.default_rng(seed)
    X = rng.random((n_rows, 3))
    return X, 4 * X[:, 0] + np.where(X[:, 1] > 0.5, 1, 0.2) * rng.normal(size=n_rows)


@functools.cache
def fitted(name):
    return clone(MODELS[name]).fit(*noisy(3000, 0))


def covered(intervals, y):
    return np.mean((intervals[:, 0] <= y) & (y <= intervals[:, 1]))


@for_both
def test_intervals_are_nested_and_follow_the_noise(name):
    X = noisy(2000, 1)[0]
    inner = np.tile(fitted(name).predict(X)[:, None], 2)
    for coverage in (0.5, 0.9, 0.99):
        found = fitted(name).predict_interval(X, coverage)
        assert (found[:, 0] < inner[:, 0]).all()
        assert (found[:, 1] > inner[:, 1]).all()
        inner, widths = found, np.diff(found)
        assert widths[X[:, 1] > 0.5].mean() > 2 * widths[X[:, 1] < 0.5].mean()


@for_both
def test_the_coverage_holds_on_average_over_training_sets(name):
    """The tolerance is three standard errors."""
    pairs = [(clone(MODELS[name]).fit(*noisy(800, n)), *noisy(2000, 99 + n)) for n in range(10)]
    for coverage in (0.5, 0.9, 0.99):
        shares = [covered(model.predict_interval(X, coverage), y) for model, X, y in pairs]
        error = np.sqrt(coverage * (1 - coverage) * (1 / 800 + 1 / 2000) / 10)
        assert np.mean(shares) == pytest.approx(coverage, abs=3 * error)


@for_both
def test_files_and_single_rows_give_the_same_intervals(name, tmp_path):
    X, expected = noisy(50, 1)[0], fitted(name).predict_interval(noisy(50, 1)[0])
    gpuensemble.save(fitted(name), tmp_path / "model")
    assert_same_bits(gpuensemble.load(tmp_path / "model").predict_interval(X), expected)
    assert_same_bits(fitted(name).predict_interval(X[:1]), expected[:1])


@for_both
def test_rows_of_weight_zero_have_no_influence(name):
    (X, y), weights = noisy(300, 0), np.arange(300) % 3
    first, second = (
        clone(MODELS[name]).fit(X, own, weights).predict_interval(X)
        for own in (y, np.where(weights, y, 1e6))
    )
    assert_same_bits(first, second)


@for_both
def test_a_coverage_needs_enough_rows(name):
    X, y = noisy(19, 0)
    model = clone(MODELS[name]).fit(X, y)
    assert np.isfinite(model.predict_interval(X, 0.95)).all()
    with pytest.raises(
        ValueError, match=r"19 held-out training rows support at most 0\.95.* 24 rows"
    ):
        model.predict_interval(X, 0.96)
    for coverage in (0, 1, 90, np.nan, "0.9", [0.9], None):
        with pytest.raises(ValueError, match="coverage must be a number between 0 and 1"):
            model.predict_interval(X, coverage)
    with pytest.raises(NotFittedError):
        MODELS[name].predict_interval(X)


@for_both
def test_a_constant_target_has_intervals_of_no_width(name):
    X = noisy(100, 0)[0]
    assert_allclose(clone(MODELS[name]).fit(X, np.full(100, 7.0)).predict_interval(X), 7)


def test_a_forest_without_a_bootstrap_has_no_intervals():
    model = clone(MODELS["forest"]).set_params(bootstrap=False).fit(*noisy(50, 0))
    with pytest.raises(ValueError, match="bootstrap=True"):
        model.predict_interval([[0, 0, 0]])


def test_intervals_hold_for_new_groups():
    def grouped(seed):
        rng, groups = np.random.default_rng(seed), np.arange(400).repeat(15)
        return rng.random((400, 3))[groups], rng.normal(size=400)[groups], groups

    (X, y, groups), (new, truth, _) = grouped(0), grouped(1)
    model = auto("value").fit(X, y, groups=groups)
    assert covered(model.predict_interval(new), truth) > 0.86


def test_rows_that_no_fold_held_out_are_not_counted():
    model = auto("value", cv=TimeSeriesSplit(3)).fit(*noisy(200, 0))
    with pytest.raises(ValueError, match="the 150 held-out"):
        model.predict_interval([[0, 0, 0]], 0.995)


def test_the_factor_is_the_conformal_quantile():
    errors, none = np.r_[1:10] * (-1.0) ** np.r_[1:10], np.zeros(9)
    for weights, coverage, end in (
        (np.ones(9), 0.9, 9),
        (np.ones(9), 0.41, 5),
        (1 / errors**2, 0.3, 1),
    ):
        found = calibrate(errors, none, none, weights)
        ends = found.intervals(found.factor(coverage), *np.zeros((3, 1)))
        assert_array_equal(ends.round(9), [[-end, end]])
