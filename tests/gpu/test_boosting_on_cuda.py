"""Boosting on CUDA equals the CPU's, and keeps the host out of its rounds."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import Ridge

import gpuensemble
from gpuensemble import AdaBoostRegressor, GradientBoostingClassifier, GradientBoostingRegressor
from support.boosting_problems import SETTINGS, make_problem
from support.equality import assert_same_bits, assert_same_model, raw_output
from support.problems import awkward_table, classes_of

pytestmark = pytest.mark.gpu


def assert_equals_cpu(estimator, data, **options):
    on_cpu = clone(estimator).set_params(device="cpu").fit(*data, **options)
    assert_same_model(estimator.fit(*data, **options), on_cpu)
    assert_same_bits(raw_output(estimator, data[0]), raw_output(on_cpu, data[0]))
    return on_cpu


@pytest.mark.parametrize("name", SETTINGS)
def test_fifty_rounds_equal_the_cpus(name):
    model = assert_equals_cpu(*make_problem(name, n_rows=300, n_rounds=50))
    assert len(getattr(model, "train_score_", model)) > 3  # rounds trained, kept or not


@pytest.mark.parametrize("name", ["squared with limits", "binary", "resampled classes"])
def test_many_chunks_and_narrow_tiles_change_nothing(tune, name):
    tune(round_chunk_rows=300, round_histogram_bytes=1, threads=64)
    assert_equals_cpu(*make_problem(name, n_rows=2500, n_rounds=3))


@pytest.mark.parametrize("pool_bytes", [1, 150_000, 2**32])
@pytest.mark.parametrize("name", ["squared best first", "five classes"])
def test_unbounded_depth_needs_room_for_only_one_histogram(tune, name, pool_bytes):
    tune(pool_bytes=pool_bytes, unwatched_depth=2)
    assert_equals_cpu(*make_problem(name, n_rows=60, n_rounds=2, max_depth=None))


@pytest.mark.parametrize("n_features", [1, 3, 8, 11])
def test_a_block_sums_runs_of_chunks_across_nodes_and_tiles(tune, n_features):
    tune(round_chunk_rows=70, round_blocks=1)
    X = np.random.default_rng(n_features).normal(size=(1500, n_features))
    model = GradientBoostingRegressor(n_estimators=2, min_samples_leaf=2, random_state=0)
    assert_equals_cpu(model, (X, X[:, 0] ** 2 + X[:, -1]))


def test_one_odd_row_in_any_chunk_makes_a_node_impure(tune):
    tune(round_chunk_rows=100)
    X = np.arange(1000.0)[:, None]
    for odd in (0, 450, 999):
        y = (X[:, 0] >= 200) + 0.001 * (X[:, 0] == odd)
        model = GradientBoostingRegressor(n_estimators=1, max_depth=6, learning_rate=1)
        assert_equals_cpu(model, (X, y))
        np.testing.assert_allclose(model.predict(X).sum(), y.sum())
        assert 2 < model.estimators_[0, 0].get_n_leaves() < 6


def test_wide_tables_and_large_pure_nodes():
    X = np.random.default_rng(0).integers(0, 5, (3000, 45))
    assert_equals_cpu(GradientBoostingClassifier(n_estimators=3, random_state=0), (X, X[:, 44] > 2))


def test_validation_rows_scoring_and_warm_start():
    model, (X, y, _) = make_problem("binary", 400, 4, warm_start=True, scoring="roc_auc")
    validation = {"X_val": X[300:], "y_val": y[300:]}
    on_cpu = assert_equals_cpu(model, (X[:300], y[:300]), **validation)
    for either in (model, on_cpu):
        either.set_params(n_estimators=7).fit(X[:300], y[:300], **validation)
    assert_same_model(model, on_cpu)


@pytest.mark.parametrize("name", ["tweedie in groups", "five classes", "two outputs", "custom"])
def test_offsets(cupy, name):
    model, (X, y, weights) = make_problem(name, 200, 4)
    width = {"five classes": 5, "two outputs": 2}.get(name, 1)
    offset = np.random.default_rng(0).normal(size=(200, width))
    on_cpu = clone(model).set_params(device="cpu").fit(X, y, weights, offset=offset)
    assert_same_model(model.fit(X, y, weights, offset=cupy.asarray(offset)), on_cpu)
    method = "predict_proba" if name == "five classes" else "predict"
    expected = getattr(on_cpu, method)(X, offset=offset)
    assert_same_bits(getattr(model, method)(cupy.asarray(X), offset=offset).get(), expected)
    assert_same_bits(getattr(model, method)(X, offset=cupy.asarray(offset)), expected)


def test_several_labels_with_the_hist_defaults():
    X, signal = awkward_table(300)
    model = gpuensemble.HistGradientBoostingClassifier(
        max_iter=4, early_stopping=True, random_state=0
    )
    assert_equals_cpu(model, (X, np.c_[signal > 1, np.sin(signal) > 0]))


def test_a_loss_function_gets_arrays_on_the_gpu(cupy):
    kinds = set()

    def loss(y, raw):
        kinds.update({type(y), type(raw)})
        return (raw - y).astype(np.float32), cupy.ones(len(y), np.int32)

    GradientBoostingRegressor(loss=loss, n_estimators=2).fit(*awkward_table(50))
    assert kinds == {cupy.ndarray}


def test_limits_on_more_columns_than_a_warp_has_threads():
    X = np.random.default_rng(0).integers(0, 2, (200, 70))
    limits = {
        "interaction_cst": [range(n, n + 30) for n in range(40)],
        "max_features_per_tree": 0.8,
    }
    model = GradientBoostingRegressor(n_estimators=3, max_depth=6, max_features=3, **limits)
    assert_equals_cpu(model.set_params(random_state=0), (X, X @ np.arange(70.0)))


def test_divergence_is_an_error():
    model, data = make_problem("squared", 50, 30, learning_rate=1e30)
    with pytest.raises(ValueError, match="diverged"):
        model.fit(*data)


@pytest.mark.parametrize(
    "name", ["poisson", "five classes", "resampled classes", "linear", "three quantiles"]
)
def test_cupy_in_gives_cupy_out(cupy, name):
    model, (X, y, weights) = make_problem(name, 200, 4)
    on_cpu = clone(model).set_params(device="cpu").fit(X, y, weights)
    on_gpu = cupy.asarray(X), cupy.asarray(y), None if weights is None else cupy.asarray(weights)
    model.fit(*on_gpu)
    for method in ("predict", "predict_proba", "decision_function"):
        if hasattr(model, method):
            assert_same_bits(getattr(model, method)(on_gpu[0]).get(), getattr(on_cpu, method)(X))
            stages = getattr(model, f"staged_{method}")(on_gpu[0])
            expected = list(getattr(on_cpu, f"staged_{method}")(X))
            assert_same_bits([stage.get() for stage in stages], expected)
    if hasattr(model, "estimator_errors_"):
        errors = gpuensemble.weighted_errors(model, *on_gpu)
        assert_same_bits(errors.get(), gpuensemble.weighted_errors(on_cpu, X, y, weights))


def test_another_estimator_as_learner():
    X = np.random.default_rng(0).normal(size=(100, 3))
    on_gpu, on_cpu = (
        AdaBoostRegressor(Ridge(), n_estimators=4, random_state=0, device=device).fit(
            X, X[:, 0] ** 3
        )
        for device in ("cuda", "cpu")
    )
    assert_same_bits(on_gpu.predict(X), on_cpu.predict(X))


def test_errors_of_all_trees_of_a_forest_take_as_many_launches_as_of_few(counters):
    X, signal = awkward_table(300)
    launches = []
    for n_trees in (2, 40):
        forest = gpuensemble.RandomForestClassifier(n_trees, device="cpu").fit(X, signal > 1)
        expected = gpuensemble.weighted_errors(forest, X, signal > 0)
        counters.reset()
        errors = gpuensemble.weighted_errors(forest.set_params(device="cuda"), X, signal > 0)
        launches.append(counters.snapshot()["host"]["kernel_launches"])
        assert_same_bits(errors, expected)
    assert launches[0] == launches[1]


def counted(counters, estimator, *data):
    counters.reset()
    estimator.fit(*data)
    assert len(estimator) == estimator.n_estimators
    return counters.snapshot()["host"]


@pytest.mark.parametrize("name", ["stumps", "linear", "squared", "binary", "five classes", "huber"])
def test_ninety_more_rounds_wait_at_most_fifteen_more_times(counters, name):
    estimator, data = make_problem(name, 200, 10, learning_rate=0.05, max_bins=16)
    few = counted(counters, estimator, *data)
    many = counted(counters, estimator.set_params(n_estimators=100), *data)
    assert many["host_syncs"] <= few["host_syncs"] + 15


def test_a_round_of_ten_classes_takes_the_launches_of_a_binary_one(counters):
    X, signal = awkward_table(200)

    def launches(n_classes, n_rounds):
        model = GradientBoostingClassifier(n_estimators=n_rounds)
        operations = counted(counters, model, X, classes_of(signal, n_classes))["cupy_ops"]
        return operations + sum(own["launches"] for own in counters.snapshot()["kernels"].values())

    assert 0 < launches(10, 5) - launches(10, 2) <= launches(2, 5) - launches(2, 2)


@pytest.mark.parametrize(
    "name", ["stumps", "square", "binary", "five classes", "gamma with l1", "tweedie in groups"]
)
def test_rounds_after_the_first_are_replays_of_one_graph(counters, name):
    estimator, data = make_problem(name, 200, 3, learning_rate=0.05, max_bins=16)
    few = counted(counters, estimator, *data)
    many = counted(counters, estimator.set_params(n_estimators=20), *data)
    assert (few["graph_launches"], many["graph_launches"]) == (2, 19)
    for count in ("kernel_launches", "cupy_ops"):
        assert few[count] == many[count]


def test_replays_keep_to_the_callers_stream(cupy):
    with cupy.cuda.Stream(non_blocking=True):
        assert_equals_cpu(*make_problem("binary", 200, 40))


def test_a_capture_that_is_broken_gives_way_to_plain_launches(cupy, monkeypatch):
    from gpuensemble.backends.cuda.device import Device

    graph_of, failures = Device._graph_of, []

    def disturbed(device, launch_all):
        def wait_and_launch():
            with pytest.raises(cupy.cuda.runtime.CUDARuntimeError) as failure:
                cupy.cuda.Device().synchronize()
            failures.append(failure)
            launch_all()

        return graph_of(device, wait_and_launch)

    monkeypatch.setattr(Device, "_graph_of", disturbed)
    assert_equals_cpu(*make_problem("binary", 200, 5))
    assert failures
