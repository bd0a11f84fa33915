"""A few rows, in any form, give what they give within a large table, and pass the same checks."""

from collections import defaultdict

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import gpuensemble
from support import auto, families, levels
from support.equality import assert_same_bits, raw_output
from support.members import ours

RNG = np.random.default_rng(0)
NUMBERS = pd.DataFrame({"a": RNG.normal(size=300), "b": RNG.integers(0, 2**40, 300)})
NUMBERS = NUMBERS.assign(c=RNG.random(300, np.float32), d=RNG.random(300) < 0.5)
Y = NUMBERS["a"] + NUMBERS["b"] / 2**40 + NUMBERS["c"] + NUMBERS["d"]


def check_rows(model, X):
    whole = raw_output(model, X)
    for rows in (slice(0, 1), slice(9, 10), slice(2, 18), slice(0, 40)):
        assert_same_bits(raw_output(model, X.iloc[rows]), whole[rows])
        records = [dict(reversed(own.items()), note="") for own in X.iloc[rows].to_dict("records")]
        assert_same_bits(raw_output(model, records), whole[rows])
    assert_same_bits(model.predict(records[3]), model.predict(X)[3:4])


@pytest.mark.parametrize("task", ["three classes", "value"])
@pytest.mark.parametrize("family", [own for own in families.FAMILIES if "stack" not in own])
def test_every_family(family, task):
    check_rows(families.fitted(family, task), families.mixed_frame(300, seed=1)[0])


def test_statistics_ordered_categories_and_new_levels():
    check_rows(
        ours("GradientBoosting", "Regressor").fit(*levels.problem("value")), levels.new_rows()
    )
    check_rows(auto.fitted("two classes"), auto.problem("value", 300, seed=2)[0])


@pytest.mark.parametrize("categories", [None, ["d"]])
def test_numbers_of_several_types_and_more_trees_than_walk_at_once(categories):
    model = gpuensemble.GradientBoostingRegressor(n_estimators=300, categorical_features=categories)
    check_rows(model.fit(NUMBERS, Y), NUMBERS)


@pytest.mark.parametrize("dtypes", [{}, {"b": "Int64", "c": "Float32", "d": "boolean"}])
def test_gaps(dtypes):
    X = NUMBERS.astype(dtypes)
    X = X.mask(np.random.default_rng(0).random(X.shape) < 0.3)
    check_rows(ours("RandomForest", "Regressor").fit(X, Y), X)


def odd_columns():
    codes = np.arange(300) % 5
    yield "intervals", pd.cut(codes, 3)
    yield "periods", pd.Categorical(pd.period_range("2020", periods=5, freq="M")[codes])
    yield "large codes", pd.Categorical.from_codes(codes - 1, 2**60 + np.arange(4))
    yield "narrow floats", pd.Categorical.from_codes(codes - 1, np.float32([0.1, 0.2, 0.3, 0.4]))
    yield "dates", pd.Categorical.from_codes(codes - 1, pd.date_range("2020", periods=4))


@pytest.mark.parametrize("name", [*dict(odd_columns()), "text views"])
def test_odd_categories(name):
    column = dict(odd_columns()).get(name)
    if column is None:
        pa = pytest.importorskip("pyarrow")
        column = pd.arrays.ArrowExtensionArray(pa.array([*"abcd", None] * 60, pa.string_view()))
    for X in (pd.DataFrame({"c": column}), pd.DataFrame({"c": column, "z": 1.0})):
        model = gpuensemble.DecisionTreeRegressor().fit(X, np.arange(300) % 5)
        assert_same_bits(model.predict(X[:8]), model.predict(X)[:8])
        assert len(set(model.predict(X[:8]))) > 2


def test_a_dict_reads_the_same_whatever_comes_with_it():
    tree = gpuensemble.DecisionTreeRegressor(categorical_features=["id"])
    X = pd.DataFrame({"id": 2**60 + np.arange(300) % 5, "a": NUMBERS["a"].mask(NUMBERS["d"])})
    steps = FunctionTransformer(np.tanh), SimpleImputer(), Ridge()
    linear = make_pipeline(make_column_transformer(("passthrough", ["a"])), *steps)
    model = gpuensemble.VotingRegressor([("tree", tree), ("linear", linear)]).fit(X, X["id"] % 5)
    row = {"id": 2**60 + 3, "a": None}
    expected = model.predict(pd.DataFrame([row]).astype({"a": float}))[0]
    assert model.predict(row)[0] == model.predict([row, {"id": None, "a": 1.0}])[0] == expected


def test_polars():
    pl = pytest.importorskip("polars")
    X = pl.from_pandas(NUMBERS.drop(columns="d").astype({"b": "Int64"}).mask(NUMBERS["d"], axis=0))
    for columns in ("abc", "bc", "b"):
        model = gpuensemble.DecisionTreeRegressor().fit(part := X.select(*columns), Y)
        assert_same_bits(model.predict(part[:30]), model.predict(part)[:30])


def test_another_librarys_member_gets_dicts_by_name():
    linear = make_pipeline(make_column_transformer(("passthrough", ["a"])), Ridge())
    model = gpuensemble.VotingRegressor([("linear", linear)]).fit(NUMBERS, Y)
    assert model.predict(NUMBERS.iloc[0].to_dict()) == pytest.approx(model.predict(NUMBERS)[0])


ROW = families.mixed_frame()[0][:1]
RECORD = ROW.to_dict("records")[0]


@pytest.mark.parametrize("family", ["boosting", "vote"])
@pytest.mark.parametrize(
    ("X", "cause"),
    [
        (ROW.iloc[:, ::-1], "same order"),
        (ROW.assign(size=np.inf), "infinity, in column 'size'"),
        (ROW.assign(size="big"), "'size' held numbers"),
        (ROW.astype({"size": "category"}), "'size' held numbers"),
        (ROW.assign(day=ROW["day"].dt.tz_localize("UTC")), "'day' had no time zone"),
        (ROW[:0], "0 sample"),
        (RECORD | {"day": RECORD["day"].tz_localize("UTC")}, "'day' had no time zone"),
        (RECORD | {"size": "1.5"}, "'size' held numbers"),
        (RECORD | {"size": np.inf}, "infinity, in column 'size'"),
        ([RECORD, {"size": 1}], "Row 1 of X has no 'count'"),
        (defaultdict(float, size=1), "Row 0 of X has no 'count'"),
        ([RECORD, [1]], "Row 1 of X is a list"),
    ],
)
def test_mistakes_are_named(family, X, cause):
    with pytest.raises(ValueError, match=cause):
        families.fitted(family, "value").predict(X)


def test_mistakes_with_numbers_alone():
    named, unnamed = (ours("RandomForest", "Regressor") for _ in range(2))
    named.fit(NUMBERS, Y), unnamed.fit(rows := NUMBERS.to_numpy(float), Y)
    for model, X, cause in (
        (named, NUMBERS[:1].assign(c=-np.inf), "infinity, in column 'c'"),
        (unnamed, rows[:1] + np.array([0, 0, np.inf, 0]), "infinity, in column 2"),
        (unnamed, rows[:1, :3], "has 3 features"),
        (unnamed, rows[0], "2D array"),
        (unnamed, {"a": 1}, "without column names"),
    ):
        with pytest.raises(ValueError, match=cause):
            model.predict(X)
    with pytest.warns(UserWarning, match="valid feature names"):
        named.predict(rows[:1])


@pytest.mark.gpu
@pytest.mark.parametrize("family", ["boosting", "vote"])
def test_with_device_auto_a_few_host_rows_stay_on_the_cpu(family, monkeypatch):
    counters = pytest.importorskip("softgpu.report", reason="only softgpu counts these")
    model, X = families.fit(family, "value"), families.mixed_frame(17)[0]

    def uses_gpu(rows):
        counters.reset()
        model.predict(rows)
        return counters.snapshot()["host"]["kernel_launches"] > 0

    assert uses_gpu(X[:1])
    monkeypatch.delenv("GPUENSEMBLE_DEVICE")
    assert [uses_gpu(rows) for rows in (X[:16], RECORD, X)] == [False, False, True]
