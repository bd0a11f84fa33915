"""From a profile's events to its figures."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from gpuensemble.core import recorder
from gpuensemble.core.recorder import COMPILE, KERNEL, TO_DEVICE, TO_HOST, Span, Transfer

UNITS = ("updates", "rows", "nodes")  # a kernel's throughput is in the first that it has
_COMPILING = ("", "")


def _wall_seconds(spans: Iterable[Span]) -> dict[tuple[str, str], float]:
    """Share each moment among the kernels that ran in it, so that all add up to the clock's time.

    A kernel that is being compiled has not begun, and the moment goes to compilation if none has.
    """
    edges = [
        (time, step, span) for span in spans for time, step in ((span.start, 1), (span.end, -1))
    ]
    seconds: dict[tuple[str, str], float] = defaultdict(float)
    open_spans: Counter[Span] = Counter()
    last = 0.0
    for time, step, span in sorted(edges, key=lambda edge: (edge[0], -edge[1])):
        compiling = {span.track for span in open_spans if span.kind == COMPILE}
        running = [(span.device, span.name) for span in open_spans if span.track not in compiling]
        for key in running or [_COMPILING] * bool(compiling):
            seconds[key] += (time - last) / max(len(running), 1)
        open_spans[span] += step
        if not open_spans[span]:
            del open_spans[span]
        last = time
    return seconds


def _kernel(work: Counter[str], seconds: float, total: float, bandwidth: float) -> dict[str, Any]:
    unit = next(filter(work.get, UNITS), None)
    has_rate = seconds > 0 and bool(unit)
    return {
        "launches": work["launches"],
        "seconds": seconds,
        "share": seconds / total,
        **{name: work[name] for name in (*UNITS, "bytes")},
        "unit": unit,
        "throughput": work[unit] / seconds if unit and has_rate else None,
        "bytes_per_second": work["bytes"] / seconds if has_rate else None,
        "bandwidth_fraction": work["bytes"] / seconds / bandwidth if has_rate else None,
    }


def summarise(start: float, end: float, events: list[Any]) -> dict[str, Any]:
    """The figures of `Report.to_dict`."""
    by_type = defaultdict(list)
    for event in events:
        by_type[type(event)].append(event)
    spans, devices = by_type[Span], {entry.device: entry for entry in by_type[recorder.Hardware]}
    total = max([end, *(span.end for span in spans)]) - start  # a GPU may outlast the block
    seconds = _wall_seconds(span for span in spans if span.kind in (KERNEL, COMPILE))
    work: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for span in spans:
        if span.kind == KERNEL:
            work[span.device, span.name]["launches"] += 1
    for entry in by_type[recorder.Work]:
        if (entry.device, entry.kernel) in work:
            work[entry.device, entry.kernel].update(
                {n: getattr(entry, n) for n in (*UNITS, "bytes")}
            )
    kernels: list[dict[str, Any]] = [
        {"name": name, "device": device}
        | _kernel(entry, seconds[device, name], total, devices[device].copy_bytes_per_second)
        for (device, name), entry in work.items()
    ]
    kernel_seconds = sum(entry["seconds"] for entry in kernels)
    waits = [span for span in spans if span.kind == recorder.WAIT]
    peaks: dict[str, int] = {}
    for memory in by_type[recorder.Memory]:
        peaks[memory.device] = max(memory.bytes, peaks.get(memory.device, 0))
    return {
        "simulated": any(entry.simulated for entry in devices.values()),
        "devices": {
            device: {"name": entry.name, "copy_bytes_per_second": entry.copy_bytes_per_second}
            for device, entry in devices.items()
        },
        "seconds": total,
        "kernel_seconds": kernel_seconds,
        "compile_seconds": seconds[_COMPILING],
        "unaccounted_seconds": max(0.0, total - kernel_seconds - seconds[_COMPILING]),
        "kernels": sorted(kernels, key=lambda entry: -entry["seconds"]),
        "transfers": {way: _transfers(by_type[Transfer], way) for way in (TO_DEVICE, TO_HOST)},
        "host_syncs": len(waits),
        "peak_bytes": peaks,
    }


def _transfers(transfers: list[Transfer], direction: str) -> dict[str, int]:
    sizes = [transfer.bytes for transfer in transfers if transfer.direction == direction]
    return {"count": len(sizes), "bytes": sum(sizes)}
