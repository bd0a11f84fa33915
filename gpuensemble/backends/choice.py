"""Which back end serves a call."""

import contextlib
import ctypes
import functools
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

from gpuensemble.backends.cpu.backend import CpuBackend
from gpuensemble.backends.protocol import Backend

DEVICES = ("auto", "cpu", "cuda")
_INSTALL = (
    "Install gpuensemble with the extra 'cuda12' or 'cuda13', whichever matches the CUDA version "
    "that nvidia-smi shows"
)

_cuda_owner: int | None = None  # the process that started CUDA; a forked child cannot use it

_stand_in: ContextVar[Callable[[str, int | None], Any] | None] = ContextVar("backend", default=None)


@contextlib.contextmanager
def serving(backend_for: Callable[[str, int | None], Any]) -> Iterator[None]:
    """Meanwhile, this thread's estimators get their back ends from the function."""
    token = _stand_in.set(backend_for)
    try:
        yield
    finally:
        _stand_in.reset(token)


def training_backend(device: str, n_jobs: int | None) -> Backend:
    """The back end for `fit`. A demand for CUDA is met or refused."""
    device = resolved(device)
    if device == "cuda" and not _stand_in.get() and (problem := cuda_problem()):
        raise RuntimeError(f"device='cuda' cannot be used: {problem}, or pass device='cpu'.")
    return prediction_backend(device, n_jobs)


def prediction_backend(device: str, n_jobs: int | None) -> Backend:
    """The back end for a fitted model, which works wherever it is opened."""
    if backend_for := _stand_in.get():
        return backend_for(device, n_jobs)
    cpu = CpuBackend(n_jobs)
    if resolved(device) == "cpu":
        return cpu
    if problem := cuda_problem():
        _warn_once_of_unusable_gpu(problem)
        return cpu
    from gpuensemble.backends.cuda.backend import CudaBackend
    from gpuensemble.backends.cuda.device import Device

    return CudaBackend(Device())


def resolved(device: str) -> str:
    source = "device"
    if device == "auto":
        source, device = "GPUENSEMBLE_DEVICE", os.environ.get("GPUENSEMBLE_DEVICE") or "auto"
    if device not in DEVICES:
        raise ValueError(f"{source} must be 'auto', 'cpu' or 'cuda'; got {device!r}.")
    return device


def cuda_problem() -> str | None:
    """Why CUDA cannot be used here, and the remedy; None if it can."""
    if _cuda_owner not in (None, os.getpid()):
        return (
            "this process was forked after its parent had started CUDA. "
            "Start workers with multiprocessing's 'spawn' method"
        )
    return _probe_cuda()


def cuda_versions() -> str:
    """Only if CUDA can be used."""
    from gpuensemble.backends.cuda.device import versions

    return versions()


@functools.cache
def _probe_cuda() -> str | None:
    global _cuda_owner
    try:
        from gpuensemble.backends.cuda.device import check_device
    except ImportError as error:
        found = "" if driver_sees_gpu() else "no NVIDIA GPU was found, and "
        return f"{found}the CUDA packages cannot be imported ({error}). {_INSTALL}"
    try:
        check_device()
    except Exception as error:  # CuPy, Numba and the driver each have errors of their own
        return f"{error}. Check that nvidia-smi lists a GPU and CUDA_VISIBLE_DEVICES. {_INSTALL}"
    _cuda_owner = os.getpid()
    return None


def driver_sees_gpu() -> bool:
    count = ctypes.c_int()
    with contextlib.suppress(OSError, AttributeError):  # no driver, or only a stub of one
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
        driver.cuInit(0)
        driver.cuDeviceGetCount(ctypes.byref(count))
    return count.value > 0


@functools.cache
def _warn_once_of_unusable_gpu(problem: str) -> None:
    if _cuda_owner is not None or driver_sees_gpu():
        message = f"Using the CPU, although there is a GPU: {problem}, or pass device='cpu'."
        warnings.warn(message, RuntimeWarning, stacklevel=2)
