"""Launches, transfers and memory."""

import pickle

import numpy as np
import pytest
from sklearn.base import clone

from gpuensemble import (
    AdaBoostClassifier,
    GradientBoostingClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
)
from support.equality import assert_same_bits, assert_same_model
from support.gpu_memory import memory_limit
from support.problems import awkward_table

pytestmark = [pytest.mark.gpu, pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")]

X, SIGNAL = awkward_table(2000)
Y = SIGNAL + np.random.default_rng(0).normal(0, 3, 2000) > 1


def counted(counters, function, *arguments):
    counters.reset()
    function(*arguments)
    return counters.snapshot()["host"]


@pytest.mark.parametrize("options", [{}, {"oob_score": True, "class_weight": "balanced_subsample"}])
def test_launches_and_syncs_do_not_grow_with_the_trees(counters, tune, options):
    tune(large_rows=500)
    few, many = (
        counted(
            counters, RandomForestClassifier(n, max_depth=6, random_state=0, **options).fit, X, Y
        )
        for n in (4, 64)
    )
    for name in ("kernel_launches", "cupy_ops", "host_syncs"):
        assert many[name] <= 1.25 * few[name], name


def test_growth_reads_one_small_record_a_level(counters, tune, monkeypatch):
    from gpuensemble.backends.cuda.forest import ForestGrower

    tune(large_rows=500)
    split_levels, host = ForestGrower._split_levels, {}

    def watched(self):
        counters.reset()
        result = split_levels(self)
        host.update(counters.snapshot()["host"])
        return result

    monkeypatch.setattr(ForestGrower, "_split_levels", watched)
    RandomForestClassifier(8, max_depth=7, random_state=0).fit(X, Y)
    assert host["host_syncs"] == host["d2h_copies"] == 8  # the last finds nothing left to split
    assert host["d2h_bytes"] <= 8 * 32
    assert host["h2d_copies"] == 0


def test_cupy_input_does_not_pass_through_the_host(counters, cupy):
    table, signal = awkward_table(60_000)
    table, labels = cupy.asarray(table), cupy.asarray(signal > 1)
    forest = RandomForestClassifier(2, max_depth=3, categorical_features=[4])
    for host in (
        counted(counters, forest.fit, table, labels),
        counted(counters, forest.predict, table),
    ):
        assert host["d2h_bytes"] + host["h2d_bytes"] < labels.nbytes


@pytest.mark.parametrize("estimate_is_low", [False, True])
def test_the_batch_shrinks_when_memory_is_short(cupy, monkeypatch, estimate_is_low):
    from gpuensemble.backends.cuda import backend

    forest = RandomForestClassifier(12, min_samples_leaf=2, oob_score=True, random_state=0)
    expected = clone(forest).set_params(device="cpu").fit(X, Y)
    grow = backend.CudaBackend.grow
    sizes = []

    def watched(self, table, batch):
        grown = grow(self, table, batch)
        sizes.append(len(grown))
        return grown

    monkeypatch.setattr(backend.CudaBackend, "grow", watched)
    if estimate_is_low:
        monkeypatch.setattr(backend, "bytes_per_tree", lambda *arguments: 1)
    with memory_limit(cupy, 1_500_000):
        assert_same_model(forest.fit(X, Y), expected)
    assert sum(sizes) == 12 > max(sizes)


def test_a_forest_larger_than_the_free_memory_still_predicts(cupy):
    forest = RandomForestClassifier(60, device="cpu", random_state=0).fit(X, Y)
    expected = forest.predict_proba(X[:20]), forest.apply(X[:20])
    with memory_limit(cupy, forest._model.forest.nodes.nbytes // 2):
        assert_same_bits(forest.set_params(device="cuda").predict_proba(X[:20]), expected[0])
        assert_same_bits(forest.apply(X[:20]), expected[1])


def test_one_tree_that_cannot_fit_gives_the_bytes_needed_and_free(cupy):
    forest = RandomForestClassifier(2).fit(X[:50], Y[:50])
    before, long = pickle.dumps(forest), np.arange(100_000)[:, None] % 7
    message = r"needs about [\d,]+ bytes of GPU memory, and [\d,]+ bytes are free"
    with memory_limit(cupy, 6_000_000), pytest.raises(MemoryError, match=message):
        forest.fit(long, long[:, 0] % 2)
    assert pickle.dumps(forest) == before


def test_no_kernel_spills_registers(counters, tune):
    tune(large_rows=500)
    counters.reset()
    RandomForestClassifier(2).fit(X, Y).predict(X)
    RandomForestRegressor(2).fit(X, SIGNAL)
    GradientBoostingClassifier(n_estimators=2).fit(X, Y)
    limits = {"min_samples_leaf": 2, "min_weight_fraction_leaf": 0.01, "max_leaf_nodes": 4}
    GradientBoostingClassifier(n_estimators=2, **limits).fit(X, Y)
    AdaBoostClassifier(n_estimators=2).fit(X, Y)
    kernels = counters.snapshot()["kernels"]
    assert {"split_nodes", "histogram_large", "finish_subtrees", "build_histograms"} <= set(kernels)
    assert {name: own["spill_bytes"] for name, own in kernels.items() if own["spill_bytes"]} == {}
    assert all(own["registers"] for own in kernels.values())


def test_a_walk_on_another_stream_ends_before_the_forest_can_be_freed(counters, cupy):
    forest, table = RandomForestRegressor(2).fit(X, SIGNAL), cupy.asarray(X)
    forest.predict(table)
    on_its_own = counted(counters, forest.predict, table)["host_syncs"]
    with cupy.cuda.Stream(non_blocking=True):
        assert counted(counters, forest.predict, table)["host_syncs"] == on_its_own + 1
