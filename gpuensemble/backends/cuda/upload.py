"""Bringing a host table to the GPU in pieces, while earlier pieces are worked on.

Threads copy pieces into a ring of pinned buffers, and a stream of their own takes them across.
"""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import cupy
import cupyx
import numpy as np

from gpuensemble.backends.threads import ranges, thread_count
from gpuensemble.core import recorder

_MOST_THREADS = 6  # more only contend for the host's memory
_IN_FLIGHT = 2  # pieces that have left their thread, and may not be done with


class _Slot:
    """One buffer of the ring: pinned on the host, and its twin on the device."""

    def __init__(self, size: int, dtype: np.dtype) -> None:
        self.pinned, self.on_device = cupyx.empty_pinned(size, dtype), cupy.empty(size, dtype)
        self.used: Any = None  # an event, after which both may be overwritten


def upload_rows(table: np.ndarray, piece_bytes: int) -> Iterator[Any]:
    """Yield the table's rows on the device in pieces, each valid until the next is asked for."""
    step = max(1, piece_bytes // (table.shape[1] * table.itemsize))
    spans, n_threads = ranges(len(table), step), min(thread_count(None), _MOST_THREADS)
    n_slots = min(len(spans), n_threads + _IN_FLIGHT)
    slots = [_Slot(step * table.shape[1], table.dtype) for _ in range(n_slots)]
    order: Any = "C" if abs(table.strides[0]) >= abs(table.strides[1]) else "F"
    working, copying = cupy.cuda.get_current_stream(), cupy.cuda.Stream(non_blocking=True)
    copying.wait_event(working.record())  # the pool may have handed out memory still in use

    def send(slot: _Slot, rows: np.ndarray, packing: Any) -> Iterator[Any]:
        packing.result()
        piece = slot.on_device[: rows.size]
        piece.set(slot.pinned[: rows.size], copying)
        recorder.note_transfer(recorder.TO_DEVICE, piece.nbytes)
        working.wait_event(copying.record())
        yield piece.reshape(rows.shape, order=order)
        slot.used = working.record()

    waiting: deque[Iterator[Any]] = deque()
    try:
        with ThreadPoolExecutor(n_threads, "gpuensemble") as pool:
            for number, (first, end) in enumerate(spans):
                slot, rows = slots[number % n_slots], table[first:end]
                if slot.used is not None:
                    with recorder.waiting():
                        slot.used.synchronize()
                packed = slot.pinned[: rows.size].reshape(rows.shape, order=order)
                waiting.append(send(slot, rows, pool.submit(np.copyto, packed, rows)))
                if len(waiting) > n_threads:
                    yield from waiting.popleft()
            while waiting:
                yield from waiting.popleft()
    finally:
        with recorder.waiting():
            copying.synchronize()  # before the buffers go back to their pools
