"""Writing a file whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any


def check_writable(path: Path) -> None:
    """For use before long work, so that its result is not lost."""
    if path.is_dir():
        raise IsADirectoryError(f"{path} cannot be written: it is a folder.")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"{path} cannot be written: its folder does not exist.")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise PermissionError(f"{path} cannot be written: permission is denied.")


@contextmanager
def replacing(path: Path, mode: str = "wb", **options: Any) -> Iterator[IO[Any]]:
    """A new file, which takes the path only once the block has succeeded."""
    check_writable(path)
    if path.exists() and not path.is_file():  # a pipe or a device must stay one
        with path.open(mode, **options) as file:
            yield file
        return
    path = path.resolve()
    draft = path.with_name(f".gpuensemble-{secrets.token_hex(8)}.part")
    try:
        with draft.open(mode, **options) as file:
            if path.exists():
                shutil.copymode(path, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
