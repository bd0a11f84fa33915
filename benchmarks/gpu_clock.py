"""Timing work on a GPU, and wording the time. A simulator's times are never shown."""

import functools
import time

import checkout  # noqa: F401

NOT_TIMED = "not timed on a simulator"


@functools.cache
def is_simulated():
    import cupy

    from gpuensemble.backends.cuda.timing import hardware

    return hardware(cupy.cuda.get_device_id()).simulated


def best_seconds(function, *arguments, repeats=3):
    """None on a simulator, where the function still runs once."""
    import cupy

    times = []
    for _ in range(1 if is_simulated() else repeats):
        start = time.perf_counter()
        function(*arguments)
        cupy.cuda.Device().synchronize()
        times.append(time.perf_counter() - start)
    return None if is_simulated() else min(times)


def milliseconds(seconds):
    return NOT_TIMED if seconds is None else f"{1000 * seconds:,.1f} ms"


def time_against(seconds, target):
    if seconds is None or target is None:
        return milliseconds(seconds)
    verdict = "met" if seconds <= target else "MISSED"
    return f"{milliseconds(seconds)}; target {1000 * target:,.0f} ms on an H100: {verdict}"


def speed_up_against(seconds, other_seconds, target):
    if seconds is None:
        return NOT_TIMED
    ratio = other_seconds / seconds
    text = f"{milliseconds(seconds)} against {milliseconds(other_seconds)}, {ratio:.2f}x"
    if target is None:
        return text
    return f"{text}; target {target}x on an H100: {'met' if ratio >= target else 'MISSED'}"
