"""Numba's disk cache, keyed on the whole package and safe for many processes.

Numba watches only a kernel's own file, and would miss edits to the functions and records it uses.
"""

import contextlib
import functools
import hashlib
from pathlib import Path
from typing import Any


@functools.cache
def _package_digest() -> str:
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:12]


class _FilesPerSignature:
    """Takes the place of a kernel's one index file, and gives each signature its own.

    Processes that add to a shared index can take the same file name, and one signature then loads
    the other's machine code.
    """

    def __init__(self, shared: Any) -> None:
        self._shared = shared

    def _files(self, key: Any) -> Any:
        shared, digest = self._shared, hashlib.sha256(repr(key).encode()).hexdigest()[:12]
        name = f"{Path(shared._index_name).stem}-{digest}"
        return type(shared)(shared._cache_path, name, shared._source_stamp)

    def load(self, key: Any) -> Any:
        return self._files(key).load(key)

    def save(self, key: Any, data: Any) -> None:
        self._files(key).save(key, data)


def enable_caching(dispatcher: Any, variant: str = "") -> None:
    """Keep a kernel's machine code on disk, if Numba finds a folder that it may write to."""
    function = dispatcher.py_func
    name = function.__qualname__
    function.__qualname__ = f"{name}{variant}-{_package_digest()}"  # names the cache files
    with contextlib.suppress(RuntimeError):
        dispatcher.enable_caching()
        dispatcher._cache._cache_file = _FilesPerSignature(dispatcher._cache._cache_file)
    function.__qualname__ = name
