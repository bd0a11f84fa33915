"""When gradient boosting stops, and how it goes on."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn.base import clone

from gpuensemble import GradientBoostingClassifier, GradientBoostingRegressor
from support.boosting_problems import make_problem
from support.equality import assert_same_bits, assert_same_forest, assert_same_model
from support.problems import tie_free_table

X, SIGNAL, WEIGHTS = tie_free_table()
LABELS = np.where(SIGNAL > 3, "high", "low")
OVERFITS = {"n_estimators": 200, "learning_rate": 0.4, "max_depth": 5, "random_state": 0}


def stopping_round(losses, patience, tolerance):
    """The first that is not better, by the tolerance, than any of the rounds just before it."""
    return next(
        n + 1
        for n in range(patience, len(losses))
        if losses[n] + tolerance >= max(losses[n - patience : n])
    )


def test_given_rows_stop_the_fit_by_their_loss_and_change_no_tree():
    training = X[:2000], SIGNAL[:2000]
    validation = {"X_val": X[2000:], "y_val": SIGNAL[2000:], "sample_weight_val": WEIGHTS[2000:]}
    whole = GradientBoostingRegressor(**OVERFITS).fit(*training)
    stages = list(whole.staged_predict(X[2000:]))
    losses = np.average((stages - SIGNAL[2000:]) ** 2, axis=1, weights=WEIGHTS[2000:])
    model = clone(whole).set_params(n_iter_no_change=4).fit(*training, **validation)
    at_start = np.average((SIGNAL[:2000].mean() - SIGNAL[2000:]) ** 2, weights=WEIGHTS[2000:])
    n_rounds = stopping_round(losses, 4, 1e-4 * at_start)
    best = losses[:n_rounds].argmin()
    assert model.n_estimators_ == len(model.estimators_) == best + 1 < n_rounds
    assert len(model.train_score_) == n_rounds
    assert_allclose(-model.validation_score_, losses[:n_rounds])
    assert_same_bits(model.predict(X[2000:]), stages[best])


@pytest.mark.parametrize("scoring", ["roc_auc", None])
def test_a_scorer_stops_the_fit(scoring):
    frame = pd.DataFrame(X, columns=list("abcd"))
    model = GradientBoostingClassifier(scoring=scoring, n_iter_no_change=3, **OVERFITS)
    X_val, y_val = frame[2000:], LABELS[2000:]
    model.fit(frame[:2000], LABELS[:2000], X_val=X_val, y_val=y_val)
    whole = clone(model).set_params(n_iter_no_change=None, n_estimators=len(model.train_score_))
    whole.fit(frame[:2000], LABELS[:2000])
    if scoring:
        scores = [
            metrics.roc_auc_score(y_val, raw) for raw in whole.staged_decision_function(X_val)
        ]
    else:
        scores = [np.mean(labels == y_val) for labels in whole.staged_predict(X_val)]
    assert_allclose(model.validation_score_, scores)
    assert len(scores) == stopping_round(np.negative(scores), 3, 1e-4)
    assert len(model) == np.argmax(scores) + 1


@pytest.mark.parametrize("scoring", ["loss", "neg_log_loss"])
def test_the_internal_split_is_stratified_and_takes_no_part_in_training(scoring):
    y = np.argsort(np.argsort(SIGNAL)) >= 2900
    options = {"n_iter_no_change": 2, "validation_fraction": 0.3, "scoring": scoring}
    model = GradientBoostingClassifier(**options, **OVERFITS).fit(X, y)
    assert model.estimators_[0, 0].tree_.n_node_samples[0] == 2100
    assert_allclose(model.init_.class_prior_, [29 / 30, 1 / 30])
    at_start = metrics.log_loss([0] * 29 + [1], [1 / 30] * 30) * (2 if scoring == "loss" else 1)
    losses = -model.validation_score_
    assert len(losses) == stopping_round(losses, 2, 1e-4 * at_start) < 200


def test_a_score_that_is_not_a_number_is_an_error():
    model = GradientBoostingRegressor(n_iter_no_change=3, scoring=lambda *_: np.nan)
    with pytest.raises(ValueError, match="validation score is nan"):
        model.fit(X, SIGNAL)


def test_numpy_integers_serve_as_counts():
    model = GradientBoostingRegressor(**OVERFITS, n_iter_no_change=3)
    counts = {"n_estimators": np.int16(200), "n_iter_no_change": np.int64(3)}
    assert_same_model(clone(model).set_params(**counts).fit(X, SIGNAL), model.fit(X, SIGNAL))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_divergence_is_an_error_even_if_gradients_are_bounded():
    with pytest.raises(ValueError, match="diverged"):
        GradientBoostingRegressor(loss="absolute_error", learning_rate=1e300).fit(X, SIGNAL)


def test_a_monitor_sees_each_round_and_may_stop_the_fit():
    seen = []

    def monitor(round_, model, _):
        seen.append(model.predict(X))
        return round_ == 4

    model = GradientBoostingRegressor().fit(X, SIGNAL, monitor=monitor)
    assert_same_bits(seen, list(model.staged_predict(X)))
    assert len(model) == 5


@pytest.mark.parametrize("name", ["squared", "absolute", "poisson", "binary", "five classes"])
def test_a_warm_start_equals_one_fit(name):
    model, data = make_problem(name, 400, 12, warm_start=True)
    whole = clone(model).fit(*data)
    model.set_params(n_estimators=5).fit(*data).set_params(n_estimators=12).fit(*data)
    assert_same_model(model, whole)


def test_a_warm_start_keeps_the_rate_of_earlier_rounds():
    model = GradientBoostingRegressor(n_estimators=3, warm_start=True).fit(X, SIGNAL)
    before, earlier = model.predict(X), model._model.forest
    model.set_params(n_estimators=4, learning_rate=0.5).fit(X, SIGNAL)
    assert_same_forest(model._model.forest.part(0, 3), earlier)
    assert_allclose(model.predict(X), before + 0.5 * model.estimators_[3, 0].predict(X))
    with pytest.raises(ValueError, match="loss must stay 'squared_error'"):
        model.set_params(n_estimators=5, loss="huber").fit(X, SIGNAL)


@pytest.mark.parametrize(
    ("validation", "message"),
    [
        ({"X_val": X}, "must be given together"),
        ({"X_val": X[:, :3], "y_val": LABELS}, "X_val.*3 features"),
        ({"X_val": X[:2], "y_val": ["high", "other"]}, "y_val.*'other'"),
        ({"X_val": X[:2], "y_val": LABELS[:2], "sample_weight_val": [0, 0]}, "zero"),
    ],
)
def test_bad_validation_rows_are_named(validation, message):
    with pytest.raises(ValueError, match=message):
        GradientBoostingClassifier(n_iter_no_change=2).fit(X, LABELS, **validation)


def test_a_class_too_rare_to_be_split_is_named():
    with pytest.raises(ValueError, match="cannot be held out for n_iter_no_change"):
        GradientBoostingClassifier(n_iter_no_change=2).fit(X, np.arange(len(X)) == 0)
