"""Spreading models: the client runs the estimator, and workers train its trees and lanes."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import numpy as np

from gpuensemble.backends.calls import running_on
from gpuensemble.backends.choice import gpus_hidden, training_backend
from gpuensemble.backends.cpu.backend import CpuBackend
from gpuensemble.backends.protocol import Backend
from gpuensemble.backends.threads import ranges
from gpuensemble.core.forest import joined
from gpuensemble.core.table import BinnedTable, Bins
from gpuensemble.data.features import Features
from gpuensemble.data.quantile_sample import BinWeights
from gpuensemble.data.reading import read_features
from gpuensemble.data.tables import table_from
from gpuensemble.data.views import Source, dates_of
from gpuensemble.distributed.binning import Reading, codes_of, find_bins, header_of
from gpuensemble.distributed.cluster import Cluster, cancellation_check, check_fits, worker_threads
from gpuensemble.distributed.partitions import constant, is_lazy, parts_of, task
from gpuensemble.training.forest.train import ForestLane
from gpuensemble.training.scheduler.jobs import BaseLane, LaneJob
from gpuensemble.training.training_set import TrainingSet

_Sent = tuple[TrainingSet, BaseLane]  # a job on its way to a worker

_TASKS_PER_THREAD = 4  # so that a lost worker costs little, and a slow one is helped


class ClusterSource(Source):
    """An X that workers bin. The client keeps the binned table, and never the raw one."""

    def __init__(self, cluster: Cluster, X: Any, device: str) -> None:
        self.cluster, self._device, self._given = cluster, device, X
        self._workers: dict[BinnedTable, _Workers] = {}
        self.parts = parts_of(cluster, X)
        super().__init__(cluster.result_of(task(header_of, self.parts[0].X)))
        self.n_rows = self.parts[-1].first + self.parts[-1].n_rows
        self.shape = self.n_rows, self.table.shape[1]  # by which scikit-learn's checks know a table
        self._check_room_for_another_table()

    def _check_room_for_another_table(self) -> None:
        n_features, n_tables = self.shape[1], len(self._tables) + 1
        ways = f", binned in {n_tables} ways, as for each max_bins" if n_tables > 1 else ""
        for worker in self.cluster.workers():
            check_fits(
                worker,
                (n_tables + 1) * self.n_rows * n_features,  # growers keep a copy, row by row
                f"Every worker must hold all {self.n_rows:,} rows by {n_features:,} features, at "
                f"a byte a cell ({self.n_rows * n_features:,} bytes){ways}",
                "Give workers more memory, use fewer rows or features, or fit gradient boosting, "
                "which divides the rows among them.",
            )

    @property
    def X(self) -> Any:
        if is_lazy(self._given):
            raise ValueError(
                "A Dask table is never gathered, so nothing can read it but gpuensemble's trees. "
                "Other members, passthrough and a function as scoring need X in memory."
            )
        return self._given

    def rows_to_split(self, view: Any) -> Any:
        return np.empty((view.n_rows, 0)) if is_lazy(self._given) else view.X

    def for_training(
        self, backend: Backend, categories: Collection[int], max_bins: int, by: BinWeights
    ) -> tuple[Features, BinnedTable]:
        key = frozenset(categories), max_bins, by.key
        if key not in self._for_training:
            parts = self.parts
            if (weights := by.in_all_rows(self.n_rows)) is not None:
                parts = [p._replace(weights=weights[p.first :][: p.n_rows]) for p in parts]
            bins = find_bins(self.cluster, parts, self._X, Reading(self._device, key[0]), max_bins)
            self._for_training[key] = read_features(self.table, categories), self._encoded(bins)
        return self._for_training[key]

    def remote_trainer(self, table: BinnedTable) -> Callable[..., None]:
        return self._workers[table].do

    def _read_dates(self, column: int) -> np.ndarray:
        pieces = self.cluster.compute([task(dates_of, part.X, column) for part in self.parts])
        return np.hstack(self.cluster.results(pieces))

    def _encoded(self, bins: Bins) -> BinnedTable:
        self._check_room_for_another_table()
        sent = constant(bins)
        pieces = [task(codes_of, part.X, sent, self._device) for part in self.parts]
        (codes,) = self.cluster.compute([task(np.hstack, pieces)])
        table = table_from(CpuBackend(), self.cluster.results([codes])[0], bins)
        self._workers[table] = _Workers(self.cluster, codes, bins, self._device)
        self._tables.append((CpuBackend.name, None, table))
        return table

    def _in_new_bins(self, backend: Backend, bins: Bins, columns: np.ndarray | None) -> BinnedTable:
        """The table in bins that were not found from it, for members from an earlier fit."""
        if columns is None:
            return self._encoded(bins)
        return Source(self.X).in_bins(backend, bins, columns)


@contextmanager
def shared_table(cluster: Cluster, X: Any, device: str) -> Iterator[ClusterSource]:
    """An X for our estimators and searches, with which they train on the cluster."""
    with gpus_hidden():  # the client needs no GPU
        yield ClusterSource(cluster, X, device)


@dataclass(frozen=True, eq=False)
class _Workers:
    """The workers' copy of one binned table, on which they do jobs."""

    cluster: Cluster
    codes: Any  # a future
    bins: Bins
    device: str

    def do(self, jobs: Sequence[LaneJob]) -> None:
        """A forest is divided into runs of trees. Other jobs go whole, several to a task."""
        workers = self.cluster.workers()
        slots = [worker.address for worker in workers for _ in range(worker.n_threads)]
        shares = _shares(jobs, _TASKS_PER_THREAD * len(slots))
        sent = {job: self.cluster.submit(copy, _to_send(job)) for job in jobs}
        futures = [
            self.cluster.submit(
                _do_on_worker, self.codes, self.bins, self.device, [sent[job] for job, _ in share],
                [span for _, span in share], math.ceil(len(slots) / len(shares)),
                workers=[slots[number % len(slots)]], allow_other_workers=True,
            )
            for number, share in enumerate(shares)
        ]  # fmt: skip
        outcomes: dict[LaneJob, dict[int, Any]] = {job: {} for job in jobs}
        for number, found in self.cluster.as_they_end(futures):
            futures[number].release()
            for (job, (first, end)), outcome in zip(shares[number], found, strict=True):
                outcomes[job][first] = outcome
                job.report(end - first)
        for job in jobs:
            results, errors, seconds = zip(
                *map(outcomes[job].pop, sorted(outcomes[job])), strict=True
            )
            result, error = results[0], next(filter(None, errors), None)
            if len(results) > 1 and error is None:
                result = result._replace(forest=joined((run.forest for run in results), job.length))
            job.end(result, error, sum(seconds))


def _spans(job: LaneJob, step: int) -> Iterable[tuple[int, int]]:
    """A forest's runs of trees, or the whole of a boosted model."""
    return ranges(job.length, step) if isinstance(job.lane, ForestLane) else [(0, job.length)]


def _shares(jobs: Sequence[LaneJob], n_wanted: int) -> list[list[tuple[LaneJob, tuple[int, int]]]]:
    step = math.ceil(sum(job.length for job in jobs) / n_wanted)
    runs = [(job, span) for job in jobs for span in _spans(job, step)]
    return [runs[first:end] for first, end in ranges(len(runs), math.ceil(len(runs) / n_wanted))]


def _to_send(job: LaneJob) -> _Sent:
    """A job without what only the client needs, and without the table, which workers have."""
    names = "backend", "features", "table", "remote_trainer", "extension", "labels"
    return replace(job.data, **dict.fromkeys(names, cast(Any, None))), job.lane


def _received(backend: Backend, table: BinnedTable, sent: _Sent, span: tuple[int, int]) -> LaneJob:
    """The job on a worker's device. Of a forest, only the trees in `span`."""
    data, lane = sent
    values = backend.asarray(np.require(data.targets.values, None, "W"))
    data = replace(data, backend=backend, table=table, targets=replace(data.targets, values=values))
    lane = lane.map_weights(lambda weights: None if weights is None else backend.asarray(weights))
    return LaneJob(data, lane.part(*span) if isinstance(lane, ForestLane) else lane)


def _do_on_worker(
    codes: np.ndarray,
    bins: Bins,
    device: str,
    sent: list[_Sent],
    spans: list[tuple[int, int]],
    n_threads: int,
) -> list[tuple[Any, Exception | None, float]]:
    with running_on(device):
        backend = training_backend(device, min(n_threads, worker_threads()))
        check = cancellation_check()
        table = table_from(backend, codes, bins)
        jobs = list(map(partial(_received, backend, table), sent, spans))
        for job in jobs:
            job.listeners = [check]
        while waiting := [job for job in jobs if not job.is_done]:
            LaneJob.do(waiting)
            check()
    return [(job.result, job.error, job.seconds) for job in jobs]
