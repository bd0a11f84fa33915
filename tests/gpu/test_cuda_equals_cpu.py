"""The same seed gives the same bits on CUDA and on the CPU, whichever tier grows a node."""

import numpy as np
import pytest
from sklearn.base import clone

from gpuensemble import DecisionTreeClassifier, DecisionTreeRegressor, RandomForestClassifier
from support.equality import assert_same_bits, assert_same_model, raw_output
from support.problems import SETTINGS, awkward_table, make_problem, setting_name

pytestmark = [pytest.mark.gpu, pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")]

_SMALL_CHUNKS = {"chunk_rows": 96, "large_histogram_bytes_per_row": 2**30}
TIERS = {
    "all tiers": {"large_rows": 100, **_SMALL_CHUNKS},
    "large": {
        "wide_loads": False,
        "small_rows": 0,
        "large_rows": 4,
        "histogram_bytes": 1,
        **_SMALL_CHUNKS,
    },
    "medium": {"small_rows": 0, "split_threads": 64, "row_major_features": 0},
}


def assert_devices_agree(estimator, *data):
    on_cpu = clone(estimator).set_params(device="cpu").fit(*data)
    on_gpu = clone(estimator).set_params(device="cuda").fit(*data)
    assert_same_model(on_gpu, on_cpu)
    assert_same_bits(raw_output(on_gpu, data[0]), raw_output(on_cpu, data[0]))
    assert_same_bits(on_gpu.apply(data[0]), on_cpu.apply(data[0]))


@pytest.mark.parametrize("tiers", TIERS)
@pytest.mark.parametrize("setting", SETTINGS, ids=setting_name)
def test_every_setting_in_every_tier(setting, tiers, tune):
    tune(**TIERS[tiers])
    estimator, data = make_problem(setting, n_rows=400, n_trees=3)
    assert_devices_agree(estimator, *data)


@pytest.mark.parametrize("setting", [SETTINGS[0], SETTINGS[5], SETTINGS[8]], ids=setting_name)
def test_batch_size_changes_nothing(setting, tune):
    estimator, data = make_problem(setting, n_rows=300, n_trees=5)
    whole = clone(estimator).fit(*data)
    tune(batch_bytes=1)
    assert_same_model(estimator.fit(*data), whole)


def test_default_sizes_on_a_table_long_enough_to_be_sampled():
    X, signal = awkward_table(120_000)
    forest = RandomForestClassifier(2, max_depth=6, random_state=0, categorical_features=[4])
    assert_devices_agree(forest, X.astype(np.float32), signal > 1)


def test_histograms_too_large_for_shared_memory(tune):
    tune(**TIERS["all tiers"])
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(600, 2)), np.arange(600) % 300
    assert_devices_agree(DecisionTreeClassifier(max_depth=5, random_state=0), X, y)


def test_constant_columns_make_large_nodes_draw_again(tune):
    tune(**TIERS["large"])
    X = np.full((300, 40), 3.0)
    X[:, 37] = np.arange(300) % 16
    assert_devices_agree(DecisionTreeRegressor(max_features=1, random_state=0), X, X[:, 37])


@pytest.mark.parametrize("n_features", [1, 8, 9, 45, 128, 129])
@pytest.mark.parametrize("n_classes", [2, 11])
def test_wide_loads_and_tiles_of_every_width(tune, n_features, n_classes):
    tune(**TIERS["all tiers"])
    X = np.random.default_rng(0).integers(0, 22, (333, n_features))
    forest = RandomForestClassifier(2 if n_features > 1 else 70, max_depth=3, max_features=0.9)
    assert_devices_agree(forest.set_params(random_state=0), X, X[:, -1] % n_classes)


def test_tree_two_hundred_levels_deep():
    x = np.arange(200.0)
    assert_devices_agree(DecisionTreeRegressor(random_state=0), x[:, None], x % 2)


@pytest.mark.parametrize("n_rows", [1, 2, 31, 32, 33])
def test_tables_around_the_size_of_a_warp(n_rows):
    X, signal = awkward_table(n_rows)
    assert_devices_agree(DecisionTreeRegressor(random_state=0), X, signal)


def test_extreme_values_get_the_same_bins():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(700, 5)) * [1e308 / 8, 1e-310, 1, 1, 1]
    X[::2, 2], X[:5, 3], X[:, 4] = -0.0, -9999, np.nan
    assert_devices_agree(DecisionTreeRegressor(random_state=0, max_depth=3), X, rng.random(700))
