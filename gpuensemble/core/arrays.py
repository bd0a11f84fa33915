"""Telling host arrays from GPU arrays without importing CuPy."""

from contextlib import ExitStack
from typing import Any

import numpy as np

from gpuensemble.core import recorder
from gpuensemble_kernels.common.compile import Array

_WAITS = {"bincount": 2, "flatnonzero": 1, "unique": 1}  # that CuPy makes in each


class StandIn:
    """Takes the place of a user's table. Results for it belong beside `like`."""

    like: Any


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
    """Reads from a GPU go through here, so that profiles count them."""
    if not is_on_gpu(array):
        return array
    if array.size == 0:
        return np.empty(array.shape, array.dtype)
    with recorder.waiting():
        result = module_of(array).asnumpy(array)
    recorder.note_transfer(recorder.TO_HOST, result.nbytes)
    return result


def scalar(array: Array) -> Any:
    """The Python value of an array of one."""
    return np.asarray(to_host(array)).item()


def to_device(xp: Any, array: Array) -> Array:
    if xp is np:
        return to_host(array)
    if isinstance(array, np.ndarray):
        recorder.note_transfer(recorder.TO_DEVICE, array.nbytes)
    return xp.asarray(array)


def beside(other: Any, array: Array) -> Array:
    """`array`, on the device that holds `other`."""
    return to_device(module_of(other.like if isinstance(other, StandIn) else other), array)


def sized_by_data(name: str, array: Array, *arguments: Any) -> Array:
    """Call an array function that on a GPU must wait to learn the size of its result."""
    with ExitStack() as waits:
        for _ in range(_WAITS[name] * is_on_gpu(array)):
            waits.enter_context(recorder.waiting())
        return getattr(module_of(array), name)(array, *arguments)
