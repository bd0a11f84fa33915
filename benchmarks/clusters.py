"""Fits on local Dask workers of one thread each, beside one process and xgboost.dask."""

import argparse
from contextlib import contextmanager

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, wait

import checkout  # noqa: F401
from contest import timed
from gpuensemble import GradientBoostingClassifier, RandomForestClassifier, distributed
from gpuensemble.distributed.cluster import connected
from gpuensemble.distributed.sharded import ShardedFit
from problems import generated

PARTITIONS = 8
ROUNDS, DEPTH = 100, 6


@contextmanager
def cluster_of(n_workers):
    options = {"threads_per_worker": 1, "memory_limit": 0, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=n_workers, **options) as cluster, Client(cluster) as client:
        yield client


def on_workers(client, *arrays):
    """Getting the table there is not counted."""
    lazy = []
    for array in arrays:
        pieces = np.array_split(array, PARTITIONS)
        workers = sorted(client.nthreads())
        sent = [
            client.scatter(piece, [workers[n * len(workers) // PARTITIONS]], hash=False)
            for n, piece in enumerate(pieces)
        ]
        chunks = [da.from_delayed(a, b.shape, b.dtype) for a, b in zip(sent, pieces, strict=True)]
        lazy.append(da.concatenate(chunks))
        wait(sent)
    return lazy


def report(title, contenders, repeats):
    """They take turns, after a fit that compiles."""
    times = [[timed(fit)[1] for fit in contenders.values()] for _ in range(repeats + 1)]
    best = np.min(times[1:], axis=0)
    for name, seconds in zip(contenders, best, strict=True):
        print(f"| {title} | {name} | {seconds:.2f} | {seconds / best[0]:.2f} |", flush=True)


def boosting(n_rounds=ROUNDS, **options):
    return GradientBoostingClassifier(
        n_estimators=n_rounds, max_depth=DEPTH, random_state=0, device="cpu", **options
    )


def time_forests(n_rows, repeats):
    problem = generated(n_rows)

    def forest(**options):
        return RandomForestClassifier(200, random_state=0, device="cpu", **options)

    def fit_on(client):
        X, y = on_workers(client, problem.X, problem.y)
        return lambda: distributed.fit(forest(), X, y, client=client)

    with cluster_of(1) as one, cluster_of(2) as two:
        contenders = {"two workers": fit_on(two), "one worker": fit_on(one)}
        contenders["one process, two threads"] = lambda: forest(n_jobs=2).fit(problem.X, problem.y)
        report(f"200 trees, {problem.name}", contenders, repeats)


def time_boosting(n_rows, repeats):
    from xgboost.dask import DaskXGBClassifier

    problem = generated(n_rows)
    peer = DaskXGBClassifier(n_estimators=ROUNDS, max_depth=DEPTH, learning_rate=0.1, n_jobs=1)
    with cluster_of(2) as client:
        X, y = on_workers(client, problem.X, problem.y)
        contenders = {
            "two workers": lambda: distributed.fit(boosting(), X, y, client=client),
            "one process, two threads": lambda: boosting(n_jobs=2).fit(problem.X, problem.y),
            "xgboost.dask, two workers": lambda: peer.fit(X, y),
        }
        report(f"{ROUNDS} rounds of depth {DEPTH}, {problem.name}", contenders, repeats)


def count_traffic(n_rows):
    print("\n| rows | bytes that a worker sends, per round | round trips per round |")
    print("| ---: | ---: | ---: |")
    problem = generated(n_rows)
    with cluster_of(2) as client:
        for n_used in (n_rows // 100, n_rows // 10, n_rows):
            X, y = on_workers(client, problem.X[:n_used], problem.y[:n_used])
            with connected(client) as cluster:
                fit = ShardedFit(cluster, boosting(11), X, y, None, {})
                fit.fitted()
            n_bytes, n_trips = np.subtract(fit.finished[-1][1:3], fit.finished[0][1:3]) / 10
            print(f"| {n_used:,} | {n_bytes:,.0f} | {n_trips:.1f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["forests", "boosting", "traffic"])
    parser.add_argument("--forest-rows", type=int, default=200_000)
    parser.add_argument("--boosting-rows", type=int, default=2_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print("| job | on | fit, s | x two workers |\n| --- | --- | ---: | ---: |")
    if options.only in (None, "forests"):
        time_forests(options.forest_rows, options.repeats)
    if options.only in (None, "boosting"):
        time_boosting(options.boosting_rows, options.repeats)
    if options.only in (None, "traffic"):
        count_traffic(options.boosting_rows)


if __name__ == "__main__":
    main()
