"""The current GPU's memory, under whichever allocator CuPy has been given."""

import gc
from typing import Any, NamedTuple

import cupy

_IDLE_BYTES = 2**28  # so much may stay in the pool, so that small calls need no cudaMalloc
_PROBED_SHARE = 4  # no trial allocation is above this fraction of the card
_SMALLEST_PROBE = 2**20


def _pool() -> Any:
    """CuPy's pool that serves allocations. None for RMM, PyTorch's allocator, or no pool."""
    owner = getattr(cupy.cuda.get_allocator(), "__self__", None)
    return owner if hasattr(owner, "free_all_blocks") and hasattr(owner, "get_limit") else None


def free_bytes() -> int:
    free, total = cupy.cuda.runtime.memGetInfo()
    if (pool := _pool()) is None:
        return _largest_grant(free, total // _PROBED_SHARE)
    free += pool.free_bytes()
    return max(0, min(free, pool.get_limit() - pool.used_bytes())) if pool.get_limit() else free


def _largest_grant(free: int, most: int) -> int:
    """The largest size that a foreign allocator grants, found by trial.

    Such an allocator may hold most of the card, and does not say how much of that is idle. Only
    sizes that the driver could not supply are tried, so the allocator's pool does not grow.
    """
    while (size := max(2 * free, _SMALLEST_PROBE)) <= most:
        try:
            cupy.cuda.alloc(size)
        except (MemoryError, RuntimeError):  # PyTorch and the driver raise the second
            break
        free = size
    return free


def used_bytes() -> int:
    """Bytes in use in CuPy's pool; without one, all that is taken on the card."""
    if (pool := _pool()) is not None:
        return pool.used_bytes()
    free, total = cupy.cuda.runtime.memGetInfo()
    return total - free


class Pooled(NamedTuple):
    """The size of CuPy's memory pool, in bytes."""

    total: int  # that it holds
    used: int  # by live arrays


def pooled() -> Pooled:
    pool = _pool()
    return Pooled(0, 0) if pool is None else Pooled(pool.total_bytes(), pool.used_bytes())


def release_workspace(before: Pooled) -> None:
    """Give a large workspace back to the driver. A pool that has not grown is left alone."""
    pool = _pool()
    if pool is None or pool.total_bytes() <= before.total:
        return
    if pool.used_bytes() > before.used + _IDLE_BYTES:
        gc.collect()  # loading a kernel leaves reference cycles that hold its callers' frames
    if pool.free_bytes() > _IDLE_BYTES:
        pool.free_all_blocks()
