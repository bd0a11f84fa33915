"""Making a GPU short of memory."""

import gc
from contextlib import contextmanager, suppress


@contextmanager
def memory_limit(cupy, n_bytes):
    pool = cupy.get_default_memory_pool()
    gc.collect()  # or a pool that runs short frees earlier tests' garbage, and gains that room
    pool.free_all_blocks()
    gap_fillers = []  # a limit does not stop the pool from using the gaps in its blocks
    pool.set_limit(size=max(pool.total_bytes(), 1))
    try:
        for size in (2**22, 2**14):
            with suppress(MemoryError):
                while pool.free_bytes() >= size:
                    gap_fillers.append(pool.malloc(size))
        pool.set_limit(size=pool.total_bytes() + n_bytes)
        yield
    finally:
        pool.set_limit(size=0)
