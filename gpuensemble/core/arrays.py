"""Telling host arrays from GPU arrays without importing CuPy."""

from typing import Any

import numpy as np

from gpuensemble_kernels.common.compile import Array


def is_on_gpu(array: Any) -> bool:
    interface = "__cuda_array_interface__"
    return hasattr(type(array), interface) and hasattr(array, interface)


def module_of(array: Any) -> Any:
    """NumPy or CuPy."""
    if not is_on_gpu(array):
        return np
    import cupy

    return cupy


def to_host(array: Array) -> np.ndarray:
    return module_of(array).asnumpy(array) if is_on_gpu(array) else array


def beside(other: Any, array: Array) -> Array:
    """`array`, on the device that holds `other`."""
    return module_of(other).asarray(array) if is_on_gpu(other) else to_host(array)
