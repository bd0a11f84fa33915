"""Where a command trains: in this process, or on a Dask cluster."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from sklearn.base import clone

from gpuensemble import distributed
from gpuensemble.backends.calls import running_on
from gpuensemble.backends.choice import training_backend
from gpuensemble.cli import splits
from gpuensemble.cli.folder import read_folder
from gpuensemble.cli.problem import Problem, Request, read_problem
from gpuensemble.cli.scores import answers_of, baseline_of, totals_of
from gpuensemble.distributed.cluster import Cluster, connected
from gpuensemble.distributed.partitions import Pieces, constant, gathered, parts_of, task
from gpuensemble.distributed.spread import shared_table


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

    def split(self, problem: Problem, share: float, seed: int) -> list[Problem]:
        """The part to train on, and the part to score on, whose targets are in memory."""
        return [splits.part_of(problem, rows) for rows in splits.held_out(problem, share, seed)]

    def fit(self, model: Any, problem: Problem, **options: Any) -> Any:
        return model.fit(problem.X, problem.y, problem.by_role.get("weight"), **options)

    def baseline(self, problem: Problem) -> Any:
        return baseline_of(problem.y, problem.by_role.get("weight"), problem.classifies)

    def answers(self, model: Any, X: Any) -> dict[str, np.ndarray]:
        return answers_of(model, X)

    def with_targets(self, problem: Problem) -> Problem:
        """In memory."""
        return problem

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

    def split(self, problem: Problem, share: float, seed: int) -> list[Problem]:
        """At random, each piece of a folder gives its share: no process has all the targets."""
        if not isinstance(problem.y, Pieces):
            return super().split(problem, share, seed)
        lengths = problem.y.lengths
        if splits.is_random(problem):
            n_test = np.diff(np.ceil(np.round(share * np.cumsum([0, *lengths]), 6)))
            is_test = np.concatenate(
                [
                    np.random.default_rng((seed, number)).permutation(length) < n_test[number]
                    for number, length in enumerate(lengths)
                ]
            )
            masks = np.stack([~is_test, is_test])
        else:
            masks = np.zeros((2, len(problem.y)), bool)
            for mask, rows in zip(masks, splits.held_out(problem, share, seed), strict=True):
                mask[rows] = True
        train, test = (_lazy_part(problem, mask) for mask in masks)
        return [train, self.with_targets(test)]

    def fit(self, model: Any, problem: Problem, **options: Any) -> Any:
        given = problem.X, problem.y, problem.by_role.get("weight")
        return distributed.fit(model, *given, client=self._cluster.client, **options)

    def baseline(self, problem: Problem) -> Any:
        if not isinstance(problem.y, Pieces):
            return super().baseline(problem)
        parts = parts_of(self._cluster, problem.X, problem.y, problem.by_role.get("weight"))
        tasks = [task(totals_of, own.y, own.weights, problem.classifies) for own in parts]
        y, weights = map(np.concatenate, zip(*self._results(tasks), strict=True))
        return baseline_of(y, weights, problem.classifies)

    def answers(self, model: Any, X: Any) -> dict[str, np.ndarray]:
        if not isinstance(X, Pieces):
            return super().answers(model, X)
        sent = constant(model)
        found = self._results([task(answers_of, sent, own.X) for own in parts_of(self._cluster, X)])
        return {method: np.concatenate([own[method] for own in found]) for method in found[0]}

    def with_targets(self, problem: Problem) -> Problem:
        return problem._replace(y=gathered(self._cluster, problem.y))

    def _results(self, tasks: list[Any]) -> list[Any]:
        return self._cluster.results(self._cluster.compute(tasks))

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
            yield table, self.with_targets(problem)


def _lazy_part(problem: Problem, mask: np.ndarray) -> Problem:
    masks = np.split(mask, np.cumsum(problem.y.lengths)[:-1])
    sent, lengths = [constant(np.packbits(own)) for own in masks], [int(n.sum()) for n in masks]
    X, y = (
        Pieces([task(_masked, *own) for own in zip(given.delayed, sent, strict=True)], lengths)
        for given in (problem.X, problem.y)
    )
    by_role = {role: values[mask] for role, values in problem.by_role.items()}
    return problem._replace(X=X, y=y, by_role=by_role)


def _masked(piece: Any, bits: np.ndarray) -> Any:
    return piece.take(np.flatnonzero(np.unpackbits(bits)))


@contextmanager
def site_at(scheduler: str | None) -> Iterator[Site]:
    if scheduler is None:
        yield Site()
        return
    with connected(scheduler) as cluster:
        yield _ClusterSite(cluster)
