"""Threads that live for one call, so that nothing is shared between fits or left to a fork."""

import functools
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor

import joblib

from gpuensemble.backends.protocol import Result

_usable_cores = functools.cache(joblib.cpu_count)  # heeds affinity and container limits


def thread_count(n_jobs: int | None) -> int:
    """The number of threads that `n_jobs` stands for."""
    if n_jobs == 0:
        raise ValueError("n_jobs=0 has no meaning; pass a positive or negative number, or None.")
    if n_jobs is not None:
        return n_jobs if n_jobs > 0 else max(1, _usable_cores() + 1 + n_jobs)
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]
    return min(_usable_cores(), int(limit)) if limit.isdigit() and int(limit) else _usable_cores()


def ranges(n: int, step: int) -> list[tuple[int, int]]:
    """range(n) in consecutive (first, end) spans of `step`."""
    return [(first, min(first + step, n)) for first in range(0, n, step)]


def map_ranges(
    work: Callable[[int, int], Result],
    spans: Iterable[tuple[int, int]],
    n_threads: int,
    most_ahead: int = 0,
) -> Generator[Result, None, None]:
    """Yield `work(first, end)` for each span, in order, from a pool of threads.

    The caller's thread only waits, so it hears Ctrl-C at once.
    """
    pool = ThreadPoolExecutor(n_threads, thread_name_prefix="gpuensemble")
    pending: deque[Future[Result]] = deque()
    try:
        for span in spans:
            pending.append(pool.submit(work, *span))
            if len(pending) > (most_ahead or 2 * n_threads):  # bounds the results in memory
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    pool.shutdown()  # only a call that ended well waits for its threads
