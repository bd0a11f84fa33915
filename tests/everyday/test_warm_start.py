"""A warm start on new rows learns their values, and its earlier trees predict as they did."""

import pickle
from copy import deepcopy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import gpuensemble
from support import levels
from support.equality import assert_same_bits, assert_same_model
from support.members import ours

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")

PICKLES = Path(__file__).parents[1] / "estimators" / "pickles"
FAMILIES = ["RandomForest", "ExtraTrees", "Bagging", "GradientBoosting"]
KINDS = {
    "whole numbers": lambda week, rng: week,
    "fractions": lambda week, rng: week + rng.random(len(week)),
    "dates": lambda week, rng: pd.Timestamp("2024-01-01") + pd.to_timedelta(7 * week, "D"),
    "names": lambda week, rng: levels.named("week", week),
    "ordered": lambda week, rng: pd.Categorical(week, ordered=True),
}


def weeks(kind, n_weeks, seed):
    rng = np.random.default_rng(seed)
    week = rng.integers(0, n_weeks, 2000)
    X = pd.DataFrame({"week": KINDS[kind](week, rng)})
    return X, 3 * np.sin(week / 2) + rng.normal(scale=0.3, size=len(week))


def first_trees(model, X, n_trees):
    return np.array([tree.predict(X) for tree in np.ravel(model.estimators_)[:n_trees]])


@pytest.mark.parametrize(("before", "after"), [(20, 35), (4, 8), (6, 35), (35, 8)])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("family", ["RandomForest", "GradientBoosting"])
def test_added_trees_learn_new_values(family, kind, before, after):
    model = ours(family, "Regressor", warm_start=True).fit(*weeks(kind, before, 0))
    rows = weeks(kind, 40, 3)[0]
    rows.loc[::50, "week"] = None
    earlier = first_trees(model, rows, 4)
    model.set_params(n_estimators=100).fit(*weeks(kind, after, 1))
    assert model.score(*weeks(kind, after, 2)) > 0.9
    assert_same_bits(first_trees(model, rows, 4), earlier)
    assert model.feature_importances_.tolist() == [1]


@pytest.mark.parametrize("family", FAMILIES)
def test_many_warm_starts_keep_every_earlier_tree(family, tmp_path):
    model, rows = ours(family, "Regressor", warm_start=True), levels.new_rows()
    earlier = first_trees(model.fit(*levels.problem("value")), rows, 4)
    for step, (n_rows, shift) in enumerate([(1200, 2), (40, 9), (900, 0)], 1):
        model.set_params(n_estimators=4 + step).fit(*levels.problem("value", n_rows, step, shift))
        gpuensemble.save(model, tmp_path / "model")
        model = gpuensemble.load(tmp_path / "model")
        assert_same_bits(first_trees(model, rows, len(earlier)), earlier)
        earlier = first_trees(model, rows, 4 + step)


@pytest.mark.parametrize("family", FAMILIES)
def test_on_the_same_rows_it_equals_one_fit(family):
    X, y = levels.problem("three classes")
    options = {"max_features": 4}
    options |= {} if family == "GradientBoosting" else {"bootstrap": True, "oob_score": True}
    grown = ours(family, "Classifier", warm_start=True, **options).fit(X, y)
    grown = pickle.loads(pickle.dumps(grown)).set_params(n_estimators=9).fit(X, y)
    assert_same_model(grown, ours(family, "Classifier", n_estimators=9, **options).fit(X, y))


@pytest.mark.parametrize("task", ["Regressor", "Classifier"])
@pytest.mark.parametrize("change", ["further shops", "other effects"])
def test_boosting_learns_what_the_earlier_rounds_lack(task, change):
    def sales(n_shops, first_effect, seed):
        shop = np.random.default_rng(seed).integers(0, n_shops, 15 * n_shops)
        y = levels.EFFECTS[first_effect + shop]
        X = pd.DataFrame({"shop": levels.named("shop", shop)})
        return X, y if task == "Regressor" else np.digitize(y, [-0.5, 0.5])

    later = (600, 0) if change == "further shops" else (300, 1000)
    model = ours("GradientBoosting", task, n_estimators=50, warm_start=True).fit(*sales(300, 0, 0))
    model.set_params(n_estimators=110).fit(*sales(*later, 1))
    assert model.score(*sales(*later, 2)) > 0.98


def test_more_rows_of_the_same_kind_seldom_add_features():
    rng = np.random.default_rng(0)
    model = ours("GradientBoosting", "Regressor", warm_start=True)
    for step in range(10):
        X = rng.normal(size=(5000, 10))
        model.set_params(n_estimators=1 + step).fit(X, X[:, 0])
    assert len(model._model.bins.kinds) <= 20


@pytest.mark.parametrize("family", ["RandomForest", "GradientBoosting"])
def test_a_constrained_column_stays_monotonic_or_is_refused(family):
    def sizes(present, listed):
        size = np.resize(present, 200)
        return pd.DataFrame({"size": pd.Categorical(size, listed, ordered=True)}), size

    model = ours(family, "Regressor", warm_start=True, monotonic_cst=[1])
    model.fit(*sizes([0, 2, 4], range(5))).set_params(n_estimators=9)
    for listed in (range(6), [4, 0, 2]):
        with pytest.raises(ValueError, match="monotonic_cst cannot hold for column 'size'"):
            model.fit(*sizes([0, 2, 4], listed))
    X, y = sizes(range(5), range(5))
    assert (np.diff(model.fit(X, y).predict(X[:5])) >= 0).all()
    assert len(model.set_params(n_estimators=11).fit(*sizes([1, 3], [1, 3]))) == 11


def test_out_of_bag_curves_name_a_warm_start_on_other_rows():
    X, y = weeks("fractions", 30, 0)
    model = ours("RandomForest", "Regressor", warm_start=True).fit(X, y)
    model.set_params(n_estimators=6).fit(X[:500], y[:500])
    with pytest.raises(ValueError, match="has 2000 and the fit had 2000, then 500"):
        gpuensemble.inspection.oob_curve(model, X, y)


def test_a_column_that_was_blank_is_learnt_later():
    X, y = weeks("whole numbers", 30, 0)
    model = ours("GradientBoosting", "Regressor", warm_start=True).fit(X * np.nan, y)
    assert model.set_params(n_estimators=100).fit(X, y).score(X, y) > 0.95


def test_codes_that_come_back_as_text_are_the_same_levels():
    X, y = weeks("whole numbers", 8, 0)
    model = ours("GradientBoosting", "Regressor", warm_start=True, categorical_features=[0]).fit(
        X, y
    )
    model.set_params(n_estimators=100).fit(X.astype(str), y)
    assert model.score(X, y) == model.score(X.astype(str), y) > 0.85


def test_a_model_of_format_2_with_pooled_levels_goes_on():
    """That format gave all levels past the 254 commonest one code."""
    model, expected = pickle.loads((PICKLES / "format-2-pooled.pickle").read_bytes())
    shop = np.tile(np.arange(400), 10)
    X, y = pd.DataFrame({"shop": levels.named("shop", shop)}), levels.EFFECTS[shop]
    assert_same_bits(model.predict(X[:400]), expected)
    model.set_params(warm_start=True, n_estimators=100).fit(X, y)
    assert_same_bits(list(model.staged_predict(X[:400]))[2], expected)
    assert model.score(X, y) > 0.95


def test_a_column_of_another_kind_is_refused_and_nothing_changes():
    X, y = weeks("whole numbers", 30, 0)
    model = ours("RandomForest", "Regressor", warm_start=True).fit(X, y)
    before = deepcopy(model)
    with pytest.raises(ValueError, match="'week' held numbers in fit, but now holds dates"):
        model.set_params(n_estimators=9).fit(*weeks("dates", 30, 0))
    assert_array_equal(model.predict(X), before.predict(X))
