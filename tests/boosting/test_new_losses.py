"""Gamma and Tweedie deviance, the L1 penalty, and a loss of the user's own."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from sklearn import metrics
from sklearn.base import clone
from sklearn.model_selection import KFold

import gpuensemble as ge
from gpuensemble.model_selection import cross_val_predict
from support.equality import assert_same_bits, assert_same_forest
from support.problems import awkward_table, classes_of

X, SIGNAL = awkward_table(600)
AMOUNT = np.exp(SIGNAL / 2)
CLAIMS = AMOUNT * (np.arange(600) % 3 == 0)
WEIGHTS = np.random.default_rng(0).lognormal(size=600)
REGRESSORS = [ge.GradientBoostingRegressor, ge.HistGradientBoostingRegressor]


def squared(y, raw):
    return raw - y, np.ones_like(raw)


METRICS = {
    "squared_error": ({}, SIGNAL, metrics.mean_squared_error),
    "absolute_error": ({}, SIGNAL, metrics.mean_absolute_error),
    "quantile": ({}, SIGNAL, lambda *a, **o: metrics.mean_pinball_loss(*a, alpha=0.9, **o)),
    "poisson": ({}, CLAIMS, metrics.mean_poisson_deviance),
    "gamma": ({}, AMOUNT, metrics.mean_gamma_deviance),
    "tweedie": ({}, CLAIMS, lambda *a, **o: metrics.mean_tweedie_deviance(*a, power=1.5, **o)),
}


@pytest.mark.parametrize("loss", METRICS)
def test_the_validation_score_is_scikit_learns_metric_negated(loss):
    options, y, metric = METRICS[loss]
    held_out = {"X_val": X[400:], "y_val": y[400:], "sample_weight_val": WEIGHTS[400:]}
    model = ge.GradientBoostingRegressor(loss=loss, n_estimators=8, **options)
    stages = model.fit(X[:400], y[:400], **held_out).staged_predict(X[400:])
    expected = [-metric(y[400:], stage, sample_weight=WEIGHTS[400:]) for stage in stages]
    assert_allclose(model.validation_score_, expected, rtol=1e-9)
    assert model.validation_score_[-1] > model.validation_score_[0]


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_validation_score_of_log_loss(n_classes):
    y, model = classes_of(SIGNAL, n_classes), ge.GradientBoostingClassifier(n_estimators=5)
    model.fit(X[:400], y[:400], X_val=X[400:], y_val=y[400:])
    expected = metrics.log_loss(y[400:], model.predict_proba(X[400:]))
    assert model.validation_score_[-1] == pytest.approx(-expected)


@pytest.mark.parametrize(("power", "loss"), [(1, "poisson"), (2, "gamma")])
def test_the_ends_of_tweedies_range(power, loss):
    model = ge.GradientBoostingRegressor(loss=loss, n_estimators=5, random_state=0)
    tweedie = clone(model).set_params(loss="tweedie", power=power)
    assert_same_bits(tweedie.fit(X, AMOUNT).predict(X), model.fit(X, AMOUNT).predict(X))


@pytest.mark.parametrize("kind", REGRESSORS)
@pytest.mark.parametrize(
    ("options", "bad", "message"),
    [
        ({"loss": "gamma"}, 0, "'gamma' does not allow zero or negative values, but {} holds 0"),
        ({"loss": "tweedie"}, -2, "'tweedie' does not allow negative values, but {} holds -2"),
        ({"loss": "tweedie", "power": 2}, 0, "does not allow zero or negative values, but {} "),
    ],
)
def test_a_target_outside_the_domain_is_refused(kind, options, bad, message):
    y = np.r_[bad, AMOUNT[1:]]
    with pytest.raises(ValueError, match=message.format("y")):
        kind(**options).fit(X, y)
    with pytest.raises(ValueError, match=message.format("y_val")):
        kind(**options).fit(X, AMOUNT, X_val=X, y_val=y)
    assert np.isfinite(kind(**options).fit(X, y, np.arange(600) > 0).predict(X)).all()


@pytest.mark.parametrize("l1", [0.0, 30.0, 150.0, 1e4])
def test_l1_gives_the_split_and_the_leaves_of_the_penalised_objective(l1):
    x, l2 = np.arange(600) % 20, 5.0
    y = SIGNAL + x / 4
    model = ge.GradientBoostingRegressor(n_estimators=1, max_depth=1, learning_rate=1, init="zero")
    model.set_params(l1_regularization=l1, l2_regularization=l2).fit(x[:, None], y - 4, WEIGHTS)

    def leaf(rows):
        total, weight = ((y - 4) * WEIGHTS)[rows].sum(), WEIGHTS[rows].sum() + l2
        value = np.sign(total) * max(abs(total) - l1, 0) / weight
        return value, value**2 * weight

    last = max(range(19), key=lambda last: leaf(x <= last)[1] + leaf(x > last)[1])
    expected = np.where(x <= last, leaf(x <= last)[0], leaf(x > last)[0])
    assert_allclose(model.predict(x[:, None]), expected, atol=1e-12)
    assert model[0, 0].get_n_leaves() == (1 if l1 == 1e4 else 2)


@pytest.mark.parametrize("weights", [None, WEIGHTS, np.arange(600) % 3])
@pytest.mark.parametrize("subsample", [1.0, 0.5])
def test_squared_error_as_a_function_equals_the_built_in_loss_from_zero(weights, subsample):
    model = ge.GradientBoostingRegressor(n_estimators=9, subsample=subsample, random_state=0)
    custom = clone(model).set_params(loss=squared).fit(X, SIGNAL * 100, weights)
    model.set_params(init="zero").fit(X, SIGNAL * 100, weights)
    assert_same_forest(custom._model.forest, model._model.forest)
    assert_same_bits(custom.predict(X), model.predict(X))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_log_loss_as_a_function(n_classes):
    def log_loss(y, raw):
        if raw.ndim == 1:
            return expit(raw) - y, expit(raw) * expit(-raw)
        chances = softmax(raw, axis=1)
        return chances - np.eye(3)[y], 1.5 * chances * (1 - chances)

    y = np.array(["a", "b", "c"])[classes_of(SIGNAL, n_classes)]
    model = ge.GradientBoostingClassifier(n_estimators=5, max_depth=2, init="zero", random_state=0)
    custom = clone(model).set_params(loss=log_loss).fit(X, y, WEIGHTS)
    assert_allclose(custom.predict_proba(X), model.fit(X, y, WEIGHTS).predict_proba(X), atol=1e-9)


@pytest.mark.parametrize("kind", REGRESSORS)
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda g, h: (g[1:], h), r"gradients of shape \(599,\)"),
        (lambda g, h: (g, h[:, None]), r"Hessians of shape \(600, 1\)"),
        (lambda g, h: (np.r_[np.nan, g[1:]], h), "a gradient that is NaN"),
        (lambda g, h: (g, np.r_[np.inf, h[1:]]), "a Hessian that is NaN or infinite"),
        (lambda g, h: (g, -h), "a negative Hessian"),
        (lambda g, h: (g, 0 * h), "only Hessians of zero"),
        (lambda g, h: (g.astype(str), h), "gradients of type"),
        (lambda g, h: g, "a ndarray, not"),
    ],
)
def test_a_wrong_result_names_the_round(kind, spoil, message):
    calls = []

    def loss(y, raw):
        calls.append(1)
        return spoil(*squared(y, raw)) if len(calls) == 3 else squared(y, raw)

    with pytest.raises(ValueError, match=f"In round 3, the loss function returned {message}"):
        kind(loss=loss).fit(X, SIGNAL)


def test_the_function_gets_the_rows_of_X_once_a_round_and_may_overwrite_them():
    calls = []

    def loss(y, raw):
        calls.append(y.copy())
        result = squared(y, raw)
        y[:], raw[:] = 0, 0
        return result

    model = ge.GradientBoostingRegressor(n_estimators=4, scoring="r2", random_state=0)
    models = [clone(model).set_params(loss=each) for each in (loss, squared)]
    for each in models:
        each.fit(X[:400], SIGNAL[:400], X_val=X[400:], y_val=SIGNAL[400:])
    assert_same_bits(calls, [SIGNAL[:400]] * 4)
    assert_same_bits(*(each.validation_score_ for each in models))


def test_early_stopping_needs_a_scoring():
    model = ge.GradientBoostingRegressor(loss=squared, n_iter_no_change=2, learning_rate=0.9)
    with pytest.raises(ValueError, match="Early stopping needs a scoring"):
        model.fit(X, SIGNAL)
    model.set_params(scoring="neg_mean_squared_error", random_state=0).fit(X, SIGNAL)
    assert model.best_iteration_ == np.argmax(model.validation_score_) + 1 < 50


@pytest.mark.parametrize("kind", REGRESSORS)
def test_a_stored_model_predicts_without_the_function(kind, tmp_path):
    model = kind(loss=lambda y, raw: squared(y, raw)).fit(X, SIGNAL)
    ge.save(model, tmp_path / "model.gpe")
    for opened in (ge.load(tmp_path / "model.gpe"), pickle.loads(pickle.dumps(model))):
        assert_same_bits(opened.predict(X), model.predict(X))
        with pytest.raises(ValueError, match="stored without its loss function"):
            opened.fit(X, SIGNAL)
    assert copy.deepcopy(model).loss is model.loss
    vote = ge.VotingRegressor([("a", clone(model))]).fit(X, SIGNAL)
    ge.save(vote, tmp_path / "vote.gpe")
    assert_same_bits(ge.load(tmp_path / "vote.gpe").predict(X), vote.predict(X))


def test_a_function_in_folds_and_in_a_warm_start():
    model = ge.GradientBoostingRegressor(n_estimators=6, init="zero", random_state=0)
    custom = clone(model).set_params(loss=squared)
    assert_same_bits(*(cross_val_predict(m, X, SIGNAL, cv=KFold(3)) for m in (custom, model)))
    custom.set_params(warm_start=True, n_estimators=2).fit(X, SIGNAL)
    custom.set_params(n_estimators=6).fit(X, SIGNAL)
    assert_same_bits(custom.predict(X), model.fit(X, SIGNAL).predict(X))
