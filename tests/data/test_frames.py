import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from gpuensemble import DecisionTreeRegressor, RandomForestClassifier, RandomForestRegressor
from support.equality import assert_same_forest, assert_same_model

pl = pytest.importorskip("polars")

DAY = datetime.datetime(2024, 3, 1)
COLUMNS = {
    "size": [1.5, None, 3.0, 0.25, 8.0, 2.0],
    "rooms": [1, 2, None, 4, 2, 1],
    "sold": [True, False, None, True, False, True],
    "town": ["Ayr", "Ely", None, "Ayr", "Rye", "Ely"],
    "built": [DAY + datetime.timedelta(days=d) if d else None for d in (1, 0, 9, 4, 2, 30)],
    "wait": [datetime.timedelta(hours=h) if h else None for h in (5, 1, 2, 0, 9, 3)],
}
PRICES = [3.0, 1.0, 4.0, 1.5, 9.0, 2.5]


def forest():
    return RandomForestRegressor(20, max_features=2, random_state=0)


TABLES = {
    "pandas nullable": lambda: pd.DataFrame(COLUMNS).convert_dtypes(),
    "pandas arrow": lambda: pd.DataFrame(COLUMNS).convert_dtypes(dtype_backend="pyarrow"),
    "pandas objects": lambda: pd.DataFrame(COLUMNS, dtype=object),
    "pandas category": lambda: pd.DataFrame(COLUMNS).astype({"town": "category"}),
    "pandas nanoseconds": lambda: pd.DataFrame(COLUMNS).astype({"built": "datetime64[ns]"}),
    "polars": lambda: pl.DataFrame(COLUMNS),
    "polars typed": lambda: pl.DataFrame(COLUMNS).cast(
        {"built": pl.Date, "size": pl.Decimal(9, 2)}
    ),
    "polars category": lambda: pl.DataFrame(COLUMNS).cast({"town": pl.Categorical}),
    "object array": lambda: np.array(list(COLUMNS.values()), dtype=object).T,
    "lists": lambda: [list(row) for row in zip(*COLUMNS.values(), strict=True)],
}


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("form", TABLES)
def test_every_form_of_a_table_gives_the_same_model(form):
    if form == "pandas arrow":
        pytest.importorskip("pyarrow")
    plain = pd.DataFrame(COLUMNS)
    expected = forest().fit(plain, PRICES)
    assert_same_model(forest().fit(TABLES[form](), PRICES), expected)
    assert_array_equal(expected.predict(TABLES[form]()), expected.predict(plain))


def test_dates_with_a_zone_are_read_in_utc():
    plain = pd.DataFrame(COLUMNS)
    zoned = plain.assign(built=plain["built"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"))
    expected, model = forest().fit(plain, PRICES), forest().fit(zoned, PRICES)
    assert_same_model(model, expected)
    assert_array_equal(model.predict(zoned), expected.predict(plain))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_row_of_nulls_is_missing_whatever_type_was_guessed(frame):
    model = forest().fit(frame(COLUMNS), PRICES)
    blank = frame({name: [None] for name in COLUMNS})
    with_others = frame({name: [None, *values] for name, values in COLUMNS.items()})
    assert model.predict(blank)[0] == model.predict(with_others)[0]


def test_dates_are_ordered_and_thresholds_are_seconds():
    days = pd.DataFrame({"day": pd.to_datetime(["1970-01-01", "1970-01-03"])})
    assert DecisionTreeRegressor().fit(days, [0, 1]).tree_.threshold[0] == 86_400


def test_decimals_are_numbers():
    tree = DecisionTreeRegressor().fit(
        pd.DataFrame({"x": [Decimal(1), Decimal(2), None]}), [0, 1, 1]
    )
    assert tree.tree_.threshold[0] == 1.5


def test_one_split_takes_any_set_of_levels():
    levels = np.tile(np.arange(10), 20)
    y = np.isin(levels, [1, 4, 5, 8]) * 1.0
    stump = DecisionTreeRegressor(max_depth=1, categorical_features=[0]).fit(levels[:, None], y)
    assert_array_equal(stump.predict(levels[:, None]), y)
    assert stump.tree_.left_categories(0) == [0, 2, 3, 6, 7, 9]


@pytest.mark.parametrize("chosen", [["code"], [1], [False, True], np.array([1])])
def test_categorical_features_by_name_position_or_mask(chosen):
    frame = pd.DataFrame({"x": [0.0, 1, 2, 3], "code": [7, -5, 7, 2**60 + 1]})
    tree = DecisionTreeRegressor(categorical_features=chosen).fit(frame, [0, 1, 2, 3])
    assert tree._model.bins.levels == {1: {-5: 0, 7: 1, 2**60 + 1: 2}}


def test_integer_levels_match_across_dtypes():
    train = pd.DataFrame({"code": pd.Categorical([10, 20, 30, None])})
    tree = DecisionTreeRegressor().fit(train, [1, 2, 3, 4])
    for later in ([30, 10], [30.0, 10.0], pd.array([30, 10], "Int8"), pd.Categorical([30, 10])):
        assert tree.predict(pd.DataFrame({"code": later})).tolist() == [3, 1]
    assert tree.predict(pd.DataFrame({"code": [99, None]})).tolist() == [4, 4]


def test_binned_intervals_are_categories():
    frame = pd.DataFrame({"band": pd.cut([1, 5, 9], [0, 3, 6, 10])})
    assert DecisionTreeRegressor().fit(frame, [5, 1, 3]).predict(frame).tolist() == [5, 1, 3]


def test_category_order_does_not_leak_into_the_out_of_bag_score():
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 16, (96, 40)), rng.integers(0, 2, 96)
    options = {"max_depth": 1, "oob_score": True, "random_state": 0}
    model = RandomForestClassifier(categorical_features=[True] * 40, **options).fit(X, y)
    assert model.score(X, y) > 0.9
    assert model.oob_score_ < 0.54


def test_fitting_leaves_the_users_array_alone():
    X = np.array([[5.0], [9.0], [7.0]])
    first = DecisionTreeRegressor(categorical_features=[0], random_state=0).fit(X, [1, 2, 3])
    assert X.ravel().tolist() == [5, 9, 7]
    for same in (
        X.astype(">f8"),
        X.astype(np.longdouble),
        X.astype(np.float16),
        X.astype(np.uint8),
    ):
        tree = DecisionTreeRegressor(categorical_features=[0], random_state=0).fit(same, [1, 2, 3])
        assert_same_forest(tree._model.forest, first._model.forest)


def test_masked_values_are_missing():
    X = np.ma.masked_array([[1.0], [1.0], [2.0]], [[False], [True], [False]])
    assert DecisionTreeRegressor().fit(X, [0, 5, 1]).predict([[np.nan]])[0] == 5


DAYS = [datetime.date(2020, 1, day) for day in (3, 1, 2)]


@pytest.mark.parametrize(
    ("trained_on", "later"),
    [
        (pd.Series([0.3, 0.1, 0.2]), pd.Series([0.3, 0.1, 0.2], dtype="float32")),
        (pd.Series(DAYS, dtype="category"), pd.Series(pd.to_datetime(DAYS), dtype="category")),
        (pd.Series(DAYS), pl.Series(DAYS)),
        (pd.Series([2**62 + 1, 2**62, 5]), pl.Series([2**62 + 1, 2**62, 5], dtype=pl.Int128)),
        (pd.Series([True, None, False]), pl.Series([True, None, False])),
    ],
)
def test_a_level_keeps_its_name_in_any_dtype(trained_on, later):
    tree = DecisionTreeRegressor(categorical_features=["x"]).fit(
        trained_on.to_frame("x"), [7, 8, 9]
    )
    assert tree.predict(later.to_frame("x")).tolist() == [7, 8, 9]


@pytest.mark.parametrize(
    ("column", "threshold"),
    [
        (pd.Series(pd.period_range("1970-01-01", periods=2, freq="D")), 43_200),
        (pd.Series([np.datetime64(0, "s"), np.datetime64(1, "m")], dtype=object), 30),
        (pd.Series([np.timedelta64(0, "s"), np.timedelta64(1, "m")], dtype=object), 30),
        (pd.Series([datetime.time(1), datetime.time(3)]), 7200),
        (pl.Series([datetime.time(1), datetime.time(3)]), 7200),
        (pl.Series([0, 2**100], dtype=pl.Int128), 2.0**99),
    ],
)
def test_rarer_ordered_types(column, threshold):
    assert DecisionTreeRegressor().fit(column.to_frame("x"), [0, 1]).tree_.threshold[0] == threshold


@pytest.mark.parametrize(
    "y",
    [
        pd.DataFrame({"a": [0, 1, 2], "b": [1, 1, 0]}, dtype="Int64"),
        pd.DataFrame({"a": [0, 1, 2], "b": ["x", "y", "x"]}),
        pd.Series([True, False, True], dtype=object),
        pd.cut([1, 5, 9], [0, 3, 6, 10]),
        pl.Series(["x", "y", "z"], dtype=pl.Categorical),
    ],
)
def test_labels_that_fit_takes_can_be_scored(y):
    forest = RandomForestClassifier(2, bootstrap=False).fit([[0], [1], [2]], y)
    assert forest.score([[0], [1], [2]], y) == 1
    assert forest.score([[0], [0], [2]], y, sample_weight=[1, 2, 1]) == 0.5


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Enum(["unused", "b", "a"])])
@pytest.mark.parametrize("cells", [["b", None, "a", "b"], [None] * 4])
def test_text_columns_of_every_type_give_the_same_model(dtype, cells):
    pytest.importorskip("pyarrow")  # Polars converts to pandas through it
    y, numbers = [0, 1, 2, 0], [0.0, 0.0, 0.0, 1.0]
    frame = pl.DataFrame({"name": pl.Series(cells, dtype=dtype), "number": numbers})
    objects = pd.DataFrame({"name": pd.Series(cells, dtype=object), "number": numbers})
    expected = DecisionTreeRegressor(random_state=0).fit(objects, y).predict(objects)
    for table in (frame, frame.to_pandas(), frame.to_arrow()):
        tree = DecisionTreeRegressor(random_state=0).fit(table, y)
        assert_array_equal(tree.predict(objects), expected)


@pytest.mark.parametrize("cells", [[10, 2, None], [True, False, None], [DAY, None, None]])
def test_an_arrow_dictionary_keeps_its_values_types(cells):
    pa, y = pytest.importorskip("pyarrow"), [1.0, 2.0, 2.0]
    column = pa.array(cells).dictionary_encode(null_encoding="encode")
    tree = DecisionTreeRegressor().fit(pa.table({"x": column}), y)
    assert_array_equal(tree.predict(pd.DataFrame({"x": pd.Categorical(cells)})), y)


def test_intervals_keep_their_names_with_or_without_a_gap():
    frame = pd.DataFrame({"x": pd.cut([1, 3, 5, np.nan], [0, 2, 4, 6])})
    tree = DecisionTreeRegressor().fit(frame, [1, 2, 3, 4])
    assert_array_equal(tree.predict(frame[:3]), [1, 2, 3])
