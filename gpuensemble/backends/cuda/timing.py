"""Timing launches with CUDA events, and measuring the card, while a profile is open."""

import functools
from collections.abc import Iterator
from time import perf_counter
from typing import Any

import cupy
import numpy as np

from gpuensemble.backends.cuda.memory import free_bytes, used_bytes
from gpuensemble.core import recorder
from gpuensemble.core.recorder import COMPILE, KERNEL, Hardware, Memory, Span
from gpuensemble_kernels.cuda import toolchain

_COPY_BYTES = 2**29  # far more than any card's cache
_COPIES = 5


class Stopwatch:
    """Times launches with CUDA events, and places them on the host's clock."""

    def __init__(self, device_id: int) -> None:
        self._device_id, self._origin = device_id, cupy.cuda.Event()
        self._origin.record()
        self._origin.synchronize()  # the profile's own wait, so not counted
        self._host_origin = perf_counter()

    def launch(self, name: str, kernel: toolchain.BoundKernel, *arguments: Any) -> None:
        n_loaded, before = toolchain.load.cache_info().misses, perf_counter()
        launch, start, end = kernel.prepare(*arguments), cupy.cuda.Event(), cupy.cuda.Event()
        if toolchain.load.cache_info().misses > n_loaded:
            recorder.record(recorder.host_span(COMPILE, name, before))
        start.record()
        launch()
        end.record()
        in_use = Memory("cuda", used_bytes())
        recorder.record(functools.partial(self._span, name, start, end), in_use)

    def _span(self, name: str, start: Any, end: Any) -> Iterator[Span | Hardware]:
        end.synchronize()
        began = self._host_origin + cupy.cuda.get_elapsed_time(self._origin, start) / 1000
        seconds = cupy.cuda.get_elapsed_time(start, end) / 1000
        yield Span(KERNEL, name, "cuda", f"GPU {self._device_id}", began, began + seconds)
        yield hardware(self._device_id)


@functools.cache
def hardware(device_id: int) -> Hardware:
    """The GPU's name, and its measured copy speed."""
    name = cupy.cuda.runtime.getDeviceProperties(device_id)["name"].decode()
    simulated = "soft" in name.lower() or "simulat" in name.lower()
    with cupy.cuda.Device(device_id):
        n_words = min(2**20 if simulated else _COPY_BYTES, free_bytes() // 8) // 8
        source, target = cupy.ones(n_words, np.int64), cupy.empty(n_words, np.int64)
        events = [cupy.cuda.Event() for _ in range(_COPIES + 1)]
        for event in events:
            target[...] = source
            event.record()
        events[-1].synchronize()
        seconds = min(map(cupy.cuda.get_elapsed_time, events, events[1:])) / 1000
    return Hardware("cuda", name, 2 * source.nbytes / seconds, simulated)
