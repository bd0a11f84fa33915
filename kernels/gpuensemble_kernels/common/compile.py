"""The decorator, casts and type names of code that is compiled for both targets."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numba import config
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

Array: TypeAlias = Any  # NumPy or CuPy outside kernels, Numba's array inside
Record: TypeAlias = Any  # one element of a structured array
Key: TypeAlias = Any  # uint64; mixed with a signed integer it would turn into float64

i32: Any = np.int32
i64: Any = np.int64
u8: Any = np.uint8
u32: Any = np.uint32
u64: Any = np.uint64
f64: Any = np.float64


def portable(function: Function) -> Function:
    """Make a function callable from CPU kernels, CUDA kernels and plain Python."""
    return register_jitable(forceinline=True, error_model="numpy", _nrt=False)(function)


@contextmanager
def jit_enabled() -> Iterator[None]:
    """Set `NUMBA_DISABLE_JIT` aside: kernels use intrinsics, which plain Python cannot run.

    It still holds for the user's own functions.
    """
    settings: Any = config
    with global_compiler_lock:
        disabled, settings.DISABLE_JIT = settings.DISABLE_JIT, 0
        try:
            yield
        finally:
            settings.DISABLE_JIT = disabled
