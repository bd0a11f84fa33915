"""The CUDA back end on Numba's simulator. Import it only with NUMBA_ENABLE_CUDASIM=1."""

import contextlib
import importlib
import inspect
import pkgutil
import threading
import time

import numpy as np
from numba import cuda
from numba.cuda.simulator import kernel as simulated

import gpuensemble_kernels.cuda
from gpuensemble_kernels.common.boosting.records import RowPass


class _Warp:
    def __init__(self):
        self.barrier, self.values = threading.Barrier(32, timeout=120), [None] * 32


class KernelApi:
    """Stands in for `cuda` inside kernels: the simulator's own, and the warp calls it lacks."""

    def __init__(self):
        self.warps = {}

    def __getattr__(self, name):
        return getattr(simulated._get_kernel_context(), name)

    def _exchange(self, value):
        """Every lane's value, and the calling lane."""
        number, lane = divmod(self.threadIdx.x, 32)
        warp = self.warps[number]
        warp.values[lane] = value
        warp.barrier.wait()
        values = list(warp.values)
        warp.barrier.wait()
        return values, lane

    def syncwarp(self, mask):
        self._exchange(None)

    def ballot_sync(self, mask, vote):
        return sum(bool(own) << lane for lane, own in enumerate(self._exchange(vote)[0]))

    def shfl_sync(self, mask, value, source):
        return self._exchange(value)[0][source]

    def shfl_up_sync(self, mask, value, distance):
        values, lane = self._exchange(value)
        return values[lane - distance if lane >= distance else lane]

    def shfl_xor_sync(self, mask, value, flipped):
        values, lane = self._exchange(value)
        return values[lane ^ flipped]


API = KernelApi()


def _is_alive_after_a_pause(thread):
    """The simulator polls its threads without a pause, which starves them of the interpreter."""
    time.sleep(0)
    return threading.Thread.is_alive(thread)


def load_kernels():
    """Import the kernels without the compiler options that the simulator does not know."""
    jit = cuda.jit

    def simulated_jit(function=None, device=False, **options):
        return (lambda function: function) if device else jit(function)

    cuda.jit, simulated.BlockThread.is_alive = simulated_jit, _is_alive_after_a_pause
    package = gpuensemble_kernels.cuda
    for found in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        module = importlib.import_module(found.name)
        if not found.name.endswith("toolchain"):
            module.cuda = API


class HostArrays:
    """NumPy, except that new memory is poisoned, so that reading it shows."""

    def __getattr__(self, name):
        return getattr(np, name)

    def empty(self, shape, dtype=float, order="C"):
        return np.full(shape, 113, dtype, order)


class SimulatedDevice:
    """Keeps what was launched, with which types, so that the same can be compiled."""

    xp, id, stream, multiprocessors = HostArrays(), 0, 0, 1

    def __init__(self, launched, shared_limit=48 * 1024):
        self.launched, self.shared_limit = launched, shared_limit

    def free_bytes(self):
        return 2**30

    def synchronize(self):
        pass

    def stage(self, name):
        return contextlib.nullcontext()

    def captured(self, launch_all):
        return launch_all

    def upload(self, array):
        return np.asarray(array)

    def download(self, array):
        return array

    def empty_records(self, length, dtype):
        return np.full(length * dtype.itemsize, 113, np.uint8).view(dtype).view(np.recarray)

    def upload_records(self, records):
        return records.view(np.recarray)

    def bind(self, kernel, *arguments, threads, shared_bytes=0):
        from gpuensemble_kernels.cuda.toolchain import describe

        def launch(grid, *remaining):
            given = arguments + remaining
            types = tuple(map(describe, given))
            self.launched.add((kernel.fn.__module__, kernel.fn.__name__, _variant(kernel), types))
            API.warps = {number: _Warp() for number in range(threads // 32)}
            kernel.fn = _with_arguments(function := kernel.fn, given)
            try:
                kernel[grid, threads, 0, shared_bytes]()
            finally:
                kernel.fn = function

        return launch


def _variant(kernel):
    """The arguments of the function that made the kernel, if one did."""
    values = inspect.getclosurevars(kernel.fn).nonlocals
    if "variant" in values:
        return RowPass(*(values.get(name, 0) for name in RowPass._fields)), values["variant"]
    maker = kernel.fn.__globals__[kernel.fn.__name__]
    return tuple(values[name] for name in inspect.signature(maker).parameters) if values else ()


def _with_arguments(function, arguments):
    """The simulator would copy the arguments, and lose the fields of records on the way."""

    def run():
        with np.errstate(all="ignore"):
            function(*arguments)

    return run
