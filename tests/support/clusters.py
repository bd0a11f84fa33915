"""Dask clusters of real processes on loopback, and tables in uneven partitions."""

import os
import sys
import time
import zipfile
from contextlib import contextmanager
from itertools import pairwise
from tempfile import TemporaryDirectory

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
from distributed import Client, LocalCluster
from sklearn.base import clone

import gpuensemble


@contextmanager
def cluster_of(n_workers, devices=("cpu",), **options):
    """Its workers take the devices in turn."""
    options = {"threads_per_worker": 1, "memory_limit": 0} | options
    with (
        LocalCluster(
            n_workers,
            host="127.0.0.1",
            dashboard_address=None,
            silence_logs=50,
            env={"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
            **options,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        for number, address in enumerate(client.nthreads()):
            client.run(_use, devices[number % len(devices)], workers=[address])
        yield client


def _use(device):
    os.environ["GPUENSEMBLE_DEVICE"] = device


def in_partitions(table, shares=(0, 0.02, 0.4, 0.4, 0.45)):
    """Cut at these shares of the rows; by default the first and a middle partition are empty."""
    bounds = [0, *(int(share * len(table)) for share in shares), len(table)]
    if isinstance(table, np.ndarray):
        return da.from_array(table, chunks=(tuple(np.diff(bounds).tolist()), *table.shape[1:]))
    pieces = [dask.delayed(table.iloc[first:end]) for first, end in pairwise(bounds)]
    return dd.from_delayed(pieces, meta=table.iloc[:0], verify_meta=False)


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


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
