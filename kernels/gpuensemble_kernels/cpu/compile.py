"""Compile options of the CPU kernels."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import numba
import numpy as np
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import overload, register_jitable

from gpuensemble_kernels.caching import enable_caching
from gpuensemble_kernels.common.arithmetic import choose
from gpuensemble_kernels.common.compile import Array, Function, i64, jit_enabled
from gpuensemble_kernels.cpu.intrinsics import black_box

# Without Numba's runtime a kernel cannot allocate, and an array view costs no reference count.
_OPTIONS = {"error_model": "numpy", "_nrt": False}


@overload(choose, target="cpu", jit_options={"forceinline": True, **_OPTIONS})
def _choose_without_branch(condition: bool, if_true: int, if_false: int) -> Callable[..., int]:
    def select(condition: bool, if_true: int, if_false: int) -> int:
        return if_false ^ ((if_true ^ if_false) & black_box(-i64(condition)))

    return select


def _dispatcher(function: Callable[..., Any], **options: Any) -> Any:
    with jit_enabled():
        dispatcher: Any = numba.njit(**options)(function)
    compile_for = jit_enabled()(dispatcher.compile)  # overloads are compiled only then

    def compile_aside(signature: Any) -> Any:
        """Python cannot raise Ctrl-C within LLVM, so the main thread only waits."""
        is_main = threading.current_thread() is threading.main_thread()
        if not is_main or signature in dispatcher.overloads or global_compiler_lock.is_locked():
            return compile_for(signature)
        outcome: Future[Any] = Future()

        def work() -> None:
            try:
                outcome.set_result(compile_for(signature))
            except BaseException as error:
                outcome.set_exception(error)

        thread = threading.Thread(target=work, name="numba-compiler", daemon=True)
        thread.start()
        thread.join()
        return outcome.result()

    dispatcher.compile = compile_aside
    return dispatcher


def kernel(function: Function, variant: str = "") -> Function:
    """Mark a function that Python calls.

    It returns only numbers: Numba runs Python to make other things, and Ctrl-C there crashes.
    """
    dispatcher = _dispatcher(function, nogil=True, no_cfunc_wrapper=True, **_OPTIONS)
    enable_caching(dispatcher, variant)
    return dispatcher


def specialised(dispatcher: Any) -> Callable[..., Any]:
    """Fix a kernel's types at its first call, since finding a record's type each time is slow."""
    entry = None

    def call(*arguments: Any) -> Any:
        nonlocal entry
        entry = entry or dispatcher.compile(tuple(map(numba.typeof, arguments)))
        return entry(*arguments)

    return call


def allocating_kernel(function: Function) -> Function:
    """Mark a function that Python calls, and that makes arrays or lists of its own."""
    dispatcher = _dispatcher(function, nogil=True, error_model="numpy")
    enable_caching(dispatcher)
    return dispatcher


def inlined(function: Function) -> Function:
    """Mark a function that only CPU kernels call."""
    return register_jitable(forceinline=True, **_OPTIONS)(function)


def pasted(function: Function) -> Function:
    """Mark a function whose body goes into each caller before it is compiled.

    Only then can it return array views, or have its loops vectorised for a constant argument.
    """
    return _dispatcher(function, inline="always")


def table_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """A kernel over a user's 2-D array, compiled once per dtype, whatever the array's layout."""
    compiled: dict[Any, Any] = {}

    def call(values: Array, *others: Any) -> Any:
        variant = values.dtype.char
        for other in others:  # a memory-mapped model is read-only
            if isinstance(other, np.ndarray):
                variant += "1" if other.flags.writeable else "0"
        if variant not in compiled:
            table = numba.types.Array(numba.from_dtype(values.dtype), 2, "A", readonly=True)
            dispatcher: Any = kernel(function, variant)
            dispatcher.compile((table, *map(_any_layout, map(numba.typeof, others))))
            dispatcher.disable_compile()
            compiled.setdefault(variant, dispatcher)
        return compiled[variant](values, *others)

    return call


def _any_layout(kind: Any) -> Any:
    if not isinstance(kind, numba.types.Array):
        return kind
    return kind.copy(layout="A") if kind.ndim > 1 else kind
