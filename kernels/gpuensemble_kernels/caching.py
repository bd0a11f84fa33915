"""Numba's disk cache, keyed on the whole package.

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


def enable_caching(dispatcher: Any, variant: str = "") -> None:
    """Keep a kernel's machine code on disk, if Numba finds a folder that it may write to."""
    function = dispatcher.py_func
    name = function.__qualname__
    function.__qualname__ = f"{name}{variant}-{_package_digest()}"  # names the cache files
    with contextlib.suppress(RuntimeError):
        dispatcher.enable_caching()
    function.__qualname__ = name
