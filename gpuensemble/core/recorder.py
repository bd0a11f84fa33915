"""What the back ends tell an open profile. With none open, each hook is one test of `logs`."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from time import perf_counter
from typing import Any, NamedTuple, TypeAlias, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

KERNEL, COMPILE, STAGE, WAIT = "kernel", "compile", "stage", "wait"
TO_DEVICE, TO_HOST = "to_device", "to_host"
_NOTHING = nullcontext()


class Span(NamedTuple):
    """A named interval of time, by the host's `perf_counter`."""

    kind: str
    name: str
    device: str
    track: str  # a thread, or a GPU
    start: float
    end: float


class Work(NamedTuple):
    """What a kernel did. Its bytes count each input as read once and each output written once."""

    device: str
    kernel: str
    updates: int = 0  # of a histogram, by one row for one feature
    rows: int = 0  # counted again for each tree and level
    nodes: int = 0
    bytes: int = 0


class Transfer(NamedTuple):
    direction: str
    bytes: int


class Memory(NamedTuple):
    device: str
    bytes: int


class Hardware(NamedTuple):
    device: str
    name: str
    copy_bytes_per_second: float  # read and written
    simulated: bool = False


#: A function is called once the profile has closed, so that its cost is no part of it.
Event: TypeAlias = Span | Work | Transfer | Memory | Hardware | Callable[[], Iterable[Any]]

#: One for each open profile. Every thread writes to them all.
logs: list[list[Event]] = []


def record(*events: Event) -> None:
    for log in logs:
        log.extend(events)


def host_span(kind: str, name: str, start: float) -> Span:
    """A span from `start` until now, on the calling thread."""
    return Span(kind, name, "cpu", threading.current_thread().name, start, perf_counter())


@contextmanager
def _span(kind: str, name: str) -> Iterator[None]:
    start = perf_counter()
    try:
        yield
    finally:
        record(host_span(kind, name, start))


def stage(name: str) -> AbstractContextManager[None]:
    return _span(STAGE, name) if logs else _NOTHING


def waiting() -> AbstractContextManager[None]:
    """Record a call in which the host waits for a GPU."""
    return _span(WAIT, "wait for the GPU") if logs else _NOTHING


def note_transfer(direction: str, n_bytes: int) -> None:
    if logs and n_bytes:
        record(Transfer(direction, n_bytes))


def timed(
    name: str, kernel: Function, work_of: Callable[..., dict[str, int]] | None = None
) -> Function:
    """A CPU kernel that reports its calls, and `work_of(result, *arguments)`, if that is wanted."""
    if not logs:
        return kernel

    def call(*arguments: Any) -> Any:
        start = perf_counter()
        result = kernel(*arguments)
        record(host_span(KERNEL, name, start))
        if work_of is not None:
            record(Work("cpu", name, **work_of(result, *arguments)))
        return result

    return call  # type: ignore[return-value]
