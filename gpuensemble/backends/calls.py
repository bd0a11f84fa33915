"""What surrounds a public call: its one GPU, its device arrays, and its workspace.

Below here, all device arrays are CuPy's and lie on the current GPU.
"""

import functools
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from contextvars import ContextVar
from typing import Any, ParamSpec, TypeVar

from sklearn.base import BaseEstimator

from gpuensemble.backends.choice import are_gpus_hidden, gpu_for, resolved
from gpuensemble.core import recorder
from gpuensemble.core.arrays import (
    SparseFromGpu,
    StandIn,
    as_cupy,
    is_on_gpu,
    is_sparse_on_gpu,
    on_gpu,
)

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_MEMBER_PARAMETERS = ("estimator", "estimators", "final_estimator")
_END = object()
_FEW_ROWS = 16  # a GPU's copies and waits take longer than the CPU needs for these

_gpu_in_use: ContextVar[int | None] = ContextVar("gpu", default=None)
#: Whether this call predicts a few host rows, on the CPU.
has_few_rows: ContextVar[bool] = ContextVar("few rows", default=False)


def _devices_within(item: Any, device: Any = "auto") -> Iterator[Any]:
    """The device of each of our estimators, outermost first. `get_params` is too slow here.

    A member that leaves it at the default takes its ensemble's.
    """
    if isinstance(item, BaseEstimator):
        if hasattr(type(item), "__gpuensemble_device__"):
            if (named := item.__gpuensemble_device__()) != "auto":
                device = named
            yield device
        for name in _MEMBER_PARAMETERS:
            if (member := vars(item).get(name)) is not None:
                yield from _devices_within(member, device)
    elif isinstance(item, list | tuple):
        for member in item:
            yield from _devices_within(member, device)


@contextmanager
def _current(gpu: int) -> Iterator[None]:
    import cupy

    token = _gpu_in_use.set(gpu)
    try:
        with cupy.cuda.Device(gpu):
            yield
    finally:
        _gpu_in_use.reset(token)


@contextmanager
def _workspace(gpu: int) -> Iterator[None]:
    """Release the GPU's large scratch memory when the block ends.

    Only the outermost call on a GPU releases it, so that the members of an ensemble share it.
    """
    from gpuensemble.backends.cuda import memory

    if _gpu_in_use.get() == gpu:
        yield
        return
    with _current(gpu):
        before = memory.pooled()
    try:
        yield
    finally:
        with _current(gpu):
            memory.release_workspace(before)


@contextmanager
def running_on(device: str) -> Iterator[None]:
    """Make the GPU of `device` current, for work that has no estimator or device arrays."""
    with ExitStack() as stack:
        if (gpu := gpu_for([device], None)) is not None:
            stack.enter_context(_workspace(gpu))
            stack.enter_context(_current(gpu))
        yield


def _changed(value: Any, change: Callable[[Any], Any]) -> Any:
    """Apply `change` to a device array, or to those in a dict such as `params`."""
    if type(value) is dict:
        return {name: _changed(item, change) for name, item in value.items()}
    return change(value) if is_on_gpu(value) or is_sparse_on_gpu(value) else value


class _Call:
    """One public call's arguments, the GPU that it runs on, and the GPU that gets its results."""

    def __init__(self, arguments: tuple[Any, ...], options: dict[str, Any]) -> None:
        self._arguments, self._options = arguments, options
        self._home: int | None = None  # the GPU of X, where results go
        self.gpu: int | None = None
        devices: list[Any] = []
        argument: Any
        for argument in (options.get("X"), *arguments, *options.values()):
            if isinstance(argument, StandIn):  # a part of a call that has its GPU
                return
            if isinstance(argument, BaseEstimator):
                devices += _devices_within(argument)
            elif self._home is None and is_on_gpu(argument):
                self._home = as_cupy(argument).device.id
            elif self._home is None and is_sparse_on_gpu(argument):
                self._home = argument.data.device.id
        self.gpu = gpu_for(devices, self._home)

    def start(self, function: Callable[..., Any]) -> Any:
        def fetched(array: Any) -> Any:
            assert self.gpu is not None
            if is_sparse_on_gpu(array):
                with array.data.device, recorder.waiting():
                    return SparseFromGpu(array.get())
            return on_gpu(self.gpu, array)

        arguments = [_changed(argument, fetched) for argument in self._arguments]
        return function(*arguments, **_changed(self._options, fetched))

    def sent_home(self, result: Any) -> Any:
        if self._home is None or self._home == self.gpu:
            return result
        if type(result) in (list, tuple):
            return type(result)(map(self.sent_home, result))
        return _changed(result, functools.partial(on_gpu, self._home))


def on_one_gpu(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Decorate a public function or method that takes a table, so that it runs on one GPU."""

    @functools.wraps(function)
    def placed(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        call = _Call(arguments, options)
        if call.gpu is None:
            return function(*arguments, **options)
        with _workspace(call.gpu), _current(call.gpu):
            return call.sent_home(call.start(function))

    return placed


def _are_few_host_rows(X: Any) -> bool:
    if (shape := getattr(X, "shape", None)) is None:
        return isinstance(X, dict) or (isinstance(X, list) and len(X) <= _FEW_ROWS)
    is_few = type(shape) is tuple and len(shape) == 2 and shape[0] <= _FEW_ROWS
    return is_few and not (is_on_gpu(X) or is_sparse_on_gpu(X) or type(X) is SparseFromGpu)


def _names_no_gpu(estimator: Any) -> bool:
    if vars(estimator).keys().isdisjoint(_MEMBER_PARAMETERS):
        return resolved(estimator.__gpuensemble_device__()) in ("auto", "cpu")
    return {*map(resolved, _devices_within(estimator))} <= {"auto", "cpu"}


def predicting(method: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """`on_one_gpu` for a prediction. A few host rows stay on the CPU, unless a GPU is named."""
    placed = on_one_gpu(method)

    @functools.wraps(method)
    def chosen(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        X = arguments[1] if len(arguments) > 1 else options.get("X")
        if not _are_few_host_rows(X) or (options and any(map(is_on_gpu, options.values()))):
            return placed(*arguments, **options)
        if not (are_gpus_hidden.get() or _names_no_gpu(arguments[0])):
            return placed(*arguments, **options)
        hidden, few = are_gpus_hidden.set(True), has_few_rows.set(True)
        try:
            return method(*arguments, **options)
        finally:
            are_gpus_hidden.reset(hidden)
            has_few_rows.reset(few)

    return chosen


def stages_on_one_gpu(
    function: Callable[Arguments, Iterator[Any]],
) -> Callable[Arguments, Iterator[Any]]:
    """`on_one_gpu` for an iterator. Each step runs on the stream that is then current."""

    @functools.wraps(function)
    def placed(*arguments: Arguments.args, **options: Arguments.kwargs) -> Iterator[Any]:
        call = _Call(arguments, options)
        if call.gpu is None:
            return function(*arguments, **options)
        with _whole_step(call.gpu):
            stages = call.start(function)
        return _steps(call, call.gpu, stages)

    return placed


@contextmanager
def _whole_step(gpu: int) -> Iterator[None]:
    """Run one step of an iterator, and wait for it: the next may be on another stream."""
    import cupy

    with _current(gpu):
        yield
        with recorder.waiting():
            cupy.cuda.get_current_stream().synchronize()


def _steps(call: _Call, gpu: int, stages: Iterator[Any]) -> Iterator[Any]:
    with _workspace(gpu), closing(stage for stage in stages) as steps:
        del stages  # so that closing frees their memory before the workspace is released
        while True:
            with _whole_step(gpu):
                stage = call.sent_home(next(steps, _END))
            if stage is _END:
                return
            yield stage
