"""Where a command trains: in this process, or on a Dask cluster."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier

from gpuensemble import distributed
from gpuensemble.backends.calls import running_on
from gpuensemble.backends.choice import training_backend
from gpuensemble.cli.folder import read_folder
from gpuensemble.cli.problem import Problem, Request, read_problem
from gpuensemble.distributed.cluster import Cluster, connected
from gpuensemble.distributed.partitions import Pieces, constant, gathered, task
from gpuensemble.distributed.spread import shared_table
from gpuensemble.model_selection import holdout_split


def _warm_up(model: Any, X: Any, y: np.ndarray) -> None:
    sizes = {name: 10 for name in model.get_params() if name.endswith("n_estimators")}
    with warnings.catch_warnings(action="ignore"), suppress(ValueError):  # the real fit will say
        clone(model).set_params(**sizes).fit(X, y).predict(X)


class Site:
    def device_name(self, device: str) -> str:
        with running_on(device):
            return training_backend(device, None).name

    def read(self, request: Request) -> Problem:
        return read_problem(request)

    def split(self, problem: Problem, share: float, seed: int) -> tuple[Any, ...]:
        return holdout_split(problem.X, problem.y, share, random_state=seed)

    def fit(self, model: Any, X: Any, y: Any) -> Any:
        return model.fit(X, y)

    def score(self, model: Any, X: Any, y: Any) -> float:
        return model.score(X, y)

    def warm_up(self, model: Any, X: Any, y: np.ndarray) -> None:
        """So that no time includes compilation."""
        _warm_up(model, X, y)

    @contextmanager
    def for_many_fits(self, problem: Problem, device: str) -> Iterator[tuple[Any, Problem]]:
        """What to give them as X, and the problem with its targets in memory."""
        yield problem.X, problem


class _ClusterSite(Site):
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

    def device_name(self, device: str) -> str:
        return "dask"

    def read(self, request: Request) -> Problem:
        return (
            read_folder(self._cluster, request) if request.path.is_dir() else read_problem(request)
        )

    def split(self, problem: Problem, share: float, seed: int) -> tuple[Any, ...]:
        """Each piece of a folder gives its share, since no process has all the targets."""
        if not isinstance(problem.y, Pieces):
            return super().split(problem, share, seed)
        lengths = problem.y.lengths
        n_test = np.diff(np.ceil(np.round(share * np.cumsum([0, *lengths]), 6))).astype(int)
        masks = [
            task(_held_out, int(own), length, (seed, number))
            for number, (own, length) in enumerate(zip(n_test, lengths, strict=True))
        ]
        return tuple(
            Pieces(
                [task(_side, *own, is_test) for own in zip(given.delayed, masks, strict=True)],
                (n_test if is_test else lengths - n_test).tolist(),
            )
            for given in (problem.X, problem.y)
            for is_test in (False, True)
        )

    def fit(self, model: Any, X: Any, y: Any) -> Any:
        return distributed.fit(model, X, y, client=self._cluster.client)

    def score(self, model: Any, X: Any, y: Any) -> float:
        if not isinstance(y, Pieces):
            return super().score(model, X, y)
        sent, pieces = constant(model), zip(X.delayed, y.delayed, y.lengths, strict=True)
        tasks = [task(_loss_and_moments, sent, *own) for *own, n_rows in pieces if n_rows]
        n_rows, losses, means, variances = np.transpose(self._cluster.result_of(task(list, tasks)))
        loss = np.average(losses, weights=n_rows)
        if is_classifier(model):
            return float(1 - loss)
        shifts = means - np.average(means, weights=n_rows)
        variance = np.average(variances + shifts**2, weights=n_rows)
        return float(1 - loss / variance if variance else loss == 0)

    def warm_up(self, model: Any, X: Any, y: np.ndarray) -> None:
        cluster = self._cluster
        cluster.results(
            [
                cluster.submit(_warm_up, model, X, y, workers=own.address, allow_other_workers=True)
                for own in cluster.workers()
            ]
        )
        _warm_up(model, X, y)  # the client predicts the folds

    @contextmanager
    def for_many_fits(self, problem: Problem, device: str) -> Iterator[tuple[Any, Problem]]:
        with shared_table(self._cluster, problem.X, device) as table:
            yield table, problem._replace(y=gathered(self._cluster, problem.y))


def _held_out(n_test: int, n_rows: int, seed: tuple[int, int]) -> np.ndarray:
    return np.random.default_rng(seed).permutation(n_rows) < n_test


def _side(piece: Any, is_held_out: np.ndarray, is_test: bool) -> Any:
    return piece.take(np.flatnonzero(is_held_out == is_test))


def _loss_and_moments(model: Any, X: Any, y: np.ndarray) -> tuple[float, ...]:
    if is_classifier(model):
        return len(y), np.mean(model.predict(X) != y), 0, 0
    y = y.astype(np.float64)
    return len(y), np.mean((model.predict(X) - y) ** 2), y.mean(), y.var()


@contextmanager
def site_at(scheduler: str | None) -> Iterator[Site]:
    if scheduler is None:
        yield Site()
        return
    with connected(scheduler) as cluster:
        yield _ClusterSite(cluster)
