"""Workers that die, slow networks, and users who press Ctrl-C."""

import asyncio
import os

import numpy as np
import pytest
from sklearn.base import clone

import gpuensemble
from gpuensemble import distributed
from gpuensemble.distributed import cluster, sharded
from support.clusters import (
    assert_same_file,
    at_first_progress,
    in_partitions,
    is_idle,
    wait_until,
    workers_of,
)
from support.problems import awkward_table, classes_of

X, SIGNAL = awkward_table(4000)
LABELS = classes_of(SIGNAL, 3)
SHARED = {"categorical_features": [4, 5], "random_state": 0, "verbose": 1}
MODELS = {
    "forest": gpuensemble.RandomForestClassifier(600, oob_score=True, **SHARED),
    "boosting": gpuensemble.GradientBoostingClassifier(n_estimators=150, subsample=0.7, **SHARED),
    "adaboost": gpuensemble.AdaBoostClassifier(n_estimators=200, **SHARED),
}


@pytest.fixture(scope="module")
def _workers():
    with workers_of() as workers:
        yield workers


@pytest.fixture
def workers(_workers):
    _workers.top_up(2)
    return _workers


def fitted_by(workers, model, **options):
    lazy = in_partitions(X), in_partitions(LABELS)
    return distributed.fit(clone(model), *lazy, client=workers.client, **options)


def killer(workers, rank):
    """The first of the workers also adds up the shards' sums."""
    pids = workers.client.run(os.getpid)
    return lambda: workers.kill([pids[sorted(pids)[rank]]])


@pytest.mark.parametrize(("name", "rank"), [("forest", 0), ("boosting", 0), ("adaboost", 1)])
def test_a_lost_worker_does_not_change_the_model(workers, monkeypatch, name, rank):
    model = MODELS[name]
    alone = clone(model).fit(X, LABELS)
    steps = at_first_progress(monkeypatch, killer(workers, rank))
    assert_same_file(fitted_by(workers, model), alone)
    assert len(workers.client.nthreads()) == 1
    assert steps[0] < sum(steps) == model.n_estimators  # so none is done and reported twice
    wait_until(lambda: is_idle(workers.client))


def test_several_quantiles_resume_after_a_lost_worker(workers, monkeypatch):
    options = {"loss": "quantile", "alpha": [0.3, 0.6], "monotonic_cst": np.arange(X.shape[1]) == 0}
    model = gpuensemble.GradientBoostingRegressor(n_estimators=25, random_state=0, **options)
    y = X[:, 0] + X[:, 1] ** 2
    alone = clone(model).fit(X, y)
    at_first_progress(monkeypatch, killer(workers, 1))
    assert_same_file(distributed.fit(model, in_partitions(X), y, client=workers.client), alone)
    assert len(workers.client.nthreads()) == 1


def test_boosting_resumes_with_its_early_stopping(workers, monkeypatch):
    model = clone(MODELS["boosting"]).set_params(n_estimators=900, n_iter_no_change=60)
    held_out = {"X_val": X[::9], "y_val": np.where(X[::9, 0] > 1, 0, LABELS[::9])}
    alone, tries, try_ = clone(model).fit(X, LABELS, **held_out), [], sharded.ShardedFit._try
    monkeypatch.setattr(
        sharded.ShardedFit, "_try", lambda own, *a: tries.append(len(own.finished)) or try_(own, *a)
    )
    at_first_progress(monkeypatch, killer(workers, 1))
    assert_same_file(fitted_by(workers, model, **held_out), alone)
    assert tries[0] == 0 < tries[1] < len(alone.validation_score_) < 900
    assert len(alone) == alone.validation_score_.argmax() + 1 < len(alone.validation_score_)


@pytest.mark.parametrize("name", ["forest", "boosting"])
def test_ctrl_c_frees_the_workers_and_leaves_the_estimator(workers, monkeypatch, name):
    def interrupt():
        raise KeyboardInterrupt

    size = {"forest": 3000, "boosting": 10**6}[name]
    model = clone(MODELS[name]).set_params(n_estimators=size)
    at_first_progress(monkeypatch, interrupt)
    with pytest.raises(KeyboardInterrupt) as kept_by_a_notebook:
        distributed.fit(model, in_partitions(X), LABELS, client=workers.client)
    wait_until(lambda: is_idle(workers.client))
    assert kept_by_a_notebook.tb is not None
    assert not model.__sklearn_is_fitted__()


@pytest.mark.parametrize("name", ["forest", "boosting"])
def test_with_no_workers_left_the_fit_ends(workers, monkeypatch, name):
    monkeypatch.setattr(cluster, "PATIENCE_SECONDS", 1)
    at_first_progress(monkeypatch, workers.kill)
    with pytest.raises(RuntimeError, match="has had no workers for 1 seconds"):
        fitted_by(workers, MODELS[name])


def delay_transfers(monkeypatch, client, before):
    """Returns a list with an item for each transfer that has started."""
    gather, started = client._gather, []

    async def delayed(*arguments, **options):
        started.append(arguments)
        await before()
        return await gather(*arguments, **options)

    monkeypatch.setattr(client, "_gather", delayed)
    return started


def test_a_slow_transfer_is_not_started_again(workers, monkeypatch):
    started = delay_transfers(monkeypatch, workers.client, lambda: asyncio.sleep(2.5))
    with cluster.connected(workers.client) as own:
        assert own.results([own.submit(abs, -2)]) == [2]
    assert len(started) == 1


def test_losing_every_worker_in_a_transfer_is_no_hang(workers, monkeypatch):
    monkeypatch.setattr(cluster, "PATIENCE_SECONDS", 1)
    delay_transfers(monkeypatch, workers.client, lambda: asyncio.to_thread(workers.kill))
    with pytest.raises(RuntimeError, match="no workers"), cluster.connected(workers.client) as own:
        own.results([own.submit(abs, -2)])
