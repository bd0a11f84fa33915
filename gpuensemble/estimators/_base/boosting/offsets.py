"""Offsets: amounts that are known for each row, and added to its raw predictions."""

import numbers
from typing import Any

import numpy as np

from gpuensemble.backends.protocol import Backend
from gpuensemble.core.model import Link
from gpuensemble.data.reading import as_array
from gpuensemble.data.targets import finite_floats
from gpuensemble_kernels.common.compile import Array


def read_offset(
    backend: Backend, offset: Any, n_rows: int, n_raw: int, link: Link, name: str = "offset"
) -> Array:
    """float64 [raw prediction, row]. One column serves all outputs, but not all classes."""
    given = (
        np.full((n_rows, n_raw), offset) if isinstance(offset, numbers.Real) else as_array(offset)
    )
    shapes = [(n_rows, n_raw)] + [(n_rows,), (n_rows, 1)] * (link.inverse != "softmax")
    if given.shape not in shapes:
        wanted = " or ".join(map(str, shapes[n_raw == 1 :][: 1 + (n_raw > 1)]))
        raise ValueError(f"{name} has shape {given.shape}, but these rows need {wanted}.")
    values = finite_floats(backend, given.reshape(n_rows, -1).T, name)
    return values if len(values) == n_raw else backend.xp.concatenate([values] * n_raw)
