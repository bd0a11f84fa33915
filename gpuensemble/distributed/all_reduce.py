"""Adding up arrays from several tasks, through a Dask actor."""

import asyncio
import pickle
from typing import Any

import numpy as np

from gpuensemble.core.arrays import to_device_of, to_host
from gpuensemble.core.collective import Collective
from gpuensemble.distributed.cluster import Cluster, cancellation_check, dask_module

_POLL_SECONDS = 0.5


class WorkerLostError(Exception):
    """A worker that held a shard or the actor has gone."""


class AllReduceActor:
    """Reduces one array from each task. It lives in one worker's event loop."""

    def __init__(self, n_tasks: int) -> None:
        self._n_tasks, self._n_arrived = n_tasks, 0
        self._so_far: np.ndarray = np.empty(0)
        self._result: asyncio.Future[np.ndarray] | None = None

    async def combine(self, local: np.ndarray, how: str) -> np.ndarray:
        if self._result is None:
            self._result, self._so_far = asyncio.get_running_loop().create_future(), local
        else:
            self._so_far = getattr(np, how)(self._so_far, local)
        result, self._n_arrived = self._result, self._n_arrived + 1
        if self._n_arrived == self._n_tasks:
            self._result, self._n_arrived = None, 0
            result.set_result(self._so_far)
        while not result.done():
            if self not in dask_module().get_worker().state.actors.values():  # it was freed
                raise WorkerLostError
            await asyncio.wait([result], timeout=_POLL_SECONDS)
        return result.result()


def start_actor(cluster: Cluster, addresses: list[str]) -> tuple[Any, bytes]:
    """Start the actor. Returns its future, which keeps it alive, and its pickled handle.

    So tasks do not depend on it: Dask neither stops nor frees those that depend on a lost actor.
    """
    options = {"actor": True, "workers": addresses[:1], "allow_other_workers": True}
    future = cluster.submit(AllReduceActor, len(addresses), **options)
    try:
        return future, pickle.dumps(cluster.results([future])[0])
    except RuntimeError:
        cluster.workers()
        raise WorkerLostError from None


class DaskCollective(Collective):
    """One task's connection to the actor. It counts what it sends, and gets as much back."""

    def __init__(self, actor: bytes, rank: int, size: int) -> None:
        self._actor, self._check = pickle.loads(actor), cancellation_check()
        self.rank, self.size = rank, size
        self.n_bytes, self.n_trips = 0, 0

    def all_reduce(self, local: Any, operation: np.ufunc) -> Any:
        if isinstance(local, int | float):
            return self._exchange(np.array([local]), operation).item()
        return to_device_of(local, self._exchange(to_host(local), operation))

    def exclusive_sum(self, local: Any) -> Any:
        by_rank = np.zeros((self.size, *local.shape), local.dtype)
        by_rank[self.rank] = to_host(local)
        return to_device_of(local, self.sum(by_rank)[: self.rank].sum(axis=0, dtype=local.dtype))

    def _exchange(self, local: np.ndarray, how: np.ufunc) -> np.ndarray:
        self._check()
        self.n_bytes, self.n_trips = self.n_bytes + local.nbytes, self.n_trips + 1
        if self.size == 1:
            return local
        try:
            return self._awaited(self._actor.combine(local, how.__name__))
        except (OSError, RuntimeError, KeyError) as error:  # each means that the actor has gone
            raise WorkerLostError from error

    def _awaited(self, answer: Any) -> np.ndarray:
        while True:
            try:
                return answer.result(_POLL_SECONDS)
            except TimeoutError:
                self._check()
