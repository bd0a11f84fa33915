"""Sharing the card's memory with other libraries, and with their allocators."""

import gc
from contextlib import contextmanager

import numpy as np
import pytest
from sklearn.base import clone

from gpuensemble import GradientBoostingRegressor, RandomForestRegressor
from gpuensemble.backends.choice import training_backend
from gpuensemble.model_selection import cross_val_score
from support.equality import assert_same_model
from support.gpu_memory import memory_limit
from support.problems import awkward_table

pytestmark = pytest.mark.gpu

X, SIGNAL = awkward_table(3000)
FOREST = RandomForestRegressor(8, max_depth=4, random_state=0)
IDLE_BYTES = "gpuensemble.backends.cuda.memory._IDLE_BYTES"


@contextmanager
def allocating_with(cupy, allocator):
    before = cupy.cuda.get_allocator()
    cupy.cuda.set_allocator(allocator)
    try:
        yield
    finally:
        cupy.cuda.set_allocator(before)


@pytest.fixture
def pool(cupy):
    """A new one, in which no earlier test has left anything."""
    with allocating_with(cupy, (own := cupy.cuda.MemoryPool()).malloc):
        yield own


CALLS = {
    "forest": lambda: clone(FOREST).fit(X, SIGNAL),
    "boosting": lambda: GradientBoostingRegressor(n_estimators=3).fit(X, SIGNAL),
    "folds": lambda: cross_val_score(FOREST, X, SIGNAL, cv=2),
}


@pytest.mark.parametrize("call", CALLS)
def test_a_large_workspace_goes_back_to_the_driver(pool, monkeypatch, call):
    monkeypatch.setattr(IDLE_BYTES, 2**16)
    gc.disable()  # the workspace must not wait for the collector
    try:
        CALLS[call]()
        assert pool.total_bytes() == 0
    finally:
        gc.enable()


def test_so_does_one_that_only_a_reference_cycle_holds(pool, monkeypatch):
    from gpuensemble.backends.cuda.forest import ForestGrower

    monkeypatch.setattr(IDLE_BYTES, 2**16)
    run = ForestGrower.run
    monkeypatch.setattr(ForestGrower, "run", lambda own: setattr(own, "cycle", own) or run(own))
    clone(FOREST).fit(X, SIGNAL)
    assert pool.total_bytes() == 0


def test_so_does_that_of_predictions_and_stages(pool, monkeypatch):
    monkeypatch.setattr(IDLE_BYTES, 2**16)
    model = GradientBoostingRegressor(n_estimators=3, device="cpu").fit(X, SIGNAL)
    model.set_params(device="cuda").predict(X[:1])
    with_the_model = pool.total_bytes()
    for call in (model.predict, lambda X: list(model.staged_predict(X))):
        call(X)
        assert pool.total_bytes() <= with_the_model


def test_a_small_workspace_stays_for_the_next_call(pool):
    clone(FOREST).fit(X, SIGNAL)
    assert pool.free_bytes() > X.nbytes


def test_a_pool_that_a_call_did_not_grow_is_left_alone(cupy, pool, monkeypatch):
    monkeypatch.setattr(IDLE_BYTES, 2**16)
    forest = clone(FOREST).fit(X, SIGNAL)
    cupy.empty(2**24, np.uint8)
    forest.predict(X[:1])
    assert pool.total_bytes() >= 2**24


def free_bytes():
    return training_backend("cuda", None).free_bytes()


def test_free_memory_is_that_of_the_pool_in_use(cupy, pool):
    pool.set_limit(size=2**20)
    assert free_bytes() == 2**20
    with allocating_with(cupy, None), memory_limit(cupy, 2**20):
        assert free_bytes() > 2**24


@pytest.mark.parametrize("refusal", [MemoryError, RuntimeError], ids=["RMM", "PyTorch"])
def test_an_allocator_that_holds_the_whole_card(cupy, pool, monkeypatch, refusal):
    idle, table = 2**26, np.tile(X, (1, 60)).astype(np.float32)

    def allocate(size):
        if pool.used_bytes() + size > idle:
            raise refusal("out of memory")
        return pool.malloc(size)

    cupy.get_default_memory_pool().free_all_blocks()
    monkeypatch.setattr(cupy.cuda.runtime, "memGetInfo", lambda: (0, 2**34))
    forest = clone(FOREST).set_params(max_features=2)
    with allocating_with(cupy, allocate):
        assert idle // 2 <= free_bytes() <= idle
        forest.fit(table, SIGNAL)
    assert_same_model(forest, clone(forest).set_params(device="cpu").fit(table, SIGNAL))


def test_a_table_that_cannot_fit_gives_the_sizes(pool):
    pool.set_limit(size=2**20)
    with pytest.raises(MemoryError, match=r"4,000,000 bytes are needed, and [\d,]+ bytes are free"):
        clone(FOREST).fit(np.zeros((2000, 2000), np.int8), SIGNAL[:2000])


def test_a_fit_under_rmm(cupy):
    rmm = pytest.importorskip("rmm", reason="needs RMM, and so a real GPU")
    from rmm.allocators.cupy import rmm_cupy_allocator

    before, size = rmm.mr.get_current_device_resource(), 2**28
    rmm.mr.set_current_device_resource(rmm.mr.PoolMemoryResource(before, initial_pool_size=size))
    try:
        with allocating_with(cupy, rmm_cupy_allocator):
            forest = clone(FOREST).fit(X, SIGNAL)
    finally:
        rmm.mr.set_current_device_resource(before)
    assert_same_model(forest, clone(forest).set_params(device="cpu").fit(X, SIGNAL))
