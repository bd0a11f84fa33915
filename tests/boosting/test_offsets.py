"""An offset is added on the raw scale, wherever a model trains or predicts."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.base import clone
from sklearn.metrics import mean_poisson_deviance
from sklearn.model_selection import KFold
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

import gpuensemble as ge
from gpuensemble import model_selection
from gpuensemble.inspection import error_curve, permutation_importance
from support.equality import assert_same_bits
from support.problems import classes_of

RNG = np.random.default_rng(0)
X = RNG.integers(0, 12, (900, 3)).astype(float)
SIGNAL = (X[:, 0] - X[:, 1]) / 6 + RNG.normal(size=900)
EXPOSURE, WEIGHTS = RNG.uniform(0.05, 3, 900), RNG.uniform(0.5, 2, 900)
OFFSET, COUNTS = np.log(EXPOSURE), RNG.poisson(EXPOSURE * np.exp((X[:, 0] - 6) / 4)) * 1.0
AMOUNTS = np.exp(SIGNAL) * EXPOSURE
TARGETS = dict.fromkeys(["squared_error", "absolute_error", "huber", "quantile"], SIGNAL) | {
    "poisson": COUNTS,
    "tweedie": COUNTS,
    "gamma": AMOUNTS,
    "log_loss": SIGNAL > 0,
    "exponential": SIGNAL > 0,
}


def booster(loss="poisson", **options):
    task = "Classifier" if TARGETS[loss].dtype == bool else "Regressor"
    options = {"n_estimators": 8, "max_depth": 2, "random_state": 0} | options
    return getattr(ge, "GradientBoosting" + task)(loss=loss, **options)


def output(model, *arguments, **options):
    return getattr(model, "predict_proba", model.predict)(*arguments, **options)


@pytest.mark.parametrize("loss", TARGETS)
def test_a_constant_offset_equals_a_shifted_start(loss):
    # Rounding could move a residual of zero to either side, and so change its gradient.
    y = np.round(SIGNAL * 1024) / 1024 if TARGETS[loss] is SIGNAL else TARGETS[loss]
    plain = booster(loss, learning_rate=0.25).fit(X, y, WEIGHTS)
    start = plain._model.baseline[0]
    from_zero = clone(plain).set_params(init="zero").fit(X, y, WEIGHTS, offset=np.full(900, start))
    assert_allclose(output(from_zero, X, offset=start), output(plain, X), atol=1e-12)
    shifted = clone(plain).fit(X, y, WEIGHTS, offset=np.full(900, 3.0))
    assert shifted._model.baseline[0] == pytest.approx(start - 3)
    assert_allclose(output(shifted, X, offset=np.full(900, 3.0)), output(plain, X), atol=1e-9)


@pytest.mark.parametrize(("loss", "power"), [("poisson", 1), ("tweedie", 1.5), ("gamma", 2)])
def test_the_start_is_the_best_constant_beside_the_exposure(loss, power):
    model = booster(loss, learning_rate=0).fit(X, TARGETS[loss], WEIGHTS, offset=OFFSET)
    best = (WEIGHTS * TARGETS[loss] * EXPOSURE ** (1 - power)).sum()
    best /= (WEIGHTS * EXPOSURE ** (2 - power)).sum()
    assert_allclose(model.predict(X, offset=OFFSET), best * EXPOSURE, rtol=1e-8)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_the_start_gives_each_class_its_share(n_classes):
    y = classes_of(SIGNAL**2, n_classes + 1).clip(1)
    offset = RNG.normal(2, 3, (900, n_classes if n_classes > 2 else 1))
    model = booster("log_loss", learning_rate=0).fit(X, y, offset=offset)
    shares = model.predict_proba(X, offset=offset).mean(axis=0)
    assert_allclose(shares, np.bincount(y)[1:] / 900, atol=1e-6)


def test_counts_with_an_exposure_equal_rates_weighted_by_it():
    rates = booster().fit(X, COUNTS / EXPOSURE, EXPOSURE)
    counts = booster().fit(X, COUNTS, offset=pd.Series(OFFSET, index=np.arange(900)[::-1]))
    assert_allclose(counts.predict(X, offset=OFFSET), rates.predict(X) * EXPOSURE, rtol=1e-7)


@pytest.mark.parametrize("loss", ["squared_error", "poisson"])
def test_statistics_of_levels_take_the_offset_out(loss):
    shop = RNG.integers(0, 60, 900)
    frame, offset = pd.DataFrame({"shop": shop.astype(str)}), 2.0 * (shop % 3) + OFFSET
    left, weights = np.exp(np.sin(shop) + SIGNAL / 9), np.exp(offset)
    y = left * weights if loss == "poisson" else left + offset
    model = booster(loss).fit(frame, y, offset=offset)
    plain = booster(loss).fit(frame, left, weights if loss == "poisson" else None)
    assert_allclose(model.predict(frame, offset=0), plain.predict(frame), rtol=1e-6)


def test_every_method_of_a_classifier_takes_and_needs_it():
    y, model = SIGNAL > 0, booster("log_loss")
    raw = model.fit(X, y, offset=OFFSET).decision_function(X, offset=OFFSET)
    assert_allclose(raw, model.decision_function(X, offset=0) + OFFSET)
    assert_allclose(model.predict_log_proba(X, offset=OFFSET) @ [-1, 1], raw)
    assert model.score(X, y, offset=OFFSET) == np.mean((raw > 0) == y)
    for name in ("predict", "predict_proba", "decision_function"):
        *_, last = getattr(model, "staged_" + name)(X, offset=OFFSET)
        assert_same_bits(last.squeeze(), getattr(model, name)(X, offset=OFFSET))
        for method in (getattr(model, name), getattr(model, "staged_" + name)):
            with pytest.raises(ValueError, match="fitted with an offset"):
                list(method(X))


def test_a_stored_model_still_needs_it_and_a_new_fit_does_not(tmp_path):
    ge.save(model := booster().fit(X, COUNTS, offset=OFFSET), tmp_path / "model.gpe")
    opened = ge.load(tmp_path / "model.gpe")
    assert_same_bits(opened.predict(X, offset=OFFSET), model.predict(X, offset=OFFSET))
    with pytest.raises(ValueError, match="fitted with an offset"):
        opened.predict(X)
    assert_same_bits(opened.fit(X, COUNTS).predict(X), booster().fit(X, COUNTS).predict(X))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"offset": OFFSET[1:]}, r"offset has shape \(899,\), but these rows need \(900,\)\."),
        ({"offset": np.r_[-np.inf, OFFSET[1:]]}, "offset contains infinity"),
        ({"offset": EXPOSURE * 400}, "pass the logarithm of an exposure"),
        ({"offset": OFFSET, "X_val": X, "y_val": COUNTS}, "offset and offset_val"),
        ({"offset_val": OFFSET, "X_val": X, "y_val": COUNTS}, "offset and offset_val"),
        ({"offset": 1, "offset_val": [1], "X_val": X, "y_val": COUNTS}, "offset_val has shape"),
    ],
)
def test_a_wrong_offset_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        booster().fit(X, COUNTS, **options)


def test_shapes_in_prediction_and_with_classes():
    with pytest.raises(ValueError, match=r"offset has shape \(900,\), but .* need \(5,\)"):
        booster().fit(X, COUNTS, offset=OFFSET).predict(X[:5], offset=OFFSET)
    with pytest.raises(ValueError, match=r"need \(900, 3\)\."):
        booster("log_loss").fit(X, classes_of(SIGNAL, 3), offset=OFFSET)


@pytest.mark.parametrize("scoring", ["loss", "neg_mean_poisson_deviance"])
def test_early_stopping_slices_it(scoring):
    model = booster(n_iter_no_change=3, n_estimators=200, learning_rate=0.5, scoring=scoring)
    train, test = next(KFold(3).split(X))
    held_out = {"X_val": X[test], "y_val": COUNTS[test], "offset_val": OFFSET[test]}
    model.fit(X[train], COUNTS[train], offset=OFFSET[train], **held_out)
    deviance = mean_poisson_deviance(COUNTS[test], model.predict(X[test], offset=OFFSET[test]))
    assert model.validation_score_.max() == pytest.approx(-deviance)
    assert -1.4 < model.fit(X, COUNTS, offset=OFFSET).validation_score_.max() < -0.7


def test_folds_slice_it():
    cv, params, scoring = KFold(3, shuffle=True, random_state=0), {"offset": OFFSET}, "r2"
    expected, scores = np.empty(900), []
    for train, test in cv.split(X):
        model = booster().fit(X[train], COUNTS[train], offset=OFFSET[train])
        expected[test] = model.predict(X[test], offset=OFFSET[test])
        scores.append(model.score(X[test], COUNTS[test], offset=OFFSET[test]))
    shared = {"X": X, "y": COUNTS, "cv": cv, "params": params}
    assert_same_bits(model_selection.cross_val_predict(booster(), **shared), expected)
    assert_same_bits(model_selection.cross_val_score(booster(), **shared), scores)
    search = model_selection.GridSearchCV(
        booster(), {"n_estimators": [2, 8]}, cv=cv, scoring=scoring
    )
    best = search.fit(X, COUNTS, **params).best_estimator_
    assert search.best_score_ == pytest.approx(np.mean(scores))
    assert_same_bits(search.predict(X, **params), best.predict(X, **params))
    assert search.score(X, COUNTS, **params) == best.score(X, COUNTS, **params)
    assert not hasattr(search, "predict_proba")


def test_a_warm_start_and_permutation_importance():
    model = booster(n_estimators=3, warm_start=True).fit(X, COUNTS, offset=OFFSET)
    with pytest.raises(ValueError, match="every fit or to none"):
        model.fit(X, COUNTS)
    model.set_params(n_estimators=8).fit(X, COUNTS, offset=OFFSET)
    whole = booster().fit(X, COUNTS, offset=OFFSET)
    assert_same_bits(model.predict(X, offset=OFFSET), whole.predict(X, offset=OFFSET))
    found = permutation_importance(model, X, COUNTS, offset=OFFSET, max_samples=0.5)
    assert found.importances_mean[0] > 0.2 > abs(found.importances_mean[1:]).max()


def test_folds_slice_the_offset_of_a_pipeline_a_subclass_and_a_search():
    class Mine(ge.GradientBoostingRegressor):
        pass

    settings = {"loss": "poisson", "n_estimators": 10, "random_state": 0}
    plain, common = ge.GradientBoostingRegressor(**settings), {"X": X, "y": COUNTS, "cv": 3}
    pipeline = Pipeline([("same", FunctionTransformer()), ("booster", plain)])
    search = model_selection.GridSearchCV(plain, {"max_depth": [3]}, cv=2)
    for call in (model_selection.cross_val_score, model_selection.cross_val_predict):
        expected = call(plain, **common, params={"offset": OFFSET})
        assert_allclose(call(pipeline, **common, params={"booster__offset": OFFSET}), expected)
        for model in (Mine(**settings), search):
            assert_allclose(call(model, **common, params={"offset": OFFSET}), expected)
        with config_context(enable_metadata_routing=True):
            assert_allclose(call(plain, **common, params={"offset": OFFSET}), expected)
            with pytest.raises(ValueError, match="other routed metadata"):
                call(plain, **common, params={"offset": OFFSET, "sample_weight": WEIGHTS})
    search = model_selection.GridSearchCV(pipeline, {"booster__learning_rate": [1e-4, 0.1]})
    search.fit(X, COUNTS, booster__offset=OFFSET)
    plain.fit(X, COUNTS, offset=OFFSET)
    assert_allclose(search.predict(X, offset=OFFSET), plain.predict(X, offset=OFFSET))
    last = np.mean((plain.predict(X, offset=OFFSET) - COUNTS) ** 2)
    assert error_curve(plain, X, COUNTS, offset=OFFSET)[-1] == pytest.approx(last)


def test_a_number_is_an_offset_for_every_class():
    y, model = classes_of(SIGNAL, 3), ge.GradientBoostingClassifier(n_estimators=3, random_state=0)
    expected = clone(model).fit(X, y).predict_proba(X)
    assert_allclose(model.fit(X, y, offset=0).predict_proba(X, offset=0), expected, atol=1e-6)
