"""Telling host arrays from GPU arrays without importing CuPy, and moving between them."""

import sys
from contextlib import ExitStack, suppress
from typing import Any

import numpy as np
from scipy import sparse

from gpuensemble.core import recorder
from gpuensemble_kernels.common.compile import Array

_WAITS = {"bincount": 2, "flatnonzero": 1, "unique": 1}  # that CuPy makes in each
_DLPACK_CUDA_DEVICES = (2, 13)  # kDLCUDA and kDLCUDAManaged
_FLOAT32_MANTISSA_BITS, _FLOAT32_SMALLEST = 23, 2.0**-149


class StandIn:
    """Takes the place of a user's table. Results for it belong beside `like`."""

    like: Any


class SparseFromGpu(sparse.csr_matrix, StandIn):
    """The host's copy of one of CuPy's sparse matrices, which are binned on the host."""

    @property
    def like(self) -> Array:
        import cupy

        return cupy.empty(0)


def is_sparse_on_gpu(table: Any) -> bool:
    module = sys.modules.get("cupyx.scipy.sparse")
    return module is not None and module.issparse(table)


def is_on_gpu(array: Any) -> bool:
    if array is None or isinstance(array, np.ndarray):
        return False
    interface = "__cuda_array_interface__"
    if hasattr(type(array), interface) and hasattr(array, interface):
        return True
    if hasattr(type(array), "__dlpack_device__"):
        with suppress(TypeError, ValueError, BufferError):  # as Arrow does for text and nulls
            return array.__dlpack_device__()[0] in _DLPACK_CUDA_DEVICES
    return False


def as_cupy(array: Any) -> Array:
    """Any library's device array as CuPy's, with no copy.

    DLPack makes CuPy's stream wait for the producer's. PyTorch's array interface names no stream.
    """
    import cupy

    if isinstance(array, cupy.ndarray):
        return array
    return cupy.from_dlpack(array) if hasattr(array, "__dlpack__") else cupy.asarray(array)


def on_gpu(gpu: int, array: Any) -> Array:
    """A device array on this GPU. CuPy does not order a copy with the other GPU's stream."""
    import cupy

    array = as_cupy(array)
    if array.device.id == gpu:
        return array
    with array.device, recorder.waiting():
        packed = array.astype(array.dtype, order="A", copy=False)
        cupy.cuda.get_current_stream().synchronize()
    with cupy.cuda.Device(gpu), recorder.waiting():
        copied = packed.copy(order="A")
        cupy.cuda.get_current_stream().synchronize()
    return copied


def module_of(array: Any) -> Any:
    """The array's module: NumPy or CuPy."""
    if not is_on_gpu(array):
        return np
    import cupy

    return cupy


def to_host(array: Array) -> np.ndarray:
    """Copy an array from a GPU. All such reads go through here, so that profiles count them."""
    if not is_on_gpu(array):
        return array
    array = as_cupy(array)
    if array.size == 0:
        return np.empty(array.shape, array.dtype)
    with recorder.waiting():
        result = array.get()
    recorder.note_transfer(recorder.TO_HOST, result.nbytes)
    return result


def scalar(array: Array) -> Any:
    """The Python value of an array of one."""
    return np.asarray(to_host(array)).item()


def to_device(xp: Any, array: Array) -> Array:
    if xp is np:
        return to_host(array)
    if is_on_gpu(array):
        return on_gpu(xp.cuda.get_device_id(), array)
    if isinstance(array, np.ndarray):
        recorder.note_transfer(recorder.TO_DEVICE, array.nbytes)
    return xp.asarray(array)


def to_device_of(other: Any, array: Array) -> Array:
    """`array` on the current GPU if `other` is on a GPU, and else on the host."""
    while isinstance(other, StandIn):
        other = other.like
    return to_device(module_of(other), array)


def as_float64(values: Array) -> Array:
    """Convert to float64 exactly, with no copy of a float64 array.

    CuPy compiles with -ftz=true, so its casts, comparisons and arithmetic take a float32 subnormal
    for zero. Only its copies are safe: widen with this before anything else.
    """
    wide = values.astype(np.float64, copy=False)
    if values.dtype == np.float32 and is_on_gpu(values):
        xp, bits = module_of(values), values.view(np.int32)
        magnitude = bits & (2**31 - 1)
        subnormal = magnitude.astype(np.float64)
        subnormal *= _FLOAT32_SMALLEST
        xp.copysign(subnormal, bits, out=subnormal)
        xp.copyto(wide, subnormal, where=magnitude < 2**_FLOAT32_MANTISSA_BITS)
    return wide


def comparable(values: Array) -> Array:
    """The array in a type whose values the device can tell apart; see `as_float64`."""
    return as_float64(values) if values.dtype == np.float32 and is_on_gpu(values) else values


def of_one_type(arrays: list[Array]) -> list[Array]:
    """The arrays in one type, so that joining them does not use CuPy's cast to float64."""
    is_wide = np.result_type(*{array.dtype for array in arrays}) == np.float64
    return list(map(comparable, arrays)) if is_wide else arrays


def sized_by_data(name: str, array: Array, *arguments: Any) -> Array:
    """Call an array function that on a GPU must wait to learn the size of its result."""
    with ExitStack() as waits:
        for _ in range(_WAITS[name] * is_on_gpu(array)):
            waits.enter_context(recorder.waiting())
        return getattr(module_of(array), name)(array, *arguments)
