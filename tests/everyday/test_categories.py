"""Columns with many or thin levels keep their signal, add no noise, and leak no target."""

import numpy as np
import pandas as pd
import pytest
import sklearn.inspection
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import model_selection as plain
from sklearn.metrics import roc_auc_score

import gpuensemble
from gpuensemble import inspection, model_selection
from gpuensemble.core.table import Kind
from gpuensemble.training import recoding
from support import levels
from support.equality import assert_same_bits, assert_same_forest, assert_same_model
from support.levels import EFFECTS, SIZES, named
from support.members import counting, lanes_in_one_batch, ours

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")

FOREST, BOOSTING = "RandomForest", "GradientBoosting"


def usual(family, task="Regressor", **options):
    rounds = {FOREST: 30, "ExtraTrees": 30, "Bagging": 30, BOOSTING: 100, "AdaBoost": 50}
    return ours(family, task, **{"n_estimators": rounds[family]} | options)


def shops(seed, n_shops=1000, rows_each=25):
    rng = np.random.default_rng(seed)
    shop = rng.permutation(np.repeat(np.arange(n_shops), rows_each))
    X = pd.DataFrame({"shop": pd.Categorical(named("shop", shop)), "price": rng.random(len(shop))})
    return X, EFFECTS[shop] - X["price"].to_numpy() + rng.normal(scale=0.2, size=len(shop))


@pytest.mark.parametrize("family", [FOREST, "ExtraTrees", "Bagging", BOOSTING, "AdaBoost"])
def test_a_thousand_levels_keep_their_signal(family):
    assert usual(family).fit(*shops(0)).score(*shops(1)) > 0.9  # the noise allows 0.96


def test_more_levels_than_two_digits_hold():
    numbers = np.tile(np.arange(70_000), 4)[:, None]
    y = (numbers[:, 0] * 7919 % 13).astype(float)
    tree = ours("DecisionTree", "Regressor", categorical_features=[0], max_depth=6).fit(numbers, y)
    assert_allclose(tree.predict(numbers[:70_000]), y[:70_000], atol=0.1)


@pytest.mark.parametrize("n_classes", [3, 40])
def test_levels_tell_many_classes_apart(n_classes):
    shop = np.tile(np.arange(400), 8)
    X, y = pd.DataFrame({"shop": named("shop", shop)}), shop * 7 % n_classes
    assert usual(FOREST, "Classifier").fit(X, y).score(X, y) == 1


def test_each_output_has_its_own_statistic():
    shop = np.tile(np.arange(300), 10)
    X, y = pd.DataFrame({"shop": named("shop", shop)}), np.c_[EFFECTS[shop], EFFECTS[shop + 300]]
    assert usual(FOREST).fit(X, y).score(X, y) > 0.99


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("sentinel", [1e6, -1e300])
def test_one_huge_target_does_not_hide_the_levels(sentinel):
    X, y = shops(0, n_shops=300, rows_each=10)
    clean = ours("DecisionTree", "Regressor", max_depth=1).fit(X, y + 1000)._model.bins.lookups[0]
    y[7] = sentinel
    spoilt = ours("DecisionTree", "Regressor", max_depth=1).fit(X, y + 1000)._model.bins.lookups[0]
    assert np.corrcoef(clean, spoilt)[0, 1] > 0.97


def test_one_huge_weight_does_not_hide_the_levels():
    X, y = shops(0)
    model = usual(BOOSTING).fit(X, y, np.r_[1e18, np.ones(len(y) - 1)])
    assert model.score(*shops(1)) > 0.85


def test_how_often_a_level_occurs_can_be_the_signal():
    def table(seed):
        name = np.r_[np.repeat(np.arange(20), 50), 20 + 1000 * seed + np.arange(1000)]
        return pd.DataFrame({"name": named("user", name)}), name >= 20

    assert usual(BOOSTING, "Classifier").fit(*table(0)).score(*table(1)) == 1


def test_a_new_level_gets_the_prior_and_a_missing_one_its_own_mean():
    shop = np.tile(np.arange(-20, 300), 20)
    X = pd.DataFrame({"shop": np.where(shop < 0, None, named("shop", shop))})
    y = np.where(shop < 0, 2, EFFECTS[shop])
    model = usual(BOOSTING).fit(X, y)
    new, missing = model.predict(pd.DataFrame({"shop": ["shop -1", None]}))
    assert new == pytest.approx(y.mean(), abs=0.05)
    assert missing == pytest.approx(2, abs=0.05)


def noisy(n_rows, seed, n_levels=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 5)), columns=list("abcde"))
    y = 2 * X["a"] + X["b"] * X["c"] + rng.normal(scale=1.2, size=n_rows)
    if n_levels:
        X["clerk"] = named("clerk", rng.integers(0, n_levels, n_rows))
    return X, y.to_numpy()


@pytest.mark.parametrize("family", [FOREST, BOOSTING])
@pytest.mark.parametrize("n_levels", [2, 50, 250, 1000, 10**15])
def test_a_column_of_noise_costs_little(family, n_levels):
    without = usual(family).fit(*noisy(2000, 0)).score(*noisy(10_000, 1))
    model = usual(family).fit(*noisy(2000, 0, n_levels))
    assert model.score(*noisy(10_000, 1, n_levels)) > without - 0.01


def test_a_rows_own_target_is_not_in_its_statistic():
    """Only the prior, which all rows share, and the bins know of it."""
    X, y = shops(0, n_shops=200, rows_each=5)
    row = int(np.argmin(abs(y)))
    mates = np.flatnonzero(X["shop"] == X["shop"][row])
    before = usual(FOREST).fit(X, y)._model.training_codes[0].astype(int)
    y[row] += 6
    after = usual(FOREST).fit(X, y)._model.training_codes[0].astype(int)
    assert abs(after - before)[row] <= 3
    assert np.median((after - before)[mates]) > 20


@pytest.fixture(params=["tested for an effect", "always kept"])
def any_statistics(request, monkeypatch):
    """Leaving noise out must not be all that prevents a leak."""
    if request.param == "always kept":
        monkeypatch.setattr("gpuensemble.training.level_statistics._Sums.effect", lambda *_: (9, 5))


@pytest.mark.usefixtures("any_statistics")
@pytest.mark.parametrize("family", [FOREST, "Bagging", BOOSTING, "AdaBoost"])
def test_random_labels_are_judged_at_chance(family):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"name": named("name", rng.integers(0, 2000, 8000)), "x": rng.random(8000)})
    y, model = rng.integers(0, 2, 8000), usual(family, "Classifier", n_estimators=20)
    areas = [model_selection.cross_val_score(model, X, y, scoring="roc_auc").mean()]
    if family in (FOREST, "Bagging"):
        shares = model.set_params(oob_score=True).fit(X, y).oob_decision_function_[:, 1]
        areas.append(roc_auc_score(y, np.nan_to_num(shares, nan=0.5)))
    assert_allclose(areas, 0.5, atol=0.03)


def test_estimates_from_the_training_rows_agree_with_new_rows():
    """With three rows to a shop, a statistic that held the row's own target would show."""
    (X, y), (X_new, y_new) = shops(0, 2000, 3), shops(1, 2000, 3)
    noise = np.random.default_rng(0).normal(size=(2, len(y)))
    y, y_new = y + noise[0], y_new + noise[1]
    forest = usual(FOREST, oob_score=True, min_samples_leaf=10).fit(X, y)
    truth = forest.score(X_new, y_new)
    assert forest.score(X, y) > truth + 0.2
    assert 0.6 * truth < forest.oob_score_ < truth  # a row has 1.5 others, and a new one 3
    assert 1 - inspection.oob_curve(forest, X, y)[-1] / y.var() == pytest.approx(forest.oob_score_)
    assert model_selection.bootstrap_score(forest, X, y, n_splits=3, random_state=0).oob < truth
    stopped = usual(BOOSTING, n_iter_no_change=5, validation_fraction=0.3).fit(X, y)
    assert -max(stopped.validation_score_) > 0.95 * np.mean((stopped.predict(X_new) - y_new) ** 2)


def test_copies_of_a_row_in_a_split_share_a_fold():
    X, y = noisy(1000, 0, n_levels=10**15)
    thrice = [(np.repeat(np.arange(500), 3), np.arange(500, 1000))]
    done = model_selection.cross_validate(usual(FOREST), X, y, cv=thrice, return_estimator=True)
    assert done["estimator"][0].feature_importances_[-1] == 0


@pytest.mark.parametrize("task", ["three classes", "value"])
@pytest.mark.parametrize("family", [FOREST, "ExtraTrees", BOOSTING, "AdaBoost"])
def test_folds_in_one_batch_equal_separate_fits(family, task):
    X, y = levels.problem(task)
    X = X.assign(price=X["price"].round(1))
    model = ours(family, "Regressor" if task == "value" else "Classifier")
    folds = plain.KFold(12, shuffle=True, random_state=0)
    method = "predict" if task == "value" else "predict_proba"
    expected = plain.cross_val_predict(model, X, y, cv=folds, method=method)
    with lanes_in_one_batch():
        fused = model_selection.cross_val_predict(model, X, y, cv=folds, method=method)
    assert_same_bits(fused, expected)


def test_candidates_of_a_search_share_each_folds_statistics():
    grid = {"max_depth": [1, 2, 3], "learning_rate": [0.1, 0.5]}
    search = model_selection.GridSearchCV(ours(BOOSTING, "Regressor"), grid, cv=3, refit=False)
    with counting(recoding, "level_statistics") as found:
        search.fit(*levels.problem("value"))
    assert found.call_count == 3


@pytest.mark.parametrize("family", [FOREST, BOOSTING, "AdaBoost"])
def test_threads_and_rows_of_weight_zero_change_no_bit(family):
    X, y = levels.problem("value")
    weights = np.random.default_rng(0).choice([0, 0.3, 1, 2.5], len(y))
    kept = weights > 0
    without = ours(family, "Regressor", n_jobs=1).fit(X[kept], y[kept], weights[kept])
    model = ours(family, "Regressor", n_jobs=3).fit(X, np.where(kept, y, 1e9), weights)
    assert_same_forest(model._model.forest, without._model.forest)
    assert_same_bits(model.predict(levels.new_rows()), without.predict(levels.new_rows()))


@pytest.mark.parametrize("family", [FOREST, "Bagging", BOOSTING, "AdaBoost"])
def test_users_see_their_own_columns(family):
    X, y = levels.problem("value")
    model = usual(family, **{"max_features": 5} if family == "Bagging" else {}).fit(X, y)
    assert len(model._model.bins.kinds) > X.shape[1]
    shares = dict(zip(X, model.feature_importances_, strict=True))
    assert max(shares, key=shares.get) == "shop"
    assert shares["clerk"] == shares["order"] == 0
    assert model.feature_mean_depth_.shape == (7,)
    falls = inspection.permutation_importance(model, X, y, n_repeats=2, random_state=0)
    expected = sklearn.inspection.permutation_importance
    assert_allclose(
        falls.importances, expected(model, X, y, n_repeats=2, random_state=0).importances
    )


def test_out_of_bag_permutation_shuffles_all_statistics_of_a_column():
    X, y = levels.problem("value")
    forest = usual(FOREST).fit(X, y)
    falls = inspection.permutation_importance(forest, X, y, oob=True, random_state=0)
    assert falls.importances_mean[0] > 0.8
    assert_array_equal(falls.importances[[2, 6]], 0)


def test_members_with_some_columns_predict_from_those():
    X, y = levels.problem("value")
    bag, rows = ours("Bagging", "Regressor", max_features=4).fit(X, y), levels.new_rows()
    pairs = zip(bag.estimators_, bag.estimators_features_, strict=True)
    assert_allclose(np.mean([m.predict(rows.iloc[:, f]) for m, f in pairs], 0), bag.predict(rows))


def test_a_split_on_a_statistic_is_a_set_of_levels():
    X, y = levels.problem("value")
    stump = ours("DecisionTree", "Regressor", max_depth=1).fit(X, y)
    view, left = stump.tree_, stump.tree_.left_categories(0)
    assert (view.feature[0], view.n_features, view.is_categorical[0]) == (0, 7, True)
    assert np.isnan(view.threshold[0])
    X.loc[0, "shop"] = "shop -1"
    goes_left = np.where(X["shop"].isna(), view.missing_go_to_left[0], X["shop"].isin(left))
    goes_left[0] = view.unseen_go_to_left[0]
    assert_array_equal(stump.apply(X) == 1, goes_left)
    text = gpuensemble.export_text(stump)
    assert text.startswith(f"|--- shop in {{{left[0]}, ")
    assert f", and {len(left) - 20} more}}" in text


def sizes(ranks):
    return pd.DataFrame({"size": pd.Categorical.from_codes(ranks, dtype=SIZES)})


@pytest.mark.parametrize("family", ["DecisionTree", FOREST, BOOSTING])
def test_an_ordered_level_without_rows_lies_between_its_neighbours(family):
    ranks = np.repeat([0, 2, 3, 4, 5], [40, 40, 40, 40, 400])
    model = ours(family, "Regressor").fit(sizes(ranks), 10.0 * ranks)
    tiny, small, medium = model.predict(sizes([0, 1, 2]))
    assert tiny <= small <= medium


@pytest.mark.parametrize("family", [FOREST, BOOSTING])
def test_ordered_levels_take_a_monotonic_constraint(family):
    ranks = np.repeat(np.arange(6), 50)
    y = np.array([0.0, 10, 30, 20, 40, 50])[ranks]
    predicted = usual(family, monotonic_cst=[1]).fit(sizes(ranks), y).predict(sizes(np.arange(6)))
    assert np.diff(predicted).min() >= 0
    assert predicted[-1] - predicted[0] > 40


def test_a_constraint_stays_with_its_column_beside_statistics():
    X, y = levels.problem("value")
    model = usual(BOOSTING, monotonic_cst={"size": -1}).fit(X, y)
    by_size = [model.predict(X.assign(size=name)) for name in SIZES.categories]
    assert np.diff(by_size, axis=0).max() <= 0
    with pytest.raises(ValueError, match="'shop', whose categories have no order"):
        usual(BOOSTING, monotonic_cst={"shop": 1}).fit(X, y)


def test_an_order_of_many_levels_is_kept():
    order = pd.CategoricalDtype(named("step", range(1000)), ordered=True)
    X = pd.DataFrame({"step": pd.Categorical.from_codes(np.arange(1000), dtype=order)})
    predicted = ours("DecisionTree", "Regressor").fit(X[::2], np.arange(0, 1000, 2.0)).predict(X)
    assert_allclose(predicted, np.arange(1000), atol=4)


@pytest.mark.parametrize("form", ["polars", "arrow", "pandas on arrow"])
def test_every_library_says_which_types_are_ordered(form):
    pl, pa = pytest.importorskip("polars"), pytest.importorskip("pyarrow")
    X, y = levels.problem("value", 200)
    X = X[["size", "town"]].astype({"town": "category"})
    given = {
        "polars": lambda: pl.from_pandas(X).cast({"size": pl.Enum(SIZES.categories)}),
        "arrow": lambda: pa.table(X),
        "pandas on arrow": lambda: pa.table(X).to_pandas(types_mapper=pd.ArrowDtype),
    }[form]()
    model = ours(FOREST, "Regressor").fit(given, y)
    assert model._model.bins.kinds.tolist() == [Kind.ORDERED, Kind.CATEGORY]
    assert_same_model(model, ours(FOREST, "Regressor").fit(X, y))


@pytest.mark.parametrize("family", ["ExtraTrees", BOOSTING])
@pytest.mark.parametrize("heavy", [300, 1e12])
def test_a_few_heavy_rows_do_not_hide_the_levels(family, heavy):
    X, y = shops(0, 300, 13)
    weights = np.r_[heavy, heavy, np.ones(len(y) - 2)]
    assert usual(family).fit(X, y, sample_weight=weights).score(*shops(1, 300, 13)) > 0.8


@pytest.mark.parametrize("family", [FOREST, BOOSTING])
def test_class_weights_do_not_make_noise_look_useful(family):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.random(4000), "clerk": named("clerk", rng.integers(0, 1000, 4000))})
    y = rng.random(4000) < 0.1 * X["x"]
    model = ours(family, "Classifier", class_weight="balanced").fit(X, y)
    assert model.feature_importances_.tolist() == [1, 0]
