"""CuPy's current GPU: its memory, its limits, and launches on CuPy's current stream."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import cupy
import numpy as np

from gpuensemble.backends.cuda.download import download
from gpuensemble.backends.cuda.memory import free_bytes
from gpuensemble.backends.cuda.timing import Stopwatch, hardware
from gpuensemble.backends.cuda.upload import upload_rows
from gpuensemble.core import recorder
from gpuensemble.core.arrays import to_device
from gpuensemble_kernels.cuda import toolchain

_OLDEST_CAPABILITY = 75
_STATIC_SHARED_BYTES = 8 * 1024  # no kernel declares more


def gpu_count() -> int:
    """The number of GPUs. Raises if there is none."""
    return cupy.cuda.runtime.getDeviceCount()


def check_device(gpu: int) -> None:
    """Raise if kernels cannot run there."""
    capability = int(cupy.cuda.Device(gpu).compute_capability)
    if capability < _OLDEST_CAPABILITY:
        raise RuntimeError(f"the GPU is sm_{capability}, and sm_{_OLDEST_CAPABILITY} is needed")
    toolchain.check_compiler()
    with cupy.cuda.Device(gpu):
        cupy.arange(2).get()  # needs a context, and CuPy's own compiler


def versions() -> str:
    driver, runtime = cupy.cuda.runtime.driverGetVersion(), cupy.cuda.runtime.runtimeGetVersion()
    dotted = [f"{number // 1000}.{number % 1000 // 10}" for number in (driver, runtime)]
    capability = cupy.cuda.Device().compute_capability
    return f"sm_{capability}, driver for CUDA {dotted[0]}, runtime {dotted[1]}"


@functools.cache
def _attributes(device_id: int) -> dict[str, int]:
    return cupy.cuda.Device(device_id).attributes


def _current_stream() -> int:
    return cupy.cuda.get_current_stream().ptr


class Device:
    """What the CUDA back end asks of CuPy and the driver. Tests put a simulator in its place."""

    xp = cupy
    free_bytes, upload_rows = staticmethod(free_bytes), staticmethod(upload_rows)
    download = staticmethod(download)

    def __init__(self) -> None:
        self.id = cupy.cuda.get_device_id()
        self.multiprocessors = _attributes(self.id)["MultiProcessorCount"]
        most_shared = _attributes(self.id)["MaxSharedMemoryPerBlockOptin"]
        self.shared_limit = most_shared - _STATIC_SHARED_BYTES
        self._placement = toolchain.Placement(self.id, _current_stream, self.shared_limit)
        self._stopwatch = Stopwatch(self.id) if recorder.logs else None

    @property
    def stream(self) -> int:
        return _current_stream()

    def synchronize(self) -> None:
        with recorder.waiting():
            cupy.cuda.get_current_stream().synchronize()

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        cupy.cuda.nvtx.RangePush(f"gpuensemble: {name}")
        try:
            with recorder.stage(name):
                yield
        finally:
            cupy.cuda.nvtx.RangePop()

    def hardware(self) -> recorder.Hardware:
        return hardware(self.id)

    def upload(self, array: Any) -> Any:
        return to_device(cupy, array)

    def empty_records(self, length: int, dtype: np.dtype) -> Any:
        return toolchain.Records(cupy.empty(length * dtype.itemsize, np.uint8), dtype)

    def upload_records(self, records: np.ndarray) -> Any:
        return toolchain.Records(self.upload(records.view(np.uint8)), records.dtype)

    def bind(
        self, kernel: Any, *arguments: Any, threads: int, shared_bytes: int = 0
    ) -> Callable[..., None]:
        """Fix a kernel's leading arguments. Returns `launch(grid, *remaining_arguments)`."""
        bound = toolchain.BoundKernel(kernel, self._placement, threads, shared_bytes, *arguments)
        if self._stopwatch is None:
            return bound
        return functools.partial(self._stopwatch.launch, kernel.label, bound)

    def captured(self, launch_all: Callable[[], None]) -> Callable[[], None]:
        """A graph of the launches that a function makes, which meanwhile do not run."""
        try:
            return self._graph_of(launch_all).launch
        except cupy.cuda.runtime.CUDARuntimeError:  # another thread's wait for the device ends it
            return launch_all

    def _graph_of(self, launch_all: Callable[[], None]) -> Any:
        capturing = cupy.cuda.Stream(non_blocking=True)
        capturing.begin_capture()
        try:
            self._placement.stream = lambda: capturing.ptr
            launch_all()
        finally:
            self._placement.stream = _current_stream
            graph = capturing.end_capture()
        return graph
