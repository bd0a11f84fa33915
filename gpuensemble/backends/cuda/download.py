"""Bringing a large array to the host through a ring of pinned buffers.

The driver fills pageable memory on one thread, and touching new pages is most of that time. Here
threads empty the buffers into the result while later pieces cross.
"""

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import cupy
import cupyx
import numpy as np

from gpuensemble.backends.threads import ranges, thread_count
from gpuensemble.core import recorder
from gpuensemble.core.arrays import to_host

_PIECE_BYTES = 2**22
_MOST_THREADS = 8  # more only contend for the host's memory


def download(array: Any) -> np.ndarray:
    if array.nbytes <= _PIECE_BYTES:
        return to_host(array)
    result, spans = np.empty(array.shape, array.dtype), ranges(array.nbytes, _PIECE_BYTES)
    source = cupy.ascontiguousarray(array).reshape(-1).view(np.uint8)
    target, n_threads = result.reshape(-1).view(np.uint8), min(thread_count(None), _MOST_THREADS)
    n_slots = min(len(spans), n_threads + 1)
    slots = [cupyx.empty_pinned(_PIECE_BYTES, np.uint8) for _ in range(n_slots)]
    emptying: deque[Future[None]] = deque()
    with ThreadPoolExecutor(n_threads, "gpuensemble") as pool:
        for number, (first, end) in enumerate(spans):
            if len(emptying) == n_slots:
                emptying.popleft().result()
            pinned = slots[number % n_slots][: end - first]
            with recorder.waiting():
                source[first:end].get(out=pinned)
            recorder.note_transfer(recorder.TO_HOST, pinned.nbytes)
            emptying.append(pool.submit(np.copyto, target[first:end], pinned))
        for piece in emptying:
            piece.result()
    return result
