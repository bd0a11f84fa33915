"""Waiting for a Dask cluster, whose workers may come and go."""

import asyncio
import threading
import time
import warnings
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, wait
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from gpuensemble.backends.threads import thread_count
from gpuensemble.core.extras import optional_module

PATIENCE_SECONDS = 20.0  # with no workers; enough for one to be restarted
_POLL_SECONDS = 0.2
_FAILED = "error", "cancelled"
_MEMORY_SHARE = 0.8  # of a worker's limit, at which Dask pauses it


def dask_module(name: str = "distributed") -> Any:
    return optional_module(name, "dask")


class ResultLostError(Exception):
    """The worker that held a result went before it was fetched, so Dask makes it again."""


class Worker(NamedTuple):
    address: str
    n_threads: int
    memory_limit: int  # 0 for none


@contextmanager
def connected(client: Any) -> Iterator["Cluster"]:
    """The cluster of a client, an address or the current client; or else a new local one."""
    distributed = dask_module()
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", "Sending large graph")  # which lets Dask send it again
        if isinstance(client, str):
            client = stack.enter_context(distributed.Client(client, set_as_default=False))
        if client is None:
            try:
                client = distributed.get_client()
            except ValueError:
                n_threads = thread_count(None)
                local = distributed.LocalCluster(
                    n_workers=1, threads_per_worker=n_threads, dashboard_address=None
                )
                client = distributed.Client(stack.enter_context(local), set_as_default=False)
                stack.enter_context(client)
        cluster = Cluster(client)
        stack.callback(cluster.free_all)
        yield cluster


class Cluster:
    """A Dask client, and the tasks submitted through it, which `connected` ends and frees."""

    def __init__(self, client: Any) -> None:
        self.client, self._futures = client, weakref.WeakSet[Any]()
        self._news = threading.Event()  # Dask's `wait` needs its client to be the default

    def _watched(self, future: Any) -> Any:
        self._futures.add(future)
        future.add_done_callback(lambda _: self._news.set())
        return future

    def submit(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        return self._watched(self.client.submit(function, *arguments, pure=False, **options))

    def compute(self, delayed: Sequence[Any], **options: Any) -> list[Any]:
        return list(map(self._watched, self.client.compute(list(delayed), **options)))

    def free(self, futures: Sequence[Any]) -> None:
        if self.client.status == "running":
            self.client.cancel(list(futures))

    def free_all(self) -> None:
        self.free(list(self._futures))

    def workers(self) -> list[Worker]:
        """The cluster's present workers, after waiting a little if there are none."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (found := self.client.scheduler_info(n_workers=-1).get("workers")):
            if time.monotonic() > deadline:
                raise RuntimeError(
                    f"The Dask cluster has had no workers for {PATIENCE_SECONDS:g} seconds. Start "
                    "some, or see in their logs why they ended."
                )
            time.sleep(_POLL_SECONDS)
        return [
            Worker(address, info["nthreads"], info["memory_limit"] or 0)
            for address, info in sorted(found.items())
        ]

    def some_done(self, futures: Sequence[Any]) -> list[Any]:
        """The futures that have ended, after a short wait for the first."""
        self._news.clear()
        if not any(future.done() for future in futures) and not self._news.wait(_POLL_SECONDS):
            self.workers()
        return [future for future in futures if future.done()]

    def as_they_end(self, futures: Sequence[Any]) -> Iterator[tuple[int, Any]]:
        """Yield each future's index and result, as it ends."""
        waiting = {future: place for place, future in enumerate(futures)}
        while waiting:
            for future in self.some_done(list(waiting)):
                try:
                    result = self.fetched(future)
                except ResultLostError:
                    continue
                yield waiting.pop(future), result

    def fetched(self, future: Any) -> Any:
        """The result of a task that has ended, however long it takes to travel."""
        try:
            return future.result() if future.status in _FAILED else self._transferred(future)
        except dask_module().KilledWorker as error:
            raise RuntimeError(
                f"Several workers died in the same task, perhaps for lack of memory: {error}"
            ) from None

    def _transferred(self, future: Any) -> Any:
        """Fetch a result. Dask's `result` would wait for ever for a lost one that is not remade."""

        async def gather() -> Any:
            return await self.client.gather(future, asynchronous=True)

        transfer = asyncio.run_coroutine_threadsafe(gather(), self.client.loop.asyncio_loop)
        try:
            while not wait([transfer], _POLL_SECONDS).done:
                if not future.done():
                    raise ResultLostError
            return transfer.result()
        finally:
            transfer.cancel()

    def results(self, futures: Sequence[Any]) -> list[Any]:
        found = dict(self.as_they_end(futures))
        return [found[place] for place in range(len(futures))]

    def result_of(self, delayed: Any) -> Any:
        return self.results(self.compute([delayed]))[0]


def check_fits(worker: Worker, n_bytes: int, what: str, remedy: str) -> None:
    if worker.memory_limit and n_bytes > _MEMORY_SHARE * worker.memory_limit:
        raise MemoryError(
            f"{what}, for which a worker needs about {n_bytes:,} bytes. The worker at "
            f"{worker.address} may use {_MEMORY_SHARE:.0%} of {worker.memory_limit:,}. {remedy}"
        )


def cancellation_check() -> Callable[..., None]:
    """In a task: a function, for any thread, that raises once nobody wants the task's result."""
    worker = dask_module().get_worker()
    key = worker.get_current_task()

    def check(*_: Any) -> None:
        task = worker.state.tasks.get(key)
        if task is None or task.state == "cancelled" or worker.status.name.startswith("clos"):
            raise CancelledError

    return check


def worker_threads() -> int:
    """In a task: its worker's number of threads."""
    return dask_module().get_worker().state.nthreads
