"""What must not grow with the rows."""

import os
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pandas as pd
import psutil
import pytest

import gpuensemble
from gpuensemble.distributed.cluster import connected
from gpuensemble.distributed.sharded import ShardedFit
from support.clusters import cluster_of, in_partitions

pytest.importorskip("webencodings")

MEMORY_LIMIT, FILE_ROWS, N_FEATURES = 1_200_000_000, 20_000, 100


def peak_bytes_of(*line):
    peak = 0
    with subprocess.Popen([sys.executable, "-m", "gpuensemble", *map(str, line)]) as command:
        while True:
            peak = max(peak, psutil.Process(command.pid).memory_info().rss)
            with suppress(subprocess.TimeoutExpired):
                assert command.wait(0.02) == 0
                return peak


def highest_memory(dask_worker):
    return max(dask_worker.monitor.quantities["memory"])


def test_boosting_reads_a_folder_four_times_a_workers_memory(tmp_path):
    X = np.random.default_rng(0).normal(size=(FILE_ROWS, N_FEATURES)).round(1)
    table = pd.DataFrame(X).add_prefix("x").assign(y=X[:, 7] > 0.5)
    table.to_parquet(file := tmp_path / "one.parquet")
    (folder := tmp_path / "folder").mkdir()
    line = "train", folder, "--target=y", "--model=gradient-boosting", "--set=n_estimators=20"
    line += "--set=max_depth=1", "--holdout=0", "--out", tmp_path / "model", "--scheduler"
    n_files, peaks = 4 * MEMORY_LIMIT // X.nbytes, []
    with cluster_of(3, memory_limit=MEMORY_LIMIT) as client:
        for first, end in [(0, 15), (15, n_files)]:
            for number in range(first, end):
                os.link(file, folder / f"{number}.parquet")
            peaks.append(peak_bytes_of(*line, client.scheduler.address))
        assert max(client.run(highest_memory).values()) < MEMORY_LIMIT
    assert peaks[1] - peaks[0] < 4 * n_files * FILE_ROWS  # less than one float32 for each row
    assert gpuensemble.load(tmp_path / "model").score(table.drop(columns="y"), table["y"]) == 1


def test_a_round_sends_as_much_for_many_rows_as_for_few():
    X, traffic = np.random.default_rng(0).integers(50, size=(100_000, 5)), []  # so bins are equal
    model = gpuensemble.GradientBoostingRegressor(n_estimators=3, max_depth=2, random_state=0)
    with cluster_of(2) as client:
        for n_rows in (2000, len(X)):
            with connected(client) as cluster:
                lazy = in_partitions(X[:n_rows]), in_partitions(X[:n_rows].sum(axis=1))
                fit = ShardedFit(cluster, model, *lazy, None, {})
                fit.fitted()
            traffic.append(np.subtract(fit.finished[2][1:3], fit.finished[1][1:3]).tolist())
    assert traffic[0] == traffic[1]
    assert min(traffic[0]) > 0
