"""Packages that only some features need."""

import importlib
from typing import Any


def optional_module(name: str, extra: str) -> Any:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"This needs {error.name}, which is not installed. "
            f'Run: pip install "gpuensemble[{extra}]"',
            name=error.name,
        ) from None
