"""The losses whose leaves are quantiles, on targets that many rows share, and under constraints."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.metrics import mean_pinball_loss

from gpuensemble import GradientBoostingRegressor, model_selection
from support.equality import assert_same_bits, assert_same_model
from support.members import lanes_in_one_batch

LOSSES = ["quantile", "absolute_error", "huber"]


def boosting(loss, **options):
    return GradientBoostingRegressor(loss=loss, random_state=0, **options)


def claims(seed, n_rows=3000):
    """92% of the amounts are zero, and the first feature says which."""
    X = np.random.default_rng(seed).random((n_rows, 3))
    return X, np.where(X[:, 0] > 0.92, 50 + 20 * X[:, 1], 0.0)


def tariff(seed, n_rows=2000):
    """A few prices: a large step for half of the rows, and small ones for few."""
    X = np.random.default_rng(seed).integers(0, 20, (n_rows, 3))
    return X, 10.0 * (X[:, 0] >= 10) + 3 * (X[:, 1] >= 16) + 2 * (X[:, 2] >= 18)


@pytest.mark.parametrize(
    ("loss", "alpha"),
    [("huber", alpha) for alpha in (0.01, 0.5, 0.9, 0.99)]
    + [("absolute_error", 0.5), ("quantile", 0.1), ("quantile", 0.9)],
)
def test_a_mostly_zero_target_is_learnt(loss, alpha):
    assert boosting(loss, alpha=alpha).fit(*claims(0)).score(*claims(1)) > 0.9


@pytest.mark.parametrize("init", [None, "zero"])
@pytest.mark.parametrize(("unit", "usual"), [(1e-9, 0.0), (-1e9, 7e9)])
def test_huber_loss_learns_whatever_the_common_value_and_the_unit(unit, usual, init):
    (X, y), (X_new, y_new) = claims(0, 1000), claims(1)
    model = boosting("huber", init=init, subsample=0.8).fit(X, unit * y + usual)
    assert model.score(X_new, unit * y_new + usual) > 0.9


def test_huber_loss_learns_if_weights_make_the_tie():
    X = np.random.default_rng(0).random((1000, 2))
    y = np.where(X[:, 0] > 0.3, 5 + X[:, 1], 0.0)
    assert boosting("huber").fit(X, y, np.where(y == 0, 100, 1)).score(X, y) > 0.99


def test_huber_loss_learns_the_risk_where_most_amounts_are_zero_everywhere():
    rng = np.random.default_rng(0)
    X = rng.random((6000, 3))
    y = (rng.random(6000) < 0.4 * (X[:, 0] > 0.85)) * rng.lognormal(3, 0.5, 6000)
    scores = [
        boosting(loss, n_estimators=40, min_samples_leaf=20)
        .fit(X[:3000], y[:3000])
        .score(X[3000:], y[3000:])
        for loss in ("huber", "squared_error")
    ]
    assert scores[0] > 0.8 * scores[1] > 0.1


@pytest.mark.parametrize("loss", ["huber", "absolute_error"])
def test_outliers_among_the_zeros_are_still_ignored(loss):
    X, y = claims(0)
    y[::150] = 1e6
    assert boosting(loss, min_samples_leaf=10).fit(X, y).score(*claims(1)) > 0.9


@pytest.mark.parametrize(
    ("loss", "alpha"),
    [("absolute_error", 0.5), ("quantile", 0.1), ("quantile", 0.9), ("huber", 0.1), ("huber", 0.5)],
)
def test_small_steps_are_found_beside_a_large_one(loss, alpha):
    """Residuals that only shrink towards zero keep their sign, and would hide the others."""
    X, y = tariff(1)
    assert abs(boosting(loss, alpha=alpha).fit(*tariff(0)).predict(X) - y).mean() < 0.05


def test_a_quantile_that_is_zero_everywhere_stays_exactly_zero():
    rng = np.random.default_rng(0)
    X = rng.random((2000, 2))
    y = rng.poisson(X[:, 0])
    assert not boosting("quantile", alpha=0.05, min_samples_leaf=50).fit(X, y).predict(X).any()
    upper = boosting("quantile", alpha=0.9).fit(X, y).predict(X)
    constant = np.full(len(y), np.quantile(y, 0.9))
    assert mean_pinball_loss(y, upper, alpha=0.9) < 0.85 * mean_pinball_loss(y, constant, alpha=0.9)


@pytest.mark.parametrize("loss", LOSSES)
def test_a_constant_target_is_predicted(loss):
    X, y = tariff(0, 50)
    assert (boosting(loss, n_estimators=3).fit(X, 0 * y + 4).predict(X) == 4).all()


@pytest.mark.parametrize("loss", LOSSES)
def test_ties_give_one_model_however_it_is_trained(loss):
    (X, y), model = tariff(0, 600), boosting(loss, alpha=0.3, n_estimators=40, warm_start=True)
    whole = clone(model).fit(X[300:], y[300:])
    with lanes_in_one_batch():
        found = model_selection.cross_validate(model, X, y, cv=2, return_estimator=True)
    assert_same_model(found["estimator"][0], whole)
    for n_rounds in (7, 40):
        model.set_params(n_estimators=n_rounds).fit(X[300:], y[300:])
    assert_same_model(model, whole)
    counts = np.arange(600) % 3 + 1
    weighted = clone(model).fit(X, y, counts).predict(X)
    repeated = clone(model).fit(X.repeat(counts, axis=0), y.repeat(counts)).predict(X)
    assert_allclose(weighted, repeated, atol=1e-9)


@pytest.mark.gpu
@pytest.mark.parametrize("loss", LOSSES)
def test_ties_give_the_same_bits_on_cuda(loss):
    X, y = claims(0, 200)
    y[::50], weights = -1e4, np.random.default_rng(0).random(200)
    on_cuda, on_cpu = (
        boosting(loss, n_estimators=5, max_bins=16, device=device).fit(X, y, weights)
        for device in ("cuda", "cpu")
    )
    assert_same_model(on_cuda, on_cpu)
    assert_same_bits(on_cuda.predict(X), on_cpu.predict(X))


@pytest.mark.parametrize("loss", LOSSES)
def test_a_monotonic_constraint_holds_against_a_wave(loss):
    rng = np.random.default_rng(0)
    x = np.sort(rng.uniform(0, 6, (500, 1)), axis=0)
    y = x[:, 0] + 3 * np.cos(3 * x[:, 0]) + rng.normal(size=500)
    predicted = boosting(loss, monotonic_cst=[1]).fit(x, y).predict(x)
    assert np.diff(predicted).min() >= 0
    assert predicted[-1] > predicted[0] + 1


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(
    "options", [{"max_depth": 6, "subsample": 0.5}, {"max_depth": None, "max_leaf_nodes": 12}]
)
def test_monotonic_constraints_hold_with_ties_weights_and_missing_values(loss, options):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 10, (800, 3)).astype(float)
    signal = X[:, 0] - X[:, 1] + 4 * np.cos(X[:, 0] * X[:, 2]) + rng.normal(size=800)
    X[rng.random(X.shape) < 0.05] = np.nan
    model = boosting(loss, n_estimators=30, monotonic_cst=[1, -1, 0], **options)
    model.fit(X, np.maximum(signal.round(), 0), rng.integers(0, 4, 800))
    predicted = model.predict(np.indices((10, 10, 10)).reshape(3, -1).T).reshape(10, 10, 10)
    assert np.diff(predicted, axis=0).min() >= 0 < np.diff(predicted, axis=0).max()
    assert np.diff(predicted, axis=1).max() <= 0 > np.diff(predicted, axis=1).min()
