"""Lets several processes fill Numba's disk cache at once. It is also a pytest plugin.

To save a kernel, Numba reads its index, takes the first free file name and writes both back. Two
processes that save different signatures can take one name, and one signature then loads the
other's machine code.
"""

import fcntl
import functools
from pathlib import Path

from numba.core import caching

import checkout  # noqa: F401


def _locked(save):
    @functools.wraps(save)
    def save_alone(cache_file, key, data):
        with Path(cache_file._cache_path, "numba.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            save(cache_file, key, data)

    return save_alone


@functools.cache
def lock_caches():
    import gpuensemble_kernels.cuda.toolchain  # noqa: F401  (prepares NumPy for numba-cuda)

    # isort: split
    from numba.cuda.core.caching import IndexDataCacheFile

    for kind in (caching.IndexDataCacheFile, IndexDataCacheFile):
        kind.save = _locked(kind.save)


def pytest_configure():
    lock_caches()
