"""The one place that imports numba-cuda: compile options, and the way a kernel is launched."""

import ctypes
import functools
import threading
from collections.abc import Callable
from dataclasses import dataclass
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


def eight_codes(codes: Array, word: int, row: int) -> Any:
    """codes[8 * word : 8 * word + 8, row] as a uint64, for rows that lie on whole words.

    Kernels get it in one load, with whatever pads the row.
    """
    return np.uint64(int.from_bytes(codes[8 * word : 8 * word + 8, row].tobytes(), "little"))


if not config.ENABLE_CUDASIM:
    from llvmlite import ir
    from numba.cuda import extending, libdevice, types
    from numba.cuda.dispatcher import CUDACache

    @extending.intrinsic
    def _word_at(_: Any, array: Any, offset: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            data = context.make_array(signature.args[0])(context, builder, args[0]).data
            address = builder.bitcast(builder.gep(data, [args[1]]), ir.IntType(64).as_pointer())
            return builder.load(address, align=8)

        return types.uint64(array, types.int64), generate

    @extending.overload(eight_codes, target="cuda", inline="always")
    def _in_one_load(codes: Array, word: int, row: int) -> Callable[..., Any]:
        def read(codes: Array, word: int, row: int) -> Any:
            return _word_at(codes, row * codes.strides[1] + 8 * word)

        return read

    @extending.overload(arithmetic.mul, target="cuda")
    def _unfused_mul(a: float, b: float) -> Callable[[float, float], float]:
        def multiply(a: float, b: float) -> float:
            return libdevice.dmul_rn(a, b)

        return multiply


def device(function: Function) -> Function:
    """Mark a function that only CUDA kernels call."""
    return cuda.jit(device=True, forceinline=True)(function)


def kernel(
    function: Callable[..., None], variant: str = "", min_blocks: int = 1, label: str = ""
) -> Any:
    """Mark a kernel. `min_blocks` per multiprocessor, at MAX_THREADS each, caps its registers."""
    dispatcher = cuda.jit(function, lto=False, launch_bounds=(MAX_THREADS, min_blocks))
    dispatcher.label = label or function.__name__  # in profiles
    if not config.ENABLE_CUDASIM:
        enable_caching(dispatcher, label + variant, CUDACache)
    return dispatcher


class Records(NamedTuple):
    """Device bytes that a kernel sees as a structured array, which CuPy cannot express."""

    memory: Array  # CuPy uint8
    dtype: np.dtype  # of one record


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
def load(dispatcher: Any, signature: Any, device_id: int, shared_limit: int) -> Any:
    """Compile a kernel, or read it from the cache, and load it on a GPU."""
    from cuda.bindings.driver import CUfunction_attribute
    from numba.cuda.cudadrv.driver import driver

    with _LOADING, cuda.gpus[device_id]:
        function = dispatcher.compile(tuple(map(numba_type, signature))).library.get_cufunc()
    if shared_limit:
        attribute = CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        driver.cuKernelSetAttribute(attribute, shared_limit, function.handle, function.device.id)
    return function.kernel


@functools.lru_cache(maxsize=64)
def _stream(pointer: int, device_id: int) -> Any:
    """By device too, since a destroyed stream's handle may come back on another."""
    from cuda.core import LEGACY_DEFAULT_STREAM, Stream

    return Stream.from_handle(pointer) if pointer else LEGACY_DEFAULT_STREAM


@dataclass
class Placement:
    """Where kernels run. A capture changes the stream for a while."""

    device_id: int  # the GPU
    stream: Callable[[], int]  # asked at each launch
    shared_limit: int  # the most dynamic shared memory that a block may opt in to


class BoundKernel:
    """A kernel whose leading arguments are fixed. Call it with a grid and the remaining ones.

    Numba's own launch inspects every array each time, which costs more than most levels of a tree.
    """

    def __init__(
        self, kernel: Any, placement: Placement, threads: int, shared_bytes: int, *arguments: Any
    ) -> None:
        self._kernel, self._placement, self._threads = kernel, placement, threads
        self._shared_bytes, self._arguments = shared_bytes, arguments  # kept alive
        self._types, self._words = tuple(map(describe, arguments)), flatten(arguments)
        self._opt_in = placement.shared_limit if shared_bytes > _DEFAULT_SHARED_BYTES else 0

    def prepare(self, grid: int | tuple[int, int], *remaining: Any) -> Callable[[], None]:
        """All but the launch itself, with the compilation that a first one needs."""
        from cuda.core import LaunchConfig, launch

        signature = self._types + tuple(map(describe, remaining))
        function = load(self._kernel, signature, self._placement.device_id, self._opt_in)
        shape = LaunchConfig(grid=grid, block=self._threads, shmem_size=self._shared_bytes)
        stream = _stream(self._placement.stream(), self._placement.device_id)
        return functools.partial(launch, stream, shape, function, *self._words, *flatten(remaining))

    def __call__(self, grid: int | tuple[int, int], *remaining: Any) -> None:
        self.prepare(grid, *remaining)()


def check_compiler() -> None:
    """Raise if CUDA kernels cannot be compiled or launched here."""
    if config.ENABLE_CUDASIM:
        raise RuntimeError("NUMBA_ENABLE_CUDASIM is set")
    from numba.cuda.cudadrv import nvvm

    nvvm.NVVM()  # raises if the library is missing
    _stream(0, 0)  # and this if cuda-core is too old
