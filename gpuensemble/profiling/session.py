"""Opening and closing a profile."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter
from typing import Any

import psutil
from numba.core import event

from gpuensemble.backends.cpu.hardware import hardware
from gpuensemble.core import recorder
from gpuensemble.profiling.report import Report

_SAMPLE_SECONDS = 0.01


class _Compilations(event.Listener):
    """Records compile times. Numba holds its lock while it compiles, or reads its cache."""

    def __init__(self, log: list[Any]) -> None:
        self._log, self._thread = log, threading.local()

    def on_start(self, _: Any) -> None:
        self._thread.__dict__.setdefault("starts", []).append(perf_counter())

    def on_end(self, _: Any) -> None:
        if starts := self._thread.__dict__.get("starts"):
            start = starts.pop()
            if not starts:
                self._log.append(recorder.host_span(recorder.COMPILE, "Numba", start))


@contextmanager
def _sampling_memory(log: list[Any]) -> Iterator[None]:
    process, done = psutil.Process(), threading.Event()

    def sample() -> None:
        peak = process.memory_info().rss
        while not done.wait(_SAMPLE_SECONDS):
            peak = max(peak, process.memory_info().rss)
        log.append(recorder.Memory("cpu", max(peak, process.memory_info().rss)))

    sampler = threading.Thread(target=sample, name="gpuensemble-memory", daemon=True)
    sampler.start()
    try:
        yield
    finally:
        done.set()
        sampler.join()


@contextmanager
def profile() -> Iterator[Report]:
    """Record every fit and prediction that this process makes within a block, on any device.

    Yields
    ------
    report : Report
        Ready once the block has ended. Print it for a table of the kernels' times. `to_dict()`
        gives the same figures, and `to_chrome_trace(path)` writes a timeline.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from gpuensemble import RandomForestClassifier, profile
    >>> X, y = load_iris(return_X_y=True)
    >>> with profile() as report:
    ...     forest = RandomForestClassifier(device="cpu").fit(X, y)
    >>> "grow_tree" in [kernel["name"] for kernel in report.to_dict()["kernels"]]
    True
    """
    log: list[Any] = []
    report = Report()
    with _sampling_memory(log), event.install_listener("numba:compiler_lock", _Compilations(log)):
        recorder.logs.append(log)
        start = perf_counter()
        try:
            yield report
        finally:
            end = perf_counter()
            recorder.logs[:] = [other for other in recorder.logs if other is not log]
            report._close(start, end, lambda: _resolved(log))


def _resolved(log: list[Any]) -> list[Any]:
    """The log's events, with those that waited for the GPU worked out."""
    events = [item for entry in log for item in (entry() if callable(entry) else [entry])]
    spans = (item for item in events if isinstance(item, recorder.Span))
    used_cpu = any(span.kind == recorder.KERNEL and span.device == "cpu" for span in spans)
    return [*events, hardware()] if used_cpu else events
