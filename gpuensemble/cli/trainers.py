"""Where a command trains: in this process, or on a Dask cluster."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone

from gpuensemble import distributed
from gpuensemble.backends.calls import running_on
from gpuensemble.backends.choice import training_backend
from gpuensemble.cli import splits
from gpuensemble.cli.folder import read_folder
from gpuensemble.cli.libraries import arrow
from gpuensemble.cli.problem import Problem, Request, read_problem
from gpuensemble.cli.scores import Predictions, baseline_of, predictions_of, totals_of
from gpuensemble.distributed.cluster import Cluster, connected
from gpuensemble.distributed.partitions import Pieces, constant, gathered, parts_of, task
from gpuensemble.distributed.spread import shared_table


class Trainer:
    """Reads, splits, fits and predicts in this process."""

    def device_name(self, device: str) -> str:
        with running_on(device):
            return training_backend(device, None).name

    def read(self, request: Request) -> Problem:
        return read_problem(request)

    def split(self, problem: Problem, share: float, seed: int) -> list[Problem]:
        """The part to train on, and the part to score on, whose targets are in memory."""
        return [splits.part_of(problem, rows) for rows in splits.held_out(problem, share, seed)]

    def fit(self, model: Any, problem: Problem, **options: Any) -> Any:
        return model.fit(problem.X, problem.y, problem.weights, **options)

    def baseline(self, problem: Problem) -> Any:
        return baseline_of(problem.y, problem.weights, problem.classifies)

    def predictions(self, model: Any, X: Any) -> Predictions:
        return predictions_of(model, X)

    def rows(self, X: Any, rows: np.ndarray) -> Any:
        """A few rows, in ascending order, in memory."""
        return X.take(rows)

    def with_targets(self, problem: Problem) -> Problem:
        """The problem, with its targets in memory."""
        return problem

    def warm_up(self, model: Any, X: Any, y: np.ndarray) -> None:
        """Fits a small copy of the model, so that no timing includes compilation."""
        sizes: dict[str, Any] = {
            name: 10 for name in model.get_params() if name.endswith("n_estimators")
        }
        sizes |= {"cv": 2, "time_limit": 0} if "effort" in model.get_params() else {}
        with warnings.catch_warnings(action="ignore"), suppress(ValueError):  # the real fit says
            clone(model).set_params(**sizes).fit(X, y).predict(X)

    @contextmanager
    def for_many_fits(self, problem: Problem, device: str) -> Iterator[tuple[Any, Problem]]:
        """An X that many fits can share, and the problem with its targets in memory."""
        yield problem.X, problem


class ClusterTrainer(Trainer):
    """Does the same on a Dask cluster, whose workers keep the pieces of a Parquet folder."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

    def device_name(self, device: str) -> str:
        return "dask"

    def read(self, request: Request) -> Problem:
        if request.path.is_dir():
            return read_folder(self._cluster, request)
        return read_problem(request)

    def split(self, problem: Problem, share: float, seed: int) -> list[Problem]:
        """The two parts. In a random split each piece gives its share, as no process has all y."""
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
        given = problem.X, problem.y, problem.weights
        return distributed.fit(model, *given, client=self._cluster.client, **options)

    def baseline(self, problem: Problem) -> Any:
        if not isinstance(problem.y, Pieces):
            return super().baseline(problem)
        parts = parts_of(self._cluster, problem.X, problem.y, problem.weights)
        tasks = [task(totals_of, part.y, part.weights, problem.classifies) for part in parts]
        y, weights = map(np.concatenate, zip(*self._results(tasks), strict=True))
        return baseline_of(y, weights, problem.classifies)

    def predictions(self, model: Any, X: Any) -> Predictions:
        if not isinstance(X, Pieces):
            return super().predictions(model, X)
        sent, parts = constant(model), parts_of(self._cluster, X)
        found = self._results([task(predictions_of, sent, part.X) for part in parts])
        return {method: np.concatenate([part[method] for part in found]) for method in found[0]}

    def rows(self, X: Any, rows: np.ndarray) -> Any:
        if not isinstance(X, Pieces):
            return super().rows(X, rows)
        starts = np.cumsum([0, *X.lengths])
        parts = zip(X.delayed, starts, np.split(rows, rows.searchsorted(starts[1:])), strict=False)
        taken = [piece.take(own - first) for piece, first, own in parts if len(own)]
        return arrow.concat_tables(self._results(taken), promote_options="permissive")

    def with_targets(self, problem: Problem) -> Problem:
        return problem._replace(y=gathered(self._cluster, problem.y))

    def _results(self, tasks: list[Any]) -> list[Any]:
        return self._cluster.results(self._cluster.compute(tasks))

    def warm_up(self, model: Any, X: Any, y: np.ndarray) -> None:
        cluster, local = self._cluster, Trainer().warm_up
        submit = partial(cluster.submit, local, model, X, y, allow_other_workers=True)
        cluster.results([submit(workers=worker.address) for worker in cluster.workers()])
        super().warm_up(model, X, y)  # the client predicts the folds

    @contextmanager
    def for_many_fits(self, problem: Problem, device: str) -> Iterator[tuple[Any, Problem]]:
        with shared_table(self._cluster, problem.X, device) as table:
            yield table, self.with_targets(problem)


def _lazy_part(problem: Problem, mask: np.ndarray) -> Problem:
    masks = np.split(mask, np.cumsum(problem.y.lengths)[:-1])
    sent, lengths = [constant(np.packbits(m)) for m in masks], [int(m.sum()) for m in masks]
    X, y = (
        Pieces([task(_masked, *pair) for pair in zip(given.delayed, sent, strict=True)], lengths)
        for given in (problem.X, problem.y)
    )
    by_role = {role: values[mask] for role, values in problem.by_role.items()}
    return problem._replace(X=X, y=y, by_role=by_role)


def _masked(piece: Any, bits: np.ndarray) -> Any:
    return piece.take(np.flatnonzero(np.unpackbits(bits)))


@contextmanager
def trainer_at(scheduler: str | None) -> Iterator[Trainer]:
    """The trainer for a scheduler's address, or the local one."""
    if scheduler is None:
        yield Trainer()
    else:
        with connected(scheduler) as cluster:
            yield ClusterTrainer(cluster)
