"""Input that could be read in two ways gives the clean result, or an error that names it."""

import datetime
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import Ridge

import gpuensemble
from gpuensemble import inspection, load, model_selection, save
from gpuensemble.export.inputs import to_matrix
from support.equality import assert_same_model
from support.members import coarse_problem, ours

CODES = np.tile(np.arange(8, 14), 20)
Y = CODES * 7 % 10.0
WRAPPERS = ["DecisionTree", "RandomForest", "GradientBoosting", "AdaBoost", "Bagging"]
WRAPPERS += ["bag of boosters", "boosted forests", "vote", "stack", "search"]


def regressor(family, **options):
    tree = ours("DecisionTree", "Regressor", **options)
    if family == "bag of boosters":
        booster = ours("GradientBoosting", "Regressor", **options)
        return ours("Bagging", "Regressor", estimator=booster)
    if family == "boosted forests":
        forest = ours("RandomForest", "Regressor", **options)
        return ours("AdaBoost", "Regressor", estimator=forest, n_estimators=2)
    if family == "vote":
        return gpuensemble.VotingRegressor([("tree", tree)])
    if family == "stack":
        return gpuensemble.StackingRegressor([("tree", tree)], cv=2)
    if family == "search":
        return model_selection.GridSearchCV(tree, {"max_depth": [4, 5]}, cv=2)
    return ours(family, "Regressor", **options)


def in_library(frame, library):
    if library == "pandas":
        return frame
    arrow = pytest.importorskip("pyarrow").Table.from_pandas(frame, preserve_index=False)
    return arrow if library == "arrow" else pytest.importorskip("polars").from_arrow(arrow)


def branches(cells, dtype=object):
    return pd.DataFrame({"branch": pd.Series(list(cells), dtype=dtype)})


def tree_of_branches(cells, y):
    return regressor("DecisionTree", categorical_features=["branch"]).fit(cells, y)


SPELLINGS = {
    "int": branches(CODES, int),
    "float": branches(CODES, float),
    "text": branches(map(str, CODES)),
    "text of floats": branches(map(str, CODES.astype(float))),
    "mixed": branches((int, str, float, "{}.0".format)[n // 6 % 4](c) for n, c in enumerate(CODES)),
    "mixed by code": branches(str(c) if c > 9 else int(c) for c in CODES),
}
SPELLINGS["mixed category"] = SPELLINGS["mixed"].astype("category")


@pytest.mark.parametrize("in_fit", SPELLINGS)
def test_a_code_is_one_level_as_number_or_text(in_fit):
    tree = tree_of_branches(SPELLINGS[in_fit], Y)
    is_text = in_fit.startswith("text")
    for later in ("int", "float", in_fit) if is_text else SPELLINGS:
        assert_array_equal(tree.predict(SPELLINGS[later]), Y)
    if not is_text:
        assert_same_model(tree, tree_of_branches(SPELLINGS["int"], Y))
    if in_fit == "text":
        assert_array_equal(tree.predict(SPELLINGS["mixed by code"]), Y)


@pytest.mark.parametrize("library", ["pandas", "polars", "arrow"])
@pytest.mark.parametrize("order", [("int", "text"), ("text", "float")])
def test_a_code_may_change_its_type_in_any_library(library, order):
    first, second = (in_library(SPELLINGS[own], library) for own in order)
    tree = tree_of_branches(first, Y)
    assert_array_equal(tree.predict(second), Y)
    assert_array_equal(to_matrix(tree, second), to_matrix(tree, first))


@pytest.mark.parametrize("family", WRAPPERS)
def test_every_wrapper_takes_a_code_in_any_spelling(family):
    model = regressor(family, categorical_features=["branch"])
    expected = model.fit(SPELLINGS["int"], Y).predict(SPELLINGS["int"])
    assert_array_equal(model.fit(SPELLINGS["mixed"], Y).predict(SPELLINGS["text"]), expected)


@pytest.mark.parametrize(
    "cells", [["012", "12", "12.0", "+12", " 12"], ["012", 12, "1.50", 1.5, "inf"]]
)
def test_other_text_than_a_numbers_own_is_another_level(cells):
    tree = tree_of_branches(branches(cells), np.arange(5))
    assert_array_equal(tree.predict(branches(cells)), np.arange(5))


@pytest.mark.parametrize(
    ("in_fit", "later", "example"),
    [
        (["007", "100"], [7, 100], "'007' in fit.* 7"),
        ([7, 100], ["007", "100"], "7 in fit.* '007'"),
        (["ash", "elm"], [7, 100], "'ash' in fit.* 7"),
        ([7, 100], ["ash", "elm"], "7 in fit.* 'ash'"),
    ],
)
def test_a_change_of_type_that_loses_the_codes_is_refused(in_fit, later, example):
    with pytest.raises(ValueError, match=f"'branch' had categories such as {example}"):
        tree_of_branches(branches(in_fit), [0, 1]).predict(branches(later))


def test_a_new_code_is_new_in_either_spelling():
    for tree in (tree_of_branches(SPELLINGS[own], Y) for own in ("int", "text")):
        assert tree.predict(branches([99])) == tree.predict(branches(["99"]))


def by_year(names=range(2020, 2025)):
    X, y = coarse_problem("Regressor")
    return pd.DataFrame(X, columns=names), y


@pytest.mark.parametrize("family", WRAPPERS)
def test_integer_columns_in_another_order_are_refused(family):
    X, y = by_year()
    model = pickle.loads(pickle.dumps(regressor(family).fit(X, y)))
    with pytest.raises(ValueError, match=r"column 2024 at position 0, where fit had .* 2020"):
        model.predict(X.iloc[:, ::-1])
    for unnamed in (X.to_numpy(), pd.DataFrame(X.to_numpy())):
        assert_array_equal(model.predict(unnamed), model.predict(X))


@pytest.mark.parametrize(
    "model",
    [
        gpuensemble.VotingRegressor([("linear", Ridge())]),
        gpuensemble.StackingRegressor([("linear", Ridge())], cv=2, passthrough=True),
        ours("Bagging", "Regressor", estimator=Ridge(), max_features=3),
        ours("Bagging", "Regressor", estimator=ours("AdaBoost", "Regressor"), max_features=3),
        ours("AdaBoost", "Regressor", estimator=Ridge()),
    ],
)
def test_an_ensemble_checks_the_columns_for_its_members(model):
    X, y = by_year()
    assert_array_equal(model.fit(X, y).predict(pd.DataFrame(X.to_numpy())), model.predict(X))
    with pytest.raises(ValueError, match="column 2024 at position 0"):
        model.predict(X.iloc[:, ::-1])


@pytest.mark.parametrize(
    "names",
    [
        range(5),
        np.arange(5) / 2,
        pd.date_range("2024-01-01", periods=5),
        pd.MultiIndex.from_product([["sales"], range(5)]),
    ],
    ids=["positions", "floats", "dates", "pairs"],
)
def test_any_names_in_another_order_are_refused_also_after_saving(names, tmp_path):
    X, y = by_year(names)
    save(regressor("RandomForest").fit(X, y), tmp_path / "model")
    model = load(tmp_path / "model")
    for own in (model, model.estimators_[0]):
        assert own.score(X, y) > 0.3
        with pytest.raises(ValueError, match="in the same order"):
            own.predict(X.iloc[:, [0, 1, 2, 4, 3]])


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize("library", ["pandas", "polars", "arrow"])
def test_names_that_a_file_turned_into_text_are_still_compared(library):
    X, y = by_year()
    texts = X.rename(columns=str)
    for first, second in ((X, texts), (texts, X)):
        convert = [in_library_of("pandas" if own is X else library) for own in (first, second)]
        model = regressor("DecisionTree").fit(convert[0](first), y)
        assert model.score(convert[1](second), y) > 0.9
        with pytest.raises(ValueError, match="column 2024 at position 0"):
            model.predict(convert[1](second.iloc[:, ::-1]))


def in_library_of(library):
    return lambda frame: in_library(frame, library)


def test_a_window_of_other_years_is_refused():
    with pytest.raises(ValueError, match="column 2021 at position 0"):
        regressor("DecisionTree").fit(*by_year()).predict(by_year(range(2021, 2026))[0])


NAIVE = pd.DataFrame({"sold_at": pd.date_range("2024-05-01", periods=len(Y), freq="h")})
ZONED = NAIVE.assign(sold_at=NAIVE["sold_at"].dt.tz_localize("Asia/Tokyo"))
DATE_FORMS = {
    "polars": in_library_of("polars"),
    "arrow": in_library_of("arrow"),
    "objects": lambda frame: frame.astype(object),
    "categories": lambda frame: frame.astype("category"),
}


def check_needs_a_zone_on_both_sides(model, naive, zoned, label="'sold_at'"):
    for first, second, had in ((naive, zoned, "no"), (zoned, naive, "a")):
        model.fit(first, Y).predict(first)
        with pytest.raises(ValueError, match=f"column {label} had {had} time zone in fit"):
            model.predict(second)


@pytest.mark.parametrize("family", WRAPPERS)
def test_a_time_zone_on_one_side_only_is_refused(family):
    check_needs_a_zone_on_both_sides(regressor(family), NAIVE, ZONED)


@pytest.mark.parametrize("form", DATE_FORMS)
def test_a_time_zone_is_seen_in_any_form(form):
    check_needs_a_zone_on_both_sides(
        regressor("DecisionTree"), *map(DATE_FORMS[form], (NAIVE, ZONED))
    )


def test_a_time_zone_is_seen_in_arrays_and_against_periods_and_days():
    tree = regressor("DecisionTree")
    check_needs_a_zone_on_both_sides(tree, NAIVE.to_numpy(), ZONED.to_numpy(), "0")
    for naive in (NAIVE["sold_at"].dt.to_period("h"), NAIVE["sold_at"].dt.date):
        check_needs_a_zone_on_both_sides(tree, naive.to_frame(), ZONED)


def test_another_zone_or_no_date_at_all_is_taken(tmp_path):
    save(regressor("DecisionTree").fit(ZONED, Y), tmp_path / "model")
    tree = load(tmp_path / "model")
    assert_array_equal(tree.predict(ZONED["sold_at"].dt.tz_convert("UTC").to_frame()), Y)
    assert len(tree.predict(pd.DataFrame({"sold_at": [pd.NaT]}))) == 1
    with pytest.raises(ValueError, match="time zone"):
        tree.predict(NAIVE)


def test_a_member_and_a_validation_set_need_the_zone_too():
    wide = [own.assign(a=Y, b=Y)[["a", "b", "sold_at"]] for own in (ZONED, NAIVE)]
    bag = ours("Bagging", "Regressor", max_features=2, n_estimators=8).fit(wide[0], Y)
    member, columns = next(p for p in zip(bag, bag.estimators_features_, strict=True) if 2 in p[1])
    with pytest.raises(ValueError, match="'sold_at' had a time zone"):
        member.predict(wide[1].iloc[:, columns])
    with pytest.raises(ValueError, match="'sold_at' had a time zone"):
        regressor("GradientBoosting").fit(ZONED, Y, X_val=NAIVE, y_val=Y)


def test_a_column_with_a_zone_in_some_rows_is_refused():
    cells = [datetime.datetime(2024, 5, 1, tzinfo=zone) for zone in (None, datetime.UTC)]
    with pytest.raises(ValueError, match="'sold_at' mixes dates with and without a time zone"):
        regressor("DecisionTree").fit(pd.DataFrame({"sold_at": cells}), [0, 1])


def test_the_command_line_keeps_zones_and_integer_names(tmp_path):
    pytest.importorskip("pyarrow")
    commands, path = pytest.importorskip("support.commands"), tmp_path / "model.gpe"

    def on(command, frame):
        frame.to_csv(tmp_path / "rows.csv", index=False)
        return command("predict", path, tmp_path / "rows.csv")

    save(regressor("DecisionTree").fit(ZONED, Y), path)
    assert_array_equal(on(commands.frame_of, ZONED)["prediction"], Y)
    assert "'sold_at' had a time zone" in on(commands.error_of, NAIVE)
    assert "'sold_at' mixes dates" in on(commands.error_of, pd.concat([ZONED, NAIVE]))
    X, y = by_year()
    X[2022] = ZONED["sold_at"]
    save(tree := regressor("DecisionTree").fit(X, y), path)
    assert_array_equal(on(commands.frame_of, X.iloc[:, ::-1])["prediction"], tree.predict(X))


def search_of(model):
    return model_selection.GridSearchCV(model, {"random_state": [0, 1]}, cv=2)


#: Each is given a fitted forest, X, the y of its fit, and a y with gaps.
TAKERS = {
    "fit": lambda m, X, y, gappy: m.fit(X, gappy),
    "score": lambda m, X, y, gappy: m.score(X, gappy),
    "cross_val_score": lambda m, X, y, gappy: model_selection.cross_val_score(m, X, gappy),
    "cross_val_predict": lambda m, X, y, gappy: model_selection.cross_val_predict(m, X, gappy),
    "another's folds": lambda m, X, y, gappy: model_selection.cross_validate(
        DummyClassifier(), X, gappy
    ),
    "search": lambda m, X, y, gappy: search_of(m).fit(X, gappy),
    "another's search": lambda m, X, y, gappy: search_of(DummyClassifier()).fit(X, gappy),
    "a search's score": lambda m, X, y, gappy: (
        search_of(m).set_params(scoring=lambda *_: 0).fit(X, y).score(X, gappy)
    ),
    "holdout": lambda m, X, y, gappy: model_selection.holdout_split(X, gappy, stratify=False),
    "bootstrap": lambda m, X, y, gappy: model_selection.bootstrap_score(m, X, gappy),
    "permutation": lambda m, X, y, gappy: inspection.permutation_importance(
        m, X, gappy, scoring=lambda *_: 0
    ),
    "oob_curve": lambda m, X, y, gappy: inspection.oob_curve(m, X, gappy),
    "error_curve": lambda m, X, y, gappy: inspection.error_curve(m, X, gappy),
    "bias_variance, train": lambda m, X, y, gappy: inspection.bias_variance(m, X, gappy, X, y),
    "bias_variance, test": lambda m, X, y, gappy: inspection.bias_variance(m, X, y, X, gappy),
    "weighted_errors": lambda m, X, y, gappy: gpuensemble.weighted_errors(m, X, gappy),
}


def labels_with_gaps():
    X, text = coarse_problem("Classifier", 60)
    codes = np.unique(text, return_inverse=True)[1]
    is_gap = np.arange(60) % 20 == 7
    for gap in (None, np.nan, pd.NA, pd.NaT):
        yield X, text, np.where(is_gap, np.array(gap, object), text.astype(object))
    yield X, text, [np.nan if gap else label for gap, label in zip(is_gap, text, strict=True)]
    for y, dtype in ((text, "category"), (text, "string"), (codes, "Int64"), (codes, float)):
        yield X, y, pd.Series(y, dtype=dtype).mask(is_gap)
    yield X, codes, np.ma.masked_array(codes, is_gap)
    yield X, (days := codes.astype("M8[D]")), np.where(is_gap, np.datetime64("NaT", "D"), days)


@pytest.mark.parametrize("taker", TAKERS)
def test_a_missing_label_is_refused(taker):
    for X, y, gappy in labels_with_gaps():
        if y.dtype.kind == "M" and taker == "a search's score":
            continue  # scikit-learn's splitters take no dates as classes
        with pytest.raises(ValueError, match="y contains NaN or a missing label"):
            TAKERS[taker](ours("RandomForest", "Classifier").fit(X, y), X, y, gappy)


@pytest.mark.parametrize("taker", TAKERS)
@pytest.mark.parametrize("gap", [np.nan, pd.NA])
def test_a_missing_target_is_refused(taker, gap):
    X, y = coarse_problem("Regressor", 60)
    with pytest.raises(ValueError, match="y contains NaN"):
        TAKERS[taker](ours("RandomForest", "Regressor").fit(X, y), X, y, [gap, *y[1:]])


def test_a_missing_label_is_refused_by_every_family():
    X, y, gappy = next(labels_with_gaps())
    members = [("tree", ours("DecisionTree", "Classifier"))]
    boosting, adaboost = (ours(name, "Classifier") for name in ("GradientBoosting", "AdaBoost"))
    models = [gpuensemble.VotingClassifier(members), gpuensemble.StackingClassifier(members, cv=2)]
    models += [boosting, adaboost, ours("Bagging", "Classifier")]
    calls = [method for model in models for method in (model.fit(X, y).score, model.fit)]
    calls += [
        lambda X, y: list(adaboost.staged_score(X, y)),
        lambda X, y: inspection.diversity(adaboost, X, y),
        lambda X_val, y_val: boosting.fit(X, y, X_val=X_val, y_val=y_val),
    ]
    for call in calls:
        with pytest.raises(ValueError, match="missing label"):
            call(X, gappy)
