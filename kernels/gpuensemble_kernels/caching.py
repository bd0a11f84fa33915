"""Numba's disk cache, keyed on the whole package and safe from other processes and damage.

Numba watches only a kernel's own file, and would miss edits to the functions and records it uses.
It also ignores a folder that it cannot write to, as that of a container image may be.
"""

import contextlib
import functools
import hashlib
import pickle
import sys
from pathlib import Path
from typing import Any

from numba import config
from numba.core.caching import FunctionCache
from numba.misc.appdirs import AppDirs

_CHECKSUM_BYTES = hashlib.sha256().digest_size
_PACKAGE = Path(__file__).parent


@functools.cache
def _package_digest() -> str:
    digest = hashlib.sha256()
    for path in sorted(_PACKAGE.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:12]


def cache_folders() -> list[Path]:
    """Kernels are read from any of these, and written to the first that allows it."""
    if named := vars(config)["CACHE_DIR"]:
        return [Path(named, _PACKAGE.name)]
    users = Path(AppDirs("numba", appauthor=False).user_cache_dir, _PACKAGE.name)
    return [_PACKAGE / "__pycache__", users]


def filled_folders() -> list[Path]:
    """The cache folders that hold kernels of this version."""
    return [each for each in cache_folders() if any(each.glob(f"*-{_package_digest()}-*.nbc"))]


@functools.cache
def _announce_compilation() -> None:
    if "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty()):
        print(
            "gpuensemble is compiling its kernels. This can take half a minute, and happens only "
            "once for each kind of model.",
            file=sys.stderr,
        )


class _AnyFolder:
    """Takes the place of Numba's locators, so that the files below choose their own folder."""

    @classmethod
    def from_function(cls, function: Any, path: str) -> "_AnyFolder":
        return cls()

    def get_cache_path(self) -> str:
        return str(cache_folders()[0])

    def get_source_stamp(self) -> str:
        return _package_digest()

    get_disambiguator = get_source_stamp

    def ensure_cache_path(self) -> None:
        """Left to the first write."""


class _FilesPerSignature:
    """Takes the place of a kernel's index file: each signature has one file, with a checksum.

    Processes that add to a shared index can take the same file name, and one signature then loads
    the other's machine code. Damaged machine code would load too, and crash.
    """

    def __init__(self, shared: Any, name: str) -> None:
        self._shared, self._name = shared, name

    def _paths(self, key: Any) -> list[Path]:
        described = self._shared._version, sys.implementation.cache_tag, key
        digest = hashlib.sha256(repr(described).encode()).hexdigest()[:12]
        return [
            folder / f"{self._name}-{_package_digest()}-{digest}.nbc" for folder in cache_folders()
        ]

    def load(self, key: Any) -> Any:
        """Read a kernel's machine code.

        None if the file is missing, damaged or out of date; the kernel is then compiled.
        """
        for path in self._paths(key):
            with contextlib.suppress(OSError):
                content = path.read_bytes()
                checksum, pickled = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
                if checksum == hashlib.sha256(pickled).digest():
                    stored_key, data = pickle.loads(pickled)
                    if stored_key == key:
                        return data
        _announce_compilation()
        return None

    def save(self, key: Any, data: Any) -> None:
        """Write a kernel's machine code.

        If no folder takes it, only later processes lose: they compile the kernel again.
        """
        pickled = self._shared._dump((key, data))
        for path in self._paths(key):
            with contextlib.suppress(OSError):
                path.parent.mkdir(parents=True, exist_ok=True)
                with self._shared._open_for_write(path) as file:
                    file.write(hashlib.sha256(pickled).digest() + pickled)
                return


@functools.cache
def _in_any_folder(kind: Any) -> Any:
    implementation = type("Implementation", (kind._impl_class,), {"_locator_classes": [_AnyFolder]})
    return type(kind.__name__, (kind,), {"_impl_class": implementation})


def enable_caching(dispatcher: Any, variant: str = "", kind: Any = FunctionCache) -> None:
    """Keep a kernel's machine code on disk. `kind` is the class of its target's cache."""
    function = dispatcher.py_func
    name = f"{function.__module__.partition('.')[2]}.{function.__name__}{variant}"
    dispatcher._cache = cache = _in_any_folder(kind)(function)
    cache._cache_file = _FilesPerSignature(cache._cache_file, name)
