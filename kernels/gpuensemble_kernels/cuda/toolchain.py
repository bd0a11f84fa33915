"""The one place that imports numba-cuda: compile options, and the way a kernel is launched."""

import ctypes
import functools
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpuensemble_kernels.caching import enable_caching
from gpuensemble_kernels.common import arithmetic
from gpuensemble_kernels.common.compile import Array, Function

if not hasattr(np, "row_stack"):  # NumPy 2.5 removed it, and numba-cuda 0.30 still looks it up
    np.__dict__["row_stack"] = np.vstack

from numba import config, cuda

MAX_THREADS = 256
_LOADING = threading.Lock()  # numba-cuda fails if two threads load one kernel at once
_DEFAULT_SHARED_BYTES = 40 * 1024  # more dynamic shared memory than this may need an opt-in

if not config.ENABLE_CUDASIM:
    from numba.cuda import extending, libdevice

    @extending.overload(arithmetic.mul, target="cuda")
    def _unfused_mul(a: float, b: float) -> Callable[[float, float], float]:
        def multiply(a: float, b: float) -> float:
            return libdevice.dmul_rn(a, b)

        return multiply


def device(function: Function) -> Function:
    """Mark a function that only CUDA kernels call."""
    return cuda.jit(device=True, forceinline=True)(function)


def kernel(function: Callable[..., None], variant: str = "", min_blocks: int = 1) -> Any:
    """Mark a kernel. `min_blocks` per multiprocessor, at MAX_THREADS each, caps its registers."""
    dispatcher = cuda.jit(function, lto=False, launch_bounds=(MAX_THREADS, min_blocks))
    enable_caching(dispatcher, variant)
    return dispatcher


class Records(NamedTuple):
    """Device bytes that a kernel sees as a structured array, which CuPy cannot express."""

    memory: Array
    dtype: np.dtype


def describe(argument: Any) -> Any:
    """A hashable stand-in for an argument's Numba type, and far cheaper to find."""
    if isinstance(argument, Records):
        return argument.dtype, 1
    if isinstance(argument, tuple):
        return type(argument), tuple(map(describe, argument))
    if isinstance(argument, bool | int | float):
        return type(argument), None
    return argument.dtype, argument.ndim


def numba_type(description: Any) -> Any:
    """Vectors are contiguous and other arrays strided, so that each kernel compiles once."""
    from numba.cuda import types
    from numba.cuda.np.numpy_support import from_dtype

    kind, detail = description
    if detail is None:
        return {bool: types.boolean, int: types.int64, float: types.float64}[kind]
    if isinstance(detail, tuple):
        return types.BaseTuple.from_types([numba_type(field) for field in detail], kind)
    return types.Array(from_dtype(kind), detail, "C" if detail == 1 else "A")


def flatten(argument: Any) -> list[Any]:
    """An argument as the scalars that Numba's calling convention makes of it."""
    if isinstance(argument, Records):
        width = argument.dtype.itemsize
        length = argument.memory.nbytes // width
        return [0, 0, length, width, argument.memory.data.ptr, length, width]
    if isinstance(argument, tuple):
        return [word for field in argument for word in flatten(field)]
    if isinstance(argument, bool):
        return [ctypes.c_uint8(argument)]
    if isinstance(argument, int | float):
        return [argument]
    if argument.ndim == 1 and not argument.flags.c_contiguous:
        raise ValueError("A vector given to a kernel must be contiguous.")
    header = [0, 0, argument.size, argument.itemsize, argument.data.ptr]
    return [*header, *argument.shape, *argument.strides]


@functools.cache
def _loaded(dispatcher: Any, signature: Any, device_id: int, shared_limit: int) -> Any:
    from cuda.bindings.driver import CUfunction_attribute
    from numba.cuda.cudadrv.driver import driver

    with _LOADING, cuda.gpus[device_id]:
        function = dispatcher.compile(tuple(map(numba_type, signature))).library.get_cufunc()
    if shared_limit:
        attribute = CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        driver.cuKernelSetAttribute(attribute, shared_limit, function.handle, function.device.id)
    return function.kernel


@functools.cache
def _stream(pointer: int) -> Any:
    from cuda.core import LEGACY_DEFAULT_STREAM, Stream

    return Stream.from_handle(pointer) if pointer else LEGACY_DEFAULT_STREAM


class Placement(NamedTuple):
    """Where kernels run."""

    device_id: int
    stream: int
    shared_limit: int  # the most dynamic shared memory that a block may opt in to


def bind(
    dispatcher: Any, placement: Placement, threads: int, shared_bytes: int, *arguments: Any
) -> Callable[..., None]:
    """Fix a kernel's leading arguments, and return `launch(grid, *remaining_arguments)`.

    Numba's own launch inspects every array each time, which costs more than most levels of a tree.
    """
    from cuda.core import LaunchConfig, launch

    leading_types = tuple(map(describe, arguments))
    leading_words = flatten(arguments)
    opt_in = placement.shared_limit if shared_bytes > _DEFAULT_SHARED_BYTES else 0

    def launch_bound(grid: int | tuple[int, int], *remaining: Any) -> None:
        signature = leading_types + tuple(map(describe, remaining))
        function = _loaded(dispatcher, signature, placement.device_id, opt_in)
        shape = LaunchConfig(grid=grid, block=threads, shmem_size=shared_bytes)
        launch(_stream(placement.stream), shape, function, *leading_words, *flatten(remaining))

    launch_bound.arguments = arguments  # type: ignore[attr-defined]  # keeps their memory alive
    return launch_bound


def check_compiler() -> None:
    if config.ENABLE_CUDASIM:
        raise RuntimeError("NUMBA_ENABLE_CUDASIM is set")
    from numba.cuda.cudadrv import nvvm

    nvvm.NVVM()  # raises if the library is missing
