"""Inputs with a known answer that binned, fixed-point or GPU trees tend to get wrong."""

import datetime
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpuensemble
from support.members import ours

FAMILIES = ["DecisionTree", "RandomForest", "GradientBoosting", "ExtraTrees"]
every_family = pytest.mark.parametrize("family", FAMILIES)
with_meta_estimators = pytest.mark.parametrize(
    "family", [*FAMILIES, "AdaBoost", "Bagging", "Voting", "Stacking"]
)
best_cuts = pytest.mark.parametrize("family", FAMILIES[:3])
FOREST_OPTIONS = {"n_estimators": 15}, {"n_estimators": 3, "bootstrap": False}
#: usual, and under which noise-free targets must be reproduced
OPTIONS = {
    "RandomForest": FOREST_OPTIONS,
    "ExtraTrees": FOREST_OPTIONS,
    "GradientBoosting": (
        {"n_estimators": 12, "learning_rate": 0.9, "max_depth": 5},
        {"n_estimators": 2, "learning_rate": 1.0, "max_depth": None},
    ),
}
STEPS = np.tile(np.arange(8.0), 50)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def make(request, family):
    def estimator(task, exact=False, **options):
        if family in ("Voting", "Stacking"):
            members = [(name, ours(name, task)) for name in FAMILIES[:2]]
            return getattr(gpuensemble, family + task)(members, device=request.param, **options)
        options = OPTIONS[family][exact] | options if family in OPTIONS else options
        return getattr(gpuensemble, family + task)(random_state=0, device=request.param, **options)

    return estimator


def as_table(values):
    return np.asarray(values).reshape(-1, 1)


def assert_reproduced(model, predicted, expected):
    """A leaf holds its target exactly, but a sum of boosted leaves is rounded."""
    assert_allclose(predicted, expected, rtol=0, atol=1e-9 if hasattr(model, "init_") else 0)


def smooth_problem(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 5))
    return X, 2 * X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(0, 0.3, n_rows)


@every_family
def test_the_few_values_among_many_zeros_keep_their_detail(make):
    x, probe = np.r_[np.zeros(19_600), np.linspace(1, 100, 400)], np.linspace(2, 99, 150)
    errors = make("Regressor").fit(as_table(x), x).predict(as_table(probe)) - probe
    assert np.sqrt(np.mean(errors**2)) < 0.5


@best_cuts
def test_a_heavy_tail_gets_several_bins(make):
    x = (10_000 / np.arange(1.0, 10_001)) ** 0.8
    assert make("Regressor", exact=True).fit(as_table(x), x).score(as_table(x), x) > 0.97


@pytest.mark.parametrize("family", ["DecisionTree", "GradientBoosting"])
def test_values_that_occur_twice_in_half_a_million_rows_are_kept(make):
    x = np.zeros(500_000)
    x[np.random.default_rng(0).permutation(len(x))[:24]] = np.arange(24) // 2 + 1
    model = make("Regressor", exact=True).fit(as_table(x), 10 * x)
    assert_reproduced(model, model.predict(as_table(range(13))), range(0, 130, 10))


@every_family
def test_integers_too_large_for_float32_stay_apart(make):
    days = as_table(np.arange(20240301, 20240313).repeat(30))
    assert_array_equal(make("Classifier").fit(days, days[:, 0] % 2).predict(days), days[:, 0] % 2)


@pytest.mark.parametrize("family", [*FAMILIES[:3], "AdaBoost"])
def test_a_cut_lies_halfway_between_two_clusters(make):
    x = np.tile(np.r_[0:10, 90:100], 10)
    model = make("Classifier").fit(as_table(x), x > 50)
    assert model.predict(as_table([10, 49, 50, 89])).tolist() == [False, False, True, True]


@every_family
@pytest.mark.parametrize(
    ("offset", "scale"), [(1.7e9, 1), (0, 1e-9), (-1e-200, 1e-205), (0, 1e200)]
)
def test_the_targets_offset_and_scale_do_not_matter(make, offset, scale):
    model = make("Regressor").fit(as_table(STEPS), offset + scale * STEPS)
    predicted = model.predict(as_table(range(8)))
    assert_allclose((predicted - offset) / scale, range(8), atol=1e-5)


@every_family
def test_one_huge_target_leaves_the_others_their_precision(make):
    model = make("Regressor", exact=True).fit(as_table([*STEPS, 8]), [*STEPS / 3, 1e9])
    assert_allclose(model.predict(as_table(range(9))), [*np.arange(8) / 3, 1e9])


@every_family
def test_rows_a_billion_times_lighter_are_still_fitted(make):
    values = np.array([0.0, 1, 2, 3, 9, 5, 8, 6])
    model = make("Regressor", exact=True)
    model.fit(as_table(STEPS), values[STEPS.astype(int)], np.where(STEPS < 4, 1e6, 1e-3))
    assert_allclose(model.predict(as_table(range(8))), values)


@every_family
def test_junk_in_rows_of_weight_zero_changes_nothing(make):
    (X, y), probe = smooth_problem(900), smooth_problem(200, seed=1)[0]
    counts = np.arange(900) % 3 > 0
    junk = np.where(counts[:, None], X, 50 + 10 * X), np.where(counts, y, 1e12)
    clean = make("Regressor", max_depth=3).fit(X, y, counts).predict(probe)
    assert_array_equal(make("Regressor", max_depth=3).fit(*junk, counts).predict(probe), clean)


@every_family
@pytest.mark.parametrize(("common", "rare"), [(3.0, 7.0), (7.0, 3.0)])
def test_a_value_first_missing_in_predict_follows_the_heavier_child(make, common, rare):
    x = np.repeat([common, rare], [270, 30])
    model = make("Regressor").fit(as_table(x), x)
    assert_reproduced(model, model.predict([[np.nan]]), [common])


@with_meta_estimators
def test_being_missing_can_be_the_only_signal(make):
    y = np.arange(180) % 3 == 0
    X = np.c_[np.where(y, np.nan, 0), np.full(180, np.nan)]
    assert_array_equal(make("Classifier").fit(X, y).predict(X), y)


@every_family
def test_categories_in_another_order_or_new_ones_are_read_by_name(make):
    price = {"ash": 4.0, "birch": 1.0, "cedar": 9.0, "elm": 2.0}
    woods = pd.DataFrame({"wood": pd.Categorical(list(price) * 100)})
    model = make("Regressor").fit(woods, list(price.values()) * 100)
    later = pd.Categorical(["elm", "ash", "cedar", "alder", None], ["elm", "cedar", "alder", "ash"])
    *known, new, missing = model.predict(pd.DataFrame({"wood": later}))
    assert_reproduced(model, known, [2, 4, 9])
    assert 1 <= new == missing <= 9


@every_family
def test_strides_order_and_read_only_memory_do_not_matter(make):
    arrays = [a.astype(np.float32) for a in (*smooth_problem(150), np.linspace(1, 2, 150))]
    expected = make("Regressor", max_depth=5).fit(*arrays).predict(arrays[0])
    for rearrange in (
        np.asfortranarray,
        lambda a: np.stack([a, a], axis=-1)[..., 0],
        lambda a: np.flip(np.flip(a).copy()),
        lambda a: np.frombuffer(b"x" + a.tobytes(), a.dtype, offset=1).reshape(a.shape),
    ):
        given = [rearrange(array.copy()) for array in arrays]
        assert_array_equal(make("Regressor", max_depth=5).fit(*given).predict(given[0]), expected)
        for after, before in zip(given, arrays, strict=True):
            assert_array_equal(after, before)


@with_meta_estimators
@pytest.mark.parametrize(
    "labels",
    [
        np.array(["spam", "ham", "eggs"]),
        np.array(["spam", "ham"], object),
        np.array([True, False]),
        np.array([2**40 + 1, -7, 2**40]),
        np.array([3.0, -1.0]),
        np.array([datetime.date(2024, 1, 2), datetime.date(2023, 5, 6)]),
    ],
    ids=lambda labels: labels.dtype.name,
)
def test_labels_come_back_in_their_own_type(make, labels):
    codes = np.arange(60) % len(labels)
    model = make("Classifier").fit(as_table(codes), labels[codes])
    predicted = model.predict(as_table(codes))
    assert_array_equal(model.classes_, np.sort(labels))
    assert (predicted.dtype, predicted.tolist()) == (labels.dtype, labels[codes].tolist())


@pytest.mark.parametrize("family", ["RandomForest", "Bagging"])
def test_a_class_that_some_trees_never_drew_keeps_its_column(make):
    y = np.repeat([0, 1, 2], [1, 40, 40])
    model = make("Classifier", n_estimators=100).fit(as_table(y), y)
    probabilities = model.predict_proba(as_table([0, 1, 2]))
    assert_array_equal(probabilities[1:], np.eye(3)[1:])
    assert probabilities[0, 0] == np.mean([0 in drawn for drawn in model.estimators_samples_])


@every_family
def test_constant_columns_do_not_end_a_branch(make):
    X = np.full((160, 60), 3.0)
    X[:, 37] = np.arange(160) % 16
    model = make("Regressor", exact=True, max_features=1).fit(X, X[:, 37])
    assert_reproduced(model, model.predict(X), X[:, 37])


@pytest.mark.parametrize("family", ["DecisionTree", "RandomForest", "ExtraTrees"])
def test_more_classes_than_a_byte_can_number(make):
    y = np.arange(900) % 300
    X = np.column_stack(np.divmod(y, 20))
    assert_array_equal(make("Classifier", exact=True).fit(X, y).predict_proba(X), np.eye(300)[y])


@pytest.mark.parametrize("family", ["GradientBoosting"])
def test_a_round_of_more_trees_than_a_byte_can_number(make):
    y = np.arange(900) % 300
    X = np.column_stack(np.divmod(y, 20))
    assert_array_equal(make("Classifier", exact=True, n_estimators=1).fit(X, y).predict(X), y)


@best_cuts
def test_depth_has_no_hidden_limit(make):
    x = np.arange(200)
    model = pickle.loads(pickle.dumps(make("Regressor", exact=True).fit(as_table(x), x % 2)))
    assert_reproduced(model, model.predict(as_table(x)), x % 2)


@pytest.mark.parametrize("family", ["RandomForest", "Bagging"])
def test_rows_that_every_tree_drew_do_not_spoil_the_out_of_bag_score(make):
    with pytest.warns(UserWarning, match="OOB"):
        model = make("Regressor", n_estimators=3, oob_score=True).fit(as_table(STEPS), 100 + STEPS)
    assert model.oob_score_ == 1


@pytest.mark.parametrize("family", ["RandomForest", "ExtraTrees", "Bagging", "Voting", "Stacking"])
def test_the_number_of_threads_changes_no_bit(make):
    X, y = smooth_problem(300)
    assert_array_equal(*(make("Regressor", n_jobs=n).fit(X, y).predict(X) for n in (1, 3)))
