"""Numba's disk cache, keyed on the whole package and safe from other processes and damage.

Numba watches only a kernel's own file, and would miss edits to the functions and records it uses.
"""

import contextlib
import functools
import hashlib
import pickle
from pathlib import Path
from typing import Any

_CHECKSUM_BYTES = hashlib.sha256().digest_size


@functools.cache
def _package_digest() -> str:
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:12]


class _FilesPerSignature:
    """Takes the place of a kernel's index file: each signature has one file, with a checksum.

    Processes that add to a shared index can take the same file name, and one signature then loads
    the other's machine code. Damaged machine code would load too, and crash.
    """

    def __init__(self, shared: Any) -> None:
        self._shared = shared

    def _path(self, key: Any) -> Path:
        shared = self._shared
        digest = hashlib.sha256(repr((shared._version, key)).encode()).hexdigest()[:12]
        return Path(shared._cache_path, f"{Path(shared._index_name).stem}-{digest}.nbc")

    def load(self, key: Any) -> Any:
        """Read a kernel's machine code.

        None if the file is missing, damaged or out of date; the kernel is then compiled.
        """
        try:
            content = self._path(key).read_bytes()
        except OSError:
            return None
        checksum, pickled = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        if checksum != hashlib.sha256(pickled).digest():
            return None
        stamp, stored_key, data = pickle.loads(pickled)
        return data if (stamp, stored_key) == (self._shared._source_stamp, key) else None

    def save(self, key: Any, data: Any) -> None:
        """Write a kernel's machine code.

        On a full disk, only later processes lose: they compile the kernel again.
        """
        shared = self._shared
        pickled = shared._dump((shared._source_stamp, key, data))
        with contextlib.suppress(OSError), shared._open_for_write(self._path(key)) as file:
            file.write(hashlib.sha256(pickled).digest() + pickled)


def enable_caching(dispatcher: Any, variant: str = "") -> None:
    """Keep a kernel's machine code on disk, if Numba finds a folder that it may write to."""
    function = dispatcher.py_func
    name = function.__qualname__
    function.__qualname__ = f"{name}{variant}-{_package_digest()}"  # names the cache files
    with contextlib.suppress(RuntimeError):
        dispatcher.enable_caching()
        dispatcher._cache._cache_file = _FilesPerSignature(dispatcher._cache._cache_file)
    function.__qualname__ = name
