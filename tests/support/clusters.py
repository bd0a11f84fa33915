"""Dask clusters of real processes on loopback, and tables in uneven partitions."""

import os
import subprocess
import sys
import time
import zipfile
from contextlib import contextmanager
from itertools import pairwise
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from sklearn.base import clone
from tqdm import tqdm

import gpuensemble

# A test module that imports this one is skipped with it.
dask, distributed = pytest.importorskip("dask"), pytest.importorskip("distributed")
pytest.importorskip("pyarrow")  # Dask's data frames need it
da, dd = pytest.importorskip("dask.array"), pytest.importorskip("dask.dataframe")


class Workers:
    """Processes that nothing restarts."""

    def __init__(self, client, *flags):
        self.client, self._flags, self._processes = client, flags, []

    def top_up(self, n_workers, devices=("cpu",)):
        """New workers take the devices in turn."""
        self._processes = [own for own in self._processes if own.poll() is None]
        command = [
            sys.executable,
            "-m",
            "distributed.cli.dask_worker",
            self.client.scheduler.address,
        ]
        command += ["--no-nanny", "--no-dashboard", "--host", "127.0.0.1", *self._flags]
        for number in range(len(self._processes), n_workers):
            environment = os.environ | {
                "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
                "GPUENSEMBLE_DEVICE": devices[number % len(devices)],
                "DASK_LOGGING__DISTRIBUTED": "error",
            }
            self._processes.append(subprocess.Popen(command, env=environment))
        wait_until(lambda: len(self.client.nthreads()) == n_workers)

    def kill(self, pids=None):
        for process in self._processes:
            if pids is None or process.pid in pids:
                process.kill()
                process.wait()


@contextmanager
def workers_of(n_threads=1, memory_limit=0):
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        distributed.LocalCluster(n_workers=0, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        workers = Workers(client, f"--nthreads={n_threads}", f"--memory-limit={memory_limit}")
        try:
            yield workers
        finally:
            workers.kill()


@contextmanager
def cluster_of(n_workers, devices=("cpu",), **options):
    with workers_of(**options) as workers:
        workers.top_up(n_workers, devices)
        yield workers.client


def at_first_progress(monkeypatch, action):
    """Returns a list of the steps that progress bars have taken."""
    steps = []

    def update(bar, amount=1):
        if amount:
            steps.append(amount)
            if len(steps) == 1:
                action()

    monkeypatch.setattr(tqdm, "update", update)
    return steps


def is_idle(client):
    """No worker runs or holds anything, and the scheduler has forgotten every task."""

    def held(dask_worker):
        return len(dask_worker.data) + len(dask_worker.state.actors) + len(dask_worker.state.tasks)

    def known(dask_scheduler):
        return len(dask_scheduler.tasks) + len(dask_scheduler.extensions["queues"].queues)

    return not any(client.run(held).values()) and not client.run_on_scheduler(known)


def in_partitions(table, shares=(0, 0.02, 0.4, 0.4, 0.45)):
    """Cut at these shares of the rows; by default the first and a middle partition are empty."""
    bounds = [0, *(int(share * len(table)) for share in shares), len(table)]
    if isinstance(table, np.ndarray):
        return da.from_array(table, chunks=(tuple(np.diff(bounds).tolist()), *table.shape[1:]))
    pieces = [dask.delayed(table.iloc[first:end]) for first, end in pairwise(bounds)]
    return dd.from_delayed(pieces, meta=table.iloc[:0])


def _stored(model):
    with TemporaryDirectory() as folder:
        gpuensemble.save(model, f"{folder}/model")
        with zipfile.ZipFile(f"{folder}/model") as archive:
            return {name: archive.read(name) for name in archive.namelist()}


def assert_same_file(actual, expected):
    """A model file holds every parameter, array and score."""
    assert _stored(actual) == _stored(expected)


def assert_fits_as_alone(client, model, X, y, weights=None, **options):
    alone = clone(model).fit(X, y, sample_weight=weights, **options)
    lazy_weights = None if weights is None else in_partitions(weights, (0.7,))
    lazy = in_partitions(X), in_partitions(y, (0.3, 0.9)), lazy_weights
    options = {name: in_partitions(own, (0.1,)) for name, own in options.items()}
    own = clone(model)
    assert gpuensemble.distributed.fit(own, *lazy, client=client, **options) is own
    assert_same_file(own, alone)


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
