"""A finished profile, as a table, as plain data and as a trace."""

import copy
import json
import os
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

from gpuensemble.core.recorder import Span
from gpuensemble.profiling.summary import summarise


class Report:
    """What `gpuensemble.profile` recorded. Its figures are worked out when first asked for."""

    def __init__(self) -> None:
        self._closed: tuple[float, float, Callable[[], list[Any]]] | None = None

    def _close(self, start: float, end: float, events: Callable[[], list[Any]]) -> None:
        self._closed = start, end, events

    @cached_property
    def _recording(self) -> tuple[float, float, list[Any]]:
        if self._closed is None:
            raise RuntimeError("The report is ready only once its `with` block has ended.")
        start, end, events = self._closed
        recording, self._closed = (start, end, events()), None
        return recording

    @cached_property
    def _summary(self) -> dict[str, Any]:
        return summarise(*self._recording)

    def to_dict(self) -> dict[str, Any]:
        """All figures, in seconds and bytes, as types that JSON has."""
        return copy.deepcopy(self._summary)

    def to_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Write a timeline that Perfetto and chrome://tracing open."""
        start, _, events = self._recording
        spans = [event for event in events if isinstance(event, Span)]
        numbers = {track: n for n, track in enumerate(sorted({span.track for span in spans}), 1)}
        title = "gpuensemble" + " (simulated: times mean nothing)" * self._summary["simulated"]
        trace: list[dict[str, Any]] = [
            {"ph": "M", "name": "process_name", "pid": 1, "tid": 0, "args": {"name": title}}
        ]
        trace += [
            {"ph": "M", "name": "thread_name", "pid": 1, "tid": number, "args": {"name": track}}
            for track, number in numbers.items()
        ]
        trace += [
            {"ph": "X", "name": span.name, "cat": span.kind, "pid": 1, "tid": numbers[span.track]}
            | {"ts": 1e6 * (span.start - start), "dur": 1e6 * (span.end - span.start)}
            for span in sorted(spans, key=lambda span: (span.start, -span.end))
        ]
        Path(path).write_text(json.dumps({"traceEvents": trace}), encoding="utf-8")

    def __getstate__(self) -> dict[str, Any]:
        return {"_closed": None, "_recording": self._recording}

    def __str__(self) -> str:
        from gpuensemble.profiling.text import report_text  # Rich is slow to import

        return report_text(self._summary)

    def __repr__(self) -> str:
        is_ready = self._closed is not None or "_recording" in self.__dict__
        return str(self) if is_ready else "<gpuensemble profile, still recording>"
