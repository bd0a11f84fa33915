"""A fit that is given no client."""

import psutil
import pytest
from sklearn.base import clone

import gpuensemble
from support.clusters import assert_same_file, at_first_progress, cluster_of, in_partitions
from support.problems import awkward_table

Client = pytest.importorskip("distributed").Client

X, Y = awkward_table(500)
MODEL = gpuensemble.GradientBoostingRegressor(n_estimators=5, random_state=0, verbose=1)


def worker_processes():
    children = psutil.Process().children(recursive=True)
    return {own.pid for own in children if "spawn_main" in " ".join(own.cmdline())}


def new_processes_during_a_fit(monkeypatch):
    alone, before, during = clone(MODEL).fit(X, Y), worker_processes(), set()
    at_first_progress(monkeypatch, lambda: during.update(worker_processes()))
    assert_same_file(gpuensemble.distributed.fit(clone(MODEL), in_partitions(X), Y), alone)
    return during - before


def test_a_local_cluster_is_started_and_closed(monkeypatch):
    started = new_processes_during_a_fit(monkeypatch)
    assert started
    assert not started & worker_processes()


def test_the_current_client_is_used_and_left_open(monkeypatch):
    with cluster_of(1) as other, Client(other.scheduler.address) as current:
        assert not new_processes_during_a_fit(monkeypatch)
        assert current.status == "running"
