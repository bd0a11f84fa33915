"""Which back end and which GPU serve a call."""

import contextlib
import ctypes
import functools
import glob
import os
import re
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from typing import Any

from gpuensemble.backends.cpu.backend import CpuBackend
from gpuensemble.backends.protocol import Backend

DEVICES = "'auto', 'cpu', 'cuda', 'gpu', or a GPU's number as in 'cuda:1'"
_DEVICE = re.compile("auto|cpu|(cuda|gpu)(:[0-9]{1,4})?")
#: What NVIDIA's driver leaves on Linux, WSL and Windows.
_GPU_FILES = (
    "/dev/nvidia[0-9]*",
    "/usr/lib/wsl/lib/libcuda.so.1",
    "${SystemRoot}/System32/nvcuda.dll",
)
_INSTALL = (
    "Install gpuensemble with the extra 'cuda12' or 'cuda13', whichever matches the CUDA version "
    "that nvidia-smi shows"
)
_CHECK = f"Check that nvidia-smi lists a GPU and CUDA_VISIBLE_DEVICES. {_INSTALL}"

_cuda_owner: int | None = None  # the process that started CUDA; a forked child cannot use it

are_gpus_hidden: ContextVar[bool] = ContextVar("gpus hidden", default=False)


@contextlib.contextmanager
def gpus_hidden() -> Iterator[None]:
    """Meanwhile this thread uses the CPU, whatever an estimator's `device` says."""
    token = are_gpus_hidden.set(True)
    try:
        yield
    finally:
        are_gpus_hidden.reset(token)


def gpu_for(devices: Iterable[Any], home: int | None) -> int | None:
    """The GPU of a call whose estimators have these devices, and whose arrays lie on `home`.

    None if it needs none. A GPU that cannot be used is passed over, and left for `fit` to refuse.
    """
    given = [] if are_gpus_hidden.get() else [device for device in devices if is_device(device)]
    wanted = list(map(resolved, sorted(given, key="auto".__eq__)))  # the default counts last
    for gpu in map(gpu_named, wanted):
        if gpu is not None and not cuda_problem(gpu):
            return gpu
    if home is not None or set(wanted) <= {"cpu"} or cuda_problem():
        return home
    return _current_gpu()


def training_backend(device: str, n_jobs: int | None) -> Backend:
    """The back end for `fit`. A demand for CUDA is met or refused."""
    wanted = resolved(device)
    if wanted.startswith("cuda") and not are_gpus_hidden.get():
        if problem := cuda_problem(gpu := gpu_named(wanted)):
            raise RuntimeError(
                f"device={wanted!r} cannot be used: {problem}, or pass device='cpu'."
            )
        if device != "auto" and gpu not in (None, _current_gpu()):
            raise ValueError(
                f"One call trains on one GPU, and this one has cuda:{_current_gpu()}, so it cannot "
                f"use device={device!r}. Name the GPU only on the outermost estimator."
            )
    return prediction_backend(wanted, n_jobs)


def prediction_backend(device: str, n_jobs: int | None) -> Backend:
    """The back end for a fitted model, which works wherever it is opened."""
    cpu = CpuBackend(n_jobs)
    if are_gpus_hidden.get() or resolved(device) == "cpu":
        return cpu
    if problem := cuda_problem():
        _warn_once_of_unusable_gpu(problem)
        return cpu
    from gpuensemble.backends.cuda.backend import CudaBackend
    from gpuensemble.backends.cuda.device import Device

    return CudaBackend(Device())


def is_device(device: Any) -> bool:
    return isinstance(device, str) and _DEVICE.fullmatch(device) is not None


def resolved(device: str) -> str:
    """A `device` parameter as "auto", "cpu", "cuda" or "cuda:N", heeding GPUENSEMBLE_DEVICE."""
    source = "device"
    if device == "auto":
        source, device = "GPUENSEMBLE_DEVICE", os.environ.get("GPUENSEMBLE_DEVICE") or "auto"
    if device in ("auto", "cpu"):
        return device
    if not is_device(device):
        raise ValueError(f"{source} must be {DEVICES}; got {device!r}.")
    return device.replace("gpu", "cuda")


def gpu_named(device: str) -> int | None:
    number = device.partition(":")[2]
    return int(number) if number else None


def _current_gpu() -> int:
    import cupy

    return cupy.cuda.get_device_id()


def cuda_problem(gpu: int | None = None) -> str | None:
    """Why a GPU, by default the current one, cannot be used, and the remedy; None if it can."""
    if _cuda_owner not in (None, os.getpid()):
        return (
            "this process was forked after its parent had started CUDA. "
            "Start workers with multiprocessing's 'spawn' method"
        )
    return _probe_cuda() or _probe_gpu(_current_gpu() if gpu is None else gpu)


def cuda_versions() -> str:
    """The GPU's architecture and CUDA's versions, as text. CUDA must be usable."""
    from gpuensemble.backends.cuda.device import versions

    return versions()


@functools.cache
def _probe_cuda() -> str | None:
    global _cuda_owner
    try:
        from gpuensemble.backends.cuda.device import gpu_count
    except ImportError as error:
        found = "" if driver_sees_gpu() else "no NVIDIA GPU was found, and "
        return f"{found}the CUDA packages cannot be imported ({error}). {_INSTALL}"
    try:
        gpu_count()
    except Exception as error:  # CuPy, Numba and the driver each have errors of their own
        return f"{error}. {_CHECK}"
    _cuda_owner = os.getpid()
    return None


@functools.cache
def _probe_gpu(gpu: int) -> str | None:
    from gpuensemble.backends.cuda.device import check_device, gpu_count

    if gpu >= gpu_count():
        return (
            f"there is no GPU {gpu}, as this process sees {gpu_count()}, counted from 0. "
            "Check CUDA_VISIBLE_DEVICES"
        )
    try:
        check_device(gpu)
    except Exception as error:
        return f"{error}. {_CHECK}"
    return None


def _has_gpu_files() -> bool:
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    return any(glob.glob(os.path.expandvars(pattern)) for pattern in _GPU_FILES)


def driver_sees_gpu() -> bool:
    """Whether this machine has an NVIDIA GPU.

    Without CuPy the driver is not started, which is slow and bars forked children from CUDA.
    """
    if sys.modules.get("cupy") is None:
        return _has_gpu_files()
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
