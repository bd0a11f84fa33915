"""Measuring the processor, for profiles."""

import functools
import platform
import timeit

import numpy as np
from llvmlite.binding import get_host_cpu_name

from gpuensemble.backends.threads import map_ranges, ranges, thread_count
from gpuensemble.core.recorder import Hardware

_COPY_BYTES = 2**27  # more than the caches hold
_COPIES = 4


@functools.cache
def hardware() -> Hardware:
    """The processor's name, and its measured copy speed."""
    source, target = np.ones(_COPY_BYTES, np.uint8), np.ones(_COPY_BYTES, np.uint8)
    n_threads = thread_count(None)
    spans = ranges(_COPY_BYTES, -(-_COPY_BYTES // n_threads))

    def copy(first: int, end: int) -> None:
        target[first:end] = source[first:end]

    times = timeit.repeat(
        lambda: list(map_ranges(copy, spans, n_threads)), number=1, repeat=_COPIES
    )
    name = f"{platform.machine()} {get_host_cpu_name()}, {n_threads} threads"
    return Hardware("cpu", name, 2 * _COPY_BYTES / min(times))
