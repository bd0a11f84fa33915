"""What AutoEnsemble learns, and what it says of itself."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import metrics
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit

import gpuensemble
from gpuensemble.data.dates import date_codes
from gpuensemble.estimators import auto_ensemble
from gpuensemble.model_selection import Bootstrap, GridSearchCV, cross_val_score, cross_validate
from gpuensemble.training.auto import train
from gpuensemble.training.auto.portfolio import EFFORTS
from support.auto import assert_same_ensemble, auto, fitted, problem
from support.equality import assert_same_bits, raw_output
from support.families import TASKS
from support.levels import EFFECTS, named

RNG = np.random.default_rng(0)
NUMBERS, NOISE = RNG.normal(size=(600, 4)), RNG.normal(size=600)


def loss(task, y, predicted, **options):
    metric = metrics.root_mean_squared_error if task == "value" else metrics.log_loss
    return metric(y, predicted, **options)


@pytest.mark.parametrize(
    ("task", "effort"), [*zip(TASKS, itertools.repeat("fast")), *zip(TASKS, EFFORTS, strict=True)]
)
def test_the_fitted_attributes_agree(task, effort):
    model, (X, y) = fitted(task, effort), problem(task)
    board = model.leaderboard_
    assert len(pd.DataFrame(board)) == len(EFFORTS[effort].members)
    assert model.oof_score_ == pytest.approx(-loss(task, y, model.oof_prediction_), rel=1e-9)
    assert model.oof_score_ >= board["oof_score"][0] == board["oof_score"].max()
    assert_array_equal(model.weights_, board["weight"][board["weight"] > 0])
    assert model.weights_.sum() == pytest.approx(1)
    assert len(model._model.members) == len(model.members_)
    assert model.feature_importances_.shape == (X.shape[1],)
    assert model.feature_importances_.sum() == pytest.approx(1)
    assert all(name in str(model) for name in board["member"])


@pytest.mark.parametrize("task", TASKS)
def test_it_beats_its_families_on_new_rows(task):
    X, y = problem(task, 3000)
    kind = "Regressor" if task == "value" else "Classifier"
    models = [getattr(gpuensemble, name + kind)() for name in ("RandomForest", "GradientBoosting")]
    models = [own.set_params(random_state=0) for own in (auto(task), *models)]
    ours, *others = (
        loss(task, y[1000:], raw_output(own.fit(X[:1000], y[:1000]), X[1000:])) for own in models
    )
    assert ours < 0.95 * min(others)


@pytest.mark.parametrize("task", ["two classes", "value"])
def test_on_shuffled_targets_the_score_is_at_chance(task):
    X, y = problem(task, 3000)
    y = np.random.default_rng(1).permutation(y)
    model = auto(task, "balanced").fit(X.assign(order=named("order", range(len(y)))), y)
    constant = np.full(len(y), np.mean(y if task == "value" else y == model.classes_[1]))
    assert -model.oof_score_ == pytest.approx(loss(task, y, constant), rel=0.005)


def test_pairs_of_columns_are_found_and_share_their_importance():
    first, second, other = np.random.default_rng(0).integers(0, 25, (3, 8000))
    X = pd.DataFrame({"a": named("a", first), "b": named("b", second), "c": named("c", other)})
    y = EFFECTS[25 * first + second]
    model = auto("value").fit(X[:6000], y[:6000])
    assert model.score(X[6000:], y[6000:]) > 0.95
    assert_allclose(model.feature_importances_, [0.5, 0.5, 0], atol=0.05)


@pytest.mark.parametrize("part", ["hour", "day_of_week", "month"])
def test_parts_of_dates_carry_to_later_years(part):
    hours = np.sort(np.random.default_rng(0).integers(0, 24 * 365 * 9, 1500))
    X = pd.DataFrame({"when": pd.Timestamp("1965-03-01") + pd.to_timedelta(hours, "h")})
    y = getattr(X["when"].dt, part) % 3
    models = auto("value"), gpuensemble.GradientBoostingRegressor()
    ours, plain = (own.fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) for own in models)
    assert (ours > 0.85, plain < 0.05) == (True, True)


def test_parts_of_dates_are_the_calendars():
    seconds = np.random.default_rng(0).integers(-(9 * 10**9), 9 * 10**9, 2000)
    when = pd.Series(pd.to_datetime(seconds, unit="s")).mask(seconds % 9 == 0)
    X = when.to_frame("when")
    model = auto("value").fit(X[:20], NOISE[:20])
    expected = pd.concat([when.dt.hour, when.dt.day_of_week, when.dt.month - 1], axis=1)
    assert_array_equal(
        date_codes(model._features(X, model._model.bins), [0]).T, expected.fillna(255)
    )


def test_rows_that_no_fold_predicts_take_no_part_and_the_last_rows_are_learnt():
    X, y = np.arange(600.0)[:, None], NOISE + 50 * (np.arange(600) >= 560)
    model = auto("value", cv=TimeSeriesSplit(5)).fit(X, y)
    assert_array_equal(np.isnan(model.oof_prediction_), np.arange(600) < 100)
    assert -model.oof_score_ == pytest.approx(loss("value", y[100:], model.oof_prediction_[100:]))
    assert abs(model.oof_prediction_[599]) < 1 < 5 < model.predict([[599]])[0]


def test_an_unusual_last_fold_does_not_shorten_the_final_model():
    signal = 2 * NUMBERS[:, 0] + NUMBERS[:, 1]
    y = np.where(np.arange(240) < 200, (signal + NOISE / 2)[:240], 0)
    model = auto("value", cv=TimeSeriesSplit(5)).fit(NUMBERS[:240], y)
    assert model.score(NUMBERS[240:], signal[240:]) > 0.7


@pytest.mark.parametrize("cv", [None, GroupKFold(3)])
def test_searches_and_stacks_hand_their_groups_on(cv):
    groups = np.arange(240) // 8
    X, y, model = NUMBERS[groups], NOISE[groups], auto("value", cv=cv)
    search = GridSearchCV(model, {"max_bins": [255]}, cv=GroupKFold(2))
    stack = gpuensemble.StackingRegressor([("auto", model)], cv=GroupKFold(2))
    expected = clone(model).fit(X, y, groups=groups)
    assert_same_ensemble(search.fit(X, y, groups=groups).best_estimator_, expected)
    assert_same_ensemble(stack.fit(X, y, groups=groups).estimators_[0], expected)


@pytest.mark.parametrize("cv", [None, KFold(4, shuffle=True, random_state=0)])
def test_a_bootstraps_copies_do_not_judge_one_another(cv):
    outer = Bootstrap(1, random_state=0)
    found = cross_validate(auto("value", cv=cv), NUMBERS, NOISE, cv=outer, return_estimator=True)
    assert -found["estimator"][0].oof_score_ > 0.9 * NOISE.std()


def test_a_member_that_the_metric_refuses_is_left_out():
    y = np.random.default_rng(0).poisson(np.exp(1.5 * NUMBERS[:, 0]))
    model = auto("value", "balanced", scoring="neg_mean_poisson_deviance").fit(NUMBERS, y)
    assert np.isnan(model.leaderboard_["oof_score"]).any()
    assert -model.oof_score_ == pytest.approx(
        metrics.mean_poisson_deviance(y, model.oof_prediction_)
    )


def test_each_fit_has_a_time_limit_of_its_own(monkeypatch):
    started = with_a_second_for_each_member(monkeypatch)
    found = cross_validate(auto("value", time_limit=3.5), NUMBERS, NOISE, return_estimator=True)
    assert [len(own.leaderboard_["member"]) for own in found["estimator"]] == [3] * 5
    assert len(started) == 15


def test_groups_are_not_judged_by_their_own_rows():
    groups = np.arange(2400) // 4
    X, y = NUMBERS[groups], NOISE[groups]
    assert -auto("value").fit(X, y).oof_score_ < 0.3
    assert -auto("value").fit(X, y, groups=named("g", groups)).oof_score_ > 0.95 * y.std()


@pytest.mark.parametrize("n_rows", [2, 3, 7])
@pytest.mark.parametrize("task", ["two classes", "value"])
def test_tiny_tables(task, n_rows):
    X, y = problem(task)[0][:n_rows], np.arange(n_rows) % 2
    assert np.isfinite(raw_output(auto(task, "balanced").fit(X, y), problem(task)[0])).all()


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_class_with_one_row(n_classes):
    y = np.r_[n_classes - 1, (NUMBERS[1:, 0] > 0) * (n_classes - 2)]
    model = auto("two classes").fit(NUMBERS, y)
    assert model.predict_proba(NUMBERS).shape == (600, n_classes)
    assert -0.2 < model.oof_score_ < 0
    assert model.score(NUMBERS, y) > 0.98


def test_constant_columns_and_targets():
    X = pd.DataFrame({"one": 1.0, "name": "same", "gap": np.nan}, range(600))
    assert_allclose(auto("value").fit(X, NOISE).predict(X[:2]), NOISE.mean(), atol=0.01)
    assert_allclose(auto("value").fit(NUMBERS, np.full(600, 7.5)).predict(NUMBERS), 7.5)
    only_names = pd.DataFrame({"order": named("order", range(600))})
    assert abs(auto("value").fit(only_names, NOISE).predict(only_names)).max() < 0.2


@pytest.mark.parametrize("task", TASKS)
def test_the_same_seed_gives_the_same_bits_on_any_threads(task):
    assert_same_ensemble(auto(task, n_jobs=1).fit(*problem(task)), fitted(task))
    other = auto(task, random_state=1).fit(*problem(task))
    assert not np.array_equal(other.oof_prediction_, fitted(task).oof_prediction_)


def test_sparse_tables_equal_dense_ones():
    X = NUMBERS * (NUMBERS > 0.5)
    model = auto("value").fit(sparse.csr_array(X), NOISE + X[:, 0])
    assert_same_ensemble(model, auto("value").fit(X, NOISE + X[:, 0]))
    assert_same_bits(model.predict(sparse.csc_array(X)), model.predict(X))


def test_rows_of_weight_zero_might_as_well_be_absent():
    X, y = problem("value")
    weights = np.arange(600) % 3 * 0.7
    kept = weights > 0
    weighted = auto("value").fit(X, np.where(kept, y, 1e9), weights)
    without = auto("value").fit(X[kept], y[kept], weights[kept])
    assert_same_bits(weighted.predict(X[kept]), without.predict(X[kept]))
    expected = loss("value", y[kept], without.oof_prediction_, sample_weight=weights[kept])
    assert -weighted.oof_score_ == pytest.approx(expected)


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_the_unit_of_targets_and_weights_does_not_matter(scale):
    (X, y), weights = problem("value"), np.random.default_rng(0).random(600)
    usual, scaled = (auto("value").fit(X, y * own, weights * own) for own in (1, scale))
    assert scaled.oof_score_ / scale == pytest.approx(usual.oof_score_, rel=0.02)


def test_class_weights_move_the_probabilities():
    y = NOISE > 1.3
    plain, balanced = (auto("two classes", class_weight=own) for own in (None, "balanced"))
    assert plain.fit(NUMBERS, y).predict_proba(NUMBERS)[:, 1].mean() < 0.15
    assert balanced.fit(NUMBERS, y).predict_proba(NUMBERS)[:, 1].mean() > 0.35


def test_scoring_judges_the_members():
    X, y = problem("two classes")
    model = auto("two classes", scoring="roc_auc").fit(X, y)
    assert model.oof_score_ == pytest.approx(metrics.roc_auc_score(y, model.oof_prediction_[:, 1]))
    assert model.oof_score_ >= model.leaderboard_["oof_score"].max()
    own = auto("two classes", scoring=lambda m, X, y: np.mean(m.predict(X) == y)).fit(X, y)
    assert_same_ensemble(own, auto("two classes", scoring="accuracy").fit(X, y))


def with_a_second_for_each_member(monkeypatch):
    started, trained = [], train.Trainer.trained

    def starting(self, member, *arguments):
        started.append(member)
        return trained(self, member, *arguments)

    monkeypatch.setattr(train.Trainer, "trained", starting)
    for module in (train, auto_ensemble):  # a second passes as each further member starts
        monkeypatch.setattr(module, "monotonic", lambda: max(len(started) - 1, 0))
    return started


@pytest.mark.parametrize(("limit", "n_members"), [(0, 1), (1.5, 2), (9, 5)])
def test_a_time_limit_keeps_the_members_that_finished(monkeypatch, limit, n_members):
    started = with_a_second_for_each_member(monkeypatch)
    model = auto("two classes", "balanced", time_limit=limit).fit(*problem("two classes"))
    assert sorted(model.leaderboard_["member"]) == sorted(own.name for own in started[:n_members])
    if n_members == 5:
        assert_same_ensemble(model, fitted("two classes", "balanced"))


def test_prediction_bins_its_input_once(monkeypatch):
    model, calls, bin_with = fitted("three classes", "balanced"), [], auto_ensemble.bin_with
    monkeypatch.setattr(auto_ensemble, "bin_with", lambda *own: calls.append(1) or bin_with(*own))
    X, _ = problem("three classes", seed=1)
    together = model.predict_proba(X)
    assert (len(calls), len(model.weights_) > 1) == (1, True)
    assert_same_bits(model.predict_proba(X[5:6]), together[5:6])


def test_in_cross_validation_each_fold_is_a_plain_fit():
    (X, y), cv = problem("value"), KFold(2)
    expected = [
        auto("value").fit(X.iloc[train], y[train]).score(X.iloc[test], y[test])
        for train, test in cv.split(X)
    ]
    assert_allclose(cross_val_score(auto("value"), X, y, cv=cv), expected, atol=0.05)


def test_catboosts_names_are_translated():
    with pytest.raises(TypeError, match="categorical_features"):
        auto("value", cat_features=[0])


def test_the_progress_bar_ends_full(capsys):
    auto("value", verbose=1).fit(NUMBERS, NOISE)
    assert "12/12" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "y", "cause"),
    [
        ({"effort": "most"}, NOISE, "'effort' parameter"),
        ({"time_limit": -1}, NOISE, "'time_limit' parameter"),
        ({"scoring": "accuracy"}, NOISE, "scoring='accuracy' cannot be used"),
        ({"cv": [(range(600), range(10))]}, NOISE, "holds out a row that it also trains on"),
        ({}, NUMBERS, "one column|1d array"),
    ],
)
def test_mistakes_are_named(options, y, cause):
    with pytest.raises(ValueError, match=cause):
        auto("value", **options).fit(NUMBERS, y)
